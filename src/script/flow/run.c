// Running a trace through the script's sink, and finding its last events without decoding it all.
#include "base/text.h"
#include "render/report/print.h"
#include "script/flow/script.h"

#define FIRST_TAIL_BYTES (64ul << 10)
#define TAIL_GROWTH 8

static void name_events(struct script *script)
{
	const struct source *source = &script->session->source;
	const char *name = "branches";
	vector_each(event, &source->reader.file.facts.events)
		if (event->name && event->attr.sample_type & PERF_SAMPLE_BRANCH_STACK)
			name = event->name;
	text_escape(script->sample_name, sizeof(script->sample_name), name);
	const struct itrace *itrace = &script->itrace;
	script->name_columns = !source->setup.has_pt ? 0
			       : itrace->instructions || itrace->transactions
				       ? strlen("instructions:u")
				       : strlen("intel_pt//u");
}

/** Decodes the input, or with @tail_bytes the end of each stream. */
static int decode_flow(struct script *script, uint64_t tail_bytes, struct summary *summary,
		       struct ptsight_error *error)
{
	struct session *session = script->session;
	TRY(session_open(session, error));
	const struct itrace *itrace = &script->itrace;
	if (!session->source.setup.has_pt &&
	    (script->compact || script->wants_flow || script->graph_functions))
		return fail(error, ENODATA,
			    "%s has sampled branch stacks, and no flow; try script -F "
			    "ip,sym,brstack, or report --branch-history",
			    session->source.name);
	if (!config_traces_branches(&session->source.setup.pt) && script->wants_flow &&
	    !itrace->ptwrites && !itrace->power) {
		session->input.source.notes_will_do = false;
		return source_check_flow(&session->source, error);
	}
	name_events(script);
	session->trace->plan.tail_bytes = tail_bytes;
	int status = session_read_all(session, summary, error);
	errno = script->output.error;
	return errno ? fail_errno(error, "cannot write the output") : status;
}

static int decode(struct script *script, uint64_t tail_bytes, struct summary *summary,
		  struct ptsight_error *error)
{
	if (!script->shows_arguments)
		return decode_flow(script, tail_bytes, summary, error);
	struct call_arguments *arguments = &script->arguments;
	int status = call_arguments_open(arguments, script->session, error);
	if (status == 0)
		status = decode_flow(script, tail_bytes, summary, error);
	if (status == 0 && (status = arguments->failure.code))
		*error = arguments->failure;
	call_arguments_close(arguments);
	return status;
}

/** Tells whether the events that are kept are the last ones of the whole trace. */
static bool tail_was_enough(const struct script *script)
{
	const struct trace *trace = script->session->trace;
	uint64_t since_ns = output_kept_since(&script->output);
	return !trace->streams.has_cut_tails ||
	       (since_ns && since_ns >= trace->streams.tail_start_ns);
}

static void start_over(struct script *script)
{
	struct session *session = script->session;
	input_keep_copy(&session->input, &session->source);
	session_close(session);
	labels_fini(script);
	script->output.text.count = script->output.ends.count = script->output.retractable_bytes =
		0;
	script->calls = (struct call_view){ 0 };
	script->time_ns = script->tsc = 0;
	script->view = NULL;
}

static void explain_itrace(const struct script *script)
{
	const struct itrace *itrace = &script->itrace;
	bool has_samples = itrace->instructions || itrace->transactions;
	if (script->fields & (FIELD_BRSTACK | FIELD_BRSTACKSYM) &&
	    !(has_samples && itrace->last_branches))
		send_warning(script->session->display.warnings,
			     "a full trace has branch stacks only with an option such as "
			     "--itrace=i1000il16");
	else if ((itrace->call_chain || itrace->last_branches) && !has_samples &&
		 !itrace->ptwrites && !itrace->power)
		send_warning(script->session->display.warnings,
			     "--itrace: g and l add to instructions, so "
			     "ask for those too, as in i1000ig");
}

static void explain(const struct script *script, const struct summary *summary)
{
	const struct trace *trace = script->session->trace;
	session_warn(script->session, summary);
	if (trace->setup.has_pt)
		explain_itrace(script);
	if (script->fields & FIELD_IPC && !trace->setup.has_pt)
		send_warning(script->session->display.warnings,
			     "a sample has no IPC; report shows that of "
			     "each function, if the branch stacks "
			     "have cycles");
	else if (script->fields & FIELD_IPC && script->has_estimated)
		send_warning(
			script->session->display.warnings,
			"the cycles are estimated from the time, as the trace has no CYC packets; "
			"record with cyc for true ones");
	else if (script->fields & FIELD_IPC && !trace->facts.has_cycles)
		send_warning(script->session->display.warnings, "%s", why_no_cycles(summary));
	if (script->graph_functions && !script->has_graphed)
		send_warning(script->session->display.warnings,
			     "nothing called %s, in the part of the trace that was decoded",
			     script->graph_functions);
}

int script_run(struct script *script, uint64_t last, FILE *out, struct ptsight_error *error)
{
	struct session *session = script->session;
	struct step_sink sink = script_sink(script);
	script->output = (struct output){ out, .last = last };
	session->merges = session->input.source.notes_will_do = true;
	session->profile_options.steps = &sink;
	session->profile_options.sampled = script_take_sample;

	AUTO(summary) struct summary summary = { 0 };
	bool needs_all = !last || session->window.until_ns || session->window.is_relative ||
			 script->graph_functions;
	uint64_t tail_bytes = needs_all ? 0 : FIRST_TAIL_BYTES;
	int status;
	while ((status = decode(script, tail_bytes, &summary, error)) == 0 && tail_bytes &&
	       !tail_was_enough(script)) {
		summary_fini(&summary);
		start_over(script);
		tail_bytes *= TAIL_GROWTH;
	}
	if (status == 0 && script->compact)
		calls_finish(script);
	if (status == 0 || !last)
		output_flush(&script->output);
	if (status == 0 && (errno = script->output.error))
		status = fail_errno(error, "cannot write the output");
	if (status == 0 && (status = session_check(session, &summary, error)) == 0)
		explain(script, &summary);

	script->output.out = NULL;
	session_close(session);
	labels_fini(script);
	output_fini(&script->output);
	return status;
}
