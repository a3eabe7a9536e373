// One step takes up to 32 outcomes and the target after them, and has no branch that depends on
// their number. The program can write to the log meanwhile, so an outcome is read only once.
#include "record/software/log_runs.h"

#include <immintrin.h>

#include "packet/write.h"
#include "record/software/protocol.h"

#define AVX2 __attribute__((target("avx2,bmi,bmi2")))
#define STEP_OUTCOMES 32
#define TNT_OUTCOMES 6
#define PREFETCH_BYTES 1024 // the log is in another core's cache

/** Returns how many of @bytes are outcomes, from the first on. */
AVX2 static inline unsigned count_outcomes(__m256i bytes)
{
	__m256i others = _mm256_adds_epu8(bytes, _mm256_set1_epi8(0x7f - LOG_TAKEN));
	return _tzcnt_u32((uint32_t)_mm256_movemask_epi8(others));
}

/** Returns the low bit of each of @bytes, the first one highest. */
AVX2 static inline uint64_t gather_outcomes(__m256i bytes)
{
	const __m256i backwards = _mm256_setr_epi64x(0x0001020304050607, 0x08090a0b0c0d0e0f,
						     0x0001020304050607, 0x08090a0b0c0d0e0f);
	return __builtin_bswap32((uint32_t)_mm256_movemask_epi8(
		_mm256_slli_epi16(_mm256_shuffle_epi8(bytes, backwards), 7)));
}

static inline uint64_t target_of(const uint8_t *entry)
{
	return (uint64_t)((int64_t)load_u64(entry) >> 8); // as the log has every other address
}

AVX2 const uint8_t *log_run_encode(struct packet_run *run, const uint8_t *at, const uint8_t *stop)
{
	uint8_t *out = run->out;
	uint64_t ip = run->last_ip, outcomes = run->outcomes;
	unsigned count = run->count;
	if (count > MAX_TNT_BITS - STEP_OUTCOMES) {
		out = write_tnt(out, outcomes, count);
		count = 0;
	}
	while (at < stop) {
		__builtin_prefetch(at + PREFETCH_BYTES);
		__m256i bytes = _mm256_loadu_si256((const __m256i *)at);
		unsigned taken = count_outcomes(bytes);
		outcomes = outcomes << taken | gather_outcomes(bytes) >> (STEP_OUTCOMES - taken);
		count += taken;
		if (taken == STEP_OUTCOMES) {
			unsigned rest = count % TNT_OUTCOMES;
			out = write_tnt(out, outcomes >> rest, count - rest);
			count = rest;
			at += STEP_OUTCOMES;
			continue;
		}
		at += taken;
		if (unlikely(*at != LOG_TARGET))
			break;
		out = write_ip(write_tnt(out, outcomes, count), HEADER_TIP, target_of(at), &ip);
		count = 0;
		at += LOG_TARGET_BYTES;
	}
	if (count > MAX_TNT_BITS - STEP_OUTCOMES) {
		out = write_tnt(out, outcomes, count);
		count = 0;
	}
	*run = (struct packet_run){ out, ip, outcomes, count };
	return at;
}

/** Stops at a full batch too. */
AVX2 static const uint8_t *fill_batch(struct batch *batch, const uint8_t *at, const uint8_t *stop)
{
	// Neither count can grow faster than this.
	size_t room = MIN(FEED_OUTCOMES - batch->outcome_count,
			  (FEED_TOKENS - batch->token_count) * LOG_TARGET_BYTES);
	stop = at + MIN((size_t)(stop - at), MAX(room, WINDOW_BYTES));
	uint8_t *outcomes = batch->outcomes;
	struct token *token = batch->tokens + batch->token_count;
	uint64_t position = batch->outcome_count;
	while (at < stop) {
		__builtin_prefetch(at + PREFETCH_BYTES);
		__m256i bytes = _mm256_loadu_si256((const __m256i *)at);
		_mm256_storeu_si256((__m256i *)(outcomes + position), bytes);
		unsigned taken = count_outcomes(bytes);
		if (taken == STEP_OUTCOMES) {
			position += STEP_OUTCOMES;
			at += STEP_OUTCOMES;
			continue;
		}
		position += taken;
		at += taken;
		if (unlikely(*at != LOG_TARGET))
			break;
		*token++ = (struct token){ target_of(at), (uint32_t)position, TOKEN_TIP };
		at += LOG_TARGET_BYTES;
	}
	batch->token_count = (uint32_t)(token - batch->tokens);
	batch->outcome_count = (uint32_t)position;
	return at;
}

const uint8_t *log_run_feed(struct feed *feed, const uint8_t *at, const uint8_t *stop)
{
	while (at < stop && (*at <= LOG_TAKEN || *at == LOG_TARGET)) {
		feed_make_room(feed);
		at = fill_batch(&feed->batch, at, stop);
	}
	return at;
}
