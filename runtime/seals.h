// Sealed pages: changing code that runs as fast as a file's, because the page is kept read-only.
//
// A page of private, anonymous memory is sealed once its units have run often. A write to it then
// faults, and a system call that may write to it is seen first; either breaks the seal, and all the
// code that was made from the page with it. Each time, the page must run longer to get a new one.
#pragma once

#include "syscalls.h"
#include "translation.h"

enum page_state {
	PAGE_OPEN,
	PAGE_PROTECTED, // but some thread may not have logged a time since its bytes were sent
	PAGE_SEALED,
	PAGE_REFUSED,
};

struct page {
	uint64_t vaddr;
	int32_t countdown; // each unit that runs takes one off, and leaves the cache below 0
	uint8_t state;
	uint32_t breaks;
	uint32_t epoch; // from which the decoder has all its bytes
	struct sealed_code *code;
	struct page *next; // among those that are protected or sealed
};

// The callers of these hold the lock.

/** Returns the page that holds @pc, which is changing code, and seals it if that is due. */
struct page *seals_visit(uint64_t pc);

/** Returns code for @pc, made now if need be, or null unless its page is sealed. May flush. */
const uint8_t *seals_translate(uint64_t pc);

/** Breaks the seals in @span. */
void seals_break(struct span span);

/** Breaks all seals, and makes no more. */
void seals_forbid(void);

/** Forgets the code of all pages, as the cache is emptied. */
void seals_forget_code(void);

// These take the lock if they need it.

/** Makes way for the kernel to write what @call may, until seals_end_call(). */
void seals_begin_call(struct call *call);

static inline void seals_end_call(struct thread *thread)
{
	atomic_store_explicit(&thread->call, NULL, memory_order_release);
}

/** Tells whether a seal may have caused the fault at @address, so that the thread should retry. */
bool seals_explain_fault(struct thread *thread, uint64_t address);
