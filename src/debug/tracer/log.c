// Handing out the instructions of a log, whoever decodes them.
#include "debug/tracer/log.h"

#include "base/sized.h"
#include "base/text.h"
#include "x86/text.h"

_Static_assert(sizeof(((struct ptsight_log_entry *)0)->text) == X86_TEXT_BYTES,
	       "x86_text() fills it");

int log_new(const struct ptsight_log_options *options, const struct log_supplier *supplier,
	    struct ptsight_log **out, struct ptsight_error *error)
{
	struct ptsight_log_options taken;
	TRY(sized_take(&taken, sizeof(taken), options, "ptsight_log_options", error));
	if (!taken.count)
		return fail(error, EINVAL, "the log's options need a count of instructions");
	struct ptsight_log *log = calloc(1, sizeof(*log) + supplier->context_bytes);
	TRY_MEMORY(log, error);
	bool is_latest = taken.offset == PTSIGHT_LOG_LATEST;
	*log = (struct ptsight_log){ supplier, log + 1, is_latest ? taken.count - 1 : taken.offset,
				     taken.count, is_latest };
	*out = log;
	return 0;
}

int log_choose(struct ptsight_log *log, uint64_t total, const char *last_gap,
	       struct ptsight_error *error)
{
	if (log->offset >= total && !log->is_latest)
		return fail(error, ERANGE,
			    "offset %lu is beyond the log, which has %lu instruction%s",
			    log->offset, total, plural(total));
	log->total = total;
	log->delivered = log->first = log->offset < total ? total - 1 - log->offset : 0;
	log->end = log->first + MIN(log->count, total - log->first);
	log->last_gap = log->end == total ? last_gap : NULL;
	log->decoded = 0;
	log->is_chosen = true;
	return 0;
}

static void add_run(struct ptsight_log *log, struct log_run run)
{
	log->trace->graph->failed |= !vector_push(&log->runs, run);
}

void log_ran(void *context, struct place place, unsigned count, enum way way)
{
	(void)way;
	struct ptsight_log *log = context;
	uint64_t start = log->decoded;
	log->decoded += count;
	uint64_t from = MAX(start, log->first), to = MIN(log->decoded, log->end);
	if (from < to)
		add_run(log,
			(struct log_run){ place, (unsigned)(from - start), (unsigned)(to - from) });
}

/** A gap goes with the instruction before it, or if there is none, with the one after it. */
void log_lost(void *context, enum gap_kind kind)
{
	struct ptsight_log *log = context;
	if (log->is_chosen && log->decoded <= log->end &&
	    (log->decoded > log->first || !log->first))
		add_run(log,
			(struct log_run){ .gap = gap_explain(kind, trace_decoder(log->trace)) });
}

static void describe_instruction(struct ptsight_log *log, const struct log_run *run,
				 struct ptsight_log_entry *entry)
{
	const struct trace *trace = log->trace;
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
		int more = log->decoded <= log->end ? log->supplier->step(log, error) : 0;
		TRY(more);
		if (more)
			continue;
		entry->gap = TAKE(log->last_gap);
		return entry->gap != NULL;
	}
	const struct log_run *run = &log->runs.items[log->next_run];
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
	TRY(sized_check(entry_size, sizeof(*entries), "ptsight_log_entry", error));
	if (!capacity)
		return fail(error, EINVAL, "there is no room for an entry; give a capacity");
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
	log->supplier->close(log->context);
	vector_fini(&log->runs);
	free(log);
}
