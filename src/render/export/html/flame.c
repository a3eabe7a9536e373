// The calling contexts of the flame graph: once by program, and once by thread. Each list is cut to
// size by itself, as a context that is small in every thread may be large in their sum.
#include "render/export/html/page.h"

#define MAX_CONTEXTS 100000
#define MAX_RESCUED 50000 // more, so that each function has one
#define MAX_DEPTH 1000

struct pruning {
	struct page *page;
	struct contexts *contexts;
	float *percents; // by context: its largest share of its task, in any metric
	bool *kept;
};

static void auto_pruning(struct pruning *pruning)
{
	free(pruning->percents);
	free(pruning->kept);
}

/** Leaves only the costs of the stacks that pass through a function that the filters show. */
static void apply_filters(const struct page *page, struct contexts *contexts)
{
	struct context *all = contexts->all.items;
	if (!page->display->modules.all.count && !page->display->symbols.all.count)
		return;
	for (size_t i = 0, shown_until = 0; i < contexts->all.count; i++) {
		if (i >= shown_until && i && !page_has_task(page, &all[i]) &&
		    display_shows(page->display, page->summary->modules,
				  page_function(page, &all[i])))
			shown_until = all[i].end;
		all[i].total = all[i].self = i < shown_until ? all[i].self : (struct cost){ 0 };
	}
	for (size_t i = contexts->all.count; --i;)
		cost_add(&all[all[i].parent].total, all[i].total);
}

static void find_percents(const struct pruning *pruning)
{
	const struct context *all = pruning->contexts->all.items;
	uint64_t whole[PAGE_METRICS] = { 0 }, part[PAGE_METRICS];
	for (size_t i = 0; i < pruning->contexts->all.count; i++) {
		page_split_cost(pruning->page, &all[i].total, part);
		if (all[i].depth <= 1 || page_has_task(pruning->page, &all[i]))
			page_split_cost(pruning->page,
					&all[page_has_task(pruning->page, &all[i]) ? i : 0].total,
					whole);
		pruning->percents[i] = -1;
		for (size_t k = 0; k < PAGE_METRICS && all[i].depth <= MAX_DEPTH; k++)
			if (part[k])
				pruning->percents[i] = MAX(pruning->percents[i],
							   (float)percent(part[k], whole[k]));
	}
}

/** Keeps the contexts from the least share on that leaves few enough, and returns that. */
static float keep_largest(const struct pruning *pruning)
{
	static const float steps[] = { 0,	0.00001f, 0.00002f, 0.00005f, 0.0001f, 0.0002f,
				       0.0005f, 0.001f,	  0.002f,   0.005f,   0.01f,   0.02f,
				       0.05f,	0.1f,	  0.2f,	    0.5f,     1,       2,
				       5,	10,	  20 };
	for (size_t step = 0;; step++) {
		size_t count = 0;
		for (size_t i = 0; i < pruning->contexts->all.count; i++)
			count += pruning->kept[i] = !i || pruning->percents[i] >= steps[step];
		if (count <= MAX_CONTEXTS || step + 1 == ARRAY_SIZE(steps))
			return steps[step];
	}
}

/** Keeps the largest context of each function too, so that the graph can show any that is chosen.
 */
static bool rescue_functions(const struct pruning *pruning)
{
	const struct context *all = pruning->contexts->all.items;
	size_t count = pruning->page->roster.rows.count, room = MAX_RESCUED;
	AUTO(free) uint32_t *largest = calloc(count + 1, sizeof(*largest));
	for (uint32_t i = 1; largest && i < pruning->contexts->all.count; i++) {
		uint32_t *best = &largest[all[i].function];
		if (pruning->percents[i] >= 0 &&
		    (!*best || all[i].total.instructions > all[*best].total.instructions))
			*best = i;
	}
	for (size_t number = 1; largest && number <= count && room; number++)
		for (uint32_t at = largest[number]; !pruning->kept[at]; at = all[at].parent) {
			pruning->kept[at] = true;
			room -= room > 0;
		}
	return largest != NULL;
}

static void put_context(const struct pruning *pruning, uint32_t index)
{
	struct page *page = pruning->page;
	const struct context *all = pruning->contexts->all.items, *context = &all[index];
	struct cost merged = { 0 };
	for (uint32_t child = index + 1; child < context->end; child = all[child].end)
		if (!pruning->kept[child])
			cost_add(&merged, all[child].total);
	fprintf(page->out, "%s[%d,%u,%lu", index ? "," : "", (int)context->function - 1,
		context->depth, context->calls);
	page_put_cost(page, ",", context->self);
	if (cost_has_metrics(&merged))
		page_put_cost(page, ",", merged);
	putc(']', page->out);
}

static void put_graph(struct page *page, const char *key, struct contexts *contexts)
{
	size_t count = contexts->all.count;
	AUTO(pruning)
	struct pruning pruning = { page, contexts, calloc(count + 1, sizeof(float)),
				   calloc(count + 1, sizeof(bool)) };
	fprintf(page->out, ",\n\"%s\":%s", key, count ? "" : "null");
	page->failed |= !pruning.percents || !pruning.kept;
	if (!count || page->failed)
		return;
	apply_filters(page, contexts);
	find_percents(&pruning);
	float min_percent = keep_largest(&pruning);
	page->failed |= !rescue_functions(&pruning);
	fprintf(page->out,
		"{\"minPercent\":%g,\"maxDepth\":%d,\"hasOverflowed\":%d,\"contexts\":\"[",
		min_percent, MAX_DEPTH, tree_has_overflowed(&page->summary->tables->tree));
	for (uint32_t i = 0; i < count; i++)
		if (pruning.kept[i])
			put_context(&pruning, i);
	fputs("]\"}", page->out);
}

static bool node_is_thread(const struct summary *summary, uint32_t node)
{
	return summary->tables->tree.nodes[node].parent != TREE_ROOT && node_is_task(summary, node);
}

/** Lists the contexts as they are once the threads of each program are joined. */
static bool join_threads(const struct page *page, struct contexts *contexts)
{
	const struct tree *from = &page->summary->tables->tree;
	struct tree to;
	AUTO(free) uint32_t *places = calloc(from->count, sizeof(*places));
	bool whole = tree_init(&to, from->count) && places;
	for (uint32_t i = TREE_ROOT; whole && i < from->count; i++) {
		const struct node *node = &from->nodes[i];
		places[i] = i <= TREE_OVERFLOW ? i
			    : node_is_thread(page->summary, i)
				    ? places[node->parent]
				    : tree_child(&to, places[node->parent], node->function);
		to.nodes[places[i]].self += node->self;
		to.nodes[places[i]].calls += node->calls;
		tree_add_spent(&to, places[i], from->spent[i]);
		if (!times_are_zero(from->times[i]))
			times_add(&to.times[places[i]], from->times[i]);
	}
	whole = whole && contexts_make(contexts, &to, &page->roster);
	tree_fini(&to);
	return whole;
}

/** Tells whether any program has several. */
static bool has_threads(const struct summary *summary)
{
	ptrdiff_t surplus = 0;
	for (uint32_t i = TREE_OVERFLOW + 1; i < summary->tables->tree.count; i++)
		if (node_is_task(summary, i))
			surplus += node_is_thread(summary, i) ? 1 : -1;
	return surplus > 0;
}

void page_put_flame(struct page *page)
{
	const struct summary *summary = page->summary;
	AUTO(vector) struct contexts of_programs = { 0 }, of_threads = { 0 };
	if (summary_has_tree(summary) &&
	    (!join_threads(page, &of_programs) ||
	     (has_threads(summary) &&
	      !contexts_make(&of_threads, &summary->tables->tree, &page->roster)))) {
		page->failed = true;
		return;
	}
	page_put_scopes(page, &of_programs, &of_threads);
	put_graph(page, "programGraph", &of_programs);
	put_graph(page, "threadGraph", &of_threads);
}
