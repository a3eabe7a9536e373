// The comparison as JSON, on one line. Scripts depend on these keys: add, and never change or
// remove.
#include <math.h>

#include "render/diff/view.h"
#include "result/conditions_json.h"

static const char *const verdicts[] = { "pass", "fail", "unknown" };

/** Puts null unless the change @is_known. */
static void put_change(struct json_writer *json, const char *key, bool is_known,
		       struct change change)
{
	if (!is_known) {
		json_put_null(json, key);
		return;
	}
	double share = change_percent(change);
	json_begin_object(json, key);
	json_put_count(json, "a", true, change.of[BEFORE]);
	json_put_count(json, "b", true, change.of[AFTER]);
	json_put_format(json, "change", true, "%s%lu", share < 0 ? "-" : "", change_size(change));
	json_put_format(json, "percent", !isinf(share), "%.9g", share);
	json_end_object(json);
}

static void put_run(struct json_writer *json, const char *key, const struct run_facts *run)
{
	json_begin_object(json, key);
	json_put_text(json, "file", run->path);
	json_put_text(json, "command", run->command);
	json_put_text(json, "backend", run->backend);
	const struct completeness *completeness = &run->completeness;
	json_put_count(json, "gaps", true, completeness->omissions[OMISSION_GAPS].count);
	json_put_flag(json, "lower_bounds", run_has_lower_bounds(run));
	json_put_flag(json, "snapshot", completeness->omissions[OMISSION_SNAPSHOT].count);
	json_put_flag(json, "children_left", completeness->omissions[OMISSION_CHILDREN_LEFT].count);
	completeness_put_json(json, completeness);
	conditions_put_json(json, &run->conditions);
	json_end_object(json);
}

/** Puts the changes of PREFIXcpu_ns and PREFIXwait_ns, which are null unless they @are_known. */
static void put_times(struct json_writer *json, const struct comparison *comparison,
		      const char *prefix, bool are_known, const struct times *times)
{
	put_change(json, JSON_KEY(prefix, "cpu_ns"), are_known && !comparison->lacks_cpu_time,
		   (struct change){ { times[BEFORE].cpu_ns, times[AFTER].cpu_ns } });
	put_change(json, JSON_KEY(prefix, "wait_ns"), are_known && !comparison->lacks_waits,
		   (struct change){ { times[BEFORE].wait_ns, times[AFTER].wait_ns } });
}

static void put_function(struct json_writer *json, const struct comparison *comparison,
			 const struct compared *function)
{
	const struct alias *earlier = &function->as[BEFORE];
	json_begin_object(json, NULL);
	json_put_text(json, "name", compared_alias(function)->name);
	json_put_text(json, "module", compared_alias(function)->module);
	json_put_text(json, "a_name", earlier->name);
	json_put_text(json, "a_module", earlier->module);
	json_put_text(json, "state",
		      !earlier->name		       ? "added"
		      : !function->as[AFTER].name      ? "removed"
		      : compared_has_changed(function) ? "changed"
						       : "same");
	put_change(json, "calls", true, function->calls);
	put_change(json, "self_instructions", true, function->self);
	put_change(json, "total_instructions", !function->lacks_total, function->total);
	put_times(json, comparison, "self_", true, function->self_time);
	put_times(json, comparison, "total_", !function->lacks_total, function->total_time);
	json_end_object(json);
}

static void put_gate(struct json_writer *json, const struct gate *gate)
{
	static const char *const kinds[] = { "run", "module", "total", "self" };
	json_begin_object(json, "gate");
	json_put_text(json, "verdict", verdicts[gate->verdict]);
	json_put_text(json, "reason", gate->doubt.code ? gate->doubt.message : NULL);
	json_begin_list(json, "checks");
	vector_each(check, &gate->checks) {
		json_begin_object(json, NULL);
		json_put_text(json, "of", kinds[check->kind]);
		json_put_text(json, "name", check->name);
		json_put_text(json, "module", check->module);
		put_change(json, "instructions", true, check->instructions);
		json_put_format(json, "limit", true, "%.9g", check->limit);
		json_put_text(json, "verdict", verdicts[check->verdict]);
		json_end_object(json);
	}
	json_end_list(json);
	json_end_object(json);
}

void diff_print_json(FILE *out, const struct diff *diff)
{
	const struct comparison *comparison = &diff->comparison;
	struct json_writer *json = &(struct json_writer){ out };
	json_begin_object(json, NULL);
	json_put_count(json, "format", true, JSON_FORMAT);
	put_run(json, "a", &diff->runs[BEFORE]);
	put_run(json, "b", &diff->runs[AFTER]);
	json_begin_object(json, "totals");
	put_change(json, "instructions", true, comparison->instructions);
	put_change(json, "calls", true, comparison->calls);
	put_times(json, comparison, "", true, comparison->time);
	json_end_object(json);
	json_put_text(json, "ranked_by", weight_key(comparison->weights[AFTER]));
	json_begin_list(json, "symbols");
	vector_each(function, &comparison->functions)
		if (diff_shows(diff, function))
			put_function(json, comparison, function);
	json_end_list(json);
	if (gate_is_set(&diff->gate))
		put_gate(json, &diff->gate);
	else
		json_put_null(json, "gate");
	json_end_document(json);
}
