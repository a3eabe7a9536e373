// Opening the flow and the events of a trace, whichever it has, for an exporter that reads both.
#include "cli/export_timeline.h"

#include "base/text.h"
#include "cli/output.h"
#include "cli/session_options.h"
#include "session/parallel/division.h"

#define MAX_DURATION 1e18

int parse_min_duration(const char *text, struct timeline_options *options,
		       struct ptsight_error *error)
{
	static const struct {
		const char *name;
		double size;
	} units[] = { { "", 1 },     { "ns", 1 },   { "us", 1e3 },
		      { "µs", 1e3 }, { "ms", 1e6 }, { "s", 1e9 } };
	char *unit;
	double amount = strtod(text, &unit);
	for (size_t i = 0; unit != text && amount >= 0 && i < ARRAY_SIZE(units); i++) {
		double duration = amount * units[i].size;
		if (strcmp(unit + strspn(unit, " "), units[i].name) != 0 || duration > MAX_DURATION)
			continue;
		options->axis = i ? AXIS_TIME : AXIS_INSTRUCTIONS;
		options->min_duration = (uint64_t)(duration + 0.5);
		if (i || (double)options->min_duration == duration)
			return 0;
	}
	return fail(
		error, EINVAL,
		"'%s' is neither a time in ns, us, ms or s, such as 10us, nor a whole number of "
		"instructions",
		text);
}

int export_timeline(const struct exporter *exporter, struct event_input *input,
		    struct timeline_options options, const char *path, struct ptsight_error *error)
{
	struct session *session = &input->session;
	TRY(event_input_open_any(input, error));
	event_input_share_with_session(input);
	session->shares_work = true;
	struct export_job job = { input->source.name,
				  input->source.reader.backend,
				  event_time_source(input),
				  .session = session,
				  .path = path,
				  .events = catalogue_is_empty(&input->merge.catalogue)
						    ? NULL
						    : &input->merge,
				  .filter = &input->filter,
				  .timeline = options,
				  .has_flow = source_has_flow(&input->source),
				  .warnings = &stderr_warnings };

	AUTO(temp_file) struct temp_file temp = { 0 };
	TRY(output_open(&temp, path, &export_kind, &session->input, error));
	TRY(exporter->write(&job, &temp.file, error));
	TRY(output_spare_session(&temp, session, error));
	TRY(output_publish(&temp, error));
	if (job.events)
		event_input_warn(input, job.has_flow);
	say("wrote %s (%s slice%s, %s event%s); open it at ui.perfetto.dev", path,
	    COUNT_TEXT(job.slice_count), plural(job.slice_count), COUNT_TEXT(job.event_count),
	    plural(job.event_count));
	return 0;
}
