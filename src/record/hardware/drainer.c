// When a ring of packets is full, Linux 6.12 stops the thread's copy of the event but leaves it on,
// so enabling it does nothing. It also marks that copy, which then goes off at the end of a turn:
// this one, or if the ring was full as the turn began, a later one. No record tells of that.
#include "record/hardware/drainer.h"

#include <sys/eventfd.h>

#include "base/bytes.h"
#include "base/cleanup.h"
#include "base/thread.h"

#define QUEUED_RINGS 64 // how many times one ring may wait in the queue
#define MAX_QUEUED_BYTES (256ul << 20)
#define FULL_ROOM_BYTES 1024ul // a ring with less may have refused a mapping or a branch stack
#define AUX_FLAGS_OFFSET 24
#define IDLE_MS 100u
#define WATCHFUL_MS 2u // an event that has gone off wakes nobody

/** What the drainer knows of one channel. */
struct outlet {
	uint64_t position; // how far the packets have been taken
	bool has_stopped;  // or may have, for want of room
	bool was_cut;	   // ever, so some thread may still bear a mark
};

static bool has_waiting_packets(const struct ring *ring)
{
	return ring->sizes.packets && !ring->sizes.overwrites;
}

static bool tells_of_truncation(const uint8_t *record)
{
	return load_u32(record) == PERF_RECORD_AUX &&
	       load_u64(record + AUX_FLAGS_OFFSET) & PERF_AUX_FLAG_TRUNCATED;
}

static void take_records(struct outlet *outlet, struct ring *ring, uint64_t end,
			 struct batch *batch)
{
	batch->were_records_full = ring_records_room(ring, end) < FULL_ROOM_BYTES;
	for (uint8_t *record = batch->bytes; ring_take_record(ring, end, record);
	     record = batch->bytes + batch->record_bytes) {
		outlet->has_stopped |= tells_of_truncation(record);
		batch->record_bytes += kernel_record_size(record);
	}
}

/**
 * Returns the end of the packets if they leave the kernel no room beyond @start, or NO_CUT. That
 * stops tracing without a record. The kernel keeps one byte free, though the CPU may fill that too.
 */
static uint64_t find_full(const struct ring *ring, uint64_t start)
{
	uint64_t end = ring_packets_end(ring), used = end - start;
	return used == ring->sizes.packets || used == ring->sizes.packets - 1 ? end : NO_CUT;
}

static void take_packets(struct outlet *outlet, struct ring *ring, size_t size, struct batch *batch)
{
	uint64_t start = outlet->position;
	ring_copy_packets(ring, start, size, batch->bytes + batch->record_bytes);
	batch->packet_bytes = size;
	outlet->position += size;

	// The ring may fill up until the very moment at which the kernel sees the new tail.
	batch->cut = find_full(ring, start);
	ring_release_packets(ring, outlet->position);
	batch->cut = MIN(batch->cut, find_full(ring, start));

	// The kernel may truncate up to a watermark early, and the record of that may be lost.
	outlet->has_stopped |= batch->cut != NO_CUT ||
			       (batch->were_records_full && size > ring->sizes.packets / 2);
}

static size_t batch_bytes(const struct batch *batch)
{
	return sizeof(*batch) + batch->record_bytes + batch->packet_bytes;
}

enum taking {
	TAKE_RECORDS,
	TAKE_ALL,
	TAKE_UP_TO_CUT, // the leads are off
};

/** After a failure the rings are as they were. */
static int queue_batch(struct drainer *drainer, size_t index, enum taking taking,
		       struct ptsight_error *error)
{
	struct ring *ring = &drainer->events->channels.items[index].ring;
	struct outlet *outlet = &drainer->outlets[index];
	// In this order, the records tell of every cut among the packets.
	uint64_t size = taking == TAKE_RECORDS ? 0 : ring_packets_end(ring) - outlet->position;
	uint64_t records_end = ring_records_end(ring);
	size_t record_bytes = ring->sizes.records - ring_records_room(ring, records_end);
	if (size > ring->sizes.packets || record_bytes > ring->sizes.records)
		return fail(error, EIO, "the kernel claims more than its ring holds");
	if (!size && !record_bytes && taking != TAKE_UP_TO_CUT)
		return 0;

	struct batch *batch = malloc(sizeof(*batch) + record_bytes + size);
	TRY_MEMORY(batch, error);
	*batch = (struct batch){ .channel = index, .cut = NO_CUT };
	take_records(outlet, ring, records_end, batch);
	if (size)
		take_packets(outlet, ring, size, batch);
	if (taking == TAKE_UP_TO_CUT)
		batch->cut = outlet->position;

	*drainer->end = batch;
	drainer->end = &batch->next;
	drainer->queued_batches++;
	drainer->queued_bytes += batch_bytes(batch);
	return 0;
}

static int drain_channel(struct drainer *drainer, size_t index, struct ptsight_error *error)
{
	const struct channel *channel = &drainer->events->channels.items[index];
	struct outlet *outlet = &drainer->outlets[index];
	if (!has_waiting_packets(&channel->ring))
		return queue_batch(drainer, index, TAKE_RECORDS, error);
	TRY(queue_batch(drainer, index, TAKE_ALL, error));

	// Some copy may be running by now, so this is a cut too, though as a rule the same one.
	if (outlet->has_stopped && drainer->is_on) {
		descriptors_control(&channel->leads, PERF_EVENT_IOC_DISABLE, 0);
		TRY(queue_batch(drainer, index, TAKE_UP_TO_CUT, error));
	}
	outlet->was_cut |= outlet->has_stopped;
	outlet->has_stopped = false;
	if (outlet->was_cut && drainer->is_on)
		descriptors_control(&channel->leads, PERF_EVENT_IOC_ENABLE, 0);
	return 0;
}

/**
 * Past its bound, the thread leaves the packets in their rings, where they end in a cut like any
 * other. Records get a little more room, since their loss spoils what comes later too.
 */
static int drain_within_bound(struct drainer *drainer, size_t index, struct ptsight_error *error)
{
	const struct ring_sizes *sizes = &drainer->events->channels.items[index].ring.sizes;
	size_t bound = MIN(QUEUED_RINGS * (sizes->packets ?: sizes->records), MAX_QUEUED_BYTES);
	if (drainer->queued_bytes < bound)
		return drain_channel(drainer, index, error);
	return drainer->queued_bytes < bound + bound / 4
		       ? queue_batch(drainer, index, TAKE_RECORDS, error)
		       : 0;
}

/** Returns how long the next wait may be. */
static unsigned drain_all(struct drainer *drainer)
{
	unsigned timeout_ms = IDLE_MS;
	struct ptsight_error error;
	for (size_t i = 0; i < drainer->events->channels.count; i++) {
		// A failure that lasts is met by drainer_collect() as well, which reports it.
		drain_within_bound(drainer, i, &error);
		timeout_ms = drainer->outlets[i].was_cut ? WATCHFUL_MS : timeout_ms;
	}
	const struct channel *first = drainer->events->channels.items;
	bool has_ended = first->watched_lead == first->leads.all.count;
	if (drainer->first || has_ended != drainer->has_seen_end)
		eventfd_write(drainer->news_fd, 1);
	drainer->has_seen_end = has_ended;
	return timeout_ms;
}

static void *run(void *context)
{
	struct drainer *drainer = context;
	unsigned timeout_ms = IDLE_MS;
	for (bool goes_on = true; goes_on;) {
		bool has_waited = events_wait(drainer->events, drainer->stop_fd, timeout_ms);
		pthread_mutex_lock(&drainer->lock);
		drainer->has_failed = !has_waited;
		goes_on = has_waited && !drainer->must_stop;
		if (goes_on)
			timeout_ms = drain_all(drainer);
		pthread_mutex_unlock(&drainer->lock);
	}
	return NULL;
}

static void release(struct drainer *drainer)
{
	while (drainer->first)
		free(drainer_take(drainer));
	auto_fd(&drainer->news_fd);
	auto_fd(&drainer->stop_fd);
	free(drainer->outlets);
	pthread_mutex_destroy(&drainer->lock);
	*drainer = (struct drainer){ 0 };
}

int drainer_start(struct drainer *drainer, struct events *events, bool is_on,
		  struct ptsight_error *error)
{
	*drainer = (struct drainer){
		.events = events,
		.news_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
		.stop_fd = eventfd(0, EFD_CLOEXEC),
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.outlets = calloc(events->channels.count, sizeof(struct outlet)),
		.end = &drainer->first,
		.is_on = is_on,
	};
	if (drainer->news_fd >= 0 && drainer->stop_fd >= 0 && drainer->outlets &&
	    thread_start(&drainer->thread, run, drainer, 0))
		return 0;
	release(drainer);
	return fail(error, EAGAIN,
		    "cannot start the thread that empties the kernel's rings; raise ulimit -u or "
		    "ulimit -n, or free some memory");
}

void drainer_stop(struct drainer *drainer)
{
	if (!drainer->events)
		return;
	pthread_mutex_lock(&drainer->lock);
	drainer->must_stop = true;
	pthread_mutex_unlock(&drainer->lock);
	eventfd_write(drainer->stop_fd, 1);
	pthread_join(drainer->thread, NULL);
	release(drainer);
}

void drainer_switch(struct drainer *drainer, bool on)
{
	pthread_mutex_lock(&drainer->lock);
	drainer->is_on = on;
	events_enable(drainer->events, on);
	pthread_mutex_unlock(&drainer->lock);
}

int drainer_collect(struct drainer *drainer, size_t *count, struct ptsight_error *error)
{
	pthread_mutex_lock(&drainer->lock);
	eventfd_read(drainer->news_fd, &(eventfd_t){ 0 });
	int status = drainer->has_failed ? fail_no_memory(error) : 0;
	// The bound does not hold here: the caller is about to empty the queue.
	for (size_t i = 0; status == 0 && i < drainer->events->channels.count; i++)
		status = drain_channel(drainer, i, error);
	*count = drainer->queued_batches;
	pthread_mutex_unlock(&drainer->lock);
	return status;
}

struct batch *drainer_take(struct drainer *drainer)
{
	pthread_mutex_lock(&drainer->lock);
	struct batch *batch = drainer->first;
	drainer->first = batch->next;
	drainer->end = drainer->first ? drainer->end : &drainer->first;
	drainer->queued_batches--;
	drainer->queued_bytes -= batch_bytes(batch);
	pthread_mutex_unlock(&drainer->lock);
	return batch;
}

bool drainer_has_seen_end(struct drainer *drainer)
{
	if (!drainer->events)
		return false;
	pthread_mutex_lock(&drainer->lock);
	bool has_seen_end = drainer->has_seen_end;
	pthread_mutex_unlock(&drainer->lock);
	return has_seen_end;
}
