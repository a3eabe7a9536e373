// Light tracepoints for the kernel. Code that is built in needs only this header, and a module
// also ptsight.ko. See docs/qemu.md.
//
//   PTSIGHT_POINT(queued, ring, index);           // a name, and up to four integers
//   PTSIGHT_BEGIN(flush, id); ... PTSIGHT_END(flush, id);
//
// They are safe in any context, NMIs included. Outside a simulator a site is two NOPs.
#ifndef PTSIGHT_TRACEPOINT_KERNEL_H
#define PTSIGHT_TRACEPOINT_KERNEL_H

#include <linux/init.h>
#include <linux/jump_label.h>
#include <linux/kernel.h>
#include <linux/sched.h>
#include <linux/smp.h>
#include <linux/string.h>

#include "tracepoint_format.h"

#define PTSIGHT_POINT(name, ...) PTSIGHT_LIGHT_("point\t" #name, ##__VA_ARGS__)
#define PTSIGHT_BEGIN(name, ...) PTSIGHT_LIGHT_("begin\t" #name, ##__VA_ARGS__)
#define PTSIGHT_END(name, ...) PTSIGHT_LIGHT_("end\t" #name, ##__VA_ARGS__)

// The rest is how they work, and ptsight.ko's probes too.

/** Returns "gem5", "qemu" or "none". */
static inline const char *ptsight_find_simulator(void)
{
	u32 words[4];
	if (strstarts(boot_cpu_data.x86_model_id, "Fake gem5"))
		return "gem5";
	// The header of the kernel's own cpuid() differs between releases.
	asm("cpuid"
	    : "=a"(words[0]), "=b"(words[1]), "=c"(words[2]), "=d"(words[3])
	    : "a"(0x40000000), "c"(0));
	return memcmp(words + 1, "TCGTCGTCGTCG", 12) == 0 ? "qemu" : "none";
}

#ifdef MODULE

DECLARE_STATIC_KEY_FALSE(ptsight_in_gem5);
DECLARE_STATIC_KEY_FALSE(ptsight_in_qemu);

#else

// Each file has keys of its own, which it sets before the other CPUs and any driver start.
static DEFINE_STATIC_KEY_FALSE(ptsight_in_gem5);
static DEFINE_STATIC_KEY_FALSE(ptsight_in_qemu);

static int __init ptsight_start_points(void)
{
	const char *simulator = ptsight_find_simulator();
	if (strcmp(simulator, "gem5") == 0)
		static_branch_enable(&ptsight_in_gem5);
	if (strcmp(simulator, "qemu") == 0) {
		ptsight_greet_qemu();
		static_branch_enable(&ptsight_in_qemu);
	}
	return 0;
}
early_initcall(ptsight_start_points);

#endif

static __always_inline u64 ptsight_stamp_of(const struct task_struct *task)
{
	u64 stamp;
	static_assert(offsetof(struct task_struct, tgid) == offsetofend(struct task_struct, pid));
	__builtin_memcpy(&stamp, (const void *)task + offsetof(struct task_struct, pid),
			 sizeof(stamp));
	return stamp;
}

/** objtool takes this m5op for two instructions, and the CLC completes the second. */
static __always_inline void ptsight_write_file(const void *bytes, u64 size, u64 offset,
					       const char *name)
{
	asm volatile(".byte 0x0f, 0x04, 0x4f, 0x00; clc"
		     :
		     : "D"(bytes), "S"(size), "d"(offset), "c"(name)
		     : "rax", "cc", "memory");
}

#define PTSIGHT_SUM_CODE ".byte 0x0f, 0x04, 0x23, 0x00"

static __always_inline void ptsight_sum(u64 head, u64 a, u64 b, u64 c, u64 d, u64 stamp)
{
	register u64 last asm("r8") = d;
	register u64 thread asm("r9") = stamp;
	asm volatile(PTSIGHT_SUM_CODE
		     :
		     : "D"(head), "S"(a), "d"(b), "c"(c), "r"(last), "r"(thread)
		     : "rax");
}

/** Adds the CPU to the result of ptsight_head_of(). */
static __always_inline u64 ptsight_head_here(u64 head)
{
	return head | (u32)raw_smp_processor_id() << PTSIGHT_HEAD_CPU_SHIFT;
}

static __always_inline void ptsight_ring_doorbell(const struct ptsight_record *record)
{
	asm volatile(PTSIGHT_DOORBELL_CODE : : "i"(PTSIGHT_DOORBELL), "R"(record) : "cc", "memory");
}

/** The text of its definition follows, within the same page. */
struct ptsight_point {
	u64 head; // 0 until the definition has been sent
	u8 count; // of its words
	struct ptsight_record definition;
};

/** Two CPUs may both send it, which does no harm. */
static noinline notrace __maybe_unused u64 ptsight_define_point(struct ptsight_point *point)
{
	const char *text = (const char *)(point + 1);
	const u32 id = ptsight_id_of(text, point->definition.size);
	const u64 head = ptsight_head_of(id, point->count * sizeof(u64));
	if (static_key_enabled(&ptsight_in_gem5)) {
		char name[] = PTSIGHT_GEM5_FILE_PREFIX "01234567" PTSIGHT_GEM5_POINT_SUFFIX;
		char *digit = name + sizeof(PTSIGHT_GEM5_FILE_PREFIX) - 1;
		for (int shift = 28; shift >= 0; shift -= 4)
			*digit++ = "0123456789abcdef"[id >> shift & 15];
		ptsight_write_file(&point->definition,
				   sizeof(point->definition) + point->definition.size, 0, name);
	} else {
		point->definition.cpu = raw_smp_processor_id() + 1;
		point->definition.stamp = ptsight_stamp_of(current);
		ptsight_ring_doorbell(&point->definition);
	}
	WRITE_ONCE(point->head, head);
	return head;
}

static noinline notrace __maybe_unused void ptsight_point_to_qemu(struct ptsight_point *point,
								  u64 a, u64 b, u64 c, u64 d)
{
	const u64 head = READ_ONCE(point->head) ?: ptsight_define_point(point);
	const struct {
		struct ptsight_record head;
		u64 words[PTSIGHT_MAX_WORDS];
	} record __aligned(64) = { { head >> 32, point->count * sizeof(u64),
				     raw_smp_processor_id() + 1, ptsight_stamp_of(current) },
				   { a, b, c, d } };
	ptsight_ring_doorbell(&record.head);
}

static __always_inline void ptsight_point(struct ptsight_point *point, u64 a, u64 b, u64 c, u64 d)
{
	if (static_branch_unlikely(&ptsight_in_gem5)) {
		u64 head = READ_ONCE(point->head);
		if (unlikely(!head))
			head = ptsight_define_point(point);
		ptsight_sum(ptsight_head_here(head), a, b, c, d, ptsight_stamp_of(current));
	} else if (static_branch_unlikely(&ptsight_in_qemu)) {
		ptsight_point_to_qemu(point, a, b, c, d);
	}
}

#define PTSIGHT_LIGHT_(start, ...)                                                                 \
	PTSIGHT_SITE_(start "\t" __FILE__ ":" __stringify(__LINE__) "\t", COUNT_ARGS(__VA_ARGS__), \
		      ##__VA_ARGS__, 0, 0, 0, 0)

#define PTSIGHT_TYPE_BYTES_ 5
#define PTSIGHT_TYPE_(value)                                    \
	{                                                       \
		':',                                            \
			_Generic(1 ? (value) : 0, unsigned long \
				 : 'u', unsigned long long      \
				 : 'u', default                 \
				 : 'i'),                        \
			'6', '4', ' '                           \
	}

#define PTSIGHT_SITE_(text, words, a, b, c, d, ...)                                               \
	do {                                                                                      \
		static struct {                                                                   \
			struct ptsight_point point;                                               \
			char start[sizeof(text) - 1] __nonstring;                                 \
			char types[PTSIGHT_MAX_WORDS][PTSIGHT_TYPE_BYTES_];                       \
		} ptsight_site_ __aligned(sizeof(text) <= 200 ? 256 : PAGE_SIZE) = {              \
			{ 0,                                                                      \
			  words,                                                                  \
			  { PTSIGHT_ID_DEFINITION,                                                \
			    sizeof(text) - 1 + words * PTSIGHT_TYPE_BYTES_ } },                   \
			text,                                                                     \
			{ PTSIGHT_TYPE_(a), PTSIGHT_TYPE_(b), PTSIGHT_TYPE_(c),                   \
			  PTSIGHT_TYPE_(d) },                                                     \
		};                                                                                \
		static_assert(words <= PTSIGHT_MAX_WORDS, "a point takes at most four integers"); \
		static_assert(sizeof(ptsight_site_) <= PAGE_SIZE, "a point's name is too long");  \
		ptsight_point(&ptsight_site_.point, (u64)(a), (u64)(b), (u64)(c), (u64)(d));      \
	} while (0)

#endif
