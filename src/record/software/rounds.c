// Reading the threads, as they come and go, in rounds.
//
// A round fixes how far each log will be read, then passes on all notes, then encodes the logs,
// parents before children. So sideband always precedes the packets that need it, and a fork the
// child that it starts.
#include "base/clock.h"
#include "record/namespaces.h"
#include "record/proc.h"
#include "record/software/state.h"

#define FLUSH_PERIOD_NS (20 * NS_PER_MS)
#define WAIT_PERIOD_NS (50 * NS_PER_MS)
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
				   .memory = slot_memory(soft->segment.shmem, slot),
				   .serial = slot->serial,
				   .pid = slot->pid,
				   .tid = slot->tid,
				   .number = soft->stream_count++,
				   .encoder = encoder_new(!options->without_hints, ring_bytes) };
	stream->events = (struct event_batch){ soft->recorder->sideband.sink, stream->number, 1 };
	stream->sampler = &soft->sampler;
	stream->time = (struct thread_time){ slot, (pid_t)stream->tid };
	stream->encoder.scale = options->with_timing ? &soft->scale : NULL;
	stream->flow_sink = soft->holds_calls ? options->flow_sink : (struct flow_sink){ 0 };
	stream->compresses = options->compresses && !options->snapshot_bytes;
	stream->encoder.holds_calls = soft->holds_calls;
	stream->encoder.clock_cost_ps = soft->clock_cost_ps;
	size_t at = soft->streams.count;
	while (at && soft->streams.items[at - 1]->serial > stream->serial)
		at--;
	if (!vector_insert(&soft->streams, at, stream)) {
		free(stream);
		return NULL;
	}
	soft->has_stream[slot - soft->segment.shmem->slots] = true;
	return stream;
}

int open_stream(struct software *soft, pid_t pid, pid_t tid, struct stream **out,
		struct ptsight_error *error)
{
	struct shmem *shmem = soft->segment.shmem;
	struct slot *slot = slot_claim(shmem, soft->segment.slot_count);
	if (!slot)
		return fail(error, EAGAIN, "the recorder has room for only %u threads at one time",
			    soft->segment.slot_count);
	slot->pid = (uint32_t)pid;
	slot->tid = (uint32_t)tid;
	slot->chunks[0].start = LOG_CHUNK_BYTES; // empty, should the runtime never start
	*out = add_stream(soft, slot);
	TRY_MEMORY(*out, error);
	thread_time_start(&(*out)->time);
	(*out)->encoder.time_ns = monotonic_ns(); // perf crashes on a first PSB without a time
	return 0;
}

void free_stream(struct stream *stream)
{
	encoder_fini(&stream->encoder);
	thread_time_fini(&stream->time);
	auto_event_batch(&stream->events);
	free(stream->filters);
	free(stream);
}

static bool is_known(const void *context, pid_t tid)
{
	const struct software *soft = context;
	vector_each(stream, &soft->streams)
		if ((*stream)->tid == (uint32_t)tid && !(*stream)->is_over)
			return true;
	return false;
}

/** Gives the slot of a thread in other namespaces the ids that it has here. Returns 1 if it can. */
static int identify(struct software *soft, struct slot *slot, struct ptsight_error *error)
{
	pid_t parent = (pid_t)slot->parent_pid;
	pid_t tid =
		namespace_find_child(parent, (pid_t)slot->tid, !slot->is_process, is_known, soft);
	if (!tid) {
		slot->is_process = false;
		slot->state = SLOT_CLAIMED; // for good, as the thread may still look at it
		slot_answer(slot, false);
		return recorder_omit(
			soft->recorder, OMISSION_UNTRACED,
			FORMATTED("a child of process %d runs untraced, as /proc does not show it",
				  parent),
			error);
	}
	slot->tid = (uint32_t)tid;
	slot->pid = (uint32_t)(slot->is_process ? tid : parent);
	if (slot->is_process) {
		slot->clock_offset_ns = namespace_clock_offset_ns(tid);
		uint64_t key =
			key_of_pair((uint32_t)parent, (uint32_t)namespace_id_for(tid, parent));
		TRY_MEMORY(map_set(&soft->nested_children, key, slot->pid), error);
	}
	slot_answer(slot, true);
	return 1;
}

int adopt_new_threads(struct software *soft, struct ptsight_error *error)
{
	struct shmem *shmem = soft->segment.shmem;
	int count = 0;
	for (int pass = 0; pass < MAX_SLOTS && soft->slots_started != shmem->slots_started;
	     pass++) {
		soft->slots_started = shmem->slots_started;
		uint32_t used = MIN(shmem->slots_used, soft->segment.slot_count);
		for (uint32_t i = 0; i < used; i++) {
			if (soft->has_stream[i] || shmem->slots[i].state < SLOT_RUNNING)
				continue;
			int is_named = shmem->slots[i].request == REQUEST_IDENTITY
					       ? identify(soft, &shmem->slots[i], error)
					       : 1;
			TRY(is_named);
			TRY_MEMORY(!is_named || add_stream(soft, &shmem->slots[i]), error);
			count++;
		}
	}
	return count;
}

static int send_crash(struct software *soft, const struct stream *stream,
		      struct ptsight_error *error)
{
	struct recorder *recorder = soft->recorder;
	struct fatal_signal fatal = stream->slot->fatal;
	bool is_of_program = stream->pid == (uint32_t)recorder->pid;
	// Several threads of a process may fault at once.
	if (stream->pid == soft->last_crashed_pid || fatal.number >= STANDARD_SIGNALS)
		return 0;
	soft->crashed_pid = soft->last_crashed_pid = stream->pid;
	if (is_of_program && !recorder->options.argv)
		recorder->wait_status = (int)fatal.number;
	return recorder_send_crash(
		recorder,
		(struct record){ RECORD_CRASH, stream->pid, stream->tid, monotonic_ns(),
				 .crash = { (int)fatal.number, .has_address = fatal.has_address,
					    .address = fatal.address } },
		error);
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

/** The runtime was put into a new program, and never came to its slot. */
static int omit_unreached(struct software *soft, const struct stream *stream,
			  struct ptsight_error *error)
{
	const char *why = FORMATTED("the recorder could not start in process %u, so that ran "
				    "untraced; raise ulimit -v, "
				    "and record as its user",
				    stream->pid);
	return recorder_omit(soft->recorder, OMISSION_UNTRACED, why, error);
}

static int finish_stream(struct software *soft, const struct stream *stream,
			 struct ptsight_error *error)
{
	struct record record = { RECORD_EXIT, stream->pid, stream->tid, monotonic_ns(),
				 .parent = { stream->pid, stream->tid } };
	int status = stream->slot->fatal.number ? send_crash(soft, stream, error)
		     : stream->slot->state == SLOT_CLAIMED && stream->is_at_exec
			     ? omit_unreached(soft, stream, error)
			     : 0;
	soft->has_stream[stream->slot - soft->segment.shmem->slots] = false;
	slot_recycle(stream->slot);
	TRY(status);
	return stream->is_replaced ? 0 : sink_take(&soft->recorder->sideband.sink, &record, error);
}

static int read_logs(struct software *soft, enum reach reach, struct ptsight_error *error)
{
	bool last = reach == REACH_END;
	const struct sink *sink = &soft->recorder->sideband.sink;
	uint64_t now_ns = monotonic_ns();
	// A stored trace needs a wait only when it is over, but a live view shows it as it grows.
	bool shows_waits = reach != REACH_PUBLISHED ||
			   (soft->recorder->options.is_live && now_ns > soft->waits_due_ns);
	if (shows_waits)
		soft->waits_due_ns = now_ns + WAIT_PERIOD_NS;
	if (soft->recorder->options.with_timing)
		tsc_scale_update(&soft->scale);
	int work = consumers_read(&soft->consumers, soft->streams.items, soft->streams.count, sink,
				  error);
	TRY(work);
	for (size_t i = 0; i < soft->streams.count;) {
		struct stream *stream = soft->streams.items[i];
		int status = stream_read_log(stream, sink, stream->is_over || last, error);
		TRY(status);
		work += status;
		if (shows_waits || stream->is_over)
			TRY(stream_add_wait(stream, error));
		if (stream->is_over || last)
			syscall_log_finish(&stream->encoder.syscalls, stream->has_made_exec);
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
	uint64_t now_ns = monotonic_ns();
	vector_each(each, &soft->streams) {
		struct stream *stream = *each;
		stream->is_over |= stream->slot->state == SLOT_DONE;
		uint64_t published = stream->slot->log_head;
		stream->log_head = MAX(published, stream->log_tail);
		// A thread that branches little may take long to fill a chunk, but its samples show
		// how far it has got.
		if (stream->sent_ns + FLUSH_PERIOD_NS < now_ns)
			stream->log_head =
				MAX(stream->log_head, thread_time_last_position(&stream->time));
		if (reach == REACH_SETTLED)
			stream_look_ahead(stream);
	}
	// Its threads may have dropped notes since, and what they logged would be misread without.
	if (soft->segment.shmem->deserted) {
		vector_each(stream, &soft->streams)
			TRY(stream_flush(*stream, &soft->recorder->sideband.sink, error));
		return 0;
	}
	int work = last ? 0 : adopt_new_threads(soft, error);
	TRY(work);
	vector_each(stream, &soft->streams) {
		int notes = stream_read_notes(*stream, soft->recorder, error);
		TRY(notes);
		work += notes;
	}
	int logs = read_logs(soft, reach, error);
	return logs < 0 ? logs : work + logs;
}

void mark_process_over(struct software *soft, uint32_t pid, bool by_exec)
{
	vector_each(each, &soft->streams) {
		struct stream *stream = *each;
		if (stream->pid != pid)
			continue;
		stream->is_over = true;
		stream->has_made_exec = by_exec && stream->is_seized;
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
