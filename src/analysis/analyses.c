// Putting a report together from the sections of its analyses.
#include "analysis/analyses.h"

#include "render/report/print.h"

#define POINT_AT_ANALYSIS(name) &name##_analysis,
const struct analysis *const analyses[] = { ANALYSES(POINT_AT_ANALYSIS) NULL };
_Static_assert(ARRAY_SIZE(analyses) < MAX_ANALYSES, "raise MAX_ANALYSES");

int report_print(FILE *out, const struct display *display, const struct analysis_choices *choices,
		 const struct summary *summary, struct ptsight_error *error)
{
	struct section section = { out, display, summary };
	if (choices_show(choices, &folded_analysis)) // a format that has no place for anything else
		return print_folded(&section, error);
	TRY_MEMORY(!display_shortens_names(display) || summary_shorten_names(summary), error);
	if (display->json)
		print_json_report(&(struct json_writer){ out }, display, summary);
	else
		print_heading(out, summary);

	// Text names the source of predictions under the heading, and JSON before their first key.
	bool has_predictions = false;
	choices_each(choice, choices)
		has_predictions |= choice->is_shown && choice->analysis->shows_predictions;
	size_t sections = 0;
	for (const struct analysis *const *analysis = analyses; *analysis; analysis++) {
		if (!choices_show(choices, *analysis))
			continue;
		if (has_predictions && (!display->json || (*analysis)->shows_predictions)) {
			print_prediction_source(out, display, summary);
			has_predictions = false;
		}
		sections++;
		section.figures = summary->figures[choices_find(choices, *analysis) - choices->all];
		TRY((*analysis)->print(&section, error));
	}
	if (!display->json && !sections)
		print_profile(out, display, summary);
	if (!display->json)
		print_watches(out, display, summary);
	return 0;
}
