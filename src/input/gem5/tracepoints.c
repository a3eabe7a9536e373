// A point is m5_sum(id, four words, thread), and any other event a record in a payload file. The
// program may use both m5ops for its own ends too, so what is not ours is no error.
#include "input/gem5/tracepoints.h"

#include "base/io.h"
#include "base/text.h"
#include "event/event.h"
#include "input/gem5/tasks.h"

#define MAX_NAME_BYTES 15

static int define(struct tracepoints *tracepoints, const char *text, size_t size, bool is_kernels,
		  struct ptsight_error *error)
{
	if (size > PTSIGHT_MAX_PAYLOAD_BYTES)
		return fail(error, E2BIG, "the definition of a tracepoint has %zu bytes", size);
	uint32_t id = ptsight_id_of(text, size);
	const struct definition_text *known = map_get(&tracepoints->definitions, id);
	if (known && (known->size != size || memcmp(known->text, text, size) != 0))
		return fail(error, EEXIST, "two tracepoints have the id 0x%x; rename or move one",
			    id);
	if (known)
		return 0;
	const struct definition_text definition = { text, (uint16_t)size, is_kernels };
	void *copy = arena_copy(&tracepoints->memory, &definition, sizeof(definition));
	return copy && map_put(&tracepoints->definitions, id, copy) ? 0 : fail_no_memory(error);
}

int tracepoints_define(struct tracepoints *tracepoints, const struct sites *sites,
		       struct ptsight_error *error)
{
	vector_each(site, &sites->all)
		if (!site->target)
			TRY(define(tracepoints, site->text, site->size, false, error));
	return 0;
}

int tracepoints_init(struct tracepoints *tracepoints, const struct gem5_options *options,
		     struct ptsight_error *error)
{
	*tracepoints = (struct tracepoints){ options };
	TRY_MEMORY(vector_reserve(&tracepoints->images, options->elf_count), error);
	for (size_t i = 0; i < options->elf_count; i++) {
		const char *path = options->elf_paths[i];
		struct image **image = &tracepoints->images.items[i];
		TRY(image_open(path, image, error));
		tracepoints->images.count++;
		if (!(*image)->elf)
			return fail(error, ENOEXEC, "%s is not an x86-64 ELF file", path);
		AUTO(sites) struct sites sites = { 0 };
		if (sites_read(&sites, *image, error) < 0 ||
		    tracepoints_define(tracepoints, &sites, error) < 0)
			return add_context(error, "%s", path);
	}
	return 0;
}

void tracepoints_fini(struct tracepoints *tracepoints)
{
	vector_each(image, &tracepoints->images)
		image_close(*image);
	vector_fini(&tracepoints->images);
	payloads_close(&tracepoints->payloads);
	sums_fini(&tracepoints->sums);
	map_fini(&tracepoints->definitions);
	map_fini(&tracepoints->threads);
	map_fini(&tracepoints->missing_files);
	arena_fini(&tracepoints->memory);
}

static struct known_thread *find_thread(struct tracepoints *tracepoints, uint32_t tid)
{
	const struct known_thread unknown = { NO_THREAD };
	struct known_thread *thread = map_get(&tracepoints->threads, tid);
	if (thread)
		return thread;
	thread = arena_copy(&tracepoints->memory, &unknown, sizeof(unknown));
	return thread && map_put(&tracepoints->threads, tid, thread) ? thread : NULL;
}

/** Learns the kernel's definitions, which may precede the log, and the process of a thread. */
static int inventory_take(struct tracepoints *tracepoints, const struct payload_file *file,
			  struct ptsight_error *error)
{
	struct known_thread *thread = find_thread(tracepoints, (uint32_t)file->stamp);
	TRY_MEMORY(thread, error);
	thread->pid = (uint32_t)(file->stamp >> 32);
	// Each process starts a file, whereas a thread that has only points does not.
	const bool is_alone = !tracepoints->only_pid || tracepoints->only_pid == thread->pid;
	if (thread->pid != NO_THREAD)
		tracepoints->only_pid = is_alone && file->tells_of_forks ? thread->pid : NO_THREAD;

	struct cursor cursor = cursor_of(file->image->bytes, file->image->size);
	struct ptsight_record record;
	for (const uint8_t *payload; (payload = payload_read(&cursor, &record));)
		if (record.id == PTSIGHT_ID_DEFINITION &&
		    define(tracepoints, (const char *)payload, record.size, true, error) < 0)
			return add_context(error, "%s", file->path);
	return 0;
}

static void note_misfit(struct misfits *misfits, const struct m5op *m5op, uint64_t value)
{
	if (misfits->count++)
		return;
	misfits->line_number = m5op->line_number;
	misfits->value = value;
}

/** Fills in the process, which a point lacks, and the core, which only an Exec line has. */
static void place_event(const struct tracepoints *tracepoints, struct known_thread *thread,
			const struct m5op *m5op, struct stored_event *event)
{
	if (event->pid != NO_THREAD)
		thread->pid = event->pid;
	else
		event->pid = thread->pid != NO_THREAD ? thread->pid : tracepoints->only_pid ?: NO_THREAD;

	if (tracepoints->run.has_kernel_flow) {
		event->cpu =
			event->cpu == NO_EVENT_CPU && !m5op->has_rival ? m5op->core : event->cpu;
		event->tid = event->tid ?: FIRST_IDLE_TID + event->cpu;
		return;
	}
	// In syscall-emulation mode a thread keeps its core.
	if (m5op->tid && !m5op->has_rival)
		thread->sure = *m5op;
	const struct m5op *placed = thread->sure.tid ? &thread->sure : m5op;
	if (placed->tid) {
		event->cpu = placed->core;
		event->pid = placed->pid;
		event->tid = placed->tid;
	}
}

/** Sends @text as an event with @id, at the time and place of @event. */
static int send_text(struct event_batch *batch, struct stored_event event, enum ptsight_id id,
		     const char *text, size_t size, struct ptsight_error *error)
{
	event.id = id;
	event.size = (uint16_t)size;
	return event_batch_add(batch, &event, text, error);
}

static int send_event(struct tracepoints *tracepoints, struct event_batch *batch,
		      const struct m5op *m5op, struct stored_event event, const void *payload,
		      struct ptsight_error *error)
{
	struct known_thread *thread = find_thread(tracepoints, event.tid);
	TRY_MEMORY(thread, error);
	place_event(tracepoints, thread, m5op, &event);
	if (event.id == PTSIGHT_ID_FILE || event.id == PTSIGHT_ID_DEFINITION)
		return 0;
	thread->is_named |= event.id == PTSIGHT_ID_NAME;

	struct definition_text *definition = map_get(&tracepoints->definitions, event.id);
	tracepoints->events += definition != NULL;
	if (definition && !definition->is_sent) {
		definition->is_sent = true;
		TRY(send_text(batch, event, PTSIGHT_ID_DEFINITION, definition->text,
			      definition->size, error));
	}
	if (definition && !definition->is_kernels) {
		const struct gem5_options *options = tracepoints->options;
		const char *name = options->elf_count ? path_basename(options->elf_paths[0]) : NULL;
		if (name && !thread->is_named && !tracepoints->run.has_emulated_flow)
			TRY(send_text(batch, event, PTSIGHT_ID_NAME, name,
				      strnlen(name, MAX_NAME_BYTES), error));
		thread->is_named = true;
		tracepoints->program_events++;
	}
	return event_batch_add(batch, &event, payload, error);
}

static size_t count_words(const struct definition_text *definition)
{
	size_t words = 0;
	for (size_t at = definition->size; at-- && definition->text[at] != '\t';)
		words += definition->text[at] == ':';
	return MIN(words, PTSIGHT_MAX_WORDS);
}

static int take_kernels_sum(struct tracepoints *tracepoints, struct event_batch *batch,
			    const struct m5op *m5op, struct ptsight_error *error)
{
	struct summed_record record;
	int is_whole = m5op->arguments[SUM_ID] >> 32 >= PTSIGHT_FIRST_HASH
			       ? sums_take(&tracepoints->sums, m5op, &record, error)
			       : 0;
	if (is_whole <= 0)
		return is_whole;
	if (!map_find(&tracepoints->definitions, record.id))
		note_misfit(&tracepoints->unknown_ids, m5op, record.id);
	const struct stored_event event = {
		record.id, (uint16_t)record.size, (uint16_t)record.cpu, record.pid, record.tid,
		m5op->tick
	};
	return send_event(tracepoints, batch, m5op, event, record.bytes, error);
}

static int take_sum(struct tracepoints *tracepoints, struct event_batch *batch,
		    const struct m5op *m5op, struct ptsight_error *error)
{
	if (is_kernels_sum(m5op))
		return take_kernels_sum(tracepoints, batch, m5op, error);
	uint64_t id = m5op->arguments[SUM_ID], thread = m5op->arguments[SUM_THREAD];
	const struct definition_text *definition = map_get(&tracepoints->definitions, id);
	if (!definition && (id < PTSIGHT_FIRST_HASH || id > UINT32_MAX || !thread))
		return 0;
	if (!definition)
		note_misfit(&tracepoints->unknown_ids, m5op, id);
	size_t words = definition ? count_words(definition) : PTSIGHT_MAX_WORDS;
	const struct stored_event event = { (uint32_t)id,     (uint16_t)(words * sizeof(uint64_t)),
					    NO_EVENT_CPU,     NO_THREAD,
					    (uint32_t)thread, m5op->tick };
	return send_event(tracepoints, batch, m5op, event, &m5op->arguments[SUM_WORDS], error);
}

static int take_record(struct tracepoints *tracepoints, struct event_batch *batch,
		       const struct m5op *m5op, const struct ptsight_record *record,
		       const uint8_t *payload, struct ptsight_error *error)
{
	const struct stored_event event = { record->id,
					    record->size,
					    (uint16_t)(record->cpu - 1),
					    (uint32_t)(record->stamp >> 32),
					    (uint32_t)record->stamp,
					    m5op->tick };
	if (event.id >= PTSIGHT_FIRST_HASH && !map_find(&tracepoints->definitions, event.id))
		note_misfit(&tracepoints->unknown_ids, m5op, event.id);
	return send_event(tracepoints, batch, m5op, event, payload, error);
}

/** Leaves a mark in the trace where an event is whose payload is not to be had. */
static int send_loss(struct event_batch *batch, const struct m5op *m5op,
		     struct ptsight_error *error)
{
	const uint64_t loss[] = { PTSIGHT_LOST_NO_PAYLOAD, 1 };
	const struct stored_event event = { PTSIGHT_ID_LOST, sizeof(loss), NO_EVENT_CPU,
					    NO_THREAD,	     NO_THREAD,	   m5op->tick };
	return event_batch_add(batch, &event, loss, error);
}

/** A file that we lack is taken for ours if it starts as ours do. */
static int take_stray_write(struct tracepoints *tracepoints, struct event_batch *batch,
			    const struct m5op *m5op, struct ptsight_error *error)
{
	uint64_t address = m5op->arguments[WRITE_NAME];
	if (m5op->arguments[WRITE_OFFSET] || m5op->arguments[WRITE_SIZE] != PAYLOAD_HEAD_BYTES)
		return map_find(&tracepoints->missing_files, address)
			       ? send_loss(batch, m5op, error)
			       : 0;
	note_misfit(&tracepoints->unknown_files, m5op, address);
	return map_ensure(&tracepoints->missing_files, address) ? 0 : fail_no_memory(error);
}

static int take_write(struct tracepoints *tracepoints, struct event_batch *batch,
		      const struct m5op *m5op, struct ptsight_error *error)
{
	uint64_t size = m5op->arguments[WRITE_SIZE], offset = m5op->arguments[WRITE_OFFSET];
	uint64_t address = m5op->arguments[WRITE_NAME];
	struct payload_file *file = map_get(&tracepoints->payloads.files, address);
	if (!file)
		return take_stray_write(tracepoints, batch, m5op, error);
	const struct image *image = file->image;
	if (offset > image->size || size > image->size - offset) {
		note_misfit(&tracepoints->cut_payloads, m5op, address);
		if (tracepoints->options->allows_cut)
			return send_loss(batch, m5op, error);
		return fail(error, EBADMSG,
			    "%s is cut: it has %zu bytes, and this event %lu from %lu on; "
			    "give --partial to import what there is",
			    file->path, image->size, size, offset);
	}
	file->logged_bytes += size;
	file->logged_end = MAX(file->logged_end, offset + size);
	if (file->logged_bytes > file->logged_end)
		return fail(error, EBADMSG,
			    "%s was overwritten here, as by a second run or by a process that "
			    "executes its own program again; give the log of one run",
			    file->path);

	struct ptsight_record record;
	struct cursor cursor = cursor_of(image->bytes + offset, size);
	const uint8_t *payload = payload_read(&cursor, &record);
	if (!payload || cursor.left || !record.id || record.size > PTSIGHT_MAX_PAYLOAD_BYTES)
		return fail(error, EBADMSG,
			    "the log does not match %s, which has no record of %lu bytes at %lu; "
			    "give the log and the payload files of one run",
			    file->path, size, offset);
	return take_record(tracepoints, batch, m5op, &record, payload, error);
}

static int judge_ids(const struct tracepoints *tracepoints, struct ptsight_error *error)
{
	const struct gem5_options *options = tracepoints->options;
	const struct misfits *ids = &tracepoints->unknown_ids;
	if (!ids->count)
		return 0;
	if (!tracepoints->program_events && options->elf_count)
		return fail(
			error, EBADMSG,
			"%s:%lu: the log does not match %s, which has no tracepoint with the id "
			"0x%lx or any later one; give --elf the files that gem5 ran",
			tracepoints->run.log_name, ids->line_number, options->elf_paths[0],
			ids->value);
	gem5_warn(options,
		  "%s:%lu: unknown event id 0x%lx, the first of %s m5op%s with one; give --elf the "
		  "program and each library that has tracepoints, as gem5 ran them",
		  tracepoints->run.log_name, ids->line_number, ids->value, COUNT_TEXT(ids->count),
		  plural(ids->count));
	return 0;
}

/** Warns of what the log and the payload files do not both have, and tells if the log is whole. */
static bool judge_files(const struct tracepoints *tracepoints)
{
	const struct gem5_options *options = tracepoints->options;
	const struct misfits *files = &tracepoints->unknown_files,
			     *cut = &tracepoints->cut_payloads;
	if (files->count)
		gem5_warn(options,
			  "%s:%lu: %s lacks the payload file that starts here, so any events in it "
			  "are lost; give gem5's output folder with --payloads",
			  tracepoints->run.log_name, files->line_number, options->payload_folder);
	if (cut->count) {
		const struct payload_file *file = map_get(&tracepoints->payloads.files, cut->value);
		gem5_warn(options, "%s is cut; events lost: %s", file->path,
			  COUNT_TEXT(cut->count));
	}
	map_each(entry, &tracepoints->payloads.files) {
		const struct payload_file *file = entry->pointer;
		if (!file->logged_end || file->logged_end == file->image->size || cut->count)
			continue;
		gem5_warn(options, "%s ends before %s does, so it is cut or of another run",
			  tracepoints->run.log_name, file->path);
		return false;
	}
	return true;
}

int tracepoints_send(struct tracepoints *tracepoints, const struct tracepoint_run *run,
		     struct sink sink, bool *is_whole, struct ptsight_error *error)
{
	const struct gem5_options *options = tracepoints->options;
	tracepoints->run = *run;
	TRY(m5ops_rewind(run->m5ops, error));
	TRY(payloads_open(&tracepoints->payloads, options->payload_folder, options->allows_cut,
			  error));
	map_each(entry, &tracepoints->payloads.files)
		TRY(inventory_take(tracepoints, entry->pointer, error));
	const size_t head = sizeof(struct ptsight_record);
	vector_each(image, &tracepoints->payloads.points)
		if ((*image)->size > head)
			TRY(define(tracepoints, (const char *)(*image)->bytes + head,
				   (*image)->size - head, true, error));

	// gem5 logs the m5ops of all cores in the order of their ticks, so they are one stream.
	AUTO(event_batch) struct event_batch batch = { sink, 0, TICKS_PER_NS };
	struct m5op m5op;
	int status;
	while ((status = m5ops_read(run->m5ops, &m5op, error)) > 0)
		if ((m5op.function == M5OP_SUM ? take_sum(tracepoints, &batch, &m5op, error)
					       : take_write(tracepoints, &batch, &m5op, error)) < 0)
			return add_context(error, "%s:%lu", tracepoints->run.log_name,
					   m5op.line_number);
	if (status < 0)
		return status;
	TRY(judge_ids(tracepoints, error));
	*is_whole &= judge_files(tracepoints);
	return event_batch_flush(&batch, error);
}
