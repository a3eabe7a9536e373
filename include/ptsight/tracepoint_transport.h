// Part of tracepoint.h: finding a recorder as a module starts, patching its sites, and passing on
// records. Every file gets a weak copy, and the linker keeps one for each executable or library.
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

// Native: a ring in the recorder's memory for each thread.

PTSIGHT_INLINE_ int ptsight_is_open_(const struct ptsight_segment *segment)
{
	return (__atomic_load_n(&segment->life, __ATOMIC_RELAXED) & PTSIGHT_OWNER_BITS) != 0;
}

/** Sleeps for a moment, and returns 0 if the recorder is gone. */
PTSIGHT_INLINE_ int ptsight_wait_(const struct ptsight_segment *segment)
{
	static const long moment[2] = { 0, 50000 };
	if (ptsight_is_open_(segment))
		ptsight_call_(__NR_nanosleep, (long)moment, 0, 0);
	return ptsight_is_open_(segment);
}

/** The rings of threads that have ended come free once the recorder has noticed. */
PTSIGHT_INLINE_ int ptsight_claim_(struct ptsight_segment *segment,
				   const struct ptsight_thread_ *thread, struct ptsight_lane_ *lane)
{
	const int tries = segment->lost[PTSIGHT_LOST_NO_ROOM] ? 1 : 2000;
	for (int number = 0; number < tries && (!number || ptsight_wait_(segment)); number++) {
		for (uint32_t i = 0, used; i < segment->ring_count; i++) {
			struct ptsight_ring *ring = &segment->rings[i];
			if (ring->state ||
			    !__sync_bool_compare_and_swap(&ring->state, PTSIGHT_RING_FREE,
							  PTSIGHT_RING_CLAIMED))
				continue;
			while ((used = __atomic_load_n(&segment->rings_used, __ATOMIC_RELAXED)) <=
			       i)
				__sync_bool_compare_and_swap(&segment->rings_used, used, i + 1);
			ring->pid = thread->pid;
			ring->tid = thread->tid;
			__atomic_store_n(&ring->state, PTSIGHT_RING_OPEN, __ATOMIC_RELEASE);
			lane->bytes = (uint8_t *)segment + PTSIGHT_SEGMENT_HEAD_BYTES +
				      (uint64_t)i * PTSIGHT_RING_STRIDE;
			lane->limit = 0;
			lane->ring = ring;
			return 1;
		}
	}
	return 0;
}

/** A new ring starts with the thread's name. */
PTSIGHT_INLINE_ void ptsight_put_name_(struct ptsight_record *record, uint64_t stamp)
{
	const long get_name = 16; // PR_GET_NAME
	char *name = (char *)(record + 1);
	uint16_t size = 0;
	*name = '\0';
	ptsight_call_(__NR_prctl, get_name, (long)name, 0);
	while (((volatile char *)name)[size])
		size++;
	ptsight_fill_(record, PTSIGHT_ID_NAME, stamp, 0, 0);
	record->size = size;
}

/** The fence keeps the counter from being read before a lock is taken. */
PTSIGHT_INLINE_ uint64_t ptsight_clock_(void)
{
	uint32_t low, high;
	__asm__ volatile("lfence; rdtsc" : "=a"(low), "=d"(high));
	return (uint64_t)high << 32 | low;
}

PTSIGHT_INLINE_ void ptsight_to_lane_(struct ptsight_thread_ *thread, struct ptsight_lane_ *lane,
				      uint32_t id, const struct ptsight_piece *pieces,
				      uint64_t count, uint64_t size)
{
	struct ptsight_segment *segment = ptsight_module_1.segment;
	uint64_t stamp = ptsight_clock_();
	if (__builtin_expect(!lane->ring, 0)) {
		if (!ptsight_is_open_(segment) || !ptsight_claim_(segment, thread, lane)) {
			__sync_fetch_and_add(&segment->lost[PTSIGHT_LOST_NO_ROOM], 1);
			return;
		}
		struct ptsight_record *name = (struct ptsight_record *)(void *)lane->bytes;
		ptsight_put_name_(name, stamp);
		__atomic_store_n(&lane->ring->head, PTSIGHT_RECORD_BYTES_(name->size),
				 __ATOMIC_RELEASE);
	}
	struct ptsight_ring *ring = lane->ring;
	uint64_t head = ring->head, end = head + PTSIGHT_RECORD_BYTES_(size);
	while (__builtin_expect(end > lane->limit, 0)) {
		lane->limit = __atomic_load_n(&ring->tail, __ATOMIC_ACQUIRE) + PTSIGHT_RING_BYTES;
		if (end > lane->limit && !ptsight_wait_(segment))
			return;
	}
	ptsight_fill_((struct ptsight_record *)(void *)(lane->bytes + head % PTSIGHT_RING_BYTES),
		      id, stamp, pieces, count);
	__atomic_store_n(&ring->head, end, __ATOMIC_RELEASE);
}

PTSIGHT_INLINE_ void ptsight_to_rings_(uint32_t id, const struct ptsight_piece *pieces,
				       uint64_t count, uint64_t size)
{
	struct ptsight_thread_ *thread = ptsight_self_();
	uint32_t depth = thread->depth;
	if (__builtin_expect(depth >= PTSIGHT_MAX_DEPTH, 0)) {
		__sync_fetch_and_add(&ptsight_module_1.segment->lost[PTSIGHT_LOST_TOO_DEEP], 1);
		return;
	}
	thread->depth = depth + 1;
	__asm__ volatile("" ::: "memory");
	ptsight_to_lane_(thread, &thread->lanes[depth], id, pieces, count, size);
	__asm__ volatile("" ::: "memory");
	thread->depth = depth;
}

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

/** @words are the registers of a site: @count of a point's, or an event's pieces. */
__attribute__((used)) PTSIGHT_BARE_ void ptsight_take_1(uint32_t id, const uint64_t *words,
							uint32_t count)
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

// The start of a module.

static inline void ptsight_send_(uint32_t id, const void *bytes, uint64_t size)
{
	const struct ptsight_piece piece = { bytes, size };
	const uint64_t words[] = { (uintptr_t)&piece, 1 };
	ptsight_take_1(id, words, PTSIGHT_PIECES_);
}

static inline int ptsight_cpu_says_(uint32_t leaf, unsigned first, const char *text)
{
	uint32_t words[4];
	__asm__("cpuid"
		: "=a"(words[0]), "=b"(words[1]), "=c"(words[2]), "=d"(words[3])
		: "a"(leaf), "c"(0));
	return !__builtin_memcmp(words + first, text, __builtin_strlen(text));
}

static inline enum ptsight_transport_ ptsight_find_transport_(void)
{
	const char *choice = ptsight_getenv_(PTSIGHT_VARIABLE);
	if (choice ? !__builtin_strcmp(choice, "gem5")
		   : ptsight_cpu_says_(0x80000002, 0, "Fake gem5"))
		return PTSIGHT_GEM5_;
	if (choice ? !__builtin_strcmp(choice, "qemu")
		   : ptsight_cpu_says_(0x40000000, 1, "TCGTCGTCGTCG"))
		return PTSIGHT_QEMU_;
	long id = 0;
	const char *at = choice ? choice : "";
	while (*at >= '0' && *at <= '9' && id < INT32_MAX)
		id = 10 * id + *at++ - '0';
	long address = at == choice || !choice ? -1 : ptsight_call_(__NR_shmat, id, 0, 0);
	ptsight_module_1.segment = (struct ptsight_segment *)address;
	return address > 0 && ptsight_module_1.segment->magic == PTSIGHT_SEGMENT_MAGIC
		       ? PTSIGHT_RINGS_
		       : PTSIGHT_NOWHERE_;
}

static inline int ptsight_map_pid_(void)
{
	const long wipe_on_fork = 18, address = ptsight_map_(PTSIGHT_PAGE_);
	ptsight_module_1.pid = (uint32_t *)address;
	if (address > 0)
		ptsight_call_(__NR_madvise, address, PTSIGHT_PAGE_, wipe_on_fork);
	return address > 0;
}

static inline void ptsight_put_offset_(uint8_t *at, const char *from, uintptr_t to)
{
	const uint32_t offset = (uint32_t)(to - (uintptr_t)from);
	__builtin_memcpy(at, &offset, sizeof(offset));
}

static inline long ptsight_patch_(const struct ptsight_site *site, uint64_t size)
{
	const char *code = (const char *)site + site->code, *text = ptsight_site_text(site);
	uint8_t jump[] = { 0xe9, 0, 0, 0, 0 };
	if (site->target) {
		ptsight_put_offset_(jump + 1, code + sizeof(jump),
				    (uintptr_t)site + (uintptr_t)(long)site->target);
		return ptsight_poke_1(code, jump, sizeof(jump));
	}
	const uint32_t id = ptsight_id_of(text, size);
	const int is_event = !__builtin_strncmp(text, "event", 5);
	uint8_t words = 0;
	for (const char *at = __builtin_strrchr(text, '\t'); *at; at++)
		words = (uint8_t)(words + (*at == ':'));

	// mov $id, %edi; and then either mov %fs:tid, %r9d; m5_sum
	uint8_t sum[PTSIGHT_SITE_BYTES] = { 0xbf, 0, 0, 0, 0, 0x64, 0x44, 0x8b, 0x0c,
					    0x25, 0, 0, 0, 0, 0x0f, 0x04, 0x23, 0 };
	__builtin_memcpy(sum + 10, &ptsight_module_1.tid_offset, sizeof(uint32_t));
	// or lea 6(%rip), %r9; jmp ptsight_enter_1
	uint8_t call[PTSIGHT_SITE_BYTES] = { 0xbf, 0, 0, 0, 0, 0x4c, 0x8d, 0x0d, 6, 0, 0, 0, 0xe9 };
	ptsight_put_offset_(call + 13, code + 17, (uintptr_t)ptsight_enter_1);
	call[17] = is_event ? PTSIGHT_PIECES_ : words;
	uint8_t *bytes = ptsight_module_1.transport == PTSIGHT_GEM5_ && !is_event ? sum : call;
	__builtin_memcpy(bytes + 1, &id, sizeof(id));
	if (ptsight_module_1.transport != PTSIGHT_GEM5_)
		ptsight_send_(PTSIGHT_ID_DEFINITION, text, size);
	return ptsight_poke_1(code, bytes, PTSIGHT_SITE_BYTES);
}

static inline const char *ptsight_next_site_(const char *at)
{
	at += sizeof(struct ptsight_site);
	return at + (__builtin_strlen(at) + 4) / 4 * 4;
}

/** The pause lets the coarse clock of a hardware trace pass the time of the last line. */
static inline void ptsight_send_code_(void)
{
	uintptr_t line = 0, sent = 0;
	for (const char *at = __start_ptsight_sites; at < __stop_ptsight_sites;
	     at = ptsight_next_site_(at)) {
		const uintptr_t code =
			(uintptr_t)(at + ((const struct ptsight_site *)(const void *)at)->code);
		for (line = code - code % PTSIGHT_LINE_BYTES; line < code + PTSIGHT_SITE_BYTES;
		     line += PTSIGHT_LINE_BYTES) {
			const struct ptsight_piece pieces[] = {
				{ &line, sizeof(line) }, { (const void *)line, PTSIGHT_LINE_BYTES }
			};
			const uint64_t words[] = { (uintptr_t)pieces, 2 };
			if (line != sent)
				ptsight_take_1(PTSIGHT_ID_CODE, words, PTSIGHT_PIECES_);
			sent = line;
		}
	}
	ptsight_wait_(ptsight_module_1.segment);
}

/** Runs before the module's other constructors, and so before any of its sites. */
__attribute__((constructor(101))) void ptsight_start_1(void)
{
	struct ptsight_module_ *module = &ptsight_module_1;
	const char *at = __start_ptsight_sites;
	if (module->has_started++ || at == __stop_ptsight_sites)
		return;
	module->transport = ptsight_find_transport_();
	if (module->transport == PTSIGHT_NOWHERE_)
		return;
	int is_whole =
		module->transport == PTSIGHT_GEM5_ ? ptsight_prepare_gem5_() : ptsight_map_pid_();
	if (module->transport == PTSIGHT_QEMU_)
		ptsight_greet_qemu();
	while (is_whole && at < __stop_ptsight_sites) {
		const struct ptsight_site *site = (const struct ptsight_site *)(const void *)at;
		is_whole = ptsight_patch_(site, __builtin_strlen(ptsight_site_text(site))) == 0;
		at = ptsight_next_site_(at);
	}
	if (module->transport == PTSIGHT_RINGS_ && module->segment->wants_code &&
	    at != __start_ptsight_sites)
		ptsight_send_code_();
	if (!is_whole && module->transport == PTSIGHT_RINGS_)
		__sync_fetch_and_add(&module->segment->unpatched, 1);
}

#ifdef __cplusplus
}
#endif

#endif
