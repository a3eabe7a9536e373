// A timeline for Perfetto. A quick decode finds the axis and the names, and a second the slices.
#include "script/perfetto/perfetto.h"

#include "base/temp_file.h"
#include "base/text.h"
#include "session/parallel/division.h"

#define RATES 10000 // about, in all threads together
#define NOTE_BYTES 512

static void auto_perfetto(struct perfetto *perfetto)
{
	packets_fini(&perfetto->packets);
	timeline_fini(&perfetto->timeline);
	map_fini(&perfetto->tasks);
	arena_fini(&perfetto->task_memory);
	vector_fini(&perfetto->strings);
	event_places_fini(&perfetto->places);
	map_fini(&perfetto->spans);
}

static int check_unit(const struct perfetto *perfetto, struct ptsight_error *error)
{
	const struct timeline_options *options = &perfetto->job->options;
	if (!options->min_duration || options->axis == perfetto->timeline.axis)
		return 0;
	if (options->axis == AXIS_TIME)
		return fail(error, EINVAL,
			    "%s has no times of calls, so its axis is instructions; give "
			    "--min-duration as a number of those, such as 1000, or record with "
			    "--timing",
			    perfetto->job->input->source.name);
	return fail(error, EINVAL,
		    "the axis of %s is time, so give --min-duration a unit: ns, us, ms or s",
		    perfetto->job->input->source.name);
}

/** Finds the axis, the threads' names, and when --time is. */
static int explore(struct perfetto *perfetto, struct time_window *window,
		   struct ptsight_error *error)
{
	struct session *session = perfetto->session;
	AUTO(summary) struct summary summary = { 0 };
	TRY(session_open(session, error));
	if (!session->source.setup.has_pt)
		return fail(error, ENODATA,
			    "a timeline needs a full trace, and %s has sampled branch stacks; see "
			    "--format html, or record with --backend soft or on Intel PT",
			    perfetto->job->input->source.name);
	TRY(session_read_with_pool(session, &summary, error));
	TRY(session_check(session, &summary, error));
	const struct trace *trace = session->trace;
	perfetto->timeline = (struct timeline){
		trace->facts.has_fine_time ? AXIS_TIME : AXIS_INSTRUCTIONS,
		.rate_cycles = trace->facts.has_cycles
				       ? MAX(summary.spent[SPENT_CYCLES] / RATES, MIN_RATE_CYCLES)
				       : 0,
		.start_ns = trace->facts.first_time_ns,
	};
	*window = session->profile->window;
	return tasks_name_all(perfetto, &summary) ? check_unit(perfetto, error)
						  : fail_no_memory(error);
}

static bool start_lane(struct analyser *analyser)
{
	struct thread_profile *thread = analyser->thread;
	return (thread->stopwatch.lane =
			timeline_add_lane(analyser->choice->context, thread->thread));
}

static bool break_lane(struct analyser *analyser, enum gap_kind kind)
{
	return !analyser->thread->counts.stack.failed &&
	       lane_lose(analyser->thread->stopwatch.lane, kind);
}

static bool end_lane(struct analyser *analyser, bool for_good)
{
	return !for_good || (!analyser->thread->counts.stack.failed &&
			     lane_end(analyser->thread->stopwatch.lane));
}

static void restart_lanes(struct analyser *analyser)
{
	if (window_is_set(
		    &analyser->profile->window)) // which it is not yet when the profile is made
		timeline_restart(analyser->choice->context, analyser->profile->window.from_ns);
}

/** It cannot use threads, as it writes each slice once that has ended. */
static const struct analysis timeline_analysis = { "--format perfetto", .needs = NEEDS_STOPWATCH,
						   .start = start_lane, .gap = break_lane,
						   .end = end_lane,	.restart = restart_lanes };

static int start_again(struct perfetto *perfetto, struct ptsight_error *error)
{
	struct session *session = perfetto->session;
	session_close(session);
	profile_options_choose(&session->profile_options, &timeline_analysis)->context =
		&perfetto->timeline;
	TRY(session_open(session, error));
	perfetto->timeline.is_waiting = session->is_before_window;
	return 0;
}

static int write_flow(struct perfetto *perfetto, struct summary *summary,
		      struct ptsight_error *error)
{
	struct timeline_job *job = perfetto->job;
	struct event_filter filter = job->input->filter;
	TRY(explore(perfetto, &filter.window, error));
	perfetto->timeline.min_duration = job->options.min_duration;
	perfetto->timeline.sink = slices_sink(perfetto);
	if (job->options.max_slices)
		slice_limit_start(&perfetto->limit, &perfetto->timeline, job->options.max_slices);
	perfetto->wants_places = perfetto->timeline.axis == AXIS_INSTRUCTIONS;
	perfetto->places.is_paused = &perfetto->timeline.is_waiting;
	perfetto->places.has_syscalls = true;
	perfetto->max_syscalls = job->options.max_slices ?: UINT64_MAX;
	if (perfetto->wants_places && perfetto->events)
		event_places_choose(&perfetto->places, perfetto->session);
	TRY(start_again(perfetto, error));
	if (perfetto->events)
		TRY(points_write(perfetto, &filter, error));
	static const bool always = true;
	perfetto->places.is_paused = &always; // no event is left that needs one
	TRY(perfetto->places.has_ended ? session_summarise(perfetto->session, NULL, summary, error)
				       : session_read_with_pool(perfetto->session, summary, error));
	TRY_MEMORY(!job->options.max_slices || slice_limit_finish(&perfetto->limit), error);
	return 0;
}

/** The notes that both the command and the trace give. */
struct notes {
	struct perfetto *perfetto;
	unsigned count;
	bool is_quiet; // only the trace gives the next ones
};

static void put_note(void *context, const char *line)
{
	struct notes *notes = context;
	packets_text(&notes->perfetto->packets, FORMATTED("note_%u", ++notes->count), line);
	if (!notes->is_quiet)
		send_warning(notes->perfetto->session->display.warnings, "%s", line);
}

static void explain_omissions(const struct perfetto *perfetto, const struct warning_sink *warnings)
{
	uint64_t least = perfetto->timeline.min_duration;
	bool is_timed = perfetto->timeline.axis == AXIS_TIME;
	if (perfetto->short_calls)
		send_warning(
			warnings, "%s call%s of less than %s%s %s summed up as [short calls]%s",
			COUNT_TEXT(perfetto->short_calls), plural(perfetto->short_calls),
			is_timed ? TIME_TEXT(MAX(least, 1)) : COUNT_TEXT(least),
			is_timed ? "" : " instructions", perfetto->short_calls == 1 ? "is" : "are",
			least > perfetto->job->options.min_duration
				? ", so that the trace opens; narrow it with --time or --tid, or "
				  "choose with --min-duration"
				: "");
	if (perfetto->deep_calls)
		send_warning(warnings,
			     "calls more than %d frames deep are summed up as [deeper calls]: %s",
			     MAX_SLICE_DEPTH, COUNT_TEXT(perfetto->deep_calls));
	if (perfetto->syscalls > perfetto->max_syscalls)
		send_warning(warnings,
			     "only the first %s of %s system calls are shown, so that the trace "
			     "opens; choose with --time, -e or --exclude, or raise --max-slices",
			     COUNT_TEXT(perfetto->max_syscalls), COUNT_TEXT(perfetto->syscalls));
	if (perfetto->unplaced)
		send_warning(warnings,
			     "events that have no place in the flow are left out: %s; "
			     "--format ctf has all",
			     COUNT_TEXT(perfetto->unplaced));
}

static void put_totals(struct perfetto *perfetto, const struct summary *summary)
{
	struct packets *packets = &perfetto->packets;
	packets_count(packets, "instructions", summary->instructions);
	packets_count(packets, "calls", summary->calls);
	if (summary->facts.has_cycles)
		packets_count(packets, "cycles", summary->spent[SPENT_CYCLES]);
	packets_count(packets, "gaps", summary->gap_count);
	packets_count(packets, "min_duration", perfetto->timeline.min_duration);
	packets_count(packets, "omitted_calls", perfetto->short_calls + perfetto->deep_calls);
}

/** One slice across the whole trace says what its axis is. @summary is NULL without flow. */
static bool put_about(struct perfetto *perfetto, const struct summary *summary)
{
	const struct timeline_job *job = perfetto->job;
	struct packets *packets = &perfetto->packets;
	struct notes notes = { perfetto };
	const struct warning_sink warnings = { put_note, &notes };
	bool is_timed = perfetto->timeline.axis == AXIS_TIME;
	const char *source = summary ? time_source(summary) : event_time_source(job->input);
	const char *command =
		summary ? summary->facts.command : perfetto->events->catalogue.command;
	uint64_t lost = perfetto->events ? perfetto->events->catalogue.lost : 0;
	struct completeness completeness =
		summary ? summary->completeness
			: event_filter_completeness(&job->input->filter,
						    &perfetto->events->catalogue);
	if (summary && perfetto->events)
		completeness.omissions[OMISSION_LOST_EVENTS] =
			perfetto->events->catalogue.completeness.omissions[OMISSION_LOST_EVENTS];
	char axis[64], list[OMISSION_LIST_BYTES], title[NOTE_BYTES + OMISSION_LIST_BYTES];
	completeness_list(&completeness, ALL_OMISSIONS, list);
	snprintf(axis, sizeof(axis), is_timed ? "Axis: time (%s)" : "Axis: instructions", source);
	snprintf(title, sizeof(title), "%s%s%s%s", axis,
		 is_timed ? "" : ", not time. 1 ns is one instruction of its thread",
		 *list ? ". The trace is partial: " : "", list);

	uint64_t track = packets_add_track(packets, (struct track){ axis }), end = packets->last;
	packets_open(packets, TYPE_SLICE_BEGIN, track, MIN(packets->first, end));
	packets_name(packets, "about", packets_intern(packets, TABLE_NAMES, title));
	packets_text(packets, "command", command ? command : job->input->source.name);
	packets_text(packets, "axis", is_timed ? "time" : "instructions");
	if (source && (is_timed || perfetto->timeline.rate_cycles))
		packets_text(packets, "time_source", source);
	if (perfetto->events)
		packets_count(packets, "lost_events", lost);
	if (is_timed)
		send_warning(&warnings, "the axis is time (%s)", source);
	else
		send_warning(
			&warnings,
			"the axis is instructions, as the trace has no times of calls: 1 ns is "
			"one instruction, and each thread starts at 0; record with --timing "
			"for time");
	explain_omissions(perfetto, &warnings);
	if (summary) {
		put_totals(perfetto, summary);
		summary_explain(summary, perfetto->session->display.warnings);
	}
	notes.is_quiet = true;
	if (summary)
		summary_explain_fully(summary, &warnings);
	else
		completeness_explain(&completeness, &warnings);
	bool is_well = packets_close(packets);
	packets_open(packets, TYPE_SLICE_END, track, end);
	return packets_close(packets) && is_well;
}

int perfetto_write(struct timeline_job *job, FILE *out, struct ptsight_error *error)
{
	struct event_input *input = job->input;
	struct event_merge *events =
		catalogue_is_empty(&input->merge.catalogue) ? NULL : &input->merge;
	AUTO(perfetto)
	struct perfetto perfetto = { job, &input->session, events, { out }, { AXIS_TIME } };
	AUTO(summary) struct summary summary = { 0 };
	bool has_flow = source_has_flow(&input->source);
	packets_start(&perfetto.packets);
	int status = has_flow ? write_flow(&perfetto, &summary, error)
			      : points_write(&perfetto, &input->filter, error);
	if (!status &&
	    !(put_about(&perfetto, has_flow ? &summary : NULL) && packets_flush(&perfetto.packets)))
		status = fail_no_memory(error);
	job->slice_count = perfetto.slices;
	// A failed write stops the decoder too, and the file's owner knows its cause.
	return ferror(out) ? 0 : status;
}

/** Looks for the packet of packets_start(). */
bool perfetto_is_at(const char *path)
{
	return FILE_STARTS_WITH(path, "\x0a\x07\x50\x01\x68\x01\xb8\x05\x01");
}
