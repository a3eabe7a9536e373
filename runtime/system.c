// The runtime's stand-in for a C library.
#include "system.h"

#include <linux/futex.h>
#include <linux/time.h>
#include <linux/time_types.h>

#include "native.h"
#include "note.h"

#define POOL_BYTES (256ul << 10)
#define LOCK_SPINS 100

enum {
	UNLOCKED,
	LOCKED,
	CONTENDED
};

struct control control;
struct span own_mappings[MAX_OWN_MAPPINGS];

static _Atomic uint32_t lock;
static _Atomic uint64_t mapped_bytes;
static int (*vdso_clock)(int, struct __kernel_timespec *);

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
		boot_give_up();
	if (address == -EACCES || address == -EPERM)
		stop_program("the system refuses the executable memory that the recorder needs; "
			     "allow it (SELinux execmem, systemd MemoryDenyWriteExecute)");
	if (syscall_failed(address))
		stop_program("the recorder ran out of memory inside the program; "
			     "raise the limit (ulimit -v) or lower --code-cache");
	mapped_bytes += size;
	system_note_mapping((uint64_t)address, size);
	return (void *)address;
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
	sys(ppoll, 0, 0, &timeout);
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
		sys(futex, &lock, FUTEX_WAIT_PRIVATE, CONTENDED, 0);
	if (is_timed)
		time_end_own_wait(wait);
}

void process_lock(void)
{
	take_lock(true);
}

void process_lock_early(void)
{
	take_lock(false);
}

void process_unlock(void)
{
	if (atomic_exchange(&lock, UNLOCKED) == CONTENDED)
		sys(futex, &lock, FUTEX_WAKE_PRIVATE, 1);
}

void clock_init(uint64_t vdso_clock_gettime)
{
	vdso_clock = (int (*)(int, struct __kernel_timespec *))vdso_clock_gettime;
}

static struct __kernel_timespec read_clock(int clock)
{
	struct __kernel_timespec now = { 0 };
	if (vdso_clock)
		vdso_clock(clock, &now);
	else
		sys(clock_gettime, clock, &now);
	return now;
}

uint64_t clock_now_ns(void)
{
	struct __kernel_timespec now = read_clock(CLOCK_MONOTONIC);
	return (uint64_t)now.tv_sec * NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t clock_date_seconds(void)
{
	return (uint64_t)read_clock(CLOCK_REALTIME).tv_sec;
}

uint64_t clock_next_ns(void)
{
	atomic_thread_fence(memory_order_seq_cst);
	uint64_t before = clock_now_ns();
	uint64_t now = before;
	while (now == before)
		now = clock_now_ns();
	return now;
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
