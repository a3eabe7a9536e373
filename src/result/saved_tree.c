// The calling-context tree of a saved report. Its nodes come each before those beneath it, and
// name their functions only by name and module.
#include "result/merged_functions.h"
#include "result/saved_profiles.h"

#define AMBIGUOUS UINT32_MAX

static uint64_t name_key(const char *name, const char *module)
{
	return name && module
		       ? hash_text(hash_text(1, name, strlen(name) + 1), module, strlen(module))
		       : 0;
}

static uint64_t figure_of(const json_t *node, const char *key)
{
	return (uint64_t)MAX(json_integer_value(json_object_get(node, key)), 0);
}

/** Returns false if a node does not fit, or the nodes do not add up to the run. */
static bool add_nodes(struct tree *tree, const json_t *nodes, const struct map *functions,
		      uint64_t instructions)
{
	uint32_t at = TREE_ROOT;
	uint64_t depth = 0;
	for (size_t i = 0; i < json_array_size(nodes); i++, depth++) {
		const json_t *node = json_array_get(nodes, i);
		uint64_t function = map_number(
			functions, name_key(text_of(node, "name"), text_of(node, "module")));
		for (; depth && depth >= figure_of(node, "depth"); depth--)
			at = tree->nodes[at].parent;
		if (!function || function == AMBIGUOUS || depth + 1 != figure_of(node, "depth"))
			return false;
		at = tree_child(tree, at, (uint32_t)function);
		tree->nodes[at].calls += figure_of(node, "calls");
		tree->nodes[at].self += figure_of(node, "self_instructions");
		instructions -= figure_of(node, "self_instructions");
		times_add(&tree->times[at], (struct times){ figure_of(node, "self_cpu_ns"),
							    figure_of(node, "self_kernel_ns"),
							    figure_of(node, "self_wait_ns") });
	}
	return !instructions;
}

bool saved_tree_read(struct summary *summary, const json_t *report)
{
	const json_t *nodes = json_object_get(report, "tree");
	struct tree *tree = &summary->store->tables.tree;
	// Its nodes lack the cycles and the clock of the trace.
	if (!json_array_size(nodes) || summary->facts.has_cycles ||
	    (summary->facts.has_fine_time && !summary->has_cpu_time))
		return true;
	AUTO(map) struct map functions = { 0 };
	vector_each(row, &summary->rows) {
		struct map_entry *entry =
			map_ensure(&functions,
				   name_key(function_name(summary->modules, row->function),
					    function_module_name(summary->modules, row->function)));
		if (!entry)
			return false;
		entry->number = entry->number ? AMBIGUOUS : row->function;
	}
	if (!tree_init(tree, (uint32_t)json_array_size(nodes) + TREE_OVERFLOW + 1))
		return false;
	if (!add_nodes(tree, nodes, &functions, summary->instructions)) {
		tree_fini(tree);
		*tree = (struct tree){ 0 };
	}
	return true;
}
