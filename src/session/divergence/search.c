// Narrowing down where pairs of strands differ, by one decode of each run at a time. Memory so
// depends on the number of threads, and not on the length of the runs.
#include "session/divergence/search.h"

#include "base/text.h"
#include "session/divergence/strands.h"

#define SURVEY_CHECKPOINTS 1024	     // of each strand; a power of two
#define LATER_CHECKPOINTS (1u << 20) // of all together
#define LEAST_CHECKPOINTS 64

/** Two strands that differ. They agree in `start` branches, and not in `end`. */
struct pair {
	struct strand *sides[SIDES]; // one may be NULL
	uint64_t start, end;
};

struct search {
	struct session *session;
	struct divergence *divergence;
	struct strands runs[SIDES];
	VECTOR(struct pair) pairs;
};

struct strand_list {
	VECTOR(struct strand *) all;
};

static void auto_search(struct search *search)
{
	for (int side = 0; side < SIDES; side++)
		strands_fini(&search->runs[side]);
	vector_fini(&search->pairs);
}

static int decode_both(struct search *search, struct ptsight_error *error)
{
	for (int side = 0; side < SIDES; side++) {
		struct run_facts *run = &search->divergence->runs[side];
		if (strands_decode(&search->runs[side], search->session, run, error) < 0)
			return add_context(error, "%c (%s)", SIDE_LETTERS[side], run->path);
	}
	return 0;
}

static int survey(struct search *search, enum compared_code code, struct ptsight_error *error)
{
	for (int side = 0; side < SIDES; side++) {
		strands_fini(&search->runs[side]);
		search->runs[side] = (struct strands){ code, SURVEY_CHECKPOINTS };
	}
	return decode_both(search, error);
}

static const struct strand_module *find_module(const struct strands *run, const char *name,
					       const uint64_t *build_id)
{
	vector_each(module, &run->modules)
		if (!strcmp(module->name, name) && (!build_id || module->build_id == *build_id))
			return module;
	return NULL;
}

static int list_modules(struct search *search, struct ptsight_error *error)
{
	struct divergence *divergence = search->divergence;
	const struct strands *a = &search->runs[BEFORE], *b = &search->runs[AFTER];
	vector_each(module, &a->modules) {
		if (!find_module(b, module->name, NULL) ||
		    find_module(a, module->name, NULL) != module)
			continue;
		if (!find_module(b, module->name, &module->build_id))
			return fail(error, EINVAL,
				    "A and B ran different builds of %s, whose branches cannot be "
				    "matched; record one build twice, or leave out --first",
				    module->name);
		TRY_MEMORY(vector_push(&divergence->modules, NULL) &&
				   (*vector_last(&divergence->modules) = strdup(module->name)),
			   error);
	}
	vector_each(name, &search->session->display.modules.all)
		if (!find_module(a, path_basename(*name), NULL) &&
		    !find_module(b, path_basename(*name), NULL))
			return fail(error, ENOENT,
				    "no module called '%s' ran in A or B; report lists them",
				    *name);
	return divergence->modules.count ? 0
					 : fail(error, EINVAL,
						"A and B have none of the compared code in common; "
						"record one program "
						"twice, or choose with --module");
}

static int check_whole(const struct divergence *divergence, struct ptsight_error *error)
{
	char text[OMISSION_LIST_BYTES];
	for (int side = 0; side < SIDES; side++)
		if (run_has_lower_bounds(&divergence->runs[side]))
			return fail(error, ENODATA,
				    "%c is partial (%s), and would differ for that alone; record "
				    "it whole, or add --allow-gaps",
				    SIDE_LETTERS[side],
				    completeness_list(&divergence->runs[side].completeness,
						      LOSSY_OMISSIONS, text));
	return 0;
}

static int compare_strands(const void *one, const void *other)
{
	const struct strand *a = *(struct strand *const *)one, *b = *(struct strand *const *)other;
	return COMPARE(a->program_id, b->program_id) ?: COMPARE(a->start_ns, b->start_ns) ?: COMPARE(a, b);
}

/** Lists the strands of @side without a twin in the other run, by program and then by start. */
static bool list_unmatched(const struct search *search, int side, struct strand_list *list)
{
	AUTO(map) struct map twins = { 0 };
	vector_each(strand, &search->runs[!side].all)
		if (!map_count(&twins, strand->hash, 1))
			return false;
	vector_each(strand, &search->runs[side].all) {
		struct map_entry *twin = map_find(&twins, strand->hash);
		if (twin && twin->number)
			twin->number--;
		else if (!vector_push(&list->all, strand))
			return false;
	}
	vector_sort(&list->all, compare_strands);
	return true;
}

/** Moves the ends of @pair to the checkpoints around its first difference. */
static void narrow(struct pair *pair)
{
	const struct strand *a = pair->sides[BEFORE], *b = pair->sides[AFTER];
	uint64_t stride = MAX(a->stride, b->stride), start = pair->start;
	for (uint64_t length = stride; start + length < pair->end; length += stride) {
		size_t in_a = length / a->stride - 1, in_b = length / b->stride - 1;
		if (in_a >= a->checkpoints.count || in_b >= b->checkpoints.count ||
		    a->checkpoints.items[in_a] != b->checkpoints.items[in_b])
			break;
		pair->start = start + length;
	}
	pair->end = MIN(pair->end, pair->start + stride);
}

static bool pair_up(struct search *search)
{
	AUTO(vector) struct strand_list a = { 0 };
	AUTO(vector) struct strand_list b = { 0 };
	if (!list_unmatched(search, BEFORE, &a) || !list_unmatched(search, AFTER, &b))
		return false;
	for (size_t i = 0, k = 0; i < a.all.count || k < b.all.count;) {
		int order = i == a.all.count   ? 1
			    : k == b.all.count ? -1
					       : COMPARE(a.all.items[i]->program_id,
							 b.all.items[k]->program_id);
		struct pair pair = { { order <= 0 ? a.all.items[i++] : NULL,
				       order >= 0 ? b.all.items[k++] : NULL },
				     .end = 1 };
		if (!order) {
			pair.end += MIN(pair.sides[BEFORE]->count, pair.sides[AFTER]->count);
			narrow(&pair);
		}
		if (!vector_push(&search->pairs, pair))
			return false;
	}
	return true;
}

static bool is_exact(const struct pair *pair)
{
	return pair->end - pair->start == 1;
}

/** Has the next decode look closer at the pairs. Returns true if it will tell of them instead. */
static bool plan_decode(struct search *search)
{
	bool are_exact = true;
	uint64_t checkpoints = MAX(LATER_CHECKPOINTS / search->pairs.count, LEAST_CHECKPOINTS);
	for (int side = 0; side < SIDES; side++)
		vector_each(strand, &search->runs[side].all)
			strand->stride = 0;
	vector_each(pair, &search->pairs)
		are_exact &= is_exact(pair);
	vector_each(pair, &search->pairs) {
		for (int side = 0; side < SIDES; side++) {
			struct strand *strand = pair->sides[side];
			if (!strand)
				continue;
			strand->start = pair->start;
			strand->end = pair->end - 1;
			strand->is_told = are_exact;
			if (!is_exact(pair))
				strand->stride = (pair->end - pair->start - 1) / checkpoints + 1;
		}
	}
	return are_exact;
}

/** A strand without a partner follows from what another did, so it counts as the latest. */
static uint64_t time_of(const struct pair *pair)
{
	const struct strand *a = pair->sides[BEFORE];
	if (!a || !pair->sides[AFTER])
		return UINT64_MAX;
	return a->at.is_found ? a->at.time_ns : a->before.time_ns;
}

#define MOVE(value)                                 \
	({                                          \
		__auto_type moved_ = (value);       \
		(value) = (__typeof__(value)){ 0 }; \
		moved_;                             \
	})

static void take_pair(struct divergence *divergence, const struct pair *pair)
{
	const struct strand *a = pair->sides[BEFORE], *b = pair->sides[AFTER];
	divergence->is_found = true;
	divergence->shared_branches = pair->start;
	divergence->is_at_branch =
		a && b && a->at.is_found && b->at.is_found && a->at.site_id == b->at.site_id;
	for (int side = 0; side < SIDES; side++) {
		struct strand *strand = pair->sides[side];
		struct continuation *way = &divergence->sides[side];
		if (!strand)
			continue;
		way->calls = MOVE(strand->calls);
		if (divergence->is_at_branch || !strand->before.is_found) {
			way->next = MOVE(strand->at.target);
			way->branch = MOVE(strand->at);
			continue;
		}
		way->branch = MOVE(strand->before);
		if (strand->at.is_found)
			way->next = MOVE(strand->at.stack.all.items[0]);
	}
}

int divergence_find(struct session *session, bool allows_gaps, struct divergence *divergence,
		    struct ptsight_error *error)
{
	AUTO(search) struct search search = { session, divergence };
	bool is_named = session->display.modules.all.count;
	TRY(survey(&search, is_named ? COMPARE_NAMED : COMPARE_OWN, error));
	if (!is_named && !search.runs[BEFORE].all.count && !search.runs[AFTER].all.count)
		TRY(survey(&search, COMPARE_PROGRAMS, error));
	TRY(allows_gaps ? 0 : check_whole(divergence, error));
	TRY(list_modules(&search, error));
	vector_each(strand, &search.runs[BEFORE].all)
		divergence->shared_branches += strand->count;
	TRY_MEMORY(pair_up(&search), error);
	if (!search.pairs.count)
		return 0;

	while (!plan_decode(&search)) {
		TRY(decode_both(&search, error));
		vector_each(pair, &search.pairs)
			if (!is_exact(pair))
				narrow(pair);
	}
	TRY(decode_both(&search, error));
	const struct pair *first = search.pairs.items;
	vector_each(pair, &search.pairs)
		first = time_of(pair) < time_of(first) ? pair : first;
	take_pair(divergence, first);
	if (!divergence_stack(divergence)->all.count)
		return fail(error, ESTALE, "a run has changed while it was read; try again");
	return 0;
}
