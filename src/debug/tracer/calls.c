// show-calls: the latest stretches that a thread has spent in one function each, indented by the
// depth of its shadow stack.
#include <assert.h>

#include "base/io.h"
#include "base/text.h"
#include "debug/tracer/replay.h"
#include "debug/tracer/request.h"
#include "stack/frames.h"
#include "symbol/lines.h"
#include "walk/counts.h"

#define MAX_INDENTS 32
#define CALL_COLUMNS 48

struct stretch {
	const char *gap; // or else:
	const struct block *first, *last;
	unsigned last_count; // of the instructions of `last` that ran
	uint64_t start;	     // how many instructions came before it
	int64_t level;
};

struct calls {
	struct playback playback;
	struct counts counts;
	struct suspended_stacks sightings;
	int64_t root_level; // falls with each return to a caller that is older than the packets

	VECTOR(struct stretch) latest; // a ring, once it has `limit` of them
	uint64_t limit, count;
};

static void auto_calls(struct calls *calls)
{
	counts_fini(&calls->counts);
	suspended_fini(&calls->sightings);
	playback_close(&calls->playback);
	vector_fini(&calls->latest);
}

static struct stretch *stretch_at(const struct calls *calls, uint64_t number)
{
	assert(calls->limit && calls->latest.items);
	return &calls->latest.items[number % calls->limit];
}

static void add_stretch(struct calls *calls, struct stretch stretch)
{
	if (calls->latest.count < calls->limit && !vector_push(&calls->latest, stretch))
		calls->playback.trace->graph->failed = true;
	else
		*stretch_at(calls, calls->count++) = stretch;
}

/** Returns the stack, with room for all functions so far; or NULL without memory. */
static struct stack *fitted_stack(struct calls *calls)
{
	struct graph *graph = calls->playback.trace->graph;
	graph->failed |= calls->counts.stack.failed ||
			 (calls->counts.tallies.count < graph->modules->functions.count &&
			  !counts_fit(&calls->counts, graph));
	return graph->failed ? NULL : &calls->counts.stack;
}

static int64_t level_of(const struct calls *calls)
{
	const struct frame *frame = calls->counts.stack.top;
	while (frame->kind == FRAME_LOCAL)
		frame--;
	return calls->root_level + (frame - calls->counts.stack.frames);
}

static void on_ran(void *context, struct place place, unsigned count, enum way way)
{
	(void)way;
	struct calls *calls = context;
	struct stretch *last = calls->count ? stretch_at(calls, calls->count - 1) : NULL;
	struct stretch next = {
		NULL, place.block, place.block, count, calls->counts.stack.now, level_of(calls)
	};
	calls->counts.stack.now += count;
	bool is_level = last && !last->gap && last->level == next.level;
	if (is_level && last->first->function == place.block->function) {
		last->last = place.block;
		last->last_count = count;
	} else if (is_level && last->first->flags & BLOCK_STUB) {
		*last = next; // a stub gives way to what it leads to
	} else {
		add_stretch(calls, next);
	}
}

static void on_moved(void *context, const struct move *move)
{
	struct calls *calls = context;
	struct stack *stack = fitted_stack(calls);
	if (!stack)
		return;
	bool leaves_root = move->kind == MOVE_RETURN && real_top(stack) == stack->frames + 1;
	stack_move(stack, move);
	calls->root_level -= leaves_root && real_top(stack) == stack->frames + 1;
}

static void on_hinted(void *context, uint64_t payload)
{
	struct stack *stack = fitted_stack(context);
	if (stack)
		stack_hint(stack, payload);
}

static void on_lost(void *context, enum gap_kind kind)
{
	struct calls *calls = context;
	if (fitted_stack(calls))
		stack_reset(&calls->counts.stack);
	add_stretch(calls,
		    (struct stretch){ gap_explain(kind, trace_decoder(calls->playback.trace)) });
}

static int decode(struct calls *calls, const struct ptsight_tracer *tracer,
		  const struct lifeline *thread, struct ring_view tail, struct ptsight_error *error)
{
	const struct listener listener = { on_ran, on_moved, .hinted = on_hinted, .lost = on_lost };
	TRY(playback_open(&calls->playback, tracer, thread, tail, listener, calls, error));
	TRY_MEMORY(stack_init(&calls->counts.stack, &calls->playback.trace->modules, NULL,
			      &calls->sightings),
		   error);
	return playback_finish(&calls->playback, error);
}

/** Returns the line of the instruction after @skipped others in @block, in its own function. */
static struct source_frame source_of(struct trace *trace, const struct block *block,
				     unsigned skipped)
{
	struct block_cursor cursor = block_first(trace->graph, block);
	while (skipped--)
		block_advance(&cursor);
	const struct function *function = &trace->modules.functions.items[block->function];
	struct lines *lines =
		function->module ? module_lines(&trace->modules, function->module) : NULL;
	uint64_t vaddr = function->vaddr + (uint64_t)(int64_t)block_cursor_distance(&cursor);
	struct source_frame frames[MAX_INLINE_DEPTH];
	size_t depth = lines ? lines_frames(lines, vaddr, frames) : 0;
	return depth ? frames[depth - 1] : (struct source_frame){ 0 };
}

static void print_stretch(FILE *out, struct trace *trace, const struct stretch *stretch,
			  int64_t indents)
{
	uint32_t function = stretch->first->function;
	size_t columns = 2 * (size_t)MIN(indents, MAX_INDENTS);
	fprintf(out, "%*s", (int)columns, "");
	columns += print_symbol(out, function_module_name(&trace->modules, function),
				function_name(&trace->modules, function),
				block_detail(trace->graph, stretch->first)->from_entry);

	struct source_frame from = source_of(trace, stretch->first, 0);
	struct source_frame to = source_of(trace, stretch->last, stretch->last_count - 1);
	if (from.file && from.line) {
		fprintf(out, "%*s  ", (int)(CALL_COLUMNS - MIN(columns, CALL_COLUMNS)), "");
		text_print(out, path_basename(from.file));
		fprintf(out, ":%u", from.line);
		if (to.file && to.line && to.line != from.line && strcmp(to.file, from.file) == 0)
			fprintf(out, "%c%u", to.line > from.line ? '-' : ',', to.line);
	}
	fputc('\n', out);
}

static void print_calls(FILE *out, const struct calls *calls)
{
	int64_t outermost = INT64_MAX;
	vector_each(stretch, &calls->latest)
		outermost = stretch->gap ? outermost : MIN(outermost, stretch->level);
	int digits = 0;
	for (uint64_t number = calls->count - calls->latest.count; number < calls->count;
	     number++) {
		const struct stretch *stretch = stretch_at(calls, number);
		if (stretch->gap) {
			print_gap(out, stretch->gap);
			continue;
		}
		uint64_t offset = calls->counts.stack.now - 1 - stretch->start;
		digits = digits ? digits : snprintf(NULL, 0, "%lu", offset);
		fprintf(out, "  %*lu  ", digits, offset);
		print_stretch(out, calls->playback.trace, stretch, stretch->level - outermost);
	}
	if (!calls->count)
		fputs(NOTHING_YET, out);
}

int show_calls(const struct request *request, struct lifeline *thread, struct ptsight_error *error)
{
	struct ring_view view;
	TRY(tracer_view(request->tracer, thread, &view, error));
	for (size_t size = FIRST_TAIL_BYTES;; size *= TAIL_GROWTH) {
		AUTO(calls) struct calls calls = { .limit = request->count };
		struct ring_view tail = view_tail(view, size);
		TRY(decode(&calls, request->tracer, thread, tail, error));
		if (tail.size < view.size && calls.count <= calls.limit)
			continue;
		print_calls(request->out, &calls);
		if (thread->is_cut)
			print_gap(request->out, CUT_REASON);
		return 0;
	}
}
