// The tables of a part of the run: a program or a thread. They are added up from all of its
// contexts, and so stay exact where the graph merges small ones.
#include "render/export/html/page.h"

#define MAX_THREAD_ROWS 100000 // of functions and of calls, for all threads together

/** The figures of a function, or of its calls from one caller. */
struct sum {
	uint32_t caller, function; // numbers in the roster
	uint32_t counted_until;	   // a context before this is within one that is in `total`
	uint64_t calls;
	struct cost self, total;
};

struct sums {
	VECTOR(struct sum) all;
	struct map indexes;
};

static void auto_sums(struct sums *sums)
{
	vector_fini(&sums->all);
	map_fini(&sums->indexes);
}

static bool add(struct sums *sums, uint32_t caller, const struct context *context, uint32_t index)
{
	struct sum *sum = map_item(&sums->indexes, key_of_pair(caller, context->function),
				   &sums->all, (struct sum){ caller, context->function });
	if (!sum)
		return false;
	sum->calls += context->calls;
	cost_add(&sum->self, context->self);
	if (index >= sum->counted_until) {
		cost_add(&sum->total, context->total);
		sum->counted_until = context->end;
	}
	return true;
}

/** Adds up the contexts beneath @top. @functions may be NULL. */
static void add_up(struct page *page, const struct contexts *contexts, uint32_t top,
		   struct sums *functions, struct sums *edges)
{
	const struct context *all = contexts->all.items;
	for (uint32_t i = top + 1; i < all[top].end && !page->failed; i++) {
		const struct context *parent = &all[all[i].parent];
		if (page_has_task(page, &all[i]))
			continue;
		page->failed |= functions && !add(functions, 0, &all[i], i);
		if (parent->depth && !page_has_task(page, parent))
			page->failed |= !add(edges, parent->function, &all[i], i);
	}
}

static void put_edges(struct page *page, const char *before, const struct sums *edges,
		      bool with_calls)
{
	fprintf(page->out, "%s[", before);
	vector_each(edge, &edges->all) {
		fprintf(page->out, "%s[%u,%u,%lu", edge == edges->all.items ? "" : ",",
			edge->caller - 1, edge->function - 1, with_calls ? edge->calls : 0);
		page_put_cost(page, ",", edge->total);
		putc(']', page->out);
	}
	putc(']', page->out);
}

/** Puts the scope of the task at @index, if it has at most *@room rows, and takes them from that.
 */
static void put_scope(struct page *page, const struct contexts *contexts, uint32_t index,
		      size_t *room)
{
	AUTO(sums) struct sums functions = { 0 }, edges = { 0 };
	add_up(page, contexts, index, &functions, &edges);
	size_t count = functions.all.count + edges.all.count;
	if (count > *room)
		return;
	*room -= count;
	fprintf(page->out, "\n{\"task\":%u", contexts->all.items[index].function - 1);
	page_put_cost(page, ",\"total\":", contexts->all.items[index].total);
	fputs(",\"tables\":\"[[", page->out);
	vector_each(sum, &functions.all) {
		fprintf(page->out, "%s[%u,%lu", sum == functions.all.items ? "" : ",",
			sum->function - 1, sum->calls);
		page_put_cost(page, ",", sum->self);
		page_put_cost(page, ",", sum->total);
		putc(']', page->out);
	}
	putc(']', page->out);
	put_edges(page, ",", &edges, true);
	fputs("]\"},", page->out);
}

static int compare_sizes(const void *one, const void *other, void *contexts)
{
	const struct context *all = contexts;
	uint32_t a = *(const uint32_t *)one, b = *(const uint32_t *)other;
	return COMPARE(all[b].total.instructions, all[a].total.instructions) ?: COMPARE(a, b);
}

/** Puts the scopes of the tasks at @depth, the largest first. One alone is the whole run. */
static void put_tasks(struct page *page, const struct contexts *contexts, uint32_t depth,
		      size_t room)
{
	AUTO(vector) VECTOR(uint32_t) indexes = { 0 };
	vector_each(context, &contexts->all)
		if (context->depth == depth && page_has_task(page, context))
			page->failed |=
				!vector_push(&indexes, (uint32_t)(context - contexts->all.items));
	if (indexes.count < 2)
		return;
	vector_sort_with(&indexes, compare_sizes, contexts->all.items);
	vector_each(index, &indexes)
		put_scope(page, contexts, *index, &room);
}

static int compare_tasks(const void *one, const void *other)
{
	const struct tree_task *a = one, *b = other;
	return COMPARE(key_of_pair(a->thread.pid, a->thread.tid),
		       key_of_pair(b->thread.pid, b->thread.tid));
}

/** Lists each thread with its process, so that the page can add those up. */
static void put_threads(struct page *page)
{
	const struct tables *tables = page->summary->tables;
	AUTO(vector) VECTOR(struct tree_task) tasks = { 0 };
	vector_each(task, &tables->tasks)
		page->failed |= !vector_push(&tasks, *task);
	vector_sort(&tasks, compare_tasks);
	fputs(",\n\"tasks\":[", page->out);
	vector_each(task, &tasks) {
		const struct node *node = &tables->tree.nodes[task->node];
		uint32_t own = roster_number(&page->roster, node->function);
		uint32_t program =
			roster_number(&page->roster, tables->tree.nodes[node->parent].function);
		if (!own || !program || task->node == TREE_OVERFLOW)
			continue;
		fprintf(page->out, "[%u,%u", program - 1, task->thread.pid);
		page_put_count(page, ",", task->has_own_node, own - 1);
		fputs("],", page->out);
	}
	fputs("null]", page->out);
}

void page_put_scopes(struct page *page, const struct contexts *of_programs,
		     const struct contexts *of_threads)
{
	AUTO(sums) struct sums edges = { 0 };
	if (of_programs->all.count)
		add_up(page, of_programs, 0, NULL, &edges);
	put_edges(page, ",\n\"edgeCosts\":", &edges, false);
	put_threads(page);
	fputs(",\n\"scopes\":[", page->out);
	put_tasks(page, of_programs, 1, SIZE_MAX);
	put_tasks(page, of_threads, 2, MAX_THREAD_ROWS);
	fputs("null]", page->out);
}
