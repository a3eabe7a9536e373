// The tokeniser turns packets into what a walk through the code needs: an array of branch outcomes,
// and an array of everything else, each with the number of outcomes that came before it.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WINDOW_BYTES 4096     // the most that is tokenised at once
#define WINDOW_SLACK_BYTES 96 // readable bytes that must follow a window

#define WINDOW_OUTCOMES (6 * WINDOW_BYTES + 64) // room that the outcomes of one window need
#define WINDOW_TOKENS (WINDOW_BYTES + 2)

enum token_kind {
	TOKEN_TIP,	 // value: a target
	TOKEN_END,	 // no more tokens for now
	TOKEN_ENABLE,	 // value: where tracing starts
	TOKEN_DISABLE,	 // value: the target of the branch that stopped it, or 0
	TOKEN_INTERRUPT, // value: the instruction before which a TIP or DISABLE strikes
	TOKEN_SYNC,	 // value: where the flow is at a PSB, or resumes after an overflow
	TOKEN_SYNC_OFF,	 // a PSB while tracing is off
	TOKEN_TIME,	 // value: the low 56 bits of the TSC
	TOKEN_HINT,	 // value: see hint.h
	TOKEN_OVERFLOW,
	TOKEN_DAMAGE, // bytes were skipped up to the next PSB
	TOKEN_NOT_64_BIT,
};

struct token {
	uint64_t value;
	uint32_t position;
	uint32_t kind;
};

/** Where the tokeniser appends. */
struct batch {
	uint8_t *outcomes; // 1 for taken, 0 for not
	struct token *tokens;
	uint32_t outcome_count;
	uint32_t token_count;
};

enum tokeniser_kind {
	TOKENISER_PLAIN,  // every packet through packet_parse()
	TOKENISER_SCALAR, // the common packets in a loop of their own
	TOKENISER_AVX2,
};

/** The state of one stream. Zeros, with a kind, are the state before its first PSB. */
struct tokeniser {
	enum tokeniser_kind kind;
	uint64_t last_ip;
	uint64_t psb_ip;
	bool synchronised;
	bool damage_reported; // since it was last synchronised
	bool in_psb;
	bool has_psb_ip;
	bool after_overflow;
	bool fup_is_bound;
	bool not_64_bit;
};

/** Returns the fastest kind that this CPU runs. */
enum tokeniser_kind tokeniser_best_kind(void);

/**
 * Appends the tokens of up to WINDOW_BYTES at @bytes, and returns how many bytes it used. Fewer
 * than 2 * MAX_PACKET_BYTES are left over, for the caller to offer again with what follows them.
 */
size_t tokenise(struct tokeniser *tokeniser, const uint8_t *bytes, size_t size,
		struct batch *batch);

/** Makes the tokeniser skip to the next PSB, because bytes are missing. */
void tokeniser_lose_sync(struct tokeniser *tokeniser);
