// Listing what has been added up, and the difference of two summaries.
#include "result/sums.h"

void auto_sums(struct sums *sums)
{
	for (size_t i = 0; sums->watches && i < sums->watch_count; i++)
		map_fini(&sums->watches[i]);
	free(sums->watches);
	map_fini(&sums->edges);
	free(sums->rows);
}

bool sums_init(struct sums *sums, size_t functions, size_t watches)
{
	*sums = (struct sums){ .rows = calloc(functions, sizeof(*sums->rows)),
			       .row_count = functions,
			       .watches = calloc(watches + 1, sizeof(*sums->watches)),
			       .watch_count = watches };
	return sums->rows && sums->watches;
}

void sums_add_tally(struct sums *sums, uint32_t function, struct tally tally)
{
	sums->rows[function].self += tally.self;
	sums->rows[function].total += tally.total;
	sums->rows[function].self_spent += tally.self_spent;
	sums->rows[function].total_spent += tally.total_spent;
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
	vector_sort_with(&edges->all, compare_edges, modules);
	return true;
}

static bool list_processes(struct summary *summary)
{
	AUTO(map) struct map places = { 0 };
	vector_each(thread, &summary->threads) {
		struct process_summary *process =
			map_item(&places, thread->thread.pid, &summary->processes,
				 (struct process_summary){ .first = thread->thread });
		if (!process)
			return false;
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

bool sums_list_functions(const struct sums *sums, struct summary *summary)
{
	for (uint32_t id = FUNCTION_NONE + 1; id < sums->row_count; id++) {
		struct row row = sums->rows[id];
		row.function = id;
		if ((row.calls || row.total || row.branches || row.self_spent[SPENT_CYCLES] ||
		     !times_are_zero(row.total_time)) &&
		    !vector_push(&summary->rows, row))
			return false;
	}
	return summary_put_in_order(summary, &sums->edges);
}

bool sums_list(const struct sums *sums, struct summary *summary)
{
	for (size_t i = 0; i < summary->watches.count; i++) {
		struct watch_summary *watch = &summary->watches.items[i];
		map_each(caller, &sums->watches[i])
			watch->hits += caller->number;
		if (!list_edges(&watch->callers, &sums->watches[i], summary->modules))
			return false;
	}
	return sums_list_functions(sums, summary) && list_processes(summary);
}

bool summary_copy_facts(struct summary *summary, const struct trace_facts *facts)
{
	summary->facts = *facts;
	summary->facts.backend = facts->backend ? strdup(facts->backend) : NULL;
	summary->facts.command = facts->command ? strdup(facts->command) : NULL;
	return !facts->backend == !summary->facts.backend &&
	       !facts->command == !summary->facts.command;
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
		sums_add_tally(sums, row->function,
			       (struct tally){ factor * row->self, factor * row->total,
					       factor * row->self_spent,
					       factor * row->total_spent });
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
		.modules = later->modules,
		.tables = later->tables,
		.origin = later->origin,
		.setup = later->setup,
		.ranking = later->ranking,
		.shows_scripts = later->shows_scripts,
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
		.gap_count = later->gap_count - earlier->gap_count,
		.completeness = later->completeness,
	};
	for (size_t kind = 0; kind < GAP_KINDS; kind++)
		summary->gaps[kind] = later->gaps[kind] - earlier->gaps[kind];
	time_totals_add_scaled(&summary->time, &earlier->time, UINT64_MAX);

	AUTO(sums) struct sums sums;
	bool whole = sums_init(&sums, later->modules->functions.count, later->watches.count) &&
		     summary_copy_facts(summary, &later->facts);
	vector_each(watch, &later->watches)
		whole = whole && vector_push(&summary->watches,
					     (struct watch_summary){ watch->text, watch->sites });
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
	return whole && sums_list(&sums, summary) ? 0 : fail_no_memory(error);
}

void tables_fini(struct tables *tables)
{
	tree_fini(&tables->tree);
	vector_fini(&tables->tasks);
	auto_instruction_counts(&tables->instructions);
	points_fini(&tables->points);
	map_fini(&tables->stretch_runs);
	map_fini_objects(&tables->lock_names);
}

bool summary_shorten_names(const struct summary *summary)
{
	AUTO(vector) VECTOR(uint32_t) ids = { 0 };
	vector_each(row, &summary->rows)
		if (!vector_push(&ids, row->function))
			return false;
	return modules_shorten_names(summary->modules, ids.items, ids.count);
}

void summary_fini(struct summary *summary)
{
	if (summary->store) {
		modules_fini(&summary->store->modules);
		tables_fini(&summary->store->tables);
	}
	if (summary->script_tables)
		tree_fini(&summary->script_tables->tree);
	free(TAKE(summary->script_tables));
	free(TAKE(summary->store));
	free(TAKE(summary->facts.backend));
	free(TAKE(summary->facts.command));
	vector_fini(&summary->running);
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
