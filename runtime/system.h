// What a C library would give the runtime: system calls, memory, a lock and the time.
#pragma once

#include <asm/unistd.h>
#include <linux/errno.h>
#include <linux/mman.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "clock.h"
#include "record/software/handover.h"

#define USER_ADDRESS_LIMIT (1ul << 47)

static inline long raw_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	register long r10 __asm__("r10") = d;
	register long r8 __asm__("r8") = e;
	register long r9 __asm__("r9") = f;
	__asm__ volatile("syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	return number;
}

/** Makes a system call for the runtime itself, or returns -EPERM if a seccomp filter would mind. */
long own_syscall(long number, long a, long b, long c, long d, long e, long f);

#define SYS_PADDED(number, a, b, c, d, e, f, ...) \
	own_syscall(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/** sys(NAME, arguments...) is that by name; an error is a negative errno. */
#define sys(name, ...) SYS_PADDED(__NR_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)

/** The kernel's struct user_msghdr, and what follows it in a struct mmsghdr. */
struct message_header {
	uint64_t name;
	uint32_t name_size;
	uint64_t vector, count;
	uint64_t control, control_size;
	uint64_t flags, received;
};

static inline bool syscall_failed(long result)
{
	return (unsigned long)result > -4096ul;
}

/** Takes in one call the page faults that writing all of it would. */
void system_populate(void *start, size_t size);

void *memcpy(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
int memcmp(const void *one, const void *other, size_t size);
size_t strlen(const char *text);

/**
 * Copies the program's text at @vaddr with its NUL, or else the first @room bytes. Returns how many
 * that is, or 0 if it cannot be read.
 */
size_t copy_text_checked(char *to, uint64_t vaddr, size_t room);

extern struct control control __attribute__((visibility("hidden")));

/** Maps zeroed memory, at @hint if that is free. Without any, see native_give_up(). */
void *system_map(uint64_t hint, size_t size, int protection, int flags);

void system_unmap(void *start, size_t size);

/** Adds to the list of what the recorder unmaps when it takes the runtime out. */
void system_note_mapping(uint64_t start, size_t size);

/** Tells whether any of that, or the runtime's own image, is in @span. */
bool system_is_in(struct span span);

/** Unmaps all on the list that is large. Threads and filters are not, and so can go on. */
void system_unmap_large(void);

void system_set_gs(uint64_t base);

/** Returns how much system_map() has mapped so far. */
uint64_t system_mapped_bytes(void);

static inline void *system_allocate(size_t size)
{
	return system_map(0, size, PROT_READ | PROT_WRITE, 0);
}

/** Small allocations that are never freed one by one. All zeros is an empty pool. */
struct pool {
	uint8_t *next;
	size_t room;
};

void *pool_allocate(struct pool *pool, size_t size);

/** Sleeps for less than a second, and leaves the kernel's note of a call to restart alone. */
void system_sleep(unsigned time_us);

/** Sleeps while *@word is @value, for at most @timeout_ms. The word may be in shared memory. */
void futex_wait(_Atomic uint32_t *word, uint32_t value, unsigned timeout_ms);
void futex_wake(_Atomic uint32_t *word);

/** The one lock, over the code cache, the regions, the list of threads and the signal actions. */
void process_lock(void);
void process_unlock(void);

/** As process_lock(), for a thread that has no `struct thread` behind GS yet. */
void process_lock_early(void);

/** Unlocks if the calling thread holds the lock. */
void process_abandon_lock(void);

/** A line of text under construction; what does not fit is dropped. */
struct message {
	size_t length;
	char text[512];
};

void message_add(struct message *message, const char *text);
void message_add_number(struct message *message, uint64_t number, unsigned base);
