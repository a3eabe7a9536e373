// Reading the rings of <ptsight/tracepoint_format.h>.
#include "record/native/rings.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/clock.h"

#define MIN_RINGS 8
#define REAP_PERIOD_NS (10 * NS_PER_MS)
#define RELEASE_BYTES (PTSIGHT_RING_BYTES / 8)
#define LOSS_STREAM 0

_Static_assert(PTSIGHT_LOSSES <= ARRAY_SIZE(((struct ptsight_segment *)0)->lost),
	       "programs have this layout compiled in");
_Static_assert(sizeof(struct ptsight_segment) <= PTSIGHT_SEGMENT_HEAD_BYTES, "the head must fit");

int event_rings_open(struct event_rings *rings, struct ptsight_error *error)
{
	struct shared_memory memory = { PTSIGHT_SEGMENT_HEAD_BYTES, PTSIGHT_RING_STRIDE, MIN_RINGS,
					PTSIGHT_MAX_RINGS };
	TRY(shared_memory_open(&memory, error));
	*rings = (struct event_rings){ memory.start, memory.id, memory.count };
	rings->segment->magic = PTSIGHT_SEGMENT_MAGIC;
	rings->segment->ring_count = memory.count;
	life_sign_hold(&rings->life, &rings->segment->life);

	const struct ptsight_mailbox address = ptsight_mailbox_of((uint32_t)memory.id);
	rings->mailbox = socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (rings->mailbox >= 0 &&
	    bind(rings->mailbox, (const struct sockaddr *)&address, sizeof(address)) < 0) {
		close(rings->mailbox);
		rings->mailbox = -1;
	}
	return 0;
}

int event_rings_start(struct event_rings *rings, struct trace_clock clock, bool wants_code,
		      struct ptsight_error *error)
{
	rings->segment->wants_code = wants_code;
	rings->timeline.clock = clock;
	life_sign_beat(&rings->life, &rings->segment->pulse);
	return timeline_extend(&rings->timeline) ? 0 : fail_no_memory(error);
}

void tracepoints_announce(uint32_t id)
{
	setenv(PTSIGHT_VARIABLE, id == PTSIGHT_LIMIT_QEMU ? "qemu" : FORMATTED("%u", id), true);
	struct rlimit limit;
	if (getrlimit(RLIMIT_LOCKS, &limit) == 0)
		setrlimit(RLIMIT_LOCKS,
			  &(struct rlimit){ PTSIGHT_LIMIT_MARK + id, limit.rlim_max });
}

bool event_rings_take_unreached(const struct event_rings *rings, uint32_t *pid)
{
	return rings->segment && recv(rings->mailbox, pid, sizeof(*pid), 0) == sizeof(*pid);
}

/** Fixes how far each ring will be read. Returns how many have news, or -1 without memory. */
_Static_assert(PTSIGHT_LINE_BYTES == CODE_LINE_BYTES, "a line of code is passed on as it is");

static int survey(struct event_rings *rings, struct sink sink)
{
	int count = 0;
	rings->is_busy = false;
	uint32_t used = MIN(__atomic_load_n(&rings->segment->rings_used, __ATOMIC_ACQUIRE),
			    rings->ring_count);
	for (uint32_t i = 0; i < used; i++) {
		struct ptsight_ring *ring = &rings->segment->rings[i];
		if (i == rings->readers.count &&
		    !vector_push(&rings->readers, (struct ring_reader){ 0 }))
			return -1;
		struct ring_reader *reader = &rings->readers.items[i];
		if (__atomic_load_n(&ring->state, __ATOMIC_ACQUIRE) != PTSIGHT_RING_OPEN)
			continue;
		if (!reader->batch.sink.take)
			*reader = (struct ring_reader){ { sink, ++rings->stream_count, 1 },
							ring->pid,
							ring->tid };
		reader->head = __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE);
		count += reader->head != reader->tail;
		rings->is_busy |= reader->head - reader->tail > RELEASE_BYTES;
	}
	return count;
}

static int pass_code(const struct ring_reader *reader, const uint8_t *payload,
		     struct ptsight_error *error)
{
	struct record record = { RECORD_CHANGING, reader->pid, reader->tid, reader->time_ns,
				 .map = { load_u64(payload), PTSIGHT_LINE_BYTES } };
	TRY(sink_take(&reader->batch.sink, &record, error));
	record.kind = RECORD_CODE;
	record.bytes = payload + sizeof(uint64_t);
	record.size = PTSIGHT_LINE_BYTES;
	return sink_take(&reader->batch.sink, &record, error);
}

static int read_ring(struct event_rings *rings, struct ring_reader *reader,
		     struct ptsight_error *error)
{
	struct ptsight_ring *ring = &rings->segment->rings[reader - rings->readers.items];
	const uint8_t *bytes = ptsight_ring_bytes(rings->segment, ring);
	for (uint64_t released = reader->tail; reader->tail != reader->head;) {
		const uint8_t *at = bytes + reader->tail % PTSIGHT_RING_BYTES;
		uint64_t left = reader->head - reader->tail;
		struct ptsight_record record;
		memcpy(&record, at, sizeof(record));
		__builtin_prefetch(at + 512); // the ring is in another core's cache
		if (left > PTSIGHT_RING_BYTES || record.size > PTSIGHT_MAX_PAYLOAD_BYTES ||
		    ptsight_record_bytes(record.size) > left) {
			rings->is_broken = true;
			reader->tail = reader->head;
			break;
		}
		reader->time_ns = MAX(reader->time_ns, timeline_ns(&rings->timeline, record.stamp));
		struct stored_event event = { record.id,   record.size, NO_EVENT_CPU,
					      reader->pid, reader->tid, reader->time_ns };
		const uint8_t *payload = at + sizeof(record);
		if (record.id == PTSIGHT_ID_CODE)
			TRY(pass_code(reader, payload, error));
		else if (!event_batch_add_words(&reader->batch, event, payload))
			TRY(event_batch_add(&reader->batch, &event, payload, error));
		reader->tail += ptsight_record_bytes(record.size);
		if (reader->tail - released >= RELEASE_BYTES)
			__atomic_store_n(&ring->tail, released = reader->tail, __ATOMIC_RELEASE);
	}
	__atomic_store_n(&ring->tail, reader->tail, __ATOMIC_RELEASE);
	return event_batch_flush(&reader->batch, error);
}

/** Those that a thread could not put into a ring. */
static int pass_losses(struct event_rings *rings, struct sink sink, struct ptsight_error *error)
{
	AUTO(event_batch) struct event_batch batch = { sink, LOSS_STREAM, 1 };
	for (uint64_t cause = 0; cause < PTSIGHT_LOSSES; cause++) {
		uint64_t lost = __atomic_load_n(&rings->segment->lost[cause], __ATOMIC_RELAXED);
		const uint64_t words[] = { cause, lost - rings->lost[cause] };
		rings->lost[cause] = lost;
		if (words[1])
			TRY(event_batch_add(
				&batch,
				&(struct stored_event){ PTSIGHT_ID_LOST, sizeof(words),
							NO_EVENT_CPU, NO_THREAD, NO_THREAD,
							timeline_now_ns(&rings->timeline) },
				words, error));
	}
	return event_batch_flush(&batch, error);
}

/** Frees the rings of threads that have ended, once rings are getting scarce. */
static void reap(struct event_rings *rings)
{
	if (rings->readers.count < rings->ring_count / 4 ||
	    monotonic_ns() < rings->reaped_ns + REAP_PERIOD_NS)
		return;
	vector_each(reader, &rings->readers) {
		struct ptsight_ring *ring = &rings->segment->rings[reader - rings->readers.items];
		if (!reader->batch.sink.take ||
		    tgkill((pid_t)reader->pid, (pid_t)reader->tid, 0) == 0 || errno != ESRCH ||
		    __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE) != reader->tail)
			continue;
		auto_event_batch(&reader->batch);
		*reader = (struct ring_reader){ 0 };
		ring->head = ring->tail = 0;
		__atomic_store_n(&ring->state, PTSIGHT_RING_FREE, __ATOMIC_RELEASE);
	}
	rings->reaped_ns = monotonic_ns();
}

int event_rings_drain(struct event_rings *rings, struct sink sink, struct ptsight_error *error)
{
	int count = survey(rings, sink);
	if (count < 0 || (count && !timeline_extend(&rings->timeline)))
		return fail_no_memory(error);
	vector_each(reader, &rings->readers)
		if (reader->head != reader->tail)
			TRY(read_ring(rings, reader, error));
	TRY(pass_losses(rings, sink, error));
	reap(rings);
	return count > 0;
}

bool event_rings_are_in_use(const struct event_rings *rings)
{
	struct shmid_ds status;
	return rings->segment && shmctl(rings->id, IPC_STAT, &status) == 0 && status.shm_nattch > 1;
}

const char *event_rings_problem(const struct event_rings *rings)
{
	if (rings->segment->unpatched)
		return "some tracepoints were not recorded, as their code could not be patched; "
		       "allow the program to mprotect its code (SELinux's execmod, "
		       "MemoryDenyWriteExecute), or record with --backend soft";
	return rings->is_broken ? "some events were not recorded, as the program overwrote the "
				  "recorder's memory"
				: NULL;
}

void event_rings_close(struct event_rings *rings)
{
	if (rings->segment) {
		rings->segment->life = 0;
		life_sign_drop(&rings->life);
		shmdt(rings->segment);
		auto_fd(&rings->mailbox);
	}
	vector_each(reader, &rings->readers)
		auto_event_batch(&reader->batch);
	vector_fini(&rings->readers);
	vector_fini(&rings->timeline.knots);
	*rings = (struct event_rings){ 0 };
}
