// The calling-context tree of a saved report. Its nodes come each before those beneath it, and
// name their functions by name and module, and in later releases by address too.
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

/** Moves *@at to the node of the task that an outermost @node names by @key, if it does. */
static bool enter_task(struct saved_store *store, struct map *functions, const json_t *node,
		       const char *key, uint32_t *at)
{
	const char *name = text_of(node, key);
	struct map_entry *function = name ? map_ensure(functions, name_key(name, "")) : NULL;
	if (function && !function->number)
		function->number = modules_add_task(&store->modules, name);
	if (function && function->number)
		*at = tree_child(&store->tables.tree, *at, (uint32_t)function->number);
	return !name || (function && function->number);
}

/** Returns false if a node does not fit, or the nodes do not add up to the run. */
static bool add_nodes(struct saved_store *store, const json_t *nodes, struct map *functions,
		      uint64_t instructions, enum tree_roots roots)
{
	struct tree *tree = &store->tables.tree;
	uint32_t at = TREE_ROOT;
	uint64_t depth = 0;
	for (size_t i = 0; i < json_array_size(nodes); i++, depth++) {
		const json_t *node = json_array_get(nodes, i);
		uint64_t key = name_key(text_of(node, "name"), text_of(node, "module"));
		uint64_t function = map_number(functions, key);
		const char *address = text_of(node, "address");
		if (function == AMBIGUOUS && address)
			function =
				map_number(functions, hash_mix(key, strtoull(address, NULL, 16)));
		for (; depth && depth >= figure_of(node, "depth"); depth--)
			at = tree->nodes[at].parent;
		if (!function || function == AMBIGUOUS || depth + 1 != figure_of(node, "depth"))
			return false;
		at = depth ? at : TREE_ROOT;
		if (!depth && roots &&
		    (!enter_task(store, functions, node, "program", &at) ||
		     (roots != ROOTS_PROGRAMS &&
		      !enter_task(store, functions, node, "thread", &at))))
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

static bool add_key(struct map *functions, uint64_t key, uint32_t function)
{
	struct map_entry *entry = map_ensure(functions, key);
	if (entry)
		entry->number = entry->number ? AMBIGUOUS : function;
	return entry != NULL;
}

bool saved_tree_read(struct summary *summary, const json_t *report, enum tree_roots roots)
{
	const json_t *nodes = json_object_get(report, "tree");
	struct tree *tree = &summary->store->tables.tree;
	// Its nodes lack the cycles and the clock of the trace.
	if (!json_array_size(nodes) || summary->facts.has_cycles ||
	    (summary->facts.has_fine_time && !summary->has_cpu_time))
		return true;
	AUTO(map) struct map functions = { 0 };
	vector_each(row, &summary->rows) {
		const struct modules *modules = summary->modules;
		uint64_t key = name_key(function_name(modules, row->function),
					function_module_name(modules, row->function));
		uint64_t vaddr = modules->functions.items[row->function].vaddr;
		if (!add_key(&functions, key, row->function) ||
		    !add_key(&functions, hash_mix(key, vaddr), row->function))
			return false;
	}
	if (!tree_init(tree, 3 * (uint32_t)json_array_size(nodes) + TREE_OVERFLOW + 1))
		return false;
	if (!add_nodes(summary->store, nodes, &functions, summary->instructions, roots)) {
		tree_fini(tree);
		*tree = (struct tree){ 0 };
	}
	return true;
}
