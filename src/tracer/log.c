// The instruction log. Offsets count from the end, so a tail of the ring is decoded twice: once to
// count its instructions, and once, a piece at a time, to hand out those that are wanted.
#include "tracer/replay.h"
#include "x86/text.h"

_Static_assert(sizeof(((struct ptsight_log_entry *)0)->text) == X86_TEXT_BYTES,
	       "x86_text() fills it");

/** Instructions of one block, or a gap. */
struct run {
	struct place place;
	unsigned skipped, count;
	const char *gap;
};

struct ptsight_log {
	struct playback playback;
	uint8_t *packets;
	bool is_cut; // a last gap is yet to be handed out

	// These count instructions from the start of the tail.
	uint64_t total;
	uint64_t first, end; // of those that are wanted
	uint64_t decoded, delivered;

	VECTOR(struct run) runs; // decoded, and wanted
	size_t next_run;
	struct block_cursor cursor; // within that run, if `done` is not 0
	unsigned done;
};

static void add_run(struct ptsight_log *log, struct run run)
{
	log->playback.trace->graph->failed |= !vector_push(&log->runs, run);
}

static void on_ran(void *context, struct place place, unsigned count, enum way way)
{
	(void)way;
	struct ptsight_log *log = context;
	uint64_t start = log->decoded;
	log->decoded += count;
	uint64_t from = MAX(start, log->first), to = MIN(log->decoded, log->end);
	if (from < to)
		add_run(log,
			(struct run){ place, (unsigned)(from - start), (unsigned)(to - from) });
}

/** A gap goes with the instruction before it, or if there is none, with the one after it. */
static void on_lost(void *context, enum gap_kind kind)
{
	struct ptsight_log *log = context;
	if (log->packets && log->decoded <= log->end && (log->decoded > log->first || !log->first))
		add_run(log, (struct run){ .gap = playback_explain(&log->playback, kind) });
}

static int rewind_to(struct ptsight_log *log, const struct ptsight_tracer *tracer,
		     const struct lifeline *thread, struct ring_view tail,
		     struct ptsight_error *error)
{
	playback_close(&log->playback);
	log->decoded = 0;
	return playback_open(&log->playback, tracer, thread, tail,
			     (struct listener){ .ran = on_ran, .lost = on_lost }, log, error);
}

/** Cuts @view down to a tail that goes back beyond @offset, if it can, and counts what is in it. */
static int count_tail(struct ptsight_log *log, const struct ptsight_tracer *tracer,
		      const struct lifeline *thread, uint64_t offset, struct ring_view *view,
		      struct ptsight_error *error)
{
	for (size_t size = FIRST_TAIL_BYTES;; size *= TAIL_GROWTH) {
		struct ring_view tail = view_tail(*view, size);
		TRY(rewind_to(log, tracer, thread, tail, error));
		TRY(playback_finish(&log->playback, error));
		log->total = log->decoded;
		if (tail.size == view->size || (log->total && log->total - 1 > offset)) {
			*view = tail;
			return 0;
		}
	}
}

int ptsight_log_open(struct ptsight_tracer *tracer, uint32_t tid,
		     const struct ptsight_log_options *options, struct ptsight_log **out,
		     struct ptsight_error *error)
{
	if (options->size < sizeof(*options) || !options->count)
		return fail(error, EINVAL, "the size or the count of the options is not set");
	TRY(ptsight_tracer_update(tracer, error));
	struct lifeline *thread = tracer_find(tracer, tid);
	if (!is_traced(thread))
		return fail(error, ENODATA, "the thread with the id %u is not traced", tid);
	AUTO(ptsight_log) struct ptsight_log *log = calloc(1, sizeof(*log));
	if (!log)
		return fail_no_memory(error);

	bool is_latest = options->offset == PTSIGHT_LOG_LATEST;
	uint64_t offset = is_latest ? options->count - 1 : options->offset;
	struct ring_view view;
	TRY(tracer_view(tracer, thread, &view, error));
	TRY(count_tail(log, tracer, thread, offset, &view, error));
	if (offset >= log->total && !is_latest)
		return fail(error, ERANGE,
			    "offset %lu is beyond the log, which has %lu instruction%s", offset,
			    log->total, log->total == 1 ? "" : "s");
	log->delivered = log->first = offset < log->total ? log->total - 1 - offset : 0;
	log->end = log->first + MIN(options->count, log->total - log->first);
	log->is_cut = thread->is_cut && log->end == log->total;

	if (!(log->packets = malloc(view.size + 1)))
		return fail_no_memory(error);
	if (view.size)
		view.bytes = memcpy(log->packets, view.bytes, view.size);
	TRY(rewind_to(log, tracer, thread, view, error));
	*out = TAKE(log);
	return 0;
}

static void describe_instruction(struct ptsight_log *log, const struct run *run,
				 struct ptsight_log_entry *entry)
{
	const struct trace *trace = log->playback.trace;
	struct block_cursor *cursor = &log->cursor;
	if (!log->done) {
		*cursor = block_first(trace->graph, run->place.block);
		for (unsigned i = 0; i < run->skipped; i++)
			block_advance(cursor);
	}
	size_t size;
	const uint8_t *bytes = block_cursor_bytes(cursor, &size);
	entry->offset = log->total - ++log->delivered;
	entry->vaddr = run->place.bias + cursor->offset;
	entry->module = function_module_name(&trace->modules, run->place.block->function);
	entry->function = function_name(&trace->modules, run->place.block->function);
	entry->function_offset = block_cursor_distance(cursor);
	entry->length = block_advance(cursor).length;
	memcpy(entry->bytes, bytes, entry->length);
	x86_text(cursor->detail->mode, bytes, entry->length, entry->vaddr, entry->text);
}

/** Returns 1, or 0 at the end. The graph grows, and moves the cursor's block, only between runs. */
static int next_entry(struct ptsight_log *log, struct ptsight_log_entry *entry,
		      struct ptsight_error *error)
{
	while (log->next_run == log->runs.count) {
		log->next_run = log->runs.count = 0;
		int more = log->decoded <= log->end ? playback_step(&log->playback, error) : 0;
		TRY(more);
		if (more)
			continue;
		entry->gap = log->is_cut ? CUT_REASON : NULL;
		log->is_cut = false;
		return entry->gap != NULL;
	}
	const struct run *run = &log->runs.items[log->next_run];
	entry->gap = run->gap;
	if (!run->gap)
		describe_instruction(log, run, entry);
	if (++log->done >= run->count) {
		log->done = 0;
		log->next_run++;
	}
	return 1;
}

ssize_t ptsight_log_read(struct ptsight_log *log, struct ptsight_log_entry *entries,
			 size_t entry_size, size_t capacity, struct ptsight_error *error)
{
	if (entry_size < sizeof(*entries))
		return fail(error, EINVAL, "an entry has %zu bytes, not %zu", sizeof(*entries),
			    entry_size);
	size_t count = 0;
	for (int more = 1; more && count < capacity; count += (size_t)more) {
		void *entry = memset((char *)entries + count * entry_size, 0, entry_size);
		more = next_entry(log, entry, error);
		TRY(more);
	}
	return (ssize_t)count;
}

void ptsight_log_close(struct ptsight_log *log)
{
	if (!log)
		return;
	playback_close(&log->playback);
	vector_fini(&log->runs);
	free(log->packets);
	free(log);
}
