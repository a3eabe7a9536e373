// The tokeniser turns packets into what a walk through the code needs: an array of branch outcomes,
// an array of everything else that bears on the flow, each with the number of outcomes that came
// before it, and an array of the clock's readings.
#pragma once

#include "packet/packet.h"
#include "packet/timing.h"

#define WINDOW_BYTES 4096     // the most that is tokenised at once
#define WINDOW_SLACK_BYTES 96 // readable bytes that must follow a window

#define WINDOW_OUTCOMES (6 * WINDOW_BYTES + 64) // room that the outcomes of one window need
#define WINDOW_TOKENS (WINDOW_BYTES + 4)
#define WINDOW_STAMPS (WINDOW_BYTES + 4)

enum token_kind {
	TOKEN_TIP,	 // value: a target
	TOKEN_END,	 // no more tokens for now
	TOKEN_ENABLE,	 // value: where tracing starts
	TOKEN_DISABLE,	 // value: the target of the branch that stopped it, or 0
	TOKEN_INTERRUPT, // value: the instruction before which a TIP or DISABLE strikes
	TOKEN_ABORT,	 // likewise, because a transaction aborts
	TOKEN_REACHED,	 // value: an instruction at which something happened that changed no flow
	TOKEN_SYNC,	 // value: where the flow is at a PSB, or resumes after an overflow
	TOKEN_SYNC_OFF,	 // a PSB while tracing is off
	TOKEN_PAGING,	 // value: CR3, which an instruction or an interruption has just set
	TOKEN_OVERFLOW,
	TOKEN_DAMAGE, // bytes were skipped up to the next PSB

	// These say nothing of where the flow is.
	TOKEN_SPACE, // value: CR3, as it is at a PSB
	TOKEN_MODE,  // value: the bits of a MODE.Exec, for the next address that tracing goes on at
	TOKEN_HINT,  // value: see hint.h
	TOKEN_NOTE,  // value: the payload of a packet that is only of interest, or where a PSB is
};

struct token {
	uint64_t value;
	uint32_t position;
	uint16_t kind;
	uint8_t packet_type; // of a note
	bool is_bound;	     // a note that the next TOKEN_REACHED or TOKEN_SYNC gives the place of
};

/** The clock as of the outcome or token that follows `event` others. */
struct stamp {
	spent_t spent;
	uint64_t tsc;
	uint32_t event;
	uint32_t cyc_marks;
};

/** Where the tokeniser appends. */
struct batch {
	uint8_t *outcomes; // 1 for taken, 0 for not
	struct token *tokens;
	struct stamp *stamps;
	uint32_t outcome_count, token_count, stamp_count;
};

enum tokeniser_kind {
	TOKENISER_PLAIN,  // every packet through packet_parse()
	TOKENISER_SCALAR, // the common packets in a loop of their own
	TOKENISER_AVX2,
	TOKENISER_AVX512,
};

/** The state of one stream. */
struct tokeniser {
	enum tokeniser_kind kind;
	bool takes_notes;
	bool is_dense;	 // in timing packets, to go by the last window; it only chooses a loop
	uint64_t offset; // in the stream, of the next window
	struct timing timing;
	struct packet_context context;
	uint8_t mode; // of the last TOKEN_MODE
	uint64_t last_ip;
	uint64_t psb_ip;
	bool synchronised;
	bool damage_reported; // since it was last synchronised
	bool saw_psb;
	bool in_psb;
	bool has_psb_ip;
	enum token_kind fup_kind; // what the next FUP stands for
};

/** Returns the fastest kind that this CPU runs. */
enum tokeniser_kind tokeniser_best_kind(void);

/** Returns the state before a stream's first PSB. */
struct tokeniser tokeniser_make(enum tokeniser_kind kind, const struct trace_config *config);

/**
 * Appends the tokens of up to WINDOW_BYTES at @bytes, and returns how many bytes it used. Fewer
 * than 2 * MAX_PACKET_BYTES are left over, for the caller to offer again with what follows them.
 */
size_t tokenise(struct tokeniser *tokeniser, const uint8_t *bytes, size_t size,
		struct batch *batch);

/** Makes the tokeniser skip to the next PSB, because bytes are missing. */
void tokeniser_lose_sync(struct tokeniser *tokeniser);
