// The report as JSON, on one line. Scripts depend on these keys: add, and never change or remove.
#include "render/report/print.h"

#include "result/completeness_json.h"

#define MAX_KEY_BYTES 64

/** Prints the comma before any item but the first, and `{"KEY": "TEXT"`. */
static void open_item(FILE *out, bool *any, const char *key, const char *text)
{
	fputs_unlocked(*any ? ", {\"" : "{\"", out);
	fputs_unlocked(key, out);
	fputs_unlocked("\": ", out);
	text_print_json(out, text);
	*any = true;
}

/** A live view prints megabytes of these each second, which printf() would slow. */
static void put_key(FILE *out, const char *key)
{
	char text[MAX_KEY_BYTES + 8];
	char *end = stpcpy(mempcpy(stpcpy(text, ", \""), key, strnlen(key, MAX_KEY_BYTES)), "\": ");
	fwrite_unlocked(text, 1, (size_t)(end - text), out);
}

static void put_text(FILE *out, const char *key, const char *text)
{
	put_key(out, key);
	text_print_json(out, text);
}

static void put_number(FILE *out, const char *key, bool known, double value)
{
	if (known)
		fprintf(out, ", \"%s\": %.*f", key, value < 1 ? 9 : 6, value);
	else
		put_text(out, key, NULL);
}

void put_count(FILE *out, const char *key, bool known, uint64_t count)
{
	char digits[COUNT_TEXT_BYTES], *end = digits + sizeof(digits), *start = end;
	do
		*--start = (char)('0' + count % 10);
	while (count /= 10);
	put_key(out, key);
	if (known)
		fwrite_unlocked(start, 1, (size_t)(end - start), out);
	else
		fputs_unlocked("null", out);
}

static void put_instructions(FILE *out, const char *key, const struct summary *summary,
			     uint64_t count)
{
	put_count(out, key, knows_instructions(summary, count), count);
}

/** Puts PREFIXcycles and PREFIXtime_ns. */
static void put_spent(FILE *out, const char *prefix, bool known, const struct trace *trace,
		      spent_t spent)
{
	char key[32];
	snprintf(key, sizeof(key), "%scycles", prefix);
	put_count(out, key, known && trace->has_cycles, spent[SPENT_CYCLES]);
	snprintf(key, sizeof(key), "%stime_ns", prefix);
	put_count(out, key, known && trace->has_fine_time,
		  trace_ticks_ns(trace, spent[SPENT_TICKS]));
}

static void put_times(FILE *out, const struct summary *summary, struct times time)
{
	put_count(out, "cpu_ns", summary->has_cpu_time, time.cpu_ns);
	put_count(out, "kernel_ns", summary->has_cpu_time, time.kernel_ns);
	put_count(out, "wait_ns", summary->has_waits, time.wait_ns);
}

static void put_time_totals(FILE *out, const struct summary *summary,
			    const struct time_totals *totals)
{
	put_times(out, summary, totals->own);
	put_count(out, "recorder_ns", summary->has_cpu_time, totals->recorder_ns);
	if (totals->unsampled_ns)
		put_count(out, "unsampled_ns", true, totals->unsampled_ns);
	put_count(out, "descheduled_ns", summary->has_waits, totals->preempted_ns);
}

void put_own_and_total_times(FILE *out, const struct summary *summary, struct times self,
			     struct times total)
{
	put_count(out, "self_cpu_ns", summary->has_cpu_time, self.cpu_ns);
	put_count(out, "total_cpu_ns", summary->has_cpu_time, total.cpu_ns);
	put_count(out, "self_kernel_ns", summary->has_cpu_time, self.kernel_ns);
	put_count(out, "self_wait_ns", summary->has_waits, self.wait_ns);
	put_count(out, "total_wait_ns", summary->has_waits, total.wait_ns);
}

static void put_totals(FILE *out, const struct summary *summary)
{
	const struct trace *trace = summary->trace;
	bool is_sampled = summary_is_sampled(summary);
	fprintf(out, ", \"totals\": {\"threads\": %zu", summary->threads.count);
	put_count(out, "calls", summary_knows_calls(summary), summary->calls);
	put_instructions(out, "instructions", summary, summary->instructions);
	put_spent(out, "", true, trace, summary->spent);
	put_time_totals(out, summary, &summary->time);
	put_count(out, "time_samples", summary->has_cpu_time, summary_time_samples(summary));
	put_count(out, "samples", is_sampled, summary->samples);
	put_count(out, "sampled_branches", is_sampled, summary->branches);
	put_number(out, "decoded_percent", !is_sampled,
		   100 - percent(trace->skipped_bytes, trace->trace_bytes));
	put_number(out, "seconds", summary->seconds >= 0, summary->seconds);
	fprintf(out, ", \"trace_bytes\": %lu, \"gaps\": %lu, \"lower_bounds\": %s}",
		summary->trace_bytes, summary->gap_count,
		summary_has_lower_bounds(summary) ? "true" : "false");
	put_text(out, "time_source", time_source(summary));
	put_text(out, "overhead_of", weight_key(summary->weight));
	put_key(out, "mostly_waiting");
	fputs(!summary_knows_stalls(summary)  ? "null"
	      : summary_mostly_waits(summary) ? "true"
					      : "false",
	      out);
	for (size_t kind = 0; kind < GAP_KINDS; kind++)
		fprintf(out, "%s\"%s\": %lu", kind ? ", " : ", \"gaps\": {", gap_key(kind),
			summary->gaps[kind]);
	fputs("}", out);
}

static void put_build_id(FILE *out, const struct module *module)
{
	char text[2 * MAX_BUILD_ID_BYTES + 1];
	put_text(out, "build_id", module ? module_build_id(module, text) : NULL);
}

/** A function's id in a report is its rank, which does not depend on the order of decoding. */
static uint64_t id_of(const struct summary *summary, const struct row *row)
{
	return (uint64_t)(row - summary->rows.items) + 1;
}

static void put_id(FILE *out, const char *key, const struct map *ids, uint32_t function)
{
	const struct map_entry *entry = map_find(ids, function);
	put_count(out, key, entry != NULL, entry ? entry->number : 0);
}

static void put_symbols(FILE *out, const struct session *session, const struct summary *summary)
{
	const struct modules *modules = summary->modules;
	bool any = false;
	fputs(", \"symbols\": [", out);
	vector_each(row, &summary->rows) {
		if (!session_shows(session, row->function))
			continue;
		const struct function *function = &modules->functions.items[row->function];
		open_item(out, &any, "name", function_name(modules, row->function));
		put_text(out, "module", function_module_name(modules, row->function));
		if (function->module)
			fprintf(out, ", \"address\": \"0x%lx\"", function->vaddr);
		else
			put_text(out, "address", NULL);
		put_build_id(out, function->module);
		put_count(out, "id", true, id_of(summary, row));
		put_count(out, "calls", row_knows_calls(summary, row), row->calls);
		put_number(out, "calls_per_second",
			   summary->seconds > 0 && !summary_is_sampled(summary),
			   summary->seconds > 0 ? (double)row->calls / summary->seconds : 0);
		put_number(out, "overhead", true, overhead(summary, row));
		put_instructions(out, "self_instructions", summary, row->self);
		put_count(out, "total_instructions", !summary_is_sampled(summary), row->total);
		put_spent(out, "self_", true, summary->trace, row->self_spent);
		put_spent(out, "total_", !summary_is_sampled(summary), summary->trace,
			  row->total_spent);
		put_own_and_total_times(out, summary, row->self_time, row->total_time);
		put_number(out, "instructions_per_ns", row_has_rate(row), row_rate(row));
		put_number(out, "ipc", row_has_ipc(row), row_ipc(row));
		if (summary_is_sampled(summary))
			put_count(out, "sampled_branches", true, row->branches);
		if (session->profile_options.times_calls)
			put_call_times(out, call_times_find(&summary->call_times, row->function));
		fputs("}", out);
	}
	fputs("]", out);
}

static void put_edges(FILE *out, const struct session *session, const struct summary *summary,
		      const struct map *ids)
{
	const struct modules *modules = summary->modules;
	bool any = false;
	fputs(", \"edges\": [", out);
	vector_each(edge, &summary->edges.all) {
		if (!session_shows(session, edge->caller) && !session_shows(session, edge->callee))
			continue;
		open_item(out, &any, "caller", function_name(modules, edge->caller));
		put_text(out, "callee", function_name(modules, edge->callee));
		put_text(out, "caller_module", function_module_name(modules, edge->caller));
		put_text(out, "callee_module", function_module_name(modules, edge->callee));
		put_id(out, "caller_id", ids, edge->caller);
		put_id(out, "callee_id", ids, edge->callee);
		put_count(out, "calls", true, edge->count);
		putc_unlocked('}', out);
	}
	fputs("]", out);
}

/** Puts KEY with the function's name, and KEY_id. */
static void put_function(FILE *out, const char *key, const struct summary *summary,
			 const struct map *ids, uint32_t function)
{
	char id_key[MAX_KEY_BYTES];
	snprintf(id_key, sizeof(id_key), "%s_id", key);
	put_text(out, key, function ? function_name(summary->modules, function) : NULL);
	put_id(out, id_key, ids, function);
}

static void put_locks(FILE *out, const struct summary *summary, const struct map *ids,
		      const struct wait_row *row)
{
	bool any = false;
	fputs(", \"locks\": [", out);
	for (size_t i = 0; i < row->lock_count; i++) {
		const struct lock_row *lock = &summary->waits.locks.items[row->first_lock + i];
		open_item(out, &any, "name", lock->name);
		fprintf(out, ", \"address\": \"0x%lx\"", lock->place.lock);
		put_count(out, "pid", true, lock->place.pid);
		put_count(out, "wait_ns", true, lock->ns);
		put_count(out, "count", true, lock->count);
		put_function(out, "released_by", summary, ids, lock->releaser);
		fputs("}", out);
	}
	fputs("]", out);
}

static void put_waits(FILE *out, const struct session *session, const struct summary *summary,
		      const struct map *ids)
{
	bool any = false;
	fputs(summary->has_waits ? ", \"waits\": [" : ", \"waits\": null", out);
	vector_each(row, &summary->waits.rows) {
		if (!wait_passes_filters(session, row))
			continue;
		open_item(out, &any, "syscall",
			  wait_cause_name(row->cause, (char[WAIT_CAUSE_BYTES]){ 0 }));
		put_function(out, "function", summary, ids, row->call.function);
		put_function(out, "callee", summary, ids, row->call.callee);
		put_count(out, "wait_ns", true, row->ns);
		put_count(out, "count", true, row->count);
		put_count(out, "threads", true, row->threads);
		fprintf(out, ", \"idle\": %s", row->is_idle ? "true" : "false");
		put_locks(out, summary, ids, row);
		fputs("}", out);
	}
	fputs(summary->has_waits ? "]" : "", out);
}

static void put_watches(FILE *out, const struct summary *summary)
{
	bool any = false;
	fputs(", \"watches\": [", out);
	vector_each(watch, &summary->watches) {
		open_item(out, &any, "watch", watch->watch->text);
		fprintf(out, ", \"sites\": %zu, \"hits\": %lu, \"callers\": [",
			watch->watch->sites.count, watch->hits);
		bool any_caller = false;
		vector_each(caller, &watch->callers.all) {
			open_item(out, &any_caller, "name",
				  function_name(summary->modules, caller->caller));
			fprintf(out, ", \"hits\": %lu}", caller->count);
		}
		fputs("]}", out);
	}
	fputs("]", out);
}

static void put_threads(FILE *out, const struct summary *summary)
{
	bool any = false, knows_calls = summary_knows_calls(summary);
	fputs(", \"threads\": [", out);
	vector_each(thread, &summary->threads) {
		open_item(out, &any, "name", thread->thread->name);
		put_count(out, "pid", thread->thread->pid != NO_THREAD, thread->thread->pid);
		put_count(out, "tid", thread->thread->tid != NO_THREAD, thread->thread->tid);
		put_instructions(out, "instructions", summary, thread->instructions);
		put_count(out, "calls", knows_calls, thread->calls);
		put_spent(out, "", true, summary->trace, thread->spent);
		put_time_totals(out, summary, &thread->time);
		fputs("}", out);
	}
	any = false;
	fputs("], \"processes\": [", out);
	vector_each(process, &summary->processes) {
		open_item(out, &any, "name", process->first->name);
		put_count(out, "pid", process->first->pid != NO_THREAD, process->first->pid);
		put_instructions(out, "instructions", summary, process->instructions);
		put_count(out, "threads", true, process->threads);
		put_count(out, "calls", knows_calls, process->calls);
		put_times(out, summary, process->time);
		fputs("}", out);
	}
	fputs("]", out);
}

void print_json_report(FILE *out, const struct session *session, const struct summary *summary)
{
	fprintf(out, "{\"format\": %d", JSON_FORMAT);
	put_text(out, "backend", session->trace->backend);
	put_text(out, "command", session->trace->command);
	const struct completeness *completeness = &summary->completeness;
	fprintf(out, ", \"children_left\": %s, \"snapshot\": %s",
		completeness->omissions[OMISSION_CHILDREN_LEFT].count ? "true" : "false",
		completeness->omissions[OMISSION_SNAPSHOT].count ? "true" : "false");
	completeness_print_json(out, completeness);
	put_totals(out, summary);
	put_symbols(out, session, summary);
	AUTO(map) struct map ids = { 0 };
	vector_each(row, &summary->rows)
		map_count(&ids, row->function, id_of(summary, row));
	put_edges(out, session, summary, &ids);
	put_waits(out, session, summary, &ids);
	put_watches(out, summary);
	put_threads(out, summary);
}
