// One run of the program: its start, its halts and its end.
#include "base/clock.h"
#include "debug/stub/parts.h"
#include "record/software/payload.h"

#define WAIT_MS 10

static void tell_running(struct stub *stub, bool is_running)
{
	if (stub->run.is_running != is_running)
		stub->options.running(stub->options.recorder.context, is_running);
	stub->run.is_running = is_running;
}

static void restart_packets(void *recorder, uint32_t tid, uint64_t ring_bytes)
{
	debuggee_restart_packets(recorder, tid, ring_bytes);
}

static int start(struct stub *stub, char *const *argv, struct ptsight_error *error)
{
	struct run *run = &stub->run;
	struct recorder_options options = stub->options.recorder;
	options.argv = argv;
	TRY(recorder_open(&options, &run->recorder, error));
	TRY(tracer_open_fed((struct feeder){ restart_packets, run->recorder }, &run->tracer,
			    error));
	TRY(recorder_start(run->recorder, (struct sink){ tracer_take, run->tracer }, error));
	run->pid = debuggee_pid(run->recorder);
	for (int status = 0; !status;) {
		status = run_follow(stub, WAIT_MS, error);
		TRY(status);
	}
	return run->pid ? 0 : fail(error, ESRCH, "%s ended before its first instruction", argv[0]);
}

int run_open(struct stub *stub, char *const *argv, struct ptsight_error *error)
{
	stub->run = (struct run){ .memory = -1, .interrupt_ns = NEVER };
	stub->module_id_layout = 0;
	int status = start(stub, argv, error);
	if (status < 0)
		run_close(stub, true);
	return status;
}

static void release(struct run *run)
{
	auto_fd(&run->memory);
	run->memory = -1;
	run->threads.all.count = 0;
	debuggee_resume(run->recorder);
}

void run_close(struct stub *stub, bool kills)
{
	struct run *run = &stub->run;
	struct ptsight_error ignored;
	if (run->pid && kills && !recorder_program_ended(run->recorder))
		kill(run->pid, SIGKILL);
	if (run->pid) {
		debuggee_settings(run->recorder)->is_over = true;
		memset(run->watches, 0, sizeof(run->watches));
		publish_watches(run);
		release(run);
		while (kills && recorder_poll(run->recorder, WAIT_MS, &ignored))
			;
		recorder_stop(run->recorder, END_AS_ASKED, &ignored);
		stub->wait_status = recorder_wait_status(run->recorder);
	}
	tell_running(stub, false);
	auto_recorder(&run->recorder);
	if (run->tracer)
		ptsight_tracer_close(run->tracer);
	vector_fini(&run->threads.all);
	vector_fini(&run->breakpoints);
	map_fini(&run->trace_ends);
	*run = (struct run){ 0 };
}

void run_resume(struct stub *stub)
{
	struct run *run = &stub->run;
	bool only_steps = true;
	vector_each(thread, &run->threads.all) {
		struct halt *halt = thread->halt;
		halt->has_stayed = halt->action == ACTION_STAY;
		only_steps &= halt->action == ACTION_STAY ||
			      (halt->action == ACTION_STEP && !halt->range_end);
		// A breakpoint that was not told of is hit again.
		if (halt->is_reported || halt->reason == HALT_BREAKPOINT)
			halt->reason = HALT_NONE;
	}
	// A debugger lifts a breakpoint to step over it, which need not empty the cache twice.
	publish_changes(stub, only_steps);
	debuggee_settings(run->recorder)->passed_signals = stub->passed_signals;
	memcpy(debuggee_settings(run->recorder)->caught_syscalls, stub->caught_syscalls,
	       sizeof(stub->caught_syscalls));
	publish_watches(run);
	tell_running(stub, true);
	release(run);
}

/** A step comes first, since it cannot be had again, and a breakpoint last, since it can. */
static const struct halted_thread *pick_event(const struct run *run)
{
	static const enum halt_reason order[] = { HALT_STARTED,	       HALT_STEPPED,
						  HALT_SIGNAL,	       HALT_WATCHPOINT,
						  HALT_SYSCALL_RETURN, HALT_SYSCALL_ENTRY,
						  HALT_BREAKPOINT };
	size_t count = run->threads.all.count, last = 0;
	for (size_t i = 0; i < count; i++)
		last = run->threads.all.items[i].tid == run->event_tid ? i : last;
	for (size_t rank = 0; rank < ARRAY_SIZE(order); rank++) {
		for (size_t i = 1; i <= count; i++) { // so that threads take turns
			const struct halted_thread *thread =
				&run->threads.all.items[(last + i) % count];
			if (thread->halt->reason == order[rank] && !thread->halt->has_stayed)
				return thread;
		}
	}
	return NULL;
}

static void take_halt(struct stub *stub, int cause)
{
	struct run *run = &stub->run;
	const struct halted_thread *event = pick_event(run);
	if (event && event->halt->reason == HALT_STARTED) {
		run->breakpoints.count = 0;
		memset(run->watches, 0, sizeof(run->watches));
		map_fini(&run->trace_ends);
		stub->module_id_layout = 0;
	}
	if (!event || halt_signal(event->halt) == SIGINT)
		run->interrupt_ns = NEVER;
	run->event_signal = event ? 0 : cause;
	if (!event)
		event = find_thread(stub, run->event_tid) ?: run->threads.all.items;
	run->event_tid = run->current_tid = event->tid;
	run->memory = memory_open(event->tid);
	tell_running(stub, false);
}

int run_follow(struct stub *stub, unsigned timeout_ms, struct ptsight_error *error)
{
	struct run *run = &stub->run;
	int status = recorder_poll(run->recorder, timeout_ms, error);
	TRY(status);
	if (!status) {
		run_close(stub, true);
		return 1;
	}
	bool was_stopped = recorder_take_stop(run->recorder);
	int cause = was_stopped ? SIGSTOP : monotonic_ns() >= run->interrupt_ns ? SIGINT : 0;
	if (!cause && !debuggee_wants_halt(run->recorder) && !debuggee_is_stuck(run->recorder))
		return 0;
	status = debuggee_halt(run->recorder, &run->threads, error);
	if (was_stopped)
		kill(run->pid, SIGCONT);
	if (status > 0)
		take_halt(stub, cause ? cause : SIGTRAP);
	return status;
}
