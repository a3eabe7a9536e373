// Runs `processor-trace` commands on a tracer that is fed a `ptsight record --snapshot` file.
//
// usage: feed_tracer FILE COMMAND...
//
// The commands start at the program's first exec. "run" feeds the rest, as if no thread ever ended.
// Each answer is "out:" or "err:", its text, and a form feed.
#include "base/cleanup.h"
#include "base/vector.h"
#include "debug/tracer/fed.h"
#include "perfdata/reader.h"

struct debugger {
	struct input input;
	struct reader reader;
	struct ptsight_tracer *tracer;
	uint32_t pid;
	VECTOR(struct ptsight_thread) threads;
};

static void ignore_restart(void *context, uint32_t tid, uint64_t ring_bytes)
{
	(void)context, (void)tid, (void)ring_bytes;
}

static int feed(struct debugger *debugger, struct ptsight_error *error)
{
	struct record record;
	int more;
	while ((more = reader_next(&debugger->reader, &record, error)) > 0) {
		if (record.kind == RECORD_EXIT)
			continue;
		vector_each(thread, &debugger->threads)
			if (record.kind == RECORD_TRACE && record.tid == thread->tid)
				record.pid = debugger->pid; // a file leaves that out
		TRY(tracer_take(debugger->tracer, &record, error));
		bool is_first = record.kind == RECORD_EXEC && !debugger->pid;
		bool is_new = record.kind == RECORD_FORK && record.pid == debugger->pid;
		struct ptsight_thread thread = { (uint32_t)debugger->threads.count + 1,
						 record.tid };
		if ((is_first || is_new) && !vector_push(&debugger->threads, thread))
			return fail_no_memory(error);
		if (is_first) {
			debugger->pid = record.pid;
			return 0;
		}
	}
	return more;
}

static int run(struct debugger *debugger, char **arguments, struct ptsight_error *error)
{
	TRY(input_open(&debugger->input, *arguments, error));
	TRY(input_fill(&debugger->input, INPUT_BUFFER_BYTES, error));
	TRY(reader_init(&debugger->reader, &debugger->input, false, error));
	TRY(tracer_open_fed((struct feeder){ ignore_restart }, &debugger->tracer, error));
	TRY(feed(debugger, error));
	while (*++arguments) {
		if (strcmp(*arguments, "run") == 0) {
			TRY(feed(debugger, error));
			continue;
		}
		char *text;
		int status =
			ptsight_tracer_run(debugger->tracer, *arguments, debugger->threads.items,
					   debugger->threads.count, &text, error);
		printf("%s:%s\f", status < 0 ? "err" : "out", status < 0 ? error->message : text);
		ptsight_text_free(text);
	}
	return 0;
}

int main(int argc, char **argv)
{
	static struct debugger debugger;
	struct ptsight_error error = { .message = "usage: feed_tracer FILE COMMAND..." };
	int status = argc > 1 ? run(&debugger, argv + 1, &error) : -1;
	if (status < 0)
		fprintf(stderr, "%s\n", error.message);
	ptsight_tracer_close(TAKE(debugger.tracer));
	return status < 0;
}
