// ptsight script: the events of a trace in order, with perf's options.
#include "script/flow/script.h"

#include <signal.h>

#include "cli/session_options.h"

enum {
	OPTION_INSN_TRACE = 0x300,
	OPTION_CALL_TRACE,
	OPTION_CALL_RET_TRACE,
	OPTION_CALLS,
	OPTION_ITRACE,
	OPTION_XED,
	OPTION_NS,
	OPTION_LAST,
	OPTION_GRAPH_FUNCTION,
	OPTION_PREDICT,
};

static const struct option_row rows[] = {
	{ .text = "usage: ptsight script [OPTION]...\n"
		  "\n"
		  "Prints the events of a trace in the order of time, as perf script does. By "
		  "default\n"
		  "these are the calls; of sampled branch stacks, the samples.\n"
		  "\n" },
	{ "--insn-trace[=raw]", OPTION_INSN_TRACE, "Every instruction, disassembled or as bytes" },
	{ "--xed", OPTION_XED, "For perf's users: it is implied" },
	{ "--call-trace", OPTION_CALL_TRACE, "Calls, indented" },
	{ "--call-ret-trace", OPTION_CALL_RET_TRACE, "Calls and returns, indented" },
	{ "--calls", OPTION_CALLS, "Calls, compactly: with instruction counts, and loops folded" },
	{ "--itrace=LETTERS", OPTION_ITRACE,
	  "i[N[i|ms|us|ns]] instructions, b branches, c calls, r returns,\n"
	  "x transactions, w ptwrite, p power, e errors,\n"
	  "g[N] call chains, l[N] last branches",
	  .may_lack_value = true },
	{ "-F, --fields LIST", 'F',
	  "Only these, or with + and - more and fewer: comm, pid, tid, cpu,\n"
	  "time, period, event, flags, callindent, ip, sym, symoff, dso,\n"
	  "addr, synth, brstack, brstacksym, insnlen, insn, disasm, ipc,\n"
	  "srcline" },
	{ "--ns", OPTION_NS, "Times in nanoseconds" },
	{ "--last N", OPTION_LAST, "Only the last N events, without decoding all before them" },
	{ "--graph-function F[,F]...", OPTION_GRAPH_FUNCTION,
	  "Only what happens within calls of these" },
	{ "--symbol NAME", OPTION_SYMBOL, "Only events in this function" },
	{ "--module NAME", OPTION_MODULE, "Only events in this module" },
	{ "--tid N[,N]...", OPTION_TID, "Only these threads" },
	{ "--pid N[,N]...", OPTION_PID, "Only these processes" },
	{ "--time FROM,TO", OPTION_TIME,
	  "Only between these seconds; +FROM,+TO count from the start" },
	{ "--predict", OPTION_PREDICT, "Mark brstack entries by a model of a branch predictor" },
	{ .text = "\n" },
	{ .group = input_rows },
	{ "-f", 'f', .is_hidden = true }, // perf's --force
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight script --insn-trace -F+ipc,-dso,-cpu,-tid --last 40\n" },
	{ 0 },
};

struct arguments {
	struct script *script;
	struct field_choice fields;
	const char *usual_itrace;
	bool has_itrace, xed;
	uint64_t last;
};

static int take_view(struct arguments *arguments, int option, const char *value,
		     struct ptsight_error *error)
{
	struct script *script = arguments->script;
	script->wants_flow = script->nanoseconds = true;
	script->pads_files = option == OPTION_CALL_TRACE;
	script->fields = USUAL_FIELDS & ~(FIELD_EVENT | FIELD_PERIOD);
	if (option != OPTION_INSN_TRACE) {
		script->fields &= ~(FIELD_IP | FIELD_TARGET);
		script->fields |=
			FIELD_CALLINDENT | (option == OPTION_CALL_TRACE ? 0 : FIELD_FLAGS);
		arguments->usual_itrace = option == OPTION_CALL_TRACE ? "cew" : "crew";
		return 0;
	}
	bool is_raw = value && strcmp(value, "raw") == 0;
	script->fields |= is_raw ? FIELD_INSN : FIELD_DISASM;
	arguments->usual_itrace = "i1ie";
	return is_raw || !value || !strcmp(value, "disasm")
		       ? 0
		       : fail(error, EINVAL, "'%s' is not raw or disasm", value);
}

static int take_option(void *context, int option, const char *value, struct ptsight_error *error)
{
	struct arguments *arguments = context;
	struct script *script = arguments->script;
	script->compact |= option == OPTION_CALLS;
	script->nanoseconds |= option == OPTION_NS;
	arguments->xed |= option == OPTION_XED;
	script->session->profile_options.predicts |= option == OPTION_PREDICT;
	switch (option) {
	case OPTION_INSN_TRACE:
	case OPTION_CALL_TRACE:
	case OPTION_CALL_RET_TRACE:
		return take_view(arguments, option, value, error);
	case OPTION_ITRACE:
		arguments->has_itrace = script->wants_flow = true;
		return parse_itrace(&script->itrace, value, error);
	case 'F':
		return parse_fields(&arguments->fields, value, error);
	case OPTION_LAST:
		return parse_count(value, 1, UINT32_MAX, &arguments->last, error);
	case OPTION_GRAPH_FUNCTION:
		script->graph_functions = value;
		return *value ? 0 : fail(error, EINVAL, "name a function");
	default:
		return option < OPTION_INSN_TRACE && option != 'f'
			       ? session_take_option(script->session, option, value, error)
			       : 0;
	}
}

static void settle(const struct arguments *arguments, struct ptsight_error *error)
{
	struct script *script = arguments->script;
	const struct field_choice *choice = &arguments->fields;
	// As in perf, any -F leaves out a branch's target unless it asks for that.
	if (choice->added | choice->removed)
		script->fields &= ~FIELD_TARGET;
	script->fields =
		((choice->only ? choice->only : script->fields) | choice->added) & ~choice->removed;
	if (script->fields & FIELD_ADDR)
		script->fields |= FIELD_TARGET;
	if (arguments->xed && script->fields & FIELD_INSN)
		script->fields = (script->fields & ~FIELD_INSN) | FIELD_DISASM;
	if (arguments->has_itrace)
		return;
	parse_itrace(&script->itrace, arguments->usual_itrace, error);
	// A list of fields is for a program to read, and that learns of gaps on stderr.
	script->itrace.errors = !choice->only;
}

int command_script(int argc, char **argv)
{
	AUTO(session) struct session session = command_session();
	struct script script = { &session, .fields = USUAL_FIELDS };
	struct arguments arguments = { &script, .usual_itrace = "cew" };
	int status = parse_options(&(struct syntax){ rows, take_option }, &arguments, argc, argv);
	if (status >= 0)
		return status;
	if (optind < argc)
		return say_usage(argv[0], "unexpected '%s'; name a trace with -i", argv[optind]);
	if (script.compact && (script.wants_flow || arguments.fields.only ||
			       arguments.fields.added || arguments.fields.removed))
		return say_usage(argv[0],
				 "--calls has its own layout, so leave out the other views and -F");

	struct ptsight_error error;
	settle(&arguments, &error);
	if (check_fields(&arguments.fields, script.fields, &error) < 0)
		return say_usage(argv[0], "--fields: %s", error.message);
	input_use_default(&session.input);
	signal(SIGPIPE, SIG_IGN);
	status = script_run(&script, arguments.last, stdout, &error);
	return status == 0 || status == -EPIPE ? EXIT_OK : say_failure(&error);
}
