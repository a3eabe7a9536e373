// A CPU takes an interrupt once the instruction that it is stalled on has retired, so a sample
// names the next one. Where the counts show which instruction came before, the time goes back to
// that.
#include "result/instruction_times.h"

static uint64_t runs_of(const struct summary *summary, const struct instruction_counts *running,
			uint64_t key)
{
	return map_number(&summary->tables->instructions.executed, key) +
	       (running ? map_number(&running->executed, key) : 0);
}

/** These are interrupted between two rounds, and so are named themselves. */
static bool is_repeated_string(const struct x86_insn *insn)
{
	return insn->rep && insn->map == X86_MAP_ONE_BYTE && (insn->opcode & 0xf0) == 0xa0;
}

static uint64_t find_stalled(const struct summary *summary,
			     const struct instruction_counts *running, uint64_t key)
{
	uint32_t id = (uint32_t)(key >> 32);
	const struct function *function = &summary->modules->functions.items[id];
	uint64_t vaddr = instruction_vaddr(function, key), runs = runs_of(summary, running, key);
	struct x86_insn insn;
	if (!module_decode(function->module, vaddr, &insn) || is_repeated_string(&insn))
		return key;
	for (int32_t length = 1; length <= X86_MAX_LENGTH; length++) {
		uint64_t before = instruction_key(id, (int32_t)((uint32_t)key - (uint32_t)length));
		if (runs_of(summary, running, before) > runs / 2 &&
		    module_decode(function->module, vaddr - (uint64_t)length, &insn) &&
		    insn.length == length)
			return insn.class == X86_PLAIN ? before : key;
	}
	return key;
}

static bool is_in(uint32_t function, uint64_t key)
{
	return function == FUNCTION_NONE || key >> 32 == function;
}

bool instruction_times_make(struct instruction_times *times, const struct summary *summary,
			    uint32_t function, const struct instruction_counts *running)
{
	bool whole = true;
	map_each(entry, &summary->tables->instructions.user_ns)
		if (is_in(function, entry->key))
			whole = whole && map_count(&times->cpu_ns,
						   find_stalled(summary, running, entry->key),
						   entry->number);
	map_each(entry, &summary->tables->instructions.kernel_ns)
		if (is_in(function, entry->key))
			whole = whole && map_count(&times->cpu_ns, entry->key, entry->number);
	map_each(entry, &summary->tables->instructions.wait_ns)
		if (is_in(function, entry->key))
			whole = whole && map_count(&times->wait_ns, entry->key, entry->number);
	return whole;
}
