// Prints the last instructions of a trace's first thread: after a crash, the way to it.
//
//     cc library_log.c $(pkg-config --cflags --libs ptsight) -o library_log
//     ./library_log ptsight.data 20
#include <inttypes.h>
#include <ptsight/log.h>
#include <stdio.h>
#include <stdlib.h>

#define BATCH 256

static void print_entry(const struct ptsight_log_entry *entry)
{
	if (entry->gap)
		printf("-- gap: %s\n", entry->gap);
	else
		printf("%6" PRIu64 "  %12" PRIx64 "  %-36s %s%+" PRId64 "\n", entry->offset,
		       entry->vaddr, entry->text, entry->function, entry->function_offset);
}

int main(int argc, char *argv[])
{
	if (argc != 3) {
		fprintf(stderr, "usage: %s TRACE COUNT\n", argv[0]);
		return 2;
	}
	struct ptsight_log_options options = { .size = sizeof(options),
					       .offset = PTSIGHT_LOG_LATEST,
					       .count = strtoull(argv[2], NULL, 10) };
	struct ptsight_error error;
	struct ptsight_log *log;
	if (ptsight_log_open_file(argv[1], NULL, &options, &log, &error) < 0) {
		fprintf(stderr, "%s\n", error.message);
		return 1;
	}
	struct ptsight_log_entry entries[BATCH];
	ssize_t count;
	while ((count = ptsight_log_read(log, entries, sizeof(*entries), BATCH, &error)) > 0)
		for (ssize_t i = 0; i < count; i++)
			print_entry(&entries[i]);
	if (count < 0)
		fprintf(stderr, "%s\n", error.message);
	ptsight_log_close(log);
	return count < 0;
}
