// An interrupt's records come between those of what it interrupts, so the words form a stack.
#include "input/gem5/sums.h"

#define SUM_BYTES (PTSIGHT_MAX_WORDS * sizeof(uint64_t))

struct begun {
	VECTOR(uint8_t) bytes;
};

int sums_take(struct sums *sums, const struct m5op *m5op, struct summed_record *record,
	      struct ptsight_error *error)
{
	const uint64_t head = m5op->arguments[SUM_ID], stamp = m5op->arguments[SUM_THREAD];
	const uint8_t *words = (const uint8_t *)&m5op->arguments[SUM_WORDS];
	record->id = (uint32_t)(head >> 32);
	record->size = (head & ((1u << PTSIGHT_HEAD_CPU_SHIFT) - 1)) >> PTSIGHT_HEAD_SIZE_SHIFT;
	record->cpu = cpu_of_sum(m5op);
	record->pid = (uint32_t)(stamp >> 32);
	record->tid = (uint32_t)stamp;
	if (record->size > PTSIGHT_MAX_PAYLOAD_BYTES)
		return 0;

	const size_t before = ALIGN_UP(MAX(record->size, 1), SUM_BYTES) - SUM_BYTES;
	if (before) {
		struct begun *begun = map_ensure_object(
			&sums->begun, key_of_pair(record->cpu, record->tid), sizeof(*begun));
		TRY_MEMORY(begun, error);
		if (head & PTSIGHT_HEAD_MORE)
			return vector_append(&begun->bytes, words, SUM_BYTES)
				       ? 0
				       : fail_no_memory(error);
		bool is_whole = begun->bytes.count >= before;
		begun->bytes.count -= MIN(begun->bytes.count, before);
		if (!is_whole)
			return 0;
		memcpy(record->bytes, begun->bytes.items + begun->bytes.count, before);
	}
	memcpy(record->bytes + before, words, SUM_BYTES);
	record->bytes[MAX(record->size, SUM_BYTES)] = '\0';
	return 1;
}

void sums_fini(struct sums *sums)
{
	map_each(entry, &sums->begun)
		if (entry->pointer)
			vector_fini(&((struct begun *)entry->pointer)->bytes);
	map_fini_objects(&sums->begun);
}
