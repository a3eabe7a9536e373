// The bar fits in 60 columns.
#include "cli/progress.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/macros.h"
#include "cli/cli.h"

#define PATIENCE_NS (500 * NS_PER_MS)
#define PERIOD_NS (100 * NS_PER_MS)
#define ERASE_LINE "\r\033[K"

struct progress progress_begin(void)
{
	const char *terminal = getenv("TERM");
	bool is_seen = tcgetpgrp(STDERR_FILENO) == getpgrp() &&
		       !(terminal && strcmp(terminal, "dumb") == 0);
	uint64_t now_ns = monotonic_ns();
	return (struct progress){ now_ns, is_seen ? now_ns + PATIENCE_NS : UINT64_MAX };
}

void progress_show(void *context, uint64_t done_bytes, uint64_t all_bytes)
{
	static const char full[] = "####################";
	struct progress *progress = context;
	uint64_t now_ns = progress->due_ns == UINT64_MAX ? 0 : monotonic_ns();
	if (now_ns < progress->due_ns)
		return;
	progress->due_ns = now_ns + PERIOD_NS;
	progress->is_shown = true;
	if (all_bytes && done_bytes) {
		const int width = sizeof(full) - 1;
		double share = MIN((double)done_bytes / (double)all_bytes, 1);
		double left =
			(double)(now_ns - progress->start_ns) / NS_PER_SECOND * (1 - share) / share;
		fprintf(stderr, ERASE_LINE "decoding [%-*.*s] %3d%%, about %.0f s left", width,
			(int)(share * width), full, (int)(share * 100), left + 0.5);
	} else {
		fprintf(stderr, ERASE_LINE "decoding: %s so far", SIZE_TEXT(done_bytes));
	}
	fflush(stderr);
}

void auto_progress(struct progress *progress)
{
	if (progress->is_shown) {
		fputs(ERASE_LINE, stderr);
		fflush(stderr);
	}
	progress->is_shown = false;
}
