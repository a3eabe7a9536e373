// A range profile: what decoding one range of a stream does to a profile, worked out without the
// rest.
//
// Its maker does not know the call stack at the start, only the function on top: the *floor*. Calls
// that come and go above the floor just add to counters. Any other change of the stack becomes an
// item, after the counts so far and the frames that are open; the function that then runs is the
// new floor. Whoever has decoded the trace up to the range replays the items on the true stack,
// with the code that decoding itself uses. That is why the result is the same.
//
// It is a series of items, each a word of kind | subject << 32 and then its operands. A subject
// that is a function is the maker's number for it. Shards store range profiles, so raise
// RANGE_PROFILE_VERSION with any change here or in bookmarks.
#pragma once

#include "base/words.h"
#include "stack/frame.h"
#include "symbol/module.h"

#define RANGE_PROFILE_VERSION 6
#define FLOORS_CALLER FUNCTION_OMITTED // stands for whatever has called the floor

enum item_kind {
	ITEM_START,    // subject: START_ flags; program key, view time, end, and a bookmark
	ITEM_END,      // a bookmark
	ITEM_WAIT,     // the offset that the stream must reach before what follows
	ITEM_FUNCTION, // its module, that module's key, its address
	ITEM_NEEDED,   // subject: a module that the flow has reached

	// Counts, from the time of the last ITEM_CLOCK on.
	ITEM_HIT,   // subject: the caller; the site, the hits
	ITEM_FLOOR, // it has been charged; its own instructions and spent in the tree
	ITEM_NODE,  // the parent (counting from the floor's, TREE_ROOT), self, calls, spent
	ITEM_FRAME, // kind, lazy, caller, node, return address, total base, spent base
	ITEM_TALLY, // self, total, and both as spent
	ITEM_CLOCK, // subject: whether any is charged; instructions and spent, then the uncharged
		    // ones

	ITEM_PARTIAL, // subject: an analysis_key(); a struct partial, whose ids are the maker's

	// Counts since the thread's turn began.
	ITEM_EDGE,	  // subject: the callee; the caller, the calls
	ITEM_INSTRUCTION, // distance from the entry, times executed, times taken
	ITEM_INDIRECT,	  // distance from the entry, the callee, the calls

	// A sample, which leaves the counts where they are. Its stack is the true one as of the
	// last ITEM_CLOCK, and the frames that these items put on top.
	ITEM_SAMPLE,	   // subject: how many of the last sample's stay; whether there are any
	ITEM_SAMPLE_FRAME, // subject: the function of one more; whether the call is a local one
	ITEM_PLACE,	   // subject: the function; the address in its module, the time
	ITEM_TIME,	   // the payload of a hint about that place

	// What the decoder has reported, or asked its host.
	ITEM_MOVE, // subject: where to; that block's flags, the kind, the address, the return
		   // address
	ITEM_JUMP, // subject: where to; that block's flags, whether it is indirect
	ITEM_HINT, // the payload
	ITEM_LOST, // subject: the kind of gap
	ITEM_SPUN,
	ITEM_ENTER, // subject: whether the turn may change; the program's key after, and an
		    // entering
	ITEM_KINDS,
};

enum {
	START_HAS_HINTS = 1,
	START_IS_HINTED = 2
};

/** What the host reads of a decoder that asks it for a thread. */
enum entering {
	ENTERING_TSC,
	ENTERING_TARGET,
	ENTERING_CR3,
	ENTERING_LEFT_VADDR,
	ENTERING_LEFT_KIND,
	ENTERING_BY_ABORT,
	ENTERING_STATE,
	ENTERING_WAS_OFF,
	ENTERING_IN_GAP,
	ENTERING_UNDERFLOW_KIND,
	ENTERING_HAS_TSC,
	ENTERING_WORDS,
};

static inline uint64_t item_head(enum item_kind kind, uint32_t subject)
{
	return key_of_pair(subject, kind);
}

/** Tells a module from one that has another path, or whose symbols are from another file. */
static inline uint64_t module_key(const struct module *module)
{
	return hash_text(module->symbols.all.count, module->path, strlen(module->path));
}
