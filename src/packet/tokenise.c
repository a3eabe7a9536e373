// The tokeniser: fast loops for runs of common packets, and here the meaning of all the others.
#include "packet/tokenise.h"

#include "base/macros.h"
#include "packet/hint.h"
#include "packet/packet.h"
#include "packet/runs.h"

enum tokeniser_kind tokeniser_best_kind(void)
{
	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2") ? TOKENISER_AVX2
										: TOKENISER_SCALAR;
}

void tokeniser_lose_sync(struct tokeniser *tokeniser)
{
	*tokeniser = (struct tokeniser){ .kind = tokeniser->kind, .damage_reported = true };
}

static void add(struct batch *batch, enum token_kind kind, uint64_t value)
{
	batch->tokens[batch->token_count++] = (struct token){ value, batch->outcome_count, kind };
}

static void report_damage(struct tokeniser *tokeniser, struct batch *batch)
{
	if (!tokeniser->damage_reported)
		add(batch, TOKEN_DAMAGE, 0);
	tokeniser_lose_sync(tokeniser);
}

/** Adds a token that would start decoding, unless the code there is not 64-bit. */
static void add_start(const struct tokeniser *tokeniser, struct batch *batch, enum token_kind kind,
		      uint64_t ip)
{
	add(batch, tokeniser->not_64_bit ? TOKEN_NOT_64_BIT : kind, ip);
}

static void take_fup(struct tokeniser *tokeniser, struct batch *batch)
{
	if (tokeniser->in_psb) {
		tokeniser->psb_ip = tokeniser->last_ip;
		tokeniser->has_psb_ip = true;
	} else if (tokeniser->after_overflow) {
		add_start(tokeniser, batch, TOKEN_SYNC, tokeniser->last_ip);
	} else if (!tokeniser->fup_is_bound) {
		add(batch, TOKEN_INTERRUPT, tokeniser->last_ip);
	}
}

static void take_ip(struct tokeniser *tokeniser, const struct packet *packet, struct batch *batch)
{
	bool has_ip = packet->ip_form != IP_SUPPRESSED;
	if (has_ip)
		tokeniser->last_ip =
			ip_expand(tokeniser->last_ip, packet->ip_form, packet->payload);
	if ((!has_ip && packet->type != PACKET_TIP_PGD) ||
	    (tokeniser->in_psb && packet->type != PACKET_FUP))
		report_damage(tokeniser, batch);
	else if (packet->type == PACKET_FUP)
		take_fup(tokeniser, batch);
	else if (packet->type == PACKET_TIP_PGD)
		add(batch, TOKEN_DISABLE, has_ip ? tokeniser->last_ip : 0);
	else
		add_start(tokeniser, batch, packet->type == PACKET_TIP ? TOKEN_TIP : TOKEN_ENABLE,
			  tokeniser->last_ip);
	tokeniser->after_overflow = tokeniser->fup_is_bound = false;
}

static void take_tnt(struct tokeniser *tokeniser, uint64_t payload, struct batch *batch)
{
	if (tokeniser->in_psb) {
		report_damage(tokeniser, batch);
		return;
	}
	for (int bit = 62 - __builtin_clzll(payload); bit >= 0; bit--)
		batch->outcomes[batch->outcome_count++] = payload >> bit & 1;
}

static void take_psbend(struct tokeniser *tokeniser, struct batch *batch)
{
	if (!tokeniser->in_psb)
		report_damage(tokeniser, batch);
	else if (tokeniser->has_psb_ip)
		add_start(tokeniser, batch, TOKEN_SYNC, tokeniser->psb_ip);
	else
		add(batch, TOKEN_SYNC_OFF, 0);
	tokeniser->in_psb = false;
}

static void take_packet(struct tokeniser *tokeniser, const struct packet *packet,
			struct batch *batch)
{
	tokeniser->fup_is_bound |= packet->binds_fup && !tokeniser->in_psb;
	switch (packet->type) {
	case PACKET_INVALID:
		report_damage(tokeniser, batch);
		break;
	case PACKET_TNT:
		take_tnt(tokeniser, packet->payload, batch);
		break;
	case PACKET_TIP:
	case PACKET_TIP_PGE:
	case PACKET_TIP_PGD:
	case PACKET_FUP:
		take_ip(tokeniser, packet, batch);
		break;
	case PACKET_PSB:
		*tokeniser =
			(struct tokeniser){ tokeniser->kind, .synchronised = true, .in_psb = true };
		break;
	case PACKET_PSBEND:
		take_psbend(tokeniser, batch);
		break;
	case PACKET_OVF:
		add(batch, TOKEN_OVERFLOW, 0);
		tokeniser->in_psb = tokeniser->fup_is_bound = false;
		tokeniser->after_overflow = true;
		break;
	case PACKET_MODE_EXEC:
		tokeniser->not_64_bit = !(packet->payload & MODE_EXEC_64_BIT);
		break;
	case PACKET_TSC:
		add(batch, TOKEN_TIME, packet->payload);
		break;
	case PACKET_MNT:
		if (payload_is_hint(packet->payload))
			add(batch, TOKEN_HINT, packet->payload);
		break;
	default:
		break;
	}
}

/** Skips towards the next PSB, and returns where that is, or where one could still start. */
static size_t skip_to_psb(struct tokeniser *tokeniser, const uint8_t *bytes, size_t at, size_t size,
			  struct batch *batch)
{
	const uint8_t *psb = packet_find_psb(bytes + at, size - at);
	size_t end = psb ? (size_t)(psb - bytes) : MAX(at + PSB_BYTES, size) - PSB_BYTES;
	for (; at < end && !tokeniser->damage_reported; at++)
		if (bytes[at] != HEADER_PAD && bytes[at] != HEADER_EXTENDED &&
		    bytes[at] != EXTENDED_PSB)
			report_damage(tokeniser, batch);
	tokeniser->synchronised = psb && end + PSB_BYTES + 2 <= size;
	return end;
}

size_t tokenise(struct tokeniser *tokeniser, const uint8_t *bytes, size_t size, struct batch *batch)
{
	struct survey survey;
	if (tokeniser->kind == TOKENISER_AVX2)
		survey_avx2(&survey, bytes, size);

	for (size_t at = 0;;) {
		if (!tokeniser->synchronised) {
			at = skip_to_psb(tokeniser, bytes, at, size, batch);
			if (!tokeniser->synchronised)
				return at;
		}
		bool ordinary = !tokeniser->in_psb && !tokeniser->after_overflow &&
				!tokeniser->fup_is_bound && !tokeniser->not_64_bit;
		if (ordinary && tokeniser->kind == TOKENISER_AVX2)
			at = run_avx2(&survey, bytes, at, size, &tokeniser->last_ip, batch);
		else if (ordinary && tokeniser->kind == TOKENISER_SCALAR)
			at = run_scalar(bytes, at, size, &tokeniser->last_ip, batch);

		struct packet packet;
		if (!packet_parse(bytes + at, size - at, &packet))
			return at;
		take_packet(tokeniser, &packet, batch);
		at += packet.type == PACKET_INVALID ? 1 : packet.size;
	}
}
