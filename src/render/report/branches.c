// The table of branches.
#include "base/io.h"

#include "render/report/print.h"
#include "symbol/demangle.h"
#include "symbol/lines.h"
#include "symbol/lookup.h"

#define POINT_TEXT_BYTES 4096

const char *describe_point(const struct modules *modules, const struct code_point *point,
			   char *buffer, size_t size)
{
	const struct function *function = &modules->functions.items[point->function];
	int64_t offset = (int64_t)(point->module_vaddr - function->vaddr);
	const char *target =
		function->is_stub ? module_plt_name(function->module, point->module_vaddr) : NULL;
	AUTO(free) char *plain = target ? demangle(target) : NULL;
	if (plain)
		snprintf(buffer, size, "%s@plt", plain);
	else if (!function->module)
		snprintf(buffer, size, "0x%lx", point->vaddr);
	else if (!function->symbol)
		snprintf(buffer, size, "%s+0x%lx", function->module->name, point->module_vaddr);
	else
		snprintf(buffer, size, "%s%c0x%lx", function_short_name(modules, point->function),
			 offset < 0 ? '-' : '+', labs(offset));
	return buffer;
}

bool describe_source_line(struct modules *modules, const struct code_point *point, char *buffer,
			  size_t size)
{
	struct lines *lines = function_lines(modules, point->function);
	struct source_frame frames[MAX_INLINE_DEPTH];
	if (!lines || !lines_frames(lines, point->module_vaddr, frames) || !frames->file)
		return false;
	snprintf(buffer, size, "%s:%u", path_basename(frames->file), frames->line);
	return true;
}

void print_prediction_source(FILE *out, const struct display *display,
			     const struct summary *summary)
{
	static const char *const names[] = { NULL, "hardware", "simulated", "modelled" };
	static const char *const lines[] = {
		"The trace has no predictions; --predict models them.",
		"Predictions are the hardware's.",
		"Predictions are simulated.",
		"Predictions are modelled, by a TAGE predictor; a real CPU's will differ.",
	};
	enum prediction_source source = summary->prediction_source;
	struct json_writer json = json_resume(out);
	if (display->json)
		json_put_text(&json, "prediction_source", names[source]);
	else
		fprintf(out, "%s\n",
			source || summary->setup.has_pt ? lines[source]
							: "The samples have no predictions.");
}

void put_branch_counts(struct json_writer *json, const struct summary *summary, const char *prefix,
		       const struct branch_counts *counts)
{
	bool predicts = summary->prediction_source != PREDICTION_NONE;
	json_put_count(json, JSON_KEY(prefix, "branch_count"), true, counts->count);
	json_put_count(json, JSON_KEY(prefix, "predicted_count"), predicts, counts->predicted);
	json_put_count(json, JSON_KEY(prefix, "mispredicted_count"), predicts,
		       counts->mispredicted);
	json_put_count(json, JSON_KEY(prefix, "abort_count"), true, counts->aborts);
	json_put_count(json, JSON_KEY(prefix, "cycles_count"), summary->facts.has_cycles,
		       counts->cycles);
}

/** A row: in JSON one way of a branch in one process; in text all of a branch to one target. */
struct branch_row {
	const struct code_point *from, *to;
	uint64_t taken;
	struct branch_counts counts;
};

struct branch_rows {
	VECTOR(struct branch_row) all;
};

static int compare_rows(const void *one, const void *other, void *context)
{
	enum branch_order by = *(const enum branch_order *)context;
	const struct branch_row *a = one, *b = other;
	int order =
		by == BY_MISPREDICTS ? COMPARE(b->counts.mispredicted, a->counts.mispredicted) : 0;
	order = order || by == BY_COUNT ? order : COMPARE(b->counts.cycles, a->counts.cycles);
	return order ?: COMPARE(b->counts.count, a->counts.count) ?: COMPARE(a->from->vaddr, b->from->vaddr) ?: COMPARE(a->to->vaddr, b->to->vaddr);
}

static bool list_rows(const struct display *display, const struct summary *summary,
		      struct branch_rows *rows)
{
	const struct branches *table = summary->branch_table;
	const uint32_t *sites = summary->tables->points.sites.items;
	const struct code_point *points = summary->tables->points.all.items;
	AUTO(map) struct map places = { 0 }, two_way = { 0 };
	vector_each(branch, &table->all)
		if (!branch->is_taken && !map_ensure(&two_way, sites[branch->from]))
			return false;
	vector_each(branch, &table->all) {
		const struct code_point *from = &points[branch->from], *to = &points[branch->to];
		if (!display_shows(display, summary->modules, from->function))
			continue;
		uint32_t target = map_find(&two_way, sites[branch->from]) && !branch->counts.aborts
					  ? NO_POINT
					  : sites[branch->to];
		struct branch_row *row = map_item(
			&places,
			display->json ? rows->all.count : key_of_pair(sites[branch->from], target),
			&rows->all, (struct branch_row){ from, to });
		if (!row)
			return false;
		row->to = branch->is_taken ? to : row->to;
		row->taken += branch->is_taken ? branch->counts.count : 0;
		branch_counts_merge(&row->counts, &branch->counts);
	}
	return true;
}

static void put_row(struct json_writer *json, const struct summary *summary,
		    const struct branch_row *row)
{
	struct modules *modules = summary->modules;
	char text[POINT_TEXT_BYTES];
	json_begin_object(json, NULL);
	json_put_address(json, "from", true, row->from->vaddr);
	json_put_address(json, "to", true, row->to->vaddr);
	json_put_text(json, "from_symbol", describe_point(modules, row->from, text, sizeof(text)));
	json_put_text(json, "to_symbol", describe_point(modules, row->to, text, sizeof(text)));
	json_put_count(json, "taken", true, row->taken);
	put_branch_counts(json, summary, "", &row->counts);
	json_end_object(json);
}

static void print_row(FILE *out, const struct summary *summary, const struct branch_row *row)
{
	struct modules *modules = summary->modules;
	const struct branch_counts *counts = &row->counts;
	char text[POINT_TEXT_BYTES];
	fprintf(out, "%13s  ", COUNT_TEXT(counts->count));
	if (summary->setup.has_pt)
		fprintf(out, "%5.1f%%  ", percent(row->taken, counts->count));
	if (summary->prediction_source)
		fprintf(out, "%12s  %5.1f%%  ", COUNT_TEXT(counts->mispredicted),
			percent(counts->mispredicted, counts->count));
	if (summary->facts.has_cycles)
		fprintf(out, "%13s  ", COUNT_TEXT(counts->cycles));
	char to[POINT_TEXT_BYTES], line[POINT_TEXT_BYTES];
	bool has_line = describe_source_line(modules, row->from, line, sizeof(line));
	print_line(out, "%s -> %s%s%s", describe_point(modules, row->from, text, sizeof(text)),
		   describe_point(modules, row->to, to, sizeof(to)), has_line ? "  " : "",
		   has_line ? line : "");
}

int print_branches(const struct section *section, struct ptsight_error *error)
{
	FILE *out = section->out;
	const struct display *display = section->display;
	const struct summary *summary = section->summary;
	AUTO(vector) struct branch_rows rows = { 0 };
	TRY_MEMORY(list_rows(display, summary, &rows), error);
	vector_sort_with(&rows.all, compare_rows, &display->branch_order);

	if (display->json) {
		struct json_writer json = json_resume(out);
		json_begin_list(&json, "branches");
		vector_each(row, &rows.all)
			put_row(&json, summary, row);
		json_end_list(&json);
		return 0;
	}
	fprintf(out, "\n%13s  %s%s%sBranch\n", "Count", summary->setup.has_pt ? " Taken  " : "",
		summary->prediction_source ? "Mispredicted    Rate  " : "",
		summary->facts.has_cycles ? "       Cycles  " : "");
	for (size_t i = 0; i < rows.all.count && display_has_room(display, i); i++)
		print_row(out, summary, &rows.all.items[i]);
	print_rest(out, display, rows.all.count, "row");
	return 0;
}
