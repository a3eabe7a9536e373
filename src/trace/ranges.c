// Ranges are cut from the pieces in the queues, which stay as they are.
#include "trace/ranges.h"

#include <assert.h>

#include "trace/parts.h"

// The software recorder has a PSB for each chunk of its log, and perf by default more often.
#define LEAD_IN_BYTES (256u << 10)

static uint64_t end_of(const struct piece *piece)
{
	return piece->offset + piece->size;
}

static bool is_in_order(const struct stream *stream)
{
	for (size_t i = 0; i < stream->pieces.count; i++) {
		const struct piece *piece = &stream->pieces.items[i];
		if (end_of(piece) > INT64_MAX || piece->offset > INT64_MAX ||
		    (i && piece->offset < end_of(piece - 1)))
			return false;
	}
	return true;
}

static const struct piece *piece_at(const struct stream *stream, uint64_t offset)
{
	return &stream->pieces.items[vector_upper_bound(&stream->pieces, offset, offset) - 1];
}

/** A reader that streams passes these offsets twice, as it does not know where padding begins. */
static uint64_t before_padding(const struct stream *stream, uint64_t offset)
{
	uint64_t start = piece_at(stream, offset)->offset;
	return offset - start < PADDING_BYTES ? start : offset;
}

static void avoid_cuts(const struct stream *stream, struct range_of_stream *range)
{
	vector_each(cut, &stream->trace->streams.cuts) {
		if (!stream_owns(stream, cut))
			continue;
		if (cut->offset < range->start)
			range->lead_in = MAX(range->lead_in, cut->offset);
		else
			range->end = MIN(range->end, cut->offset);
	}
}

/** Lists the ranges of the bytes from @from to @until, which have no hole. */
static bool list_run(const struct stream *stream, uint64_t from, uint64_t until, uint64_t unit,
		     struct ranges *ranges)
{
	const struct setup *setup = &stream->trace->setup;
	for (uint64_t start = ALIGN_UP(from, unit); start < until; start += unit) {
		const struct piece *piece = piece_at(stream, start);
		struct range_of_stream range = {
			stream->number, start - MIN(start - from, LEAD_IN_BYTES), start,
			start + unit < until ? before_padding(stream, start + unit) : until,
			setup->is_ordered || stream->cpu != NO_CPU
				? piece->stored.offset + (start - piece->offset)
				: ranges->all.count
		};
		avoid_cuts(stream, &range);
		if (before_padding(stream, start) == start && range.end > start &&
		    !vector_push(&ranges->all, range))
			return false;
	}
	return true;
}

static int compare_ranges(const void *one, const void *other)
{
	const struct range_of_stream *a = one, *b = other;
	return a->order != b->order	? COMPARE(a->order, b->order)
	       : a->stream != b->stream ? COMPARE(a->stream, b->stream)
					: COMPARE(a->start, b->start);
}

bool trace_list_ranges(const struct trace *trace, uint64_t unit, struct ranges *ranges)
{
	map_each(entry, &trace->streams.by_number) {
		const struct stream *stream = entry->pointer;
		const struct piece *pieces = stream->pieces.items;
		size_t count =
			trace->setup.may_overlap || !is_in_order(stream) ? 0 : stream->pieces.count;
		for (size_t first = 0, last = 0; last < count; last++) {
			if (last + 1 < count && pieces[last + 1].offset == end_of(&pieces[last]))
				continue;
			if (!list_run(stream, pieces[first].offset, end_of(&pieces[last]), unit,
				      ranges))
				return false;
			first = last + 1;
		}
	}
	vector_sort(&ranges->all, compare_ranges);
	return true;
}

struct decoder *trace_rewind(struct trace *trace, const struct range_of_stream *range)
{
	vector_each(each, &trace->tasks.threads) {
		struct trace_thread *thread = *each;
		thread->program = 0;
		thread->is_over = thread->is_stale = false;
	}
	struct stream *stream = trace->streams.current =
		map_get(&trace->streams.by_number, range->stream);
	assert(stream); // the range was listed from it
	stream_make_decoder(stream);
	stream->turn = 0;
	if (trace->setup.is_ordered)
		stream->decoder.context = stream->thread->context;
	else
		stream->thread = NULL;
	if (range->lead_in < range->start)
		tokeniser_lose_sync(&stream->decoder.tokeniser);
	stream->decoder.host.waits = NULL;
	return trace->streams.decoder = &stream->decoder;
}

uint64_t trace_step_end(const struct trace *trace, uint64_t offset, uint64_t end)
{
	return MIN(MIN(end, offset + READ_BYTES), end_of(piece_at(trace->streams.current, offset)));
}

int trace_read_at(struct trace *trace, uint64_t offset, uint8_t *bytes, size_t size,
		  struct ptsight_error *error)
{
	const struct piece *piece = piece_at(trace->streams.current, offset);
	trace->streams.current->reference_tsc = piece->reference;
	if (!piece->bytes)
		return stored_read_packets(&piece->stored, &trace->streams.frame,
					   offset - piece->offset, bytes, size, error);
	memcpy(bytes, piece->bytes + (offset - piece->offset), size);
	return 0;
}

bool trace_enter_now(struct trace *trace)
{
	trace->streams.current->may_enter = true;
	return turns_enter(trace->streams.current, trace->streams.decoder);
}

uint64_t trace_turn_key(const struct trace *trace)
{
	const struct stream *stream = trace->streams.current;
	return hash_mix(hash_mix(hash_mix(0, stream->turn), (uintptr_t)stream->thread),
			(uintptr_t)stream->decoder.view.space);
}

uint64_t trace_program_key(const struct trace *trace)
{
	const struct trace_thread *thread = trace->streams.current->thread;
	const struct space *space = trace->streams.decoder->view.space;
	if (!thread || !space)
		return 0;
	const struct program *program =
		&thread->programs.items[trace->setup.is_ordered ? trace->streams.current->program
								: thread->program];
	// Where sideband comes first, each reading numbers the spaces that it names alike.
	bool is_numbered = !trace->setup.is_ordered && space->mappings.all.count;
	return hash_mix(hash_mix(hash_mix(1, program->process->pid), program->start_ns),
			is_numbered ? space->first_layout : 0);
}
