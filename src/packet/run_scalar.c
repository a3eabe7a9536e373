// The tokeniser's fast loop for any CPU.
#include "packet/runs.h"

#include "base/bytes.h"
#include "packet/packet.h"

/** Spreads the bits of @byte over eight bytes, the highest first. */
static uint64_t spread(unsigned byte)
{
	return ((byte & 0xff) * UINT64_C(0x8040201008040201) >> 7) & 0x0101010101010101;
}

/** Appends the outcomes below the stop bit of @payload, which is not 0. */
static uint32_t add_outcomes(uint8_t *outcomes, uint64_t payload)
{
	unsigned count = 63 - (unsigned)__builtin_clzll(payload);
	uint64_t aligned = payload << 1 << (63 - count);
	for (unsigned done = 0; done < count; done += 8, aligned <<= 8)
		store_u64(outcomes + done, spread((unsigned)(aligned >> 56)));
	return count;
}

size_t run_scalar(const uint8_t *bytes, size_t at, size_t size, struct tokeniser *tokeniser,
		  struct batch *batch)
{
	struct batch out = *batch;
	uint64_t ip = tokeniser->last_ip;
	while (at + RUN_MARGIN_BYTES <= size) {
		unsigned header = bytes[at];
		if (!(header & 1) && header > HEADER_EXTENDED) {
			out.outcome_count +=
				add_outcomes(out.outcomes + out.outcome_count, header >> 1);
			at += 1;
		} else if ((header & 31) == HEADER_TIP && ip_size(header >> 5) > 0) {
			ip = ip_expand(ip, header >> 5, load_u64(bytes + at + 1));
			out.tokens[out.token_count++] =
				(struct token){ ip, out.outcome_count, TOKEN_TIP };
			at += 1 + (size_t)ip_size(header >> 5);
		} else if (header == HEADER_PAD) {
			at += 1;
		} else if (header == HEADER_MTC || (header & 7) == 3 || is_short_cyc(bytes + at)) {
			run_take_time(&tokeniser->timing, bytes + at, &out,
				      out.outcome_count + out.token_count);
			at += (header & 7) == 3 ? 1 : 2;
		} else if (header == HEADER_EXTENDED && bytes[at + 1] == EXTENDED_TNT &&
			   load_u64(bytes + at) >> 16) {
			out.outcome_count += add_outcomes(out.outcomes + out.outcome_count,
							  load_u64(bytes + at) >> 16);
			at += 8;
		} else {
			break;
		}
	}
	*batch = out;
	tokeniser->last_ip = ip;
	return at;
}
