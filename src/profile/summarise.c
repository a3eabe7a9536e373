// Adding up the counts of a profile's threads into a summary.
#include "profile/profile.h"
#include "result/sums.h"

static bool add_tallies(struct sums *sums, const struct thread_profile *thread)
{
	vector_each(final, &thread->final_tallies)
		sums_add_tally(sums, final->function, final->tally);
	size_t count = thread->counts.tallies.count;
	if (!count)
		return true;

	AUTO(free) struct tally *tallies = malloc(count * sizeof(*tallies));
	if (!tallies)
		return false;
	memcpy(tallies, thread->counts.tallies.items, count * sizeof(*tallies));
	stack_settle(&thread->counts.stack, tallies);
	for (uint32_t id = 0; id < MIN(count, sums->row_count); id++)
		sums_add_tally(sums, id, tallies[id]);
	return true;
}

static void add_times(struct sums *sums, const struct sampled_stack *sampled)
{
	vector_each(tally, &sampled->tallies) {
		times_add(&sums->rows[tally->function].self_time, tally->self);
		times_add(&sums->rows[tally->function].total_time,
			  sampled_stack_total(sampled, tally));
	}
}

static bool add_edges(struct sums *sums, const struct map *edges, uint64_t *calls)
{
	map_each(edge, edges) {
		*calls += edge->number;
		sums->rows[(uint32_t)edge->key].calls += edge->number;
		if (edge->key >> 32 != FUNCTION_NONE &&
		    !map_count(&sums->edges, edge->key, edge->number))
			return false;
	}
	return true;
}

static bool add_hits(struct sums *sums, const struct watches *watches, const struct map *hits)
{
	map_each(hit, hits)
		for (size_t i = 0; i < watches->all.count; i++)
			vector_each(site, &watches->all.items[i].sites)
				if (*site == hit->key >> 32 &&
				    !map_count(&sums->watches[i], hit->key << 32, hit->number))
					return false;
	return true;
}

struct thread_summary thread_summary_of(const struct thread_profile *thread)
{
	struct thread_summary own = { { thread->thread->pid, thread->thread->tid },
				      thread->counts.stack.now,
				      .spent = thread->counts.stack.spent,
				      .time = thread->time.totals };
	memcpy(own.thread.name, thread->thread->name, sizeof(own.thread.name));
	return own;
}

static bool add_totals(struct summary *summary, const struct thread_summary *own)
{
	summary->instructions += own->instructions;
	summary->calls += own->calls;
	summary->spent += own->spent;
	summary->branches += own->branches;
	time_totals_add_scaled(&summary->time, &own->time, 1);
	return vector_push(&summary->threads, *own);
}

static void add_gaps(struct summary *summary, const uint64_t gaps[GAP_KINDS], uint64_t spins)
{
	completeness_add(&summary->completeness, OMISSION_SPINS, spins, NULL);
	for (size_t kind = 0; kind < GAP_KINDS; kind++) {
		summary->gaps[kind] += gaps[kind];
		summary->gap_count += gaps[kind];
	}
}

static bool add_thread(struct summary *summary, struct sums *sums,
		       const struct thread_profile *thread)
{
	const struct profile *profile = thread->profile;
	const struct counts *counts = &thread->counts;
	struct thread_summary own = thread_summary_of(thread);
	AUTO(map) struct map fast_edges = { 0 };
	if (!add_tallies(sums, thread) || !add_edges(sums, &counts->stack.edges, &own.calls) ||
	    !counts_add_fast_edges(counts, profile->trace->graph, &fast_edges) ||
	    !add_edges(sums, &fast_edges, &own.calls) ||
	    !add_hits(sums, &profile->watches, &counts->watch_hits))
		return false;

	add_times(sums, &thread->time.stack);
	map_each(entry, &thread->sampled_branches) {
		sums->rows[entry->key].branches += entry->number;
		own.branches += entry->number;
	}
	summary->samples += thread->samples;
	add_gaps(summary, thread->gaps, thread->spins);
	return add_totals(summary, &own);
}

/** Adds the threads of @selection that have been folded, as far as they can be told from others. */
static bool add_folded(struct summary *summary, struct sums *sums, const struct profile *profile,
		       const struct selection *selection)
{
	uint64_t unknown = 0, calls = 0;
	vector_each(ended, &profile->ended.folded) {
		const struct task_name *ids = &ended->summary.thread;
		if (!selection_has_ids(selection, ids->pid, ids->tid))
			continue;
		unknown += !selection_has_ids(
			selection, ids->tid == ids->pid ? NO_THREAD : ids->pid, NO_THREAD);
		if (!add_totals(summary, &ended->summary))
			return false;
	}
	completeness_add(
		&summary->completeness, OMISSION_OTHER, unknown,
		"the functions of small threads that have ended are only in the sum of all");
	map_each(entry, &profile->ended.remainders) {
		const struct remainder *remainder = entry->pointer;
		if (!selection_has_ids(selection, (uint32_t)entry->key, NO_THREAD))
			continue;
		vector_each(own, &remainder->tallies)
			sums_add_tally(sums, own->function, own->tally);
		add_times(sums, &remainder->times);
		add_gaps(summary, remainder->gaps, remainder->spins);
		if (!add_edges(sums, &remainder->edges, &calls) ||
		    !add_hits(sums, &profile->watches, &remainder->watch_hits))
			return false;
	}
	return true;
}

/** Adds those that the reading has met or chosen, once the gaps are counted. */
static void add_omissions(struct summary *summary, const struct profile *profile,
			  const struct selection *selection)
{
	struct completeness *completeness = &summary->completeness;
	completeness_clear(completeness, OMISSION_SET(OMISSION_LOST_EVENTS));
	completeness_add(completeness, OMISSION_GAPS, summary->gap_count, NULL);
	completeness_add_choices(completeness, selection, &profile->window);
}

/** Lends @summary what the analyses have found, and the counts that are not in the tables yet. */
static bool lend_figures(struct summary *summary, const struct profile *profile)
{
	const struct profile_options *options = &profile->options;
	vector_each(thread, &profile->threads)
		if (options->needs & NEEDS_INSTRUCTIONS && (*thread)->counts.blocks.count &&
		    selection_has(options->threads, (*thread)->thread) &&
		    !vector_push(&summary->running, &(*thread)->counts))
			return false;
	vector_each(analyser, &profile->analysers) {
		summary->figures[analyser - profile->analysers.items] = analyser->figures;
		if (analyser->analysis->summarise &&
		    !analyser->analysis->summarise(analyser->figures, summary))
			return false;
	}
	return true;
}

int profile_summarise(struct profile *profile, const struct selection *selection,
		      struct ranking ranking, struct summary *summary, struct ptsight_error *error)
{
	struct trace *trace = profile->trace;
	*summary = (struct summary){
		.modules = &trace->modules,
		.tables = &profile->tables,
		.graph = trace->graph,
		.setup = trace->setup,
		.prediction_source = profile->prediction_source,
		.ranking = ranking,
		.lacks_instructions = profile->sampling.lacks_code ||
				      (trace->facts.samples && !profile->sampling.stretches.count),
		.has_cpu_time = profile->times.has_samples,
		.has_waits = profile->times.has_waits,
		.busy_ns = profile->times.busy_ns,
		.seconds = trace->facts.has_time ? (double)(trace->facts.last_time_ns -
							    trace->facts.first_time_ns) /
							   NS_PER_SECOND
						 : -1,
		.completeness = trace->completeness,
		.crash_stack = profile->crash_stack,
	};
	for (size_t kind = 0; kind < GAP_KINDS; kind++)
		summary->gap_count += summary->gaps[kind] = trace->gaps[kind];
	TRY(profile_check(profile, error));

	AUTO(sums) struct sums sums;
	bool whole = sums_init(&sums, trace->modules.functions.count, profile->watches.all.count) &&
		     summary_copy_facts(summary, &trace->facts) && lend_figures(summary, profile);
	vector_each(watch, &profile->watches.all)
		whole = whole &&
			vector_push(&summary->watches,
				    (struct watch_summary){ watch->text, watch->sites.count });
	whole = whole && waits_make(&summary->waits, profile, selection,
				    trace->facts.has_time
					    ? trace->facts.last_time_ns - trace->facts.first_time_ns
					    : 0);
	vector_each(thread, &profile->threads)
		if (selection_has(selection, (*thread)->thread))
			whole = whole && add_thread(summary, &sums, *thread);
	whole = whole && add_folded(summary, &sums, profile, selection);
	add_omissions(summary, profile, selection);
	return whole && sums_list(&sums, summary) ? 0 : fail_no_memory(error);
}
