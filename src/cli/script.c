// ptsight script: the events of a trace in order, with perf's options.
#include "script/flow/script.h"

#include <signal.h>

#include "cli/session_options.h"

struct arguments {
	struct session session;
	struct script script;
	struct field_choice fields;
	const char *usual_itrace;
	bool xed;
	uint64_t last;
};

static void auto_arguments(struct arguments *arguments)
{
	auto_session(&arguments->session);
}

/** Chooses one of perf's layouts, which has the usual fields but those that are @removed. */
static int take_view(struct arguments *arguments, const char *itrace, unsigned added,
		     unsigned removed)
{
	struct script *script = &arguments->script;
	script->wants_flow = script->nanoseconds = true;
	script->pads_files = added == FIELD_CALLINDENT;
	script->shows_arguments = added & FIELD_CALLINDENT;
	script->fields = (USUAL_FIELDS & ~(FIELD_EVENT | FIELD_PERIOD | removed)) | added;
	arguments->usual_itrace = itrace;
	return 0;
}

static int take_call_trace(void *arguments, const char *value, struct ptsight_error *error)
{
	(void)value, (void)error;
	return take_view(arguments, "cew", FIELD_CALLINDENT, FIELD_IP | FIELD_TARGET);
}

static int take_call_ret_trace(void *arguments, const char *value, struct ptsight_error *error)
{
	(void)value, (void)error;
	return take_view(arguments, "crew", FIELD_CALLINDENT | FIELD_FLAGS,
			 FIELD_IP | FIELD_TARGET);
}

static int take_insn_trace(void *arguments, const char *value, struct ptsight_error *error)
{
	bool is_raw = value && strcmp(value, "raw") == 0;
	if (value && !is_raw && strcmp(value, "disasm") != 0)
		return fail(error, EINVAL, "'%s' is not raw or disasm", value);
	return take_view(arguments, "i1ie", is_raw ? FIELD_INSN : FIELD_DISASM, 0);
}

static int take_itrace(void *field, const char *value, struct ptsight_error *error)
{
	struct script *script = field;
	script->wants_flow = true;
	return parse_itrace(&script->itrace, value, error);
}

static int take_fields(void *choice, const char *value, struct ptsight_error *error)
{
	return parse_fields(choice, value, error);
}

static int take_functions(void *names, const char *value, struct ptsight_error *error)
{
	*(const char **)names = value;
	return *value ? 0 : fail(error, EINVAL, "name a function");
}

#define OPTIONS struct arguments
static const struct option_row rows[] = {
	{ .text = "usage: ptsight script [OPTION]...\n"
		  "\n"
		  "Prints the events of a trace in the order of time, as perf script does. By "
		  "default\n"
		  "these are the calls; of sampled branch stacks, the samples.\n"
		  "\n" },
	{ "--insn-trace[=raw]", WORD_WITH_ALL(take_insn_trace),
	  "Every instruction, disassembled or as bytes" },
	{ "--xed", FLAG(xed), "For perf's users: it is implied" },
	{ "--call-trace", CALL_WITH_ALL(take_call_trace),
	  "Calls, indented, with system calls and the values of --args" },
	{ "--call-ret-trace", CALL_WITH_ALL(take_call_ret_trace), "Calls and returns, indented" },
	{ "--calls", FLAG(script.compact),
	  "Calls, compactly: with instruction counts, and loops folded" },
	{ "--itrace=LETTERS", CALL(script, take_itrace),
	  "i[N[i|ms|us|ns]] instructions, b branches, c calls, r returns,\n"
	  "x transactions, w ptwrite, p power, e errors,\n"
	  "g[N] call chains, l[N] last branches",
	  .may_lack_value = true },
	{ "-F, --fields LIST", WORD(fields, take_fields),
	  "Only these, or with + and - more and fewer: comm, pid, tid, cpu,\n"
	  "time, period, event, flags, callindent, ip, sym, symoff, dso,\n"
	  "addr, synth, brstack, brstacksym, insnlen, insn, disasm, ipc,\n"
	  "srcline" },
	{ "--ns", FLAG(script.nanoseconds), "Times in nanoseconds" },
	{ "--last N", COUNT(last, 1, UINT32_MAX),
	  "Only the last N events, without decoding all before them" },
	{ "--graph-function F[,F]...", CALL(script.graph_functions, take_functions),
	  "Only what happens within calls of these" },
	{ "--symbol NAME", TEXTS(session.display.symbols.all), "Only events in this function" },
	{ "--module NAME", TEXTS(session.display.modules.all), "Only events in this module" },
	{ GROUP(session, selection_rows) },
	{ "--time FROM,TO", CALL(session.window, take_window),
	  "Only between these seconds; +FROM,+TO count from the start" },
	{ "--predict", FLAG(session.profile_options.predicts),
	  "Mark brstack entries by a model of a branch predictor" },
	{ .text = "\n" },
	{ GROUP(session.input, input_rows) },
	{ "-f", { 0 }, .is_hidden = true }, // perf's --force
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight script --insn-trace -F+ipc,-dso,-cpu,-tid --last 40\n" },
	{ 0 },
};

static void settle(struct arguments *arguments, bool has_itrace, struct ptsight_error *error)
{
	struct script *script = &arguments->script;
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
	script->shows_arguments &= !choice->only && script->fields & FIELD_CALLINDENT;
	if (has_itrace)
		return;
	parse_itrace(&script->itrace, arguments->usual_itrace, error);
	// A list of fields is for a program to read, and that learns of gaps on stderr.
	script->itrace.errors = !choice->only;
}

static int command_script(struct command_line *line, struct ptsight_error *error)
{
	AUTO(arguments)
	struct arguments arguments = { command_session(),
				       { &arguments.session, .fields = USUAL_FIELDS },
				       .usual_itrace = "cew" };
	struct script *script = &arguments.script;
	TRY(parse_options(line, &arguments, error));
	if (script->compact && (script->wants_flow || count_given(line, " fields ")))
		return misuse(error,
			      "--calls has its own layout, so leave out the other views and -F");
	settle(&arguments, count_given(line, " itrace "), error);
	if (check_fields(&arguments.fields, script->fields, error) < 0)
		return AS_MISUSE(add_context(error, "--fields"), error);

	input_use_default(&arguments.session.input);
	signal(SIGPIPE, SIG_IGN);
	int status = script_run(script, arguments.last, stdout, error);
	return status == -EPIPE ? EXIT_OK : status;
}

const struct command script_command = {
	"script", "Print the instructions, branches or calls of a trace in order", rows,
	command_script, "name a trace with -i"
};
