// The software recorder's life: its start, its loop and its end.
#include <sys/wait.h>

#include "base/clock.h"
#include "record/software/inject.h"
#include "record/software/launch.h"
#include "record/software/state.h"

#define MAX_SLEEP_US 5000

int recorder_open(const struct recorder_options *options, struct recorder **out,
		  struct ptsight_error *error)
{
	AUTO(recorder) struct recorder *recorder = calloc(1, sizeof(*recorder));
	if (!recorder)
		return fail_no_memory(error);
	recorder->options = *options;
	TRY(launch(options, &recorder->pid, error));
	TRY(segment_open(&recorder->segment, error));
	*out = TAKE(recorder);
	return 0;
}

static void check_program(struct recorder *recorder)
{
	int status;
	if (recorder->ended || program_is_seized(recorder) ||
	    waitpid(recorder->pid, &status, WNOHANG | WUNTRACED) <= 0)
		return;
	recorder->was_stopped = WIFSTOPPED(status);
	if (!recorder->was_stopped)
		note_death(recorder, recorder->pid, status);
}

/** Lets every thread go on unrecorded. */
static void let_go(struct recorder *recorder)
{
	struct ptsight_error ignored;
	recorder->recording = false;
	recorder->segment.session->stopped = true;
	vector_each(stream, &recorder->streams) {
		if ((*stream)->is_seized)
			release_tracee(recorder, *stream, &ignored);
		slot_wake((*stream)->slot);
		free_stream(*stream);
	}
	vector_fini(&recorder->streams);
}

static int send_last_records(struct recorder *recorder, struct ptsight_error *error)
{
	TRY(adopt_new_threads(recorder, error));
	find_deaths(recorder);
	TRY(run_round(recorder, true, error));

	enum end_reason reason = !recorder->ended	   ? END_STOPPED
				 : recorder->streams.count ? END_CHILDREN_LEFT
							   : END_WHOLE;
	if (reason == END_CHILDREN_LEFT)
		recorder->options.warn(
			recorder->options.context,
			"the program has left children running, and they are not "
			"recorded any further; --linger SECONDS waits longer for them");
	struct record end = { RECORD_END, .time_ns = monotonic_ns(), .end.reason = reason };
	return sink_take(&recorder->sideband.sink, &end, error);
}

int recorder_stop(struct recorder *recorder, struct ptsight_error *error)
{
	int status = recorder->recording ? send_last_records(recorder, error) : 0;
	let_go(recorder);
	return status;
}

int recorder_start(struct recorder *recorder, struct sink sink, struct ptsight_error *error)
{
	struct ptsight_error untraced;
	recorder->sideband.sink = sink;
	TRY(sideband_begin(&recorder->sideband, recorder->options.argv, error));
	TRY(start_program(recorder, recorder->pid, &(struct memory_limits){ 0 }, &untraced, error));
	if (untraced.code) {
		*error = untraced;
		return add_context(error, "cannot trace %s", recorder->options.argv[0]);
	}
	int status;
	if (tracee_detach(recorder->pid, &status) == TRACEE_GONE)
		note_death(recorder, recorder->pid, status);
	recorder->started = recorder->recording = true;
	return 0;
}

/** Returns more than 0 if there was anything to read. */
static int record_once(struct recorder *recorder, struct ptsight_error *error)
{
	if (monotonic_ns() > recorder->death_check_ns)
		find_deaths(recorder);
	int work = run_round(recorder, false, error);
	TRY(work);
	TRY(serve_execs(recorder, error));
	return work;
}

/** Tells whether the program, which has ended, has left children that are worth waiting for. */
static bool lingers(struct recorder *recorder)
{
	if (!recorder->linger_end_ns) {
		recorder->linger_end_ns = monotonic_ns() + recorder->options.linger_ns;
		mark_process_over(recorder, (uint32_t)recorder->pid, false);
		find_deaths(recorder);
	}
	if (!recorder->recording || monotonic_ns() >= recorder->linger_end_ns)
		return false;

	// A child may not have got as far as starting its slot.
	const struct session *session = recorder->segment.session;
	for (uint32_t i = 0; i < MIN(session->next_serial, recorder->segment.slot_count); i++)
		if (session->slots[i].state != SLOT_FREE &&
		    (recorder->has_stream[i] || session->slots[i].is_process))
			return true;
	return false;
}

int recorder_poll(struct recorder *recorder, unsigned timeout_ms, struct ptsight_error *error)
{
	uint32_t rings = recorder->segment.session->doorbell;
	int work = recorder->recording ? record_once(recorder, error) : 0;
	if (work < 0) {
		let_go(recorder);
		return work;
	}
	check_program(recorder);
	if (recorder->ended && !lingers(recorder))
		return recorder_stop(recorder, error);

	// A short program is noticed soon after its end, and an idle one costs next to nothing.
	if (work)
		recorder->sleep_us = MIN_SLEEP_US;
	else
		segment_sleep(&recorder->segment, rings,
			      MIN(recorder->sleep_us, timeout_ms * 1000));
	recorder->sleep_us = MIN(recorder->sleep_us * 2 + 1, MAX_SLEEP_US);
	return 1;
}

bool recorder_saw_signal(const struct recorder *recorder, int number, uint64_t time_ns)
{
	return recorder->segment.session->handled_ns[number] >= time_ns;
}

pid_t recorder_take_stop(struct recorder *recorder)
{
	pid_t pid = recorder->was_stopped ? recorder->pid : 0;
	recorder->was_stopped = false;
	return pid;
}

void recorder_signal(struct recorder *recorder, int number, bool to_group)
{
	if (recorder->ended)
		recorder->linger_end_ns = 1;
	else
		kill(to_group ? -recorder->pid : recorder->pid, number);
}

int recorder_wait_status(const struct recorder *recorder)
{
	return recorder->wait_status;
}

void recorder_close(struct recorder *recorder)
{
	if (recorder->pid && !recorder->started)
		launch_cancel(recorder->pid);
	if (recorder->segment.session)
		let_go(recorder);
	segment_close(&recorder->segment);
	sideband_fini(&recorder->sideband);
	free(recorder);
}
