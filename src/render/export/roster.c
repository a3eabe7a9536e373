// Numbering functions.
#include "render/export/roster.h"

static bool add(struct roster *roster, struct row row)
{
	if (roster_number(roster, row.function))
		return true;
	roster->numbers.items[row.function] = (uint32_t)roster->rows.count + 1;
	return vector_push(&roster->rows, row);
}

static bool add_contexts(struct roster *roster, const struct tree *tree)
{
	AUTO(free) bool *matters = tree_find_counted(tree);
	for (uint32_t i = TREE_ROOT + 1; matters && i < tree->count; i++)
		if (matters[i] && !add(roster, (struct row){ tree->nodes[i].function }))
			return false;
	return matters != NULL;
}

static int compare_rows(const void *one, const void *other, void *modules)
{
	return compare_functions(modules, ((const struct row *)one)->function,
				 ((const struct row *)other)->function);
}

bool roster_make(struct roster *roster, const struct summary *summary)
{
	bool whole = vector_extend(&roster->numbers, summary->modules->functions.count);
	vector_each(row, &summary->rows)
		whole = whole && add(roster, *row);
	vector_each(edge, &summary->edges.all)
		whole = whole && add(roster, (struct row){ edge->caller });
	map_each(entry, &summary->tables->instructions.executed)
		whole = whole && add(roster, (struct row){ (uint32_t)(entry->key >> 32) });
	if (!whole || !add_contexts(roster, &summary->tables->tree))
		return false;

	size_t first = summary->rows.count;
	if (first < roster->rows.count)
		qsort_r(roster->rows.items + first, roster->rows.count - first, sizeof(struct row),
			compare_rows, (void *)summary->modules);
	for (size_t i = first; i < roster->rows.count; i++)
		roster->numbers.items[roster->rows.items[i].function] = (uint32_t)i + 1;
	return true;
}
