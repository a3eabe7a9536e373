// The runtime's stand-in for a C library.
#include "system.h"

#include <asm/prctl.h>
#include <linux/futex.h>
#include <linux/time_types.h>

#include "native.h"
#include "parking.h"
#include "switch.h"

#define POOL_BYTES (256ul << 10)
#define LOCK_SPINS 100
#define LARGE_BYTES (1ul << 20)

enum {
	UNLOCKED,
	LOCKED,
	CONTENDED
};

struct control control;
struct span own_mappings[MAX_OWN_MAPPINGS];

static _Atomic uint32_t lock;
static _Atomic uint64_t mapped_bytes;
static const struct thread *_Atomic lock_owner;

void *memcpy(void *to, const void *from, size_t size)
{
	void *at = to;
	__asm__ volatile("rep movsb" : "+D"(at), "+S"(from), "+c"(size) : : "memory");
	return to;
}

void *memset(void *to, int byte, size_t size)
{
	void *at = to;
	__asm__ volatile("rep stosb" : "+D"(at), "+c"(size) : "a"(byte) : "memory");
	return to;
}

int memcmp(const void *one, const void *other, size_t size)
{
	for (const uint8_t *a = one, *b = other; size--; a++, b++)
		if (*a != *b)
			return *a - *b;
	return 0;
}

size_t strlen(const char *text)
{
	size_t length = 0;
	while (text[length])
		length++;
	return length;
}

long own_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	const struct filters *filters = (const struct filters *)boot_parameters.legacy.filters;
	const long arguments[6] = { a, b, c, d, e, f };
	if (unlikely(filters) &&
	    !filters_allow(filters, ALL_FILTERS, number, (const uint64_t *)arguments))
		return -EPERM;
	return raw_syscall(number, a, b, c, d, e, f);
}

void system_populate(void *start, size_t size)
{
	const int populate_write = 23; // an advice of Linux 5.14
	sys(madvise, start, size, populate_write);
}

void system_set_gs(uint64_t base)
{
	if (boot_parameters.direct.sets_gs)
		__asm__ volatile("wrgsbase %0" : : "r"(base) : "memory");
	else
		sys(arch_prctl, ARCH_SET_GS, base);
}

void system_note_mapping(uint64_t start, size_t size)
{
	// Not every caller holds the lock.
	for (uint32_t i = 0; i < MAX_OWN_MAPPINGS; i++) {
		uint64_t none = 0;
		if (own_mappings[i].start ||
		    !__atomic_compare_exchange_n(&own_mappings[i].start, &none, start, false,
						 __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
			continue;
		own_mappings[i].end = start + ALIGN_UP(size, PAGE_BYTES);
		for (uint32_t count = 0; count <= i;)
			if (atomic_compare_exchange_strong(&control.mapping_count, &count, i + 1))
				break;
		return;
	}
}

void system_unmap(void *start, size_t size)
{
	for (uint32_t i = 0; i < control.mapping_count; i++) {
		if (own_mappings[i].start != (uint64_t)start)
			continue;
		own_mappings[i].end = 0;
		__atomic_store_n(&own_mappings[i].start, 0, __ATOMIC_RELEASE);
	}
	sys(munmap, start, size);
}

void *system_map(uint64_t hint, size_t size, int protection, int flags)
{
	flags |= MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
	long address = sys(mmap, hint, size, protection, flags, -1, 0);
	if (syscall_failed(address))
		native_give_up("the recorder has run out of memory in it; raise ulimit -v, or "
			       "lower --code-cache");
	mapped_bytes += size;
	system_note_mapping((uint64_t)address, size);
	return (void *)address;
}

bool system_is_in(struct span span)
{
	uint64_t image = (uint64_t)runtime_start;
	bool is_in = spans_overlap(span, (struct span){ image, image + boot_parameters.own_bytes });
	for (uint32_t i = 0; i < control.mapping_count; i++)
		is_in |= spans_overlap(span, own_mappings[i]);
	return is_in;
}

void system_unmap_large(void)
{
	for (uint32_t i = 0; i < control.mapping_count; i++)
		if (own_mappings[i].end >= own_mappings[i].start + LARGE_BYTES)
			system_unmap((void *)own_mappings[i].start,
				     own_mappings[i].end - own_mappings[i].start);
}

uint64_t system_mapped_bytes(void)
{
	return mapped_bytes;
}

void *pool_allocate(struct pool *pool, size_t size)
{
	size = ALIGN_UP(size, 8);
	if (pool->room < size)
		*pool = (struct pool){ system_allocate(POOL_BYTES), POOL_BYTES };
	pool->next += size;
	pool->room -= size;
	return pool->next - size;
}

void system_sleep(unsigned time_us)
{
	struct __kernel_timespec timeout = { .tv_nsec = time_us * 1000ll };
	uint32_t word = 0;
	if (sys(ppoll, 0, 0, &timeout) == -EPERM)
		sys(futex, &word, FUTEX_WAIT, word, &timeout);
}

void futex_wait(_Atomic uint32_t *word, uint32_t value, unsigned timeout_ms)
{
	struct __kernel_timespec timeout = { .tv_nsec = (long long)(timeout_ms * NS_PER_MS) };
	sys(futex, word, FUTEX_WAIT, value, &timeout);
}

void futex_wake(_Atomic uint32_t *word)
{
	sys(futex, word, FUTEX_WAKE, 1);
}

static void take_lock(bool is_timed)
{
	for (int spin = 0; spin < LOCK_SPINS; spin++) {
		uint32_t expected = UNLOCKED;
		if (lock == UNLOCKED && atomic_compare_exchange_weak(&lock, &expected, LOCKED))
			return;
		__builtin_ia32_pause();
	}
	struct own_wait wait = is_timed ? time_begin_own_wait() : (struct own_wait){ 0 };
	while (atomic_exchange(&lock, CONTENDED) != UNLOCKED)
		if (!is_timed || !parking_wait(&lock, CONTENDED))
			sys(futex, &lock, FUTEX_WAIT_PRIVATE, CONTENDED, 0);
	if (is_timed)
		time_end_own_wait(wait);
}

void process_lock(void)
{
	take_lock(true);
	atomic_store_explicit(&lock_owner, thread_current(), memory_order_relaxed);
}

void process_lock_early(void)
{
	take_lock(false);
}

void process_abandon_lock(void)
{
	if (lock_owner == thread_current())
		process_unlock();
}

void process_unlock(void)
{
	atomic_store_explicit(&lock_owner, NULL, memory_order_relaxed);
	if (atomic_exchange(&lock, UNLOCKED) == CONTENDED)
		sys(futex, &lock, FUTEX_WAKE_PRIVATE, 1);
}

void message_add(struct message *message, const char *text)
{
	while (*text && message->length < sizeof(message->text) - 1)
		message->text[message->length++] = *text++;
	message->text[message->length] = '\0';
}

void message_add_number(struct message *message, uint64_t number, unsigned base)
{
	char digits[24];
	char *first = digits + sizeof(digits) - 1;
	*first = '\0';
	do {
		*--first = "0123456789abcdef"[number % base];
		number /= base;
	} while (number);
	message_add(message, first);
}

size_t copy_text_checked(char *to, uint64_t vaddr, size_t room)
{
	const size_t piece_bytes = 128; // so that no piece crosses the end of a page
	for (size_t size = 0; size < room;) {
		size_t end = MIN(room, size + piece_bytes - (vaddr + size) % piece_bytes);
		if (!copy_checked(to + size, (const char *)vaddr + size, end - size))
			return 0;
		while (size < end)
			if (!to[size++])
				return size;
	}
	return room;
}
