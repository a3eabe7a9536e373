// The back end that runs a program or a machine under QEMU, and keeps only its tracepoints.
#include <fcntl.h>
#include <sys/wait.h>

#include "base/cursor.h"
#include "base/text.h"
#include "record/backend.h"
#include "record/qemu/command.h"
#include "record/qemu/wire.h"

#define PIPE_BYTES (1 << 20)
#define SLEEP_MS 2 // to wait in poll() would cost the guest a wake-up for each event

struct qemu {
	struct qemu_command command;
	struct child child;
	bool started, recording;

	int pipe_fd;
	bool has_writers;
	uint8_t bytes[PIPE_BYTES];
	size_t size; // of an event that has not all come

	struct event_batch batch;
	uint64_t time_ns; // of the latest event
	uint64_t definitions, bad_records;
	int64_t execs;
	bool is_buffering, has_plugin;
};

static int take_event(struct qemu *qemu, struct stored_event *event, const void *payload,
		      struct ptsight_error *error)
{
	switch (event->id) {
	case WIRE_BUFFERING:
	case WIRE_FLUSHED:
		qemu->is_buffering = event->id == WIRE_BUFFERING;
		return 0;
	case WIRE_EXEC:
	case WIRE_EXEC_FAILED:
		qemu->execs += event->id == WIRE_EXEC ? 1 : -1;
		return 0;
	case WIRE_LOADED:
		qemu->has_plugin = true;
		return 0;
	case WIRE_BAD_RECORD:
		qemu->bad_records++;
		return 0;
	default:
		qemu->definitions += event->id == PTSIGHT_ID_DEFINITION;
		// A thread that was overtaken was still in the plugin at the later time.
		event->time = qemu->time_ns = MAX(qemu->time_ns, event->time);
		return event_batch_add(&qemu->batch, event, payload, error);
	}
}

static int take_events(struct qemu *qemu, struct ptsight_error *error)
{
	struct cursor cursor = cursor_of(qemu->bytes, qemu->size);
	struct stored_event event;
	const uint8_t *payload;
	size_t left = cursor.left;
	while (cursor_read(&cursor, &event, sizeof(event)) &&
	       (payload = cursor_take(&cursor, ALIGN_UP((size_t)event.size, 8)))) {
		if (event.size > PTSIGHT_MAX_PAYLOAD_BYTES)
			return fail(error, EBADMSG, "the program has written to the plugin's pipe");
		TRY(take_event(qemu, &event, payload, error));
		left = cursor.left;
	}
	memmove(qemu->bytes, qemu->bytes + qemu->size - left, left);
	qemu->size = left;
	return event_batch_flush(&qemu->batch, error);
}

/** Returns 1 if the pipe was busy. It is read even after the recording, or QEMU would wait. */
static int drain(struct qemu *qemu, struct ptsight_error *error)
{
	ssize_t size = read(qemu->pipe_fd, qemu->bytes + qemu->size, PIPE_BYTES - qemu->size);
	qemu->has_writers = size != 0;
	if (size > 0 && qemu->recording) {
		qemu->size += (size_t)size;
		qemu->recording = take_events(qemu, error) == 0;
		if (!qemu->recording)
			return error_code(error);
	}
	return size > PIPE_BYTES / 8;
}

static int qemu_start(struct recorder *recorder, struct ptsight_error *error)
{
	const struct recorder_options *options = &recorder->options;
	struct qemu *qemu = recorder->backend;
	qemu->batch = (struct event_batch){ recorder->sideband.sink, 0, 1 };
	TRY(recorder_send_begin(recorder,
				options->counts_instructions ? "qemu-instructions" : "qemu",
				&only_events, error));
	child_release(&qemu->child);
	TRY(child_check_exec(&qemu->child, qemu->command.argv.items[0], error));
	qemu->started = qemu->recording = true;
	return 0;
}

static int report_problems(struct recorder *recorder, struct ptsight_error *error)
{
	const struct qemu *qemu = recorder->backend;
	if (!qemu->has_plugin && WIFEXITED(recorder->wait_status))
		return recorder_omit(
			recorder, OMISSION_UNTRACED,
			"QEMU ended before it had loaded the plugin; see its own message, "
			"and use a release from 7.2 to 10",
			error);
	if (qemu->execs > 0)
		TRY(recorder_omit(recorder, OMISSION_UNTRACED,
				  "the program has started another, which runs outside QEMU and is "
				  "not recorded; ptsight vm follows every process",
				  error));
	else if (!qemu->definitions && !recorder->options.guest_argv && !recorder->wait_status)
		recorder_warn(recorder, "no tracepoints were found; add some with "
					"<ptsight/tracepoint.h>, and run QEMU without KVM");
	if (qemu->bad_records)
		TRY(recorder_omit(recorder, OMISSION_LOST_EVENTS,
				  FORMATTED("doorbells that pointed at no valid record: %s",
					    COUNT_TEXT(qemu->bad_records)),
				  error));
	if (qemu->is_buffering)
		TRY(recorder_omit(recorder, OMISSION_LOST_EVENTS,
				  "QEMU ended abruptly, so its last events are lost", error));
	return 0;
}

static int qemu_stop(struct recorder *recorder, enum end_reason reason, struct ptsight_error *error)
{
	struct qemu *qemu = recorder->backend;
	if (!qemu->recording)
		return 0;
	qemu->recording = false;
	if (recorder->ended) {
		reason = qemu->has_writers ? END_CHILDREN_LEFT : END_WHOLE;
		TRY(report_problems(recorder, error));
	}
	return recorder_send_end(recorder, reason, qemu->time_ns, error);
}

static int qemu_poll(struct recorder *recorder, unsigned timeout_ms, struct ptsight_error *error)
{
	struct qemu *qemu = recorder->backend;
	recorder_check_program(recorder);
	bool is_late = recorder->ended && !recorder_may_linger(recorder);
	int is_busy = drain(qemu, error);
	if (is_late && is_busy >= 0) // the rest of a full pipe, and then its end
		is_busy = drain(qemu, error) < 0 ? error_code(error) : drain(qemu, error);
	if (is_busy < 0)
		return is_busy;
	if (is_late || (recorder->ended && !qemu->has_writers))
		return qemu_stop(recorder, END_WHOLE, error);
	if (!is_busy)
		usleep(MIN(timeout_ms, SLEEP_MS) * 1000);
	return 1;
}

static void qemu_close(struct recorder *recorder)
{
	struct qemu *qemu = recorder->backend;
	child_close(&qemu->child, qemu->started);
	auto_fd(&qemu->pipe_fd);
	auto_event_batch(&qemu->batch);
	qemu_command_fini(&qemu->command);
	free(qemu);
}

/** The plugin opens its end through /proc, so that the guest inherits nothing. */
static int open_pipe(struct qemu *qemu, struct ptsight_error *error)
{
	int ends[2] = { -1, -1 };
	int status = pipe2(ends, O_CLOEXEC | O_NONBLOCK);
	qemu->pipe_fd = ends[0];
	if (status < 0)
		return fail_errno(error, "cannot make a pipe for QEMU");
	close(ends[1]);
	fcntl(qemu->pipe_fd, F_SETPIPE_SZ, PIPE_BYTES);
	return 0;
}

int qemu_open(struct recorder *recorder, struct ptsight_error *error)
{
	static const struct recorder_operations operations = {
		.start = qemu_start,
		.poll = qemu_poll,
		.stop = qemu_stop,
		.close = qemu_close,
	};
	struct qemu *qemu = recorder->backend = calloc(1, sizeof(*qemu));
	TRY_MEMORY(qemu, error);
	recorder->operations = &operations;
	TRY(open_pipe(qemu, error));
	TRY(qemu_command_init(&qemu->command, &recorder->options, qemu->pipe_fd, error));
	TRY(recorder_fork_for_events(recorder, qemu->command.argv.items, &qemu->child, error));
	recorder->pid = qemu->child.pid;
	return 0;
}
