// A node of a task has a function that stands for it, so walks and renderers need no other kind.
#include "profile/task_roots.h"

#include "base/text.h"

#define MAX_OWN_THREADS 1024 // as each thread keeps a tally for each function
#define OTHER_THREADS "[other threads]"
#define UNNAMED_PROGRAM "[unknown program]"

static uint32_t find_function(struct task_roots *roots, struct modules *modules, const char *name)
{
	struct map_entry *entry = map_ensure(&roots->functions, hash_text(0, name, strlen(name)));
	if (entry && !entry->number)
		entry->number = modules_add_task(modules, name);
	return entry ? (uint32_t)entry->number : FUNCTION_NONE;
}

static const char *thread_label(const struct task_name *thread, char buffer[FORMATTED_BYTES])
{
	const char *name = *thread->name ? thread->name : "thread";
	return thread->tid == NO_THREAD ? name : text_format(buffer, "%s %u", name, thread->tid);
}

const struct tree_task *task_roots_add(struct task_roots *roots, enum tree_roots kind,
				       struct tables *tables, struct modules *modules,
				       const struct trace_thread *thread,
				       const struct process *process)
{
	struct tree *tree = &tables->tree;
	struct tree_task task = { { thread->pid, thread->tid } };
	memcpy(task.thread.name, thread->name, sizeof(task.thread.name));
	uint32_t function = find_function(roots, modules,
					  *process->name  ? process->name
					  : *thread->name ? thread->name
							  : UNNAMED_PROGRAM);
	task.node = function ? tree_child(tree, TREE_ROOT, function) : TREE_ROOT;
	if (function && kind != ROOTS_PROGRAMS) {
		bool has_room = roots->own_threads < MAX_OWN_THREADS &&
				(kind == ROOTS_THREADS || tree->count < tree->limit / 4);
		char label[FORMATTED_BYTES];
		function = has_room ? modules_add_task(modules, thread_label(&task.thread, label))
				    : find_function(roots, modules, OTHER_THREADS);
		task.node = tree_child(tree, task.node, function);
		task.has_own_node = has_room && task.node != TREE_OVERFLOW;
		roots->own_threads += has_room;
	}
	return function && vector_push(&tables->tasks, task) ? vector_last(&tables->tasks) : NULL;
}

bool task_rename(struct tree_task *task, const struct tree *tree, struct modules *modules,
		 const char *name)
{
	snprintf(task->thread.name, sizeof(task->thread.name), "%s", name);
	if (!task->has_own_node)
		return true;
	struct function *function = &modules->functions.items[tree->nodes[task->node].function];
	char *label = strdup(thread_label(&task->thread, (char[FORMATTED_BYTES]){ 0 }));
	if (!label)
		return false;
	free(function->name);
	function->name = label;
	return true;
}
