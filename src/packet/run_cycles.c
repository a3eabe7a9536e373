// The tokeniser's fast loop for cycle-accurate traces, with AVX2 and BMI2.
//
// Such packets come in no order that could be predicted. So a step writes a stamp, outcomes and a
// token whether it has them or not, and a table says how far each array moves on.
#include "packet/byte_classes.h"

#define CYCLE_BITS 0xfef8 // of the two bytes of a CYC

#define IS_TNT(byte) (!((byte)&1) && (byte) > HEADER_EXTENDED)
#define IS_TIP(byte) (((byte)&31) == HEADER_TIP && (byte) >> 5 >= 1 && (byte) >> 5 <= 4)
#define OUTCOME_COUNT(byte) (IS_TNT(byte) ? 30 - __builtin_clz((byte) | 4) : 0)
#define OUTCOMES(byte)                                                                       \
	(((byte) << (7 - OUTCOME_COUNT(byte)) & 0xffu) * UINT64_C(0x8040201008040201) >> 7 & \
	 0x0101010101010101)
#define IP_BITS(byte)                               \
	(!IS_TIP(byte)		       ? 0          \
	 : (byte) >> 5 == 1	       ? 0xffff     \
	 : (byte) >> 5 == 2	       ? UINT32_MAX \
	 : (byte) >> 5 == IP_SIGNED_48 ? UINT64_MAX \
				       : UINT64_MAX >> 16)

#define FOR_4(what, first) what(first), what((first) + 1), what((first) + 2), what((first) + 3)
#define FOR_16(what, first)                                                     \
	FOR_4(what, first), FOR_4(what, (first) + 4), FOR_4(what, (first) + 8), \
		FOR_4(what, (first) + 12)
#define FOR_64(what, first)                                                          \
	FOR_16(what, first), FOR_16(what, (first) + 16), FOR_16(what, (first) + 32), \
		FOR_16(what, (first) + 48)
#define FOR_EACH_BYTE(what)                                                             \
	{                                                                               \
		FOR_64(what, 0), FOR_64(what, 64), FOR_64(what, 128), FOR_64(what, 192) \
	}

/** What a packet means to a step, by its first byte. Any but a short TNT or a TIP means nothing. */
static const struct {
	uint64_t outcomes[256]; // one in each byte
	uint64_t ip_bits[256];	// that its payload, sign-extended from 48 bits, replaces
	uint8_t outcome_count[256], token_count[256];
} meaning = { FOR_EACH_BYTE(OUTCOMES), FOR_EACH_BYTE(IP_BITS), FOR_EACH_BYTE(OUTCOME_COUNT),
	      FOR_EACH_BYTE(IS_TIP) };

/** Returns the length of each short TNT, and of each TIP that has 48 bits or fewer. */
AVX2 static inline __m256i flow_lengths(const uint8_t *at)
{
	__m256i header = load(at);
	__m256i is_tnt = matches(header, 1, 0) & ~matches(header, 0xfd, 0);
	__m256i tip_length =
		_mm256_shuffle_epi8(TABLE(0, 0, 3, 0, 5, 0, 7, 0, 7, 0, 0, 0, 0, 0, 0, 0),
				    _mm256_srli_epi16(header, 4) & all(15));
	return (is_tnt & all(1)) | (matches(header, 15, HEADER_TIP) & tip_length);
}

AVX2 void classify_cycles_avx2(struct byte_classes *classes, const uint8_t *bytes, size_t size)
{
	for (size_t at = 0; at < size + 32; at += 32) {
		const uint8_t *from = bytes + at;
		__m256i pad = matches(load(from), 0xff, HEADER_PAD) & all(1);
		__m256i one = matches(load(from), 7, 3), two = are_short_cycs(from);
		__m256i before = pad | (one & all(1)) | (two & all(2));
		__m256i flow = flow_lengths(from) | (one & flow_lengths(from + 1)) |
			       (two & flow_lengths(from + 2));
		store(classes->singles + at, pad);
		store(classes->flows + at, before);
		store(classes->steps + at, _mm256_add_epi8(before, flow));
	}
	join_singles(classes, size, true);
}

/** The rest of each stamp follows from its cycles, as in timing_take_cyc(). */
AVX2 static inline void complete_stamps(struct timing *timing, struct stamp *stamp,
					const struct stamp *end)
{
	struct timing clock = *timing;
	const uint64_t tsc_less_ticks = clock.tsc - clock.spent[SPENT_TICKS];
	if (stamp == end)
		return;
	for (; stamp < end; stamp++) {
		uint64_t estimate = timing_estimate(&clock, stamp->spent[SPENT_CYCLES]);
		stamp->tsc = clock.tsc = MAX(clock.tsc, estimate);
		stamp->spent[SPENT_TICKS] = clock.tsc - tsc_less_ticks;
		stamp->cyc_marks = clock.cyc_marks = (clock.cyc_marks | 1) + 2;
	}
	timing->spent[SPENT_CYCLES] = end[-1].spent[SPENT_CYCLES];
	timing->spent[SPENT_TICKS] = clock.tsc - tsc_less_ticks;
	timing->tsc = clock.tsc;
	timing->cyc_marks = clock.cyc_marks;
	timing->has_cycles = true;
}

/** Takes steps up to a packet of another kind. */
AVX2 static size_t take_steps(const struct byte_classes *classes, const uint8_t *bytes, size_t at,
			      size_t end, struct tokeniser *tokeniser, struct batch *batch)
{
	struct timing *timing = &tokeniser->timing;
	struct token *batch_tokens = batch->tokens;
	struct stamp *const first = batch->stamps + batch->stamp_count, *stamp = first;
	uint8_t *outcomes = batch->outcomes;
	uint64_t position = batch->outcome_count, tokens = batch->token_count;
	uint64_t ip = tokeniser->last_ip, cycles = timing->spent[SPENT_CYCLES];
	for (; at < end && classes->steps[at] != classes->singles[at]; at += classes->steps[at]) {
		size_t pads = classes->singles[at], cyc_bytes = classes->flows[at] - pads;
		cycles += _pext_u32(load_u32(bytes + at + pads),
				    _bzhi_u32(CYCLE_BITS, 8 * (unsigned)cyc_bytes));
		stamp->spent[SPENT_CYCLES] = cycles;
		stamp->event = (uint32_t)(position + tokens);
		stamp += cyc_bytes != 0;

		const uint8_t *flow = bytes + at + classes->flows[at];
		size_t header = *flow;
		ip ^= (ip ^ sign_extend(load_u64(flow + 1), 48)) & meaning.ip_bits[header];
		batch_tokens[tokens].value = ip;
		store_u64((uint8_t *)&batch_tokens[tokens].position, position); // and TOKEN_TIP
		store_u64(outcomes + position, meaning.outcomes[header]);
		tokens += meaning.token_count[header];
		position += meaning.outcome_count[header];
	}
	tokeniser->last_ip = ip;
	batch->stamp_count = (uint32_t)(stamp - batch->stamps);
	batch->token_count = (uint32_t)tokens;
	batch->outcome_count = (uint32_t)position;
	complete_stamps(timing, first, stamp);
	return at;
}

AVX2 size_t run_cycles_avx2(const struct byte_classes *classes, const uint8_t *bytes, size_t at,
			    size_t size, struct tokeniser *tokeniser, struct batch *batch)
{
	const size_t end = size - MIN(size, RUN_MARGIN_BYTES);
	while ((at = take_steps(classes, bytes, at, end, tokeniser, batch)) < end) {
		if (classes->singles[at]) {
			at += classes->singles[at];
		} else if (bytes[at] == HEADER_MTC) {
			run_take_time(&tokeniser->timing, bytes + at, batch,
				      batch->outcome_count + batch->token_count);
			at += 2;
		} else {
			break;
		}
	}
	return at;
}
