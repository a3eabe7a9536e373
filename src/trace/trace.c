// A trace's life, and where each kind of record goes.
#include <fcntl.h>

#include "trace/parts.h"

int trace_new(const char *symfs, enum decoder_choice choice, struct trace **out,
	      struct ptsight_error *error)
{
	AUTO(trace) struct trace *trace = calloc(1, sizeof(*trace));
	TRY_MEMORY(trace && modules_init(&trace->modules, symfs), error);
	trace->setup = (struct setup){ .is_ordered = true, .has_pt = true };
	trace->tasks.kernel =
		(struct process){ KERNEL_PID, .space = &trace->tasks.kernel.own_space };
	space_init(trace->tasks.kernel.space, &trace->tasks.stamps, NULL, 0);
	trace->choice = choice;
	trace->streams.tokeniser = choice <= DECODER_EAGER    ? tokeniser_best_kind()
				   : choice == DECODER_SCALAR ? TOKENISER_SCALAR
							      : TOKENISER_PLAIN;
	trace->graph = graph_new(&trace->modules, choice == DECODER_REFERENCE);
	TRY_MEMORY(trace->graph && streams_add_workspaces(&trace->streams, 1), error);
	*out = TAKE(trace);
	return 0;
}

void trace_free(struct trace *trace)
{
	map_each(stream, &trace->streams.by_number)
		stream_free(stream->pointer);
	map_fini(&trace->streams.by_number);
	tasks_fini(trace);
	turns_fini(trace);
	absences_fini(trace);
	filter_fini(trace);
	vector_fini(&trace->streams.cuts);
	auto_open_frame(&trace->streams.frame);
	sideband_queue_fini(trace);
	vector_fini(&trace->embedded.bytes);
	auto_image(&trace->embedded.debug);
	if (trace->graph)
		graph_free(trace->graph);
	modules_fini(&trace->modules);
	vector_each(workspace, &trace->streams.workspaces)
		free(*workspace);
	vector_fini(&trace->streams.workspaces);
	free(trace->facts.backend);
	free(trace->facts.command);
	free(trace);
}

int trace_map_module(struct trace *trace, uint32_t pid, struct mapping mapping,
		     struct ptsight_error *error)
{
	return code_map(trace, pid, mapping) ? 0 : fail_no_memory(error);
}

void trace_note_loss(struct trace *trace, const char *reason)
{
	trace->gaps[GAP_LOST]++;
	trace->facts.loss_reason = reason;
}

void trace_note_time(struct trace *trace, uint64_t time_ns)
{
	if (time_ns == UINT64_MAX)
		return;
	trace->facts.first_time_ns =
		trace->facts.has_time ? MIN(trace->facts.first_time_ns, time_ns) : time_ns;
	trace->facts.has_time = true;
	trace->facts.last_time_ns = MAX(trace->facts.last_time_ns, time_ns);
}

int stored_read(const struct stored *stored, uint64_t at, void *bytes, size_t size,
		struct ptsight_error *error)
{
	AUTO(fd) int opened = stored->path ? open(stored->path, O_RDONLY | O_CLOEXEC) : -1;
	const char *name = stored->path ? stored->path : "the trace";
	for (size_t done = 0; done < size;) {
		ssize_t got =
			stored->path && opened < 0
				? -1
				: pread(stored->path ? opened : stored->fd, (uint8_t *)bytes + done,
					size - done, (off_t)(stored->offset + at + done));
		if (got < 0)
			return fail_errno(error, "cannot read %s", name);
		if (got == 0)
			return fail(error, EIO, "%s has been cut short while it was being read",
				    name);
		done += (size_t)got;
	}
	return 0;
}

int stored_read_packets(const struct stored *stored, struct open_frame *open, uint64_t at,
			void *bytes, size_t size, struct ptsight_error *error)
{
	if (!stored->size)
		return stored_read(stored, at, bytes, size, error);
	if (!open->packets.count || open->offset != stored->offset) {
		open->packets.count = 0;
		open->offset = stored->offset;
		TRY_MEMORY(vector_reserve(&open->frame, stored->frame_size), error);
		open->frame.count = stored->frame_size;
		TRY(stored_read(stored, 0, open->frame.items, open->frame.count, error));
		TRY_MEMORY(frame_open(open, stored->size), error);
	}
	memcpy(bytes, open->packets.items + at, size);
	return 0;
}

static void take_end(struct trace *trace, enum end_reason reason)
{
	trace->ended = true;
	if (end_loss_text(reason))
		trace_note_loss(trace, end_loss_text(reason));
}

static bool replace_text(char **text, const char *with)
{
	free(*text);
	*text = with ? strdup(with) : NULL;
	return *text || !with;
}

static int take_header(struct trace *trace, const struct record *record,
		       struct ptsight_error *error)
{
	trace->setup = *record->setup;
	trace->setup.filter = NULL;
	trace->graph->times_are_rough = !trace->setup.is_ordered;
	TRY_MEMORY(replace_text(&trace->facts.backend, record->text), error);
	if (record->setup->filter)
		TRY(filter_parse(trace, record->setup->filter, error));
	return kernel_map_named(trace, error);
}

static bool take_loss(struct trace *trace, const struct record *record)
{
	if (record->loss.kind == LOSS_TRUNCATED && trace->setup.has_pt)
		return vector_push(
			&trace->streams.cuts,
			(struct cut){ trace->setup.per_cpu ? record->loss.cpu : record->tid,
				      record->loss.offset });
	if (record->loss.kind == LOSS_SIDEBAND)
		trace->gaps[GAP_SIDEBAND]++;
	else if (record->loss.kind == LOSS_OTHER)
		trace_note_loss(trace, record->text);
	return true;
}

static bool take_packets(struct trace *trace, const struct record *record)
{
	struct stream *stream = stream_of(trace, record);
	if (!stream)
		return false;
	trace->facts.trace_bytes += record->size;
	if (!trace_defers(trace) && !record->bytes)
		trace->streams.unfinished = stream;
	if (trace_defers(trace) || !record->bytes)
		return queue_add(stream, record);
	stream->reference_tsc = record->trace.reference;
	stream_seek(stream, record->trace.offset);
	stream_feed(stream, record->bytes, record->size);
	return !trace->graph->failed;
}

/** Takes a record whose only way to fail is to run out of memory. */
static bool take_simple(struct trace *trace, const struct record *record)
{
	switch (record->kind) {
	case RECORD_COMMAND:
		return replace_text(&trace->facts.command, record->text);
	case RECORD_CONDITIONS:
		trace->facts.conditions = record->conditions;
		return true;
	case RECORD_CODE:
		return sideband_queue_line(trace, record);
	case RECORD_JIT_NAME:
		return code_take_name(trace, record);
	case RECORD_IMAGE:
		return code_take_piece(trace, record);
	case RECORD_TRACE:
		return take_packets(trace, record);
	case RECORD_SAMPLE:
		return sideband_queue_sample(trace, record);
	case RECORD_LOST:
		return take_loss(trace, record);
	case RECORD_EVENTS:
		return trace->facts.has_events = true;
	case RECORD_ROUND:
		return sideband_queue_end_round(trace, record->time_ns);
	case RECORD_END:
		take_end(trace, record->end.reason);
		return true;
	default:
		return true;
	}
}

int trace_take(void *trace, const struct record *record, struct ptsight_error *error)
{
	completeness_take(&((struct trace *)trace)->completeness, record);
	switch (record->kind) {
	case RECORD_HEADER:
		return take_header(trace, record, error);
	case RECORD_EXEC:
	case RECORD_NAME:
	case RECORD_FORK:
	case RECORD_SHARE:
	case RECORD_EXIT:
	case RECORD_MAP:
	case RECORD_CHANGING:
	case RECORD_SWITCH:
	case RECORD_SPACE:
		return sideband_queue_record(trace, record, error);
	default:
		return take_simple(trace, record) ? 0 : fail_no_memory(error);
	}
}

int trace_finish(struct trace *trace, struct ptsight_error *error)
{
	TRY_MEMORY(sideband_queue_end_round(trace, UINT64_MAX), error);
	for (int more = 1; more;) {
		more = trace_work(trace, error);
		TRY(more);
	}
	trace->gaps[GAP_TRUNCATED] += trace->streams.cuts.count;
	trace->streams.cuts.count = 0;
	map_each(entry, &trace->streams.by_number) {
		const struct stream *stream = entry->pointer;
		if (trace->plan.is_read_whole)
			stream_note_time(stream);
		trace->gaps[GAP_SKIPPED] += stream->has_dropped;
		// What was cut off a tail that has told no time may be later than all the others.
		if (stream->is_tail && trace->streams.by_number.count > 1)
			trace->streams.tail_start_ns = UINT64_MAX;
	}
	vector_each(thread, &trace->tasks.threads)
		TRY_MEMORY(tasks_end_program(trace, *thread, true), error);
	return 0;
}
