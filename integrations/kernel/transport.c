// Finding the simulator, each CPU's slots, and the records that are no events: definitions, losses
// and the names of threads.
#include "parts.h"

#include <linux/gfp.h>
#include <linux/module.h>
#include <linux/sched/signal.h>

#define SLOTS_ORDER (const_ilog2(PTSIGHT_SLOTS) + 1)

/** What follows a CPU's slots. */
struct last_page {
	struct ptsight_record too_deep;
	u64 loss[2];
	char file_name[48];
};

DEFINE_PER_CPU(struct ptsight_cpu, ptsight_cpu);
DEFINE_STATIC_KEY_FALSE(ptsight_in_gem5);
DEFINE_STATIC_KEY_FALSE(ptsight_in_qemu);
EXPORT_PER_CPU_SYMBOL_GPL(ptsight_cpu);
EXPORT_SYMBOL_GPL(ptsight_in_gem5);
EXPORT_SYMBOL_GPL(ptsight_in_qemu);

void commit_too_large(struct ptsight_record *record)
{
	u64 *words = (u64 *)(record + 1);
	words[0] = PTSIGHT_LOST_TOO_LARGE;
	words[1] = 1;
	ptsight_commit(record, PTSIGHT_ID_LOST, 2 * sizeof(u64), current);
}

static void send_text(u32 id, const char *text, size_t size, const struct task_struct *task)
{
	preempt_disable_notrace();
	struct ptsight_record *record = ptsight_reserve();
	if (record) {
		memcpy(record + 1, text, size);
		ptsight_commit(record, id, size, task);
	}
	preempt_enable_notrace();
}

void definition_add(struct definition *definition, const char *format, ...)
{
	size_t room = sizeof(definition->text) - definition->size;
	va_list arguments;
	va_start(arguments, format);
	size_t size = vsnprintf(definition->text + definition->size, room, format, arguments);
	va_end(arguments);
	definition->size += min(size, room);
}

u32 definition_send(const struct definition *definition)
{
	send_text(PTSIGHT_ID_DEFINITION, definition->text, definition->size, current);
	return ptsight_id_of(definition->text, definition->size);
}

// A name is sent when it is given, so that no event has to carry one.

static void on_rename(void *unused, struct task_struct *task, const char *name)
{
	send_text(PTSIGHT_ID_NAME, name, strnlen(name, TASK_COMM_LEN - 1), task);
}

static void on_new_task(void *unused, struct task_struct *task, u64 flags)
{
	on_rename(NULL, task, task->comm);
}

static struct watcher namers[] = {
	{ "task_rename", on_rename },
	{ "task_newtask", on_new_task },
	{ 0 },
};

static void attach_watcher(struct tracepoint *tracepoint, void *watchers)
{
	for (struct watcher *watcher = watchers; watcher->name; watcher++)
		if (strcmp(tracepoint->name, watcher->name) == 0 &&
		    tracepoint_probe_register(tracepoint, watcher->probe, NULL) == 0)
			watcher->tracepoint = tracepoint;
}

void watchers_attach(struct watcher *watchers)
{
	for_each_kernel_tracepoint(attach_watcher, watchers);
}

void watchers_detach(struct watcher *watchers)
{
	for (struct watcher *watcher = watchers; watcher->name; watcher++) {
		if (watcher->tracepoint)
			tracepoint_probe_unregister(watcher->tracepoint, watcher->probe, NULL);
		watcher->tracepoint = NULL;
	}
	tracepoint_synchronize_unregister();
}

static void send_names(void)
{
	struct task_struct *process, *thread;
	watchers_attach(namers);
	on_rename(NULL, &init_task, "<idle>");
	rcu_read_lock();
	for_each_process_thread(process, thread)
		on_rename(NULL, thread, thread->comm);
	rcu_read_unlock();
}

static int add_slots(unsigned int cpu)
{
	void *pages = (void *)__get_free_pages(GFP_KERNEL | __GFP_ZERO, SLOTS_ORDER);
	if (!pages)
		return -ENOMEM;
	for (int i = 0; i < PTSIGHT_SLOTS; i++)
		((struct ptsight_record *)(pages + i * PAGE_SIZE))->cpu = cpu + 1;
	struct last_page *last = pages + PTSIGHT_SLOTS * PAGE_SIZE;
	*last = (struct last_page){ { PTSIGHT_ID_LOST, sizeof(last->loss), cpu + 1, U64_MAX },
				    { PTSIGHT_LOST_TOO_DEEP, 1 } };
	snprintf(last->file_name, sizeof(last->file_name), PTSIGHT_GEM5_FILE_PREFIX "cpu%u.bin",
		 cpu);
	per_cpu(ptsight_cpu, cpu) =
		(struct ptsight_cpu){ .free_slot = pages,
				      .file_name = last->file_name,
				      .head_bits = cpu << PTSIGHT_HEAD_CPU_SHIFT };
	return 0;
}

/** gem5's log gives only the address of a file's name, so the file starts with that. */
static void open_file(struct ptsight_cpu *cpu)
{
	struct ptsight_record *record = cpu->free_slot;
	record->id = PTSIGHT_ID_FILE;
	record->size = sizeof(cpu->file_name);
	record->stamp = U64_MAX;
	*(const char **)(record + 1) = cpu->file_name;
	cpu->file_offset = ptsight_record_bytes(record->size);
	ptsight_write_file(record, cpu->file_offset, 0, cpu->file_name);
}

bool transport_is_open(void)
{
	return static_key_enabled(&ptsight_in_gem5) || static_key_enabled(&ptsight_in_qemu);
}

int transport_open(const char *name)
{
	unsigned int cpu;
	name = strcmp(name, "auto") == 0 ? ptsight_find_simulator() : name;
	if (strcmp(name, "none") == 0)
		return 0;
	if (strcmp(name, "gem5") != 0 && strcmp(name, "qemu") != 0) {
		pr_err("there is no transport '%s'; use auto, qemu, gem5 or none\n", name);
		return -EINVAL;
	}
	for_each_possible_cpu(cpu)
		if (add_slots(cpu) < 0)
			return -ENOMEM;
	if (strcmp(name, "gem5") == 0) {
		for_each_possible_cpu(cpu)
			open_file(&per_cpu(ptsight_cpu, cpu));
		static_branch_enable(&ptsight_in_gem5);
	} else {
		ptsight_greet_qemu();
		static_branch_enable(&ptsight_in_qemu);
	}
	send_names();
	return 0;
}

/** No module with points can be loaded by now, and the other probes are gone. */
void transport_close(void)
{
	unsigned int cpu;
	watchers_detach(namers);
	for_each_possible_cpu(cpu)
		free_pages((unsigned long)per_cpu(ptsight_cpu, cpu).free_slot, SLOTS_ORDER);
}
