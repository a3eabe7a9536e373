// Adding up threads' counts into rows and edges.
#include "result/summary.h"

/** Sums in the making. Subtracting wraps around, and comes out right in the end. */
struct sums {
	struct row *rows; // by function
	size_t row_count;
	struct map edges;
	struct map *watches; // from callers to hits
	size_t watch_count;
};

static void auto_sums(struct sums *sums)
{
	for (size_t i = 0; sums->watches && i < sums->watch_count; i++)
		map_fini(&sums->watches[i]);
	free(sums->watches);
	map_fini(&sums->edges);
	free(sums->rows);
}

static bool sums_init(struct sums *sums, size_t functions, size_t watches)
{
	*sums = (struct sums){ .rows = calloc(functions, sizeof(*sums->rows)),
			       .row_count = functions,
			       .watches = calloc(watches + 1, sizeof(*sums->watches)),
			       .watch_count = watches };
	return sums->rows && sums->watches;
}

static void add_tally(struct sums *sums, uint32_t function, struct tally tally)
{
	sums->rows[function].self += tally.self;
	sums->rows[function].total += tally.total;
	sums->rows[function].self_spent += tally.self_spent;
	sums->rows[function].total_spent += tally.total_spent;
}

static bool add_tallies(struct sums *sums, const struct thread_profile *thread)
{
	vector_each(final, &thread->final_tallies)
		add_tally(sums, final->function, final->tally);
	size_t count = thread->counts.tallies.count;
	if (!count)
		return true;

	AUTO(free) struct tally *tallies = malloc(count * sizeof(*tallies));
	if (!tallies)
		return false;
	memcpy(tallies, thread->counts.tallies.items, count * sizeof(*tallies));
	stack_settle(&thread->counts.stack, tallies);
	for (uint32_t id = 0; id < MIN(count, sums->row_count); id++)
		add_tally(sums, id, tallies[id]);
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

static bool add_thread(struct summary *summary, struct sums *sums,
		       const struct thread_profile *thread)
{
	const struct profile *profile = thread->profile;
	const struct counts *counts = &thread->counts;
	struct thread_summary own = { thread->thread, counts->stack.now,
				      .spent = counts->stack.spent, .time = thread->time.totals };
	AUTO(map) struct map fast_edges = { 0 };
	if (!add_tallies(sums, thread) || !add_edges(sums, &counts->stack.edges, &own.calls) ||
	    !counts_add_fast_edges(counts, profile->trace->graph, &fast_edges) ||
	    !add_edges(sums, &fast_edges, &own.calls) ||
	    !add_hits(sums, &profile->watches, &counts->watch_hits))
		return false;

	summary->instructions += own.instructions;
	summary->calls += own.calls;
	summary->spent += own.spent;
	add_times(sums, &thread->time.stack);
	time_totals_add_scaled(&summary->time, &own.time, 1);
	map_each(entry, &thread->sampled_branches) {
		sums->rows[entry->key].branches += entry->number;
		own.branches += entry->number;
	}
	summary->branches += own.branches;
	summary->samples += thread->samples;
	completeness_add(&summary->completeness, OMISSION_SPINS, thread->spins, NULL);
	for (size_t kind = 0; kind < GAP_KINDS; kind++) {
		summary->gaps[kind] += thread->gaps[kind];
		summary->gap_count += thread->gaps[kind];
	}
	return vector_push(&summary->threads, own);
}

static int compare_edges(const void *one, const void *other, void *modules)
{
	const struct edge *a = one, *b = other;
	if (a->count != b->count)
		return COMPARE(b->count, a->count);
	return a->caller != b->caller ? compare_functions(modules, a->caller, b->caller)
				      : compare_functions(modules, a->callee, b->callee);
}

static bool list_edges(struct edges *edges, const struct map *counts, const struct modules *modules)
{
	map_each(entry, counts)
		if (entry->number &&
		    !vector_push(&edges->all, (struct edge){ (uint32_t)(entry->key >> 32),
							     (uint32_t)entry->key, entry->number }))
			return false;
	if (edges->all.count)
		qsort_r(edges->all.items, edges->all.count, sizeof(struct edge), compare_edges,
			(void *)modules);
	return true;
}

static bool list_processes(struct summary *summary)
{
	AUTO(map) struct map places = { 0 };
	vector_each(thread, &summary->threads) {
		uint32_t pid = thread->thread->pid;
		if (!map_find(&places, pid) &&
		    (!map_count(&places, pid, summary->processes.count) ||
		     !vector_push(&summary->processes,
				  (struct process_summary){ .first = thread->thread })))
			return false;
		struct process_summary *process =
			&summary->processes.items[map_find(&places, pid)->number];
		process->instructions += thread->instructions;
		process->calls += thread->calls;
		times_add(&process->time, thread->time.own);
		process->threads++;
	}
	return true;
}

bool summary_put_in_order(struct summary *summary, const struct map *edges)
{
	summary_rank(summary, summary->ranking);
	return list_edges(&summary->edges, edges, summary->modules);
}

/** Fills the lists of @summary, whose watches are there without their figures. */
static bool list_sums(struct summary *summary, const struct sums *sums)
{
	for (uint32_t id = FUNCTION_NONE + 1; id < sums->row_count; id++) {
		struct row row = sums->rows[id];
		row.function = id;
		if ((row.calls || row.total || row.branches || row.self_spent[SPENT_CYCLES] ||
		     !times_are_zero(row.total_time)) &&
		    !vector_push(&summary->rows, row))
			return false;
	}
	for (size_t i = 0; i < summary->watches.count; i++) {
		struct watch_summary *watch = &summary->watches.items[i];
		map_each(caller, &sums->watches[i])
			watch->hits += caller->number;
		if (!list_edges(&watch->callers, &sums->watches[i], summary->modules))
			return false;
	}
	return summary_put_in_order(summary, &sums->edges) && list_processes(summary);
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

int summary_make(struct summary *summary, const struct profile *profile,
		 const struct selection *selection, struct ptsight_error *error)
{
	const struct trace *trace = profile->trace;
	*summary = (struct summary){
		.trace = trace,
		.modules = &trace->modules,
		.ranking = profile->options.ranking,
		.lacks_instructions = profile->lacks_sampled_code ||
				      (trace->facts.samples && !profile->stretches.count),
		.has_cpu_time = profile->times.has_samples,
		.has_waits = profile->times.has_waits,
		.busy_ns = profile->times.busy_ns,
		.seconds = trace->facts.has_time ? (double)(trace->facts.last_time_ns -
							    trace->facts.first_time_ns) /
							   NS_PER_SECOND
						 : -1,
		.trace_bytes = trace->facts.trace_bytes,
		.completeness = trace->completeness,
		.crash_stack = profile->crash_stack,
	};
	for (size_t kind = 0; kind < GAP_KINDS; kind++)
		summary->gap_count += summary->gaps[kind] = trace->gaps[kind];
	TRY(profile_check(profile, error));

	AUTO(sums) struct sums sums;
	bool whole = sums_init(&sums, trace->modules.functions.count, profile->watches.all.count);
	vector_each(watch, &profile->watches.all)
		whole = whole &&
			vector_push(&summary->watches, (struct watch_summary){ .watch = watch });
	whole = whole && waits_make(&summary->waits, profile, selection,
				    trace->facts.has_time
					    ? trace->facts.last_time_ns - trace->facts.first_time_ns
					    : 0);
	whole = whole && durations_list(&profile->durations, &summary->call_times);
	vector_each(thread, &profile->threads)
		if (selection_has(selection, (*thread)->thread))
			whole = whole && add_thread(summary, &sums, *thread);
	add_omissions(summary, profile, selection);
	return whole && list_sums(summary, &sums) ? 0 : fail_no_memory(error);
}

static bool add_edge_list(struct map *counts, const struct edges *edges, uint64_t factor)
{
	vector_each(edge, &edges->all)
		if (!map_count(counts, key_of_pair(edge->caller, edge->callee),
			       factor * edge->count))
			return false;
	return true;
}

static bool add_summary(struct sums *sums, const struct summary *summary, uint64_t factor)
{
	vector_each(row, &summary->rows) {
		sums->rows[row->function].calls += factor * row->calls;
		sums->rows[row->function].branches += factor * row->branches;
		times_add_scaled(&sums->rows[row->function].self_time, row->self_time, factor);
		times_add_scaled(&sums->rows[row->function].total_time, row->total_time, factor);
		add_tally(sums, row->function,
			  (struct tally){ factor * row->self, factor * row->total,
					  factor * row->self_spent, factor * row->total_spent });
	}
	for (size_t i = 0; i < summary->watches.count; i++)
		if (!add_edge_list(&sums->watches[i], &summary->watches.items[i].callers, factor))
			return false;
	return add_edge_list(&sums->edges, &summary->edges, factor);
}

int summary_between(struct summary *summary, const struct summary *earlier,
		    const struct summary *later, struct ptsight_error *error)
{
	*summary = (struct summary){
		.trace = later->trace,
		.modules = later->modules,
		.ranking = later->ranking,
		.lacks_instructions = later->lacks_instructions,
		.has_cpu_time = later->has_cpu_time,
		.has_waits = later->has_waits,
		.time = later->time,
		.busy_ns = later->busy_ns - earlier->busy_ns,
		.spent = later->spent - earlier->spent,
		.samples = later->samples - earlier->samples,
		.branches = later->branches - earlier->branches,
		.instructions = later->instructions - earlier->instructions,
		.calls = later->calls - earlier->calls,
		.seconds = later->seconds - MAX(earlier->seconds, 0),
		.trace_bytes = later->trace_bytes - earlier->trace_bytes,
		.gap_count = later->gap_count - earlier->gap_count,
		.completeness = later->completeness,
	};
	for (size_t kind = 0; kind < GAP_KINDS; kind++)
		summary->gaps[kind] = later->gaps[kind] - earlier->gaps[kind];
	time_totals_add_scaled(&summary->time, &earlier->time, UINT64_MAX);

	AUTO(sums) struct sums sums;
	bool whole = sums_init(&sums, later->modules->functions.count, later->watches.count);
	vector_each(watch, &later->watches)
		whole = whole && vector_push(&summary->watches,
					     (struct watch_summary){ .watch = watch->watch });
	for (size_t i = 0; i < later->threads.count; i++) {
		struct thread_summary thread = later->threads.items[i];
		if (i < earlier->threads.count) {
			thread.instructions -= earlier->threads.items[i].instructions;
			thread.calls -= earlier->threads.items[i].calls;
			thread.branches -= earlier->threads.items[i].branches;
			thread.spent -= earlier->threads.items[i].spent;
			time_totals_add_scaled(&thread.time, &earlier->threads.items[i].time,
					       UINT64_MAX);
		}
		whole = whole && vector_push(&summary->threads, thread);
	}
	whole = whole && add_summary(&sums, later, 1) && add_summary(&sums, earlier, UINT64_MAX) &&
		waits_between(&summary->waits, &earlier->waits, &later->waits, later->modules);
	return whole && list_sums(summary, &sums) ? 0 : fail_no_memory(error);
}

void summary_fini(struct summary *summary)
{
	vector_each(watch, &summary->watches)
		vector_fini(&watch->callers.all);
	vector_fini(&summary->watches);
	vector_fini(&summary->threads);
	vector_fini(&summary->processes);
	vector_fini(&summary->edges.all);
	vector_fini(&summary->call_times.all);
	waits_fini(&summary->waits);
	vector_fini(&summary->rows);
}
