// Reading the threads, as they come and go, in rounds.
//
// A round fixes how far each log will be read, then passes on all notes, then encodes the logs,
// parents before children. So sideband always precedes the packets that need it, and a fork the
// child that it starts.
#include "base/clock.h"
#include "record/proc.h"
#include "record/software/state.h"

#define FLUSH_PERIOD_NS (20 * NS_PER_MS)
#define DEATH_CHECK_PERIOD_NS (20 * NS_PER_MS)

/** Returns the stream of a slot whose ids are set, or NULL without memory. */
static struct stream *add_stream(struct software *soft, struct slot *slot)
{
	const struct recorder_options *options = &soft->recorder->options;
	uint64_t ring_bytes = slot->tid == slot->pid && soft->main_ring_bytes
				      ? soft->main_ring_bytes
				      : soft->ring_bytes;
	struct stream *stream = calloc(1, sizeof(*stream));
	if (!stream)
		return NULL;
	*stream = (struct stream){ .slot = slot,
				   .memory = slot_memory(soft->segment.session, slot),
				   .serial = slot->serial,
				   .pid = slot->pid,
				   .tid = slot->tid,
				   .number = soft->stream_count++,
				   .encoder = encoder_new(!options->without_hints, ring_bytes) };
	stream->events = (struct event_batch){ soft->recorder->sideband.sink, stream->number, 1 };
	stream->encoder.scale = options->with_timing ? &soft->scale : NULL;
	size_t at = soft->streams.count;
	while (at && soft->streams.items[at - 1]->serial > stream->serial)
		at--;
	if (!vector_insert(&soft->streams, at, stream)) {
		free(stream);
		return NULL;
	}
	soft->has_stream[slot - soft->segment.session->slots] = true;
	return stream;
}

int open_stream(struct software *soft, pid_t pid, pid_t tid, struct stream **out,
		struct ptsight_error *error)
{
	struct session *session = soft->segment.session;
	struct slot *slot = slot_claim(session, soft->segment.slot_count);
	if (!slot)
		return fail(error, EAGAIN, "the recorder has room for only %u threads at one time",
			    soft->segment.slot_count);
	slot->pid = (uint32_t)pid;
	slot->tid = (uint32_t)tid;
	*log_chunk(slot_memory(session, slot), 0) = LOG_END;
	*out = add_stream(soft, slot);
	if (!*out)
		return fail_no_memory(error);
	(*out)->encoder.time_ns = monotonic_ns(); // perf crashes on a first PSB without a time
	return 0;
}

void free_stream(struct stream *stream)
{
	encoder_fini(&stream->encoder);
	auto_event_batch(&stream->events);
	free(stream);
}

int adopt_new_threads(struct software *soft, struct ptsight_error *error)
{
	struct session *session = soft->segment.session;
	int count = 0;
	for (int pass = 0; pass < MAX_SLOTS && soft->slots_started != session->slots_started;
	     pass++) {
		soft->slots_started = session->slots_started;
		// Slots are claimed lowest first, so none beyond the number ever claimed is in use.
		uint64_t used = MIN(session->next_serial, soft->segment.slot_count);
		for (uint32_t i = 0; i < used; i++) {
			if (soft->has_stream[i] || session->slots[i].state < SLOT_RUNNING)
				continue;
			if (!add_stream(soft, &session->slots[i]))
				return fail_no_memory(error);
			count++;
		}
	}
	return count;
}

static void note_crash(struct software *soft, const struct stream *stream, uint32_t number)
{
	struct recorder *recorder = soft->recorder;
	soft->crashed_pid = stream->pid;
	if (stream->pid != (uint32_t)recorder->pid || recorder->crashed_tid)
		return;
	recorder->crashed_tid = stream->tid;
	if (!recorder->options.argv && number < STANDARD_SIGNALS)
		recorder->wait_status = (int)number;
}

bool crash_is_over(struct software *soft)
{
	if (!soft->crashed_pid || !soft->recorder->options.snapshot_bytes)
		return false;
	vector_each(stream, &soft->streams)
		if ((*stream)->pid == soft->crashed_pid)
			return false;
	soft->crashed_pid = 0;
	return true;
}

static int finish_stream(struct software *soft, const struct stream *stream,
			 struct ptsight_error *error)
{
	struct record record = { RECORD_EXIT, stream->pid, stream->tid, monotonic_ns(),
				 .parent = { stream->pid, stream->tid } };
	if (stream->slot->fatal_signal)
		note_crash(soft, stream, stream->slot->fatal_signal);
	soft->has_stream[stream->slot - soft->segment.session->slots] = false;
	slot_recycle(stream->slot);
	return stream->is_replaced ? 0 : sink_take(&soft->recorder->sideband.sink, &record, error);
}

static int read_logs(struct software *soft, bool last, struct ptsight_error *error)
{
	const struct sink *sink = &soft->recorder->sideband.sink;
	uint64_t now_ns = monotonic_ns();
	int work = 0;
	if (soft->recorder->options.with_timing)
		tsc_scale_update(&soft->scale);
	for (size_t i = 0; i < soft->streams.count;) {
		struct stream *stream = soft->streams.items[i];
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
		status = finish_stream(soft, stream, error);
		free_stream(stream);
		vector_remove(&soft->streams, i);
		TRY(status);
	}
	return work;
}

int run_round(struct software *soft, enum reach reach, struct ptsight_error *error)
{
	bool last = reach == REACH_END;
	vector_each(each, &soft->streams) {
		struct stream *stream = *each;
		stream->is_over |= stream->slot->state == SLOT_DONE;
		uint64_t published = stream->slot->log_head;
		stream->log_head = MAX(published, stream->log_tail);
		if (reach == REACH_SETTLED)
			stream_look_ahead(stream);
	}
	int work = last ? 0 : adopt_new_threads(soft, error);
	TRY(work);
	vector_each(stream, &soft->streams) {
		int notes = stream_read_notes(*stream, soft->recorder, error);
		TRY(notes);
		work += notes;
	}
	int logs = read_logs(soft, last, error);
	return logs < 0 ? logs : work + logs;
}

void mark_process_over(struct software *soft, uint32_t pid, bool by_exec)
{
	vector_each(each, &soft->streams) {
		struct stream *stream = *each;
		if (stream->pid != pid)
			continue;
		stream->is_over = true;
		stream->is_seized = false;
		stream->is_replaced = by_exec && stream->tid == pid;
	}
}

void find_deaths(struct software *soft)
{
	uint32_t checked = 0;
	soft->death_check_ns = monotonic_ns() + DEATH_CHECK_PERIOD_NS;
	vector_each(stream, &soft->streams) {
		uint32_t pid = (*stream)->pid;
		if (pid != checked && !(*stream)->is_over && !(*stream)->is_seized &&
		    proc_is_dead((pid_t)pid))
			mark_process_over(soft, pid, false);
		checked = pid;
	}
}
