// Steps without the decoder's plain path: its common cases, which reach the sink only if it wants
// them. Like the profile's fast walk, it leaves every other block untouched.
#include "walk/steps.h"

struct walk {
	struct place place;
	const uint8_t *outcome;
	const uint8_t *limit; // where the next token stands
	const struct token *token;
	struct decoder *decoder;
};

/** Where a block has led. Without a block, it is one for the plain path. */
struct exit {
	struct place to;
	unsigned flags; // that tell whether the sink wants it
	uint64_t vaddr; // 0 if the block itself tells
};

static ALWAYS_INLINE bool is_certain(const struct walk *w)
{
	return w->outcome != w->limit || w->token->kind == TOKEN_TIP;
}

static ALWAYS_INLINE void take_token(struct walk *w)
{
	w->token++;
	w->limit = w->decoder->workspace->outcomes + w->token->position;
}

static ALWAYS_INLINE struct exit leave_conditional(struct walk *w)
{
	bool taken = *w->outcome & 1;
	struct block *next = likely(w->outcome != w->limit) ? w->place.block->next[taken] : NULL;
	w->outcome += next != NULL;
	return (struct exit){ { next, w->place.bias }, taken ? BRANCH : BRANCH_NOT_TAKEN };
}

static ALWAYS_INLINE struct exit leave_directly(const struct walk *w, unsigned flags)
{
	const struct block *from = w->place.block;
	if (!is_certain(w) || !from->next[1])
		return (struct exit){ 0 };
	return (struct exit){
		{ from->next[1], bias_of_target(w->decoder->graph, from, w->place.bias) }, flags
	};
}

static ALWAYS_INLINE struct exit leave_indirectly(struct walk *w, unsigned flags)
{
	const struct cached_target *target =
		targets_find(w->decoder->graph->targets, w->place.block->index, w->token->value);
	if (w->token->kind != TOKEN_TIP || !target || !target->vaddr ||
	    w->limit - w->outcome > MAX_WAITING_OUTCOMES)
		return (struct exit){ 0 };
	take_token(w);
	return (struct exit){ target->place, flags, target->vaddr };
}

static ALWAYS_INLINE struct exit leave_by_return(struct walk *w)
{
	struct returns *returns = &w->decoder->returns;
	const struct noted_call *call = returns_top(returns);
	struct block *site = call->block ? call->block->next[0] : NULL;
	if (site && w->outcome != w->limit && *w->outcome && returns->count)
		w->outcome++;
	else if (site && w->outcome == w->limit && w->token->kind == TOKEN_TIP &&
		 w->token->value == call->return_vaddr)
		take_token(w);
	else
		return (struct exit){ 0 };
	returns_pop(returns);
	return (struct exit){ { site, call->return_vaddr - call->block->end },
			      BRANCH | BRANCH_RETURN,
			      call->return_vaddr };
}

static ALWAYS_INLINE struct exit leave_by_call(const struct walk *w, struct exit exit)
{
	if (exit.to.block)
		returns_push(&w->decoder->returns, w->place.block,
			     w->place.bias + w->place.block->end);
	return exit;
}

static ALWAYS_INLINE struct exit leave(struct walk *w)
{
	switch (w->place.block->shortcut) {
	case SHORTCUT_CONDITIONAL:
		return leave_conditional(w);
	case SHORTCUT_CALL:
		return leave_by_call(w, leave_directly(w, BRANCH | BRANCH_CALL));
	case SHORTCUT_INDIRECT_CALL:
		return leave_by_call(w, leave_indirectly(w, BRANCH | BRANCH_CALL));
	case SHORTCUT_RETURN:
		return leave_by_return(w);
	case SHORTCUT_INDIRECT_JUMP:
		return leave_indirectly(w, BRANCH | TAIL_JUMPS);
	case SHORTCUT_GOTO:
		return leave_directly(w, BRANCH);
	case SHORTCUT_TAIL_JUMP:
		return leave_directly(w, BRANCH | TAIL_JUMPS);
	default:
		return (struct exit){ 0 };
	}
}

static ALWAYS_INLINE void store(const struct walk *w)
{
	w->decoder->place = w->place;
	w->decoder->position = (uint32_t)(w->outcome - w->decoder->workspace->outcomes);
	w->decoder->token = w->token;
}

/** Runs through conditional branches that nobody wants, and returns their blocks' instructions. */
static ALWAYS_INLINE uint64_t skip_conditionals(struct walk *w)
{
	uint64_t count = 0;
	struct block *block = w->place.block, *next;
	for (; block->shortcut == SHORTCUT_CONDITIONAL && likely(w->outcome != w->limit) &&
	       likely(next = block->next[*w->outcome]);
	     block = next) {
		w->outcome++;
		count += block->instructions;
	}
	w->place.block = block;
	return count;
}

/** Describes the branch of @from for the stack; false if it stays within its function. */
static ALWAYS_INLINE bool describe_move(struct place from, struct exit exit, struct move *move)
{
	if (!(exit.flags & (BRANCH_CALL | BRANCH_RETURN | TAIL_JUMPS)))
		return false;
	*move = (struct move){ exit.flags & BRANCH_CALL	    ? MOVE_CALL
			       : exit.flags & BRANCH_RETURN ? MOVE_RETURN
			       : exit.vaddr		    ? MOVE_INDIRECT_JUMP
							    : MOVE_JUMP,
			       exit.to.block, exit.vaddr, from.bias + from.block->end };
	return true;
}

static ALWAYS_INLINE uint64_t id_of(const struct block_ids *ids, const struct block *block)
{
	return likely(block->index < ids->all.count) ? ids->all.items[block->index] : 0;
}

/** As skip_conditionals(), for those that the sink wants only in the digest. */
static ALWAYS_INLINE uint64_t digest_conditionals(struct walk *w, const struct block_ids *ids,
						  struct digest *total)
{
	struct block *block = w->place.block, *next;
	if (id_of(ids, block) == NOT_DIGESTED)
		return skip_conditionals(w);
	struct digest digest = *total;
	uint64_t count = 0, id;
	for (; block->shortcut == SHORTCUT_CONDITIONAL && likely(w->outcome != w->limit) &&
	       likely(next = block->next[*w->outcome]) && (id = id_of(ids, block)) > NOT_DIGESTED &&
	       digest.count + 1 < digest.limit;
	     block = next) {
		digest_add(&digest, id, *w->outcome++ ? 0 : BRANCH_NOT_TAKEN);
		count += block->instructions;
	}
	*total = digest;
	w->place.block = block;
	return count;
}

/** Returns false if the sink must have the step itself. */
static ALWAYS_INLINE bool digest_step(const struct block_ids *ids, struct digest *digest,
				      const struct block *from, struct exit exit)
{
	uint64_t id = id_of(ids, from);
	if (id <= NOT_DIGESTED || (exit.vaddr && !(exit.flags & BRANCH_RETURN)) ||
	    digest->count + 1 >= digest->limit)
		return id == NOT_DIGESTED;
	digest_add(digest, id, exit.flags & BRANCH_NOT_TAKEN);
	return true;
}

static ALWAYS_INLINE bool walk(struct stepper *stepper, struct decoder *decoder,
			       const struct block_ids *ids)
{
	const uint8_t *outcomes = decoder->workspace->outcomes;
	struct walk w = { decoder->place, outcomes + decoder->position,
			  outcomes + decoder->token->position, decoder->token, decoder };
	unsigned wanted = stepper->sink->predicts ? ALL_STEPS : stepper->sink->wanted;
	uint64_t before = stepper->instructions;
	bool has_memory = true;
	while (has_memory && !stepper->pending.count) {
		if (ids)
			stepper->instructions += digest_conditionals(&w, ids, &stepper->digest);
		else if (!(wanted & (BRANCH | BRANCH_NOT_TAKEN)))
			stepper->instructions += skip_conditionals(&w);
		struct place from = w.place;
		struct exit exit = leave(&w);
		if (!exit.to.block)
			break;
		w.place = exit.to;
		struct move move;
		stepper->move = stepper->stack && describe_move(from, exit, &move) ? &move : NULL;
		if (ids ? !digest_step(ids, &stepper->digest, from.block, exit)
			: exit.flags & wanted) {
			store(&w);
			decoder_report_spent(decoder);
			has_memory = stepper_stepped(stepper, decoder->graph, from, exit.vaddr,
						     exit.flags & BRANCH_NOT_TAKEN);
		} else {
			stepper->instructions += from.block->instructions;
		}
		stepper_follow(stepper);
	}
	store(&w);
	if (stepper->instructions != before)
		stepper->vaddr = w.place.bias + block_detail(decoder->graph, w.place.block)->start;
	return has_memory;
}

bool stepper_walk_fast(struct stepper *stepper, struct decoder *decoder)
{
	const struct block_ids *ids = stepper->sink->ids;
	return ids ? walk(stepper, decoder, ids) : walk(stepper, decoder, NULL);
}
