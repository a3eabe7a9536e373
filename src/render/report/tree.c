// The calling-context tree: indented, as JSON, and as folded stacks. A tree can be millions of
// frames deep, so nothing here recurses.
#include "render/report/print.h"

#include "base/text.h"

#define USUAL_MIN_PERCENT 0.1
#define MAX_INDENT_LEVELS 40

/** The tree, with what the filters leave of it. */
struct outline {
	const struct tree *tree;
	const struct node *nodes;
	uint32_t count;
	struct twig {
		uint64_t self, total;  // weights
		uint64_t instructions; // in total
		uint32_t depth;	       // 1 for an outermost frame
		bool chosen;	       // it is, or is beneath, a function that the filters show
		bool is_hidden; // it is of a task that gets no line, and adds nothing to the depth
	} * twigs;
	struct times *times; // in total, likewise; NULL if the trace has none
	const struct summary *summary;
};

static void auto_outline(struct outline *outline)
{
	free(outline->twigs);
	free(outline->times);
}

static struct cost own_cost(const struct outline *outline, uint32_t node)
{
	return outline->twigs[node].chosen ? node_cost(outline->tree, node) : (struct cost){ 0 };
}

static struct times total_times(const struct outline *outline, uint32_t node)
{
	return outline->times ? outline->times[node] : (struct times){ 0 };
}

/** One program needs no root. JSON has none at all, as a key names the task. */
static bool shows_programs(const struct display *display, const struct summary *summary)
{
	const struct tree *tree = &summary->tables->tree;
	size_t count = 0;
	for (uint32_t i = TREE_OVERFLOW + 1; i < tree->count && count < 2; i++)
		count += tree->nodes[i].parent == TREE_ROOT && node_is_task(summary, i);
	return !display->json && (count > 1 || display->shows_threads);
}

static int outline_make(struct outline *outline, const struct display *display,
			const struct summary *summary, struct ptsight_error *error)
{
	const struct tree *tree = &summary->tables->tree;
	size_t functions = summary->modules->functions.count;
	*outline = (struct outline){ tree,
				     tree->nodes,
				     tree->count,
				     calloc(tree->count, sizeof(struct twig)),
				     summary->has_waits ? calloc(tree->count, sizeof(struct times))
							: NULL,
				     summary };
	AUTO(free) bool *shown = calloc(functions, sizeof(*shown));
	if (!outline->twigs || !shown || (summary->has_waits && !outline->times))
		return fail_no_memory(error);
	for (uint32_t id = 0; id < functions; id++)
		shown[id] = !summary->modules->functions.items[id].is_task &&
			    display_shows(display, summary->modules, id);

	struct twig *twigs = outline->twigs;
	bool has_programs = shows_programs(display, summary);
	for (uint32_t i = 1; i < tree->count; i++) {
		const struct node *node = &tree->nodes[i];
		twigs[i].is_hidden =
			node_is_task(summary, i) &&
			(!has_programs || (node->parent != TREE_ROOT && !display->shows_threads));
		twigs[i].depth = twigs[node->parent].depth + !twigs[i].is_hidden;
		twigs[i].chosen = twigs[node->parent].chosen || shown[node->function];
		struct cost cost = own_cost(outline, i);
		twigs[i].self = twigs[i].total = cost_weight(summary, cost);
		twigs[i].instructions = cost.instructions;
		if (!times_are_zero(cost.time) && outline->times)
			outline->times[i] = cost.time;
	}
	for (uint32_t i = tree->count; --i;) {
		uint32_t parent = tree->nodes[i].parent;
		twigs[parent].total += twigs[i].total;
		twigs[parent].instructions += twigs[i].instructions;
		if (outline->times && !times_are_zero(outline->times[i]))
			times_add(&outline->times[parent], outline->times[i]);
	}

	warn_of_contexts(summary, display->warnings);
	return 0;
}

/**
 * The nodes that are large enough to print, each before its children, the largest of those first.
 */
struct order {
	VECTOR(uint32_t) nodes;
};

static int compare_siblings(const void *one, const void *other, void *context)
{
	const struct outline *outline = context;
	uint32_t a = *(const uint32_t *)one, b = *(const uint32_t *)other;
	if (outline->nodes[a].parent != outline->nodes[b].parent)
		return COMPARE(outline->nodes[a].parent, outline->nodes[b].parent);
	const struct modules *modules = outline->summary->modules;
	const struct ranking *ranking = &outline->summary->ranking;
	const struct twig *twigs = outline->twigs;
	const struct node *nodes = outline->nodes;
	int order = 0;
	if (ranking->has_order && ranking->order == SORT_SELF)
		order = COMPARE(twigs[b].self, twigs[a].self);
	else if (ranking->order == SORT_CALLS)
		order = COMPARE(nodes[b].calls, nodes[a].calls);
	else if (ranking->order == SORT_NAME)
		order = strcmp(function_name(modules, nodes[a].function),
			       function_name(modules, nodes[b].function));
	return order ?: COMPARE(twigs[b].total, twigs[a].total) ?: COMPARE(twigs[b].instructions, twigs[a].instructions) ?: compare_functions(modules, nodes[a].function, nodes[b].function);
}

static bool order_make(struct order *order, const struct outline *outline, uint64_t max_stack,
		       double min_percent)
{
	AUTO(vector) struct order sorted = { 0 }, pending = { 0 };
	AUTO(free) uint32_t *children_end = calloc(outline->count, sizeof(*children_end));
	if (!children_end)
		return false;
	for (uint32_t i = 1; i < outline->count; i++) {
		const struct twig *twig = &outline->twigs[i];
		bool has_figures = twig->total || twig->instructions ||
				   !times_are_zero(total_times(outline, i));
		if (has_figures && twig->depth <= max_stack &&
		    percent(twig->total, outline->twigs[TREE_ROOT].total) >= min_percent &&
		    !vector_push(&sorted.nodes, i))
			return false;
	}
	if (!sorted.nodes.count)
		return true;
	qsort_r(sorted.nodes.items, sorted.nodes.count, sizeof(uint32_t), compare_siblings,
		(void *)outline);
	for (uint32_t i = 0; i < sorted.nodes.count; i++)
		children_end[outline->nodes[sorted.nodes.items[i]].parent] = i + 1;

	for (uint32_t node = TREE_ROOT;;) {
		for (uint32_t i = children_end[node];
		     i-- && outline->nodes[sorted.nodes.items[i]].parent == node;)
			if (!vector_push(&pending.nodes, sorted.nodes.items[i]))
				return false;
		if (!pending.nodes.count)
			return true;
		node = pending.nodes.items[--pending.nodes.count];
		if (!outline->twigs[node].is_hidden && !vector_push(&order->nodes, node))
			return false;
	}
}

static void print_nodes(FILE *out, const struct outline *outline, const struct order *order,
			double min_percent)
{
	const struct summary *summary = outline->summary;
	// Beside another weight, the instructions have a column of their own.
	const struct twig *root = &outline->twigs[TREE_ROOT];
	int calls = count_columns(root->instructions, "Calls");
	int width = weight_is_time(summary) ? TIME_COLUMNS : count_columns(root->total, "Calls");
	int extra = summary->weight == WEIGHT_INSTRUCTIONS
			    ? 0
			    : count_columns(root->instructions, "Instructions") + 2;
	fprintf(out, "\n   Share  %*s  %*s  %*s%*s  Function\n", width, "Total", width, "Self",
		calls, "Calls", extra, extra ? "Instructions" : "");
	vector_each(index, &order->nodes) {
		const struct twig *twig = &outline->twigs[*index];
		fprintf(out, "%7.*f%%  %*s  %*s  %*s%*s  %*s", share_decimals(summary),
			percent(twig->total, root->total), width, WEIGHT_TEXT(summary, twig->total),
			width, WEIGHT_TEXT(summary, twig->self), calls,
			node_is_task(summary, *index) ? ""
						      : COUNT_TEXT(outline->nodes[*index].calls),
			extra, extra ? COUNT_TEXT(twig->instructions) : "",
			2 * (int)MIN(twig->depth - 1, MAX_INDENT_LEVELS), "");
		if (twig->depth - 1 > MAX_INDENT_LEVELS)
			fprintf(out, "(%u) ", twig->depth);
		text_print(out,
			   function_short_name(summary->modules, outline->nodes[*index].function));
		putc('\n', out);
	}
	if (min_percent > 0)
		fprintf(out, "%8s  contexts under %g%% are left out; --min-percent 0 shows all\n",
			"...", min_percent);
}

static void put_task(struct json_writer *json, const struct outline *outline, uint32_t index)
{
	const struct modules *modules = outline->summary->modules;
	const struct node *task = &outline->nodes[index];
	const struct node *program = task->parent ? &outline->nodes[task->parent] : task;
	json_put_text(json, "program", function_name(modules, program->function));
	if (task != program)
		json_put_text(json, "thread", function_name(modules, task->function));
}

static void put_nodes(struct json_writer *json, const struct outline *outline,
		      const struct order *order)
{
	const struct summary *summary = outline->summary;
	json_begin_list(json, "tree");
	vector_each(index, &order->nodes) {
		const struct node *node = &outline->nodes[*index];
		json_begin_object(json, NULL);
		json_put_count(json, "depth", true, outline->twigs[*index].depth);
		json_put_text(json, "name", function_name(summary->modules, node->function));
		json_put_text(json, "module",
			      function_module_name(summary->modules, node->function));
		const struct function *function =
			&summary->modules->functions.items[node->function];
		json_put_address(json, "address", function->module, function->vaddr);
		if (node_is_task(summary, node->parent))
			put_task(json, outline, node->parent);
		struct cost self = own_cost(outline, *index);
		json_put_count(json, "calls", true, node->calls);
		json_put_count(json, "self_instructions", true, self.instructions);
		json_put_count(json, "total_instructions", true,
			       outline->twigs[*index].instructions);
		put_own_and_total_times(json, summary, self.time, total_times(outline, *index));
		if (summary->weight == WEIGHT_CALL_TIME) {
			json_put_count(json, "self_time_ns", true, outline->twigs[*index].self);
			json_put_count(json, "total_time_ns", true, outline->twigs[*index].total);
		}
		json_end_object(json);
	}
	json_end_list(json);
}

int print_tree(const struct section *section, struct ptsight_error *error)
{
	const struct display *display = section->display;
	double min_percent = display_min_percent(display, USUAL_MIN_PERCENT);
	struct json_writer json = json_resume(section->out);
	AUTO(outline) struct outline outline = { 0 };
	AUTO(vector) struct order order = { 0 };
	TRY(outline_make(&outline, display, section->summary, error));
	TRY_MEMORY(order_make(&order, &outline, display->json ? UINT64_MAX : display->max_stack,
			      min_percent),
		   error);
	if (display->json)
		put_nodes(&json, &outline, &order);
	else
		print_nodes(section->out, &outline, &order, min_percent);
	return 0;
}

/** Gives deep stacks that look alike once their middles are gone to one of them. */
struct folding {
	const struct outline *outline;
	uint32_t *outer_ends; // by node: its ancestor at which the outer part of a cut stack ends
	uint32_t *frames;     // of the stack at hand, innermost first
	size_t outer, inner;  // how many frames a cut stack keeps at each end
};

static void auto_folding(struct folding *folding)
{
	free(folding->outer_ends);
	free(folding->frames);
}

/** Stores the functions that the line of @node shows, and returns how many. */
static size_t fold(const struct folding *folding, uint32_t node)
{
	const struct node *nodes = folding->outline->nodes;
	bool is_cut = folding->outline->twigs[node].depth > folding->outer + 1 + folding->inner;
	size_t count = 0;
	for (uint32_t at = node; folding->outline->twigs[at].depth;) {
		folding->frames[count++] = nodes[at].function;
		at = nodes[at].parent;
		if (is_cut && count == folding->inner) {
			folding->frames[count++] = FUNCTION_OMITTED;
			at = folding->outer_ends[node];
		}
	}
	return count;
}

static bool join_alike(const struct folding *folding, const struct order *order)
{
	const struct outline *outline = folding->outline;
	AUTO(map) struct map first_alike = { 0 };
	vector_each(index, &order->nodes) {
		uint32_t i = *index;
		struct twig *twig = &outline->twigs[i];
		folding->outer_ends[i] = twig->depth <= folding->outer
						 ? i
						 : folding->outer_ends[outline->nodes[i].parent];
		if (!twig->self || twig->depth <= folding->outer + 1 + folding->inner)
			continue;
		uint64_t key = 0;
		for (size_t k = fold(folding, i); k--;)
			key = hash_mix(key, folding->frames[k]);
		struct map_entry *first = map_ensure(&first_alike, key);
		if (!first)
			return false;
		if (first->number) {
			outline->twigs[first->number].self += twig->self;
			twig->self = 0;
		} else {
			first->number = i;
		}
	}
	return true;
}

static void print_frame(FILE *out, const char *name)
{
	// A semicolon would end the frame.
	AUTO(free) char *copy = strchr(name, ';') ? strdup(name) : NULL;
	for (char *at = copy; at && (at = strchr(at, ';'));)
		*at = ':';
	text_print(out, copy ? copy : name);
}

int print_folded(const struct section *section, struct ptsight_error *error)
{
	FILE *out = section->out;
	const struct display *display = section->display;
	const struct summary *summary = section->summary;
	AUTO(outline) struct outline outline = { 0 };
	TRY(outline_make(&outline, display, summary, error));
	AUTO(vector) struct order order = { 0 };
	size_t longest = MIN(display->max_stack, (size_t)outline.count + 2);
	AUTO(folding)
	struct folding folding = { &outline, calloc(outline.count, sizeof(uint32_t)),
				   calloc(longest, sizeof(uint32_t)), (longest - 1) / 2,
				   longest / 2 };
	TRY_MEMORY(folding.outer_ends && folding.frames &&
			   order_make(&order, &outline, UINT64_MAX, 0) &&
			   join_alike(&folding, &order),
		   error);

	vector_each(index, &order.nodes) {
		uint32_t i = *index;
		if (!outline.twigs[i].self)
			continue;
		for (size_t k = fold(&folding, i); k--;) {
			print_frame(out, function_name(summary->modules, folding.frames[k]));
			putc(k ? ';' : ' ', out);
		}
		fprintf(out, "%lu\n", outline.twigs[i].self);
	}
	// The format has no comments, and every reader of it takes a stack without weight.
	char list[OMISSION_LIST_BYTES];
	if (*completeness_list(&summary->completeness, LOSSY_OMISSIONS, list))
		fprintf(out, "[partial: %s] 0\n", list);
	if (summary->completeness.ending.signal)
		fprintf(out, "[the program %s] 0\n", ENDING_TEXT(&summary->completeness.ending));
	return 0;
}
