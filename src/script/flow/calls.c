// The compact view of calls: one line each, with the instructions since the one before, and with
// runs of the same calls folded.
#include "base/text.h"
#include "script/flow/script.h"

#define INDENT 4
#define MAX_INDENTS 32
#define HEADING "thread "
#define HEADING_BYTES 128

static void put_place(struct output *output, const struct label *label, bool with_offset)
{
	if (!label->symbol.bytes) {
		put_format(output, "0x%lx", label->vaddr);
		return;
	}
	put_span(output, label->symbol);
	if (with_offset || label->offset)
		put_format(output, "%+ld", label->offset);
}

static void put_columns(struct script *script, uint64_t time_ns, const uint64_t *instructions,
			size_t depth)
{
	struct output *output = &script->output;
	struct call_view *view = &script->calls;
	if (time_ns && time_ns != view->time_ns)
		put_format(output, "%6lu.%09lu %9s  ", time_ns / NS_PER_SECOND,
			   time_ns % NS_PER_SECOND,
			   view->time_ns ? TIME_TEXT(time_ns - view->time_ns) : "");
	else if (script->session->trace->setup.clock.multiplier)
		put_spaces(output, 28);
	view->time_ns = MAX(view->time_ns, time_ns);
	if (instructions) {
		put_string(output, "[+");
		put_decimal(output, *instructions, 6);
		put_string(output, "]");
	}
	put_spaces(output, (instructions ? 1 : 10) + INDENT * MIN(depth, MAX_INDENTS));
}

static void end_line(struct script *script)
{
	put_string(&script->output, "\n");
	output_end_event(&script->output, script->time_ns);
}

static void show(struct script *script, struct call_line line)
{
	struct call_view *view = &script->calls;
	put_columns(script, line.time_ns, &line.instructions, line.depth);
	put_place(&script->output, line.from, true);
	put_string(&script->output, " -> ");
	put_place(&script->output, line.to, false);
	end_line(script);
	view->shown[view->shown_count++ % MAX_FOLDED_CALLS] = line;
}

/** Returns the line that was shown @back lines ago. */
static const struct call_line *shown(const struct call_view *view, size_t back)
{
	return &view->shown[(view->shown_count - back) % MAX_FOLDED_CALLS];
}

static void release(struct script *script)
{
	struct call_view *view = &script->calls;
	if (view->repeats) {
		put_columns(script, 0, &view->repeated_instructions,
			    shown(view, view->period)->depth);
		put_format(&script->output,
			   view->period == 1 ? "... that call" : "... those %zu calls",
			   view->period);
		put_format(&script->output, " %s more time%s", COUNT_TEXT(view->repeats),
			   plural(view->repeats));
		end_line(script);
		view->shown_count = 0; // what is repeated must stand just above
	}
	for (size_t i = 0; i < view->held_count; i++)
		show(script, view->held[i]);
	view->period = view->held_count = view->repeats = view->repeated_instructions = 0;
}

/** Returns false if there is only one thread to show, which needs no heading. */
static bool describe_thread(const struct script *script, const struct trace_thread *thread,
			    uint64_t time_ns, char text[HEADING_BYTES])
{
	const struct trace *trace = script->session->trace;
	char name[4 * THREAD_NAME_BYTES + 1];
	size_t program = time_ns ? MIN(thread_program_at(thread, time_ns), thread->program)
				 : thread->program;
	text_escape(name, sizeof(name), thread_name_at(thread, program, time_ns, NULL));
	snprintf(text, HEADING_BYTES, HEADING "%d%s%s\n", (int)thread->tid, *name ? " " : "", name);
	return MAX(trace->tasks.threads.count, trace->streams.by_number.count) > 1 &&
	       script->session->selection.tids.count != 1;
}

static void turn_to(struct script *script, const struct script_thread *thread)
{
	struct call_view *view = &script->calls;
	if (view->thread == thread->thread)
		return;
	release(script);
	script->output.owner = view->thread = thread->thread;
	view->shown_count = 0;
	char heading[HEADING_BYTES];
	if (describe_thread(script, thread->thread, script->time_ns, heading))
		put_string(&script->output, heading);
}

static bool is_same(const struct call_line *a, const struct call_line *b)
{
	return a->from->vaddr == b->from->vaddr && a->to->vaddr == b->to->vaddr &&
	       a->to->point.function == b->to->point.function && a->depth == b->depth;
}

void calls_add(struct script *script, struct script_thread *thread, const struct step *step,
	       uint64_t instructions)
{
	struct call_view *view = &script->calls;
	struct call_line line = { label_at(script, step->from), label_at(script, step->to),
				  thread->depth - MIN(thread->depth, 1),
				  instructions - thread->instructions_at_call, script->time_ns };
	if (!line.from->is_shown && !line.to->is_shown)
		return;
	thread->instructions_at_call = instructions;
	turn_to(script, thread);
	if (view->period && !is_same(&line, shown(view, view->period - view->held_count)))
		release(script);
	for (size_t back = 1; !view->period && back <= MIN(view->shown_count, MAX_FOLDED_CALLS);
	     back++)
		view->period = is_same(&line, shown(view, back)) ? back : 0;
	if (!view->period) {
		show(script, line);
		return;
	}
	view->held[view->held_count++] = line;
	if (view->held_count < view->period)
		return;
	view->repeats++;
	while (view->held_count)
		view->repeated_instructions += view->held[--view->held_count].instructions;
}

void calls_remark(struct script *script, const struct script_thread *thread, const char *text,
		  struct label *label)
{
	turn_to(script, thread);
	release(script);
	script->calls.shown_count = 0;
	put_columns(script, 0, NULL, thread->depth);
	put_string(&script->output, text);
	if (label) {
		put_place(&script->output, label, true);
		put_string(&script->output, label_source_line(script, label).size ? " " : "");
		put_span(&script->output, label->source_line);
	}
	end_line(script);
}

void calls_finish(struct script *script)
{
	struct output *output = &script->output;
	char heading[HEADING_BYTES];
	release(script);
	if (!output->last || !output->ends.count || output->error)
		return;
	output_trim(output);
	const struct event_end *first = output->ends.items;
	if (memcmp(output->text.items, HEADING, strlen(HEADING)) != 0 &&
	    describe_thread(script, first->owner, first->time_ns, heading))
		fputs(heading, output->out);
}
