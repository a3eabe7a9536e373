// The back end that runs a program natively, and keeps only its tracepoints.
#include "base/clock.h"
#include "record/backend.h"
#include "record/launch.h"

#define MIN_SLEEP_US 50
#define MAX_SLEEP_US 2000

struct native {
	struct child child;
	bool started, recording;
	unsigned sleep_us;
};

static int native_start(struct recorder *recorder, struct ptsight_error *error)
{
	struct native *native = recorder->backend;
	char *const *argv = recorder->options.argv;
	TRY(recorder_send_begin(recorder, "events", &only_events, error));
	if (tsc_find_clock_source() == CLOCK_SOURCE_OTHER)
		recorder_warn(recorder,
			      "the kernel does not keep time by the TSC, so the order of events "
			      "on different CPUs may be wrong; pin the program with taskset");
	TRY(event_rings_start(&recorder->rings, (struct trace_clock){ 0 }, false, error));
	child_release(&native->child);
	TRY(child_check_exec(&native->child, argv[0], error));
	native->started = native->recording = true;
	return 0;
}

static int native_stop(struct recorder *recorder, enum end_reason reason,
		       struct ptsight_error *error)
{
	struct native *native = recorder->backend;
	if (!native->recording)
		return 0;
	native->recording = false;
	if (recorder->ended)
		reason = event_rings_are_in_use(&recorder->rings) ? END_CHILDREN_LEFT : END_WHOLE;
	if (recorder->ended && recorder->rings.segment && !recorder->rings.segment->rings_used)
		recorder_warn(
			recorder,
			"the program has no tracepoints; add some with <ptsight/tracepoint.h>");
	return recorder_send_end(recorder, reason, monotonic_ns(), error);
}

static int native_poll(struct recorder *recorder, unsigned timeout_ms, struct ptsight_error *error)
{
	struct native *native = recorder->backend;
	recorder_check_program(recorder);
	if (recorder->ended &&
	    !(recorder_may_linger(recorder) && event_rings_are_in_use(&recorder->rings)))
		return native_stop(recorder, END_WHOLE, error);

	// A ring is full after half a millisecond at the least, and its thread then waits.
	native->sleep_us =
		recorder->had_events ? MIN_SLEEP_US : MIN(2 * native->sleep_us + 1, MAX_SLEEP_US);
	if (!recorder->rings.is_busy)
		usleep(MIN(native->sleep_us, timeout_ms * 1000));
	return 1;
}

static void native_close(struct recorder *recorder)
{
	struct native *native = recorder->backend;
	child_close(&native->child, native->started);
	free(native);
}

int native_open(struct recorder *recorder, struct ptsight_error *error)
{
	static const struct recorder_operations operations = {
		.start = native_start,
		.poll = native_poll,
		.stop = native_stop,
		.close = native_close,
	};
	const struct recorder_options *options = &recorder->options;
	char path[PATH_MAX];
	TRY(child_find_program(options->argv[0], path, error));
	struct native *native = recorder->backend = calloc(1, sizeof(*native));
	TRY_MEMORY(native, error);
	recorder->operations = &operations;
	TRY(event_rings_open(&recorder->rings, error));
	TRY(recorder_fork_for_events(recorder, options->argv, &native->child, error));
	recorder->pid = native->child.pid;
	return 0;
}
