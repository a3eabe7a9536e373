// The tree of the branch history.
#include "result/history.h"
#include "render/report/print.h"

#define USUAL_MIN_PERCENT 0.5
#define TEXT_BYTES 4096
#define MAX_DEPTH (1 + MAX_HISTORY_BRANCHES + MAX_HISTORY_CALLERS)
#define FORK_COLUMNS 11

struct history_view {
	FILE *out;
	const struct display *display;
	const struct summary *summary;
	bool is_inverted;
	const struct history_node *nodes;
	double min_percent;
	uint32_t *children;	    // of each node in turn, the heaviest first
	uint32_t *starts;	    // where those of each node start, and then their end
	struct branch_counts *sums; // over each node's subtree
	char margin[MAX_DEPTH * FORK_COLUMNS + 16];
};

static void auto_history_view(struct history_view *view)
{
	free(view->children);
	free(view->starts);
	free(view->sums);
}

static int compare_children(const void *one, const void *other, void *context)
{
	const struct history_node *nodes = context;
	uint32_t a = *(const uint32_t *)one, b = *(const uint32_t *)other;
	if (nodes[a].parent != nodes[b].parent)
		return COMPARE(nodes[a].parent, nodes[b].parent);
	return nodes[a].weight != nodes[b].weight ? COMPARE(nodes[b].weight, nodes[a].weight)
						  : COMPARE(a, b);
}

static bool arrange(struct history_view *view, size_t count)
{
	view->children = calloc(count + 1, sizeof(*view->children));
	view->starts = calloc(count + 2, sizeof(*view->starts));
	view->sums = calloc(count + 1, sizeof(*view->sums));
	if (!view->children || !view->starts || !view->sums)
		return false;
	for (size_t i = count; i-- > 1;) {
		view->children[i - 1] = (uint32_t)i;
		view->starts[view->nodes[i].parent + 1]++;
		branch_counts_merge(&view->sums[i], &view->nodes[i].counts);
		branch_counts_merge(&view->sums[view->nodes[i].parent], &view->sums[i]);
	}
	for (size_t i = 0; i < count; i++)
		view->starts[i + 1] += view->starts[i];
	if (count)
		qsort_r(view->children, count - 1, sizeof(*view->children), compare_children,
			(void *)view->nodes);
	return true;
}

static double share(const struct history_view *view, uint32_t index)
{
	return percent(view->nodes[index].weight, view->nodes->weight);
}

static const struct code_point *point_of(const struct history_view *view, uint32_t site)
{
	return &view->summary->tables->points.all.items[site];
}

static bool is_shown(const struct history_view *view, uint32_t index)
{
	const struct history_node *node = &view->nodes[index];
	return share(view, index) >= view->min_percent &&
	       (node->parent || display_shows(view->display, view->summary->modules,
					      point_of(view, node->from)->function));
}

static void put_children(struct json_writer *json, const char *key, const struct history_view *view,
			 uint32_t parent);

static void put_point(struct json_writer *json, const struct history_view *view, const char *prefix,
		      uint32_t site)
{
	struct modules *modules = view->summary->modules;
	const struct code_point *point = point_of(view, site);
	char text[TEXT_BYTES];
	json_put_text(json, JSON_KEY(prefix, "symbol"), function_name(modules, point->function));
	json_put_address(json, JSON_KEY(prefix, "address"), true, point->vaddr);
	json_put_text(json, JSON_KEY(prefix, "srcline"),
		      describe_source_line(modules, point, text, sizeof(text)) ? text : NULL);
}

static void put_node(struct json_writer *json, const struct history_view *view, uint32_t index)
{
	const struct history_node *node = &view->nodes[index];
	const struct summary *summary = view->summary;
	json_begin_object(json, NULL);
	put_point(json, view, "", node->from);
	if (node->to != NO_POINT)
		put_point(json, view, "to_", node->to);
	json_put_count(json, "samples", true, node->samples);
	json_put_format(json, "overhead", true, "%.6f", share(view, index));
	put_branch_counts(json, summary, "", &node->counts);
	put_branch_counts(json, summary, "total_", &view->sums[index]);
	json_put_count(json, "iterations", true, node->repeats);
	json_put_count(json, "iteration_cycles", summary->facts.has_cycles, node->repeat_cycles);
	put_children(json, "children", view, index);
	json_end_object(json);
}

static void put_children(struct json_writer *json, const char *key, const struct history_view *view,
			 uint32_t parent)
{
	json_begin_list(json, key);
	for (uint32_t i = view->starts[parent]; i < view->starts[parent + 1]; i++)
		if (is_shown(view, view->children[i]))
			put_node(json, view, view->children[i]);
	json_end_list(json);
}

/** Prints the counters, in the shortest form that loses nothing. */
static void print_counts(const struct history_view *view, const struct branch_counts *counts,
			 const struct history_node *loop)
{
	const struct summary *summary = view->summary;
	char text[160] = "", *at = text;
	if (summary->prediction_source && (counts->predicted < counts->count || counts->aborts))
		at += sprintf(at, ", predicted:%.1f%%", percent(counts->predicted, counts->count));
	if (counts->aborts)
		at += sprintf(at, ", abort:%.1f%%", percent(counts->aborts, counts->count));
	if (summary->facts.has_cycles)
		at += sprintf(at, ", cycles:%lu", counts->cycles / counts->count);
	if (loop && loop->repeats >= counts->count)
		at += sprintf(at, ", iter:%lu", loop->repeats / counts->count);
	if (loop && loop->repeats >= counts->count && summary->facts.has_cycles)
		sprintf(at, ", avg_cycles:%lu", loop->repeat_cycles / loop->repeats);
	if (*text)
		fprintf(view->out, " (%s)", text + 2);
}

static void print_point(const struct history_view *view, uint32_t site)
{
	struct modules *modules = view->summary->modules;
	const struct code_point *point = point_of(view, site);
	char text[TEXT_BYTES];
	if (describe_source_line(modules, point, text, sizeof(text))) {
		text_print(view->out, function_short_name(modules, point->function));
		putc(' ', view->out);
		text_print(view->out, text);
	} else {
		text_print(view->out, describe_point(modules, point, text, sizeof(text)));
	}
}

static void print_entry(const struct history_view *view, uint32_t index)
{
	const struct history_node *node = &view->nodes[index];
	print_point(view, node->from);
	if (node->counts.count) {
		fputs(" -> ", view->out);
		print_point(view, node->to);
		print_counts(view, &node->counts, node);
	} else {
		fputs(" (calltrace)", view->out);
	}
	putc('\n', view->out);
}

/** Prints what lies beneath @parent. An only child goes on in the same column. */
static void print_children(struct history_view *view, uint32_t parent, size_t margin)
{
	for (uint32_t i = view->starts[parent];
	     i < view->starts[parent + 1] && is_shown(view, view->children[i]); i++) {
		uint32_t child = view->children[i];
		bool is_last =
			i + 1 == view->starts[parent + 1] || !is_shown(view, view->children[i + 1]);
		bool forks = view->nodes[child].weight != view->nodes[parent].weight;
		fprintf(view->out, "%.*s", (int)margin, view->margin);
		if (forks) {
			fprintf(view->out, "%c--%5.2f%%--", is_last ? '`' : '|',
				share(view, child));
			sprintf(view->margin + margin, "%-*c", FORK_COLUMNS, is_last ? ' ' : '|');
		}
		print_entry(view, child);
		print_children(view, child, margin + (forks ? FORK_COLUMNS : 0));
	}
}

static void print_roots(struct history_view *view)
{
	size_t count = 0;
	fprintf(view->out,
		"\nWhere the samples fell, and beneath each the branches before it, the %s "
		"first.\n",
		view->is_inverted ? "oldest" : "newest");
	for (uint32_t i = 0; i < view->starts[1]; i++) {
		uint32_t root = view->children[i];
		if (!is_shown(view, root) || !display_has_room(view->display, count++))
			continue;
		fprintf(view->out, "\n%7.2f%%  ", share(view, root));
		print_point(view, view->nodes[root].from);
		if (view->sums[root].count) {
			fprintf(view->out, "  [%s branches beneath",
				COUNT_TEXT(view->sums[root].count));
			print_counts(view, &view->sums[root], NULL);
			putc(']', view->out);
		}
		putc('\n', view->out);
		print_children(view, root, (size_t)sprintf(view->margin, "%10s", ""));
	}
	print_rest(view->out, view->display, count, "place");
}

int print_history(const struct section *section, struct ptsight_error *error)
{
	FILE *out = section->out;
	const struct display *display = section->display;
	const struct summary *summary = section->summary;
	const struct history *history = section->figures;
	AUTO(history_view)
	struct history_view view = { out,
				     display,
				     summary,
				     history->is_inverted,
				     history->nodes.items,
				     display_min_percent(display, USUAL_MIN_PERCENT) };
	TRY_MEMORY(arrange(&view, history->nodes.count), error);
	if (display->json) {
		struct json_writer json = json_resume(out);
		put_children(&json, "history", &view, 0);
	} else {
		print_roots(&view);
	}
	if (history->is_full)
		send_warning(
			display->warnings,
			"the history is full, so later chains end early; raise --max-contexts, or "
			"sample less with --itrace=i100000il");
	return 0;
}
