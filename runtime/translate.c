// Translation of code that cannot change: superblocks along the fall-through path, which follow
// direct jumps and calls, and end where they meet code that is already translated.
#include "translation.h"

#include "changing.h"
#include "regions.h"

void translation_begin(struct translation *t, uint64_t pc)
{
	t->zone = cache_zone_for(pc);
	t->code = t->zone->code;
	t->pc = pc;
	t->borrowed = t->is_step = false;
	t->code_kind = CODE_ADDED;
	t->waypoint = 0;
	t->branch_count = 0;
}

void translation_end(struct translation *t)
{
	for (unsigned i = 0; i < t->branch_count; i++) {
		uint8_t *displacement = t->branches[i].displacement;
		const void *code = t->is_step ? NULL : cache_find(t->branches[i].target);
		if (!code || !branch_reaches(displacement, code))
			code = cache_new_stub(t->zone, EXIT_BRANCH, t->branches[i].target,
					      (uint32_t)(displacement - t->zone->start));
		patch_branch(displacement, code);
	}
	t->zone->code = t->code;
}

/** The instructions of one superblock at which the log's register is not borrowed. */
struct landings {
	unsigned count;
	struct {
		uint64_t pc;
		uint8_t *code;
	} places[MAX_TRANSLATION_INSNS];
};

/** Makes entries of the places that the superblock's own branches lead to, such as loop heads. */
static void add_local_targets(const struct translation *t, const struct landings *landings)
{
	for (unsigned i = 0; i < t->branch_count; i++) {
		uint64_t target = t->branches[i].target;
		for (unsigned k = 0; k < landings->count; k++)
			if (landings->places[k].pc == target && !cache_find(target))
				cache_add(target, landings->places[k].code);
	}
}

static void translate_superblock(struct translation *t, struct span fixed)
{
	struct landings landings;
	landings.count = 0;
	enum sequel sequel = SEQUEL_JOIN;
	for (unsigned count = 0; sequel != SEQUEL_NONE; count++) {
		if (count == MAX_TRANSLATION_INSNS || t->pc < fixed.start || t->pc >= fixed.end ||
		    (sequel == SEQUEL_JOIN && cache_find(t->pc))) {
			translate_jump_away(t);
			break;
		}
		if (sequel == SEQUEL_JOIN) {
			cache_add(t->pc, t->code);
		} else if (!t->borrowed) {
			landings.places[landings.count].pc = t->pc;
			landings.places[landings.count++].code = t->code;
		}
		sequel = translate_instruction(t, (const uint8_t *)t->pc, fixed.end - t->pc);
	}
	add_local_targets(t, &landings);
}

/** Emits the link of a lookup chain that goes on to what follows if RAX is t->pc. */
static void emit_checked_entry(struct translation *t)
{
	unsigned spilled = MARK_SPILLED(RAX) | MARK_SPILLED(RCX);
	t->code_kind = CODE_LOOKUP;
	mark(t, 0, spilled | MARK_PC_IN_RAX);
	if (t->pc <= INT32_MAX) {
		emit_lea(&t->code, RCX, RAX, -(int32_t)t->pc);
	} else {
		emit_move_constant(&t->code, RCX, -t->pc);
		emit_lea_sum(&t->code, RCX, RAX);
	}
	uint8_t *found = emit_short_branch(&t->code, X86_JRCXZ);
	emit_jump(&t->code, cache_lookup[(uint16_t)t->pc]);
	land_short_branch(found, t->code);
	mark(t, t->pc, spilled);
	unspill(t, RAX);
	unspill(t, RCX);
	t->code_kind = CODE_ADDED;
}

const uint8_t *translate(uint64_t pc, bool indirect)
{
	indirect = indirect && !cache_has_checked_entry(pc);
	const uint8_t *code = cache_find(pc);
	if (code && !indirect)
		return code;
	struct region *region = region_at(pc);
	if (!region || !region->executable)
		return NULL;

	struct translation t;
	translation_begin(&t, pc);
	uint8_t *start = t.code;
	if (indirect)
		emit_checked_entry(&t);
	if (cache_find(pc))
		translate_jump_away(&t);
	else if (region->changing)
		changing_emit_door(&t);
	else
		translate_superblock(&t, region_use_fixed(region));
	translation_end(&t);
	if (indirect)
		cache_add_checked_entry(pc, start);
	return cache_find(pc);
}

const uint8_t *translate_step(uint64_t pc)
{
	struct region *region = region_at(pc);
	struct unit_bytes unit;
	if (!region || !region->executable || (region->changing && !changing_read(pc, &unit)))
		return NULL;
	const uint8_t *bytes =
		region->changing ? unit.lines + pc % CODE_LINE_BYTES : (const uint8_t *)pc;
	size_t size = region->changing ? unit.size : region_use_fixed(region).end - pc;

	struct translation t;
	translation_begin(&t, pc);
	t.is_step = true;
	uint8_t *start = t.code;
	if (translate_instruction(&t, bytes, size) != SEQUEL_NONE)
		translate_jump_away(&t);
	translation_end(&t);
	return start;
}
