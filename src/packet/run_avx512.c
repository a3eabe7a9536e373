// The tokeniser's fast loop for cycle-accurate traces, with AVX-512 VBMI2.
//
// A step is a short CYC, a short TNT or a TIP, and some PADs, each if it is there. For 64 bytes at
// once, a vector says where a step from each byte would end; applied to itself, it gives the first
// 32 true steps. Their packets are sorted into lists by kind, and each list has a loop of its own.
#include <immintrin.h>

#include "base/bytes.h"
#include "packet/runs.h"

#define AVX512 \
	__attribute__((target("avx512bw,avx512dq,avx512vl,avx512vbmi,avx512vbmi2,bmi2,popcnt")))
#define LANES 64
#define STEPS 32
#define PITCH 48 // the lanes in which a step may start; it always ends within the others
#define LIST_ROOM (WINDOW_BYTES + LANES)

_Static_assert(WINDOW_OUTCOMES + WINDOW_TOKENS < UINT16_MAX / 2, "the lists count in 16 bits");
_Static_assert(sizeof(struct stamp) == 32, "write_stamps() stores two in a vector");

/** Packets that have been found, but not written to the batch. */
struct lists {
	uint8_t tnts[LIST_ROOM];
	uint16_t tip_offsets[LIST_ROOM], tip_positions[LIST_ROOM];
	uint16_t cycles[LIST_ROOM], cyc_events[LIST_ROOM];
	uint32_t tnt_count, tip_count, cyc_count;
	uint32_t outcome_count, token_count; // that the batch will have with them
};

/** In each lane, the step that would start there. */
struct steps {
	__m512i headers;
	__m512i cyc_lengths, flow_lengths; // of a packet of that kind, or 0
	__m512i ends;			   // the lane itself if there is no step, or no room for it
};

AVX512 static inline __m512i all(unsigned byte)
{
	return _mm512_set1_epi8((char)byte);
}

AVX512 static inline __m512i lane_numbers(void)
{
	const uint64_t eight = 0x0808080808080808;
	return _mm512_set1_epi64(0x0706050403020100) +
	       _mm512_setr_epi64(0, eight, 2 * eight, 3 * eight, 4 * eight, 5 * eight, 6 * eight,
				 7 * eight);
}

AVX512 static inline __mmask64 matches(__m512i bytes, unsigned mask, unsigned value)
{
	return _mm512_cmpeq_epi8_mask(bytes & all(mask), all(value));
}

AVX512 static inline __m512i look_up(__m512i table, __m512i indexes)
{
	return _mm512_permutexvar_epi8(indexes, table);
}

/** Steps start only in the first @room lanes. */
AVX512 static ALWAYS_INLINE struct steps find_steps(const uint8_t *at, size_t room)
{
	const __m512i lanes = lane_numbers(), header = _mm512_loadu_si512(at);
	const __m512i second = _mm512_loadu_si512(at + 1), third = _mm512_loadu_si512(at + 2);
	struct steps steps = { header };

	// As is_short_cyc().
	__mmask64 is_short =
		matches(header, 7, 7) & matches(second, 1, 0) &
		~(matches(second, 0xff, HEADER_EXTENDED) & matches(third, 0xff, EXTENDED_OVF));
	steps.cyc_lengths = _mm512_mask_mov_epi8(
		_mm512_maskz_mov_epi8(matches(header, 7, 3), all(1)), is_short, all(2));

	const __m512i tip_lengths = _mm512_broadcast_i32x4(
		_mm_setr_epi8(0, 0, 3, 0, 5, 0, 7, 0, 7, 0, 0, 0, 0, 0, 0, 0));
	__m512i tip_length = _mm512_maskz_shuffle_epi8(matches(header, 15, HEADER_TIP), tip_lengths,
						       _mm512_srli_epi16(header, 4) & all(15));
	steps.flow_lengths = _mm512_mask_mov_epi8(
		tip_length, matches(header, 1, 0) & ~matches(header, 0xfd, 0), all(1));

	__m512i after_pads = _mm512_mask_add_epi8(
		lanes, matches(header, 0xff, HEADER_PAD) & UINT64_MAX >> 1, lanes, all(1));
	after_pads = look_up(after_pads, after_pads);
	after_pads = look_up(after_pads, after_pads);
	after_pads = look_up(after_pads, after_pads);

	__m512i flow = _mm512_add_epi8(lanes, steps.cyc_lengths);
	__m512i end = _mm512_add_epi8(flow, look_up(steps.flow_lengths, flow));
	steps.ends = _mm512_mask_permutexvar_epi8(
		lanes, _bzhi_u64(UINT64_MAX, (unsigned)MIN(room, PITCH)), end, after_pads);
	return steps;
}

/**
 * Returns where each of 32 steps starts; after the last one, that stays the same. The first starts
 * at the lane that all bytes of @lane name, which moves on to the end of the last.
 */
AVX512 static inline __m512i find_starts(__m512i ends, __m512i *lane)
{
	static const uint32_t lanes_with_bit[] = { 0xaaaaaaaa, 0xcccccccc, 0xf0f0f0f0, 0xff00ff00,
						   0xffff0000 };
	__m512i starts = *lane;
#pragma GCC unroll 5
	for (size_t bit = 0; bit < ARRAY_SIZE(lanes_with_bit); bit++) {
		starts = _mm512_mask_permutexvar_epi8(starts, lanes_with_bit[bit], starts, ends);
		ends = look_up(ends, ends);
	}
	*lane = look_up(ends, *lane);
	return starts;
}

AVX512 static inline __m512i widen(__m512i bytes)
{
	return _mm512_cvtepu8_epi16(_mm512_castsi512_si256(bytes));
}

/** Returns the running sums of 32 words. */
AVX512 static inline __m512i sum_words(__m512i words)
{
	const __m512i lanes = widen(lane_numbers());
#pragma GCC unroll 5
	for (unsigned distance = 1; distance < STEPS; distance *= 2) {
		__m512i before = _mm512_sub_epi16(lanes, _mm512_set1_epi16((short)distance));
		words = _mm512_add_epi16(words, _mm512_maskz_permutexvar_epi16(
							UINT32_MAX << distance, before, words));
	}
	return words;
}

/** Appends @words plus @base, of the steps in @mask. */
AVX512 static inline void append(uint16_t *list, __mmask32 mask, __m512i words, size_t base)
{
	_mm512_storeu_si512(list, _mm512_add_epi16(_mm512_maskz_compress_epi16(mask, words),
						   _mm512_set1_epi16((short)base)));
}

AVX512 static inline __m512i count_outcomes(__m512i tnts, __mmask32 mask)
{
	// By the upper six bits: how many there are, from the stop bit down.
	const uint64_t each = 0x0101010101010101;
	const __m512i widths = _mm512_setr_epi64(0x0303030302020100, 4 * each, 5 * each, 5 * each,
						 6 * each, 6 * each, 6 * each, 6 * each);
	return _mm512_maskz_permutexvar_epi8(mask, _mm512_srli_epi16(tnts, 2), widths);
}

AVX512 static inline __m512i read_cycles(const struct steps *steps, __m512i starts)
{
	__m512i first = look_up(steps->headers, starts);
	__m512i second = _mm512_maskz_permutexvar_epi8(
		matches(first, 4, 4), _mm512_add_epi8(starts, all(1)), steps->headers);
	return _mm512_srli_epi16(widen(first), 3) | _mm512_slli_epi16(widen(second), 4);
}

/** Lists the packets of the @steps at @starts, which are in the bytes from @at on. */
AVX512 static ALWAYS_INLINE void list_steps(struct lists *lists, struct steps steps, __m512i starts,
					    size_t at)
{
	const __m512i ends = look_up(steps.ends, starts);
	const __mmask32 is_step = (__mmask32)_mm512_cmpneq_epi8_mask(starts, ends);

	__m512i cyc_lengths = look_up(steps.cyc_lengths, starts);
	__m512i flows = _mm512_add_epi8(starts, cyc_lengths);
	__m512i headers = look_up(steps.headers, flows);
	__m512i flow_lengths = look_up(steps.flow_lengths, flows);
	__mmask32 tnts = (__mmask32)_mm512_mask_cmpeq_epi8_mask(is_step, flow_lengths, all(1));
	__mmask32 tips = (__mmask32)_mm512_mask_cmpgt_epu8_mask(is_step, flow_lengths, all(1));
	__mmask32 cycs = (__mmask32)_mm512_mask_test_epi8_mask(is_step, cyc_lengths, cyc_lengths);

	// The low byte of a word counts outcomes, and the high byte tokens.
	__m512i own = _mm512_mask_set1_epi16(widen(count_outcomes(headers, tnts)), tips, 0x100);
	__m512i sums = sum_words(own), before = _mm512_sub_epi16(sums, own);

	_mm512_storeu_si512(lists->tnts + lists->tnt_count,
			    _mm512_maskz_compress_epi8(tnts, headers));
	append(lists->tip_offsets + lists->tip_count, tips, widen(flows), at);
	append(lists->tip_positions + lists->tip_count, tips, before & _mm512_set1_epi16(0xff),
	       lists->outcome_count);
	append(lists->cycles + lists->cyc_count, cycs, read_cycles(&steps, starts), 0);
	append(lists->cyc_events + lists->cyc_count, cycs, _mm512_maddubs_epi16(before, all(1)),
	       lists->outcome_count + lists->token_count);
	lists->tnt_count += (uint32_t)_mm_popcnt_u32(tnts);
	lists->tip_count += (uint32_t)_mm_popcnt_u32(tips);
	lists->token_count += (uint32_t)_mm_popcnt_u32(tips);
	lists->cyc_count += (uint32_t)_mm_popcnt_u32(cycs);
	lists->outcome_count += (uint8_t)_mm512_cvtsi512_si32(look_up(sums, all(2 * STEPS - 2)));
}

/**
 * Returns the size of what it lists. Finding steps and listing them are each one long chain of
 * instructions, so the next steps are found first, and the CPU works on both.
 */
AVX512 static inline size_t list_run(struct lists *lists, const uint8_t *bytes, size_t first,
				     size_t end)
{
	__m512i lane = _mm512_setzero_si512();
	struct steps steps = find_steps(bytes + first, end - first);
	__m512i starts = find_starts(steps.ends, &lane);
	for (size_t at = first;; at += PITCH) {
		size_t taken = (uint8_t)_mm512_cvtsi512_si32(lane);
		if (taken < PITCH || at + PITCH >= end) {
			list_steps(lists, steps, starts, at);
			return at + taken - first;
		}
		struct steps next = find_steps(bytes + at + PITCH, end - at - PITCH);
		lane = _mm512_sub_epi8(lane, all(PITCH));
		__m512i next_starts = find_starts(next.ends, &lane);
		list_steps(lists, steps, starts, at);
		steps = next;
		starts = next_starts;
	}
}

AVX512 static inline void write_outcomes(struct lists *lists, struct batch *batch)
{
	const __m512i which = _mm512_srli_epi16(lane_numbers(), 3) & all(7);
	const __m512i bits = _mm512_set1_epi64(0x0102040810204080);
	const __m512i stop_bits = _mm512_add_epi8(bits, bits);
	uint8_t *outcomes = batch->outcomes + batch->outcome_count;
	store_u64(lists->tnts + lists->tnt_count, 0);
	for (size_t i = 0, count = lists->tnt_count; i < count; i += 8) {
		__m512i tnts = _mm512_shuffle_epi8(
			_mm512_set1_epi64((long long)load_u64(lists->tnts + i)), which);
		__mmask64 is_outcome =
			_mm512_mask_cmpge_epu8_mask(0x7e7e7e7e7e7e7e7e, tnts, stop_bits);
		_mm512_storeu_si512(
			outcomes, _mm512_maskz_compress_epi8(is_outcome,
							     _mm512_min_epu8(tnts & bits, all(1))));
		outcomes += _mm_popcnt_u64(is_outcome);
	}
	batch->outcome_count = lists->outcome_count;
}

static inline void write_tips(const struct lists *lists, const uint8_t *bytes,
			      struct tokeniser *tokeniser, struct batch *batch)
{
	// By the form: the bits that the payload replaces, once it is sign-extended from 48.
	static const uint64_t ip_bits[8] = { 0, UINT16_MAX, UINT32_MAX, UINT64_MAX,
					     UINT64_MAX >> 16 };
	struct token *tokens = batch->tokens + batch->token_count;
	uint64_t ip = tokeniser->last_ip;
	for (size_t i = 0, count = lists->tip_count; i < count; i++) {
		const uint8_t *tip = bytes + lists->tip_offsets[i];
		uint64_t bits = ip_bits[*tip >> 5];
		ip = (ip & ~bits) | (sign_extend(load_u64(tip + 1), 48) & bits);
		tokens[i].value = ip;
		store_u64((uint8_t *)&tokens[i].position, lists->tip_positions[i]); // and TOKEN_TIP
	}
	tokeniser->last_ip = ip;
	batch->token_count = lists->token_count;
}

AVX512 static inline __m512i all_u64(uint64_t value)
{
	return _mm512_set1_epi64((long long)value);
}

/** Stores eight stamps, given a vector for each of their four words. */
AVX512 static inline void store_stamps(struct stamp *stamps, const __m512i words[4])
{
	const __m512i in_turn = _mm512_setr_epi64(0, 8, 1, 9, 2, 10, 3, 11);
	const __m512i in_pairs = _mm512_setr_epi64(0, 1, 8, 9, 2, 3, 10, 11);
#pragma GCC unroll 2
	for (size_t half = 0; half < 2; half++, stamps += 4) {
		__m512i order = in_turn + all_u64(4 * half);
		__m512i front = _mm512_permutex2var_epi64(words[0], order, words[1]);
		__m512i back = _mm512_permutex2var_epi64(words[2], order, words[3]);
		_mm512_storeu_si512(stamps, _mm512_permutex2var_epi64(front, in_pairs, back));
		_mm512_storeu_si512(stamps + 2,
				    _mm512_permutex2var_epi64(front, in_pairs + all_u64(4), back));
	}
}

/** As timing_take_cyc() and batch_add_stamp(), for eight at a time. Empties the list. */
AVX512 static inline void write_stamps(struct lists *lists, struct timing *timing,
				       struct batch *batch)
{
	const size_t count = lists->cyc_count;
	if (!count)
		return;
	const struct timing clock = *timing;
	const __m512i last = all_u64(7), zero = _mm512_setzero_si512();
	struct stamp *stamps = batch->stamps + batch->stamp_count;
	__m512i cycles = all_u64(clock.spent[SPENT_CYCLES]), tsc = all_u64(clock.tsc);
	__m512i marks = _mm512_slli_epi64(
		all_u64(clock.cyc_marks | 1) + _mm512_setr_epi64(2, 4, 6, 8, 10, 12, 14, 16), 32);
	for (size_t i = 0; i < count; i += 8) {
		__m128i sums = _mm_loadu_epi16(lists->cycles + i);
		sums = _mm_add_epi16(sums, _mm_bslli_si128(sums, 2));
		sums = _mm_add_epi16(sums, _mm_bslli_si128(sums, 4));
		sums = _mm_add_epi16(sums, _mm_bslli_si128(sums, 8));
		cycles = _mm512_add_epi64(_mm512_permutexvar_epi64(last, cycles),
					  _mm512_cvtepu16_epi64(sums));

		__m512i scaled =
			_mm512_mullo_epi64(_mm512_sub_epi64(cycles, all_u64(clock.base_cycles)),
					   all_u64(clock.ticks_per_cycle));
		__m512i estimate = _mm512_add_epi64(all_u64(clock.base_tsc),
						    _mm512_srli_epi64(scaled, RATE_SHIFT));
		estimate = _mm512_max_epu64(estimate, _mm512_alignr_epi64(estimate, zero, 7));
		estimate = _mm512_max_epu64(estimate, _mm512_alignr_epi64(estimate, zero, 6));
		estimate = _mm512_max_epu64(estimate, _mm512_alignr_epi64(estimate, zero, 4));
		tsc = _mm512_max_epu64(estimate, _mm512_permutexvar_epi64(last, tsc));

		__m512i ticks =
			_mm512_sub_epi64(tsc, all_u64(clock.tsc - clock.spent[SPENT_TICKS]));
		__m512i events = _mm512_cvtepu16_epi64(_mm_loadu_epi16(lists->cyc_events + i));
		store_stamps(stamps + i, (__m512i[]){ cycles, ticks, tsc, events | marks });
		marks = _mm512_add_epi64(marks, all_u64(UINT64_C(16) << 32));
	}
	timing->spent = stamps[count - 1].spent;
	timing->tsc = stamps[count - 1].tsc;
	timing->cyc_marks = stamps[count - 1].cyc_marks;
	timing->has_cycles = true;
	batch->stamp_count += (uint32_t)count;
	lists->cyc_count = 0;
}

AVX512 size_t run_avx512(const uint8_t *bytes, size_t at, size_t size, struct tokeniser *tokeniser,
			 struct batch *batch)
{
	struct lists lists;
	lists.tnt_count = lists.tip_count = lists.cyc_count = 0;
	lists.outcome_count = batch->outcome_count;
	lists.token_count = batch->token_count;
	const size_t end = size - MIN(size, RUN_MARGIN_BYTES);
	for (size_t taken = 1; taken && at < end; at += taken) {
		if (bytes[at] != HEADER_MTC) {
			taken = list_run(&lists, bytes, at, end);
			continue;
		}
		write_stamps(&lists, &tokeniser->timing, batch);
		run_take_time(&tokeniser->timing, bytes + at, batch,
			      lists.outcome_count + lists.token_count);
		taken = 2;
	}
	write_stamps(&lists, &tokeniser->timing, batch);
	write_tips(&lists, bytes, tokeniser, batch);
	write_outcomes(&lists, batch);
	return at;
}
