// Reading the threads, as they come and go, in rounds.
//
// A round fixes how far each log will be read, then passes on all notes, then encodes the logs,
// parents before children. So sideband always precedes the packets that need it, and a fork the
// child that it starts.
#include <poll.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "record/software/state.h"

#define FLUSH_PERIOD_NS (20 * NS_PER_MS)
#define DEATH_CHECK_PERIOD_NS (20 * NS_PER_MS)

struct stream *add_stream(struct recorder *recorder, struct slot *slot)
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

void free_stream(struct stream *stream)
{
	encoder_fini(&stream->encoder);
	free(stream);
}

int adopt_new_threads(struct recorder *recorder, struct ptsight_error *error)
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
		if (stream->is_over || last || stream->encoder.is_urgent ||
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

int run_round(struct recorder *recorder, bool last, struct ptsight_error *error)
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

void mark_process_over(struct recorder *recorder, uint32_t pid, bool by_exec)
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

void find_deaths(struct recorder *recorder)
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
