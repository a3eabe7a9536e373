// Following a thread through exec, and starting the runtime in the new program.
#include <asm/hwcap2.h>
#include <sys/auxv.h>
#include <sys/resource.h>

#include "record/namespaces.h"
#include "record/proc.h"
#include "record/software/state.h"
#include "record/software/status.h"

#define LIMIT_SHARE 32 // of a limit on memory, that a zone of the code cache takes at most

/** Reads all that the threads of a process logged before it did exec. */
static int drain_process(struct software *soft, pid_t pid, struct ptsight_error *error)
{
	TRY(adopt_new_threads(soft, error));
	mark_process_over(soft, (uint32_t)pid, true);
	return run_round(soft, REACH_PUBLISHED, error);
}

struct payload new_payload(const struct software *soft, pid_t tid)
{
	const struct recorder_options *options = &soft->recorder->options;
	bool is_nested = namespaces_nest(tid);
	return (struct payload){
		.boot = { .cache_bytes = ALIGN_UP(options->code_cache_bytes, PAGE_BYTES),
			  .clock_offset_ns = is_nested ? namespace_clock_offset_ns(tid) : 0,
			  .is_nested = is_nested,
			  .has_keys = soft->has_keys,
			  .direct = { getauxval(AT_HWCAP2) & HWCAP2_FSGSBASE, soft->has_tsc_clock },
			  .is_guest = !options->argv,
			  .has_waypoints = marks_any(&soft->recorder->marks),
			  .has_probes = options->probed_count || options->slow_ns,
			  .is_repeatable = options->is_repeatable,
			  .is_debugged = options->is_debugged,
			  .holds_calls = soft->holds_calls,
			  .logs_syscalls = soft->logs_syscalls,
			  .logs_places = encoder_needs_places(options->snapshot_bytes),
			  .logs_times = options->with_timing }
	};
}

/** Makes the process start in the runtime, whose @base it stores. */
static int enter_runtime(const struct software *soft, struct hold *hold, struct payload *payload,
			 uint64_t *base, struct ptsight_error *error)
{
	AUTO(remote) struct remote remote = { 0 };
	TRY(hold_after_exec(hold, error));
	if (!remote_open(&remote, hold))
		return status_explain_refusal(hold->pid, error);
	struct held_thread *thread = hold_first(hold);
	payload->boot.program_pc = thread->regs.rip;
	payload->boot.program_sp = thread->regs.rsp;
	payload->boot.program_flags = thread->regs.eflags;
	TRY(remote_load_runtime(&remote, payload, &soft->segment, base, error));
	thread->regs.rip = *base + runtime_header().entry;
	hold_store(thread);
	return 0;
}

/** Takes the limits that the program has from outside, and keeps the code cache well within all. */
static void fit_limits(struct boot *boot, pid_t pid)
{
	for (unsigned kind = 0; kind < LIMIT_KINDS; kind++) {
		struct memory_limit *known = &boot->legacy.limits.kinds[kind];
		struct rlimit real;
		if (prlimit(pid, kind == LIMIT_DATA ? RLIMIT_DATA : RLIMIT_AS, NULL, &real) < 0 ||
		    real.rlim_cur == RLIM_INFINITY)
			continue;
		if (!known->is_set)
			*known = (struct memory_limit){ real.rlim_cur, real.rlim_max, true };
		uint64_t share = ALIGN_DOWN(real.rlim_cur / LIMIT_SHARE, PAGE_BYTES);
		boot->cache_bytes = MIN(boot->cache_bytes, MAX(share, MIN_CODE_CACHE_BYTES));
	}
}

int start_program(struct software *soft, pid_t pid, const struct legacy *legacy,
		  struct filters *filters, struct ptsight_error *untraced,
		  struct ptsight_error *error)
{
	AUTO(payload) struct payload payload = new_payload(soft, pid);
	struct stream *stream;
	payload.filters = filters;
	untraced->code = 0;
	TRY(sideband_process(soft->recorder, pid, pid, false, &payload, error));
	if (tracee_check_mode(pid, untraced) < 0 ||
	    segment_check_reach(&soft->segment, pid, untraced) < 0 ||
	    open_stream(soft, pid, pid, &stream, untraced) < 0)
		return 0;

	payload.boot.legacy = *legacy;
	// An extract comes when another process happens to have made it, and takes up addresses.
	payload.boot.shares_code = !payload.boot.is_repeatable && extracts_trust(pid);
	payload.boot.slot_index = (uint32_t)(stream->slot - soft->segment.shmem->slots);
	fit_limits(&payload.boot, pid);
	struct hold hold = { .pid = pid };
	stream->is_at_exec =
		enter_runtime(soft, &hold, &payload, &stream->slot->runtime, untraced) == 0;
	if (hold.has_ended)
		recorder_note_death(soft->recorder, pid, hold.wait_status);
	vector_fini(&hold.threads); // the caller lets it go
	return 0;
}

static int omit_untraced(const struct software *soft, pid_t pid, struct ptsight_error *why,
			 struct ptsight_error *error)
{
	char path[PATH_MAX];
	error_prepend(why, "%s (process %d) runs untraced",
		      *proc_program(pid, path) ? path : "a program", pid);
	return why->code == -ESRCH
		       ? 0
		       : recorder_omit(soft->recorder, OMISSION_UNTRACED, why->message, error);
}

/** Acts on what a look at the seized thread of @stream found. The stream may be freed. */
static int follow_tracee(struct software *soft, struct stream *stream, pid_t seen,
			 enum tracee_state state, int status, struct ptsight_error *error)
{
	pid_t pid = (pid_t)stream->pid;
	if (state == TRACEE_GONE) {
		recorder_note_death(soft->recorder, seen, status);
		stream->is_seized = false;
	}
	if (state != TRACEE_AT_EXEC)
		return 0;

	struct ptsight_error untraced = { 0 };
	struct legacy legacy = stream->slot->legacy;
	AUTO(free) struct filters *filters = TAKE(stream->filters);
	int result = soft->recording ? drain_process(soft, pid, error) : 0;
	if (soft->recording && result >= 0)
		result = start_program(soft, pid, &legacy, TAKE(filters), &untraced, error);
	if (untraced.code && result >= 0)
		result = omit_untraced(soft, pid, &untraced, error);
	if (tracee_detach(pid, &status) == TRACEE_GONE)
		recorder_note_death(soft->recorder, pid, status);
	return result < 0 ? result : 1;
}

/** Stops following a thread. Returns 1 if the list of streams has changed. */
static int release_tracee(struct software *soft, struct stream *stream, struct ptsight_error *error)
{
	int status = 0;
	pid_t seen = (pid_t)stream->tid;
	enum tracee_state state = tracee_release(seen, &status);
	// In an exec, it takes the main thread's id some time before it stops.
	if (state == TRACEE_RUNNING && stream->pid != stream->tid &&
	    status_number((pid_t)stream->pid, "TracerPid") == gettid())
		state = tracee_release(seen = (pid_t)stream->pid, &status);
	stream->is_seized = false;
	return follow_tracee(soft, stream, seen, state, status, error);
}

/** They outlast the exec, and the memory that has them does not. */
static int copy_filters(struct stream *stream, struct ptsight_error *error)
{
	free(TAKE(stream->filters));
	if (!stream->slot->legacy.filters)
		return 0;
	AUTO(fd) int memory = memory_open((pid_t)stream->tid);
	struct filters *filters = stream->filters = malloc(sizeof(*filters));
	TRY_MEMORY(filters, error);
	if (!memory_read(memory, stream->slot->legacy.filters, filters, sizeof(*filters)) ||
	    filters->count > MAX_SECCOMP_FILTERS || filters_end(filters) > MAX_SECCOMP_INSNS)
		return fail(error, EPERM,
			    "its seccomp filters cannot be read; only root can follow a process "
			    "that is not dumpable");
	return 0;
}

/** Serves a thread that is at, or in, an exec. Returns 1 if the list of streams has changed. */
static int serve_exec(struct software *soft, struct stream *stream, struct ptsight_error *error)
{
	struct slot *slot = stream->slot;
	uint32_t request = slot->request;
	if (request == REQUEST_ATTACH) {
		struct ptsight_error why;
		alarm_set(&soft->alarm);
		stream->is_seized = copy_filters(stream, &why) == 0 &&
				    tracee_seize((pid_t)stream->tid, &why) == 0;
		if (!stream->is_seized) {
			error_prepend(&why, "what process %u starts by exec runs untraced",
				      stream->pid);
			TRY(recorder_omit(soft->recorder, OMISSION_UNTRACED, why.message, error));
		}
	} else if (request == REQUEST_DETACH && stream->is_seized) {
		int status = release_tracee(soft, stream, error);
		if (status)
			return status;
	}
	if (request == REQUEST_ATTACH || request == REQUEST_DETACH)
		slot_answer(slot, stream->is_seized);
	if (!stream->is_seized)
		return 0;

	int status = 0;
	pid_t seen = (pid_t)stream->tid;
	enum tracee_state state = tracee_check(seen, false, &status);
	if (state == TRACEE_RUNNING && stream->pid != stream->tid)
		state = tracee_check(seen = (pid_t)stream->pid, false, &status);
	soft->sleep_us = MIN_SLEEP_US;
	return follow_tracee(soft, stream, seen, state, status, error);
}

int serve_execs(struct software *soft, struct ptsight_error *error)
{
	for (size_t i = 0; i < soft->streams.count;) {
		int changed = serve_exec(soft, soft->streams.items[i], error);
		TRY(changed);
		i = changed ? 0 : i + 1;
	}
	bool holds = false;
	vector_each(stream, &soft->streams)
		holds |= (*stream)->is_seized;
	(holds ? alarm_set : alarm_clear)(&soft->alarm);
	return 0;
}

int release_tracees(struct software *soft, struct ptsight_error *error)
{
	for (size_t i = 0; i < soft->streams.count;) {
		struct stream *stream = soft->streams.items[i];
		int changed = stream->is_seized ? release_tracee(soft, stream, error) : 0;
		TRY(changed);
		i = changed ? 0 : i + 1;
	}
	return 0;
}

bool program_is_seized(const struct software *soft)
{
	vector_each(stream, &soft->streams)
		if ((*stream)->is_seized && (*stream)->pid == (uint32_t)soft->recorder->pid)
			return true;
	return false;
}
