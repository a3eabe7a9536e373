// The packet writer and parser, held to libipt, and the tokenisers, held to each other.
#include "testing.h"

#include <intel-pt.h>

#include "base/map.h"
#include "base/vector.h"
#include "packet/tokenise.h"
#include "packet/write.h"

static int libipt_parse(uint8_t *bytes, size_t size, struct pt_packet *packet)
{
	struct pt_config config = { .size = sizeof(config), .begin = bytes, .end = bytes + size };
	struct pt_packet_decoder *decoder = pt_pkt_alloc_decoder(&config);
	assert_int_equal(pt_pkt_sync_set(decoder, 0), 0);
	int length = pt_pkt_next(decoder, packet, sizeof(*packet));
	pt_pkt_free_decoder(decoder);
	return length;
}

TEST(libipt_reads_the_outcomes_that_were_written)
{
	uint64_t seed = 3;
	for (unsigned round = 0; round < 5000; round++) {
		uint8_t bytes[WRITE_SLACK_BYTES];
		unsigned count = round % (MAX_TNT_BITS + 1), read_count = 0;
		uint64_t outcomes = random_next(&seed), read = 0;
		const uint8_t *end = write_tnt(bytes, outcomes, count);
		for (uint8_t *at = bytes; at < end; at++) {
			struct pt_packet packet;
			assert_int_equal(libipt_parse(at, 1, &packet), 1);
			assert_int_equal(packet.type, ppt_tnt_8);
			read = read << packet.payload.tnt.bit_size | packet.payload.tnt.payload;
			read_count += packet.payload.tnt.bit_size;
		}
		assert_int_equal(read_count, count);
		assert_int_equal(read, outcomes & ((UINT64_C(1) << count) - 1));
	}
}

TEST(packets_have_the_sizes_that_libipt_gives_them)
{
	uint64_t seed = 4;
	unsigned known = 0;
	for (unsigned round = 0; round < 40000; round++) {
		uint64_t words[] = { random_next(&seed), random_next(&seed) };
		uint8_t *bytes = (uint8_t *)words;
		bytes[0] = round % 2 ? HEADER_EXTENDED : bytes[0];
		struct pt_packet theirs;
		struct packet ours;
		int size = libipt_parse(bytes, sizeof(words), &theirs);
		if (size <= 0)
			continue;
		known++;
		assert_true(packet_parse(bytes, sizeof(words), &ours));
		assert_int_not_equal(ours.type, PACKET_INVALID);
		assert_int_equal(ours.size, size);
		if (theirs.type == ppt_cyc)
			assert_int_equal(ours.payload, theirs.payload.cyc.value);
		assert_false(packet_parse(bytes, (size_t)size - 1, &ours));
	}
	assert_true(known > 15000);
}

/** Writes mostly common packets, with @damage in a thousand replaced by a random byte. */
static size_t make_stream(uint8_t *bytes, size_t size, uint64_t *seed, unsigned damage)
{
	uint8_t *out = write_psbend(write_psb(bytes));
	unsigned singles = 30 + random_below(seed, 69);
	while (out + 64 < bytes + size) {
		uint64_t value = random_next(seed);
		unsigned pick = random_below(seed, 100);
		if (random_below(seed, 1000) < damage)
			*out++ = (uint8_t)value;
		else if (random_chance(seed, singles)) // TNT, PAD and CYC
			*out++ = (uint8_t)(pick < 60   ? (value & 0xfe) >> pick % 5 << 1 | 4
					   : pick < 90 ? 0
						       : value << 3 | 3);
		else if (pick < 60)
			out = write_ip_as(out, HEADER_TIP,
					  (enum ip_form[]){ 1, 2, 3, 4, 6 }[pick % 5], value);
		else if (pick < 75)
			store_u64(out, (value >> 16 >> pick % 48 | 1) << 16 | 0xa302), out += 8;
		else if (pick < 90)
			out = write_pair(out, pick % 2 ? HEADER_MTC : 0x17, value & 0xfe);
		else if (pick < 97)
			out = write_ip_as(write_tsc(out, value), HEADER_FUP, IP_UPDATE_32, value);
		else
			out = write_psbend(write_psb(out));
	}
	return (size_t)(out - bytes);
}

struct tokens {
	VECTOR(uint64_t) words; // each outcome, and each token's kind and value, in their order
	uint64_t clock;		// a hash of the stamps
};

static void tokenise_all(struct tokens *all, enum tokeniser_kind kind, const uint8_t *bytes,
			 size_t size, uint64_t seed)
{
	static uint8_t outcomes[WINDOW_OUTCOMES];
	static struct token tokens[WINDOW_TOKENS];
	static struct stamp stamps[WINDOW_STAMPS];
	const struct trace_config config = { .control = CONTROL_MTC, 84, 2, 21 };
	struct tokeniser tokeniser = tokeniser_make(kind, &config);
	uint64_t events = 0;
	for (size_t at = 0, end = 0; end < size;) {
		size_t wanted = 2 * MAX_PACKET_BYTES +
				random_below(&seed, random_chance(&seed, 50) ? 100 : 8000);
		end = MIN(at + MIN(wanted, WINDOW_BYTES), size);
		struct batch batch = { outcomes, tokens, stamps };
		at += tokenise(&tokeniser, bytes + at, end - at, &batch);
		assert_true(end - at < 2 * MAX_PACKET_BYTES);
		for (uint32_t i = 0; i < batch.stamp_count; i++)
			all->clock =
				hash_mix(hash_mix(hash_mix(all->clock, events + stamps[i].event),
						  stamps[i].tsc),
					 stamps[i].spent[SPENT_CYCLES] ^
						 hash_mix(stamps[i].spent[SPENT_TICKS],
							  stamps[i].cyc_marks));
		events += batch.outcome_count + batch.token_count;
		for (uint32_t position = 0, next = 0;; position++) {
			for (; next < batch.token_count && tokens[next].position == position;
			     next++)
				assert_true(vector_push(&all->words, 2 + tokens[next].kind) &&
					    vector_push(&all->words, tokens[next].value));
			if (position == batch.outcome_count)
				break;
			assert_true(vector_push(&all->words, outcomes[position]));
		}
	}
}

TEST(tokenisers_agree_wherever_the_stream_is_cut)
{
	static uint8_t bytes[20000 + WINDOW_SLACK_BYTES];
	for (uint64_t round = 0; round < 300; round++) {
		uint64_t seed = round;
		size_t size = make_stream(bytes, sizeof(bytes) - WINDOW_SLACK_BYTES, &seed,
					  round % 3 * 10);
		struct tokens plain = { 0 };
		tokenise_all(&plain, TOKENISER_PLAIN, bytes, size, seed);
		assert_true(plain.words.count > 0);
		for (enum tokeniser_kind kind = TOKENISER_PLAIN; kind <= tokeniser_best_kind();
		     kind++) {
			struct tokens other = { 0 };
			tokenise_all(&other, kind, bytes, size, random_next(&seed));
			assert_int_equal(other.clock, plain.clock);
			assert_int_equal(other.words.count, plain.words.count);
			assert_memory_equal(other.words.items, plain.words.items,
					    8 * plain.words.count);
			vector_fini(&other.words);
		}
		vector_fini(&plain.words);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(libipt_reads_the_outcomes_that_were_written),
		cmocka_unit_test(packets_have_the_sizes_that_libipt_gives_them),
		cmocka_unit_test(tokenisers_agree_wherever_the_stream_is_cut),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
