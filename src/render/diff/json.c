// The comparison as JSON, on one line. Scripts depend on these keys: add, and never change or
// remove.
#include <math.h>

#include "render/diff/view.h"
#include "result/completeness_json.h"

static const char *const verdicts[] = { "pass", "fail", "unknown" };

/** @before is all up to the value. */
static void put_text(FILE *out, const char *before, const char *text)
{
	fputs(before, out);
	text_print_json(out, text);
}

static void put_flag(FILE *out, const char *key, bool flag)
{
	fprintf(out, ", \"%s\": %s", key, flag ? "true" : "false");
}

static void put_change(FILE *out, const char *before, struct change change)
{
	double share = change_percent(change);
	fprintf(out, "%s{\"a\": %lu, \"b\": %lu, \"change\": %s%lu, \"percent\": ", before,
		change.of[BEFORE], change.of[AFTER], share < 0 ? "-" : "", change_size(change));
	if (isinf(share))
		fputs("null}", out);
	else
		fprintf(out, "%.9g}", share);
}

static void put_run(FILE *out, const char *before, const struct run_facts *run)
{
	fputs(before, out);
	put_text(out, "{\"file\": ", run->path);
	put_text(out, ", \"command\": ", run->command);
	put_text(out, ", \"backend\": ", run->backend);
	const struct completeness *completeness = &run->completeness;
	put_count(out, "gaps", true, completeness->omissions[OMISSION_GAPS].count);
	put_flag(out, "lower_bounds", run_has_lower_bounds(run));
	put_flag(out, "snapshot", completeness->omissions[OMISSION_SNAPSHOT].count);
	put_flag(out, "children_left", completeness->omissions[OMISSION_CHILDREN_LEFT].count);
	completeness_print_json(out, completeness);
	putc('}', out);
}

/** Puts the changes of PREFIXcpu_ns and PREFIXwait_ns. @times is NULL if they mean nothing. */
static void put_times(FILE *out, const struct comparison *comparison, const char *prefix,
		      const struct times *times)
{
	fprintf(out, ", \"%scpu_ns\": ", prefix);
	if (times && !comparison->lacks_cpu_time)
		put_change(out, "",
			   (struct change){ { times[BEFORE].cpu_ns, times[AFTER].cpu_ns } });
	else
		fputs("null", out);
	fprintf(out, ", \"%swait_ns\": ", prefix);
	if (times && !comparison->lacks_waits)
		put_change(out, "",
			   (struct change){ { times[BEFORE].wait_ns, times[AFTER].wait_ns } });
	else
		fputs("null", out);
}

static void put_function(FILE *out, const struct comparison *comparison,
			 const struct compared *function)
{
	const struct alias *earlier = &function->as[BEFORE];
	put_text(out, "{\"name\": ", compared_alias(function)->name);
	put_text(out, ", \"module\": ", compared_alias(function)->module);
	put_text(out, ", \"a_name\": ", earlier->name);
	put_text(out, ", \"a_module\": ", earlier->module);
	put_text(out, ", \"state\": ",
		 !earlier->name			  ? "added"
		 : !function->as[AFTER].name	  ? "removed"
		 : compared_has_changed(function) ? "changed"
						  : "same");
	put_change(out, ", \"calls\": ", function->calls);
	put_change(out, ", \"self_instructions\": ", function->self);
	if (function->lacks_total)
		fputs(", \"total_instructions\": null", out);
	else
		put_change(out, ", \"total_instructions\": ", function->total);
	put_times(out, comparison, "self_", function->self_time);
	put_times(out, comparison, "total_", function->lacks_total ? NULL : function->total_time);
	putc('}', out);
}

static void put_gate(FILE *out, const struct gate *gate)
{
	static const char *const kinds[] = { "run", "module", "total", "self" };
	put_text(out, "{\"verdict\": ", verdicts[gate->verdict]);
	put_text(out, ", \"reason\": ", gate->doubt.code ? gate->doubt.message : NULL);
	fputs(", \"checks\": [", out);
	vector_each(check, &gate->checks) {
		fputs(check > gate->checks.items ? ", " : "", out);
		put_text(out, "{\"of\": ", kinds[check->kind]);
		put_text(out, ", \"name\": ", check->name);
		put_text(out, ", \"module\": ", check->module);
		put_change(out, ", \"instructions\": ", check->instructions);
		fprintf(out, ", \"limit\": %.9g", check->limit);
		put_text(out, ", \"verdict\": ", verdicts[check->verdict]);
		putc('}', out);
	}
	fputs("]}", out);
}

void diff_print_json(FILE *out, const struct diff *diff)
{
	const struct comparison *comparison = &diff->comparison;
	fprintf(out, "{\"format\": %d", JSON_FORMAT);
	put_run(out, ", \"a\": ", &diff->runs[BEFORE]);
	put_run(out, ", \"b\": ", &diff->runs[AFTER]);
	put_change(out, ", \"totals\": {\"instructions\": ", comparison->instructions);
	put_change(out, ", \"calls\": ", comparison->calls);
	put_times(out, comparison, "", comparison->time);
	put_text(out, "}, \"ranked_by\": ", weight_key(comparison->weights[AFTER]));
	fputs(", \"symbols\": [", out);
	size_t count = 0;
	vector_each(function, &comparison->functions) {
		if (!diff_shows(diff, function))
			continue;
		fputs(count++ ? ", " : "", out);
		put_function(out, comparison, function);
	}
	fputs("], \"gate\": ", out);
	if (gate_is_set(&diff->gate))
		put_gate(out, &diff->gate);
	else
		fputs("null", out);
	fputs("}\n", out);
}
