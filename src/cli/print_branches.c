// The table of branches.
#include "cli/print.h"

#define POINT_TEXT_BYTES 4096

const char *describe_point(const struct modules *modules, const struct code_point *point,
			   char *buffer, size_t size)
{
	const struct function *function = &modules->functions.items[point->function];
	int64_t offset = (int64_t)(point->module_vaddr - function->vaddr);
	if (!function->module)
		snprintf(buffer, size, "0x%lx", point->vaddr);
	else if (!function->symbol)
		snprintf(buffer, size, "%s+0x%lx", function->module->name, point->module_vaddr);
	else
		snprintf(buffer, size, "%s%c0x%lx", function_name(modules, point->function),
			 offset < 0 ? '-' : '+', labs(offset));
	return buffer;
}

static int compare_branches(const void *one, const void *other, void *context)
{
	const struct code_point *points = ((const struct branches *)context)->points.items;
	const struct branch *a = one, *b = other;
	int order = COMPARE(b->counts.mispredicted, a->counts.mispredicted);
	order = order ? order : COMPARE(b->counts.cycles, a->counts.cycles);
	order = order ? order : COMPARE(b->counts.count, a->counts.count);
	order = order ? order : COMPARE(points[a->from].vaddr, points[b->from].vaddr);
	return order ? order : COMPARE(points[a->to].vaddr, points[b->to].vaddr);
}

static void put_branch(FILE *out, const struct study *study, const struct branch *branch)
{
	const struct branches *table = &study->profile->branches;
	const struct code_point *ends[] = { &table->points.items[branch->from],
					    &table->points.items[branch->to] };
	const struct branch_counts *counts = &branch->counts;
	fprintf(out, "{\"from\": \"0x%lx\", \"to\": \"0x%lx\"", ends[0]->vaddr, ends[1]->vaddr);
	for (int i = 0; i < 2; i++) {
		char text[POINT_TEXT_BYTES];
		fprintf(out, ", \"%s_symbol\": ", i ? "to" : "from");
		text_print_json(
			out, describe_point(&study->trace->modules, ends[i], text, sizeof(text)));
	}
	put_count(out, "taken", true, branch->is_taken ? counts->count : 0);
	put_count(out, "branch_count", true, counts->count);
	put_count(out, "predicted_count", table->has_prediction, counts->predicted);
	put_count(out, "mispredicted_count", table->has_prediction, counts->mispredicted);
	put_count(out, "abort_count", true, counts->aborts);
	put_count(out, "cycles_count", table->has_cycles, counts->cycles);
	fputs("}", out);
}

static void print_branch(FILE *out, const struct study *study, const struct branch *branch)
{
	const struct branches *table = &study->profile->branches;
	const struct branch_counts *counts = &branch->counts;
	char text[POINT_TEXT_BYTES];
	fprintf(out, "%12s  ", COUNT_TEXT(counts->count));
	if (table->has_prediction)
		fprintf(out, "%12s  %5.1f%%  ", COUNT_TEXT(counts->mispredicted),
			percent(counts->mispredicted, counts->count));
	if (table->has_cycles)
		fprintf(out, "%12s  ", COUNT_TEXT(counts->cycles));
	text_print(out, describe_point(&study->trace->modules, &table->points.items[branch->from],
				       text, sizeof(text)));
	fputs(" -> ", out);
	text_print(out, describe_point(&study->trace->modules, &table->points.items[branch->to],
				       text, sizeof(text)));
	putc('\n', out);
}

int print_branches(FILE *out, const struct study *study, struct ptsight_error *error)
{
	const struct branches *table = &study->profile->branches;
	AUTO(vector) VECTOR(struct branch) shown = { 0 };
	vector_each(branch, &table->all)
		if (study_shows(study, table->points.items[branch->from].function) &&
		    !vector_push(&shown, *branch))
			return fail_no_memory(error);
	if (shown.count)
		qsort_r(shown.items, shown.count, sizeof(struct branch), compare_branches,
			(void *)table);

	if (study->json) {
		fprintf(out, ", \"prediction_source\": %s, \"branches\": [",
			table->has_prediction ? "\"hardware\"" : "null");
		vector_each(branch, &shown) {
			fputs(branch == shown.items ? "" : ", ", out);
			put_branch(out, study, branch);
		}
		fputs("]", out);
		return 0;
	}
	fprintf(out, "\n%12s  %s%sBranch\n", "Count",
		table->has_prediction ? "Mispredicted    Rate  " : "",
		table->has_cycles ? "      Cycles  " : "");
	for (size_t i = 0; i < shown.count && (i < study->limit || !study->limit); i++)
		print_branch(out, study, &shown.items[i]);
	print_rest(out, study, shown.count, "row");
	return 0;
}
