// The decoder of one PT stream: tokens and code in, blocks and the moves between them out.
//
// It streams: it takes bytes in pieces of any size, and reports nothing for which they hold no
// evidence yet. By itself it is the plain path, which handles every case one block at a time. A
// listener may add a fast walk for the common cases.
#pragma once

#include "flow/graph.h"
#include "packet/packet.h"
#include "packet/tokenise.h"

#define MAX_WAITING_OUTCOMES 128

enum gap_kind {
	GAP_OVERFLOW, // the CPU dropped packets
	GAP_LOST,     // the recording is cut or damaged outside its packets
	GAP_BAD_PACKET,
	GAP_MISSING_CODE,
	GAP_MISMATCH, // the packets do not fit the code
	GAP_NOT_64_BIT,
	GAP_KINDS,
};

enum move_kind {
	MOVE_JUMP, // also a conditional branch, and running on
	MOVE_INDIRECT_JUMP,
	MOVE_CALL,
	MOVE_RETURN,
	MOVE_DIVERT, // tracing starts or goes on, not by a near branch: signals, system calls
};

#define NO_LINK UINT32_MAX

struct move {
	enum move_kind kind;
	const struct block *to;
	uint64_t vaddr;	       // of `to`
	uint64_t return_vaddr; // after a call, or where the flow left off before a diversion (or 0)
	bool after_far;	       // the flow left off by a system call or the like
	uint32_t link;	       // of an indirect call or jump
};

struct decoder;

struct listener {
	/** The first @count instructions of @place ran; @taken tells how a conditional branch went.
	 */
	void (*ran)(void *context, struct place place, unsigned count, bool taken);
	void (*moved)(void *context, const struct move *move);
	void (*hinted)(void *context, uint64_t payload);
	void (*lost)(void *context, enum gap_kind kind);
	/** The flow was interrupted in a loop that makes no packets, after any number of turns. */
	void (*spun)(void *context);

	/** Advances the decoder as far as it can without these calls. May be NULL. */
	void (*walk_fast)(void *context, struct decoder *decoder);
};

/** Buffers that all decoders of one trace take turns with. */
struct workspace {
	uint8_t window[WINDOW_BYTES + WINDOW_SLACK_BYTES];
	uint8_t outcomes[MAX_WAITING_OUTCOMES + WINDOW_OUTCOMES];
	struct token tokens[WINDOW_TOKENS];
};

enum decoder_state {
	DECODER_SEEKING,     // it needs a place to start from
	DECODER_OFF,	     // tracing is off
	DECODER_RUNNING,     // `place` runs next
	DECODER_INTERRUPTED, // the next token says where the flow went
};

/** Turns a TSC packet's payload into the time by which code is looked up. */
typedef uint64_t clock_function(void *context, uint64_t tsc);

struct decoder {
	struct graph *graph;
	struct workspace *workspace;
	const struct listener *listener;
	void *context;
	clock_function *clock;
	void *clock_context;

	// What a fast walk reads and moves on.
	struct place place;
	uint32_t position; // of the next outcome in the workspace
	const struct token *token;
	uint64_t return_depth;
	struct {
		struct block *call; // NULL once the layout has changed
		uint64_t vaddr;
	} returns[RETURN_STACK_ENTRIES];

	enum decoder_state state;
	struct view view;
	uint64_t time_ns;
	uint64_t resume_vaddr; // where the flow left off, or 0
	bool after_far;
	bool in_gap;
	enum gap_kind underflow_kind; // what a compressed return without a call is due to
	bool saw_psb;

	// Detection of a cycle that uses no trace.
	const struct block *silent_mark;
	uint64_t silent_steps;
	uint64_t calls_before; // see HINT_CALLS_BEFORE

	// Between two pieces of the stream.
	struct tokeniser tokeniser;
	uint8_t unparsed[32];
	uint8_t waiting[MAX_WAITING_OUTCOMES];
	uint32_t unparsed_count, waiting_count;
};

/** Decodes the next @size bytes of the stream. The fields up to `clock_context` must be set. */
void decoder_feed(struct decoder *decoder, const uint8_t *bytes, size_t size);

/** Tells the decoder that bytes are missing before the next ones. */
void decoder_skip(struct decoder *decoder);

/** Tells whether the bytes so far end within a packet, or while the traced code was running. */
bool decoder_is_midway(const struct decoder *decoder);
