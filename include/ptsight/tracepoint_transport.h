// Part of tracepoint.h: passing records on to whatever records them. Every file gets a weak copy,
// and the linker keeps one for each executable or library.
//
// A site expects its vector registers to survive, so what runs from one calls nothing of the C
// library's. It takes no lock either.
#ifndef PTSIGHT_TRACEPOINT_TRANSPORT_H
#define PTSIGHT_TRACEPOINT_TRANSPORT_H

#include <asm/unistd.h>

#include "tracepoint_format.h"

#ifdef __cplusplus
extern "C" {
#endif

#define PTSIGHT_SHARED_ __attribute__((weak, visibility("hidden")))
#define PTSIGHT_BARE_                                                       \
	__attribute__((target("general-regs-only"), no_instrument_function, \
		       no_sanitize("address", "thread", "undefined")))
#define PTSIGHT_INLINE_ static inline __attribute__((always_inline)) PTSIGHT_BARE_
#define PTSIGHT_PAGE_ 4096u

enum ptsight_transport_ {
	PTSIGHT_NOWHERE_,
	PTSIGHT_RINGS_,
	PTSIGHT_QEMU_,
	PTSIGHT_GEM5_
};

struct ptsight_module_ {
	enum ptsight_transport_ transport;
	int has_started;
	struct ptsight_segment *segment;
	volatile uint32_t *pid; // in a page that a fork wipes
	char *file_names;	// in gem5, room for each thread's
	uint32_t tid_offset;	// in gem5, from %fs to the C library's copy of the tid
};

struct ptsight_lane_ {
	struct ptsight_ring *ring;
	uint8_t *bytes;
	uint64_t limit; // how far the head may go without a look at the tail
};

/** A thread's payload file in gem5. */
struct ptsight_file_ {
	uint32_t owner; // what was at tid_offset as it was opened
	uint64_t stamp, offset;
	char *name;
};

struct ptsight_thread_ {
	uint32_t pid, tid; // as of when the rest was set
	volatile uint32_t depth;
	struct ptsight_lane_ lanes[PTSIGHT_MAX_DEPTH];
	struct ptsight_file_ file;
};

extern const char __start_ptsight_sites[] PTSIGHT_SHARED_, __stop_ptsight_sites[] PTSIGHT_SHARED_;
extern struct ptsight_module_ ptsight_module_1;
extern __thread struct ptsight_thread_ ptsight_thread_1;
PTSIGHT_SHARED_ struct ptsight_module_ ptsight_module_1;
PTSIGHT_SHARED_ __thread struct ptsight_thread_ ptsight_thread_1
	__attribute__((tls_model("initial-exec")));

char *ptsight_getenv_(const char *name) __asm__("secure_getenv");
unsigned long ptsight_getauxval_(unsigned long type) __asm__("getauxval");

/** Where patched sites jump, with the id in EDI and the way back in R9. */
__attribute__((visibility("hidden"))) void ptsight_enter_1(void);

/** Writes to code, which is not executable meanwhile; so this has a page of its own. */
__attribute__((visibility("hidden"))) long ptsight_poke_1(const char *code, const uint8_t *bytes,
							  long size);

PTSIGHT_SHARED_ void ptsight_take_1(uint32_t id, const uint64_t *words, uint32_t count);
PTSIGHT_SHARED_ void ptsight_start_1(void);

__asm__(".ifndef ptsight_enter_1\n"
	".pushsection .text.ptsight_enter_1, \"axG\", @progbits, ptsight_enter_1, comdat\n"
	".att_syntax\n"
	".weak ptsight_enter_1, ptsight_poke_1; .hidden ptsight_enter_1, ptsight_poke_1\n"
	".type ptsight_enter_1, @function; .type ptsight_poke_1, @function\n"
	".balign 4096\n"
	"ptsight_enter_1:\n"
	"	lea -128(%rsp), %rsp\n" // the red zone
	"	push %r9; push %r10; push %r11; push %r8; push %rcx; push %rdx; push %rsi\n"
	"	mov %rsp, %rsi\n"
	"	movzbl -1(%r9), %edx\n" // the site's last byte is its number of words
	"	push %rbp; mov %rsp, %rbp; and $-16, %rsp\n"
	"	call ptsight_take_1\n"
	"	leave\n"
	"	pop %rsi; pop %rdx; pop %rcx; pop %r8; pop %r11; pop %r10; pop %r9\n"
	"	lea 128(%rsp), %rsp\n"
	"	notrack jmp *%r9\n"
	".size ptsight_enter_1, . - ptsight_enter_1\n"
	"ptsight_poke_1:\n"
	"	mov %rdi, %r8; mov %rsi, %r9; mov %rdx, %r10\n"
	"	mov $3, %edx; call 1f\n" // readable and writable
	"	test %rax, %rax; jnz 2f\n"
	"	mov %r8, %rdi; mov %r9, %rsi; mov %r10, %rcx; rep movsb\n"
	"	mov $5, %edx\n" // readable and executable
	"1:	mov %r8, %rdi; and $-4096, %rdi\n"
	"	lea (%r8, %r10), %rsi; sub %rdi, %rsi\n"
	"	mov $" PTSIGHT_TEXT_(__NR_mprotect) ", %eax; syscall\n"
						    "2:	ret\n"
						    ".size ptsight_poke_1, . - ptsight_poke_1\n"
						    ".balign 4096\n"
						    ".popsection\n"
						    ".endif");

#define PTSIGHT_PIECES_ 0xff // in place of a number of words

PTSIGHT_INLINE_ long ptsight_call_(long number, long a, long b, long c)
{
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c)
			 : "rcx", "r11", "memory");
	return number;
}

/** Returns a negative number if it fails. */
static inline long ptsight_map_(uint64_t size)
{
	const long readable_and_writable = 3;
	long address = __NR_mmap;
	__asm__ volatile(
		"mov $0x22, %%r10d; or $-1, %%r8; xor %%r9d, %%r9d; syscall" // private, anonymous
		: "+a"(address)
		: "D"(0L), "S"(size), "d"(readable_and_writable)
		: "rcx", "r8", "r9", "r10", "r11", "cc", "memory");
	return address;
}

PTSIGHT_INLINE_ void ptsight_copy_(void *to, const void *from, uint64_t size)
{
	uint8_t *out = (uint8_t *)to;
	const uint8_t *in = (const uint8_t *)from;
	uint64_t word;
	// A compiler would make a call of memcpy() out of any plain loop.
	for (; size >= 8; size -= 8, in += 8, out += 8)
		__asm__ volatile("movq (%1), %0; movq %0, (%2)"
				 : "=&r"(word)
				 : "r"(in), "r"(out)
				 : "memory");
	for (; size; size--, in++, out++)
		__asm__ volatile("movb (%1), %b0; movb %b0, (%2)"
				 : "=&q"(word)
				 : "r"(in), "r"(out)
				 : "memory");
}

PTSIGHT_INLINE_ void ptsight_fill_(struct ptsight_record *record, uint32_t id, uint64_t stamp,
				   const struct ptsight_piece *pieces, uint64_t count)
{
	uint8_t *at = (uint8_t *)(record + 1);
	for (; count--; at += pieces++->size)
		ptsight_copy_(at, pieces->bytes, pieces->size);
	record->id = id;
	record->size = (uint16_t)(at - (uint8_t *)(record + 1));
	record->cpu = 0;
	record->stamp = stamp;
}

#define PTSIGHT_RECORD_BYTES_(size) (sizeof(struct ptsight_record) + (((size) + 7) & ~(uint64_t)7))

/** Returns the calling thread, which is as good as new after a fork. */
PTSIGHT_INLINE_ struct ptsight_thread_ *ptsight_self_(void)
{
	struct ptsight_thread_ *thread = &ptsight_thread_1;
	volatile uint32_t *pid = ptsight_module_1.pid;
	if (__builtin_expect(thread->tid && thread->pid == *pid, 1))
		return thread;
	for (volatile int depth = 0; depth < PTSIGHT_MAX_DEPTH; depth = depth + 1)
		thread->lanes[depth].ring = 0;
	thread->tid = (uint32_t)ptsight_call_(__NR_gettid, 0, 0, 0);
	thread->pid = (uint32_t)ptsight_call_(__NR_getpid, 0, 0, 0);
	*pid = thread->pid;
	return thread;
}

#include "tracepoint_rings.h"

// A simulator: the record is on the stack, and one instruction hands it over.

#include "tracepoint_gem5.h"

static __attribute__((noinline, unused)) PTSIGHT_BARE_ void
ptsight_to_simulator_(uint32_t id, const struct ptsight_piece *pieces, uint64_t count,
		      uint64_t size)
{
	uint64_t bytes = PTSIGHT_RECORD_BYTES_(size);
	uint8_t *room = (uint8_t *)__builtin_alloca(2 * bytes);
	uint64_t to_next_page = PTSIGHT_PAGE_ - (uintptr_t)room % PTSIGHT_PAGE_;
	struct ptsight_record *record =
		(struct ptsight_record *)(void *)(room + (to_next_page < bytes ? to_next_page : 0));
	if (ptsight_module_1.transport == PTSIGHT_GEM5_) {
		struct ptsight_file_ *file = ptsight_own_file_();
		ptsight_fill_(record, id, file->stamp, pieces, count);
		ptsight_write_file_(file, record);
		return;
	}
	const struct ptsight_thread_ *thread = ptsight_self_();
	ptsight_fill_(record, id, (uint64_t)thread->pid << 32 | thread->tid, pieces, count);
	__asm__ volatile(PTSIGHT_DOORBELL_CODE
			 :
			 : "i"(PTSIGHT_DOORBELL), "a"(record)
			 : "cc", "memory");
}

static __attribute__((noinline, unused)) PTSIGHT_BARE_ void
ptsight_take_any_(uint32_t id, const uint64_t *words, uint32_t count)
{
	static const uint64_t too_large[] = { PTSIGHT_LOST_TOO_LARGE, 1 };
	struct ptsight_piece whole = { words, count * sizeof(*words) };
	const struct ptsight_piece *pieces = &whole;
	uint64_t piece_count = 1, size = whole.size;
	if (count == PTSIGHT_PIECES_) {
		pieces = (const struct ptsight_piece *)words[0];
		piece_count = words[1];
		size = 0;
		for (uint64_t i = 0; i < piece_count; i++)
			size += pieces[i].size;
	}
	if (size > PTSIGHT_MAX_PAYLOAD_BYTES) {
		id = PTSIGHT_ID_LOST;
		whole.bytes = too_large;
		whole.size = size = sizeof(too_large);
		pieces = &whole;
		piece_count = 1;
	}
	if (ptsight_module_1.transport == PTSIGHT_RINGS_)
		ptsight_to_rings_(id, pieces, piece_count, size);
	else
		ptsight_to_simulator_(id, pieces, piece_count, size);
}

/**
 * @words are the registers of a site: @count of a point's, or an event's pieces. The fence waits
 * for all that comes before it, so the usual point, for which the thread's first ring has room, has
 * a short way of its own. Only a thread that uses rings has one.
 */
__attribute__((used)) PTSIGHT_BARE_ void ptsight_take_1(uint32_t id, const uint64_t *words,
							uint32_t count)
{
	const uint64_t most = PTSIGHT_RECORD_BYTES_(PTSIGHT_MAX_WORDS * sizeof(*words));
	struct ptsight_thread_ *thread = &ptsight_thread_1;
	struct ptsight_lane_ *lane = thread->lanes;
	if (count > PTSIGHT_MAX_WORDS || thread->depth || !lane->ring ||
	    thread->pid != *ptsight_module_1.pid) {
		ptsight_take_any_(id, words, count);
		return;
	}
	thread->depth = 1;
	__asm__ volatile("" ::: "memory");
	const uint64_t head = lane->ring->head;
	if (head + most > lane->limit) {
		thread->depth = 0;
		ptsight_take_any_(id, words, count);
		return;
	}
	volatile uint64_t *record = (uint64_t *)(void *)(lane->bytes + head % PTSIGHT_RING_BYTES);
	__builtin_prefetch((const void *)(record + 32), 1);
	record[1] = ptsight_clock_();
	record[0] = id | (uint64_t)count * sizeof(*words) << 32;
	record[2] = words[0];
	record[3] = words[1];
	record[4] = words[2];
	record[5] = words[3];
	__atomic_store_n(&lane->ring->head, head + PTSIGHT_RECORD_BYTES_(count * sizeof(*words)),
			 __ATOMIC_RELEASE);
	thread->depth = 0;
}

#include "tracepoint_start.h"

#ifdef __cplusplus
}
#endif

#endif
