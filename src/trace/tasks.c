// Threads and processes. Packets may be decoded long after the sideband of their time, so nothing
// is forgotten but an ended thread that the observer has let go of.
#include "trace/parts.h"

#define IDLE_NAME "swapper"

static struct process *start_process(struct trace *trace, uint32_t pid,
				     const struct process *parent, uint64_t time_ns)
{
	struct process *process = calloc(1, sizeof(*process));
	if (!process || !vector_push(&trace->tasks.processes, process)) {
		free(process);
		return NULL;
	}
	process->pid = pid;
	if (parent)
		memcpy(process->name, parent->name, sizeof(process->name));
	process->space = &process->own_space;
	space_init(process->space, &trace->tasks.stamps,
		   parent ? parent->space : trace->tasks.kernel.space,
		   parent ? time_ns : UINT64_MAX);
	process->space->pid = pid;
	process->space->start_ns = time_ns;
	return map_put(&trace->tasks.processes_by_pid, pid, process) ? process : NULL;
}

/** A process whose start is lost has no code, so that its trace shows as a gap. */
struct process *tasks_process(struct trace *trace, uint32_t pid)
{
	if (pid == KERNEL_PID)
		return &trace->tasks.kernel;
	struct process *process = map_get(&trace->tasks.processes_by_pid, pid);
	return process ? process : start_process(trace, pid, NULL, 0);
}

struct trace_thread *tasks_add_thread(struct trace *trace, struct process *process, uint32_t tid)
{
	struct trace_thread *thread = process ? calloc(1, sizeof(*thread)) : NULL;
	if (!thread || !vector_push(&trace->tasks.threads, thread)) {
		free(thread);
		return NULL;
	}
	*thread = (struct trace_thread){ .pid = process->pid, .tid = tid, .end_ns = UINT64_MAX };
	if (!tid && !trace->setup.is_ordered) // no record names the idle thread
		memcpy(thread->name, IDLE_NAME, sizeof(IDLE_NAME));
	return vector_push(&thread->programs, (struct program){ 0, process }) ? thread : NULL;
}

static struct trace_thread *start_thread(struct trace *trace, uint32_t pid, uint32_t tid)
{
	struct trace_thread *thread = tasks_add_thread(trace, tasks_process(trace, pid), tid);
	if (thread)
		thread->namesake = map_get(&trace->tasks.threads_by_tid, tid);
	return thread && map_put(&trace->tasks.threads_by_tid, tid, thread) ? thread : NULL;
}

struct trace_thread *tasks_thread(struct trace *trace, uint32_t pid, uint32_t tid, uint64_t time_ns)
{
	struct trace_thread *thread = map_get(&trace->tasks.threads_by_tid, tid);
	while (thread && thread->namesake && thread->start_ns > time_ns)
		thread = thread->namesake;
	return thread && !(thread->is_over && trace->setup.is_ordered)
		       ? thread
		       : start_thread(trace, pid, tid);
}

size_t thread_program_at(const struct trace_thread *thread, uint64_t time_ns)
{
	return vector_upper_bound(&thread->programs, start_ns, time_ns) - 1;
}

const char *thread_name_at(const struct trace_thread *thread, size_t program, uint64_t time_ns,
			   uint64_t *until_ns)
{
	size_t at = vector_upper_bound(&thread->former_names, until_ns, time_ns);
	const struct former_name *former =
		time_ns && at < thread->former_names.count &&
				thread->former_names.items[at].program == program
			? &thread->former_names.items[at]
			: NULL;
	if (until_ns)
		*until_ns = former ? former->until_ns : UINT64_MAX;
	if (former)
		return former->name;
	return program + 1 < thread->programs.count ? thread->programs.items[program].name
						    : thread->name;
}

bool tasks_observe(struct trace *trace, struct trace_thread *thread)
{
	return thread->context || trace->observer.thread_started(trace->observer.context, thread);
}

bool tasks_end_program(struct trace *trace, struct trace_thread *thread, bool for_good)
{
	if (thread->is_over)
		return true;
	if (thread->stream) {
		if (trace->plan.is_read_whole)
			stream_note_time(thread->stream);
		map_remove(&trace->streams.by_number, thread->stream->number);
		stream_free(TAKE(thread->stream));
		thread->users = 0;
	}
	thread->is_over = for_good;
	thread->is_stale = false;
	thread->left = (struct departure){ 0, LEFT_UNSEEN };
	return !thread->context ||
	       trace->observer.program_ended(trace->observer.context, thread, for_good);
}

static void free_thread(struct trace_thread *thread)
{
	vector_fini(&thread->programs);
	vector_fini(&thread->former_names);
	free(thread);
}

static void forget_thread(struct tasks *tasks, struct trace_thread *thread)
{
	size_t index = tasks->threads.count - 1;
	while (tasks->threads.items[index] != thread)
		index--;
	vector_remove(&tasks->threads, index);
	map_remove(&tasks->threads_by_tid, thread->tid);
	free_thread(thread);
}

static bool apply_exit(struct trace *trace, const struct sideband_event *event)
{
	struct trace_thread *thread = map_get(&trace->tasks.threads_by_tid, event->tid);
	if (thread)
		thread->end_ns = MIN(thread->end_ns, event->time_ns ? event->time_ns : UINT64_MAX);
	if (!thread || trace_defers(trace))
		return true;
	bool was_observed = thread->context;
	if (!tasks_end_program(trace, thread, true))
		return false;
	if (was_observed && !thread->context)
		forget_thread(&trace->tasks, thread);
	return true;
}

/** A process is called what its first thread is. */
static bool note_name(struct trace *trace, const struct trace_thread *thread)
{
	return !trace->plan.selection || thread->tid != thread->pid ||
	       selection_note_name(trace->plan.selection, thread->pid, thread->name);
}

static bool apply_fork(struct trace *trace, const struct sideband_event *event)
{
	// perf describes what ran before it as forks at time 0, after the names and mappings or
	// not.
	if (!event->time_ns && !trace->setup.is_ordered &&
	    map_get(&trace->tasks.threads_by_tid, event->tid))
		return true;
	const struct process *parent_process =
		map_get(&trace->tasks.processes_by_pid, event->parent.pid);
	if (event->pid != event->parent.pid && event->pid == event->tid &&
	    !start_process(trace, event->pid, parent_process, event->time_ns))
		return false;
	if (!apply_exit(trace, event))
		return false;
	const struct trace_thread *parent =
		map_get(&trace->tasks.threads_by_tid, event->parent.tid);
	struct trace_thread *thread = start_thread(trace, event->pid, event->tid);
	if (thread)
		thread->start_ns = event->time_ns;
	if (thread && parent)
		memcpy(thread->name, parent->name, sizeof(thread->name));
	return thread && note_name(trace, thread);
}

static bool apply_share(struct trace *trace, const struct sideband_event *event)
{
	struct process *process = tasks_process(trace, event->pid);
	const struct process *parent = tasks_process(trace, event->parent.pid);
	if (process && parent && process != &trace->tasks.kernel)
		process->space = parent->space;
	return process && parent;
}

static bool apply_name(struct trace *trace, const struct sideband_event *event)
{
	struct trace_thread *thread = tasks_thread(trace, event->pid, event->tid, UINT64_MAX);
	if (!thread)
		return false;
	struct former_name former = { event->time_ns, (uint32_t)thread->programs.count - 1 };
	memcpy(former.name, thread->name, sizeof(former.name));
	if (event->kind == RECORD_NAME && event->time_ns && *former.name &&
	    strcmp(former.name, event->name) != 0 && !vector_push(&thread->former_names, former))
		return false;
	if (event->kind == RECORD_EXEC)
		memcpy(vector_last(&thread->programs)->name, thread->name, sizeof(thread->name));
	memcpy(thread->name, event->name, sizeof(thread->name));
	struct process *process = vector_last(&thread->programs)->process;
	if (event->kind == RECORD_NAME && !*process->name && thread->tid == thread->pid)
		memcpy(process->name, event->name, sizeof(process->name));
	if (!note_name(trace, thread))
		return false;
	if (event->kind == RECORD_NAME)
		return true;

	// Another thread's exec takes over the id of the leader, which has ended for it.
	thread->end_ns = UINT64_MAX;
	struct program program = { MAX(event->time_ns, vector_last(&thread->programs)->start_ns),
				   start_process(trace, event->pid, NULL, event->time_ns) };
	if (program.process)
		memcpy(program.process->name, event->name, sizeof(process->name));
	return program.process && vector_push(&thread->programs, program) &&
	       (trace_defers(trace) || tasks_end_program(trace, thread, false));
}

bool tasks_apply(struct trace *trace, const struct sideband_event *event)
{
	if (event->kind == RECORD_SPACE) {
		struct process *process = start_process(trace, event->pid, NULL, 0);
		return process && map_put(&trace->tasks.processes_by_cr3, event->cr3, process);
	}
	if (event->kind == RECORD_EXEC || event->kind == RECORD_NAME)
		return apply_name(trace, event);
	if (event->kind == RECORD_FORK)
		return apply_fork(trace, event);
	return event->kind == RECORD_SHARE ? apply_share(trace, event) : apply_exit(trace, event);
}

void tasks_fini(struct trace *trace)
{
	vector_each(thread, &trace->tasks.threads)
		free_thread(*thread);
	vector_each(process, &trace->tasks.processes) {
		space_fini(&(*process)->own_space);
		free(*process);
	}
	space_fini(&trace->tasks.kernel.own_space);
	vector_fini(&trace->tasks.threads);
	vector_fini(&trace->tasks.processes);
	map_fini(&trace->tasks.threads_by_tid);
	map_fini(&trace->tasks.processes_by_pid);
	map_fini(&trace->tasks.processes_by_cr3);
}
