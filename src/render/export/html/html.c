// One page that needs nothing else: the files of this folder, with the figures among them.
#include "render/export/html/html.h"

#include "render/export/html/page.h"

#define STYLE_MARK "/* style */"
#define DATA_MARK "/* data */"
#define SCRIPT_MARK "/* scripts */"

extern const char html_page[], html_style[], html_scripts[]; // see assets.S

/** Writes the text from @at up to @mark, and returns what follows that. */
static const char *put_up_to(FILE *out, const char *at, const char *mark)
{
	const char *end = strstr(at, mark);
	fwrite(at, 1, (size_t)(end - at), out);
	return end + strlen(mark);
}

static void put_start(FILE *out)
{
	const char *rest = put_up_to(out, html_page, STYLE_MARK);
	fputs(html_style, out);
	put_up_to(out, rest, DATA_MARK);
	fputs("{\"runs\":[", out);
}

/** The scripts are joined into one module, so they lose their imports. */
static void put_end(FILE *out)
{
	putc('}', out);
	const char *rest =
		put_up_to(out, strstr(html_page, DATA_MARK) + strlen(DATA_MARK), SCRIPT_MARK);
	const char *script = html_scripts;
	while (strstr(script, "\nimport "))
		script = strchr(put_up_to(out, script, "\nimport "), ';') + 1;
	fputs(script, out);
	fputs(rest, out);
}

static int write_html(struct export_job *job, struct ptsight_error *error)
{
	AUTO(page) struct page page = { job->out, job->summary, job->display };
	put_start(page.out);
	page_put_run(&page);
	fputs("],\"matches\":null", page.out);
	put_end(page.out);
	return page.failed ? fail_no_memory(error) : 0;
}

char *html_figures(const struct summary *summary, const struct display *display)
{
	AUTO(free) char *text = NULL;
	size_t size;
	AUTO(page) struct page page = { open_memstream(&text, &size), summary, display };
	if (!page.out)
		return NULL;
	page_put_run(&page);
	page.failed |= ferror(page.out);
	return fclose(page.out) == 0 && !page.failed ? TAKE(text) : NULL;
}

bool html_print_diff(FILE *out, const struct diff *diff)
{
	AUTO(page) struct page page = { out };
	put_start(out);
	fprintf(out, "%s,\n%s],\n\"paths\":[", diff->runs[BEFORE].page_figures,
		diff->runs[AFTER].page_figures);
	for (int side = 0; side < SIDES; side++) {
		fputs(side ? "," : "", out);
		page_put_text(&page, diff->runs[side].path);
	}
	fputs("],\n\"matches\":[", out);
	vector_each(function, &diff->comparison.functions) {
		fputs(function == diff->comparison.functions.items ? "[" : ",[", out);
		fprintf(out, "%d", function->lacks_total);
		page_put_short_name(&page, compared_short_name(function));
		for (int side = 0; side < SIDES; side++) {
			putc(',', out);
			page_put_text(&page, function->as[side].name);
			putc(',', out);
			page_put_text(&page, function->as[side].module);
		}
		putc(']', out);
	}
	putc(']', out);
	put_end(out);
	return !page.failed;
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
					.takes_modules = true,
					.is_report = true,
					.is_at = is_html };
