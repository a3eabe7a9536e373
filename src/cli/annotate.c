// ptsight annotate: one function's source and instructions, with exact counts.
#include "cli/session_options.h"
#include "render/listing.h"
#include "render/report/print.h"
#include "result/completeness_json.h"
#include "session/parallel/division.h"

#define TEXT_BYTES 4096

enum {
	OPTION_PREDICT = 0x300
};

static const struct option_row rows[] = {
	{ .text = "usage: ptsight annotate [OPTION]... FUNCTION\n"
		  "\n"
		  "Shows a function's source and instructions, with how often each ran and each "
		  "branch\n"
		  "was taken, and with CPU time, mispredicts and cycles where the trace has them.\n"
		  "\n" },
	{ .group = ranking_rows },
	{ "--predict", OPTION_PREDICT, "Mispredicts by a model of a branch predictor" },
	{ "--symbol NAME", OPTION_SYMBOL, "The same as FUNCTION" },
	{ "--module NAME", OPTION_MODULE, "The function of this module" },
	{ "--tid N[,N]...", OPTION_TID, "Only these threads" },
	{ "--pid N[,N]...", OPTION_PID, "Only these processes" },
	{ "--time FROM,TO", OPTION_TIME,
	  "Only between these seconds; +FROM,+TO count from the start" },
	{ "--json", OPTION_JSON, "As JSON" },
	{ .text = "\n" },
	{ .group = input_rows },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight annotate --predict parse_line\n" },
	{ 0 },
};

static int take_option(void *context, int option, const char *value, struct ptsight_error *error)
{
	struct session *session = context;
	session->profile_options.predicts |= option == OPTION_PREDICT;
	return option == OPTION_PREDICT ? 0 : session_take_option(session, option, value, error);
}

static void put_instruction(const struct session *session, const struct summary *summary,
			    uint32_t function, const struct annotated *annotated)
{
	struct modules *modules = &session->trace->modules;
	char text[TEXT_BYTES];
	bool is_branch = annotated->insn.class != X86_PLAIN;
	printf("{\"address\": \"0x%lx\", \"text\": ", annotated->vaddr);
	text_print_json(stdout,
			describe_instruction(modules, function, annotated, text, sizeof(text)));
	fputs(", \"srcline\": ", stdout);
	struct code_point point = { .module_vaddr = annotated->vaddr, .function = function };
	bool has_line = describe_source_line(modules, &point, text, sizeof(text));
	text_print_json(stdout, has_line ? text : NULL);
	put_count(stdout, "count", true, annotated->count);
	put_count(stdout, "taken", annotated->insn.class == X86_CONDITIONAL, annotated->taken);
	put_count(stdout, "mispredicted_count", is_branch && session->profile->prediction_source,
		  annotated->branch.mispredicted);
	put_count(stdout, "cycles_count", is_branch && session->trace->has_cycles,
		  annotated->branch.cycles);
	put_count(stdout, "cpu_ns", summary->has_cpu_time, annotated->time.cpu_ns);
	put_count(stdout, "wait_ns", summary->has_cpu_time, annotated->time.wait_ns);
	put_count(stdout, "line_cpu_ns", summary->has_cpu_time && has_line,
		  annotated->line_time.cpu_ns);
	put_count(stdout, "line_wait_ns", summary->has_cpu_time && has_line,
		  annotated->line_time.wait_ns);
	fputs("}", stdout);
}

static bool put_function(const struct session *session, const struct summary *summary,
			 uint32_t function)
{
	AUTO(vector) struct annotation annotation = { 0 };
	if (!annotation_make(&annotation, session->profile, function) ||
	    !annotation_add_up_lines(&annotation, &session->trace->modules, function))
		return false;
	fputs("{\"name\": ", stdout);
	text_print_json(stdout, function_name(&session->trace->modules, function));
	fputs(", \"module\": ", stdout);
	text_print_json(stdout, function_module_name(&session->trace->modules, function));
	fputs(", \"instructions\": [", stdout);
	vector_each(annotated, &annotation.all) {
		fputs(annotated == annotation.all.items ? "" : ", ", stdout);
		put_instruction(session, summary, function, annotated);
	}
	fputs("]}", stdout);
	return true;
}

static bool print_function(const struct session *session, const struct summary *summary,
			   const struct row *row)
{
	AUTO(listing) struct listing listing = { 0 };
	if (!listing_make(&listing, session, summary, row->function))
		return false;
	putchar('\n');
	text_print(stdout, function_name(summary->modules, row->function));
	fputs(" in ", stdout);
	text_print(stdout, function_module_name(summary->modules, row->function));
	printf(": %s", SHARE_TEXT(summary, row_weight(summary, row)));
	if (row_knows_calls(summary, row))
		printf(", %s call%s", COUNT_TEXT(row->calls), plural(row->calls));
	if (knows_instructions(summary, row->self))
		printf(", %s instructions", COUNT_TEXT(row->self));
	printf("\n\n%s\n", listing.lines.count ? listing.heading : "Its code is not at hand.");
	vector_each(line, &listing.lines) {
		text_print(stdout, line->text);
		putchar('\n');
	}
	return true;
}

static int print_all(const struct session *session, const struct summary *summary,
		     struct ptsight_error *error)
{
	if (session->json) {
		fputs("{\"format\": 1, \"prediction_source\": ", stdout);
		text_print_json(stdout, prediction_source(session->profile));
		fputs(", \"time_source\": ", stdout);
		text_print_json(stdout, time_source(summary));
		completeness_print_json(stdout, &summary->completeness);
		fputs(", \"functions\": [", stdout);
	} else {
		print_heading(stdout, session, summary);
		print_prediction_line(stdout, session);
		if (weight_is_sampled(summary))
			puts("A source line's time is that of all its instructions in the "
			     "function.");
		if (session->trace->has_cycles)
			puts("A branch's cycles are those since the last branch that was timed.");
	}
	const char *between = "";
	vector_each(row, &summary->rows) {
		if (!session_shows(session, row->function))
			continue;
		fputs(session->json ? between : "", stdout);
		between = ", ";
		if (!(session->json ? put_function(session, summary, row->function)
				    : print_function(session, summary, row)))
			return fail_no_memory(error);
	}
	fputs(session->json ? "]}\n" : "", stdout);
	return finish_output(stdout, error);
}

static int run_annotate(struct session *session, struct ptsight_error *error)
{
	AUTO(summary) struct summary summary = { 0 };
	session->profile_options.with_instructions = session->wants_branch_costs =
		session->shares_work = true;
	input_use_default(&session->input);
	TRY(session_open(session, error));
	TRY(session_read_with_pool(session, &summary, error));
	int status = session_check(session, &summary, error);
	status = status < 0 ? status : print_all(session, &summary, error);
	if (status != -ESTALE)
		session_warn(session, &summary);
	return status;
}

int command_annotate(int argc, char **argv)
{
	AUTO(session) struct session session = command_session();
	struct ptsight_error error;
	for (;; optind++) {
		int status =
			parse_options(&(struct syntax){ rows, take_option }, &session, argc, argv);
		if (status >= 0)
			return status;
		if (optind == argc)
			break;
		if (session_take_option(&session, OPTION_SYMBOL, argv[optind], &error) < 0)
			return say_failure(&error);
	}
	if (!session.symbols.all.count)
		return say_usage(argv[0], "name a function; ptsight report lists them");
	return run_annotate(&session, &error) < 0 ? say_failure(&error) : EXIT_OK;
}
