// The two ways of a record to the simulator: filled in memory and handed over, or in registers.
#pragma once

#include <linux/percpu.h>
#include <ptsight/tracepoint_kernel.h>

/** A record is filled in a page of its CPU's: one each for a task, a softirq, an IRQ and an NMI. */
#define PTSIGHT_SLOTS 4

struct ptsight_cpu {
	// The slots are aligned to twice their size, and followed by a record that counts one loss.
	struct ptsight_record *free_slot;
	u64 file_offset;
	const char *file_name;
	u64 head_bits; // its number, as the head of an m5_sum has it
};

DECLARE_PER_CPU(struct ptsight_cpu, ptsight_cpu);

/** This and the next two need a simulator, and preemption to be off. */
static __always_inline void ptsight_hand_over(const struct ptsight_record *record, u32 size)
{
	const u64 bytes = ptsight_record_bytes(size);
	if (static_branch_likely(&ptsight_in_gem5)) // where a jump would cost simulated cycles
		ptsight_write_file(record, bytes,
				   this_cpu_add_return(ptsight_cpu.file_offset, bytes) - bytes,
				   this_cpu_read(ptsight_cpu.file_name));
	else
		ptsight_ring_doorbell(record);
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
	record->id = id;
	record->size = size;
	record->stamp = ptsight_stamp_of(task);
	ptsight_hand_over(record, size);
	this_cpu_write(ptsight_cpu.free_slot, record);
}

#define SUM_BYTES (PTSIGHT_MAX_WORDS * sizeof(u64))

static __always_inline u64 word_at(const void *payload, size_t size, size_t offset)
{
	u64 word = 0;
	if (offset < size)
		__builtin_memcpy(&word, payload + offset, min(size - offset, sizeof(word)));
	return word;
}

/** Sends the words from @offset on, in any context. A register that none needs keeps what it has.
 */
static __always_inline void sum_from(u64 head, const void *payload, size_t size, size_t offset,
				     u64 stamp)
{
	const u64 a = word_at(payload, size, offset), b = word_at(payload, size, offset + 8);
	const u64 c = word_at(payload, size, offset + 16);
	if (size - offset > 3 * sizeof(u64)) {
		ptsight_sum(head, a, b, c, word_at(payload, size, offset + 24), stamp);
		return;
	}
	register u64 thread asm("r9") = stamp;
	if (size - offset > 2 * sizeof(u64))
		asm volatile(PTSIGHT_SUM_CODE
			     :
			     : "D"(head), "S"(a), "d"(b), "c"(c), "r"(thread)
			     : "rax");
	else
		asm volatile(PTSIGHT_SUM_CODE : : "D"(head), "S"(a), "d"(b), "r"(thread) : "rax");
}

/** As ptsight_head_here(), in one instruction. */
static __always_inline u64 head_here(u64 head)
{
	asm("or %%gs:ptsight_cpu+%c1(%%rip), %0"
	    : "+r"(head)
	    : "i"(offsetof(struct ptsight_cpu, head_bits))
	    : "cc");
	return head;
}
