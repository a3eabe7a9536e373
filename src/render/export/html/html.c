// One page that needs nothing else: the files of this folder, with a profile's figures among them.
#include "render/export/html/page.h"
#include "render/export/metrics.h"

#define STYLE_MARK "/* style */"
#define DATA_MARK "/* data */"
#define SCRIPT_MARK "/* scripts */"

extern const char html_page[], html_style[], html_scripts[]; // see assets.S

static void auto_page(struct page *page)
{
	auto_roster(&page->roster);
	source_texts_fini(&page->sources);
	vector_fini(&page->escaped);
}

static void put_totals(struct page *page)
{
	const struct summary *summary = page->summary;
	bool is_sampled = summary_is_sampled(summary);
	fputs("{\"command\":", page->out);
	page_put_text(page, summary_title(summary));
	fputs(",\"timeSource\":", page->out);
	page_put_text(page, time_source(summary));
	fprintf(page->out, ",\"overheadOf\":\"%s\"", weight_words(summary->weight));
	fprintf(page->out, summary->seconds >= 0 ? ",\"seconds\":%.9f" : ",\"seconds\":null",
		summary->seconds);
	page_put_count(page, ",\"weight\":", true, summary_weight(summary));
	page_put_count(page,
		       ",\"instructions\":", knows_instructions(summary, summary->instructions),
		       summary->instructions);
	page_put_count(page, ",\"cycles\":", summary->facts.has_cycles,
		       summary->spent[SPENT_CYCLES]);
	page_put_count(page, ",\"cpuTime\":", summary_has_metric(summary, METRIC_CPU_NS),
		       summary->time.own.cpu_ns);
	page_put_count(page, ",\"waitTime\":", summary_has_metric(summary, METRIC_WAIT_NS),
		       summary->time.own.wait_ns);
	page_put_count(page, ",\"timeSamples\":", summary->has_cpu_time,
		       summary_time_samples(summary));
	page_put_count(page, ",\"isSampledTime\":", true, weight_is_sampled(summary));
	page_put_count(page, ",\"mostlyWaits\":", true, summary_mostly_waits(summary));
	page_put_count(page, ",\"mostlyIdle\":", true, waits_are_mostly_idle(&summary->waits));
	page_put_count(page, ",\"calls\":", summary_knows_calls(summary), summary->calls);
	page_put_count(page, ",\"samples\":", is_sampled, summary->samples);
	page_put_count(page, ",\"threads\":", true, summary->threads.count);
	page_put_count(page, ",\"gaps\":", true, summary->gap_count);
	page_put_count(page, ",\"lowerBounds\":", true, summary_has_lower_bounds(summary));
}

static void put_warning(void *context, const char *line)
{
	struct page *page = context;
	page_put_text(page, line);
	putc(',', page->out);
}

static void put_warnings(struct page *page)
{
	fputs(",\n\"warnings\":[", page->out);
	summary_explain_fully(page->summary, &(struct warning_sink){ put_warning, page });
	fputs("null]", page->out);
}

static void put_rows(struct page *page)
{
	const struct summary *summary = page->summary;
	bool has_totals = !summary_is_sampled(summary);
	bool has_waits = summary_has_metric(summary, METRIC_WAIT_NS) && summary->time.own.wait_ns;
	fputs(",\n\"rows\":[", page->out);
	vector_each(row, &summary->rows) {
		page_put_count(page, row == summary->rows.items ? "[" : ",[", true,
			       row_weight(summary, row));
		page_put_count(page, ",", row_knows_calls(summary, row), row->calls);
		page_put_count(page, ",", knows_instructions(summary, row->self), row->self);
		page_put_count(page, ",", has_totals, row->total);
		page_put_count(page, ",", summary->facts.has_cycles, row->self_spent[SPENT_CYCLES]);
		page_put_count(page, ",", summary->facts.has_cycles && has_totals,
			       row->total_spent[SPENT_CYCLES]);
		page_put_count(page, ",", summary->facts.has_fine_time,
			       summary_spent_ns(summary, row->self_spent));
		page_put_count(page, ",", summary->facts.has_fine_time && has_totals,
			       summary_spent_ns(summary, row->total_spent));
		page_put_count(page, ",", weight_is_sampled(summary), row->self_time.cpu_ns);
		page_put_count(page, ",", weight_is_sampled(summary), row->total_time.cpu_ns);
		page_put_count(page, ",", weight_is_sampled(summary), row->self_time.kernel_ns);
		page_put_count(page, ",", has_waits, row->total_time.wait_ns);
		page_put_count(page, ",", true, weight_is_sampled(summary) && row_has_rate(row));
		putc(']', page->out);
	}
	fputs("],\n\"edges\":[", page->out);
	vector_each(edge, &summary->edges.all)
		fprintf(page->out, "%s[%u,%u,%lu]", edge == summary->edges.all.items ? "" : ",",
			roster_number(&page->roster, edge->caller) - 1,
			roster_number(&page->roster, edge->callee) - 1, edge->count);
	putc(']', page->out);
}

static void put_names(struct page *page)
{
	fputs(",\n\"names\":[", page->out);
	vector_each(row, &page->roster.rows) {
		fputs(row == page->roster.rows.items ? "[" : ",[", page->out);
		page_put_text(page, function_name(page->summary->modules, row->function));
		putc(',', page->out);
		page_put_text(page, function_module_name(page->summary->modules, row->function));
		putc(']', page->out);
	}
	fputs("]}", page->out);
}

/** Writes the page from @at up to @mark, and returns what follows that. */
static const char *put_up_to(FILE *out, const char *at, const char *mark)
{
	const char *end = strstr(at, mark);
	fwrite(at, 1, (size_t)(end - at), out);
	return end + strlen(mark);
}

static int write_html(struct export_job *job, struct ptsight_error *error)
{
	AUTO(page) struct page page = { job->out, job->summary };
	TRY_MEMORY(roster_make(&page.roster, job->summary), error);
	const char *rest = put_up_to(page.out, html_page, STYLE_MARK);
	fputs(html_style, page.out);
	rest = put_up_to(page.out, rest, DATA_MARK);
	put_totals(&page);
	put_warnings(&page);
	put_rows(&page);
	page_put_flame(&page);
	page_put_code(&page);
	put_names(&page);
	rest = put_up_to(page.out, rest, SCRIPT_MARK);
	fputs(html_scripts, page.out);
	fputs(rest, page.out);
	return page.failed ? fail_no_memory(error) : 0;
}

static bool is_html(const char *path)
{
	const size_t up_to_policy = 128;
	return file_has_at(path, 0, html_page, up_to_policy);
}

const struct exporter html_exporter = { "html",
					.has_contexts = true,
					.has_instructions = true,
					.write = write_html,
					.takes_samples = true,
					.takes_rows = true,
					.is_at = is_html };
