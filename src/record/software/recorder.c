// The software recorder's loop: it follows threads as they come and go, and reads them in rounds.
//
// A round fixes how far each log will be read, then passes on all notes, then encodes the logs,
// parents before children. So sideband always precedes the packets that need it, and a fork the
// child that it starts.
#include "record/recorder.h"

#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "record/software/inject.h"
#include "record/software/launch.h"
#include "record/software/segment.h"
#include "record/software/stream.h"

#define FLUSH_PERIOD_NS (20 * NS_PER_MS)
#define DEATH_CHECK_PERIOD_NS (20 * NS_PER_MS)
#define MIN_SLEEP_US 50
#define MAX_SLEEP_US 5000

struct recorder {
	struct recorder_options options;
	struct shared_segment segment;
	struct sideband sideband;
	pid_t pid;
	bool started, recording, ended;
	int wait_status;

	VECTOR(struct stream *) streams; // by serial
	bool has_stream[MAX_SLOTS];
	uint32_t slots_started; // as last seen
	uint32_t stream_count;
	uint64_t death_check_ns;
	unsigned sleep_us;
};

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

static struct stream *add_stream(struct recorder *recorder, struct slot *slot)
{
	struct stream *stream = calloc(1, sizeof(*stream));
	if (!stream)
		return NULL;
	*stream = (struct stream){ .slot = slot,
				   .memory = slot_memory(recorder->segment.session, slot),
				   .serial = slot->serial,
				   .pid = slot->pid,
				   .tid = slot->tid,
				   .number = recorder->stream_count++,
				   .encoder.hints = !recorder->options.without_hints };
	size_t at = recorder->streams.count;
	while (at && recorder->streams.items[at - 1]->serial > stream->serial)
		at--;
	if (!vector_insert(&recorder->streams, at, stream)) {
		free(stream);
		return NULL;
	}
	recorder->has_stream[slot - recorder->segment.session->slots] = true;
	return stream;
}

static void free_stream(struct stream *stream)
{
	encoder_fini(&stream->encoder);
	free(stream);
}

/** Returns how many threads are new. It looks again until no parent can have been passed over. */
static int adopt_new_threads(struct recorder *recorder, struct ptsight_error *error)
{
	struct session *session = recorder->segment.session;
	int count = 0;
	for (int pass = 0; pass < MAX_SLOTS && recorder->slots_started != session->slots_started;
	     pass++) {
		recorder->slots_started = session->slots_started;
		// Slots are claimed lowest first, so none beyond the number ever claimed is in use.
		uint64_t used = MIN(session->next_serial, recorder->segment.slot_count);
		for (uint32_t i = 0; i < used; i++) {
			if (recorder->has_stream[i] || session->slots[i].state < SLOT_RUNNING)
				continue;
			if (!add_stream(recorder, &session->slots[i]))
				return fail_no_memory(error);
			count++;
		}
	}
	return count;
}

static int finish_stream(struct recorder *recorder, const struct stream *stream,
			 struct ptsight_error *error)
{
	struct record record = { RECORD_EXIT, stream->pid, stream->tid, monotonic_ns(),
				 .parent = { stream->pid, stream->tid } };
	recorder->has_stream[stream->slot - recorder->segment.session->slots] = false;
	slot_recycle(stream->slot);
	return stream->is_replaced ? 0 : sink_take(&recorder->sideband.sink, &record, error);
}

static int read_logs(struct recorder *recorder, bool last, struct ptsight_error *error)
{
	const struct sink *sink = &recorder->sideband.sink;
	uint64_t now_ns = monotonic_ns();
	int work = 0;
	for (size_t i = 0; i < recorder->streams.count;) {
		struct stream *stream = recorder->streams.items[i];
		int status = stream_read_log(stream, sink, stream->is_over || last, error);
		TRY(status);
		work += status;
		if (stream->is_over || last || stream->encoder.forked ||
		    stream->sent_ns + FLUSH_PERIOD_NS < now_ns)
			TRY(stream_flush(stream, sink, error));
		if (!stream->is_over) {
			i++;
			continue;
		}
		status = finish_stream(recorder, stream, error);
		free_stream(stream);
		vector_remove(&recorder->streams, i);
		TRY(status);
	}
	return work;
}

/** Returns more than 0 if there was anything to read. */
static int run_round(struct recorder *recorder, bool last, struct ptsight_error *error)
{
	vector_each(each, &recorder->streams) {
		struct stream *stream = *each;
		stream->is_over |= stream->slot->state == SLOT_DONE;
		stream->log_head = stream->slot->log_head;
	}
	int work = last ? 0 : adopt_new_threads(recorder, error);
	TRY(work);
	vector_each(stream, &recorder->streams) {
		int notes =
			stream_read_notes(*stream, &recorder->sideband, &recorder->options, error);
		TRY(notes);
		work += notes;
	}
	int logs = read_logs(recorder, last, error);
	return logs < 0 ? logs : work + logs;
}

static void mark_process_over(struct recorder *recorder, uint32_t pid, bool by_exec)
{
	vector_each(each, &recorder->streams) {
		struct stream *stream = *each;
		if (stream->pid != pid)
			continue;
		stream->is_over = true;
		stream->is_seized = false;
		stream->is_replaced = by_exec && stream->tid == pid;
	}
}

/** Reads all that the threads of a process logged before it ended or did exec. */
static int drain_process(struct recorder *recorder, pid_t pid, bool by_exec,
			 struct ptsight_error *error)
{
	TRY(adopt_new_threads(recorder, error));
	mark_process_over(recorder, (uint32_t)pid, by_exec);
	return run_round(recorder, false, error);
}

static uid_t user_of(pid_t pid)
{
	char path[64];
	struct stat status;
	snprintf(path, sizeof(path), "/proc/%d", pid);
	return stat(path, &status) == 0 ? status.st_uid : geteuid();
}

/** Starts the runtime in a process at its exec. Only @untraced tells that it runs without. */
static int start_program(struct recorder *recorder, pid_t pid, struct ptsight_error *untraced,
			 struct ptsight_error *error)
{
	struct shared_segment *segment = &recorder->segment;
	struct boot boot = { .cache_bytes =
				     ALIGN_UP(recorder->options.code_cache_bytes, PAGE_BYTES),
			     .segment_id = segment->id };
	untraced->code = 0;
	int status = sideband_exec(&recorder->sideband, pid, &boot, error);
	struct slot *slot = NULL;
	if (status == 0 && tracee_check_mode(pid, untraced) == 0 &&
	    !(slot = slot_claim(segment->session, segment->slot_count)))
		error_set(untraced, -EAGAIN, "too many threads are being traced");
	if (slot) {
		slot->pid = slot->tid = (uint32_t)pid;
		*log_chunk(slot_memory(segment->session, slot), 0) = LOG_END;
		boot.slot_index = (uint32_t)(slot - segment->session->slots);
		status = add_stream(recorder, slot) ? 0 : fail_no_memory(error);
	}
	if (!slot || status < 0) {
		tracee_abandon(pid);
		return status;
	}
	segment_admit(segment, user_of(pid));
	tracee_inject(pid, &boot, untraced);
	return 0;
}

static void warn_untraced(const struct recorder *recorder, pid_t pid, struct ptsight_error *why)
{
	char link[64], path[512] = "a program";
	snprintf(link, sizeof(link), "/proc/%d/exe", pid);
	ssize_t length = readlink(link, path, sizeof(path) - 1);
	if (length > 0)
		path[length] = '\0';
	error_prepend(why, "%s (process %d) runs untraced", path, pid);
	if (why->code != -ESRCH)
		recorder->options.warn(recorder->options.context, why->message);
}

static void note_death(struct recorder *recorder, pid_t pid, int status)
{
	if (pid == recorder->pid) {
		recorder->ended = true;
		recorder->wait_status = status;
	}
}

/** Acts on what a look at the seized thread of @stream found. The stream may be freed. */
static int follow_tracee(struct recorder *recorder, struct stream *stream, pid_t seen,
			 enum tracee_state state, int status, struct ptsight_error *error)
{
	pid_t pid = (pid_t)stream->pid;
	if (state == TRACEE_GONE) {
		note_death(recorder, seen, status);
		stream->is_seized = false;
	}
	if (state != TRACEE_AT_EXEC)
		return 0;

	struct ptsight_error untraced;
	int drained = recorder->recording ? drain_process(recorder, pid, true, error) : 0;
	if (!recorder->recording || drained < 0) {
		tracee_abandon(pid);
		return drained;
	}
	TRY(start_program(recorder, pid, &untraced, error));
	if (untraced.code)
		warn_untraced(recorder, pid, &untraced);
	return 1;
}

static int release_tracee(struct recorder *recorder, struct stream *stream,
			  struct ptsight_error *error)
{
	int status = 0;
	pid_t seen = (pid_t)stream->tid;
	enum tracee_state state = tracee_release(seen, &status);
	if (state == TRACEE_RUNNING && stream->pid != stream->tid)
		state = tracee_check(seen = (pid_t)stream->pid, false, &status);
	stream->is_seized = false;
	return follow_tracee(recorder, stream, seen, state, status, error);
}

/** Serves a thread that is at, or in, an exec. Returns 1 if the list of streams has changed. */
static int serve_exec(struct recorder *recorder, struct stream *stream, struct ptsight_error *error)
{
	struct slot *slot = stream->slot;
	uint32_t request = slot->request;
	if (request == REQUEST_ATTACH) {
		struct ptsight_error why;
		stream->is_seized = tracee_seize((pid_t)stream->tid, &why) == 0;
		if (!stream->is_seized) {
			error_prepend(&why, "what process %u starts by exec runs untraced",
				      stream->pid);
			recorder->options.warn(recorder->options.context, why.message);
		}
	} else if (request == REQUEST_DETACH && stream->is_seized) {
		int status = release_tracee(recorder, stream, error);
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
	recorder->sleep_us = MIN_SLEEP_US;
	return follow_tracee(recorder, stream, seen, state, status, error);
}

static int serve_execs(struct recorder *recorder, struct ptsight_error *error)
{
	for (size_t i = 0; i < recorder->streams.count;) {
		int changed = serve_exec(recorder, recorder->streams.items[i], error);
		TRY(changed);
		i = changed ? 0 : i + 1;
	}
	return 0;
}

static bool program_is_seized(const struct recorder *recorder)
{
	vector_each(stream, &recorder->streams)
		if ((*stream)->is_seized && (*stream)->pid == (uint32_t)recorder->pid)
			return true;
	return false;
}

static void check_program(struct recorder *recorder)
{
	int status;
	if (!recorder->ended && !program_is_seized(recorder) &&
	    waitpid(recorder->pid, &status, WNOHANG) > 0)
		note_death(recorder, recorder->pid, status);
}

/** Tells whether a process has ended, reaped or not. */
static bool is_dead(uint32_t pid)
{
	int fd = (int)syscall(SYS_pidfd_open, pid, 0);
	if (fd < 0)
		return kill((pid_t)pid, 0) < 0 && errno == ESRCH;
	bool dead = poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 0) > 0;
	close(fd);
	return dead;
}

/** A thread that is killed, or whose process exits, cannot say so itself. */
static void find_deaths(struct recorder *recorder)
{
	uint32_t checked = 0;
	recorder->death_check_ns = monotonic_ns() + DEATH_CHECK_PERIOD_NS;
	vector_each(stream, &recorder->streams) {
		uint32_t pid = (*stream)->pid;
		if (pid != checked && !(*stream)->is_over && !(*stream)->is_seized && is_dead(pid))
			mark_process_over(recorder, pid, false);
		checked = pid;
	}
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
	if (recorder->ended)
		mark_process_over(recorder, (uint32_t)recorder->pid, false);
	find_deaths(recorder);
	TRY(run_round(recorder, true, error));

	bool left_running = recorder->streams.count > 0;
	if (left_running && recorder->ended)
		recorder->options.warn(recorder->options.context,
				       "the program has left children running, and they are not "
				       "recorded any further; have it wait for them");
	struct record end = { RECORD_END, .time_ns = monotonic_ns(),
			      .end.reason = left_running ? END_LEFT_RUNNING : END_WHOLE };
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
	TRY(start_program(recorder, recorder->pid, &untraced, error));
	if (untraced.code) {
		*error = untraced;
		return add_context(error, "cannot trace %s", recorder->options.argv[0]);
	}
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

int recorder_poll(struct recorder *recorder, unsigned timeout_ms, struct ptsight_error *error)
{
	uint32_t rings = recorder->segment.session->doorbell;
	int work = recorder->recording ? record_once(recorder, error) : 0;
	if (work < 0) {
		let_go(recorder);
		return work;
	}
	check_program(recorder);
	if (recorder->ended)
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

pid_t recorder_pid(const struct recorder *recorder)
{
	return recorder->pid;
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
