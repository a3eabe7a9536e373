// Putting the tree in order. It can be millions of frames deep, so nothing here recurses.
#include "render/export/contexts.h"

struct walk {
	const struct tree *tree;
	const struct roster *roster;
	struct family {
		uint32_t first_child, next_sibling; // by the numbers of their functions; 0 for none
	} * families;				    // by node
	uint32_t *open_frames;			    // by the number of a function
};

static void auto_walk(struct walk *walk)
{
	free(walk->families);
	free(walk->open_frames);
}

static int compare_descending(const void *one, const void *other)
{
	return COMPARE(*(const uint64_t *)other, *(const uint64_t *)one);
}

static bool link_families(const struct walk *walk)
{
	const struct tree *tree = walk->tree;
	AUTO(vector) VECTOR(uint64_t) keys = { 0 };
	AUTO(free) bool *matters = tree_find_counted(tree);
	if (!matters)
		return false;
	for (uint32_t i = tree->count; --i;)
		if (matters[i] &&
		    !vector_push(
			    &keys,
			    key_of_pair(roster_number(walk->roster, tree->nodes[i].function), i)))
			return false;
	vector_sort(&keys, compare_descending);
	vector_each(key, &keys) {
		uint32_t i = (uint32_t)*key;
		struct family *parent = &walk->families[tree->nodes[i].parent];
		walk->families[i].next_sibling = parent->first_child;
		parent->first_child = i;
	}
	return true;
}

static struct context open_context(const struct walk *walk, const struct contexts *contexts,
				   uint32_t node, uint32_t parent)
{
	const struct node *own = &walk->tree->nodes[node];
	uint32_t function = roster_number(walk->roster, own->function);
	struct cost self = node_cost(walk->tree, node);
	return (struct context){ parent,
				 function,
				 contexts->all.items[parent].depth + 1,
				 walk->open_frames[function]++ > 0,
				 own->calls,
				 self,
				 self };
}

bool contexts_make(struct contexts *contexts, const struct tree *tree, const struct roster *roster)
{
	AUTO(walk)
	struct walk walk = { tree, roster, calloc(tree->count, sizeof(struct family)),
			     calloc(roster->rows.count + 1, sizeof(uint32_t)) };
	struct cost frameless = node_cost(tree, TREE_ROOT);
	if (!walk.families || !walk.open_frames || !link_families(&walk) ||
	    !vector_push(&contexts->all, (struct context){ .self = frameless, .total = frameless }))
		return false;

	uint32_t node = TREE_ROOT, at = 0, next = walk.families[TREE_ROOT].first_child;
	while (next || node != TREE_ROOT) {
		if (next) {
			struct context context = open_context(&walk, contexts, next, at);
			if (!vector_push(&contexts->all, context))
				return false;
			at = (uint32_t)contexts->all.count - 1;
			node = next;
			next = walk.families[node].first_child;
		} else {
			struct context *closed = &contexts->all.items[at];
			closed->end = (uint32_t)contexts->all.count;
			walk.open_frames[closed->function]--;
			at = closed->parent;
			cost_add(&contexts->all.items[at].total, closed->total);
			next = walk.families[node].next_sibling;
			node = tree->nodes[node].parent;
		}
	}
	contexts->all.items->end = (uint32_t)contexts->all.count;
	return true;
}
