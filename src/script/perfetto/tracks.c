// The tracks of processes and threads, each described when it is first needed.
#include "script/perfetto/perfetto.h"

static bool is_id(uint32_t id)
{
	return id && id <= INT32_MAX;
}

/** It takes @name, which may be NULL, unless it has one. */
static struct task *find_task(struct perfetto *perfetto, uint32_t pid, uint32_t tid,
			      const char *name)
{
	struct map_entry *entry = map_ensure(&perfetto->tasks, key_of_pair(pid, tid));
	if (entry && !entry->pointer)
		entry->pointer = arena_alloc(&perfetto->task_memory, sizeof(struct task));
	struct task *task = entry ? entry->pointer : NULL;
	if (task && !task->name && name)
		task->name = arena_copy(&perfetto->task_memory, name, strlen(name));
	return task;
}

bool tasks_name_all(struct perfetto *perfetto, const struct summary *summary)
{
	vector_each(each, &summary->processes)
		if (!find_task(perfetto, each->first.pid, 0, each->first.name))
			return false;
	vector_each(each, &summary->threads)
		if (!find_task(perfetto, each->thread.pid, each->thread.tid, each->thread.name))
			return false;
	return true;
}

/** Returns a new track for a thread of which both ids are known, or 0. */
static uint64_t add_thread_track(struct perfetto *perfetto, uint32_t pid, uint32_t tid,
				 const char *name)
{
	struct task *process = find_task(perfetto, pid, 0, name);
	if (!process)
		return 0;
	if (!process->track)
		process->track = packets_add_track(&perfetto->packets,
						   (struct track){ process->name, .pid = pid });
	return packets_add_track(&perfetto->packets,
				 (struct track){ name, .pid = pid, .tid = tid });
}

bool tasks_add_lane(struct perfetto *perfetto, struct lane *lane)
{
	const struct trace_thread *thread = lane->thread;
	if (!is_id(thread->pid) || !is_id(thread->tid)) {
		char name[64];
		snprintf(name, sizeof(name), is_id(thread->tid) ? "%s %u" : "%s",
			 *thread->name ? thread->name : "Thread", thread->tid);
		lane->track = packets_add_track(&perfetto->packets, (struct track){ name });
		return true;
	}
	struct task *task = find_task(perfetto, thread->pid, thread->tid, thread->name);
	if (!task)
		return false;
	// A second track with the same ids tells Perfetto that another thread has got them.
	if (!task->track || task->has_lane)
		*task = (struct task){
			task->name, add_thread_track(perfetto, thread->pid, thread->tid,
						     task->has_lane ? thread->name : task->name)
		};
	task->has_lane = true;
	lane->track = task->track;
	return lane->track;
}

struct task *tasks_find_for_event(struct perfetto *perfetto, const struct merged_event *event)
{
	const struct stored_event *stored = &event->stored;
	struct task *task =
		find_task(perfetto, stored->pid, event_thread(event), event->thread_name);
	if (!task || task->track)
		return task;
	char name[64];
	if (is_id(stored->tid))
		snprintf(name, sizeof(name), "%s %u", task->name ? task->name : "Thread",
			 stored->tid);
	else
		snprintf(name, sizeof(name), stored->cpu == NO_EVENT_CPU ? "No thread" : "CPU %u",
			 stored->cpu);
	task->track = is_id(stored->pid) && is_id(stored->tid)
			      ? add_thread_track(perfetto, stored->pid, stored->tid, task->name)
			      : packets_add_track(&perfetto->packets, (struct track){ name });
	return task->track ? task : NULL;
}
