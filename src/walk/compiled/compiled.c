// When code is made, for which blocks, in which order, and where.
#include <sys/mman.h>

#include "base/pages.h"
#include "walk/compiled/translate.h"
#include "walk/walk.h"

#define CODE_BYTES (64u << 20) // when they are used up, all blocks start cold again
#define STEPS_PER_REFRESH 2048
#define MAX_CHOSEN ((CODE_BYTES / 2) / MAX_BYTES_PER_BLOCK)
#define MAX_VERSIONS 24
#define LONG_RUN_OUTCOMES 48

bool compiled_fit(struct compiled *compiled, const struct graph *graph)
{
	return vector_extend(&compiled->blocks, graph->details.count);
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

/** Lists chains of likely blocks, each from a warm one on. */
static bool choose(struct compiled *compiled, const struct counts *counts,
		   struct block_list *chosen)
{
	vector_each(warm, &compiled->warm.all)
		for (const struct block *block = *warm;
		     is_wanted(compiled, block) && chosen->all.count < MAX_CHOSEN;) {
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

static bool add_code(struct compiled *compiled, const struct graph *graph,
		     const struct counts *counts, const struct block_list *blocks)
{
	if (!compiled->code && !reserve(compiled))
		return false;
	size_t needed = MAX_ROUTINE_BYTES + blocks->all.count * MAX_BYTES_PER_BLOCK;
	if (compiled->size + needed > CODE_BYTES)
		compiled_forget(compiled);
	size_t size = ALIGN_UP(compiled->size + needed, HUGE_PAGE_BYTES);
	return mprotect(compiled->code, size, PROT_READ | PROT_WRITE) == 0 &&
	       translate(compiled, graph, counts, blocks) &&
	       mprotect(compiled->code, size, PROT_READ | PROT_EXEC) == 0;
}

void compiled_refresh(struct compiled *compiled, const struct graph *graph,
		      const struct counts *counts)
{
	if (compiled->is_eager ? !compiled->warm.all.count
			       : compiled->missed_steps < STEPS_PER_REFRESH)
		return;
	AUTO(vector) struct block_list chosen = { 0 };
	if (!choose(compiled, counts, &chosen) ||
	    (chosen.all.count && !add_code(compiled, graph, counts, &chosen)))
		compiled->is_refused = true;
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
