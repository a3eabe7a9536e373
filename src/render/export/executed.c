// Listing the summary's counts of instructions.
#include "render/export/executed.h"

#include "result/instruction_times.h"

static bool gather(struct executed_list *list, const struct summary *summary,
		   const struct module *only)
{
	list->all.count = 0;
	AUTO(instruction_times) struct instruction_times times = { 0 };
	if (!vector_reserve(&list->all, 1) ||
	    (!only && !instruction_times_make(&times, summary, FUNCTION_NONE, NULL)))
		return false;
	map_each(entry, &summary->tables->instructions.executed) {
		uint32_t id = (uint32_t)(entry->key >> 32);
		const struct function *function = &summary->modules->functions.items[id];
		if (only && function->module != only)
			continue;
		uint64_t taken = map_number(&summary->tables->instructions.taken, entry->key);
		if (!vector_push(&list->all,
				 (struct executed){ instruction_vaddr(function, entry->key),
						    entry->number, taken, id,
						    instruction_times_at(&times, entry->key) }))
			return false;
	}
	return true;
}

static int compare_numbers(const void *one, const void *other, void *roster)
{
	const struct executed *a = one, *b = other;
	return COMPARE(roster_number(roster, a->function), roster_number(roster, b->function))
		       ?: COMPARE(a->vaddr, b->vaddr);
}

bool executed_by_function(struct executed_list *list, const struct summary *summary,
			  const struct roster *roster)
{
	if (!gather(list, summary, NULL))
		return false;
	vector_sort_with(&list->all, compare_numbers, roster);
	return true;
}

bool executed_in_module(struct executed_list *list, const struct summary *summary,
			const struct module *module)
{
	if (!gather(list, summary, module))
		return false;
	vector_sort_by(&list->all, vaddr);
	return true;
}
