// The software recorder's life: its start, its loop and its end.
#include <cpuid.h>

#include "base/clock.h"
#include "base/thread.h"
#include "event/syscall/signature.h"
#include "record/namespaces.h"
#include "record/software/launch.h"
#include "record/software/state.h"
#include "record/software/status.h"
#include "record/software/watchpoints.h"

#define MAX_SLEEP_US 5000
#define SLOW_CALL_GRACE_NS NS_PER_SECOND // for which its return is awaited

void stop_reading(struct software *soft)
{
	soft->sampler = (struct sampler){ 0 };
	soft->recording = false;
	soft->segment.shmem->stopped = true;
	vector_each(stream, &soft->streams)
		slot_wake((*stream)->slot);
}

/** Lets every process go on natively. The logs are read meanwhile, unless that has stopped. */
static void leave_processes(struct software *soft)
{
	if (soft->has_left)
		return;
	soft->has_left = true;
	soft->sampler = (struct sampler){ 0 };
	if (release_tracees(soft, &soft->failure) < 0) {
		stop_reading(soft);
		release_tracees(soft, &soft->failure);
	}
	detach_all(soft);
}

static void let_go(struct software *soft)
{
	stop_reading(soft);
	recall_end(&soft->halted);
	leave_processes(soft);
	soft->segment.shmem->closed = true;
	vector_each(stream, &soft->streams)
		free_stream(*stream);
	vector_fini(&soft->streams);
}

static int send_last_records(struct software *soft, enum end_reason reason,
			     struct ptsight_error *error)
{
	struct recorder *recorder = soft->recorder;
	TRY(adopt_new_threads(soft, error));
	find_deaths(soft);
	TRY(run_round(soft, REACH_PUBLISHED, error));
	if (recorder->ended && !soft->streams.count)
		reason = END_WHOLE;
	else if (recorder->ended)
		reason = recorder->options.argv ? END_CHILDREN_LEFT : END_AS_ASKED;

	// Each thread logs where it leaves, so the trace reaches its last translated instruction.
	leave_processes(soft);
	if (!soft->recording) {
		*error = soft->failure;
		return error_code(error);
	}
	TRY(run_round(soft, REACH_END, error));
	if (soft->segment.shmem->deserted) {
		reason = END_STOPPED;
		TRY(recorder_omit(recorder, OMISSION_OTHER,
				  "ptsight was stopped, and the program went on unrecorded rather "
				  "than wait for it",
				  error));
	}
	if (recorder->options.slow_ns && !soft->trigger_count)
		recorder_warn(
			recorder,
			FORMATTED("no call of %s took %s, so the trace has the end of the run",
				  recorder->options.marks[MARK_TRIGGER],
				  TIME_TEXT(recorder->options.slow_ns)));
	return recorder_send_end(recorder, reason, monotonic_ns(), error);
}

static int software_stop(struct recorder *recorder, enum end_reason reason,
			 struct ptsight_error *error)
{
	struct software *soft = recorder->backend;
	int status = soft->recording ? send_last_records(soft, reason, error) : 0;
	let_go(soft);
	return status;
}

static int start_launched(struct software *soft, struct ptsight_error *error)
{
	struct recorder *recorder = soft->recorder;
	struct ptsight_error untraced;
	TRY(start_program(soft, recorder->pid, &(struct legacy){ 0 }, NULL, &untraced, error));
	if (untraced.code) {
		*error = untraced;
		return add_context(error, "cannot trace %s", recorder->options.argv[0]);
	}
	int status;
	if (tracee_detach(recorder->pid, &status) == TRACEE_GONE)
		recorder_note_death(recorder, recorder->pid, status);
	return 0;
}

static int software_start(struct recorder *recorder, struct ptsight_error *error)
{
	const struct recorder_options *options = &recorder->options;
	// The runtime's timestamps are nanoseconds, and go into the TSC packets as they are.
	const struct setup setup = { .is_ordered = true,
				     .is_snapshot = options->snapshot_bytes || options->is_debugged,
				     .has_pt = true,
				     .pt.control = CONTROL_PT | CONTROL_TSC | CONTROL_BRANCH,
				     .clock.multiplier = 1 };
	struct software *soft = recorder->backend;
	if (options->snapshot_bytes) {
		soft->flight = (struct flight){ recorder->sideband.sink, options->snapshot_bytes };
		recorder->sideband.sink = (struct sink){ flight_take, &soft->flight };
	}
	tsc_scale_update(&soft->scale);
	soft->clock_cost_ps = options->with_timing ? tsc_measure_cost_ps() : 0;
	if (options->with_timing && tsc_find_clock_source() == CLOCK_SOURCE_OTHER)
		recorder_warn(recorder,
			      "the kernel does not keep time by the TSC, so times may be wrong "
			      "where a thread changes CPU; pin the program with taskset");
	soft->logs_syscalls = !options->without_syscalls && !options->is_debugged;
	for (uint32_t number = 0; soft->logs_syscalls && number < KNOWN_SYSCALLS; number++)
		soft->segment.shmem->syscall_shapes[number] = syscall_shape(number);
	soft->segment.shmem->paused = options->marks[MARK_START] != NULL;
	TRY(recorder_send_begin(recorder, "soft", &setup, error));
	if (options->argv)
		TRY(start_launched(soft, error));
	else if (attach_process(soft, error) < 0)
		return add_context(error, "cannot attach to process %d", recorder->pid);
	soft->started = soft->recording = true;
	if (!options->is_debugged) // where the program is meant to wait
		life_sign_beat(&soft->segment.life, (uint32_t *)&soft->segment.shmem->pulse);
	if (!options->is_debugged && !options->without_hints)
		sampler_start(&soft->sampler, &soft->segment, options->is_live);
	return 0;
}

/** Takes in all that the threads have logged, the newest ones included, and passes it on. */
static int write_snapshot(struct software *soft, struct ptsight_error *error)
{
	TRY(adopt_new_threads(soft, error));
	TRY(run_round(soft, REACH_SETTLED, error));
	vector_each(stream, &soft->streams) {
		TRY(stream_flush(*stream, &soft->recorder->sideband.sink, error));
		(*stream)->encoder.psb_due = 0; // perf reads each snapshot from its first PSB
	}
	return flight_snapshot(&soft->flight, error);
}

static int software_snapshot(struct recorder *recorder, struct ptsight_error *error)
{
	struct software *soft = recorder->backend;
	int status = soft->recording ? write_snapshot(soft, error) : 0;
	if (status < 0)
		let_go(soft);
	return status;
}

struct slot *find_request(const struct software *soft, enum slot_request request)
{
	vector_each(stream, &soft->streams)
		if ((*stream)->slot->request == request)
			return (*stream)->slot;
	return NULL;
}

/** Returns the slot of a thread whose slow call may never return, or NULL. */
static struct slot *find_stuck_call(const struct software *soft)
{
	uint64_t slow_ns = soft->recorder->options.slow_ns;
	for (size_t i = 0; slow_ns && i < soft->streams.count; i++) {
		struct slot_slowness *slowness = &soft->streams.items[i]->slot->slowness;
		uint64_t since_ns = slowness->since_ns, duration_ns = monotonic_ns() - since_ns;
		if (!since_ns || since_ns == slowness->reported_ns ||
		    duration_ns < slow_ns + SLOW_CALL_GRACE_NS)
			continue;
		slowness->reported_ns = since_ns;
		slowness->duration_ns = duration_ns;
		return soft->streams.items[i]->slot;
	}
	return NULL;
}

/** A thread that has asked for this waits, and the rest of its process outside the cache. */
static int serve_trigger(struct software *soft, struct slot *slot, struct ptsight_error *error)
{
	const struct recorder_options *options = &soft->recorder->options;
	if (options->slow_ns)
		recorder_warn(
			soft->recorder,
			FORMATTED(slot->request == REQUEST_SNAPSHOT
					  ? "a call of %s in thread %u took %s"
					  : "a call of %s in thread %u has not returned after %s",
				  options->marks[MARK_TRIGGER], slot->tid,
				  TIME_TEXT(slot->slowness.duration_ns)));
	TRY(write_snapshot(soft, error));
	if (++soft->trigger_count < options->trigger_limit) {
		if (slot->request == REQUEST_SNAPSHOT) // unless it was killed meanwhile
			slot_answer(slot, true);
		return 0;
	}
	int status = recorder_send_end(soft->recorder, END_AS_ASKED, monotonic_ns(), error);
	let_go(soft);
	return status;
}

static void serve_at_once(struct software *soft, const struct stream *stream)
{
	struct slot *slot = stream->slot;
	uint32_t request = slot->request;
	if (request == REQUEST_WATCHPOINTS)
		slot_answer(slot, watchpoints_load_new((pid_t)stream->tid,
						       soft->segment.shmem->debugging.watchpoints));
	if (request == REQUEST_CLOCK)
		slot->clock_offset_ns = namespace_clock_offset_ns((pid_t)stream->tid);
	if (request == REQUEST_CLOCK || request == REQUEST_DONATE)
		slot_answer(slot, request == REQUEST_CLOCK ||
					  extracts_take(&soft->extracts, soft->segment.shmem, slot,
							(pid_t)stream->tid));
}

/** A process that was joined, or is debugged, is what the recording is for. */
static int serve_leaving(struct software *soft, struct slot *slot, struct ptsight_error *error)
{
	const struct recorder_options *options = &soft->recorder->options;
	TRY(run_round(soft, REACH_PUBLISHED, error)); // for its reason
	if (slot->pid == (uint32_t)soft->recorder->pid && (!options->argv || options->is_debugged))
		return software_stop(soft->recorder, END_STOPPED, error);
	detach_on_request(soft, slot);
	if (soft->recording)
		return 0;
	*error = soft->failure;
	return error_code(error);
}

/** Returns more than 0 if there was anything to read. */
static int record_once(struct software *soft, struct ptsight_error *error)
{
	sampler_poll(&soft->sampler);
	if (monotonic_ns() > soft->death_check_ns)
		find_deaths(soft);
	int work = run_round(soft, REACH_PUBLISHED, error);
	TRY(work);
	TRY(serve_execs(soft, error));
	if (crash_is_over(soft))
		TRY(write_snapshot(soft, error));

	vector_each(stream, &soft->streams)
		serve_at_once(soft, *stream);
	struct slot *slot = find_request(soft, REQUEST_SNAPSHOT) ?: find_stuck_call(soft);
	if (slot)
		TRY(serve_trigger(soft, slot, error));
	struct slot *leaving = find_request(soft, REQUEST_LEAVE);
	if (leaving)
		TRY(serve_leaving(soft, leaving, error));
	if (soft->segment.shmem->deserted)
		TRY(software_stop(soft->recorder, END_STOPPED, error));
	return work || slot || find_request(soft, REQUEST_HALT);
}

/** Tells whether the program, which has ended, has left children that are worth waiting for. */
static bool lingers(struct software *soft)
{
	const struct recorder_options *options = &soft->recorder->options;
	if (!soft->recorder->linger_end_ns) {
		mark_process_over(soft, (uint32_t)soft->recorder->pid, false);
		find_deaths(soft);
	}
	if (!recorder_may_linger(soft->recorder) || !options->argv || !soft->recording)
		return false;

	// A child may not have got as far as starting its slot.
	const struct shmem *shmem = soft->segment.shmem;
	for (uint32_t i = 0; i < MIN(shmem->slots_used, soft->segment.slot_count); i++)
		if (shmem->slots[i].state != SLOT_FREE &&
		    (soft->has_stream[i] || shmem->slots[i].is_process))
			return true;
	return false;
}

static void check_program(struct software *soft)
{
	struct recorder *recorder = soft->recorder;
	if (program_is_seized(soft))
		return;
	if (recorder->options.argv)
		recorder_check_program(recorder);
	else if (!recorder->ended && proc_is_dead(recorder->pid))
		recorder->ended = true; // only its parent learns the status
}

static int software_poll(struct recorder *recorder, unsigned timeout_ms,
			 struct ptsight_error *error)
{
	struct software *soft = recorder->backend;
	uint32_t rings = soft->segment.shmem->doorbell;
	int work = soft->recording ? record_once(soft, error) : 0;
	if (work < 0) {
		let_go(soft);
		return work;
	}
	check_program(soft);
	if (recorder->ended && !lingers(soft))
		return software_stop(recorder, END_WHOLE, error);
	if (!recorder->options.argv && !soft->recording)
		return 0;

	// A short program is noticed soon after its end, and an idle one costs next to nothing.
	if (work)
		soft->sleep_us = MIN_SLEEP_US;
	else
		sampler_sleep(&soft->sampler, &soft->segment, rings,
			      MIN(soft->sleep_us, timeout_ms * 1000));
	soft->sleep_us = MIN(soft->sleep_us * 2 + 1, MAX_SLEEP_US);
	return 1;
}

static void software_keep_time(struct recorder *recorder)
{
	sampler_poll(&((struct software *)recorder->backend)->sampler);
}

static bool software_saw_signal(const struct recorder *recorder, int number, uint64_t time_ns)
{
	const struct software *soft = recorder->backend;
	return soft->segment.shmem->handled_ns[number] >= time_ns;
}

static void software_close(struct recorder *recorder)
{
	struct software *soft = recorder->backend;
	soft->has_left |= !soft->started;
	if (recorder->options.argv && recorder->pid && !soft->started)
		launch_cancel(recorder->pid);
	if (soft->segment.shmem)
		let_go(soft);
	segment_close(&soft->segment);
	consumers_fini(&soft->consumers);
	extracts_fini(&soft->extracts);
	probes_fini(&soft->probes);
	map_fini(&soft->nested_children);
	flight_fini(&soft->flight);
	alarm_fini(&soft->alarm);
	free(soft);
}

static int check_target(struct software *soft, struct ptsight_error *error)
{
	pid_t pid = soft->recorder->pid = soft->recorder->options.pid;
	if (!pid)
		return fail(error, ENOTSUP,
			    "only Intel PT or LBR hardware can trace all processes; name a "
			    "program, or a process with -p");
	int status = status_check_process(pid, error);
	soft->is_abandoned = status > 0;
	return status < 0 ? add_context(error, "cannot attach to process %d", pid) : 0;
}

int software_open(struct recorder *recorder, struct ptsight_error *error)
{
	static const struct recorder_operations operations = {
		.start = software_start,
		.poll = software_poll,
		.snapshot = software_snapshot,
		.stop = software_stop,
		.keep_time = software_keep_time,
		.saw_signal = software_saw_signal,
		.close = software_close,
	};
	const struct recorder_options *options = &recorder->options;
	struct software *soft = calloc(1, sizeof(*soft));
	TRY_MEMORY(soft, error);
	soft->recorder = recorder;
	soft->ring_bytes = options->snapshot_bytes;
	soft->consumers.most =
		options->is_debugged ? 0 : (unsigned)MIN(usable_cpus(), MAX_LANES) - 1;
	// The other kinds of recording need each call's time, or a PSB wherever the encoder likes.
	soft->holds_calls = !options->snapshot_bytes && !options->is_debugged &&
			    !options->with_timing && !options->without_hints &&
			    __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2");
	unsigned a, b, features = 0, d;
	soft->has_tsc_clock = tsc_find_clock_source() == CLOCK_SOURCE_TSC;
	soft->has_keys = __get_cpuid_count(7, 0, &a, &b, &features, &d) && features & bit_OSPKE;
	recorder->backend = soft;
	recorder->operations = &operations;
	TRY(options->argv ? launch(options, &recorder->pid, error) : check_target(soft, error));
	return segment_open(&soft->segment, recorder->pid, options->with_timing, error);
}
