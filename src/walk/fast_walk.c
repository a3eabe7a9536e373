// The hot loop: compiled code where there is some, and the steps of walk.h where there is none.
// It leaves every other block to the decoder's plain path.
#include "walk/compiled/run.h"

static ALWAYS_INLINE bool walk_watched(struct walk *w)
{
	uint64_t key = counts_hit_key(w->counts, block_detail(w->decoder->graph, w->block));
	uint64_t before = w->now;
	walk_block(w, block_shortcut(w->block));
	if (w->now != before)
		counts_add_hit(w->counts, key);
	return w->now != before;
}

static ALWAYS_INLINE void interpret(struct counts *counts, struct decoder *decoder,
				    struct tree *tree, bool is_timed)
{
	struct walk w;
	begin_walk(&w, counts, decoder, tree, is_timed);
	do {
		while (walk_block(&w, w.block->shortcut))
			;
	} while (block_is_watched(w.block) && walk_watched(&w));
	end_walk(&w);
}

/** Compiled code stops at a block that it cannot walk, so one step in C always follows. */
static void mix(struct counts *counts, struct decoder *decoder, struct compiled *compiled,
		bool is_timed)
{
	struct run run;
	struct walk *w = &run.walk;
	begin_walk(w, counts, decoder, counts->stack.tree, is_timed);
	run_init(&run, compiled);
	bool unlocks = decoder->lock && !w->tree; // all threads share that
	if (unlocks)
		decoder_unlock(decoder);
	if (!decoder->position || compiled->is_eager) // the start of a window is a random place
		compiled_sample(compiled, w);
	for (;;) {
		const uint8_t *start = compiled_start(compiled, w->block);
		if (start)
			run_from(&run, start);
		const struct block *block = w->block;
		if (!(block->shortcut == SHORTCUT_CONDITIONAL ? walk_conditional(w)
		      : block_is_watched(block)		      ? walk_watched(w)
							      : walk_block(w, block->shortcut)))
			break;
		compiled_miss(compiled, block);
	}
	end_walk(w);
	if (unlocks)
		decoder_relock(decoder);
}

void counts_walk_in_frame(struct counts *counts, struct decoder *decoder)
{
	struct walk w;
	begin_walk(&w, counts, decoder, NULL, false);
	while (w.block->shortcut == SHORTCUT_CONDITIONAL
		       ? walk_conditionals(&w)
		       : w.block->shortcut == SHORTCUT_GOTO && walk_direct_jump(&w, false))
		;
	end_walk(&w);
}

void counts_walk_fast(struct counts *counts, struct decoder *decoder, struct compiled *compiled)
{
	if (counts->stack.has_hints || decoder->place.block->shortcut == SHORTCUT_NONE)
		return;
	const struct timing *timing = &decoder->tokeniser.timing;
	struct tree *tree = counts->stack.tree;
	bool is_timed = timing->has_cycles || timing->has_fine_time ||
			counts->stack.spent[SPENT_TICKS] || counts->stack.spent[SPENT_CYCLES];
	if (is_timed && !decoder->workspace->has_stamp_indexes)
		decoder_index_stamps(decoder);
	compiled->is_refused = compiled->is_refused || !compiled_fit(compiled, decoder->graph);
	if ((tree || is_timed) && !compiled->is_general && !compiled->is_refused) {
		compiled_forget(compiled);
		compiled->is_general = true;
	}
	if (!compiled->is_refused)
		compiled_refresh(compiled, decoder->graph, counts);
	if (!compiled->is_refused)
		mix(counts, decoder, compiled, is_timed);
	else if (is_timed)
		tree ? interpret(counts, decoder, tree, true)
		     : interpret(counts, decoder, NULL, true);
	else
		tree ? interpret(counts, decoder, tree, false)
		     : interpret(counts, decoder, NULL, false);
}
