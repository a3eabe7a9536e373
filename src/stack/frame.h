// One frame of a shadow call stack.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "packet/timing.h"

enum frame_kind {
	FRAME_CALL,
	FRAME_TAIL,   // jumped to from the frame beneath, and gone when that one returns
	FRAME_LOCAL,  // a call within one function, as in a retpoline
	FRAME_ROOT,   // nothing is known of its caller
	FRAME_SIGNAL, // FUNCTION_SIGNAL or FUNCTION_KERNEL; it "returns" to where the flow left off
	FRAME_HANDLER, // above FRAME_SIGNAL
	FRAME_BASE,    // beneath all others
	FRAME_FLOOR,   // in a range profile, the top one of frames that are not known; it is `lazy`
};

struct frame {
	uint64_t return_vaddr; // 0 if unknown
	uint64_t sp;	       // before the call, or 0 if no hint has told
	// The function's total when the frame opened, less the time then. Closing overwrites what
	// recursive frames added, and so counts each instruction once.
	uint64_t total_base;
	spent_t spent_base; // likewise
	uint32_t function;
	uint32_t node;
	union {
		uint32_t caller;     // for a tail frame or a root; otherwise the function beneath
		uint32_t call_block; // the index of the one whose call a fast walk has followed
	};
	uint8_t kind;
	bool is_outermost : 1; // a root that was entered at its start, so that no caller is missing
	bool by_far : 1;       // a FRAME_SIGNAL that a system call opened
	bool is_sampled;       // it was open at the last sample; see sampled_stack.h
	bool lazy; // on its way through the dynamic linker to the function that was really called
};
