// Choosing a back end, and what all of them do alike.
#include <sys/wait.h>

#include "record/backend.h"

const char *backend_name(enum backend backend)
{
	static const char *const names[BACKENDS] = { "auto", "soft", "pt", "lbr" };
	return names[backend];
}

static int open_backend(struct recorder *recorder, struct ptsight_error *error)
{
	enum backend backend = recorder->options.backend;
	if (backend == BACKEND_PT || backend == BACKEND_LBR)
		return fail(error, ENOTSUP, "this version has no %s back end; use --backend soft",
			    backend_name(backend));
	snprintf(recorder->choice, sizeof(recorder->choice), "using the software recorder (soft)%s",
		 backend == BACKEND_SOFT ? ", as asked" : ": this machine has no Intel PT");
	return software_open(recorder, error);
}

int recorder_open(const struct recorder_options *options, struct recorder **out,
		  struct ptsight_error *error)
{
	AUTO(recorder) struct recorder *recorder = calloc(1, sizeof(*recorder));
	if (!recorder || !marks_init(&recorder->marks, options->marks))
		return fail_no_memory(error);
	recorder->options = *options;
	TRY(open_backend(recorder, error));
	*out = TAKE(recorder);
	return 0;
}

const char *recorder_choice(const struct recorder *recorder)
{
	return recorder->choice;
}

int recorder_start(struct recorder *recorder, struct sink sink, struct ptsight_error *error)
{
	recorder->sideband.sink = sink;
	return recorder->operations->start(recorder, error);
}

int recorder_poll(struct recorder *recorder, unsigned timeout_ms, struct ptsight_error *error)
{
	return recorder->operations->poll(recorder, timeout_ms, error);
}

int recorder_snapshot(struct recorder *recorder, struct ptsight_error *error)
{
	return recorder->operations->snapshot(recorder, error);
}

int recorder_stop(struct recorder *recorder, enum end_reason reason, struct ptsight_error *error)
{
	return recorder->operations->stop(recorder, reason, error);
}

bool recorder_saw_signal(const struct recorder *recorder, int number, uint64_t time_ns)
{
	return recorder->operations->saw_signal &&
	       recorder->operations->saw_signal(recorder, number, time_ns);
}

void recorder_note_death(struct recorder *recorder, pid_t pid, int status)
{
	if (pid == recorder->pid) {
		recorder->ended = true;
		recorder->wait_status = status;
	}
}

void recorder_check_program(struct recorder *recorder)
{
	int status;
	if (recorder->ended || waitpid(recorder->pid, &status, WNOHANG | WUNTRACED) <= 0)
		return;
	recorder->was_stopped = WIFSTOPPED(status);
	if (!recorder->was_stopped)
		recorder_note_death(recorder, recorder->pid, status);
}

int recorder_send_end(struct recorder *recorder, enum end_reason reason, uint64_t time_ns,
		      struct ptsight_error *error)
{
	if (reason == END_CHILDREN_LEFT)
		recorder_warn(recorder,
			      "the program has left children running, and they are not "
			      "recorded any further; --linger SECONDS waits longer for them");
	struct ptsight_error problem;
	for (enum mark_kind kind = 0; kind < MARK_KINDS; kind++)
		if (marks_check(&recorder->marks, kind, &problem) < 0)
			recorder_warn(recorder, problem.message);
	struct record end = { RECORD_END, .time_ns = time_ns, .end.reason = reason };
	return sink_take(&recorder->sideband.sink, &end, error);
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
	else if (recorder->options.argv)
		kill(to_group ? -recorder->pid : recorder->pid, number);
}

bool recorder_program_ended(const struct recorder *recorder)
{
	return recorder->ended;
}

int recorder_wait_status(const struct recorder *recorder)
{
	return recorder->wait_status;
}

uint32_t recorder_crashed_thread(const struct recorder *recorder)
{
	return recorder->crashed_tid;
}

void recorder_close(struct recorder *recorder)
{
	if (recorder->operations)
		recorder->operations->close(recorder);
	sideband_fini(&recorder->sideband);
	marks_fini(&recorder->marks);
	free(recorder);
}
