// The tokeniser: fast loops for runs of common packets, and here the meaning of all the others.
#include "packet/tokenise.h"

#include "base/macros.h"
#include "packet/errata.h"
#include "packet/hint.h"
#include "packet/runs.h"

#define DENSE_BYTES_PER_STAMP 16

enum tokeniser_kind tokeniser_best_kind(void)
{
	if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("bmi2"))
		return TOKENISER_SCALAR;
	// Each CPU with VBMI2 also has the older parts of AVX-512 that the loop uses.
	return __builtin_cpu_supports("avx512vbmi2") ? TOKENISER_AVX512 : TOKENISER_AVX2;
}

struct tokeniser tokeniser_make(enum tokeniser_kind kind, const struct trace_config *config)
{
	return (struct tokeniser){ .kind = kind,
				   .timing.config = *config,
				   .context.errata = (uint8_t)cpu_errata(config->cpu),
				   .mode = MODE_EXEC_64_BIT };
}

void tokeniser_lose_sync(struct tokeniser *tokeniser)
{
	tokeniser->synchronised = false;
	tokeniser->damage_reported = true;
	timing_take_doubt(&tokeniser->timing, true);
}

static void add(struct batch *batch, enum token_kind kind, uint64_t value)
{
	batch->tokens[batch->token_count++] =
		(struct token){ value, batch->outcome_count, (uint16_t)kind };
}

static void report_damage(struct tokeniser *tokeniser, struct batch *batch)
{
	if (!tokeniser->damage_reported)
		add(batch, TOKEN_DAMAGE, 0);
	tokeniser_lose_sync(tokeniser);
}

static void take_ip(struct tokeniser *tokeniser, const struct packet *packet, struct batch *batch)
{
	bool has_ip = packet->ip_form != IP_SUPPRESSED;
	if (has_ip)
		tokeniser->last_ip =
			ip_expand(tokeniser->last_ip, packet->ip_form, packet->payload);
	if ((!has_ip && packet->type != PACKET_TIP_PGD) ||
	    (tokeniser->in_psb && packet->type != PACKET_FUP)) {
		report_damage(tokeniser, batch);
	} else if (tokeniser->in_psb) {
		tokeniser->psb_ip = tokeniser->last_ip;
		tokeniser->has_psb_ip = true;
	} else {
		add(batch,
		    packet->type == PACKET_FUP	     ? tokeniser->fup_kind
		    : packet->type == PACKET_TIP_PGD ? TOKEN_DISABLE
		    : packet->type == PACKET_TIP_PGE ? TOKEN_ENABLE
						     : TOKEN_TIP,
		    has_ip ? tokeniser->last_ip : 0);
	}
	tokeniser->fup_kind = TOKEN_INTERRUPT;
}

static void take_tnt(struct tokeniser *tokeniser, uint64_t payload, struct batch *batch)
{
	if (tokeniser->in_psb) {
		report_damage(tokeniser, batch);
		return;
	}
	tokeniser->fup_kind = TOKEN_INTERRUPT; // a FUP that was due has been dropped (SKD010)
	for (int bit = 62 - __builtin_clzll(payload); bit >= 0; bit--)
		batch->outcomes[batch->outcome_count++] = payload >> bit & 1;
}

static void take_psb(struct tokeniser *tokeniser)
{
	tokeniser->last_ip = 0;
	tokeniser->saw_psb = tokeniser->in_psb = true;
	tokeniser->has_psb_ip = tokeniser->damage_reported = false;
	tokeniser->fup_kind = TOKEN_INTERRUPT;
	timing_take_doubt(&tokeniser->timing, false); // a PSB may drop a CYC (SKL168)
}

static void take_psbend(struct tokeniser *tokeniser, struct batch *batch)
{
	if (!tokeniser->in_psb)
		report_damage(tokeniser, batch);
	else if (tokeniser->has_psb_ip)
		add(batch, TOKEN_SYNC, tokeniser->psb_ip);
	else
		add(batch, TOKEN_SYNC_OFF, 0);
	tokeniser->in_psb = false;
}

static void take_mode(struct tokeniser *tokeniser, uint64_t payload, struct batch *batch)
{
	uint8_t mode = payload & (MODE_EXEC_64_BIT | MODE_EXEC_32_BIT);
	if (mode != tokeniser->mode)
		add(batch, TOKEN_MODE, mode);
	tokeniser->mode = mode;
}

static void take_time(struct timing *timing, const struct packet *packet, struct batch *batch)
{
	if (packet->type == PACKET_TSC)
		timing_take_tsc(timing, packet->payload);
	else if (packet->type == PACKET_MTC)
		timing_take_mtc(timing, (unsigned)packet->payload);
	else
		timing_take_cyc(timing, packet->payload);
	batch_add_stamp(batch, timing, batch->outcome_count + batch->token_count);
}

/** Some hints are for the clock alone. */
static void take_hint(struct timing *timing, uint64_t payload, struct batch *batch)
{
	enum hint_kind kind = hint_kind(payload);
	if (kind == HINT_STALL)
		timing->discount_ps += hint_value(payload) * PS_PER_NS;
	if (payload == hint_pack(HINT_WALL_TIME, 0))
		timing->has_fine_time = timing->is_wall = true;
	else if (kind == HINT_CLOCK_COST)
		timing->clock_cost_ps = hint_value(payload);
	else if (payload == hint_pack(HINT_DISCOUNT, 0)) // so a decoder that starts here agrees
		timing->discount_ps = ALIGN_DOWN(timing->discount_ps, PS_PER_NS);
	else if (kind == HINT_DISCOUNT)
		timing->discount_ps += hint_value(payload);
	else
		add(batch, TOKEN_HINT, payload);
}

/** Takes a packet that neither moves the flow nor bounds a PSB. */
static void take_news(struct tokeniser *tokeniser, const struct packet *packet, struct batch *batch)
{
	struct timing *timing = &tokeniser->timing;
	if (timing->config.control & CONTROL_CYC_THRESHOLD && timing->cyc_marks & 1) {
		timing->cyc_marks &= ~1u;
		batch_add_stamp(batch, timing, batch->outcome_count + batch->token_count);
	}
	switch (packet->type) {
	case PACKET_MODE_EXEC:
		take_mode(tokeniser, packet->payload, batch);
		break;
	case PACKET_MODE_TSX:
		if (packet->payload & MODE_TSX_ABORT && !tokeniser->in_psb)
			tokeniser->fup_kind = TOKEN_ABORT;
		break;
	case PACKET_PIP:
		add(batch, tokeniser->in_psb ? TOKEN_SPACE : TOKEN_PAGING,
		    packet->payload >> 1 << 5);
		break;
	case PACKET_TSC:
	case PACKET_MTC:
	case PACKET_CYC:
		take_time(timing, packet, batch);
		break;
	case PACKET_TMA:
		timing_take_tma(timing, packet->payload);
		break;
	case PACKET_CBR:
		timing_take_cbr(timing, packet->payload & 0xff);
		break;
	case PACKET_MNT:
		if (payload_is_hint(packet->payload))
			take_hint(timing, packet->payload, batch);
		break;
	default:
		break;
	}
	if (packet->binds_fup && !tokeniser->in_psb && tokeniser->fup_kind == TOKEN_INTERRUPT)
		tokeniser->fup_kind = TOKEN_REACHED;
}

static void take_note(const struct tokeniser *tokeniser, const struct packet *packet, size_t at,
		      struct batch *batch)
{
	enum packet_type type = packet->type;
	bool is_news =
		type == PACKET_PSB || type == PACKET_MODE_TSX ||
		(type == PACKET_PSBEND && tokeniser->in_psb) ||
		(type >= PACKET_PTW && type <= PACKET_PWRX) ||
		(type == PACKET_CBR && (packet->payload & 0xff) != tokeniser->timing.core_ratio);
	bool is_bound = type == PACKET_PSBEND ? tokeniser->has_psb_ip
					      : packet->binds_fup && !tokeniser->in_psb;
	if (is_news)
		batch->tokens[batch->token_count++] =
			(struct token){ type == PACKET_PSB ? tokeniser->offset + at
							   : packet->payload,
					batch->outcome_count, TOKEN_NOTE, (uint8_t)type, is_bound };
}

static void take_packet(struct tokeniser *tokeniser, const struct packet *packet,
			struct batch *batch)
{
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
		take_psb(tokeniser);
		break;
	case PACKET_PSBEND:
		take_psbend(tokeniser, batch);
		break;
	case PACKET_OVF:
		add(batch, TOKEN_OVERFLOW, 0);
		tokeniser->in_psb = false;
		tokeniser->fup_kind = TOKEN_SYNC;
		timing_take_doubt(&tokeniser->timing, false);
		break;
	default:
		take_news(tokeniser, packet, batch);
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

static size_t take_run(struct tokeniser *tokeniser, const struct byte_classes *classes,
		       const uint8_t *bytes, size_t at, size_t size, struct batch *batch)
{
	if (tokeniser->kind == TOKENISER_SCALAR)
		return run_scalar(bytes, at, size, tokeniser, batch);
	if (!tokeniser->is_dense)
		return run_avx2(classes, bytes, at, size, tokeniser, batch);
	return tokeniser->kind == TOKENISER_AVX512
		       ? run_avx512(bytes, at, size, tokeniser, batch)
		       : run_cycles_avx2(classes, bytes, at, size, tokeniser, batch);
}

static size_t take_window(struct tokeniser *tokeniser, const uint8_t *bytes, size_t size,
			  struct batch *batch)
{
	struct byte_classes classes;
	if (tokeniser->kind >= TOKENISER_AVX2 && !tokeniser->is_dense)
		classify_avx2(&classes, bytes, size);
	else if (tokeniser->kind == TOKENISER_AVX2)
		classify_cycles_avx2(&classes, bytes, size);

	for (size_t at = 0;;) {
		if (!tokeniser->synchronised) {
			at = skip_to_psb(tokeniser, bytes, at, size, batch);
			if (!tokeniser->synchronised)
				return at;
		} else if (tokeniser->kind != TOKENISER_PLAIN && !tokeniser->in_psb &&
			   tokeniser->fup_kind == TOKEN_INTERRUPT &&
			   !tokeniser->context.item_bytes) {
			at = take_run(tokeniser, &classes, bytes, at, size, batch);
		}

		struct packet packet;
		if (!packet_parse_in(&tokeniser->context, bytes + at, size - at, &packet))
			return at;
		if (tokeniser->takes_notes)
			take_note(tokeniser, &packet, at, batch);
		take_packet(tokeniser, &packet, batch);
		at += packet.type == PACKET_INVALID ? 1 : packet.size;
	}
}

size_t tokenise(struct tokeniser *tokeniser, const uint8_t *bytes, size_t size, struct batch *batch)
{
	uint32_t stamps = batch->stamp_count;
	size_t used = take_window(tokeniser, bytes, size, batch);
	if (size > WINDOW_BYTES / 8)
		tokeniser->is_dense =
			(size_t)(batch->stamp_count - stamps) * DENSE_BYTES_PER_STAMP > used;
	tokeniser->offset += used;
	return used;
}
