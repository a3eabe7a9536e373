// Each use makes a trace of its own, so that nothing but the rings and the journal lasts.
#include "debug/tracer/replay.h"

#include "perfdata/writer.h"
#include "record/sideband.h"

static int send_process(const struct ptsight_tracer *tracer, const struct sink *sink,
			struct ptsight_error *error)
{
	struct record header = { RECORD_HEADER, .text = tracer->supplier->backend,
				 .setup = &tracer->setup };
	struct record command = { RECORD_COMMAND, .text = tracer->command };
	TRY(sink_take(sink, &header, error));
	TRY(command.text ? sink_take(sink, &command, error) : 0);
	return journal_send(&tracer->journal, sink, error);
}

static int send_thread(const struct ptsight_tracer *tracer, const struct lifeline *thread,
		       const struct sink *sink, struct ptsight_error *error)
{
	return sideband_send_thread(sink, tracer->pid, thread->tid, thread->start_ns,
				    *thread->name ? thread->name : NULL, error);
}

/** Ends sideband that is not in order, which lets the packets be decoded as they come. */
static int send_round(const struct ptsight_tracer *tracer, const struct sink *sink,
		      struct ptsight_error *error)
{
	struct record round = { RECORD_ROUND, NO_THREAD, NO_THREAD, UINT64_MAX };
	return tracer->setup.is_ordered ? 0 : sink_take(sink, &round, error);
}

static struct record record_of(const struct ptsight_tracer *tracer, const struct lifeline *thread,
			       struct ring_view packets, uint32_t stream)
{
	return (struct record){
		RECORD_TRACE,
		tracer->pid,
		thread->tid,
		.bytes = packets.bytes,
		.size = packets.size,
		.trace = { stream, packets.offset, thread->reference_tsc, NO_CPU }
	};
}

static int send_ring(struct ptsight_tracer *tracer, struct lifeline *thread, uint32_t stream,
		     const struct sink *sink, struct ptsight_error *error)
{
	struct ring_view packets;
	TRY(tracer_view(tracer, thread, &packets, error));
	struct record record = record_of(tracer, thread, packets, stream);
	// In one piece, since perf would take each for a snapshot of its own.
	TRY(record.size ? sink_take(sink, &record, error) : 0);
	if (!thread->exit_ns || !tracer->setup.is_ordered)
		return 0;
	struct record exit = { RECORD_EXIT, tracer->pid, thread->tid, thread->exit_ns,
			       .parent = { tracer->pid, thread->tid } };
	return sink_take(sink, &exit, error);
}

int replay_all(struct ptsight_tracer *tracer, const struct lifeline *only, const struct sink *sink,
	       struct ptsight_error *error)
{
	// In order, a thread has to end before another takes its id. Otherwise sideband goes first.
	bool is_ordered = tracer->setup.is_ordered, is_cut = false;
	TRY(send_process(tracer, sink, error));
	vector_each(thread, &tracer->threads)
		if (!is_ordered && is_traced(*thread))
			TRY(send_thread(tracer, *thread, sink, error));
	TRY(send_round(tracer, sink, error));

	uint32_t stream = 0;
	vector_each(thread, &tracer->threads) {
		if (!is_traced(*thread) || (only && *thread != only))
			continue;
		TRY(is_ordered ? send_thread(tracer, *thread, sink, error) : 0);
		TRY(send_ring(tracer, *thread, stream++, sink, error));
		is_cut |= (*thread)->is_cut;
	}
	struct record end = { RECORD_END, .end.reason = is_cut ? END_STOPPED : END_AS_ASKED };
	return sink_take(sink, &end, error);
}

static int write_record(void *writer, const struct record *record, struct ptsight_error *error)
{
	return writer_add(writer, record, error);
}

int ptsight_tracer_save(struct ptsight_tracer *tracer, const char *path,
			struct ptsight_error *error)
{
	TRY(ptsight_tracer_update(tracer, error));
	TRY(tracer_check_active(tracer, error));
	struct writer *writer;
	AUTO(temp_file) struct temp_file temp = { 0 };
	TRY(writer_open_temp_file(&temp, path, error));
	TRY(writer_open(&temp, UINT64_MAX, &writer, error));
	int status = replay_all(tracer, NULL, &(struct sink){ write_record, writer }, error);
	struct ptsight_error later;
	int closed = writer_close(writer, status < 0 ? &later : error);
	TRY(status);
	return closed < 0 ? closed : temp_file_publish(&temp, error);
}

int replay_decode(void *trace, const struct record *record, struct ptsight_error *error)
{
	TRY(trace_take(trace, record, error));
	int more = record->kind == RECORD_TRACE;
	while (more > 0)
		more = trace_work(trace, error);
	return more;
}

int playback_open(struct playback *playback, const struct ptsight_tracer *tracer,
		  const struct lifeline *thread, struct ring_view packets, struct listener listener,
		  void *context, struct ptsight_error *error)
{
	TRY(trace_new("", DECODER_BEST, &playback->trace, error));
	playback->trace->observer = bare_observer(context, listener);
	playback->rest = record_of(tracer, thread, packets, 0);
	const struct sink sink = { replay_decode, playback->trace };
	TRY(send_process(tracer, &sink, error));
	TRY(send_thread(tracer, thread, &sink, error));
	return send_round(tracer, &sink, error);
}

int playback_step(struct playback *playback, struct ptsight_error *error)
{
	struct record piece = playback->rest;
	piece.size = MIN(piece.size, WINDOW_BYTES);
	if (!piece.size)
		return 0;
	playback->rest.bytes += piece.size;
	playback->rest.size -= piece.size;
	playback->rest.trace.offset += piece.size;
	TRY(replay_decode(playback->trace, &piece, error));
	return 1;
}

int playback_finish(struct playback *playback, struct ptsight_error *error)
{
	int more = 1;
	while (more > 0)
		more = playback_step(playback, error);
	return more;
}

void playback_close(struct playback *playback)
{
	auto_trace(&playback->trace);
	*playback = (struct playback){ 0 };
}
