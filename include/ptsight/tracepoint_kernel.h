// Light tracepoints for kernel modules, which then depend on ptsight.ko. See docs/qemu.md.
//
//   PTSIGHT_POINT(queued, ring, index);           // a name, and up to four integers
//   PTSIGHT_BEGIN(flush, id); ... PTSIGHT_END(flush, id);
//
// They are safe in any context, NMIs included. Outside a simulator a site is two NOPs.
#ifndef PTSIGHT_TRACEPOINT_KERNEL_H
#define PTSIGHT_TRACEPOINT_KERNEL_H

#include <linux/jump_label.h>
#include <linux/kernel.h>
#include <linux/percpu.h>
#include <linux/sched.h>

#include "tracepoint_format.h"

#define PTSIGHT_POINT(name, ...) PTSIGHT_LIGHT_("point\t" #name, ##__VA_ARGS__)
#define PTSIGHT_BEGIN(name, ...) PTSIGHT_LIGHT_("begin\t" #name, ##__VA_ARGS__)
#define PTSIGHT_END(name, ...) PTSIGHT_LIGHT_("end\t" #name, ##__VA_ARGS__)

// The rest is how they work, and ptsight.ko's probes too.

/** A record is filled in a page of its CPU's: one each for a task, a softirq, an IRQ and an NMI. */
#define PTSIGHT_SLOTS 4

struct ptsight_cpu {
	// The slots are aligned to twice their size, and followed by a record that counts one loss.
	struct ptsight_record *free_slot;
	u64 file_offset;
	const char *file_name;
	u64 number; // plus one, in the upper half
};

DECLARE_PER_CPU(struct ptsight_cpu, ptsight_cpu);
DECLARE_STATIC_KEY_FALSE(ptsight_in_gem5);
DECLARE_STATIC_KEY_FALSE(ptsight_in_qemu);

/** objtool takes an m5op for two instructions, and the CLC completes the second. */
static __always_inline void ptsight_write_file(const struct ptsight_record *record, u64 size,
					       u64 offset, const char *name)
{
	asm volatile(".byte 0x0f, 0x04, 0x4f, 0x00; clc"
		     :
		     : "D"(record), "S"(size), "d"(offset), "c"(name)
		     : "rax", "cc", "memory");
}

/** This and the next two need a simulator, and preemption to be off. */
static __always_inline void ptsight_hand_over(const struct ptsight_record *record, u32 size)
{
	const u64 bytes = ptsight_record_bytes(size);
	if (static_branch_likely(&ptsight_in_gem5)) // where a jump would cost simulated cycles
		ptsight_write_file(record, bytes,
				   this_cpu_add_return(ptsight_cpu.file_offset, bytes) - bytes,
				   this_cpu_read(ptsight_cpu.file_name));
	else
		asm volatile(PTSIGHT_DOORBELL_CODE
			     :
			     : "i"(PTSIGHT_DOORBELL), "R"(record)
			     : "cc", "memory");
}

/** Returns a slot, or counts a loss and returns NULL. An interrupt leaves free_slot as it was. */
static __always_inline struct ptsight_record *ptsight_reserve(void)
{
	struct ptsight_record *record = this_cpu_read(ptsight_cpu.free_slot);
	if (unlikely((unsigned long)record & PTSIGHT_SLOTS * PAGE_SIZE)) {
		ptsight_hand_over(record, 2 * sizeof(u64));
		return NULL;
	}
	if (!record)
		__builtin_unreachable();
	this_cpu_write(ptsight_cpu.free_slot, (void *)record + PAGE_SIZE);
	barrier();
	return record;
}

/** Sends the slot, with @size bytes after its head, as an event of @task's, and frees it. */
static __always_inline void ptsight_commit(struct ptsight_record *record, u32 id, u32 size,
					   const struct task_struct *task)
{
	static_assert(offsetof(struct task_struct, tgid) == offsetofend(struct task_struct, pid));
	record->id = id;
	record->size = size;
	__builtin_memcpy(&record->stamp, (const void *)task + offsetof(struct task_struct, pid),
			 sizeof(record->stamp));
	ptsight_hand_over(record, size);
	this_cpu_write(ptsight_cpu.free_slot, record);
}

struct ptsight_point {
	u32 id;		   // 0 until its definition has been sent
	u8 count;	   // of its words
	u8 unsigned_words; // a bit for each
	const char *head;  // of its definition, up to the fields
};

/** Sends the definition and returns the id; or returns 0 after counting a loss. */
u32 ptsight_define_point(struct ptsight_point *point);

static __always_inline void ptsight_point_to_gem5(u64 id, u64 a, u64 b, u64 c, u64 d)
{
	const u64 cpu_and_thread = this_cpu_read(ptsight_cpu.number) | (u32)current->pid;
	register u64 last asm("r8") = d;
	register u64 thread asm("r9") = cpu_and_thread;
	asm volatile(".byte 0x0f, 0x04, 0x23, 0x00" // m5_sum
		     :
		     : "D"(id), "S"(a), "d"(b), "c"(c), "r"(last), "r"(thread)
		     : "rax", "memory");
}

static __always_inline void ptsight_point_to_qemu(u32 id, u32 count, u64 a, u64 b, u64 c, u64 d)
{
	struct ptsight_record *record;
	preempt_disable_notrace();
	record = ptsight_reserve();
	if (record) {
		const u64 words[] = { a, b, c, d };
		__builtin_memcpy(record + 1, words, count * sizeof(u64));
		ptsight_commit(record, id, count * sizeof(u64), current);
	}
	preempt_enable_notrace();
}

static __always_inline void ptsight_point(struct ptsight_point *point, u32 count, u64 a, u64 b,
					  u64 c, u64 d)
{
	u32 id;
	if (static_branch_unlikely(&ptsight_in_gem5)) {
		id = READ_ONCE(point->id);
		if (likely(id) || (id = ptsight_define_point(point)))
			ptsight_point_to_gem5(id, a, b, c, d);
	} else if (static_branch_unlikely(&ptsight_in_qemu)) {
		id = READ_ONCE(point->id);
		if (likely(id) || (id = ptsight_define_point(point)))
			ptsight_point_to_qemu(id, count, a, b, c, d);
	}
}

#define PTSIGHT_UNSIGNED_(value) \
	_Generic(1 ? (value) : 0, unsigned long : 1, unsigned long long : 1, default : 0)

#define PTSIGHT_LIGHT_(head, ...) \
	PTSIGHT_SITE_(head, COUNT_ARGS(__VA_ARGS__), ##__VA_ARGS__, 0, 0, 0, 0)

#define PTSIGHT_SITE_(text, words, a, b, c, d, ...)                                               \
	do {                                                                                      \
		static struct ptsight_point ptsight_site_ = {                                     \
			.count = words,                                                           \
			.unsigned_words = PTSIGHT_UNSIGNED_(a) | PTSIGHT_UNSIGNED_(b) << 1 |      \
					  PTSIGHT_UNSIGNED_(c) << 2 | PTSIGHT_UNSIGNED_(d) << 3,  \
			.head = text "\t" __FILE__ ":" __stringify(__LINE__) "\t",                \
		};                                                                                \
		static_assert(words <= PTSIGHT_MAX_WORDS, "a point takes at most four integers"); \
		ptsight_point(&ptsight_site_, words, (u64)(a), (u64)(b), (u64)(c), (u64)(d));     \
	} while (0)

#endif
