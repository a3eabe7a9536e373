// One stream of packets with its decoder: its clock, and the holes in it.
#include "base/bytes.h"
#include "trace/parts.h"

#define TSC_PACKET_BITS 56

static void count_gap(void *stream, enum gap_kind kind)
{
	((struct stream *)stream)->trace->gaps[kind]++;
}

/** A decoder that pauses within a window needs buffers of its own. */
static bool may_pause(const struct trace *trace)
{
	return trace->plan.merges || (trace->setup.per_cpu && !trace->setup.is_ordered);
}

bool streams_add_workspaces(struct streams *streams, size_t count)
{
	while (streams->workspaces.count < count) {
		AUTO(free) struct workspace *workspace = calloc(1, sizeof(*workspace));
		if (!workspace || !vector_reserve(&streams->workspaces, count))
			return false;
		streams->workspaces.items[streams->workspaces.count++] = TAKE(workspace);
	}
	return true;
}

void stream_make_decoder(struct stream *stream)
{
	struct trace *trace = stream->trace;
	stream->decoder = (struct decoder){
		.graph = trace->graph,
		.workspace = may_pause(trace) ? (struct workspace *)(stream + 1)
					      : trace->streams.workspaces.items[0],
		.listener = &trace->observer.listener,
		.host = { turns_enter, trace->plan.merges ? queue_waits : NULL, queue_wait,
			  count_gap, trace->filter.count ? filter_leaves_out : NULL },
		.host_context = stream,
		.tokeniser = tokeniser_make(trace->streams.tokeniser, &trace->setup.pt),
	};
	stream->decoder.tokeniser.takes_notes = trace->observer.listener.noted != NULL;
}

static struct stream *add_stream(struct trace *trace, const struct record *record)
{
	struct stream *stream =
		calloc(1, sizeof(*stream) + (may_pause(trace) ? sizeof(struct workspace) : 0));
	if (!stream || !map_put(&trace->streams.by_number, record->trace.stream, stream)) {
		free(stream);
		return NULL;
	}
	stream->trace = trace;
	stream->number = record->trace.stream;
	stream->cpu = trace->setup.per_cpu && !trace->setup.is_ordered ? record->trace.cpu : NO_CPU;
	stream->pid = record->pid;
	stream->tid = record->tid;
	stream_make_decoder(stream);
	return stream;
}

struct stream *stream_of(struct trace *trace, const struct record *record)
{
	struct stream *stream = map_get(&trace->streams.by_number, record->trace.stream);
	if (stream || !trace->setup.is_ordered)
		return stream ? stream : add_stream(trace, record);

	// A thread's new stream is that of its next program.
	struct trace_thread *thread = tasks_thread(trace, record->tid, record->tid, UINT64_MAX);
	if (!thread || (thread->stream && !tasks_end_program(trace, thread, false)) ||
	    !tasks_observe(trace, thread) || !(stream = add_stream(trace, record)))
		return NULL;
	thread->stream = trace->plan.merges ? NULL : stream;
	thread->users = 1;
	stream->program = thread->programs.count - 1;
	stream->thread = thread;
	stream->decoder.context = thread->context;
	return stream;
}

void stream_free(struct stream *stream)
{
	queue_fini(stream);
	map_fini(&stream->own_threads);
	free(stream);
}

uint64_t stream_time_ns(const struct stream *stream, uint64_t packet_tsc)
{
	const struct trace *trace = stream->trace;
	if (!trace->setup.clock.multiplier || !stream->decoder.tokeniser.timing.has_tsc ||
	    !packet_tsc)
		return UINT64_MAX;

	// The packet lacks the top byte; the nearest value to the reference supplies it.
	uint64_t reference = stream->reference_tsc > 1 ? stream->reference_tsc : packet_tsc;
	uint64_t tsc = reference + sign_extend(packet_tsc - reference, TSC_PACKET_BITS);
	return trace->setup.clock.zero + clock_ticks_ns(&trace->setup.clock, tsc);
}

/** A listener asks the trace for the time and the code of whatever it is told. */
static void make_current(struct stream *stream)
{
	stream->trace->streams.current = stream;
	stream->trace->streams.decoder = &stream->decoder;
	graph_use_lane(stream->trace->graph, stream->decoder.lane);
}

void stream_skip(struct stream *stream, enum gap_kind kind)
{
	make_current(stream);
	if (!stream->is_after_gap)
		decoder_skip(&stream->decoder, kind);
	stream->is_after_gap = true;
}

/** Counts the cuts that the stream has reached, and returns how far it is to the next one. */
static uint64_t pass_cuts(struct stream *stream)
{
	struct trace *trace = stream->trace;
	uint64_t distance = UINT64_MAX;
	for (size_t i = trace->streams.cuts.count; i--;) {
		const struct cut *cut = &trace->streams.cuts.items[i];
		if (!stream_owns(stream, cut))
			continue;
		if (cut->offset > stream->offset) {
			distance = MIN(distance, cut->offset - stream->offset);
			continue;
		}
		stream_skip(stream, GAP_TRUNCATED);
		vector_remove(&trace->streams.cuts, i);
	}
	return distance;
}

void stream_seek(struct stream *stream, uint64_t offset)
{
	bool is_snapshot = stream->trace->setup.is_snapshot;
	bool follows = stream->offset - offset < PADDING_BYTES;
	stream->offset = offset;
	pass_cuts(stream);
	stream->decoder.tokeniser.offset = offset - stream->decoder.unparsed_count;
	if ((is_snapshot || stream->trace->setup.is_ring || stream->is_tail) && !stream->has_begun)
		tokeniser_lose_sync(&stream->decoder.tokeniser); // what came before was not wanted
	else if (!follows && (stream->has_begun || !stream->trace->setup.is_foreign))
		stream_skip(stream, is_snapshot ? GAP_SNAPSHOT : GAP_LOST);
	stream->has_begun = true;
}

void stream_note_time(const struct stream *stream)
{
	const struct decoder *decoder = &stream->decoder;
	if (decoder->context && !decoder->is_paused)
		trace_note_time(stream->trace, stream_time_ns(stream, decoder->clocks[0].tsc));
	else if (decoder->context && stream->trace->plan.until_ns)
		trace_note_time(stream->trace, stream_time_ns(stream, decoder->stamp->tsc));
}

size_t stream_feed(struct stream *stream, const uint8_t *bytes, size_t size)
{
	struct trace *trace = stream->trace;
	struct decoder *decoder = &stream->decoder;
	make_current(stream);
	size = size ? MIN(size, pass_cuts(stream)) : 0;
	const struct bypass *bypass = &trace->bypass;
	size_t taken = bypass->feed ? bypass->feed(bypass->context, stream->number, stream->offset,
						   bytes, size)
				    : decoder_feed(decoder, bytes, size);
	trace->streams.fed_bytes += taken;
	stream->offset += taken;
	stream->is_after_gap &= !taken;

	const struct timing *timing = &decoder->tokeniser.timing;
	trace->facts.has_cycles |= timing->has_cycles;
	trace->facts.has_fine_time |= timing_is_fine(timing) && trace->setup.clock.multiplier;
	if (!trace->plan.is_read_whole)
		stream_note_time(stream);
	return taken;
}

static void take_lock(void *host)
{
	struct stream *stream = host;
	if (stream->decoder.lock)
		pthread_mutex_lock(stream->decoder.lock);
	make_current(stream);
}

static void drop_lock(struct stream *stream)
{
	pthread_mutex_t *lock = TAKE(stream->decoder.lock);
	if (lock)
		pthread_mutex_unlock(lock);
}

static void drain(struct feed *feed)
{
	struct stream *stream = feed->context;
	stream->decoder.lock = feed->lock;
	stream->decoder.host.relock = take_lock;
	take_lock(stream);
	decoder_drain_feed(&stream->decoder, feed);
	stream->trace->facts.trace_bytes += feed->bytes;
	feed->bytes = 0;
	stream->is_after_gap = false;
	stream_note_time(stream);
	drop_lock(stream);
}

static bool open_feed(struct trace *trace, const struct record *record, struct feed *feed)
{
	struct stream *stream = stream_of(trace, record);
	if (!stream || !streams_add_workspaces(&trace->streams, feed->lane + 1))
		return false;
	stream->reference_tsc = record->trace.reference;
	stream->decoder.lane = feed->lane;
	stream->decoder.workspace = trace->streams.workspaces.items[feed->lane];
	feed->drain = drain;
	feed->context = stream;
	decoder_open_feed(&stream->decoder, feed);
	return !trace->graph->failed;
}

bool trace_open_feed(void *trace, const struct record *record, struct feed *feed)
{
	if (feed->lock)
		pthread_mutex_lock(feed->lock);
	bool is_open = open_feed(trace, record, feed);
	if (feed->lock)
		pthread_mutex_unlock(feed->lock);
	return is_open;
}

uint64_t trace_now_ns(const struct trace *trace)
{
	return stream_time_ns(trace->streams.current, trace->streams.current->decoder.stamp->tsc);
}

uint32_t trace_cpu(const struct trace *trace)
{
	return trace->streams.current->cpu;
}
