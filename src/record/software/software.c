// The software recorder's life: its start, its loop and its end.
#include "base/clock.h"
#include "record/software/inject.h"
#include "record/software/launch.h"
#include "record/software/state.h"

#define MAX_SLEEP_US 5000

/** Lets every thread go on unrecorded. */
static void let_go(struct software *soft)
{
	struct ptsight_error ignored;
	soft->recording = false;
	soft->segment.session->stopped = true;
	vector_each(stream, &soft->streams) {
		if ((*stream)->is_seized)
			release_tracee(soft, *stream, &ignored);
		slot_wake((*stream)->slot);
		free_stream(*stream);
	}
	vector_fini(&soft->streams);
}

static int send_last_records(struct software *soft, enum end_reason reason,
			     struct ptsight_error *error)
{
	TRY(adopt_new_threads(soft, error));
	find_deaths(soft);
	TRY(run_round(soft, true, error));

	if (soft->recorder->ended)
		reason = soft->streams.count ? END_CHILDREN_LEFT : END_WHOLE;
	return recorder_send_end(soft->recorder, reason, monotonic_ns(), error);
}

static int software_stop(struct recorder *recorder, enum end_reason reason,
			 struct ptsight_error *error)
{
	struct software *soft = recorder->backend;
	int status = soft->recording ? send_last_records(soft, reason, error) : 0;
	let_go(soft);
	return status;
}

static int software_start(struct recorder *recorder, struct ptsight_error *error)
{
	// The runtime's timestamps are nanoseconds, and go into the TSC packets as they are.
	const struct setup setup = { .is_ordered = true,
				     .has_pt = true,
				     .pt.control = CONTROL_PT | CONTROL_TSC | CONTROL_BRANCH,
				     .clock.multiplier = 1 };
	struct software *soft = recorder->backend;
	struct ptsight_error untraced;
	TRY(sideband_begin(&recorder->sideband, "soft", &setup, recorder->options.argv, 0, error));
	TRY(start_program(soft, soft->recorder->pid, &(struct memory_limits){ 0 }, &untraced,
			  error));
	if (untraced.code) {
		*error = untraced;
		return add_context(error, "cannot trace %s", soft->recorder->options.argv[0]);
	}
	int status;
	if (tracee_detach(soft->recorder->pid, &status) == TRACEE_GONE)
		recorder_note_death(soft->recorder, soft->recorder->pid, status);
	soft->started = soft->recording = true;
	return 0;
}

/** Returns more than 0 if there was anything to read. */
static int record_once(struct software *soft, struct ptsight_error *error)
{
	if (monotonic_ns() > soft->death_check_ns)
		find_deaths(soft);
	int work = run_round(soft, false, error);
	TRY(work);
	TRY(serve_execs(soft, error));
	return work;
}

/** Tells whether the program, which has ended, has left children that are worth waiting for. */
static bool lingers(struct software *soft)
{
	if (!soft->recorder->linger_end_ns) {
		soft->recorder->linger_end_ns = monotonic_ns() + soft->recorder->options.linger_ns;
		mark_process_over(soft, (uint32_t)soft->recorder->pid, false);
		find_deaths(soft);
	}
	if (!soft->recording || monotonic_ns() >= soft->recorder->linger_end_ns)
		return false;

	// A child may not have got as far as starting its slot.
	const struct session *session = soft->segment.session;
	for (uint32_t i = 0; i < MIN(session->next_serial, soft->segment.slot_count); i++)
		if (session->slots[i].state != SLOT_FREE &&
		    (soft->has_stream[i] || session->slots[i].is_process))
			return true;
	return false;
}

static int software_poll(struct recorder *recorder, unsigned timeout_ms,
			 struct ptsight_error *error)
{
	struct software *soft = recorder->backend;
	uint32_t rings = soft->segment.session->doorbell;
	int work = soft->recording ? record_once(soft, error) : 0;
	if (work < 0) {
		let_go(soft);
		return work;
	}
	if (!program_is_seized(soft))
		recorder_check_program(recorder);
	if (soft->recorder->ended && !lingers(soft))
		return software_stop(recorder, END_WHOLE, error);

	// A short program is noticed soon after its end, and an idle one costs next to nothing.
	if (work)
		soft->sleep_us = MIN_SLEEP_US;
	else
		segment_sleep(&soft->segment, rings, MIN(soft->sleep_us, timeout_ms * 1000));
	soft->sleep_us = MIN(soft->sleep_us * 2 + 1, MAX_SLEEP_US);
	return 1;
}

static bool software_saw_signal(const struct recorder *recorder, int number, uint64_t time_ns)
{
	const struct software *soft = recorder->backend;
	return soft->segment.session->handled_ns[number] >= time_ns;
}

static void software_close(struct recorder *recorder)
{
	struct software *soft = recorder->backend;
	if (recorder->pid && !soft->started)
		launch_cancel(recorder->pid);
	if (soft->segment.session)
		let_go(soft);
	segment_close(&soft->segment);
	free(soft);
}

int software_open(struct recorder *recorder, struct ptsight_error *error)
{
	static const struct recorder_operations operations = {
		.start = software_start,
		.poll = software_poll,
		.stop = software_stop,
		.saw_signal = software_saw_signal,
		.close = software_close,
	};
	struct software *soft = calloc(1, sizeof(*soft));
	if (!soft)
		return fail_no_memory(error);
	soft->recorder = recorder;
	recorder->backend = soft;
	recorder->operations = &operations;
	TRY(launch(&recorder->options, &recorder->pid, error));
	return segment_open(&soft->segment, error);
}
