// Held calls: a thread's private stack of the open calls that its log does not have yet.
//
// Translated code makes a real call on this stack, so that the CPU predicts the return. A return
// whose address and stack pointer are those of the innermost call is logged as one outcome, and the
// pair costs the recorder nothing more. Anything else goes to the dispatcher, which first logs the
// held calls. From then on, the encoder sees what it would have seen had each been logged at once.
#pragma once

#include "thread.h"

#define HELD_CALLS_BYTES (64ul << 10)

/** The stack grows down. Its base matches no return, and has an `sp` at which jumps are plain. */
struct held_call {
	const uint8_t *cursor; // of the log, before the call
	uint64_t sp;	       // after it. See HELD_CALL_STALE, which makes this match nothing
	uint64_t return_pc;
	const uint8_t *return_code;
};

/** Gives @thread an empty stack in the HELD_CALLS_BYTES at @memory, which follow a guard page. */
void calls_init(struct thread *thread, uint8_t *memory);

/** Completes the call that has got as far as its `return_code`, and has left the program's @sp. */
void calls_finish_call(struct thread *thread, uint64_t sp);

/**
 * Returns how many direct calls have been made since the log reached @cursor, less those that it
 * has returned before. With @is_calling there is one more, which is not complete.
 */
uint32_t calls_take_silent(struct thread *thread, const uint8_t *cursor, bool is_calling);

static inline uint64_t held_call_sp(const struct held_call *call)
{
	return call->sp & ~((uint64_t)HELD_CALL_STALE << 56);
}

/** Tells whether the next call would fault at the guard page. */
bool calls_are_full(const struct thread *thread);

/** Runs the return, which drops @arguments bytes more, or the jump at thread.pc, to thread.target.
 */
void calls_run_return(struct thread *thread, uint32_t arguments);
void calls_run_jump(struct thread *thread);
