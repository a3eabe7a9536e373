// Following a thread through exec, and starting the runtime in the new program.
#include <sys/stat.h>

#include "record/software/inject.h"
#include "record/software/state.h"

/** Reads all that the threads of a process logged before it did exec. */
static int drain_process(struct software *soft, pid_t pid, struct ptsight_error *error)
{
	TRY(adopt_new_threads(soft, error));
	mark_process_over(soft, (uint32_t)pid, true);
	return run_round(soft, false, error);
}

static uid_t user_of(pid_t pid)
{
	char path[64];
	struct stat status;
	snprintf(path, sizeof(path), "/proc/%d", pid);
	return stat(path, &status) == 0 ? status.st_uid : geteuid();
}

int start_program(struct software *soft, pid_t pid, const struct memory_limits *limits,
		  struct ptsight_error *untraced, struct ptsight_error *error)
{
	struct shared_segment *segment = &soft->segment;
	struct boot boot = { .cache_bytes =
				     ALIGN_UP(soft->recorder->options.code_cache_bytes, PAGE_BYTES),
			     .limits = *limits,
			     .segment_id = segment->id,
			     .slot_count = segment->slot_count };
	untraced->code = 0;
	int status = sideband_exec(&soft->recorder->sideband, pid, &boot, error);
	struct slot *slot = NULL;
	if (status == 0 && tracee_check_mode(pid, untraced) == 0 &&
	    !(slot = slot_claim(segment->session, segment->slot_count)))
		error_set(untraced, -EAGAIN, "too many threads are being traced");
	if (slot) {
		slot->pid = slot->tid = (uint32_t)pid;
		*log_chunk(slot_memory(segment->session, slot), 0) = LOG_END;
		boot.slot_index = (uint32_t)(slot - segment->session->slots);
		status = add_stream(soft, slot) ? 0 : fail_no_memory(error);
	}
	if (!slot || status < 0)
		return status;
	segment_admit(segment, user_of(pid));
	tracee_inject(pid, &boot, untraced);
	return 0;
}

static void warn_untraced(const struct software *soft, pid_t pid, struct ptsight_error *why)
{
	char link[64], path[512] = "a program";
	snprintf(link, sizeof(link), "/proc/%d/exe", pid);
	ssize_t length = readlink(link, path, sizeof(path) - 1);
	if (length > 0)
		path[length] = '\0';
	error_prepend(why, "%s (process %d) runs untraced", path, pid);
	if (why->code != -ESRCH)
		recorder_warn(soft->recorder, why->message);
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
	struct memory_limits limits = stream->slot->limits;
	int result = soft->recording ? drain_process(soft, pid, error) : 0;
	if (soft->recording && result >= 0)
		result = start_program(soft, pid, &limits, &untraced, error);
	if (untraced.code)
		warn_untraced(soft, pid, &untraced);
	if (tracee_detach(pid, &status) == TRACEE_GONE)
		recorder_note_death(soft->recorder, pid, status);
	return result < 0 ? result : 1;
}

int release_tracee(struct software *soft, struct stream *stream, struct ptsight_error *error)
{
	int status = 0;
	pid_t seen = (pid_t)stream->tid;
	enum tracee_state state = tracee_release(seen, &status);
	if (state == TRACEE_RUNNING && stream->pid != stream->tid)
		state = tracee_check(seen = (pid_t)stream->pid, false, &status);
	stream->is_seized = false;
	return follow_tracee(soft, stream, seen, state, status, error);
}

/** Serves a thread that is at, or in, an exec. Returns 1 if the list of streams has changed. */
static int serve_exec(struct software *soft, struct stream *stream, struct ptsight_error *error)
{
	struct slot *slot = stream->slot;
	uint32_t request = slot->request;
	if (request == REQUEST_ATTACH) {
		struct ptsight_error why;
		stream->is_seized = tracee_seize((pid_t)stream->tid, &why) == 0;
		if (!stream->is_seized) {
			error_prepend(&why, "what process %u starts by exec runs untraced",
				      stream->pid);
			recorder_warn(soft->recorder, why.message);
		}
	} else if (request == REQUEST_DETACH && stream->is_seized) {
		int status = release_tracee(soft, stream, error);
		if (status)
			return status;
	}
	if (request == REQUEST_ATTACH || request == REQUEST_DETACH) {
		slot->request = stream->is_seized ? ANSWER_YES : ANSWER_NO;
		slot_wake(slot);
	}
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
	return 0;
}

bool program_is_seized(const struct software *soft)
{
	vector_each(stream, &soft->streams)
		if ((*stream)->is_seized && (*stream)->pid == (uint32_t)soft->recorder->pid)
			return true;
	return false;
}
