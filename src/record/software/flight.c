// A reader needs a thread's packets before its exit, so the exit waits with them. An exec, or an id
// that is used again, would make it read them with the wrong code, so those send them early.
#include "record/software/flight.h"

// How much is kept of threads that have exited.
#define MAX_EXITED_TRACKS 1024
#define MAX_EXITED_RINGS 16

static uint64_t held_bytes(const struct track *track)
{
	return track->ring.capacity * sizeof(*track->ring.words) + track->syscall_bytes;
}

static void drop_syscalls(struct track *track, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		track->syscall_bytes -= track->syscalls.items[i].size;
		free(track->syscalls.items[i].bytes);
	}
	vector_drop(&track->syscalls, count);
}

static void clear_track(struct track *track)
{
	ring_clear(&track->ring);
	drop_syscalls(track, track->syscalls.count);
	vector_fini(&track->syscalls);
}

/** Drops the track at @index, and sends its exit if that is due. */
static int close_track(struct flight *flight, size_t index, struct ptsight_error *error)
{
	struct track track = flight->tracks.items[index];
	vector_remove(&flight->tracks, index);
	if (track.exit_ns) {
		flight->exited_count--;
		flight->exited_bytes -= held_bytes(&track);
	}
	clear_track(&track);
	struct record exit = { RECORD_EXIT, track.pid, track.tid, track.exit_ns,
			       .parent = { track.pid, track.tid } };
	return track.exit_ns ? sink_take(&flight->next, &exit, error) : 0;
}

static int send_packets(const struct flight *flight, struct track *track,
			struct ptsight_error *error)
{
	vector_each(held, &track->syscalls)
		TRY(sink_take(&flight->next,
			      &(struct record){ RECORD_SYSCALLS, track->pid, track->tid,
						.bytes = held->bytes, .size = held->size,
						.events.stream = track->stream },
			      error));
	struct ring_view view = ring_view(&track->ring);
	struct record record = {
		RECORD_TRACE,	   track->pid,
		track->tid,	   .bytes = view.bytes,
		.size = view.size, .trace = { track->stream, view.offset, track->reference }
	};
	return view.size ? sink_take(&flight->next, &record, error) : 0;
}

int flight_snapshot(struct flight *flight, struct ptsight_error *error)
{
	for (size_t i = 0; i < flight->tracks.count;) {
		struct track *track = &flight->tracks.items[i];
		TRY(send_packets(flight, track, error));
		if (track->exit_ns) {
			TRY(close_track(flight, i, error));
		} else {
			clear_track(track);
			i++;
		}
	}
	return 0;
}

/** Sends all of the thread that had the id in @record; for a main thread, all of its process. */
static int send_namesakes(struct flight *flight, const struct record *record,
			  struct ptsight_error *error)
{
	for (size_t i = 0; i < flight->tracks.count;) {
		struct track *track = &flight->tracks.items[i];
		if (track->tid != record->tid && track->pid != record->tid) {
			i++;
			continue;
		}
		TRY(send_packets(flight, track, error));
		TRY(close_track(flight, i, error));
	}
	return 0;
}

/** This is done as a thread starts: when a process ends, all its threads exit, and all count. */
static int forget_oldest(struct flight *flight, struct ptsight_error *error)
{
	while (flight->exited_count > MAX_EXITED_TRACKS ||
	       flight->exited_bytes > MAX_EXITED_RINGS * flight->ring_bytes) {
		const struct track *oldest = NULL;
		vector_each(track, &flight->tracks)
			if (track->exit_ns && (!oldest || track->exit_ns < oldest->exit_ns))
				oldest = track;
		if (!oldest)
			break;
		TRY(close_track(flight, (size_t)(oldest - flight->tracks.items), error));
	}
	return 0;
}

/** Returns the track of @stream, a new one if need be, or NULL without memory. */
static struct track *find_track(struct flight *flight, uint32_t stream, const struct record *record)
{
	size_t after = vector_upper_bound(&flight->tracks, stream, stream);
	if (after && flight->tracks.items[after - 1].stream == stream)
		return &flight->tracks.items[after - 1];
	struct track track = { stream, record->pid, record->tid, .ring.limit = flight->ring_bytes };
	return vector_insert(&flight->tracks, after, track) ? &flight->tracks.items[after] : NULL;
}

static int take_packets(struct flight *flight, const struct record *record,
			struct ptsight_error *error)
{
	struct track *track = find_track(flight, record->trace.stream, record);
	TRY_MEMORY(track && ring_add(&track->ring, record->bytes, record->size), error);
	track->reference = record->trace.reference;
	return 0;
}

static int take_syscalls(struct flight *flight, const struct record *record,
			 struct ptsight_error *error)
{
	struct track *track = find_track(flight, record->events.stream, record);
	AUTO(free) uint8_t *copy = track ? malloc(record->size) : NULL;
	TRY_MEMORY(copy && vector_push(&track->syscalls, (struct held_syscalls){ 0 }), error);
	memcpy(copy, record->bytes, record->size);
	*vector_last(&track->syscalls) = (struct held_syscalls){ TAKE(copy), record->size };
	track->syscall_bytes += record->size;
	while (track->syscall_bytes - track->syscalls.items[0].size >= flight->ring_bytes)
		drop_syscalls(track, 1);
	return 0;
}

/** Returns false if nothing is held of the thread. */
static bool hold_exit(struct flight *flight, const struct record *record)
{
	vector_each(track, &flight->tracks) {
		if (track->tid != record->tid || track->exit_ns)
			continue;
		track->exit_ns = record->time_ns;
		flight->exited_count++;
		flight->exited_bytes += held_bytes(track);
		return true;
	}
	return false;
}

int flight_take(void *context, const struct record *record, struct ptsight_error *error)
{
	struct flight *flight = context;
	if (record->kind == RECORD_TRACE)
		return take_packets(flight, record, error);
	if (record->kind == RECORD_SYSCALLS)
		return take_syscalls(flight, record, error);
	if (record->kind == RECORD_EXIT && hold_exit(flight, record))
		return 0;
	if (record->kind == RECORD_FORK || record->kind == RECORD_EXEC) {
		TRY(send_namesakes(flight, record, error));
		TRY(forget_oldest(flight, error));
	}
	if (record->kind == RECORD_END)
		TRY(flight_snapshot(flight, error));
	return sink_take(&flight->next, record, error);
}

void flight_fini(struct flight *flight)
{
	vector_each(track, &flight->tracks)
		clear_track(track);
	vector_fini(&flight->tracks);
}
