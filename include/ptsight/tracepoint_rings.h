// Part of tracepoint_transport.h: natively, a ring in the recorder's memory for each thread.
#ifndef PTSIGHT_TRACEPOINT_RINGS_H
#define PTSIGHT_TRACEPOINT_RINGS_H

PTSIGHT_INLINE_ int ptsight_is_open_(const struct ptsight_segment *segment)
{
	return (__atomic_load_n(&segment->life, __ATOMIC_RELAXED) & PTSIGHT_OWNER_BITS) != 0;
}

/** Sleeps for a moment, and returns 0 if the recorder is gone. */
PTSIGHT_INLINE_ int ptsight_wait_(const struct ptsight_segment *segment)
{
	static const long moment[2] = { 0, 50000 };
	if (ptsight_is_open_(segment))
		ptsight_call_(__NR_nanosleep, (long)moment, 0, 0);
	return ptsight_is_open_(segment);
}

/** The rings of threads that have ended come free once the recorder has noticed. */
PTSIGHT_INLINE_ int ptsight_claim_(struct ptsight_segment *segment,
				   const struct ptsight_thread_ *thread, struct ptsight_lane_ *lane)
{
	const int tries = segment->lost[PTSIGHT_LOST_NO_ROOM] ? 1 : 2000;
	for (int number = 0; number < tries && (!number || ptsight_wait_(segment)); number++) {
		for (uint32_t i = 0, used; i < segment->ring_count; i++) {
			struct ptsight_ring *ring = &segment->rings[i];
			if (ring->state ||
			    !__sync_bool_compare_and_swap(&ring->state, PTSIGHT_RING_FREE,
							  PTSIGHT_RING_CLAIMED))
				continue;
			while ((used = __atomic_load_n(&segment->rings_used, __ATOMIC_RELAXED)) <=
			       i)
				__sync_bool_compare_and_swap(&segment->rings_used, used, i + 1);
			ring->pid = thread->pid;
			ring->tid = thread->tid;
			__atomic_store_n(&ring->state, PTSIGHT_RING_OPEN, __ATOMIC_RELEASE);
			lane->bytes = (uint8_t *)segment + PTSIGHT_SEGMENT_HEAD_BYTES +
				      (uint64_t)i * PTSIGHT_RING_STRIDE;
			lane->limit = 0;
			lane->ring = ring;
			return 1;
		}
	}
	return 0;
}

/** A new ring starts with the thread's name. */
PTSIGHT_INLINE_ void ptsight_put_name_(struct ptsight_record *record, uint64_t stamp)
{
	const long get_name = 16; // PR_GET_NAME
	char *name = (char *)(record + 1);
	uint16_t size = 0;
	*name = '\0';
	ptsight_call_(__NR_prctl, get_name, (long)name, 0);
	while (((volatile char *)name)[size])
		size++;
	ptsight_fill_(record, PTSIGHT_ID_NAME, stamp, 0, 0);
	record->size = size;
}

/** The fence keeps the counter from being read before a lock is taken. */
PTSIGHT_INLINE_ uint64_t ptsight_clock_(void)
{
	uint32_t low, high;
	__asm__ volatile("lfence; rdtsc" : "=a"(low), "=d"(high));
	return (uint64_t)high << 32 | low;
}

/** Returns 0 if the recorder is gone, or has been stopped for about a second. */
PTSIGHT_INLINE_ int ptsight_await_room_(struct ptsight_segment *segment, struct ptsight_lane_ *lane,
					uint64_t end)
{
	const uint32_t patience = 12000; // waits, of 50 to 100 us each
	for (uint32_t seen = 0, waits = 0;; waits++) {
		lane->limit =
			__atomic_load_n(&lane->ring->tail, __ATOMIC_ACQUIRE) + PTSIGHT_RING_BYTES;
		if (end <= lane->limit)
			return 1;
		uint32_t pulse = __atomic_load_n(&segment->pulse, __ATOMIC_RELAXED);
		waits = pulse == seen ? waits : 0;
		seen = pulse;
		if (waits == patience)
			__atomic_store_n(&segment->stopped_pulse, pulse, __ATOMIC_RELAXED);
		if ((pulse &&
		     pulse == __atomic_load_n(&segment->stopped_pulse, __ATOMIC_RELAXED)) ||
		    !ptsight_wait_(segment))
			return 0;
	}
}

PTSIGHT_INLINE_ void ptsight_to_lane_(struct ptsight_thread_ *thread, struct ptsight_lane_ *lane,
				      uint32_t id, const struct ptsight_piece *pieces,
				      uint64_t count, uint64_t size)
{
	struct ptsight_segment *segment = ptsight_module_1.segment;
	uint64_t stamp = ptsight_clock_();
	if (__builtin_expect(!lane->ring, 0)) {
		if (!ptsight_is_open_(segment) || !ptsight_claim_(segment, thread, lane)) {
			__sync_fetch_and_add(&segment->lost[PTSIGHT_LOST_NO_ROOM], 1);
			return;
		}
		struct ptsight_record *name = (struct ptsight_record *)(void *)lane->bytes;
		ptsight_put_name_(name, stamp);
		__atomic_store_n(&lane->ring->head, PTSIGHT_RECORD_BYTES_(name->size),
				 __ATOMIC_RELEASE);
	}
	struct ptsight_ring *ring = lane->ring;
	uint64_t head = ring->head, end = head + PTSIGHT_RECORD_BYTES_(size);
	if (__builtin_expect(end > lane->limit, 0) && !ptsight_await_room_(segment, lane, end)) {
		__sync_fetch_and_add(&segment->lost[PTSIGHT_LOST_NO_ROOM], 1);
		return;
	}
	ptsight_fill_((struct ptsight_record *)(void *)(lane->bytes + head % PTSIGHT_RING_BYTES),
		      id, stamp, pieces, count);
	__atomic_store_n(&ring->head, end, __ATOMIC_RELEASE);
}

PTSIGHT_INLINE_ void ptsight_to_rings_(uint32_t id, const struct ptsight_piece *pieces,
				       uint64_t count, uint64_t size)
{
	struct ptsight_thread_ *thread = ptsight_self_();
	uint32_t depth = thread->depth;
	if (__builtin_expect(depth >= PTSIGHT_MAX_DEPTH, 0)) {
		__sync_fetch_and_add(&ptsight_module_1.segment->lost[PTSIGHT_LOST_TOO_DEEP], 1);
		return;
	}
	thread->depth = depth + 1;
	__asm__ volatile("" ::: "memory");
	ptsight_to_lane_(thread, &thread->lanes[depth], id, pieces, count, size);
	__asm__ volatile("" ::: "memory");
	thread->depth = depth;
}

#endif
