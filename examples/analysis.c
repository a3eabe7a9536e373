// An analysis to copy, as CONTRIBUTING.md describes: the taken branches of each function.
#include "analysis/analyses.h"
#include "render/report/print.h"

struct taken {
	struct map by_function;
};

static bool take_step(struct analyser *analyser, const struct step *step)
{
	struct taken *taken = analyser->figures;
	if (!step->count || !step_is_branch(step) || step->flags & BRANCH_NOT_TAKEN)
		return true;
	return map_count(&taken->by_function, step->place.block->function, 1);
}

static bool spill(struct analyser *analyser, struct partials *partials)
{
	const struct taken *taken = analyser->figures;
	map_each(entry, &taken->by_function) {
		struct partial partial = { { (uint32_t)entry->key }, { entry->number } };
		if (!vector_push(&partials->all, partial))
			return false;
	}
	return true;
}

static bool join(struct analyser *analyser, const struct partial *partial)
{
	struct taken *taken = analyser->figures;
	return map_count(&taken->by_function, partial->functions[0], partial->words[0]);
}

static void print_row(const struct section *section, struct json_writer *json, uint32_t function)
{
	uint64_t count =
		map_number(&((const struct taken *)section->figures)->by_function, function);
	const char *name = function_name(section->summary->modules, function);
	if (section->display->json) {
		json_begin_object(json, NULL);
		json_put_text(json, "name", name);
		json_put_count(json, "taken", true, count);
		json_end_object(json);
	} else {
		fprintf(section->out, "%13s  ", COUNT_TEXT(count));
		text_print(section->out, name); // a name may hold any bytes
		putc('\n', section->out);
	}
}

/** It goes by the summary's rows, whose order does not depend on that of decoding. */
static int print(const struct section *section, struct ptsight_error *error)
{
	(void)error;
	const struct display *display = section->display;
	struct json_writer json = json_resume(section->out);
	size_t count = 0;
	if (display->json)
		json_begin_list(&json, "taken");
	else
		fprintf(section->out, "\n%13s  Function\n", "Taken");
	vector_each(row, &section->summary->rows)
		if (display_shows(display, section->summary->modules, row->function) &&
		    (display->json || display_has_room(display, count++)))
			print_row(section, &json, row->function);
	if (display->json)
		json_end_list(&json);
	print_rest(section->out, display, count, "function");
	return 0;
}

static void fini(void *figures)
{
	map_fini(&((struct taken *)figures)->by_function);
}

const struct analysis taken_analysis = {
	.option = "--taken",
	.help = "The taken branches of each function",
	.needs = NEEDS_STEPS,
	.ranked = RANKED_FULLY,
	.size = sizeof(struct taken),
	.fini = fini,
	.step = take_step,
	.spill = spill,
	.join = join,
	.print = print,
};
