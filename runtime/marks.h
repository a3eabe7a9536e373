// Marks: for each address in the cache, the way back to a state that the program could be in
// natively. The functions here are for the signal handler, and need no lock.
#pragma once

#include "thread.h"

/** What is unusual about the state at a mark: registers that are spilled to `regs`, and more. */
#define MARK_SPILLED(reg) (1u << (reg))
#define MARK_BORROWED (1u << 8)	     // LOG_REGISTER is the program's; the cursor is in thread.log
#define MARK_PAST_WAYPOINT (1u << 9) // the waypoint at pc has been acted on

/** A state has at most one of these. */
enum mark_phase {
	MARK_LINEAR = 1 << 10,	    // a run of verbatim copies: pc advances with the address
	MARK_SP_IN_LOG = 2 << 10,   // RSP has moved; the unfinished log entry has its old value
	MARK_PC_IN_RAX = 3 << 10,   // an indirect branch is done, and looks for its target
	MARK_FLAGS_IN_AX = 4 << 10, // see emit_flags_to_ax()
	MARK_BRANCH = 5 << 10,	    // from LOG_BIT_CODE_BYTES on, one byte too many is logged
	MARK_NOT_TAKEN = 6 << 10,   // the last byte of the log is yet to become LOG_NOT_TAKEN
	// In the rest, RSP may be that of the held calls. In these two the call has not been made,
	// and the register has what RSP will be after it.
	MARK_BEFORE_CALL = 7 << 10,	     // RAX
	MARK_BEFORE_INDIRECT_CALL = 8 << 10, // RCX
	MARK_IN_CALL = 9 << 10,		     // see calls_finish_call(); the program's RSP is in RAX
	MARK_AFTER_CALL = 10 << 10,	     // it is in RAX
	MARK_AFTER_INDIRECT_CALL = 11 << 10, // in RCX; pc is in RAX, and its LOG_TARGET complete
	MARK_IN_RETURN = 12 << 10,	     // in RSI; the innermost held call has returned
	MARK_AFTER_RETURN = 13 << 10,	     // in RSI
};

static inline unsigned mark_phase(unsigned state)
{
	return state >> 10 << 10;
}

/** The length of the code that logs a conditional branch. */
#define LOG_BIT_CODE_BYTES 8

/** From `offset` up to the next mark, the program stands before the instruction at `pc`. */
struct __attribute__((packed)) mark {
	uint32_t offset : 29; // enough for the largest zone
	uint32_t code : 3;    // enum sampled_code
	uint64_t pc : 48;     // less the zone's bias
	uint64_t state : 16;
};

/** Puts the program's state at @context, which is in the cache, in @thread; returns its phase. */
unsigned marks_recover(struct thread *thread, const struct sigcontext *context);

/** Returns the call, return or indirect jump whose unfinished code is at @address, or 0. */
uint64_t marks_transfer_at(uint64_t address);

/** Where in its flow a thread is that runs in the cache. */
struct cache_place {
	uint64_t pc;
	const uint8_t *cursor; // of the log, up to the instruction at pc
	uint8_t code;	       // enum sampled_code
	bool is_calling;       // the call that led to pc is not among the held ones yet
};

/** As marks_recover(), but only looks. Returns false outside the cache. */
bool marks_locate(const struct thread *thread, const struct sigcontext *context,
		  struct cache_place *place);
