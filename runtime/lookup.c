// The tables of checked entries.
#include "lookup.h"

#include <linux/mman.h>

#include "switch.h"

#define LOOKUP_HINT 0x7fe00000 // the top of the low 2 GiB, out of the way of a growing heap
#define POPULATE_WRITE 23      // an advice of Linux 5.14
#define CROWD 8

// Keys for the cache's tables. An entry that was in a chain before its fork is made anew.
#define CHECKED_ENTRY(pc) ((pc) ^ KEY_CHECKED)
#define FORKED_ENTRY(pc) ((pc) ^ 1ul << 62)

const void **lookup_heads;

static uint8_t generated_counts[LOOKUP_ENTRIES];
static bool has_counts, has_forks; // so that other programs touch neither those nor the table

static void clear_table(const void **heads)
{
	for (size_t i = 0; i < LOOKUP_ENTRIES; i++)
		heads[i] = (const void *)cache_miss;
}

void lookup_clear(void)
{
	clear_table(lookup_heads);
	if (has_counts)
		memset(generated_counts, 0, sizeof(generated_counts));
	has_counts = has_forks = false;
}

void lookup_init(void)
{
	lookup_heads = system_map(LOOKUP_HINT, LOOKUP_BYTES, PROT_READ | PROT_WRITE, MAP_32BIT);
	sys(madvise, lookup_heads, LOOKUP_BYTES / 2, POPULATE_WRITE);
	lookup_clear();
}

static bool is_forked(uint64_t pc)
{
	return has_forks && generated_counts[(uint16_t)pc] == CROWD;
}

const void **lookup_chain(uint64_t pc)
{
	return is_forked(pc)
		       ? &lookup_heads[LOOKUP_ENTRIES + __builtin_bswap16((uint16_t)(pc >> 12))]
		       : &lookup_heads[(uint16_t)pc];
}

static uint64_t key_of(uint64_t pc)
{
	return is_forked(pc) ? FORKED_ENTRY(pc) : CHECKED_ENTRY(pc);
}

bool lookup_has(uint64_t pc)
{
	return cache_find(key_of(pc)) != NULL;
}

static void publish(const void **head, const uint8_t *code)
{
	atomic_signal_fence(memory_order_release);
	*head = code;
}

void lookup_add(uint64_t pc, uint8_t *checked_entry)
{
	cache_add(key_of(pc), checked_entry);
	publish(lookup_chain(pc), checked_entry);
}

void lookup_make_room(struct translation *t)
{
	has_counts = true;
	if (is_forked(t->pc) || ++generated_counts[(uint16_t)t->pc] < CROWD)
		return;
	if (!has_forks)
		clear_table(lookup_heads + LOOKUP_ENTRIES);
	has_forks = true;

	// Shifts would change the flags.
	const uint8_t *fork = t->code;
	t->code_kind = CODE_LOOKUP;
	mark(t, 0, LOOKUP_SPILLS | MARK_PC_IN_RAX);
	emit_move(&t->code, RCX, RAX);
	for (int doubling = 0; doubling < 4; doubling++)
		emit_lea_sum(&t->code, RCX, RCX, 0);
	emit_swap_low_half(&t->code, RCX);
	emit_zero_extend_16(&t->code, RCX, RCX);
	emit_jump_table(&t->code, lookup_heads + LOOKUP_ENTRIES, RCX);
	publish(&lookup_heads[(uint16_t)t->pc], fork);
}
