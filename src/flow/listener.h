// What a decoder reports: blocks, the moves between them, time, and gaps.
#pragma once

#include "flow/graph.h"
#include "packet/packet.h"
#include "packet/timing.h"

enum gap_kind {
	GAP_OVERFLOW, // the CPU dropped packets
	GAP_LOST,     // the recording is cut or damaged outside its packets
	GAP_BAD_PACKET,
	GAP_MISSING_CODE,
	GAP_MISMATCH,  // the packets do not fit the code
	GAP_TRUNCATED, // the kernel's ring of packets was full
	GAP_SIDEBAND,  // its ring of mappings and switches was
	GAP_SNAPSHOT,  // what ran between two snapshots or samples
	GAP_SKIPPED,   // a live view dropped packets to keep up
	GAP_KINDS,
};

/** How a block's conditional branch went. */
enum way {
	WAY_NOT_TAKEN, // also for every other block
	WAY_TAKEN,
	WAY_UNKNOWN,
};

enum move_kind {
	MOVE_JUMP, // also a conditional branch, and running on
	MOVE_INDIRECT_JUMP,
	MOVE_CALL,
	MOVE_RETURN,
	MOVE_DIVERT, // tracing starts or goes on, not by a near branch: signals, system calls
};

/** How a thread's flow left off before a diversion. */
enum departure_kind {
	LEFT_UNSEEN, // it has not run yet, or not since a gap
	LEFT_INTERRUPTED,
	LEFT_BY_FAR,	// a system call or the like
	LEFT_BY_BRANCH, // a near one, to code that a filter leaves out
};

struct departure {
	uint64_t vaddr; // where it would go on, or 0
	enum departure_kind kind;
	bool by_abort; // of a transaction
};

#define NO_LINK UINT32_MAX

struct move {
	enum move_kind kind;
	const struct block *to;
	uint64_t vaddr;	       // of `to`; 0 if tracing stopped without saying
	uint64_t return_vaddr; // after a call
	uint32_t link;	       // of an indirect call or jump
	struct departure left; // before a diversion
	bool begins_trace;     // the diversion is where tracing goes on, other than at a first PSB
	bool ends_trace;       // the branch leads to code that is not traced
};

/** A packet that changes no flow. */
struct packet_note {
	enum packet_type type; // PACKET_INVALID for none
	uint64_t payload;      // for a PSB, its offset in the stream
	uint64_t vaddr;	       // where the flow is, or 0
	bool is_exact;	       // a FUP has named that instruction
};

struct decoder;

struct listener {
	/** The first @count instructions of @place ran. */
	void (*ran)(void *context, struct place place, unsigned count, enum way way);
	void (*moved)(void *context, const struct move *move);
	/** What has been reported so far took this much more. */
	void (*spent)(void *context, spent_t spent);
	void (*hinted)(void *context, uint64_t payload);
	void (*lost)(void *context, enum gap_kind kind);
	/** The flow was interrupted in a loop that makes no packets, after any number of turns. */
	void (*spun)(void *context);

	/** The flow is at the instruction of a HINT_PLACE, not yet reported to have run. */
	void (*reached)(void *context, struct code_point point);
	/** Takes a hint of the time at that place. This and reached() may both be NULL. */
	void (*timed)(void *context, uint64_t payload);

	/**
	 * The flow has @left by a far branch or an interruption, for @vaddr or 0, and is no longer
	 * traced if @ends_trace. This and noted() are either both NULL or both set.
	 */
	void (*departed)(void *context, struct departure left, uint64_t vaddr, bool ends_trace);
	void (*noted)(void *context, const struct packet_note *note);

	/** Advances the decoder as far as it can without these calls. May be NULL. */
	void (*walk_fast)(void *context, struct decoder *decoder);
};

static inline bool is_kernel_address(uint64_t vaddr)
{
	return (int64_t)vaddr < 0;
}
