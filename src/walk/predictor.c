// After Seznec and Michaud, "A case for (partially) TAgged GEometric history length branch
// prediction" (2006). Each table is indexed by a longer history than the last; the longest one
// whose tag matches predicts, and a wrong prediction claims an entry in a longer one.
#include "walk/predictor.h"

#include "flow/graph.h"

#define TABLES 8
#define INDEX_BITS 11
#define TAG_BITS 12
#define BASE_BITS 14
#define HISTORY_BITS 1024 // a ring, longer than the longest history
#define RETURNS 32
#define AGEING_PERIOD (1u << 18)

#define MAX_STRENGTH 3 // counters run from -4 to 3, and are taken from 0 up
#define MAX_USE 3
#define MAX_DOUBT 7

static const uint16_t history_lengths[TABLES] = { 4, 9, 18, 36, 72, 144, 300, 640 };

struct entry {
	uint32_t target; // of an indirect branch: its low half
	uint16_t tag;	 // 0 if it is free
	int8_t counter;	 // the direction, or how sure the target is
	uint8_t use;
};

struct tables {
	struct entry base[1 << BASE_BITS];
	struct entry tagged[TABLES][1 << INDEX_BITS];
	int8_t doubt; // of entries that are new: from 0 up the shorter match is the better bet
};

struct predictor {
	struct tables directions, targets;
	uint8_t history[HISTORY_BITS];
	uint32_t history_count;
	uint16_t folded[TABLES][3]; // each history, in INDEX_BITS, TAG_BITS and a narrower width
	uint64_t returns[RETURNS];
	uint32_t return_depth;
	uint32_t lookups;
};

/** The entries of one branch under the present history. */
struct lookup {
	struct entry *entries[TABLES];
	uint16_t tags[TABLES];
	struct entry *longest, *shorter;
	int next_table; // the first that is longer than the longest match
};

struct predictor *predictor_new(void)
{
	return calloc(1, sizeof(struct predictor));
}

static void add_history(struct predictor *predictor, unsigned bit)
{
	static const unsigned widths[3] = { INDEX_BITS, TAG_BITS, TAG_BITS - 3 };
	uint32_t now = predictor->history_count++;
	predictor->history[now % HISTORY_BITS] = (uint8_t)bit;
#pragma GCC unroll 8
	for (int table = 0; table < TABLES; table++) {
		unsigned length = history_lengths[table];
		unsigned oldest = predictor->history[(now - length) % HISTORY_BITS];
#pragma GCC unroll 3
		for (int i = 0; i < 3; i++) {
			unsigned value = (predictor->folded[table][i] << 1 | bit) ^
					 oldest << length % widths[i];
			predictor->folded[table][i] =
				(uint16_t)((value ^ value >> widths[i]) & ((1u << widths[i]) - 1));
		}
	}
}

static struct lookup look_up(const struct predictor *predictor, struct tables *tables,
			     uint64_t vaddr)
{
	uint32_t hash = (uint32_t)hash_u64(vaddr);
	struct lookup found = { .longest = &tables->base[hash % (1 << BASE_BITS)] };
	found.shorter = found.longest;
	for (int table = 0; table < TABLES; table++) {
		const uint16_t *folded = predictor->folded[table];
		found.entries[table] =
			&tables->tagged[table][(hash >> table ^ folded[0]) % (1 << INDEX_BITS)];
		found.tags[table] =
			(uint16_t)(((hash >> 20 ^ folded[1] ^ folded[2] << 1u) % (1 << TAG_BITS)) |
				   1 << TAG_BITS);
		if (found.entries[table]->tag == found.tags[table]) {
			found.shorter = found.longest;
			found.longest = found.entries[table];
			found.next_table = table + 1;
		}
	}
	return found;
}

static int8_t nudged(int value, bool up, int most)
{
	return (int8_t)(up ? MIN(value + 1, most) : MAX(value - 1, -most - 1));
}

/** Gives the branch a free entry under a longer history, or else makes one likelier next time. */
static void claim(const struct lookup *found, struct entry fresh)
{
	for (int table = found->next_table; table < TABLES; table++) {
		if (!found->entries[table]->use) {
			fresh.tag = found->tags[table];
			*found->entries[table] = fresh;
			return;
		}
	}
	for (int table = found->next_table; table < TABLES; table++)
		found->entries[table]->use--;
}

static void rate_use(struct entry *entry, bool was_right)
{
	entry->use = (uint8_t)(was_right ? MIN(entry->use + 1, MAX_USE) : MAX(entry->use - 1, 0));
}

static bool run_conditional(struct predictor *predictor, uint64_t vaddr, bool taken)
{
	struct tables *tables = &predictor->directions;
	struct lookup found = look_up(predictor, tables, vaddr);
	struct entry *longest = found.longest;
	bool right = (longest->counter >= 0) == taken,
	     other_right = (found.shorter->counter >= 0) == taken;
	bool is_new = !longest->use && (longest->counter == 0 || longest->counter == -1);
	bool predicted = is_new && tables->doubt >= 0 ? other_right : right;

	if (right != other_right && is_new)
		tables->doubt = nudged(tables->doubt, other_right, MAX_DOUBT);
	if (right != other_right)
		rate_use(longest, right);
	if (is_new && found.shorter != longest)
		found.shorter->counter = nudged(found.shorter->counter, taken, MAX_STRENGTH);
	longest->counter = nudged(longest->counter, taken, MAX_STRENGTH);
	if (!right)
		claim(&found, (struct entry){ .counter = taken ? 0 : -1 });
	return predicted;
}

static bool run_indirect(struct predictor *predictor, uint64_t vaddr, uint32_t target)
{
	struct lookup found = look_up(predictor, &predictor->targets, vaddr);
	struct entry *longest = found.longest;
	bool right = longest->target == target;
	if (right != (found.shorter->target == target))
		rate_use(longest, right);
	if (!right && longest->counter <= 0)
		longest->target = target;
	else
		longest->counter = nudged(longest->counter, right, MAX_STRENGTH);
	if (!right)
		claim(&found, (struct entry){ .target = target });
	return right;
}

static void age(struct tables *tables)
{
	for (int table = 0; table < TABLES; table++)
		for (int i = 0; i < 1 << INDEX_BITS; i++)
			tables->tagged[table][i].use >>= 1;
}

bool predictor_run(struct predictor *predictor, uint64_t from, uint64_t to, uint64_t next,
		   unsigned flags)
{
	bool predicted = true;
	if (flags & BRANCH_CONDITIONAL) {
		predicted = run_conditional(predictor, from, !(flags & BRANCH_NOT_TAKEN));
		add_history(predictor, !(flags & BRANCH_NOT_TAKEN));
	} else if (flags & BRANCH_INDIRECT) {
		predicted = run_indirect(predictor, from, (uint32_t)to);
		for (unsigned bit = 29; bit < 32; bit++)
			add_history(predictor, hash_u64(to) >> bit & 1);
	} else if (flags & BRANCH_RETURN) {
		predicted = predictor->returns[--predictor->return_depth % RETURNS] == to;
	}
	if (flags & BRANCH_CALL && to != next) {
		predictor->returns[predictor->return_depth++ % RETURNS] = next;
		add_history(predictor, hash_u64(from) >> 31 & 1);
	}
	if (++predictor->lookups % AGEING_PERIOD == 0) {
		age(&predictor->directions);
		age(&predictor->targets);
	}
	return predicted;
}
