// Keeping tasks and their mappings, and planning the sideband for them.
#include "input/gem5/tasks.h"

static struct task_memory *new_memory(struct simulated_tasks *tasks, uint32_t pid)
{
	struct task_memory *memory = arena_alloc(&tasks->arena, sizeof(*memory));
	return memory && vector_push(&tasks->memories, memory) &&
			       map_put(&tasks->memory_by_pid, pid, memory)
		       ? memory
		       : NULL;
}

static struct task_memory *memory_of(struct simulated_tasks *tasks, uint32_t pid)
{
	return map_get(&tasks->memory_by_pid, pid) ?: new_memory(tasks, pid);
}

static struct task *new_task(struct simulated_tasks *tasks, uint32_t pid, uint32_t tid)
{
	const struct task fresh = { pid, tid, .memory = memory_of(tasks, pid) };
	struct task *task = arena_copy(&tasks->arena, &fresh, sizeof(fresh));
	return task && task->memory && map_put(&tasks->by_tid, tid, task) ? task : NULL;
}

struct task *tasks_find(struct simulated_tasks *tasks, uint64_t stamp, uint32_t cpu)
{
	const uint32_t tid = (uint32_t)stamp ?: FIRST_IDLE_TID + cpu;
	struct task *task = map_get(&tasks->by_tid, tid);
	if (task)
		return task;
	task = new_task(tasks, (uint32_t)(stamp >> 32), tid);
	if (task && !(uint32_t)stamp)
		snprintf(task->name, sizeof(task->name), "swapper/%hu", (uint16_t)cpu);
	return task;
}

static int plan_map(struct simulated_tasks *tasks, uint32_t pid, struct guest_mapping mapping,
		    struct ptsight_error *error)
{
	return cores_plan(tasks->cores,
			  (struct item){ ITEM_MAP, .record.pid = pid, .mapping = mapping }, error);
}

static int announce_memory(struct simulated_tasks *tasks, const struct task *task,
			   struct core *core, struct ptsight_error *error)
{
	const struct task *leader = map_get(&tasks->by_tid, task->pid);
	const struct record exec = { RECORD_EXEC, task->pid, task->pid,
				     task->memory->start_tick / TICKS_PER_NS,
				     task->pid ? (leader ?: task)->name : "swapper" };
	task->memory->is_announced = true;
	TRY(cores_plan(tasks->cores, (struct item){ ITEM_RECORD, core, .record = exec }, error));
	vector_each(mapping, &task->memory->space.mappings)
		TRY(plan_map(tasks, task->pid, *mapping, error));
	return 0;
}

static int plan_name(struct simulated_tasks *tasks, const struct task *task, uint64_t tick,
		     struct ptsight_error *error)
{
	const struct record name = { RECORD_NAME, task->pid, task->tid, tick / TICKS_PER_NS,
				     task->name };
	return cores_plan(tasks->cores, (struct item){ .record = name }, error);
}

static int plan_start(struct simulated_tasks *tasks, struct task *task, uint32_t parent_pid,
		      uint32_t parent_tid, uint64_t tick, struct ptsight_error *error)
{
	const struct record fork = { RECORD_FORK, task->pid, task->tid, tick / TICKS_PER_NS,
				     .parent = { parent_pid, parent_tid } };
	TRY_MEMORY(task->thread = cores_new_thread(tasks->cores, task->pid, task->tid), error);
	return task->tid == parent_tid
		       ? 0
		       : cores_plan(tasks->cores, (struct item){ .record = fork }, error);
}

int tasks_announce(struct simulated_tasks *tasks, struct task *task, struct ptsight_error *error)
{
	if (task->thread)
		return 0;
	if (!task->memory->is_announced)
		TRY(announce_memory(tasks, task, NULL, error));
	TRY(plan_start(tasks, task, task->pid, task->pid, task->memory->start_tick, error));
	return plan_name(tasks, task, 0, error);
}

int tasks_rename(struct simulated_tasks *tasks, struct task *task, const char *name, uint64_t tick,
		 struct ptsight_error *error)
{
	snprintf(task->name, sizeof(task->name), "%s", name);
	return task->thread && !task->has_new_program ? plan_name(tasks, task, tick, error) : 0;
}

int tasks_map(struct simulated_tasks *tasks, uint32_t pid, struct guest_mapping mapping,
	      struct ptsight_error *error)
{
	struct task_memory *memory = memory_of(tasks, pid);
	TRY_MEMORY(memory, error);
	int is_new = guest_map(tasks->cores->guest, &memory->space, mapping, error);
	TRY(is_new);
	return is_new && memory->is_announced ? plan_map(tasks, pid, mapping, error) : 0;
}

int tasks_fork(struct simulated_tasks *tasks, struct task *parent, uint64_t stamp, uint64_t tick,
	       struct task **out, struct ptsight_error *error)
{
	const uint32_t pid = (uint32_t)(stamp >> 32);
	const struct task_memory *old = parent->memory;
	if (pid != parent->pid) {
		struct task_memory *copy = new_memory(tasks, pid);
		TRY_MEMORY(copy && vector_append(&copy->space.mappings, old->space.mappings.items,
						 old->space.mappings.count),
			   error);
		copy->space.stamp = old->space.stamp;
		copy->is_announced = parent->thread && old->is_announced;
	}
	struct task *child = *out = new_task(tasks, pid, (uint32_t)stamp);
	TRY_MEMORY(child, error);
	memcpy(child->name, parent->name, sizeof(child->name));
	return parent->thread && child->memory->is_announced
		       ? plan_start(tasks, child, parent->pid, parent->tid, tick, error)
		       : 0;
}

int tasks_exec(struct simulated_tasks *tasks, struct task *task, uint64_t stamp, const char *name,
	       uint64_t tick, struct ptsight_error *error)
{
	if (task->tid != (uint32_t)stamp) {
		map_remove(&tasks->by_tid, task->tid);
		task->tid = (uint32_t)stamp;
		TRY_MEMORY(map_put(&tasks->by_tid, task->tid, task), error);
	}
	TRY_MEMORY(task->memory = new_memory(tasks, task->pid), error);
	task->memory->start_tick = tick;
	task->has_new_program = task->thread;
	task->fork = 0;
	return tasks_rename(tasks, task, name, tick, error);
}

static int plan_exit(struct simulated_tasks *tasks, const struct task *task, struct core *core,
		     struct ptsight_error *error)
{
	return cores_plan(tasks->cores, (struct item){ ITEM_EXIT, core, task->thread }, error);
}

int tasks_enter_program(struct simulated_tasks *tasks, struct task *task, struct core *core,
			struct ptsight_error *error)
{
	task->has_new_program = false;
	if (task->thread->tid != task->tid)
		TRY(plan_exit(tasks, task, core, error));
	TRY_MEMORY(task->thread = cores_new_thread(tasks->cores, task->pid, task->tid), error);
	return announce_memory(tasks, task, core, error);
}

int tasks_end(struct simulated_tasks *tasks, struct task *task, struct core *core,
	      struct ptsight_error *error)
{
	if (map_get(&tasks->by_tid, task->tid) != task)
		return 0; // another thread's exec has taken over its id, and ends its program
	map_remove(&tasks->by_tid, task->tid);
	return task->thread ? plan_exit(tasks, task, core, error) : 0;
}

void simulated_tasks_fini(struct simulated_tasks *tasks)
{
	vector_each(memory, &tasks->memories)
		vector_fini(&(*memory)->space.mappings);
	vector_fini(&tasks->memories);
	map_fini(&tasks->by_tid);
	map_fini(&tasks->memory_by_pid);
	arena_fini(&tasks->arena);
}
