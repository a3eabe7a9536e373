// A sparse histogram with buckets of equal relative width, and percentiles by nearest rank.
#include "stack/durations.h"

#include "base/cleanup.h"

#define SIGNIFICANT_BITS 8

static uint32_t range_of(uint64_t duration_ns)
{
	int dropped = MAX(64 - __builtin_clzll(duration_ns | 1) - SIGNIFICANT_BITS, 0);
	return (uint32_t)dropped << SIGNIFICANT_BITS | (uint32_t)(duration_ns >> dropped);
}

bool durations_join(struct durations *durations, const struct duration_bucket *more)
{
	struct map_entry *place =
		map_ensure(&durations->places, key_of_pair(more->function, range_of(more->min_ns)));
	if (!place || !place->number)
		return place && vector_push(&durations->buckets, *more) &&
		       (place->number = durations->buckets.count);
	struct duration_bucket *bucket = &durations->buckets.items[place->number - 1];
	bucket->calls += more->calls;
	bucket->sum_ns += more->sum_ns;
	bucket->min_ns = MIN(bucket->min_ns, more->min_ns);
	bucket->max_ns = MAX(bucket->max_ns, more->max_ns);
	return true;
}

static int compare_buckets(const void *one, const void *other)
{
	const struct duration_bucket *a = one, *b = other;
	return a->function != b->function ? COMPARE(a->function, b->function)
					  : COMPARE(a->min_ns, b->min_ns);
}

/** The result is exact at either end of a bucket, and otherwise the bucket's mean. */
static uint64_t percentile(const struct duration_bucket *bucket, uint64_t calls, unsigned percent)
{
	uint64_t rank = (calls * percent + 99) / 100;
	for (; rank > bucket->calls; bucket++)
		rank -= bucket->calls;
	if (rank == bucket->calls)
		return bucket->max_ns;
	return rank == 1 ? bucket->min_ns : bucket->sum_ns / bucket->calls;
}

bool durations_list(const struct durations *durations, struct call_times_list *list)
{
	size_t count = durations->buckets.count;
	if (!count)
		return true;
	AUTO(free) struct duration_bucket *sorted = malloc(count * sizeof(*sorted));
	if (!sorted)
		return false;
	memcpy(sorted, durations->buckets.items, count * sizeof(*sorted));
	qsort(sorted, count, sizeof(*sorted), compare_buckets);

	for (size_t at = 0; at < count;) {
		const struct duration_bucket *first = &sorted[at];
		struct call_times times = { first->function, .min_ns = first->min_ns };
		for (; at < count && sorted[at].function == times.function; at++) {
			times.calls += sorted[at].calls;
			times.sum_ns += sorted[at].sum_ns;
			times.max_ns = sorted[at].max_ns;
		}
		times.median_ns = percentile(first, times.calls, 50);
		times.p99_ns = percentile(first, times.calls, 99);
		if (!vector_push(&list->all, times))
			return false;
	}
	return true;
}

const struct call_times *call_times_find(const struct call_times_list *list, uint32_t function)
{
	size_t after = vector_upper_bound(&list->all, function, function);
	const struct call_times *times = after ? &list->all.items[after - 1] : NULL;
	return times && times->function == function ? times : NULL;
}

void durations_fini(struct durations *durations)
{
	vector_fini(&durations->buckets);
	map_fini(&durations->places);
}
