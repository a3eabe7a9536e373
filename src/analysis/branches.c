// The table of branches: how often each went to each target, and at what cost.
#include "analysis/analyses.h"
#include "render/report/print.h"

/** A thread's cycles are those of the branch that ends them. */
struct since_branch {
	uint64_t cycles; // the stepper's, at the last branch
};

/** Returns the counts of a branch, new ones if need be, or NULL without memory. */
static struct branch_counts *counts_of(struct branches *table, uint32_t from, uint32_t to,
				       bool is_taken)
{
	struct map_entry *entry =
		from == NO_POINT || to == NO_POINT
			? NULL
			: map_ensure(&table->by_ends, key_of_pair(from, 2 * to + is_taken));
	if (entry && !entry->number &&
	    vector_push(&table->all, (struct branch){ from, to, is_taken }))
		entry->number = table->all.count;
	return entry && entry->number ? &table->all.items[entry->number - 1].counts : NULL;
}

static bool add_run(struct branches *table, const struct branch_run *run)
{
	struct branch_counts *counts =
		counts_of(table, run->from, run->to, !(run->flags & BRANCH_NOT_TAKEN));
	if (counts)
		branch_counts_add(counts, run);
	return counts != NULL;
}

static uint64_t take_cycles(struct analyser *analyser)
{
	struct since_branch *since = analyser->own;
	uint64_t cycles = analyser->thread->stepper.spent[SPENT_CYCLES] - since->cycles;
	since->cycles += cycles;
	return cycles;
}

static bool take_step(struct analyser *analyser, const struct step *step)
{
	if (!step_is_branch(step))
		return true;
	uint32_t from = profile_point(analyser->profile, step->from);
	struct branch_run run = { from, profile_point(analyser->profile, step->to), step->flags,
				  take_cycles(analyser) };
	return add_run(analyser->figures, &run);
}

static bool take_sample(struct analyser *analyser, const struct branch_sample *sample)
{
	bool whole = true;
	for (size_t i = 0; i < sample->count; i++)
		whole = whole && add_run(analyser->figures, &sample->runs[i]);
	return whole;
}

// The words of a partial. One that has no count has the cycles after the last branch. A worker
// meets no predictions: see stepper_is_at_rest().
enum {
	FROM,
	FROM_IN_MODULE,
	TO,
	TO_IN_MODULE,
	IS_TAKEN,
	COUNT,
	ABORTS,
	CYCLES
};

static bool spill(struct analyser *analyser, struct partials *partials)
{
	const struct code_point *points = analyser->profile->tables.points.all.items;
	vector_each(branch, &((struct branches *)analyser->figures)->all) {
		const struct code_point *from = &points[branch->from], *to = &points[branch->to];
		const struct branch_counts *counts = &branch->counts;
		struct partial partial = { { from->function, to->function },
					   { from->vaddr, from->module_vaddr, to->vaddr,
					     to->module_vaddr, branch->is_taken, counts->count,
					     counts->aborts, counts->cycles } };
		if (!vector_push(&partials->all, partial))
			return false;
	}
	struct partial rest = { .words[CYCLES] = take_cycles(analyser) };
	return !rest.words[CYCLES] || vector_push(&partials->all, rest);
}

/** The first partial is the first branch that ran, so it also gets the cycles from before. */
static bool join(struct analyser *analyser, const struct partial *partial)
{
	const uint64_t *words = partial->words;
	if (!words[COUNT]) {
		((struct since_branch *)analyser->own)->cycles -= words[CYCLES];
		return true;
	}
	struct points *points = &analyser->profile->tables.points;
	uint32_t from = points_find(points, (struct code_point){ words[FROM], words[FROM_IN_MODULE],
								 partial->functions[0] });
	uint32_t to = points_find(points, (struct code_point){ words[TO], words[TO_IN_MODULE],
							       partial->functions[1] });
	struct branch_counts *counts = counts_of(analyser->figures, from, to, words[IS_TAKEN]);
	if (counts)
		branch_counts_merge(
			counts, &(struct branch_counts){ words[COUNT], .aborts = words[ABORTS],
							 words[CYCLES] + take_cycles(analyser) });
	return counts != NULL;
}

static bool summarise(void *table, struct summary *summary)
{
	summary->branch_table = table;
	return true;
}

static void fini(void *table)
{
	vector_fini(&((struct branches *)table)->all);
	map_fini(&((struct branches *)table)->by_ends);
}

const struct analysis branches_analysis = {
	.option = "--branches",
	.help = "Each branch, with its count, mispredicts and cycles; --sort then\n"
		"takes mispredicts (the default), cycles or count",
	.needs = NEEDS_STEPS,
	.shows_predictions = true,
	.size = sizeof(struct branches),
	.thread_size = sizeof(struct since_branch),
	.fini = fini,
	.step = take_step,
	.sample = take_sample,
	.spill = spill,
	.join = join,
	.summarise = summarise,
	.print = print_branches,
};
