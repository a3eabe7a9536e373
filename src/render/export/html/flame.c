// The calling contexts of the flame graph. What is left out stays in its caller's total.
#include "render/export/contexts.h"
#include "render/export/html/page.h"

#define MAX_CONTEXTS 100000
#define MAX_DEPTH 1000

static bool is_kept(const struct contexts *contexts, const struct context *context,
		    double min_percent)
{
	const struct cost *total = &context->total, *whole = &contexts->all.items->total;
	for (enum metric metric = 0; metric < METRICS && context->depth <= MAX_DEPTH; metric++)
		if (cost_metric(total, metric) &&
		    percent(cost_metric(total, metric), cost_metric(whole, metric)) >= min_percent)
			return true;
	return false;
}

/** Returns the least share that keeps few enough. The last leaves at most 200 to a level. */
static double choose_min_percent(const struct contexts *contexts)
{
	static const double steps[] = { 0,	0.00001, 0.00002, 0.00005, 0.0001, 0.0002,
					0.0005, 0.001,	 0.002,	  0.005,   0.01,   0.02,
					0.05,	0.1,	 0.2,	  0.5,	   1,	   2 };
	for (size_t step = 0;; step++) {
		size_t count = 0;
		vector_each(context, &contexts->all)
			count += is_kept(contexts, context, steps[step]);
		if (count <= MAX_CONTEXTS || step + 1 == ARRAY_SIZE(steps))
			return steps[step];
	}
}

static void put_context(struct page *page, const struct context *context)
{
	fprintf(page->out, "[%d,%u,%lu", (int)context->function - 1, context->depth,
		context->calls);
	for (enum metric metric = 0; metric < METRICS; metric++)
		if (summary_has_metric(page->summary, metric))
			fprintf(page->out, ",%lu,%lu", cost_metric(&context->total, metric),
				cost_metric(&context->self, metric));
	putc(']', page->out);
}

void page_put_flame(struct page *page)
{
	const struct tree *tree = &page->summary->tables->tree;
	AUTO(vector) struct contexts contexts = { 0 };
	if (!summary_has_tree(page->summary)) {
		fputs(",\n\"flame\":null", page->out);
		return;
	}
	if (!contexts_make(&contexts, tree, &page->roster)) {
		page->failed = true;
		return;
	}
	double min_percent = choose_min_percent(&contexts);
	fprintf(page->out,
		",\n\"flame\":{\"minPercent\":%g,\"maxDepth\":%d,\"hasOverflowed\":%d,\"contexts\":"
		"[",
		min_percent, MAX_DEPTH, tree_has_overflowed(tree));
	put_context(page, contexts.all.items);
	vector_each(context, &contexts.all)
		if (context->depth && is_kept(&contexts, context, min_percent)) {
			putc(',', page->out);
			put_context(page, context);
		}
	fputs("]}", page->out);
}
