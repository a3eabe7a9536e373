// The slowest calls of a function, and what each of them did.
#include "render/report/print.h"

#define MAX_CALLEES_SHOWN 6 // of one caller, in text
#define SECONDS_FORMAT "%lu.%09lu"
#define SECONDS(ns) (uint64_t)((ns) / NS_PER_SECOND), (uint64_t)((ns) % NS_PER_SECOND)

static void put_shell_word(FILE *out, const char *word)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				    "0123456789+,-./:=@_";
	const char *quote = word[strspn(word, plain)] ? "'" : "";
	fputs(quote, out);
	for (; *word; word++) {
		if (*word == '\'')
			fputs("'\\'", out);
		putc(*word, out);
	}
	fputs(quote, out);
}

/** Returns the command that shows all of @call, to be freed; NULL without memory. */
static char *script_command(const struct origin *origin, const struct slow_call *call)
{
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);
	if (!out)
		return NULL;
	fputs("ptsight script", out);
	if (origin->path) {
		fputs(" -i ", out);
		put_shell_word(out, origin->path);
	}
	if (origin->symfs) {
		fputs(" --symfs ", out);
		put_shell_word(out, origin->symfs);
	}
	fprintf(out, " --calls --time " SECONDS_FORMAT "," SECONDS_FORMAT, SECONDS(call->start_ns),
		SECONDS(MAX(call->end_ns, call->start_ns + 1)));
	if (call->thread->tid != NO_THREAD)
		fprintf(out, " --tid %u", call->thread->tid);
	if (fclose(out) == 0)
		return text;
	free(text);
	return NULL;
}

static void put_function(struct json_writer *json, const struct modules *modules, uint32_t function)
{
	json_begin_object(json, NULL);
	json_put_text(json, "name", function_name(modules, function));
	json_put_text(json, "module", function_module_name(modules, function));
}

// NOLINTNEXTLINE(misc-no-recursion): to a depth of CALLEE_LEVELS
static void put_callees(struct json_writer *json, const struct modules *modules,
			const struct callee *all, uint32_t link)
{
	json_begin_list(json, "callees");
	while (link) {
		const struct callee *callee = &all[link - 1];
		put_function(json, modules, callee->function);
		json_put_count(json, "calls", true, callee->calls);
		json_put_count(json, "time_ns", true, callee->time_ns);
		put_callees(json, modules, all, callee->first_child);
		link = callee->next_sibling;
		json_end_object(json);
	}
	json_end_list(json);
}

static const char *thread_name(const struct slow_call *call)
{
	return thread_name_at(call->thread, thread_program_at(call->thread, call->start_ns),
			      call->start_ns, NULL);
}

static void put_call(struct json_writer *json, const struct summary *summary,
		     const struct slow_call *call, const char *command)
{
	const struct modules *modules = summary->modules;
	put_function(json, modules, call->function);
	json_put_count(json, "pid", call->thread->pid != NO_THREAD, call->thread->pid);
	json_put_count(json, "tid", call->thread->tid != NO_THREAD, call->thread->tid);
	json_put_text(json, "thread", thread_name(call));
	json_put_count(json, "start_ns", true, call->start_ns);
	json_put_count(json, "duration_ns", true, call->duration_ns);
	json_put_count(json, "self_ns", true, slow_call_self_ns(call));
	json_put_count(json, "descheduled_ns", summary->has_waits, call->hindrance.preempted_ns);
	json_put_count(json, "recorder_ns", summary->has_cpu_time, call->hindrance.recorder_ns);
	json_put_text(json, "caller", call->caller ? function_name(modules, call->caller) : NULL);
	put_callees(json, modules, call->callees.all.items, call->callees.first);
	json_put_text(json, "command", command);
	json_end_object(json);
}

static void print_share(FILE *out, const struct slow_call *call, uint64_t time_ns,
			const char *calls, int level)
{
	fprintf(out, "%10s  %5.1f%%  %11s  %*s", TIME_TEXT(time_ns),
		percent(time_ns, call->duration_ns), calls, 2 * level, "");
}

// NOLINTNEXTLINE(misc-no-recursion): to a depth of CALLEE_LEVELS
static void print_callees(FILE *out, const struct modules *modules, const struct slow_call *call,
			  uint32_t link, int level)
{
	struct callee rest = { 0 };
	size_t count = 0;
	while (link) {
		const struct callee *callee = &call->callees.all.items[link - 1];
		link = callee->next_sibling;
		if (++count > MAX_CALLEES_SHOWN) {
			rest.calls += callee->calls;
			rest.time_ns += callee->time_ns;
			continue;
		}
		print_share(out, call, callee->time_ns, COUNT_TEXT(callee->calls), level);
		print_line(out, "%s", function_short_name(modules, callee->function));
		print_callees(out, modules, call, callee->first_child, level + 1);
	}
	if (count > MAX_CALLEES_SHOWN) {
		print_share(out, call, rest.time_ns, COUNT_TEXT(rest.calls), level);
		fprintf(out, "(%zu more)\n", count - MAX_CALLEES_SHOWN);
	}
}

static void print_hindrance(FILE *out, const struct slow_call *call)
{
	if (call->hindrance.preempted_ns)
		fprintf(out,
			"  Descheduled: for %s of this, the thread was runnable and had no CPU.\n",
			TIME_TEXT(call->hindrance.preempted_ns));
	if (call->hindrance.recorder_ns)
		fprintf(out, "  Recorder: it stalled the call for %s more, which is left out.\n",
			TIME_TEXT(call->hindrance.recorder_ns));
}

static void print_call(FILE *out, const struct summary *summary, const struct slow_call *call,
		       const char *command)
{
	const struct modules *modules = summary->modules;
	fprintf(out, "\n%s in ", TIME_TEXT(call->duration_ns));
	text_print(out, function_short_name(modules, call->function));
	if (call->caller) {
		fputs(", called by ", out);
		text_print(out, function_short_name(modules, call->caller));
	}
	fprintf(out, ", at " SECONDS_FORMAT, SECONDS(call->start_ns));
	if (call->thread->tid != NO_THREAD) {
		fprintf(out, " in thread %u ", call->thread->tid);
		text_print(out, thread_name(call));
	}
	fprintf(out, "\n%10s  %6s  %11s  Callee\n", "Time", "Share", "Calls");
	print_share(out, call, slow_call_self_ns(call), "", 0);
	fputs("(own time)\n", out);
	print_callees(out, modules, call, call->callees.first, 0);
	print_hindrance(out, call);
	print_line(out, "  In full: %s", command);
}

static void print_introduction(FILE *out, const struct slowest *slowest,
			       const struct summary *summary)
{
	fputs(slowest->offered ? "\nThe slowest calls of " : "\nNo call of ", out);
	text_print(out, slowest->name);
	if (slowest->offered)
		fprintf(out, ": %zu of %s timed, by wall time (%s).\n", slowest->calls.count,
			COUNT_TEXT(slowest->offered), time_source(summary));
	else
		fputs(" is in the trace from its start to its end, so none is timed.\n", out);
}

int print_slowest(const struct section *section, struct ptsight_error *error)
{
	FILE *out = section->out;
	const struct display *display = section->display;
	const struct summary *summary = section->summary;
	struct slowest *slowest = section->figures;
	slowest_settle(slowest);
	struct json_writer json = json_resume(out);
	if (display->json)
		json_begin_list(&json, "slowest");
	else
		print_introduction(out, slowest, summary);
	vector_each(call, &slowest->calls) {
		AUTO(free) char *command = script_command(&summary->origin, call);
		TRY_MEMORY(command, error);
		if (display->json)
			put_call(&json, summary, call, command);
		else
			print_call(out, summary, call, command);
	}
	if (display->json)
		json_end_list(&json);
	return 0;
}
