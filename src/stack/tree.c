// Growth of the calling-context tree.
#include "stack/tree.h"

#include <sys/mman.h>

#define FIRST_BUCKETS 4096
#define CONTEXT_BYTES (sizeof(struct node) + sizeof(spent_t) + sizeof(struct times))

bool tree_init(struct tree *tree, uint32_t limit)
{
	*tree = (struct tree){ .count = TREE_OVERFLOW + 1,
			       .limit = MAX(limit, TREE_OVERFLOW + 1),
			       .buckets = calloc(FIRST_BUCKETS, sizeof(*tree->buckets)),
			       .bucket_mask = FIRST_BUCKETS - 1 };
	size_t bytes = tree->limit * CONTEXT_BYTES;
	void *nodes = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (nodes == MAP_FAILED)
		return false;
	madvise(nodes, tree->limit * (CONTEXT_BYTES - sizeof(struct times)), MADV_HUGEPAGE);
	tree->nodes = nodes;
	tree->spent = (spent_t *)(tree->nodes + tree->limit);
	tree->times = (struct times *)(tree->spent + tree->limit);
	tree->nodes[TREE_OVERFLOW].function = FUNCTION_OMITTED;
	return tree->buckets != NULL;
}

void tree_fini(struct tree *tree)
{
	if (tree->nodes)
		munmap(tree->nodes, tree->limit * CONTEXT_BYTES);
	free(tree->buckets);
}

static uint32_t *bucket_of(const struct tree *tree, uint32_t parent, uint32_t function)
{
	return &tree->buckets[hash_u64(key_of_pair(function, parent)) & tree->bucket_mask];
}

static void clear_spent(struct tree *tree)
{
	for (uint32_t i = 0; i < tree->count; i++)
		if (!spent_is_zero(tree->spent[i]))
			tree->spent[i] = (spent_t){ 0 };
}

void tree_clear(struct tree *tree)
{
	clear_spent(tree);
	for (uint32_t i = 0; i < tree->count; i++) {
		tree->nodes[i].self = tree->nodes[i].calls = 0;
		if (!times_are_zero(tree->times[i]))
			tree->times[i] = (struct times){ 0 };
	}
}

void tree_empty(struct tree *tree)
{
	clear_spent(tree);
	while (tree->count > TREE_OVERFLOW + 1) {
		const struct node *node = &tree->nodes[--tree->count];
		*bucket_of(tree, node->parent, node->function) = 0;
	}
	tree->nodes[TREE_ROOT] = (struct node){ 0 };
	tree->nodes[TREE_OVERFLOW] = (struct node){ .function = FUNCTION_OMITTED };
}

bool *tree_find_counted(const struct tree *tree)
{
	bool *counted = calloc(tree->count + 1, sizeof(*counted));
	for (uint32_t i = tree->count; counted && i-- > TREE_ROOT + 1;)
		if (counted[i] || node_has_counts(tree, i))
			counted[i] = counted[tree->nodes[i].parent] = true;
	return counted;
}

static void link_node(struct tree *tree, uint32_t index)
{
	struct node *node = &tree->nodes[index];
	uint32_t *bucket = bucket_of(tree, node->parent, node->function);
	node->next_in_bucket = *bucket;
	*bucket = index;
}

/** Without memory for more buckets the chains just grow longer. */
static void add_buckets(struct tree *tree)
{
	size_t count = 4 * ((size_t)tree->bucket_mask + 1);
	uint32_t *buckets = calloc(count, sizeof(*buckets));
	if (!buckets)
		return;
	free(tree->buckets);
	tree->buckets = buckets;
	tree->bucket_mask = (uint32_t)(count - 1);
	for (uint32_t i = TREE_OVERFLOW + 1; i < tree->count; i++)
		link_node(tree, i);
}

static uint32_t find_node(struct tree *tree, uint32_t parent, uint32_t function)
{
	uint32_t index = *bucket_of(tree, parent, function);
	while (index &&
	       (tree->nodes[index].parent != parent || tree->nodes[index].function != function))
		index = tree->nodes[index].next_in_bucket;
	if (!index && (parent == TREE_OVERFLOW || tree->count == tree->limit))
		return TREE_OVERFLOW;
	if (!index) {
		if (tree->count == tree->bucket_mask + 1 && tree->count < tree->limit / 2)
			add_buckets(tree);
		index = tree->count++;
		tree->nodes[index] = (struct node){ .parent = parent, .function = function };
		link_node(tree, index);
	}
	return index;
}

static uint32_t find_in_scripts(struct tree *tree, uint32_t parent, uint32_t function)
{
	const struct function *functions = tree->scripts->functions.items;
	const struct node *node = &tree->nodes[parent];
	bool is_omitted = node->function == FUNCTION_OMITTED;
	if (is_omitted && (!functions[function].is_script || parent == TREE_OVERFLOW))
		return parent;
	const struct function *outer = &functions[node->function];
	uint32_t owner = outer->is_script || outer->is_task ? parent : node->parent;
	bool is_owned = functions[tree->nodes[owner].function].is_script;
	return find_node(tree, owner,
			 !is_owned || functions[function].is_script ? function : FUNCTION_OMITTED);
}

uint32_t tree_find_child(struct tree *tree, uint32_t parent, uint32_t function)
{
	uint32_t index = (tree->scripts ? find_in_scripts : find_node)(tree, parent, function);
	if (index != TREE_OVERFLOW)
		tree->nodes[parent].recent_child = index;
	return index;
}
