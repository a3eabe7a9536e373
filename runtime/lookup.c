// The tables of checked entries.
#include "lookup.h"

#include "switch.h"

#define LOOKUP_ENTRIES 65536
#define TABLE_BYTES (LOOKUP_ENTRIES * sizeof(void *))
#define BASE(table) offsetof(struct thread, lookup_bases[table])
#define CROWD 8

// Keys for the cache's tables. An entry that was in a chain before its fork is made anew.
#define CHECKED_ENTRY(pc) ((pc) ^ KEY_CHECKED)
#define FORKED_ENTRY(pc) ((pc) ^ 1ul << 62)

static const void **lookup_heads; // both tables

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
	lookup_heads =
		(const void **)ALIGN_UP((uint64_t)system_allocate(3 * TABLE_BYTES), TABLE_BYTES);
	system_populate(lookup_heads, TABLE_BYTES);
	lookup_clear();
}

void lookup_tell(struct thread *thread)
{
	for (size_t table = 0; table < ARRAY_SIZE(thread->lookup_bases); table++)
		thread->lookup_bases[table] =
			(uint64_t)lookup_heads / sizeof(void *) + table * LOOKUP_ENTRIES;
}

void lookup_emit_jump(struct translation *t)
{
	emit_load_gs(&t->code, RCX, BASE(0));
	emit_move_16(&t->code, RCX, RAX);
	emit_jump_by_word(&t->code, RCX);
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
	emit_store_gs_16(&t->code, BASE(1), RCX);
	emit_load_gs(&t->code, RCX, BASE(1));
	emit_jump_by_word(&t->code, RCX);
	publish(&lookup_heads[(uint16_t)t->pc], fork);
}
