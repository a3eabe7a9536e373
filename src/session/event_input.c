// Opening the trace of events, and warning of what it lacks.
#include "session/event_input.h"

#include "base/text.h"
#include "session/process_names.h"

#define HOW_TO_GET_EVENTS                                                                        \
	"put PTSIGHT_POINT(name) from <ptsight/tracepoint.h> into the program, and run it with " \
	"ptsight record --backend events"

static int check_content(const struct event_input *input, struct ptsight_error *error)
{
	const struct catalogue *catalogue = &input->merge.catalogue;
	const struct source *source = &input->source;
	if (catalogue_is_empty(catalogue)) {
		if (source->reader.file.is_own &&
		    (!catalogue->has_end || catalogue->damaged_places))
			return fail(error, ENODATA,
				    "%s is cut or damaged, and the rest has no tracepoint events; "
				    "record again",
				    source->name);
		if (catalogue->wants_syscalls)
			return fail(
				error, ENODATA,
				"%s has no system calls; record with --backend soft, and without "
				"--no-syscalls",
				source->name);
		if (catalogue->syscalls)
			return fail(
				error, ENODATA,
				"%s has no tracepoint events; add --syscalls for its system calls, "
				"record with --args FUNCTION, or " HOW_TO_GET_EVENTS,
				source->name);
		return fail(error, ENODATA, "%s has no tracepoint events%s; " HOW_TO_GET_EVENTS,
			    source->name, source->reader.file.is_own ? "" : " of ptsight's");
	}
	if (input->filter.cpus.count && !catalogue->has_cpus)
		return fail(error, ENODATA,
			    "the events of %s do not name their CPUs; choose threads with --tid",
			    source->name);
	return 0;
}

int event_merge_open_input(struct input_options *options, struct modules *modules,
			   struct source *source, struct event_merge *merge,
			   struct ptsight_error *error)
{
	TRY_MEMORY(modules_init(modules, options->symfs), error);
	options->source.must_seek = true;
	TRY(source_open(source, &options->source, modules, error));
	source_share_pack(source, &options->source);
	return source->reader.file.is_own ? event_merge_open(merge, &source->reader, error) : 0;
}

static int open_input(struct event_input *input, bool flow_will_do, struct ptsight_error *error)
{
	struct input_options *options = &input->session.input;
	struct source *source = &input->source;
	input_use_default(options);
	TRY(session_find_named(&input->session, error));
	TRY(selection_check_names(&input->session.selection, error));
	TRY(event_merge_open_input(options, &input->modules, source, &input->merge, error));
	if (source->kind == FROM_RAW &&
	    !packet_find_psb(input_bytes(&source->input), input_available(&source->input)))
		return source_fail_no_trace(source, error);
	if (flow_will_do && source_has_flow(source) && catalogue_is_empty(&input->merge.catalogue))
		return 0;
	TRY(check_content(input, error));
	input->filter.threads = &input->session.selection;
	input->filter.window = input->session.window;
	return event_filter_prepare(&input->filter, &input->merge.catalogue, error);
}

int event_input_open(struct event_input *input, struct ptsight_error *error)
{
	return open_input(input, false, error);
}

int event_input_open_any(struct event_input *input, struct ptsight_error *error)
{
	return open_input(input, event_filter_passes_all(&input->filter), error);
}

void event_input_share_with_session(struct event_input *input)
{
	struct input_options *options = &input->session.input;
	if (!input_is_stored(options) && input->source.input.fd >= 0)
		input_use_copy(options, input->source.input.fd, input->source.name);
}

const char *event_time_source(const struct event_input *input)
{
	return backend_time_source(input->source.reader.backend);
}

static void warn_of_losses(const struct warning_sink *warnings, const struct catalogue *catalogue)
{
	static const char *const reasons[PTSIGHT_LOSSES + 1] = {
		"too large (shorten strings and arrays to 4,064 bytes in all)",
		"nested too deep in signal handlers or interrupts",
		"without room in the recorder's memory",
		"in a payload file of gem5's that was cut or missing",
		"for a cause that this ptsight does not know",
	};
	char causes[512] = "";
	for (size_t i = 0; i < ARRAY_SIZE(reasons); i++)
		if (catalogue->lost_by_cause[i])
			snprintf(causes + strlen(causes), sizeof(causes) - strlen(causes),
				 "%s%s %s", *causes ? "; " : "",
				 COUNT_TEXT(catalogue->lost_by_cause[i]), reasons[i]);
	if (*causes)
		send_warning(warnings, "%s event%s lost: %s", COUNT_TEXT(catalogue->lost),
			     catalogue->lost == 1 ? " was" : "s were", causes);
}

static void warn_of_id(const struct warning_sink *warnings, const struct catalogue *catalogue,
		       uint32_t id, uint64_t count)
{
	const struct definition *definition = map_get(&catalogue->definitions_by_id, id);
	char start[80];
	snprintf(start, sizeof(start), "unknown event id 0x%08x, in %s event%s", id,
		 COUNT_TEXT(count), plural(count));
	if (!definition)
		send_warning(warnings,
			     "%s: the trace lacks its definition, so it is damaged or was imported "
			     "without "
			     "one of its binaries",
			     start);
	else if (definition->flaw)
		send_warning(
			warnings,
			"%s: its definition '%.300s' cannot be read, as %s; try a newer ptsight",
			start, definition->text, definition->flaw);
	else
		send_warning(warnings,
			     "%s: both '%.300s' and '%.300s' have it; rename or move one of them",
			     start, definition->text, definition->rival);
}

static void warn_of_troubles(const struct warning_sink *warnings, const struct event_merge *merge)
{
	const struct event_troubles *troubles = &merge->troubles;
	uint64_t unnamed = troubles->unknown;
	map_each(entry, &troubles->unknown_by_id) {
		warn_of_id(warnings, &merge->catalogue, (uint32_t)entry->key, entry->number);
		unnamed -= entry->number;
	}
	if (unnamed)
		send_warning(warnings, "further unknown ids are in %s event%s", COUNT_TEXT(unnamed),
			     plural(unnamed));
	map_each(entry, &troubles->damaged_by_id) {
		const struct definition *definition =
			map_get(&merge->catalogue.definitions_by_id, entry->key);
		send_warning(
			warnings,
			"damaged payload in %s event%s '%s' (%s): the bytes do not fit the fields",
			COUNT_TEXT(entry->number), plural(entry->number), definition->name,
			*definition->place ? definition->place : "no source place");
	}
	if (troubles->backward)
		send_warning(
			warnings,
			"time goes back in the trace, so %s event%s out of order; it is damaged",
			COUNT_TEXT(troubles->backward), troubles->backward == 1 ? " is" : "s are");
}

void event_input_warn(const struct event_input *input, bool with_flow)
{
	const struct warning_sink *warnings = input->session.display.warnings;
	const struct catalogue *catalogue = &input->merge.catalogue;
	warn_of_losses(warnings, catalogue);
	warn_of_troubles(warnings, &input->merge);
	if (catalogue->damaged_places)
		send_warning(
			warnings,
			"events may be missing: %s is damaged in %s place%s, first at offset 0x%lx",
			input->source.name, COUNT_TEXT(catalogue->damaged_places),
			plural(catalogue->damaged_places), catalogue->first_damage);
	// Counted losses and damage have been told in full.
	unsigned told = OMISSION_SET(OMISSION_GAPS) |
			(*catalogue->completeness.omissions[OMISSION_LOST_EVENTS].text
				 ? 0
				 : OMISSION_SET(OMISSION_LOST_EVENTS));
	if (with_flow) {
		completeness_explain_omissions(&catalogue->completeness,
					       OMISSION_SET(OMISSION_LOST_EVENTS) & ~told,
					       warnings);
		return;
	}
	completeness_explain_omissions(&catalogue->completeness, ~told, warnings);
	completeness_explain_ending(&catalogue->completeness, false, warnings);
}

void auto_event_input(struct event_input *input)
{
	event_merge_close(&input->merge);
	event_filter_fini(&input->filter);
	source_close(&input->source);
	modules_fini(&input->modules);
	auto_session(&input->session);
}
