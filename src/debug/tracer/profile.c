// show-profile: the functions that ran in all of a ring, or of every ring.
#include "profile/profile.h"
#include "base/text.h"
#include "debug/tracer/replay.h"
#include "debug/tracer/request.h"

static void print_count(FILE *out, const char *before, uint64_t count, const char *noun)
{
	fprintf(out, "%s%s %s%s", before, COUNT_TEXT(count), noun, plural(count));
}

static void print_summary(FILE *out, const struct summary *summary, uint64_t limit)
{
	print_count(out, "  ", summary->instructions, "instruction");
	print_count(out, ", ", summary->calls, "call");
	print_count(out, ", ", summary->threads.count, "thread");
	print_count(out, ", ", summary->gap_count, "gap");
	fprintf(out, "\n  %8s %14s %14s %11s  %s\n", "Overhead", "Self", "Total", "Calls",
		"Function");
	for (size_t i = 0; i < MIN(summary->rows.count, limit); i++) {
		const struct row *row = &summary->rows.items[i];
		// In whole numbers, since the debugger's locale may have another decimal point.
		uint64_t share =
			(uint64_t)(1e4 * (double)row->self / (double)summary->instructions + 0.5);
		fprintf(out, "  %4lu.%02lu%% %14s %14s %11s  ", share / 100, share % 100,
			COUNT_TEXT(row->self), COUNT_TEXT(row->total), COUNT_TEXT(row->calls));
		print_symbol(out, function_module_name(summary->modules, row->function),
			     function_name(summary->modules, row->function), 0);
		fputc('\n', out);
	}
	if (summary->rows.count > limit) {
		print_count(out, "  and ", summary->rows.count - limit, "more function");
		fputc('\n', out);
	}
}

int show_profile(const struct request *request, struct lifeline *thread,
		 struct ptsight_error *error)
{
	AUTO(trace) struct trace *trace = NULL;
	AUTO(profile) struct profile *profile = NULL;
	AUTO(summary) struct summary summary = { 0 };
	TRY(trace_new("", DECODER_BEST, &trace, error));
	TRY(profile_new(trace, &(struct profile_options){ 0 }, &profile, error));
	TRY(replay_all(request->tracer, thread, &(struct sink){ replay_decode, trace }, error));
	TRY(trace_finish(trace, error));
	TRY(profile_check(profile, error));
	TRY(profile_summarise(profile, NULL, (struct ranking){ 0 }, &summary, error));
	if (summary.instructions)
		print_summary(request->out, &summary, request->count);
	else
		fputs(NOTHING_YET, request->out);
	return 0;
}
