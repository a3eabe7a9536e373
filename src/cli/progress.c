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

static struct bar {
	uint64_t start_ns; // 0 while there is no work
	uint64_t due_ns;   // of the next drawing; all ones if it is never due
	bool is_shown;
} bar;

static struct bar begin(void)
{
	const char *terminal = getenv("TERM");
	bool is_seen = tcgetpgrp(STDERR_FILENO) == getpgrp() &&
		       !(terminal && strcmp(terminal, "dumb") == 0);
	uint64_t now_ns = monotonic_ns();
	return (struct bar){ now_ns, is_seen ? now_ns + PATIENCE_NS : UINT64_MAX };
}

static void show(uint64_t done_bytes, uint64_t all_bytes)
{
	static const char full[] = "####################";
	if (!bar.start_ns)
		bar = begin();
	uint64_t now_ns = bar.due_ns == UINT64_MAX ? 0 : monotonic_ns();
	if (now_ns < bar.due_ns)
		return;
	bar.due_ns = now_ns + PERIOD_NS;
	bar.is_shown = true;
	if (all_bytes && done_bytes) {
		const int width = sizeof(full) - 1;
		double share = MIN((double)done_bytes / (double)all_bytes, 1);
		double left = (double)(now_ns - bar.start_ns) / NS_PER_SECOND * (1 - share) / share;
		fprintf(stderr, ERASE_LINE "decoding [%-*.*s] %3d%%, about %.0f s left", width,
			(int)(share * width), full, (int)(share * 100), left + 0.5);
	} else {
		fprintf(stderr, ERASE_LINE "decoding: %s so far", SIZE_TEXT(done_bytes));
	}
	fflush(stderr);
}

static void end(void)
{
	if (bar.is_shown) {
		fputs(ERASE_LINE, stderr);
		fflush(stderr);
	}
	bar = (struct bar){ 0 };
}

const struct progress_sink progress_bar = { show, end };
