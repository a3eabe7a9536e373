// Whose flow it is: the thread and the program at each place where a stream goes on.
#include <assert.h>

#include "trace/parts.h"

#define CR3_USER_COPY 0x1000u // with page-table isolation, user code has the next page

/** From this time on a CPU runs a thread; or, with NO_THREAD, it is switching to the next. */
struct turn {
	uint64_t time_ns;
	uint32_t pid, tid;
};

struct cpu {
	VECTOR(struct turn) turns;
};

bool turns_apply(struct trace *trace, const struct sideband_event *event)
{
	struct cpu *cpu = map_ensure_object(&trace->cpus, event->turn.cpu, sizeof(*cpu));
	if (!cpu)
		return false;
	uint32_t tid = event->turn.ends ? NO_THREAD : event->tid;
	if (cpu->turns.count && vector_last(&cpu->turns)->tid == tid)
		return true;
	return vector_push(&cpu->turns, (struct turn){ event->time_ns, event->pid, tid });
}

void turns_fini(struct trace *trace)
{
	map_each(entry, &trace->cpus) {
		if (entry->pointer)
			vector_fini(&((struct cpu *)entry->pointer)->turns);
		free(entry->pointer);
	}
	map_fini(&trace->cpus);
}

/** Returns how many turns have begun once the flow goes on at @time_ns. */
static size_t find_turn(const struct stream *stream, const struct cpu *cpu, uint64_t time_ns)
{
	const struct turn *turns = cpu->turns.items;
	size_t count = cpu->turns.count, begun = MAX(stream->turn, 1);
	if (time_ns == UINT64_MAX)
		return begun;
	bool switches = stream->decoder.state == DECODER_SWITCHING && stream->turn &&
			turns[stream->turn - 1].time_ns <= time_ns;
	begun = MAX(begun + switches, vector_upper_bound(&cpu->turns, time_ns, time_ns));

	// Tracing starts a moment before a thread's turn, and stops a moment after it.
	begun = MIN(begun, count);
	if (turns[begun - 1].tid != NO_THREAD)
		return begun;
	bool goes_on = begun == stream->turn + 1 && !switches && !stream->decoder.was_off;
	return begun > 1 && (goes_on || begun == count) ? begun - 1 : MIN(begun + 1, count);
}

/** A gap may have hidden turns, after which those threads' stacks are no longer what they were. */
static void spoil_skipped_turns(const struct stream *stream, const struct cpu *cpu, size_t begun)
{
	for (size_t i = stream->turn; i < begun; i++) {
		struct trace_thread *thread =
			map_get(&stream->trace->tasks.threads_by_tid, cpu->turns.items[i].tid);
		if (thread)
			thread->is_stale = true;
	}
}

/** Returns the stream's one thread for those of @process that cannot be told from others. */
static struct trace_thread *own_thread(struct stream *stream, struct process *process)
{
	struct map_entry *entry =
		process ? map_ensure(&stream->own_threads, (uintptr_t)process) : NULL;
	if (entry && !entry->pointer)
		entry->pointer = tasks_add_thread(stream->trace, process, process->pid);
	return entry ? entry->pointer : NULL;
}

static bool has_code_at(const struct process *process, uint64_t vaddr, uint64_t time_ns)
{
	struct mapping found;
	return space_find(process->space, vaddr, time_ns, true, &found);
}

/** Without a PIP, which user-only tracing lacks, the process is one with code there. */
static struct process *process_by_space(const struct stream *stream)
{
	struct trace *trace = stream->trace;
	const struct decoder *decoder = &stream->decoder;
	uint64_t cr3 = decoder->cr3 & ~(uint64_t)CR3_TAG_BITS;
	struct process *process = map_get(&trace->tasks.processes_by_cr3, cr3);
	process = process ? process : map_get(&trace->tasks.processes_by_cr3, cr3 ^ CR3_USER_COPY);
	if (cr3)
		return process ? process : &trace->tasks.kernel;

	process = stream->thread ? stream->thread->programs.items[0].process : &trace->tasks.kernel;
	for (size_t i = trace->tasks.processes.count;
	     i-- && !has_code_at(process, decoder->target, UINT64_MAX);)
		if (has_code_at(trace->tasks.processes.items[i], decoder->target, UINT64_MAX))
			return trace->tasks.processes.items[i];
	return process;
}

static struct trace_thread *find_thread(struct stream *stream, const struct turn *turn)
{
	struct trace *trace = stream->trace;
	if (turn->tid == NO_THREAD)
		return own_thread(stream, process_by_space(stream));
	if (turn->tid == 0) // every CPU has an idle thread of this id
		return own_thread(stream, tasks_process(trace, 0));
	struct trace_thread *thread = tasks_thread(trace, turn->pid, turn->tid, turn->time_ns);
	if (thread && thread->is_over)
		return own_thread(stream, vector_last(&thread->programs)->process);
	return thread;
}

static void leave_thread(struct stream *stream)
{
	struct trace_thread *thread = TAKE(stream->thread);
	stream->decoder.context = NULL;
	if (!thread)
		return;
	if (thread->last_stream == stream) {
		thread->left = stream->decoder.left;
		thread->last_stream = NULL;
	}
	if (!--thread->users && thread->end_ns <= stream->due_ns)
		stream->trace->graph->failed |= !tasks_end_program(stream->trace, thread, true);
}

static bool take_thread(struct stream *stream, struct trace_thread *thread)
{
	if (!thread || thread != stream->thread) {
		leave_thread(stream);
		if (!thread || !tasks_observe(stream->trace, thread))
			return false;
		thread->users++;
		stream->thread = thread;
		stream->decoder.context = thread->context;
	}
	// The CPU that ran it last keeps it until its own next turn.
	stream->decoder.left =
		thread->last_stream ? thread->last_stream->decoder.left : thread->left;
	thread->last_stream = stream;
	return true;
}

/** Where the clock is rough or missing, code that only a later program has shows an exec too. */
static bool take_program(struct stream *stream, uint64_t time_ns)
{
	struct trace *trace = stream->trace;
	struct trace_thread *thread = stream->thread;
	assert(thread); // an ordered stream has had its own from the start
	const struct program *programs = thread->programs.items;
	size_t last = thread->programs.count - 1,
	       index = trace->setup.is_ordered ? stream->program : last;
	if (!trace->setup.is_ordered && thread->program != last) {
		index = MAX(thread->program,
			    time_ns == UINT64_MAX ? 0 : thread_program_at(thread, time_ns));
		size_t fitting = index;
		while (fitting <= last &&
		       !has_code_at(programs[fitting].process, stream->decoder.target, time_ns))
			fitting++;
		index = fitting <= last ? fitting : index;
	}
	bool is_new = trace_defers(trace) && (index != thread->program || thread->is_stale);
	thread->program = index;
	stream->decoder.view.space = programs[index].process->space;
	if (is_new)
		stream->decoder.left = (struct departure){ 0, LEFT_UNSEEN };
	const struct observer *observer = &trace->observer;
	return (!is_new || tasks_end_program(trace, thread, false)) &&
	       (!observer->program_entered || observer->program_entered(observer->context, thread));
}

/** Finds the turn of a CPU's stream. Returns false if it must wait for that. */
static bool take_turn(struct stream *stream, uint64_t time_ns, struct turn *turn)
{
	const struct cpu *cpu = map_get(&stream->trace->cpus, stream->cpu);
	size_t begun = cpu ? find_turn(stream, cpu, time_ns) : 0;
	bool is_early = time_ns != UINT64_MAX && time_ns > stream->trace->sideband.round_ns;
	if (!stream->may_enter && (begun != stream->turn || is_early)) {
		stream->due_ns = is_early || !begun ? time_ns : cpu->turns.items[begun - 1].time_ns;
		return false;
	}
	if (cpu && stream->decoder.in_gap && stream->decoder.underflow_kind != GAP_MISSING_CODE)
		spoil_skipped_turns(stream, cpu, begun);
	stream->may_enter = false;
	stream->turn = begun;
	if (begun)
		*turn = cpu->turns.items[begun - 1];
	return true;
}

bool turns_enter(void *host, struct decoder *decoder)
{
	struct stream *stream = host;
	struct trace *trace = stream->trace;
	uint64_t time_ns = stream_time_ns(stream, decoder->stamp->tsc);
	struct turn turn = { time_ns, stream->pid, stream->tid };
	size_t last_turn = stream->turn;
	if (stream->cpu != NO_CPU && !take_turn(stream, time_ns, &turn))
		return false;

	bool is_same = stream->thread && stream->turn == last_turn && turn.tid != NO_THREAD;
	if ((!is_same && !trace->setup.is_ordered &&
	     !take_thread(stream, find_thread(stream, &turn))) ||
	    !take_program(stream, time_ns) ||
	    (!is_same && !absences_report(trace, stream->thread, decoder->left, turn.time_ns))) {
		trace->graph->failed = true;
		return false;
	}
	decoder->time_ns = time_ns;
	trace_note_time(trace, time_ns);
	if (stream->is_tail && time_ns != UINT64_MAX) {
		trace->streams.tail_start_ns = MAX(trace->streams.tail_start_ns, time_ns);
		stream->is_tail = false;
	}
	return true;
}
