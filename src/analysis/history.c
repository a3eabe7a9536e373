// The branch history: branch stacks, with their loops folded, merged into chains. From a full trace
// it takes the stacks as the hardware would have: of taken branches, the newest first.
//
// It cannot use threads. Where a stack is taken depends on the count of all the thread's branches
// before it, and its callers are the frames that a worker does not know.
#include "result/history.h"
#include "analysis/analyses.h"
#include "base/bytes.h"
#include "render/report/print.h"
#include "symbol/lines.h"

#define DEFAULT_DEPTH 32

struct history_sample {
	uint32_t point;
	uint64_t weight;
	const struct branch_run *runs; // the newest first
	size_t run_count;
	const uint32_t *callers; // points, the innermost first
	size_t caller_count;
};

/** A thread's latest taken branches. */
struct recent {
	struct branch_run runs[MAX_HISTORY_BRANCHES]; // a ring
	uint64_t count, count_at_sample, instructions_at_sample;
	uint64_t cycles_at_taken;
};

struct chain_entry {
	struct branch_run run;
	uint64_t repeats, repeat_cycles;
};

static bool repeats_at(const struct chain_entry *entries, size_t count, size_t first, size_t at,
		       size_t *length)
{
	*length = MIN(at - first, count - at);
	for (size_t i = 0; i < *length; i++)
		if (entries[first + i].run.from != entries[at + i].run.from)
			return false;
	return true;
}

/**
 * Takes out each stretch that repeats the sources since its first one was first seen, as perf does,
 * and notes it on the entry that follows. Returns how many entries are left.
 */
static size_t fold_loops(struct chain_entry *entries, size_t count)
{
	bool is_head[MAX_HISTORY_BRANCHES] = { false };
	for (size_t at = 0, length; at < count; at++) {
		size_t first = 0;
		while (first < at &&
		       !(is_head[first] && entries[first].run.from == entries[at].run.from))
			first++;
		is_head[at] = first == at;
		if (first == at || !repeats_at(entries, count, first, at, &length))
			continue;
		if (at + length < count)
			entries[at + length].repeats++;
		for (size_t i = 0; i < length && at + length < count; i++)
			entries[at + length].repeat_cycles += entries[at + i].run.cycles;
		count -= length;
		memmove(entries + at, entries + at + length, (count - at) * sizeof(*entries));
	}
	return count;
}

/** Returns the child, a new one if need be; NULL if the tree is full, or with @failed. */
static struct history_node *child_of(struct history *history, const struct history_node *parent,
				     uint32_t from, uint32_t to, bool *failed)
{
	uint32_t index = parent ? (uint32_t)(parent - history->nodes.items) : 0;
	for (uint64_t key = hash_mix(hash_mix(0, index), key_of_pair(from, to));; key++) {
		const struct map_entry *entry = map_find(&history->children, key);
		struct history_node *node = entry ? &history->nodes.items[entry->number] : NULL;
		if (node && node->parent == index && node->from == from && node->to == to)
			return node;
		if (node)
			continue;
		history->is_full |= parent && history->nodes.count >= history->max_nodes;
		if (parent && history->is_full)
			return NULL;
		*failed |= !map_count(&history->children, key, history->nodes.count) ||
			   !vector_push(&history->nodes, (struct history_node){ index, from, to });
		return *failed ? NULL : vector_last(&history->nodes);
	}
}

/** Samples in one source line share a root. Returns the site that stands for it, or NO_POINT. */
static uint32_t root_site(struct history *history, const struct points *points,
			  struct modules *modules, uint32_t site)
{
	const struct map_entry *known = map_find(&history->roots, site);
	if (known)
		return (uint32_t)known->number;
	const struct code_point *point = &points->all.items[site];
	struct lines *lines = function_lines(modules, point->function);
	struct source_frame frames[MAX_INLINE_DEPTH];
	uint32_t first = site;
	if (lines && lines_frames(lines, point->module_vaddr, frames) && frames->line) {
		uint64_t key = hash_mix(hash_mix(1, (uintptr_t)frames->file),
					key_of_pair(point->function, frames->line));
		if (!map_find(&history->roots, key) && !map_count(&history->roots, key, site))
			return NO_POINT;
		first = (uint32_t)map_find(&history->roots, key)->number;
	}
	return map_count(&history->roots, site, first) ? first : NO_POINT;
}

static struct history_node *weigh(struct history_node *node, const struct history_sample *sample)
{
	if (node) {
		node->samples++;
		node->weight += sample->weight;
	}
	return node;
}

static size_t nth(const struct history *history, size_t index, size_t count)
{
	return history->is_inverted ? count - 1 - index : index;
}

static bool add_chain(struct analyser *analyser, const struct history_sample *sample)
{
	struct history *history = analyser->figures;
	const struct points *points = &analyser->profile->tables.points;
	const uint32_t *sites = points->sites.items;
	if (sample->point == NO_POINT)
		return false;
	struct chain_entry entries[MAX_HISTORY_BRANCHES];
	size_t count = MIN(sample->run_count, MAX_HISTORY_BRANCHES);
	for (size_t i = 0; i < count; i++)
		entries[i] = (struct chain_entry){ sample->runs[nth(history, i, count)] };
	count = fold_loops(entries, count);

	uint32_t root = root_site(history, points, &analyser->profile->trace->modules,
				  sites[sample->point]);
	if (root == NO_POINT ||
	    (!history->nodes.count && !vector_push(&history->nodes, (struct history_node){ 0 })))
		return false;
	bool failed = false;
	weigh(history->nodes.items, sample);
	struct history_node *node = weigh(child_of(history, NULL, root, NO_POINT, &failed), sample);
	for (const struct chain_entry *entry = entries; node && entry < entries + count; entry++) {
		node = weigh(child_of(history, node, sites[entry->run.from], sites[entry->run.to],
				      &failed),
			     sample);
		if (!node)
			break;
		branch_counts_add(&node->counts, &entry->run);
		node->repeats += entry->repeats;
		node->repeat_cycles += entry->repeat_cycles;
	}
	for (size_t i = 0; node && i < sample->caller_count; i++)
		node = weigh(child_of(history, node,
				      sites[sample->callers[nth(history, i, sample->caller_count)]],
				      NO_POINT, &failed),
			     sample);
	return !failed;
}

static size_t depth_of(const struct analyser *analyser)
{
	const struct history_settings *settings = analyser->choice->context;
	return settings->depth ? settings->depth : DEFAULT_DEPTH;
}

static bool sample_flow(struct analyser *analyser, uint64_t vaddr, uint64_t weight)
{
	struct recent *recent = analyser->own;
	struct branch_run runs[MAX_HISTORY_BRANCHES];
	uint32_t callers[MAX_HISTORY_CALLERS];
	struct history_sample sample = { profile_point(analyser->profile, vaddr), weight, runs,
					 MIN(recent->count, depth_of(analyser)), callers };
	for (size_t i = 0; i < sample.run_count; i++)
		runs[i] = recent->runs[(recent->count - 1 - i) % MAX_HISTORY_BRANCHES];
	for (const struct frame *frame = analyser->thread->counts.stack.top;
	     frame->kind != FRAME_BASE && sample.caller_count < MAX_HISTORY_CALLERS; frame--) {
		if (frame->kind != FRAME_CALL && frame->kind != FRAME_SIGNAL)
			continue;
		// The byte before a return address is in the call, and so in its source line.
		callers[sample.caller_count] = profile_point(
			analyser->profile, frame->return_vaddr - (frame->kind == FRAME_CALL));
		if (callers[sample.caller_count] == NO_POINT)
			return false;
		sample.caller_count += frame->return_vaddr != 0;
	}
	recent->count_at_sample = recent->count;
	return add_chain(analyser, &sample);
}

/** Takes a sample at each of the step's instructions that completes a period. */
static bool sample_by_period(struct analyser *analyser, const struct step *step, uint64_t period)
{
	struct recent *recent = analyser->own;
	uint64_t before = analyser->thread->stepper.instructions;
	if (before + step->count < recent->instructions_at_sample + period)
		return true;
	struct block_cursor cursor =
		block_first(analyser->profile->trace->graph, step->place.block);
	for (unsigned i = 1; i <= step->count; i++, block_advance(&cursor)) {
		if (before + i < recent->instructions_at_sample + period)
			continue;
		recent->instructions_at_sample = before + i;
		if (!sample_flow(analyser, step->place.bias + cursor.offset, period))
			return false;
	}
	return true;
}

static bool take_step(struct analyser *analyser, const struct step *step)
{
	struct recent *recent = analyser->own;
	uint64_t period = ((const struct history_settings *)analyser->choice->context)->period;
	if (period && step->count && !sample_by_period(analyser, step, period))
		return false;
	if (!step_is_branch(step))
		return true;

	uint64_t cycles = analyser->thread->stepper.spent[SPENT_CYCLES];
	uint32_t from = profile_point(analyser->profile, step->from);
	struct branch_run run = { from, profile_point(analyser->profile, step->to), step->flags,
				  cycles - recent->cycles_at_taken };
	if (run.from == NO_POINT || run.to == NO_POINT)
		return false;
	if (step->flags & BRANCH_NOT_TAKEN)
		return true;
	recent->cycles_at_taken = cycles;
	recent->runs[recent->count++ % MAX_HISTORY_BRANCHES] = run;
	return period || recent->count - recent->count_at_sample < depth_of(analyser) ||
	       sample_flow(analyser, step->to, 1);
}

static bool take_sample(struct analyser *analyser, const struct branch_sample *stack)
{
	struct points *points = &analyser->profile->tables.points;
	struct graph *graph = analyser->profile->trace->graph;
	const struct record *record = stack->record;
	uint32_t callers[MAX_HISTORY_CALLERS];
	struct history_sample sample = { points_locate(points, graph, stack->view,
						       record->sample.ip),
					 MAX(record->sample.period, 1), stack->runs,
					 MIN(stack->count, depth_of(analyser)), callers };
	for (size_t i = 0;
	     i < record->sample.caller_count && sample.caller_count < MAX_HISTORY_CALLERS; i++) {
		uint64_t vaddr = load_u64(record->sample.callers + 8 * i);
		if (vaddr >= (uint64_t)PERF_CONTEXT_MAX ||
		    (!sample.caller_count && vaddr == record->sample.ip))
			continue;
		callers[sample.caller_count] = points_locate(points, graph, stack->view, vaddr - 1);
		if (callers[sample.caller_count++] == NO_POINT)
			return false;
	}
	return add_chain(analyser, &sample);
}

static bool take_end(struct analyser *analyser, bool for_good)
{
	(void)for_good;
	struct recent *recent = analyser->own;
	recent->count = recent->count_at_sample = 0;
	return true;
}

static bool take_gap(struct analyser *analyser, enum gap_kind kind)
{
	(void)kind;
	return take_end(analyser, false);
}

static void fini(void *figures)
{
	struct history *history = figures;
	vector_fini(&history->nodes);
	map_fini(&history->children);
	map_fini(&history->roots);
}

static void restart(struct analyser *analyser)
{
	const struct history_settings *settings = analyser->choice->context;
	struct history *history = analyser->figures;
	history->max_nodes = analyser->profile->options.max_contexts;
	history->is_inverted = settings->is_inverted;
	history->is_full = false;
	fini(history);
}

const struct analysis history_analysis = {
	.option = "--branch-history",
	.help = "The branches that lead to each place, merged into chains",
	.needs = NEEDS_STEPS,
	.shows_predictions = true,
	.size = sizeof(struct history),
	.thread_size = sizeof(struct recent),
	.fini = fini,
	.step = take_step,
	.sample = take_sample,
	.gap = take_gap,
	.end = take_end,
	.restart = restart,
	.print = print_history,
};
