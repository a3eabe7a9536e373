// The generator. libipt encodes its packets, so none of ptsight's own code is in the answers.
#include "generate_flow.h"

#include <intel-pt.h>

#include "base/bytes.h"

#define INSNS_PER_FUNCTION 24
#define INSNS (FLOW_FUNCTIONS * INSNS_PER_FUNCTION)
#define STEPS 6000
#define MAX_DEFERRED 4
#define INVALID_OPCODE 0x06

enum kind {
	PLAIN,
	CONDITIONAL,
	JUMP,
	CALL,
	CALL_NEXT,
	RETURN,
	JUMP_INDIRECT,
	CALL_INDIRECT,
	SYSCALL
};

static const struct {
	uint8_t size, bytes[6];
} encodings[] = {
	[PLAIN] = { 3, { 0x48, 0x01, 0xd8 } },
	[CONDITIONAL] = { 6, { 0x0f, 0x85 } },
	[JUMP] = { 5, { 0xe9 } },
	[CALL] = { 5, { 0xe8 } },
	[CALL_NEXT] = { 5, { 0xe8 } },
	[RETURN] = { 1, { 0xc3 } },
	[JUMP_INDIRECT] = { 2, { 0xff, 0xe0 } },
	[CALL_INDIRECT] = { 2, { 0xff, 0xd0 } },
	[SYSCALL] = { 2, { 0x0f, 0x05 } },
};

struct generator {
	uint64_t seed;
	unsigned features;
	struct {
		enum kind kind;
		uint32_t offset;
		unsigned target;
	} insns[INSNS + 1];

	struct pt_encoder *encoder;
	uint64_t last_ip, tsc;
	uint64_t outcomes;
	unsigned outcome_count, outcome_limit;
	unsigned deferred[MAX_DEFERRED], deferred_count;
	unsigned returns[STEPS], depth;
	unsigned compressible;
};

static bool sometimes(struct generator *g, enum flow_feature feature, unsigned percent)
{
	return g->features & feature && random_chance(&g->seed, percent);
}

/** Picks a target from the instruction @first on: mostly near @from, or else a function's entry. */
static unsigned pick_target(struct generator *g, unsigned from, unsigned first,
			    unsigned near_percent)
{
	unsigned start = from - from % INSNS_PER_FUNCTION;
	unsigned target = first + random_below(&g->seed, INSNS - first);
	if (random_chance(&g->seed, near_percent))
		target = start + random_below(&g->seed, INSNS_PER_FUNCTION);
	else if (random_chance(&g->seed, 90))
		target -= target % INSNS_PER_FUNCTION;
	return MAX(target, first);
}

/** Direct jumps and calls go forward, so that every cycle needs trace. */
static void make_code(struct generator *g, struct flow *flow)
{
	static const enum kind mix[] = { PLAIN,		PLAIN,	      PLAIN,	   PLAIN,
					 PLAIN,		PLAIN,	      PLAIN,	   PLAIN,
					 CONDITIONAL,	CONDITIONAL,  CONDITIONAL, CONDITIONAL,
					 CONDITIONAL,	JUMP,	      CALL,	   CALL,
					 CALL_NEXT,	RETURN,	      RETURN,	   RETURN,
					 JUMP_INDIRECT, CALL_INDIRECT };
	for (unsigned i = 0; i < INSNS; i++) {
		enum kind kind = mix[random_below(&g->seed, ARRAY_SIZE(mix))];
		kind = i + 2 >= INSNS ? RETURN : random_chance(&g->seed, 1) ? SYSCALL : kind;
		g->insns[i].kind = kind;
		g->insns[i + 1].offset = g->insns[i].offset + encodings[kind].size;
		g->insns[i].target = kind == CONDITIONAL ? pick_target(g, i, 0, 95)
				     : kind == JUMP || kind == CALL
					     ? pick_target(g, i, i + 2, kind == JUMP ? 70 : 3)
					     : i + 1;
	}
	memset(flow->code, INVALID_OPCODE, sizeof(flow->code));
	for (unsigned i = 0; i < INSNS; i++) {
		uint8_t *end = flow->code + g->insns[i + 1].offset;
		memcpy(flow->code + g->insns[i].offset, encodings[g->insns[i].kind].bytes,
		       encodings[g->insns[i].kind].size);
		if (encodings[g->insns[i].kind].size >= 5)
			store_u32(end - 4,
				  g->insns[g->insns[i].target].offset - g->insns[i + 1].offset);
	}
	for (unsigned i = 0; i <= FLOW_FUNCTIONS; i++)
		flow->entries[i] = g->insns[i * INSNS_PER_FUNCTION].offset;
}

static void put_bare(struct generator *g, struct pt_packet packet)
{
	assert_true(pt_enc_next(g->encoder, &packet) > 0);
}

static void put(struct generator *g, struct pt_packet packet)
{
	while (sometimes(g, FLOW_PAD_AND_TIMING, 45)) {
		unsigned pick = random_below(&g->seed, 20);
		uint64_t value = random_next(&g->seed) >> (40 + random_below(&g->seed, 24));
		if (pick < 10)
			put_bare(g, (struct pt_packet){ ppt_pad });
		else if (pick < 16)
			put_bare(g, (struct pt_packet){ ppt_cyc, .payload.cyc = { value } });
		else if (pick < 19)
			put_bare(g,
				 (struct pt_packet){ ppt_mtc, .payload.mtc = { (uint8_t)value } });
		else
			put_bare(g,
				 (struct pt_packet){ ppt_tsc, .payload.tsc = { g->tsc += value } });
	}
	put_bare(g, packet);
}

static void put_ip(struct generator *g, enum pt_packet_type type, unsigned insn)
{
	static const enum pt_ip_compression forms[] = { pt_ipc_update_16, pt_ipc_update_32,
							pt_ipc_update_48, pt_ipc_sext_48,
							pt_ipc_full };
	uint64_t ip = FLOW_BASE + g->insns[insn].offset, changed = ip ^ g->last_ip;
	unsigned form = changed >> 32 ? 2 : changed >> 16 ? 1 : 0;
	form += random_chance(&g->seed, 30) ? random_below(&g->seed, ARRAY_SIZE(forms) - form) : 0;
	put(g, (struct pt_packet){ type, .payload.ip = { forms[form], ip } });
	g->last_ip = ip;
}

static void flush(struct generator *g)
{
	if (g->outcome_count)
		put(g, (struct pt_packet){
			       g->outcome_limit > 6 ? ppt_tnt_64 : ppt_tnt_8,
			       .payload.tnt = { (uint8_t)g->outcome_count, g->outcomes } });
	for (unsigned i = 0; i < g->deferred_count; i++)
		put_ip(g, ppt_tip, g->deferred[i]);
	g->outcomes = g->outcome_count = g->deferred_count = 0;
	g->outcome_limit = sometimes(g, FLOW_LONG_TNT, 60) ? 47 : 6;
}

static void put_outcome(struct generator *g, bool taken)
{
	g->outcomes = g->outcomes << 1 | taken;
	if (++g->outcome_count == g->outcome_limit)
		flush(g);
}

static void put_tip(struct generator *g, unsigned target, bool may_defer)
{
	g->deferred[g->deferred_count++] = target;
	if (!may_defer || !g->outcome_count || g->deferred_count == MAX_DEFERRED ||
	    !sometimes(g, FLOW_DEFERRED_TIPS, 80))
		flush(g);
}

static void put_psb(struct generator *g, bool running, unsigned at)
{
	flush(g);
	put_bare(g, (struct pt_packet){ ppt_psb });
	g->last_ip = g->compressible = 0;
	put(g, (struct pt_packet){ ppt_mode,
				   .payload.mode = { pt_mol_exec, .bits.exec = { .csl = 1 } } });
	if (running)
		put_ip(g, ppt_fup, at);
	put(g, (struct pt_packet){ ppt_psbend });
}

static void leave_and_enter(struct generator *g, unsigned at)
{
	flush(g);
	put(g, (struct pt_packet){ ppt_tip_pgd });
	if (random_chance(&g->seed, 10))
		put_psb(g, false, 0);
	put_ip(g, ppt_tip_pge, at);
}

static unsigned interrupt(struct generator *g, unsigned at)
{
	unsigned target = random_chance(&g->seed, 60) ? at : pick_target(g, at, 0, 0);
	flush(g);
	put_ip(g, ppt_fup, at);
	if (random_chance(&g->seed, 70))
		leave_and_enter(g, target);
	else
		put_ip(g, ppt_tip, target);
	return target;
}

static unsigned overflow(struct generator *g, unsigned at)
{
	unsigned target = pick_target(g, at, 0, 50);
	flush(g);
	put(g, (struct pt_packet){ ppt_ovf });
	g->last_ip = g->compressible = 0;
	put_ip(g, random_chance(&g->seed, 70) ? ppt_fup : ppt_tip_pge, target);
	return target;
}

static unsigned run_return(struct generator *g, unsigned at)
{
	bool matches = g->depth && random_chance(&g->seed, 95);
	unsigned target = matches ? g->returns[--g->depth] : pick_target(g, at, 0, 20);
	if (matches && g->compressible) {
		g->compressible--;
		put_outcome(g, true);
	} else {
		g->compressible = 0;
		flush(g);
		put_tip(g, target, false);
	}
	return target;
}

/** Runs the instruction @at, and returns the next one. */
static unsigned run(struct generator *g, unsigned at)
{
	enum kind kind = g->insns[at].kind;
	unsigned target = g->insns[at].target;
	if (kind == CALL || kind == CALL_INDIRECT) {
		g->returns[g->depth++] = at + 1;
		g->compressible = MIN(g->compressible + 1, 64);
	}
	if (kind == CONDITIONAL) {
		bool taken = random_chance(&g->seed, 50);
		put_outcome(g, taken);
		return taken ? target : at + 1;
	}
	if (kind == JUMP_INDIRECT || kind == CALL_INDIRECT) {
		// Each has a few targets, as in real programs, so that the decoder's cache is used.
		uint64_t seed = g->seed;
		g->seed = at * 4 + random_below(&seed, 3);
		target = pick_target(g, at, 0, kind == JUMP_INDIRECT ? 70 : 0);
		g->seed = seed;
		put_tip(g, target, true);
	}
	if (kind == SYSCALL)
		leave_and_enter(g, target);
	return kind == RETURN ? run_return(g, at) : target;
}

void generate_flow(struct flow *flow, uint64_t seed, unsigned features)
{
	static struct generator generator;
	struct generator *g = &generator;
	struct pt_config config = { .size = sizeof(config),
				    .begin = flow->trace,
				    .end = flow->trace + sizeof(flow->trace) };
	*g = (struct generator){ .seed = seed,
				 .features = features,
				 .encoder = pt_alloc_encoder(&config) };
	flow->executed = (struct sequence){ 0 };
	flow->overflows = 0;
	make_code(g, flow);

	unsigned at = 0;
	put_psb(g, false, 0);
	put_ip(g, ppt_tip_pge, at);
	for (unsigned step = 0; step < STEPS; step++) {
		if (random_below(&g->seed, 400) == 0)
			put_psb(g, true, at);
		if (sometimes(g, FLOW_INTERRUPTS, 1))
			at = interrupt(g, at);
		assert_true(vector_push(&flow->executed.vaddrs, FLOW_BASE + g->insns[at].offset));
		bool has_packet = g->insns[at].kind == CONDITIONAL || g->insns[at].kind == RETURN;
		at = run(g, at);
		if (has_packet && sometimes(g, FLOW_OVERFLOWS, 1)) {
			at = overflow(g, at);
			flow->overflows++;
		}
	}
	flush(g);
	put_ip(g, ppt_fup, at);
	put(g, (struct pt_packet){ ppt_tip_pgd });

	uint64_t size;
	assert_int_equal(pt_enc_get_offset(g->encoder, &size), 0);
	flow->trace_size = size;
	pt_free_encoder(g->encoder);
}
