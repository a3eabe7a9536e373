// When code is made, for which blocks, in which order, and where.
#include <sys/mman.h>

#include "base/pages.h"
#include "walk/compiled/translate.h"
#include "walk/walk.h"

#define CODE_BYTES (64u << 20) // when they are used up, all blocks start cold again
#define STEPS_PER_REFRESH 2048
#define MAX_VERSIONS 24
#define REFRESHES_PER_VERSION 1024 // after which a block that has had the most may get one more
#define LONG_RUN_OUTCOMES 48

bool compiled_fit(struct compiled *compiled, const struct graph *graph)
{
	graph->targets->has_code = true;
	return vector_extend(&compiled->blocks, graph->details.count) &&
	       targets_fit(graph->targets, graph->links.count);
}

void compiled_sample(struct compiled *compiled, const struct walk *w)
{
	struct compiled_block *state = &compiled->blocks.items[w->block->index];
	if (compiled->counts_blocks || !state->start || state->long_runs == LONG_RUNS ||
	    w->block->shortcut != SHORTCUT_CONDITIONAL)
		return;
	if (!compiled->is_eager && !is_in_long_run(w, LONG_RUN_OUTCOMES)) {
		state->long_runs -= state->long_runs > 0;
	} else if (++state->long_runs == LONG_RUNS && vector_push(&compiled->warm.all, w->block)) {
		state->visits = WARM_VISITS;
		state->is_complete = false;
		compiled->missed_steps += STEPS_PER_REFRESH;
	}
}

static bool is_wanted(const struct compiled *compiled, const struct block *block)
{
	if (block->index >= MAX_COUNTERS)
		return false;
	const struct compiled_block *state = &compiled->blocks.items[block->index];
	return !state->is_chosen && !state->is_complete && state->versions < MAX_VERSIONS &&
	       state->visits >= (state->start ? WARM_VISITS : WARM_VISITS / 2) &&
	       can_translate(block);
}

/** Returns the block that is likeliest to run next in the same frame. */
static const struct block *successor(const struct compiled *compiled, const struct counts *counts,
				     const struct block *block)
{
	const uint64_t *ways = counts->blocks.items[block->index].ways;
	if (block->shortcut != SHORTCUT_CONDITIONAL)
		return block->next[block->shortcut == SHORTCUT_GOTO];
	size_t way = ways[1] > ways[0];
	return block->next[block->next[way] && is_wanted(compiled, block->next[way]) ? way : !way];
}

static size_t most_bytes(const struct graph *graph, const struct block *block)
{
	size_t targets = 0;
	for (uint32_t after = block_detail(graph, block)->links; after && targets < MAX_TARGETS;
	     after = graph->links.items[after - 1].older)
		targets++;
	return MAX_BYTES_PER_BLOCK + targets * MAX_BYTES_PER_TARGET;
}

/** Lists chains of likely blocks, each from a warm one on, and adds up their @bytes. */
static bool choose(struct compiled *compiled, const struct graph *graph,
		   const struct counts *counts, struct block_list *chosen, size_t *bytes)
{
	vector_each(warm, &compiled->warm.all)
		for (const struct block *block = *warm;
		     is_wanted(compiled, block) && *bytes < CODE_BYTES / 2;) {
			*bytes += most_bytes(graph, block);
			compiled->blocks.items[block->index].is_chosen = true;
			if (!vector_push(&chosen->all, block))
				return false;
			if (!(block = successor(compiled, counts, block)))
				break;
		}
	vector_each(block, &chosen->all) {
		struct compiled_block *state = &compiled->blocks.items[(*block)->index];
		state->is_chosen = false;
		state->visits = 0;
	}
	vector_each(block, &compiled->warm.all)
		compiled->blocks.items[(*block)->index].visits = 0;
	compiled->warm.all.count = compiled->missed_steps = 0;
	return true;
}

/** The code drops host frames without returning from them. Without that feature, this is a NOP. */
static bool has_shadow_stack(void)
{
	uint64_t pointer = 0;
	__asm__ volatile("rdsspq %0" : "+r"(pointer));
	return pointer != 0;
}

/** Huge pages spare the instruction TLB, and change their protection at once. */
static bool reserve(struct compiled *compiled)
{
	uint8_t *start = has_shadow_stack()
				 ? MAP_FAILED
				 : mmap(NULL, CODE_BYTES + HUGE_PAGE_BYTES, PROT_NONE,
					MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (start == MAP_FAILED)
		return false;
	size_t before = -(uintptr_t)start % HUGE_PAGE_BYTES;
	compiled->code = start + before;
	munmap(start, before);
	munmap(compiled->code + CODE_BYTES, HUGE_PAGE_BYTES - before);
	prefer_huge_pages(compiled->code, CODE_BYTES);
	return true;
}

void compiled_forget(struct compiled *compiled)
{
	memset(compiled->blocks.items, 0, compiled->blocks.count * sizeof(struct compiled_block));
	compiled->waiting.count = compiled->size = 0;
	strides_fini(&compiled->strides);
}

/** Makes the code writable, with room for @needed bytes more. */
static bool open_code(struct compiled *compiled, size_t needed)
{
	if (!compiled->code && !reserve(compiled))
		return false;
	if (compiled->size + needed > CODE_BYTES)
		compiled_forget(compiled);
	compiled->open_bytes = ALIGN_UP(compiled->size + needed, HUGE_PAGE_BYTES);
	return mprotect(compiled->code, compiled->open_bytes, PROT_READ | PROT_WRITE) == 0;
}

static bool close_code(const struct compiled *compiled)
{
	return mprotect(compiled->code, compiled->open_bytes, PROT_READ | PROT_EXEC) == 0;
}

/** Takes out all that leads to a retired block. */
static bool drop_unlinked(struct compiled *compiled, struct targets *targets)
{
	size_t count = 0;
	vector_each(block, &targets->unlinked) {
		struct compiled_block *state = &compiled->blocks.items[(*block)->index];
		if (state->start && !state->is_dropped)
			targets->unlinked.items[count++] = *block;
		state->is_dropped = true;
	}
	targets->unlinked.count = 0;
	strides_forget_changing(&compiled->strides);
	if (!count)
		return true;
	if (!open_code(compiled, MIN(count * MAX_BYTES_PER_BLOCK, CODE_BYTES)))
		return false;
	for (size_t i = 0; i < count && compiled->size; i++)
		translate_exit(compiled, targets->unlinked.items[i]);
	return close_code(compiled);
}

static bool add_code(struct compiled *compiled, struct graph *graph, const struct counts *counts)
{
	if (++compiled->refreshes % REFRESHES_PER_VERSION == 0)
		vector_each(state, &compiled->blocks)
			state->versions -= state->versions == MAX_VERSIONS;
	AUTO(vector) struct block_list chosen = { 0 };
	size_t bytes = MAX_ROUTINE_BYTES;
	return choose(compiled, graph, counts, &chosen, &bytes) &&
	       (!chosen.all.count ||
		(open_code(compiled, bytes) && translate(compiled, graph, counts, &chosen) &&
		 close_code(compiled)));
}

void compiled_refresh(struct compiled *compiled, struct graph *graph, const struct counts *counts)
{
	bool is_due = compiled->is_eager ? compiled->warm.all.count
					 : compiled->missed_steps >= STEPS_PER_REFRESH;
	if ((graph->targets->unlinked.count && !drop_unlinked(compiled, graph->targets)) ||
	    (is_due && !add_code(compiled, graph, counts))) {
		compiled->is_refused = true;
		graph->targets->has_code = false;
	}
}

void compiled_fini(struct compiled *compiled)
{
	if (compiled->code)
		munmap(compiled->code, CODE_BYTES);
	vector_fini(&compiled->blocks);
	vector_fini(&compiled->fixups);
	vector_fini(&compiled->waiting);
	strides_fini(&compiled->strides);
	vector_fini(&compiled->warm.all);
}
