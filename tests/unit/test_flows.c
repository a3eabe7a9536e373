// The reference decoder and the fast ones, held to libipt and to the truth on generated flows.
#include "generate_flow.h"

#include <intel-pt.h>

#include "profile/profile.h"

#define ROUNDS (6 * FLOW_FEATURES)

static struct flow flow;

static int read_code(uint8_t *buffer, size_t size, const struct pt_asid *asid, uint64_t ip,
		     void *code)
{
	(void)asid;
	if (ip - FLOW_BASE >= FLOW_CODE_BYTES)
		return -pte_nomap;
	size = MIN(size, FLOW_CODE_BYTES - (ip - FLOW_BASE));
	memcpy(buffer, (const uint8_t *)code + (ip - FLOW_BASE), size);
	return (int)size;
}

static void decode_with_libipt(struct sequence *sequence)
{
	struct pt_config config = { .size = sizeof(config),
				    .begin = flow.trace,
				    .end = flow.trace + flow.trace_size };
	struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(&config);
	pt_image_set_callback(pt_insn_get_image(decoder), read_code, flow.code);
	int status = pt_insn_sync_forward(decoder);
	while (status >= 0) {
		struct pt_event event;
		struct pt_insn insn = { 0 };
		status = status & pts_event_pending ? pt_insn_event(decoder, &event, sizeof(event))
						    : pt_insn_next(decoder, &insn, sizeof(insn));
		if (insn.iclass != ptic_error)
			assert_true(vector_push(&sequence->vaddrs, insn.ip));
	}
	assert_int_equal(status, -pte_eos);
	pt_insn_free_decoder(decoder);
}

struct decoded {
	struct trace *trace;
	struct profile *profile;
	struct summary summary;
};

static void auto_decoded(struct decoded *decoded)
{
	summary_fini(&decoded->summary);
	auto_profile(&decoded->profile);
	auto_trace(&decoded->trace);
}

/** Maps the code with a symbol for each function; every tenth is a stub. */
static void map_code(struct trace *trace)
{
	struct ptsight_error error;
	struct image *image;
	assert_int_equal(image_from_bytes(flow.code, sizeof(flow.code), &image, &error), 0);
	struct module *module = modules_add(&trace->modules, "code", image);
	for (unsigned i = 0; i < FLOW_FUNCTIONS; i++)
		assert_true(vector_push(
			&module->symbols.all,
			(struct symbol){ flow.entries[i], flow.entries[i + 1],
					 .source = i % 10 == 5 ? SOURCE_PLT : SOURCE_SIZED }));
	module->has_symbols = symbols_finish(&module->symbols);
	struct mapping mapping = { FLOW_BASE, FLOW_BASE + FLOW_CODE_BYTES, .module = module,
				   .bias = FLOW_BASE };
	assert_int_equal(trace_map_module(trace, 0, mapping, &error), 0);
}

// The reference path reports each instruction on its own, and this notes them on their way.
static struct sequence *overheard;
static struct listener listener;

static void overhear(void *context, struct place place, unsigned count, enum way way)
{
	const struct graph *graph = ((struct thread_profile *)context)->profile->trace->graph;
	assert_int_equal(count, 1);
	assert_true(vector_push(&overheard->vaddrs,
				place.bias + block_detail(graph, place.block)->start));
	listener.ran(context, place, count, way);
}

/** Decodes the trace, in pieces of random sizes, with a watch on the most executed instruction. */
static void decode(struct decoded *decoded, enum decoder_choice choice, const char *watch,
		   uint64_t seed)
{
	struct ptsight_error error;
	struct profile_options options = {
		.needs = (seed % 2 || choice == DECODER_REFERENCE ? NEEDS_TREE : 0) |
			 (seed % 3 ? NEEDS_INSTRUCTIONS : 0),
		.max_contexts = 1 << 15
	};
	assert_int_equal(trace_new(NULL, choice, &decoded->trace, &error), 0);
	assert_int_equal(profile_new(decoded->trace, &options, &decoded->profile, &error), 0);
	assert_int_equal(watches_add(&decoded->profile->watches, watch, &error), 0);
	listener = decoded->trace->observer.listener;
	if (choice == DECODER_REFERENCE && overheard)
		decoded->trace->observer.listener.ran = overhear;
	map_code(decoded->trace);

	for (size_t at = 0, size; at < flow.trace_size; at += size) {
		size = 1 + random_below(&seed, random_chance(&seed, 70) ? 20 : 6000);
		size = MIN(size, flow.trace_size - at);
		struct record record = { RECORD_TRACE, .bytes = flow.trace + at, .size = size,
					 .trace.offset = at };
		assert_int_equal(trace_take(decoded->trace, &record, &error), 0);
	}
	assert_int_equal(trace_finish(decoded->trace, &error), 0);
	assert_int_equal(profile_summarise(decoded->profile, NULL, (struct ranking){ 0 },
					   &decoded->summary, &error),
			 0);
}

static void assert_same_sequence(const struct sequence *found, const struct sequence *expected)
{
	for (size_t i = 0; i < MIN(found->vaddrs.count, expected->vaddrs.count); i++)
		assert_int_equal(found->vaddrs.items[i], expected->vaddrs.items[i]);
	assert_int_equal(found->vaddrs.count, expected->vaddrs.count);
}

static void assert_counts(const struct decoded *decoded, const uint64_t expected[FLOW_CODE_BYTES])
{
	static uint64_t found[FLOW_CODE_BYTES];
	memset(found, 0, sizeof(found));
	map_each(entry, &decoded->profile->tables.instructions.executed)
		found[decoded->trace->modules.functions.items[entry->key >> 32].vaddr +
		      (uint64_t)(int32_t)entry->key] += entry->number;
	assert_memory_equal(found, expected, sizeof(found));
}

static uint64_t entry_of(const struct summary *summary, uint32_t function)
{
	return function < FIRST_REAL_FUNCTION ? UINT64_MAX - function
					      : summary->modules->functions.items[function].vaddr;
}

static void assert_same_edges(const struct summary *a, const struct edges *a_edges,
			      const struct summary *b, const struct edges *b_edges)
{
	assert_int_equal(a_edges->all.count, b_edges->all.count);
	for (size_t i = 0; i < a_edges->all.count; i++) {
		const struct edge *one = &a_edges->all.items[i], *other = &b_edges->all.items[i];
		assert_int_equal(entry_of(a, one->caller), entry_of(b, other->caller));
		assert_int_equal(entry_of(a, one->callee), entry_of(b, other->callee));
		assert_int_equal(one->count, other->count);
	}
}

static void assert_same_profile(const struct summary *a, const struct summary *b)
{
	assert_int_equal(a->instructions, b->instructions);
	assert_int_equal(a->rows.count, b->rows.count);
	for (size_t i = 0; i < a->rows.count; i++) {
		const struct row *one = &a->rows.items[i], *other = &b->rows.items[i];
		assert_int_equal(entry_of(a, one->function), entry_of(b, other->function));
		assert_int_equal(one->calls, other->calls);
		assert_int_equal(one->self, other->self);
		assert_int_equal(one->total, other->total);
		assert_memory_equal(&one->self_spent, &other->self_spent, sizeof(spent_t));
		assert_memory_equal(&one->total_spent, &other->total_spent, sizeof(spent_t));
	}
	assert_same_edges(a, &a->edges, b, &b->edges);
	assert_same_edges(a, &a->watches.items->callers, b, &b->watches.items->callers);
}

/** The tree and the running totals are kept apart, and must tell the same story. */
static void assert_tree_agrees(const struct decoded *decoded)
{
	const struct tree *tree = &decoded->profile->tables.tree;
	struct row sums[FIRST_REAL_FUNCTION + FLOW_FUNCTIONS + 1] = { { 0 } };
	uint32_t counted_for[ARRAY_SIZE(sums)] = { 0 };
	for (uint32_t i = 1; i < tree->count; i++) {
		sums[tree->nodes[i].function].self += tree->nodes[i].self;
		sums[tree->nodes[i].function].calls += tree->nodes[i].calls;
		for (uint32_t at = i; at != TREE_ROOT; at = tree->nodes[at].parent) {
			uint32_t function = tree->nodes[at].function;
			sums[function].total +=
				counted_for[function] == i ? 0 : tree->nodes[i].self;
			counted_for[function] = i;
		}
	}
	vector_each(row, &decoded->summary.rows) {
		assert_int_equal(sums[row->function].self, row->self);
		assert_int_equal(sums[row->function].calls, row->calls);
		assert_int_equal(sums[row->function].total, row->total);
	}
}

static void check_flow(uint64_t seed)
{
	static uint64_t counts[FLOW_CODE_BYTES];
	AUTO(vector) struct sequence theirs = { 0 }, ours = { 0 };
	decode_with_libipt(&theirs);
	assert_same_sequence(&theirs, &flow.executed);

	size_t hottest = 0;
	memset(counts, 0, sizeof(counts));
	vector_each(vaddr, &theirs.vaddrs)
		if (++counts[*vaddr - FLOW_BASE] > counts[hottest])
			hottest = *vaddr - FLOW_BASE;
	char watch[32];
	snprintf(watch, sizeof(watch), "0x%lx", FLOW_BASE + hottest);

	AUTO(decoded) struct decoded reference = { 0 };
	overheard = &ours;
	decode(&reference, DECODER_REFERENCE, watch, seed);
	overheard = NULL;
	assert_same_sequence(&ours, &theirs);
	assert_tree_agrees(&reference);

	for (enum decoder_choice choice = DECODER_BEST; choice <= DECODER_SCALAR; choice++) {
		AUTO(decoded) struct decoded fast = { 0 };
		decode(&fast, choice, watch, seed + choice);
		if (fast.profile->options.needs & NEEDS_INSTRUCTIONS)
			assert_counts(&fast, counts);
		assert_true(choice == DECODER_BEST ||
			    (choice == DECODER_EAGER) == (fast.profile->compiled[0].size > 0));
		assert_int_equal(fast.summary.watches.items->hits, counts[hottest]);
		assert_int_equal(fast.summary.gaps[GAP_OVERFLOW], flow.overflows);
		assert_int_equal(fast.summary.gap_count, flow.overflows);
		assert_same_profile(&fast.summary, &reference.summary);
		if (fast.profile->options.needs & NEEDS_TREE)
			assert_tree_agrees(&fast);
	}
}

TEST(every_decoder_follows_every_flow)
{
	for (uint64_t seed = 0; seed < ROUNDS; seed++) {
		generate_flow(&flow, seed, seed % FLOW_FEATURES);
		check_flow(seed);
		vector_fini(&flow.executed.vaddrs);
	}
}

TEST(damage_costs_only_a_part)
{
	uint64_t seed = 5, noticed = 0;
	for (uint64_t round = 0; round < ROUNDS; round++) {
		generate_flow(&flow, round, round % FLOW_OVERFLOWS);
		size_t at = random_below(&seed, flow.trace_size - 40);
		for (size_t i = 0; i < 24; i++)
			flow.trace[at + i] = (uint8_t)random_next(&seed);

		AUTO(decoded) struct decoded fast = { 0 }, plain = { 0 };
		decode(&fast, DECODER_EAGER, "0x0", round);
		decode(&plain, DECODER_SCALAR, "0x0", round);
		assert_same_profile(&fast.summary, &plain.summary);
		uint64_t self = 0;
		vector_each(row, &fast.summary.rows)
			self += row->self;
		assert_int_equal(self, fast.summary.instructions);
		assert_in_range(self, flow.executed.vaddrs.count / 3,
				flow.executed.vaddrs.count + 200);
		noticed += fast.summary.gap_count > 0;
		vector_fini(&flow.executed.vaddrs);
	}
	assert_int_equal(noticed, ROUNDS);
}

TEST(a_jump_to_itself_ends_the_walk)
{
	static const uint8_t trace[] = { 2,    0x82, 2,	   0x82, 2,    0x82, 2,	   0x82, 2,
					 0x82, 2,    0x82, 2,	 0x82, 2,    0x82, 0x7d, 0x00,
					 0xf0, 0xff, 0xff, 0x12, 0x7f, 2,    0x23, 0xfe };
	generate_flow(&flow, 0, 0);
	vector_fini(&flow.executed.vaddrs);
	flow.code[0] = 0xeb;
	flow.code[1] = 0xfe;
	memcpy(flow.trace, trace, flow.trace_size = sizeof(trace));
	AUTO(decoded) struct decoded fast = { 0 };
	decode(&fast, DECODER_EAGER, "0x0", 0);
	assert_int_equal(fast.summary.gaps[GAP_MISMATCH], 1);
	assert_true(fast.summary.instructions < 20);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_decoder_follows_every_flow),
		cmocka_unit_test(damage_costs_only_a_part),
		cmocka_unit_test(a_jump_to_itself_ends_the_walk),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
