// The report as JSON, on one line. Scripts depend on these keys: add, and never change or remove.
#include "render/report/print.h"

#include "result/completeness_json.h"
#include "result/conditions_json.h"

static void put_number(struct json_writer *json, const char *key, bool known, double value)
{
	json_put_format(json, key, known, "%.*f", value < 1 ? 9 : 6, value);
}

static void put_instructions(struct json_writer *json, const char *key,
			     const struct summary *summary, uint64_t count)
{
	json_put_count(json, key, knows_instructions(summary, count), count);
}

/** Puts PREFIXcycles and PREFIXtime_ns. */
static void put_spent(struct json_writer *json, const char *prefix, bool known,
		      const struct summary *summary, spent_t spent)
{
	json_put_count(json, JSON_KEY(prefix, "cycles"), known && summary->facts.has_cycles,
		       spent[SPENT_CYCLES]);
	json_put_count(json, JSON_KEY(prefix, "time_ns"), known && summary->facts.has_fine_time,
		       summary_spent_ns(summary, spent));
}

static void put_times(struct json_writer *json, const struct summary *summary, struct times time)
{
	json_put_count(json, "cpu_ns", summary->has_cpu_time, time.cpu_ns);
	json_put_count(json, "kernel_ns", summary->has_cpu_time, time.kernel_ns);
	json_put_count(json, "wait_ns", summary->has_waits, time.wait_ns);
}

static void put_time_totals(struct json_writer *json, const struct summary *summary,
			    const struct time_totals *totals)
{
	put_times(json, summary, totals->own);
	json_put_count(json, "recorder_ns", summary->has_cpu_time, totals->recorder_ns);
	if (totals->unsampled_ns)
		json_put_count(json, "unsampled_ns", true, totals->unsampled_ns);
	json_put_count(json, "descheduled_ns", summary->has_waits, totals->preempted_ns);
}

void put_own_and_total_times(struct json_writer *json, const struct summary *summary,
			     struct times self, struct times total)
{
	json_put_count(json, "self_cpu_ns", summary->has_cpu_time, self.cpu_ns);
	json_put_count(json, "total_cpu_ns", summary->has_cpu_time, total.cpu_ns);
	json_put_count(json, "self_kernel_ns", summary->has_cpu_time, self.kernel_ns);
	json_put_count(json, "self_wait_ns", summary->has_waits, self.wait_ns);
	json_put_count(json, "total_wait_ns", summary->has_waits, total.wait_ns);
}

static void put_totals(struct json_writer *json, const struct summary *summary)
{
	bool is_sampled = summary_is_sampled(summary);
	json_begin_object(json, "totals");
	json_put_count(json, "threads", true, summary->threads.count);
	json_put_count(json, "calls", summary_knows_calls(summary), summary->calls);
	put_instructions(json, "instructions", summary, summary->instructions);
	put_spent(json, "", true, summary, summary->spent);
	put_time_totals(json, summary, &summary->time);
	json_put_count(json, "time_samples", summary->has_cpu_time, summary_time_samples(summary));
	json_put_count(json, "samples", is_sampled, summary->samples);
	json_put_count(json, "sampled_branches", is_sampled, summary->branches);
	put_number(json, "decoded_percent", !is_sampled,
		   100 - percent(summary->facts.skipped_bytes, summary->facts.trace_bytes));
	put_number(json, "seconds", summary->seconds >= 0, summary->seconds);
	json_put_count(json, "trace_bytes", true, summary->facts.trace_bytes);
	json_put_count(json, "gaps", true, summary->gap_count);
	json_put_flag(json, "lower_bounds", summary_has_lower_bounds(summary));
	json_end_object(json);
	json_put_text(json, "time_source", time_source(summary));
	json_put_text(json, "overhead_of", weight_key(summary->weight));
	if (summary_knows_stalls(summary) || summary->origin.mostly_waits)
		json_put_flag(json, "mostly_waiting", summary_mostly_waits(summary));
	else
		json_put_null(json, "mostly_waiting");
	json_begin_object(json, "gaps");
	for (size_t kind = 0; kind < GAP_KINDS; kind++)
		json_put_count(json, gap_key(kind), true, summary->gaps[kind]);
	json_end_object(json);
}

static void put_build_id(struct json_writer *json, const struct module *module)
{
	char text[2 * MAX_BUILD_ID_BYTES + 1];
	json_put_text(json, "build_id", module ? module_build_id(module, text) : NULL);
}

/** A function's id in a report is its rank, which does not depend on the order of decoding. */
static uint64_t id_of(const struct summary *summary, const struct row *row)
{
	return (uint64_t)(row - summary->rows.items) + 1;
}

static void put_id(struct json_writer *json, const char *key, const struct map *ids,
		   uint32_t function)
{
	json_put_count(json, key, map_find(ids, function), map_number(ids, function));
}

static void put_symbols(struct json_writer *json, const struct display *display,
			const struct summary *summary)
{
	const struct modules *modules = summary->modules;
	json_begin_list(json, "symbols");
	vector_each(row, &summary->rows) {
		if (!display_shows(display, summary->modules, row->function))
			continue;
		const struct function *function = &modules->functions.items[row->function];
		json_begin_object(json, NULL);
		json_put_text(json, "name", function_name(modules, row->function));
		json_put_text(json, "module", function_module_name(modules, row->function));
		json_put_address(json, "address", function->module, function->vaddr);
		put_build_id(json, function->module);
		json_put_count(json, "id", true, id_of(summary, row));
		json_put_count(json, "calls", row_knows_calls(summary, row), row->calls);
		put_number(json, "calls_per_second",
			   summary->seconds > 0 && !summary_is_sampled(summary),
			   summary->seconds > 0 ? (double)row->calls / summary->seconds : 0);
		put_number(json, "overhead", true, overhead(summary, row));
		put_instructions(json, "self_instructions", summary, row->self);
		json_put_count(json, "total_instructions", !summary_is_sampled(summary),
			       row->total);
		put_spent(json, "self_", true, summary, row->self_spent);
		put_spent(json, "total_", !summary_is_sampled(summary), summary, row->total_spent);
		put_own_and_total_times(json, summary, row->self_time, row->total_time);
		put_number(json, "instructions_per_ns", row_has_rate(row), row_rate(row));
		put_number(json, "ipc", row_has_ipc(row), row_ipc(row));
		if (summary_is_sampled(summary))
			json_put_count(json, "sampled_branches", true, row->branches);
		if (summary->has_call_times)
			put_call_times(json, call_times_find(&summary->call_times, row->function));
		json_end_object(json);
	}
	json_end_list(json);
}

static void put_edges(struct json_writer *json, const struct display *display,
		      const struct summary *summary, const struct map *ids)
{
	const struct modules *modules = summary->modules;
	json_begin_list(json, "edges");
	vector_each(edge, &summary->edges.all) {
		if (!display_shows(display, summary->modules, edge->caller) &&
		    !display_shows(display, summary->modules, edge->callee))
			continue;
		json_begin_object(json, NULL);
		json_put_text(json, "caller", function_name(modules, edge->caller));
		json_put_text(json, "callee", function_name(modules, edge->callee));
		json_put_text(json, "caller_module", function_module_name(modules, edge->caller));
		json_put_text(json, "callee_module", function_module_name(modules, edge->callee));
		put_id(json, "caller_id", ids, edge->caller);
		put_id(json, "callee_id", ids, edge->callee);
		json_put_count(json, "calls", true, edge->count);
		json_end_object(json);
	}
	json_end_list(json);
}

/** Puts KEY with the function's name, and KEY_id. */
static void put_function(struct json_writer *json, const char *key, const struct summary *summary,
			 const struct map *ids, uint32_t function)
{
	json_put_text(json, key, function ? function_name(summary->modules, function) : NULL);
	put_id(json, JSON_KEY(key, "_id"), ids, function);
}

static void put_locks(struct json_writer *json, const struct summary *summary,
		      const struct map *ids, const struct wait_row *row)
{
	json_begin_list(json, "locks");
	for (size_t i = 0; i < row->lock_count; i++) {
		const struct lock_row *lock = &summary->waits.locks.items[row->first_lock + i];
		json_begin_object(json, NULL);
		json_put_text(json, "name", lock->name);
		json_put_address(json, "address", true, lock->place.lock);
		json_put_count(json, "pid", true, lock->place.pid);
		json_put_count(json, "wait_ns", true, lock->ns);
		json_put_count(json, "count", true, lock->count);
		put_function(json, "released_by", summary, ids, lock->releaser);
		json_end_object(json);
	}
	json_end_list(json);
}

static void put_waits(struct json_writer *json, const struct display *display,
		      const struct summary *summary, const struct map *ids)
{
	if (!summary->has_waits) {
		json_put_null(json, "waits");
		return;
	}
	json_begin_list(json, "waits");
	vector_each(row, &summary->waits.rows) {
		if (!wait_passes_filters(display, summary, row))
			continue;
		json_begin_object(json, NULL);
		json_put_text(json, "syscall",
			      wait_cause_name(row->cause, (char[WAIT_CAUSE_BYTES]){ 0 }));
		put_function(json, "function", summary, ids, row->call.function);
		put_function(json, "callee", summary, ids, row->call.callee);
		json_put_count(json, "wait_ns", true, row->ns);
		json_put_count(json, "count", true, row->count);
		json_put_count(json, "threads", true, row->threads);
		json_put_flag(json, "idle", row->is_idle);
		put_locks(json, summary, ids, row);
		json_end_object(json);
	}
	json_end_list(json);
}

static void put_watches(struct json_writer *json, const struct summary *summary)
{
	json_begin_list(json, "watches");
	vector_each(watch, &summary->watches) {
		json_begin_object(json, NULL);
		json_put_text(json, "watch", watch->text);
		json_put_count(json, "sites", true, watch->sites);
		json_put_count(json, "hits", true, watch->hits);
		json_begin_list(json, "callers");
		vector_each(caller, &watch->callers.all) {
			json_begin_object(json, NULL);
			json_put_text(json, "name",
				      function_name(summary->modules, caller->caller));
			json_put_count(json, "hits", true, caller->count);
			json_end_object(json);
		}
		json_end_list(json);
		json_end_object(json);
	}
	json_end_list(json);
}

static void put_threads(struct json_writer *json, const struct summary *summary)
{
	bool knows_calls = summary_knows_calls(summary);
	json_begin_list(json, "threads");
	vector_each(thread, &summary->threads) {
		json_begin_object(json, NULL);
		json_put_text(json, "name", thread->thread.name);
		json_put_count(json, "pid", thread->thread.pid != NO_THREAD, thread->thread.pid);
		json_put_count(json, "tid", thread->thread.tid != NO_THREAD, thread->thread.tid);
		put_instructions(json, "instructions", summary, thread->instructions);
		json_put_count(json, "calls", knows_calls, thread->calls);
		put_spent(json, "", true, summary, thread->spent);
		put_time_totals(json, summary, &thread->time);
		json_end_object(json);
	}
	json_end_list(json);
	json_begin_list(json, "processes");
	vector_each(process, &summary->processes) {
		json_begin_object(json, NULL);
		json_put_text(json, "name", process->first.name);
		json_put_count(json, "pid", process->first.pid != NO_THREAD, process->first.pid);
		put_instructions(json, "instructions", summary, process->instructions);
		json_put_count(json, "threads", true, process->threads);
		json_put_count(json, "calls", knows_calls, process->calls);
		put_times(json, summary, process->time);
		json_end_object(json);
	}
	json_end_list(json);
}

void print_json_report(struct json_writer *json, const struct display *display,
		       const struct summary *summary)
{
	json_begin_object(json, NULL);
	json_put_count(json, "format", true, JSON_FORMAT);
	json_put_text(json, "backend", summary->facts.backend);
	json_put_text(json, "command", summary->facts.command);
	const struct completeness *completeness = &summary->completeness;
	json_put_flag(json, "children_left", completeness->omissions[OMISSION_CHILDREN_LEFT].count);
	json_put_flag(json, "snapshot", completeness->omissions[OMISSION_SNAPSHOT].count);
	completeness_put_json(json, completeness);
	if (summary->shows_scripts)
		json_put_flag(json, "script_view", true);
	conditions_put_json(json, &summary->facts.conditions);
	put_totals(json, summary);
	put_symbols(json, display, summary);
	AUTO(map) struct map ids = { 0 };
	vector_each(row, &summary->rows)
		map_count(&ids, row->function, id_of(summary, row));
	put_edges(json, display, summary, &ids);
	put_waits(json, display, summary, &ids);
	put_watches(json, summary);
	put_threads(json, summary);
}
