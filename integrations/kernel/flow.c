// Telling gem5's importer what its log does not: the kernel's code as it runs, and the tasks with
// their files. First comes all that is there, and then each change.
#include "parts.h"

#include <asm/cpu_entry_area.h>
#include <asm/desc.h>
#include <asm/vdso.h>
#include <linux/ctype.h>
#include <linux/kallsyms.h>
#include <linux/kprobes.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>

#include "notes.h"

static bool is_on;

/** Needs no slot, as the importer puts the pieces together by their CPU and task. */
static noinline void note_text(enum note_kind kind, u64 a, u64 b, u64 c, u64 d, const char *text)
{
	const size_t length = strnlen(text, PTSIGHT_MAX_PAYLOAD_BYTES - SUM_BYTES);
	const u64 head = ptsight_head_here(ptsight_head_of(kind, SUM_BYTES + length));
	const u64 stamp = ptsight_stamp_of(current);
	ptsight_sum(head + (length > 0) * PTSIGHT_HEAD_MORE, a, b, c, d, stamp);
	for (size_t at = 0; at < length; at += SUM_BYTES) {
		u64 words[PTSIGHT_MAX_WORDS] = { 0 };
		memcpy(words, text + at, min(length - at, SUM_BYTES));
		sum_from(head + (at + SUM_BYTES < length) * PTSIGHT_HEAD_MORE, words, sizeof(words),
			 0, stamp);
	}
}

static __always_inline void note(enum note_kind kind, u64 a, u64 b)
{
	const u64 words[] = { a, b };
	sum_from(head_here(ptsight_head_of(kind, sizeof(words))), words, sizeof(words), 0,
		 ptsight_stamp_of(current));
}

static void note_map(struct vm_area_struct *vma, pid_t pid, char *buffer, size_t size)
{
	const struct file *file = vma->vm_file;
	if (!(vma->vm_flags & VM_EXEC))
		return;
	const char *path = file				      ? d_path(&file->f_path, buffer, size)
			   : vma->vm_ops && vma->vm_ops->name ? vma->vm_ops->name(vma)
							      : NULL;
	note_text(NOTE_MAP, (u64)pid << 32 | (u32)vma_pages(vma), vma->vm_start,
		  file ? vma->vm_pgoff << PAGE_SHIFT : 0, file ? i_size_read(file_inode(file)) : 0,
		  IS_ERR_OR_NULL(path) ? "" : path);
}

// The changes.

static void on_switch(void *unused, bool preempt, struct task_struct *last,
		      struct task_struct *next, unsigned int last_state)
{
	note(NOTE_SWITCH, ptsight_stamp_of(next), last_state == TASK_DEAD);
}

static void on_new_task(void *unused, struct task_struct *task, unsigned long flags)
{
	note(NOTE_FORK, ptsight_stamp_of(task), task->mm && task->mm != current->mm);
}

static void on_rename(void *unused, struct task_struct *task, const char *name)
{
	char copy[TASK_COMM_LEN];
	strscpy(copy, name, sizeof(copy));
	note_text(task == current && task->in_execve ? NOTE_EXEC : NOTE_TASK,
		  ptsight_stamp_of(task), 0, 0, 0, copy);
}

static struct watcher watchers[] = {
	{ "sched_switch", on_switch },
	{ "task_newtask", on_new_task },
	{ "task_rename", on_rename },
	{ 0 },
};

static DEFINE_PER_CPU(char[1024], path_buffer);

/** No tracepoint tells of a mapping, but this function is called wherever perf would. */
static int before_map(struct kprobe *probe, struct pt_regs *registers)
{
	note_map((void *)regs_get_kernel_argument(registers, 0), current->tgid,
		 *this_cpu_ptr(&path_buffer), sizeof(path_buffer));
	return 0;
}

/** A probe without one may be turned into a jump, and so change the code, a while later. */
static void after_map(struct kprobe *probe, struct pt_regs *registers, unsigned long flags)
{
}

static struct kprobe map_probe;

// What is there.

static void describe_cpu(void *unused)
{
	note(NOTE_CPU, cpu_physical_id(smp_processor_id()),
	     (u64)this_cpu_read(ptsight_cpu.file_name));
}

static void describe_gates(void)
{
	const gate_desc *gates = (const void *)CPU_ENTRY_AREA_RO_IDT;
	for (int vector = 0; vector < IDT_ENTRIES; vector++)
		note(NOTE_GATE, vector, gate_offset(&gates[vector]));
}

/** Returns the end of the page or the hole at @address, and stores whether it is code. */
static unsigned long page_end(unsigned long address, bool *is_code)
{
	unsigned int level;
	const pte_t *entry = lookup_address(address, &level);
	*is_code = entry && pte_flags(*entry) & _PAGE_PRESENT && !(pte_flags(*entry) & _PAGE_NX);
	return ALIGN(address + 1, entry && level == PG_LEVEL_4K ? PAGE_SIZE : PMD_SIZE);
}

static void describe_range(unsigned long start, unsigned long end, u64 *offset)
{
	static char name[KSYM_SYMBOL_LEN];
	ptsight_write_file((void *)start, end - start, *offset, NOTE_CODE_FILE);
	*offset += end - start;
	note(NOTE_CODE, start, end - start);
	// A trampoline or a BPF program is in no list of symbols.
	if (start >= MODULES_VADDR && sprint_symbol_no_offset(name, start) > 0)
		note_text(NOTE_SYMBOL, start, 0, 0, 0, name);
}

static void describe_code(void)
{
	u64 offset = 0;
	note(NOTE_NEW_CODE, 0, 0);
	for (unsigned long at = __START_KERNEL_map, start = 0, end; at <= MODULES_END; at = end) {
		bool is_code;
		end = page_end(at, &is_code);
		if (start && !is_code)
			describe_range(start, at, &offset);
		start = is_code ? start ?: at : 0;
	}
	const struct vdso_image *vdso = current->mm ? current->mm->context.vdso_image : NULL;
	if (vdso) {
		ptsight_write_file(vdso->data, vdso->size, offset, NOTE_CODE_FILE);
		note(NOTE_VDSO, vdso->size, 0);
	}
}

static void describe_module(const struct module *module)
{
	const struct mod_kallsyms *table = rcu_dereference_raw(module->kallsyms);
	for (unsigned int i = 0; i < table->num_symtab; i++) {
		const Elf_Sym *symbol = &table->symtab[i];
		if (tolower(table->typetab[i]) == 't' && table->strtab[symbol->st_name])
			note_text(NOTE_SYMBOL, symbol->st_value, 0, 0, 0,
				  table->strtab + symbol->st_name);
	}
}

/** The head of their list is the one link that lies in the kernel proper. */
static void describe_modules(void)
{
	const struct module *module;
	describe_module(THIS_MODULE);
	rcu_read_lock();
	list_for_each_entry_rcu(module, &THIS_MODULE->list, list)
		if ((unsigned long)&module->list >= MODULES_VADDR &&
		    module->state == MODULE_STATE_LIVE)
			describe_module(module);
	rcu_read_unlock();
}

static void describe_memory(struct mm_struct *memory, pid_t pid)
{
	static char buffer[PATH_MAX];
	struct vm_area_struct *vma;
	VMA_ITERATOR(place, memory, 0);
	mmap_read_lock(memory);
	for_each_vma(place, vma)
		note_map(vma, pid, buffer, sizeof(buffer));
	mmap_read_unlock(memory);
}

/** Returns the memory of the process with the least pid above *@pid that has any, or NULL. */
static struct mm_struct *next_memory(pid_t *pid)
{
	struct task_struct *process, *thread, *next = NULL;
	rcu_read_lock();
	for_each_process_thread(process, thread)
		if (thread->mm && !(thread->flags & PF_KTHREAD) && thread->tgid > *pid &&
		    (!next || thread->tgid < next->tgid))
			next = thread;
	struct mm_struct *memory = next ? get_task_mm(next) : NULL;
	*pid = next ? next->tgid : 0;
	rcu_read_unlock();
	return memory;
}

static void describe_tasks(void)
{
	struct task_struct *process, *thread;
	rcu_read_lock();
	for_each_process_thread(process, thread)
		note_text(NOTE_TASK, ptsight_stamp_of(thread), 0, 0, 0, thread->comm);
	rcu_read_unlock();

	pid_t pid = 0;
	do {
		struct mm_struct *memory = next_memory(&pid);
		if (memory) {
			describe_memory(memory, pid);
			mmput(memory);
		}
	} while (pid);
}

int flow_start(void)
{
	if (!static_key_enabled(&ptsight_in_gem5)) {
		pr_err("only gem5 logs the flow; leave flow= out\n");
		return -ENODEV;
	}
	if (is_on) {
		flow_describe_code();
		return 0;
	}
	map_probe = (struct kprobe){ .symbol_name = "perf_event_mmap",
				     .pre_handler = before_map,
				     .post_handler = after_map };
	int status = register_kprobe(&map_probe);
	if (status < 0) {
		pr_err("cannot watch mappings (%pe); the flow needs a kernel with CONFIG_KPROBES "
		       "and CONFIG_PERF_EVENTS\n",
		       ERR_PTR(status));
		return status;
	}
	note_text(NOTE_KERNEL, NOTE_MAGIC, (u64)NOTE_ANCHOR, (u64)NOTE_SECOND_ANCHOR, MODULES_VADDR,
		  "");
	watchers_attach(watchers);
	on_each_cpu(describe_cpu, NULL, true);
	describe_gates();
	describe_tasks();
	is_on = true;
	flow_describe_code();
	return 0;
}

void flow_describe_code(void)
{
	if (!is_on)
		return;
	describe_code();
	describe_modules();
	note(NOTE_READY, 0, 0);
}

void flow_stop(void)
{
	if (!is_on)
		return;
	note(NOTE_END, 0, 0);
	unregister_kprobe(&map_probe);
	watchers_detach(watchers);
	is_on = false;
}
