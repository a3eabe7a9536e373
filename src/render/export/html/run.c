// The totals of a run, its warnings, and its tables of functions and calls.
#include "render/export/html/page.h"
#include "render/report/print.h"

static void put_metrics(struct page *page)
{
	const struct summary *summary = page->summary;
	bool has_cpu_time = summary_has_metric(summary, METRIC_CPU_NS);
	fprintf(page->out, ",\"hasMetrics\":[%d,%d,%d,%d,%d,%d,%d]",
		knows_instructions(summary, summary->instructions), has_cpu_time,
		summary_has_metric(summary, METRIC_WAIT_NS), has_cpu_time,
		summary->facts.has_cycles, summary->facts.has_fine_time,
		summary_is_sampled(summary));
}

/** Idle threads would fill a graph of wall time. */
static enum weight best_weight(const struct summary *summary)
{
	bool waits_lead = summary_mostly_waits(summary) && !waits_are_mostly_idle(&summary->waits);
	return waits_lead && !summary->ranking.measure ? WEIGHT_WALL_TIME : summary->weight;
}

static void put_totals(struct page *page)
{
	const struct summary *summary = page->summary;
	fputs("{\"command\":", page->out);
	page_put_text(page, summary_title(summary));
	fputs(",\"timeSource\":", page->out);
	page_put_text(page, time_source(summary));
	fprintf(page->out, ",\"overheadOf\":\"%s\"", weight_key(best_weight(summary)));
	fprintf(page->out, summary->seconds >= 0 ? ",\"seconds\":%.9f" : ",\"seconds\":null",
		summary->seconds);
	put_metrics(page);
	page_put_count(page, ",\"timeSamples\":", summary->has_cpu_time,
		       summary_time_samples(summary));
	page_put_count(page, ",\"sampleNs\":", true, summary_sample_ns(summary));
	page_put_count(page, ",\"mostlyWaits\":", true, summary_mostly_waits(summary));
	page_put_count(page, ",\"showsScripts\":", true, summary->shows_scripts);
	page_put_count(page, ",\"calls\":", summary_knows_calls(summary), summary->calls);
	page_put_count(page, ",\"samples\":", summary_is_sampled(summary), summary->samples);
	page_put_count(page, ",\"processes\":", true, summary->processes.count);
	page_put_count(page, ",\"threads\":", true, summary->threads.count);
	page_put_count(page, ",\"gaps\":", true, summary->gap_count);
	page_put_count(page, ",\"lowerBounds\":", true, summary_has_lower_bounds(summary));
	page_put_cost(page, ",\"total\":", summary_cost(summary));
}

static void put_warning(void *context, const char *line)
{
	struct page *page = context;
	page_put_text(page, line);
	putc(',', page->out);
}

static void put_warnings(struct page *page)
{
	const struct warning_sink warnings = { put_warning, page };
	fputs(",\n\"warnings\":[", page->out);
	summary_explain_fully(page->summary, &warnings);
	vector_each(name, &page->display->modules.all)
		send_warning(&warnings, "the table and the graph are limited to --module %s",
			     *name);
	vector_each(name, &page->display->symbols.all)
		send_warning(&warnings, "the table and the graph are limited to --symbol %s",
			     *name);
	if (page->summary->shows_scripts)
		send_warning(&warnings, "native code counts for the script's function that it ran "
					"for; --native shows it apart");
	fputs("null]", page->out);
}

static void put_rows(struct page *page)
{
	const struct summary *summary = page->summary;
	fputs(",\n\"rows\":[", page->out);
	vector_each(row, &summary->rows) {
		page_put_count(page, row == summary->rows.items ? "[" : ",[", true,
			       (uint64_t)(row - summary->rows.items));
		page_put_count(page, ",", row_knows_calls(summary, row), row->calls);
		page_put_cost(page, ",", row_cost(row));
		page_put_cost(page, ",", row_total_cost(row));
		putc(']', page->out);
	}
	fputs("],\n\"edges\":[", page->out);
	vector_each(edge, &summary->edges.all)
		fprintf(page->out, "%s[%u,%u,%lu,[]]", edge == summary->edges.all.items ? "" : ",",
			roster_number(&page->roster, edge->caller) - 1,
			roster_number(&page->roster, edge->callee) - 1, edge->count);
	putc(']', page->out);
}

static void put_functions(struct page *page)
{
	const struct modules *modules = page->summary->modules;
	fputs(",\n\"functions\":[", page->out);
	vector_each(row, &page->roster.rows) {
		const struct function *function = &modules->functions.items[row->function];
		fputs(row == page->roster.rows.items ? "[" : ",[", page->out);
		page_put_text(page, function_name(modules, row->function));
		putc(',', page->out);
		page_put_text(page, function->is_task
					    ? NULL
					    : function_module_name(modules, row->function));
		page_put_short_name(page, function_short_name(modules, row->function));
		fprintf(page->out, ",\"%lx\",%d]", function->vaddr,
			display_shows(page->display, modules, row->function));
	}
	fputs("]}", page->out);
}

void page_put_run(struct page *page)
{
	if (!roster_make(&page->roster, page->summary) || !summary_shorten_names(page->summary)) {
		page->failed = true;
		return;
	}
	put_totals(page);
	put_warnings(page);
	put_rows(page);
	page_put_flame(page);
	page_put_code(page);
	put_functions(page);
}
