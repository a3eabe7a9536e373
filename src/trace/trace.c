// Following threads and processes through the records of a trace.
#include "trace/trace.h"

#define TSC_PACKET_BITS 56

/** One program image: a process from its fork or exec to its next exec. */
struct process {
	uint32_t pid;
	struct space own_space;
	struct space *space; // its parent's, after vfork
	struct module *jit;
};

int trace_new(const char *symfs, enum decoder_choice choice, struct trace **out,
	      struct ptsight_error *error)
{
	AUTO(trace) struct trace *trace = calloc(1, sizeof(*trace));
	if (!trace || !modules_init(&trace->modules, symfs))
		return fail_no_memory(error);
	trace->tokeniser = choice == DECODER_BEST     ? tokeniser_best_kind()
			   : choice == DECODER_SCALAR ? TOKENISER_SCALAR
						      : TOKENISER_PLAIN;
	trace->graph = graph_new(&trace->modules, choice == DECODER_REFERENCE);
	trace->workspace = calloc(1, sizeof(*trace->workspace));
	if (!trace->graph || !trace->workspace)
		return fail_no_memory(error);
	*out = TAKE(trace);
	return 0;
}

void trace_free(struct trace *trace)
{
	vector_each(thread, &trace->threads) {
		free((*thread)->decoder);
		free(*thread);
	}
	vector_each(process, &trace->processes) {
		space_fini(&(*process)->own_space);
		free(*process);
	}
	vector_fini(&trace->threads);
	vector_fini(&trace->processes);
	vector_fini(&trace->kept_file);
	map_fini(&trace->threads_by_tid);
	map_fini(&trace->processes_by_pid);
	if (trace->graph)
		graph_free(trace->graph);
	modules_fini(&trace->modules);
	free(trace->workspace);
	free(trace->backend);
	free(trace->command);
	free(trace);
}

static struct process *start_process(struct trace *trace, uint32_t pid,
				     const struct process *parent, uint64_t time_ns)
{
	struct process *process = calloc(1, sizeof(*process));
	if (!process || !vector_push(&trace->processes, process)) {
		free(process);
		return NULL;
	}
	process->pid = pid;
	process->space = &process->own_space;
	space_init(process->space, &trace->stamps, parent ? parent->space : NULL, time_ns);
	return map_put(&trace->processes_by_pid, pid, process) ? process : NULL;
}

/** A process whose start is lost has no code, so that its trace shows as a gap. */
static struct process *get_process(struct trace *trace, uint32_t pid)
{
	struct process *process = map_get(&trace->processes_by_pid, pid);
	return process ? process : start_process(trace, pid, NULL, 0);
}

static bool end_program(struct trace *trace, struct trace_thread *thread, bool for_good)
{
	free(TAKE(thread->decoder));
	if (for_good)
		map_remove(&trace->threads_by_tid, thread->tid);
	return !thread->context ||
	       trace->observer.program_ended(trace->observer.context, thread, for_good);
}

static void set_name(struct trace_thread *thread, const char *name)
{
	snprintf(thread->name, sizeof(thread->name), "%s", name);
}

static struct trace_thread *get_thread(struct trace *trace, uint32_t pid, uint32_t tid)
{
	struct trace_thread *thread = map_get(&trace->threads_by_tid, tid);
	if (thread)
		return thread;
	thread = calloc(1, sizeof(*thread));
	if (!thread || !vector_push(&trace->threads, thread)) {
		free(thread);
		return NULL;
	}
	*thread = (struct trace_thread){ .pid = pid, .tid = tid, .trace = trace };
	return map_put(&trace->threads_by_tid, tid, thread) ? thread : NULL;
}

static bool take_exit(struct trace *trace, uint32_t tid)
{
	struct trace_thread *thread = map_get(&trace->threads_by_tid, tid);
	return !thread || end_program(trace, thread, true);
}

static bool take_fork(struct trace *trace, const struct record *record)
{
	if (record->pid != record->parent.pid &&
	    !start_process(trace, record->pid,
			   map_get(&trace->processes_by_pid, record->parent.pid), record->time_ns))
		return false;
	const struct trace_thread *parent = map_get(&trace->threads_by_tid, record->parent.tid);
	struct trace_thread *thread =
		take_exit(trace, record->tid) ? get_thread(trace, record->pid, record->tid) : NULL;
	if (thread && parent)
		set_name(thread, parent->name);
	return thread != NULL;
}

static bool take_share(struct trace *trace, const struct record *record)
{
	struct process *process = get_process(trace, record->pid);
	const struct process *parent = get_process(trace, record->parent.pid);
	if (process && parent)
		process->space = parent->space;
	return process && parent;
}

static bool take_name(struct trace *trace, const struct record *record)
{
	struct trace_thread *thread = get_thread(trace, record->pid, record->tid);
	if (!thread)
		return false;
	set_name(thread, record->text);
	return record->kind == RECORD_NAME ||
	       (end_program(trace, thread, false) && start_process(trace, record->pid, NULL, 0));
}

int trace_map_module(struct trace *trace, uint32_t pid, struct mapping mapping,
		     struct ptsight_error *error)
{
	struct process *process = get_process(trace, pid);
	if (!process || !space_map(process->space, mapping) ||
	    (mapping.module && !trace->observer.mapped(trace->observer.context, &mapping)))
		return fail_no_memory(error);
	return 0;
}

static struct module *jit_module(struct trace *trace, uint32_t pid)
{
	struct process *process = get_process(trace, pid);
	if (process && !process->jit &&
	    (process->jit = modules_add(&trace->modules, "[jit]", NULL)))
		process->jit->jit_pid = pid;
	return process ? process->jit : NULL;
}

/** Makes the module of @record from the pieces that came before it, if those are a whole file. */
static int add_kept_file(struct trace *trace, const struct record *record,
			 struct ptsight_error *error)
{
	size_t size = trace->kept_file.count;
	struct image *image;
	trace->kept_file.count = 0;
	if (!size || size != trace->kept_file_size)
		return 0;
	TRY(image_from_bytes(trace->kept_file.items, size, &image, error));
	if (!image_matches(image, &record->map.identity)) {
		image_close(image);
		return 0;
	}
	struct module *module = modules_add(&trace->modules, record->text, image);
	if (!module)
		return fail_no_memory(error);
	module->identity = record->map.identity;
	return 0;
}

static int take_map(struct trace *trace, const struct record *record, struct ptsight_error *error)
{
	struct mapping mapping = { .start = record->map.start,
				   .end = record->map.start + record->map.size,
				   .time_ns = record->time_ns,
				   .changing = true };
	if (record->kind == RECORD_CHANGING)
		return trace_map_module(trace, record->pid, mapping, error);

	if (strcmp(record->text, ANONYMOUS_PATH) == 0) {
		mapping.module = jit_module(trace, record->pid);
	} else {
		mapping.changing = false;
		mapping.bias = record->map.start - record->map.file_offset;
		TRY(add_kept_file(trace, record, error));
		mapping.module =
			modules_get_file(&trace->modules, record->text, &record->map.identity);
	}
	return mapping.module ? trace_map_module(trace, record->pid, mapping, error)
			      : fail_no_memory(error);
}

static bool take_code(struct trace *trace, const struct record *record)
{
	if (record->size != LINE_BYTES || record->map.start % LINE_BYTES) {
		trace_note_loss(trace, "a record of generated code is damaged");
		return true;
	}
	struct process *process = get_process(trace, record->pid);
	return process &&
	       space_add_line(process->space, record->map.start, record->time_ns, record->bytes);
}

static bool take_piece(struct trace *trace, const struct record *record)
{
	if (record->piece.offset != trace->kept_file.count)
		trace->kept_file.count = 0;
	if (record->piece.offset != trace->kept_file.count || !record->size)
		return true; // a piece is lost, and the file will be looked for by its path
	if (!vector_reserve(&trace->kept_file, trace->kept_file.count + record->size))
		return false;
	memcpy(trace->kept_file.items + trace->kept_file.count, record->bytes, record->size);
	trace->kept_file.count += record->size;
	trace->kept_file_size = record->piece.whole_size;
	return true;
}

static uint64_t thread_time_ns(void *context, uint64_t packet_tsc)
{
	const struct trace_thread *thread = context;
	struct trace *trace = thread->trace;
	if (!trace->clock.multiplier)
		return UINT64_MAX;

	// The packet lacks the top byte; the nearest value to the reference supplies it.
	int64_t distance =
		(int64_t)((packet_tsc - thread->reference_tsc) << (64 - TSC_PACKET_BITS)) >>
		(64 - TSC_PACKET_BITS);
	unsigned __int128 tsc = thread->reference_tsc + (uint64_t)distance;
	uint64_t time_ns =
		trace->clock.zero + (uint64_t)(tsc * trace->clock.multiplier >> trace->clock.shift);
	trace->first_time_ns = trace->first_time_ns ? MIN(trace->first_time_ns, time_ns) : time_ns;
	trace->last_time_ns = MAX(trace->last_time_ns, time_ns);
	return time_ns;
}

static bool start_decoder(struct trace *trace, struct trace_thread *thread, uint32_t stream)
{
	const struct process *process = get_process(trace, thread->pid);
	if (!process || (thread->decoder && !end_program(trace, thread, false)) ||
	    (!thread->context && !trace->observer.thread_started(trace->observer.context, thread)))
		return false;
	thread->decoder = malloc(sizeof(*thread->decoder));
	if (!thread->decoder)
		return false;
	*thread->decoder = (struct decoder){
		.graph = trace->graph,
		.workspace = trace->workspace,
		.listener = &trace->observer.listener,
		.context = thread->context,
		.clock = thread_time_ns,
		.clock_context = thread,
		.view.space = process->space,
		.time_ns = UINT64_MAX,
		.tokeniser.kind = trace->tokeniser,
	};
	thread->stream = stream;
	thread->stream_offset = 0;
	return true;
}

static bool take_packets(struct trace *trace, const struct record *record)
{
	struct trace_thread *thread = get_thread(trace, record->tid, record->tid);
	if (!thread || ((!thread->decoder || thread->stream != record->trace.stream) &&
			!start_decoder(trace, thread, record->trace.stream)))
		return false;
	if (record->trace.offset != thread->stream_offset)
		decoder_skip(thread->decoder);
	thread->stream_offset = record->trace.offset + record->size;
	thread->reference_tsc = record->trace.reference;
	trace->trace_bytes += record->size;
	decoder_feed(thread->decoder, record->bytes, record->size);
	return !trace->graph->failed;
}

void trace_note_loss(struct trace *trace, const char *reason)
{
	trace->losses++;
	trace->loss_reason = reason;
}

static void take_end(struct trace *trace, enum end_reason reason)
{
	trace->ended = true;
	trace->children_left = reason == END_CHILDREN_LEFT;
	if (reason == END_SIZE_LIMIT)
		trace_note_loss(trace, "recording stopped at its size limit (--max-size)");
	else if (reason == END_DISK_FULL)
		trace_note_loss(trace, "recording stopped because the disk was full");
	else if (reason == END_STOPPED)
		trace_note_loss(trace, "recording stopped while the program was still running");
}

static bool replace_text(char **text, const char *with)
{
	free(*text);
	*text = strdup(with);
	return *text != NULL;
}

/** Takes a record whose only way to fail is to run out of memory. */
static bool take_simple(struct trace *trace, const struct record *record)
{
	switch (record->kind) {
	case RECORD_HEADER:
		trace->clock = record->setup->clock;
		return replace_text(&trace->backend, record->text);
	case RECORD_COMMAND:
		return replace_text(&trace->command, record->text);
	case RECORD_EXEC:
	case RECORD_NAME:
		return take_name(trace, record);
	case RECORD_FORK:
		return take_fork(trace, record);
	case RECORD_SHARE:
		return take_share(trace, record);
	case RECORD_EXIT:
		return take_exit(trace, record->tid);
	case RECORD_CODE:
		return take_code(trace, record);
	case RECORD_IMAGE:
		return take_piece(trace, record);
	case RECORD_TRACE:
		return take_packets(trace, record);
	case RECORD_LOST:
		trace_note_loss(trace, record->text);
		return true;
	case RECORD_END:
		take_end(trace, record->end.reason);
		return true;
	default:
		return true;
	}
}

int trace_take(void *trace, const struct record *record, struct ptsight_error *error)
{
	if (record->kind == RECORD_MAP || record->kind == RECORD_CHANGING)
		return take_map(trace, record, error);
	return take_simple(trace, record) ? 0 : fail_no_memory(error);
}

int trace_finish(struct trace *trace, struct ptsight_error *error)
{
	vector_each(thread, &trace->threads)
		if (map_get(&trace->threads_by_tid, (*thread)->tid) == *thread &&
		    !end_program(trace, *thread, true))
			return fail_no_memory(error);
	return 0;
}
