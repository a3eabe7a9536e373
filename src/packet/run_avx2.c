// The tokeniser's fast loop for CPUs with AVX2 and BMI2.
//
// Where a packet starts depends on all packets before it, which makes a plain loop wait for two
// loads a packet and mispredict at each change of kind. So vectors first work out a step for every
// byte, true start or not. One step then takes up to eight PADs and short TNTs, and one other.
#include "packet/byte_classes.h"

AVX2 static inline void classify(struct byte_classes *classes, const uint8_t *bytes, size_t at)
{
	__m256i header = load(bytes + at);
	__m256i next = load(bytes + at + 1);
	__m256i high = _mm256_srli_epi16(header, 4) & all(15);
	__m256i extended = matches(header, 0xff, HEADER_EXTENDED);
	__m256i pad_or_tnt = matches(header, 1, 0) & ~extended;
	__m256i one_byte = pad_or_tnt | matches(header, 7, 3);

	__m256i tip_length =
		_mm256_shuffle_epi8(TABLE(0, 0, 3, 0, 5, 0, 7, 0, 7, 0, 0, 0, 0, 0, 0, 0), high);
	__m256i two_bytes = matches(header, 0xff, HEADER_MTC) | are_short_cycs(bytes + at);
	store(classes->singles + at, pad_or_tnt & all(1));
	store(classes->steps + at, (one_byte & all(1)) | (two_bytes & all(2)) |
					   (matches(header, 15, HEADER_TIP) & tip_length) |
					   (extended & matches(next, 0xff, EXTENDED_TNT) & all(8)));

	// The bits between the stop bit and bit 0.
	__m256i below_high = _mm256_shuffle_epi8(
		TABLE(0, 14, 30, 30, 62, 62, 62, 62, 126, 126, 126, 126, 126, 126, 126, 126), high);
	__m256i below_low = _mm256_shuffle_epi8(
		TABLE(0, 0, 0, 0, 2, 2, 2, 2, 6, 6, 6, 6, 6, 6, 6, 6), header & all(15));
	store(classes->masks + at, (below_high | below_low) & pad_or_tnt);
}

AVX2 void classify_avx2(struct byte_classes *classes, const uint8_t *bytes, size_t size)
{
	for (size_t at = 0; at < size + 32; at += 32)
		classify(classes, bytes, at);
	join_singles(classes, size, false);
}

/** Stores the low @count (at most 48) of @bits as bytes, the highest first. */
AVX2 static inline void store_outcomes(uint8_t *outcomes, uint64_t bits, unsigned count)
{
	const __m256i one_bit_each = _mm256_set1_epi64x(0x0102040810204080);
	const __m256i top_bytes = _mm256_setr_epi64x(0x0707070707070707, 0x0606060606060606,
						     0x0505050505050505, 0x0404040404040404);
	bits <<= -count & 63;
	__m256i aligned = _mm256_set1_epi64x((long long)bits);
	__m256i first = _mm256_shuffle_epi8(aligned, top_bytes);
	__m256i second = _mm256_shuffle_epi8(aligned, top_bytes & all(3));
	store(outcomes, _mm256_min_epu8(first & one_bit_each, all(1)));
	store(outcomes + 32, _mm256_min_epu8(second & one_bit_each, all(1)));
}

AVX2 size_t run_avx2(const struct byte_classes *classes, const uint8_t *bytes, size_t at,
		     size_t size, struct tokeniser *tokeniser, struct batch *batch)
{
	uint8_t *outcomes = batch->outcomes;
	struct token *token = batch->tokens + batch->token_count;
	uint64_t position = batch->outcome_count, ip = tokeniser->last_ip;
	static const uint64_t ip_bits[8] = { 0, 0xffff, UINT32_MAX, UINT64_MAX, UINT64_MAX >> 16 };

	for (const size_t end = size - MIN(size, RUN_MARGIN_BYTES); at < end;) {
		size_t singles = classes->singles[at], step = classes->steps[at];
		uint64_t mask = _bzhi_u64(load_u64(classes->masks + at), 8 * (uint64_t)singles);
		unsigned count = (unsigned)_mm_popcnt_u64(mask);
		store_outcomes(
			outcomes + position,
			_pext_u64(__builtin_bswap64(load_u64(bytes + at)), __builtin_bswap64(mask)),
			count);
		position += count;

		const uint8_t *packet = bytes + at + singles;
		if (step == singles) {
			if (unlikely(singles < MAX_SINGLES)) {
				at += singles;
				break;
			}
		} else if (likely((*packet & 15) == HEADER_TIP)) {
			ip ^= (ip ^ sign_extend(load_u64(packet + 1), 48)) & ip_bits[*packet >> 5];
			token->value = ip;
			store_u64((uint8_t *)&token++->position, position); // and TOKEN_TIP
		} else if (*packet == HEADER_EXTENDED) {
			uint64_t payload = load_u64(packet) >> 16;
			if (unlikely(!payload)) {
				at += singles;
				break;
			}
			count = 63 - (unsigned)_lzcnt_u64(payload);
			store_outcomes(outcomes + position, payload, count);
			position += count;
		} else {
			run_take_time(&tokeniser->timing, packet, batch,
				      (uint32_t)position + (uint32_t)(token - batch->tokens));
		}
		at += step;
	}
	batch->token_count = (uint32_t)(token - batch->tokens);
	batch->outcome_count = (uint32_t)position;
	tokeniser->last_ip = ip;
	return at;
}
