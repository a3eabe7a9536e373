// The rows and edges of scripts' functions, and the tree, are made anew from the walk's tree.
#include "result/script_view.h"

#include "base/text.h"
#include "result/sums.h"
#include "symbol/scripts.h"

struct view_maker {
	struct summary *summary;
	const struct function *functions;
	VECTOR(uint32_t) kept; // by function: the one that stands for all of its name, or 0
	struct sums sums;
};

static void auto_view_maker(struct view_maker *maker)
{
	vector_fini(&maker->kept);
	auto_sums(&maker->sums);
}

/** Ids depend on the order of decoding, but only they stay the same as a live view goes on. */
static bool comes_first(const struct summary *summary, uint32_t one, uint32_t other)
{
	return summary->origin.is_live ? one < other
				       : compare_functions(summary->modules, one, other) < 0;
}

static uint64_t name_key(const struct modules *modules, uint32_t function)
{
	const char *name = function_name(modules, function);
	return hash_text(0, name, strlen(name));
}

static bool join_tiers(struct view_maker *maker)
{
	const struct summary *summary = maker->summary;
	AUTO(map) struct map by_name = { 0 };
	vector_each(row, &summary->rows) {
		if (!maker->functions[row->function].is_script)
			continue;
		struct map_entry *first =
			map_ensure(&by_name, name_key(summary->modules, row->function));
		if (!first)
			return false;
		if (!first->number || comes_first(summary, row->function, (uint32_t)first->number))
			first->number = row->function;
	}
	if (!vector_extend(&maker->kept, summary->modules->functions.count))
		return false;
	vector_each(row, &summary->rows)
		if (maker->functions[row->function].is_script)
			maker->kept.items[row->function] = (uint32_t)map_number(
				&by_name, name_key(summary->modules, row->function));
	return true;
}

static bool copy_tree(const struct view_maker *maker, const struct tree *from, struct tree *to)
{
	AUTO(free) uint32_t *places = calloc(from->count, sizeof(*places));
	if (!places || !tree_init(to, from->count))
		return false;
	for (uint32_t i = TREE_OVERFLOW; i < from->count; i++) {
		const struct node *node = &from->nodes[i];
		bool is_omitted = node->function == FUNCTION_OMITTED;
		uint32_t place = places[i] =
			i == TREE_OVERFLOW ? i
			: is_omitted
				? places[node->parent]
				: tree_child(to, places[node->parent],
					     maker->kept.items[node->function] ?: node->function);
		to->nodes[place].self += node->self;
		to->nodes[place].calls += is_omitted ? 0 : node->calls;
		tree_add_spent(to, place, from->spent[i]);
		times_add(&to->times[place], from->times[i]);
	}
	return true;
}

/** Gives each function of a script the cost of its outermost nodes, with all below them. */
static bool add_totals(struct view_maker *maker, const struct tree *tree)
{
	struct branching {
		struct cost total;
		uint32_t child, sibling;
	};
	AUTO(free) struct branching *all = calloc(tree->count, sizeof(*all));
	AUTO(free) uint32_t *open = calloc(maker->sums.row_count, sizeof(*open)); // by function
	if (!all || !open)
		return false;
	for (uint32_t i = tree->count; --i;) {
		struct branching *parent = &all[tree->nodes[i].parent];
		cost_add(&all[i].total, node_cost(tree, i));
		cost_add(&parent->total, all[i].total);
		all[i].sibling = parent->child;
		parent->child = i;
	}
	for (uint32_t at = all[TREE_ROOT].child; at;) {
		uint32_t function = tree->nodes[at].function;
		struct row *row = &maker->sums.rows[function];
		if (!open[function]++ &&
		    (maker->functions[function].is_script || at == TREE_OVERFLOW)) {
			row->total += all[at].total.instructions;
			row->total_spent += all[at].total.spent;
			times_add(&row->total_time, all[at].total.time);
		}
		uint32_t next = all[at].child;
		for (; !next && at; at = tree->nodes[at].parent) {
			open[tree->nodes[at].function]--;
			next = all[at].sibling;
		}
		at = next;
	}
	return true;
}

static bool add_own_costs(struct view_maker *maker, const struct tree *tree)
{
	for (uint32_t i = TREE_OVERFLOW; i < tree->count; i++) {
		const struct node *node = &tree->nodes[i];
		struct row *row = &maker->sums.rows[node->function];
		if (maker->functions[node->function].is_task)
			continue;
		row->self += node->self;
		row->self_spent += tree->spent[i];
		times_add(&row->self_time, tree->times[i]);
		if (maker->functions[tree->nodes[node->parent].function].is_script &&
		    !map_count(&maker->sums.edges,
			       key_of_pair(tree->nodes[node->parent].function, node->function),
			       node->calls))
			return false;
	}
	return true;
}

static bool keep_the_rest(struct view_maker *maker)
{
	const struct summary *summary = maker->summary;
	vector_each(row, &summary->rows) {
		uint32_t kept = maker->kept.items[row->function];
		if (kept)
			maker->sums.rows[kept].calls += row->calls;
		else
			maker->sums.rows[row->function] =
				(struct row){ .calls = row->calls,
					      .total = row->total,
					      .total_spent = row->total_spent,
					      .total_time = row->total_time };
	}
	vector_each(edge, &summary->edges.all)
		if (!maker->kept.items[edge->caller] && !maker->kept.items[edge->callee] &&
		    !map_count(&maker->sums.edges, key_of_pair(edge->caller, edge->callee),
			       edge->count))
			return false;
	return true;
}

static bool has_scripts(const struct summary *summary)
{
	vector_each(row, &summary->rows)
		if (summary->modules->functions.items[row->function].is_script)
			return true;
	return false;
}

bool summary_view_scripts(struct summary *summary)
{
	const struct tables *tables = summary->tables;
	AUTO(view_maker) struct view_maker maker = { summary, summary->modules->functions.items };
	struct tables *own = summary->script_tables = malloc(sizeof(*own));
	if (!own)
		return false;
	*own = *tables;
	own->tree = (struct tree){ 0 };
	summary->tables = own;
	summary->shows_scripts = has_scripts(summary);
	if (!sums_init(&maker.sums, summary->modules->functions.count, 0) || !join_tiers(&maker) ||
	    !copy_tree(&maker, &tables->tree, &own->tree) || !keep_the_rest(&maker) ||
	    !add_own_costs(&maker, &own->tree) || !add_totals(&maker, &own->tree))
		return false;
	summary->rows.count = summary->edges.all.count = 0;
	return sums_list_functions(&maker.sums, summary);
}

void summary_suggest_names(const struct summary *summary, const struct warning_sink *warnings)
{
	const char *runtime = NULL;
	uint64_t weight = 0;
	if (summary->origin.is_saved || has_scripts(summary))
		return;
	vector_each(row, &summary->rows) {
		const struct function *function = &summary->modules->functions.items[row->function];
		const char *own = function->module ? runtime_of_file(function->module->name) : NULL;
		runtime = runtime ?: own;
		if (own || (function->module && function->module->jit_pid && !function->symbol))
			weight += row_weight(summary, row);
	}
	if (weight <= summary_weight(summary) / 2)
		return;
	send_warning(
		warnings,
		"most of this is %s%s; %s Node, a JVM from 17 on, .NET or CPython from 3.12 on",
		runtime ? "the work of " : "generated code without names", runtime ?: "",
		summary->setup.names_scripts
			? "it has named no function, as --name-jit needs a whole run of"
			: "record with --name-jit to see a script's own functions, in");
}
