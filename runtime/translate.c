// Translation of code that cannot change: superblocks along the fall-through path, which follow
// direct jumps, go on after held calls, and end where they meet code that is already translated.
#include "translation.h"

#include "changing.h"
#include "extract.h"
#include "lookup.h"
#include "regions.h"

void translation_begin(struct translation *t, uint64_t pc)
{
	t->zone = cache_zone_for(pc);
	t->code = t->zone->code;
	t->pc = pc;
	t->borrowed = t->is_step = t->follows_push = t->is_stub = false;
	t->code_kind = CODE_ADDED;
	t->waypoint = t->tag = 0;
	t->sealed = (struct span){ 0 };
	t->branch_count = t->call_count = 0;
}

static uint64_t key_of(const struct translation *t, uint64_t pc)
{
	return pc >= t->sealed.start && pc < t->sealed.end ? pc ^ t->tag : pc;
}

void translation_end(struct translation *t)
{
	finish_indirect_calls(t);
	for (unsigned i = 0; i < t->branch_count; i++) {
		uint8_t *displacement = t->branches[i].displacement;
		uint64_t target = t->branches[i].target;
		enum exit_kind kind = t->branches[i].kind;
		uint64_t key = kind == EXIT_CALL ? CALL_ENTRY(target) : key_of(t, target);
		kind = kind == EXIT_BRANCH && key != target ? EXIT_SEALED : kind;
		const void *code = t->is_step ? NULL : cache_find(key);
		if (!code || !branch_reaches(displacement, code))
			code = cache_new_stub(t->zone, kind, target,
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
			if (landings->places[k].pc == target && !cache_find(key_of(t, target)))
				cache_add(key_of(t, target), landings->places[k].code);
	}
}

void translate_superblock(struct translation *t, struct span fixed)
{
	struct landings landings;
	landings.count = 0;
	enum sequel sequel = SEQUEL_JOIN;
	for (unsigned count = 0; sequel != SEQUEL_NONE; count++) {
		if (count == MAX_TRANSLATION_INSNS || t->pc < fixed.start || t->pc >= fixed.end ||
		    (sequel == SEQUEL_JOIN && cache_find(key_of(t, t->pc)))) {
			translate_jump_away(t);
			break;
		}
		if (sequel == SEQUEL_JOIN) {
			cache_add(key_of(t, t->pc), t->code);
		} else if (!t->borrowed) {
			landings.places[landings.count].pc = t->pc;
			landings.places[landings.count++].code = t->code;
		}
		sequel = translate_instruction(t, (const uint8_t *)t->pc,
					       t->tag ? X86_MAX_LENGTH : fixed.end - t->pc);
	}
	add_local_targets(t, &landings);
}

/** Tells whether the code at @pc is a PLT entry's: an indirect jump, perhaps after an ENDBR64. */
static bool is_stub(uint64_t pc, struct span fixed)
{
	const uint32_t endbr64 = 0xfa1e0ff3;
	struct x86_insn insn;
	if (fixed.end - pc > sizeof(endbr64) && load_u32((const uint8_t *)pc) == endbr64)
		pc += sizeof(endbr64);
	return x86_decode((const uint8_t *)pc, fixed.end - pc, &insn) == X86_DECODED &&
	       insn.class == X86_JUMP_INDIRECT;
}

static void translate_stub(struct translation *t, struct span fixed)
{
	t->is_stub = true;
	while (translate_instruction(t, (const uint8_t *)t->pc, fixed.end - t->pc) != SEQUEL_NONE)
		;
}

/** An extract must not depend on what is mapped beside its file. */
static struct span fixed_code_of(const struct translation *t, struct region *region)
{
	return t->zone->serves.end ? t->zone->serves : region_use_fixed(region);
}

static const uint8_t *find_translation(uint64_t pc, enum entry entry)
{
	if (entry != ENTRY_OF_CALL)
		return entry == ENTRY_PLAIN || lookup_has(pc) ? cache_find(pc) : NULL;
	const uint8_t *code = cache_find(CALL_ENTRY(pc));
	return code ? code + CALL_ENTRY_BYTES : NULL;
}

const uint8_t *translate(uint64_t pc, enum entry entry)
{
	if (pc >= USER_ADDRESS_LIMIT) // the cache's keys use the bits above
		return NULL;
	const uint8_t *code = find_translation(pc, entry);
	if (code)
		return code;
	struct region *region = region_at(pc);
	if (!region || !region->executable)
		return NULL;

	extract_note_translation(pc, entry);
	struct translation t;
	translation_begin(&t, pc);
	if (entry == ENTRY_CHECKED && region->changing)
		lookup_make_room(&t);
	uint8_t *start = t.code;
	if (entry == ENTRY_CHECKED) {
		emit_checked_entry(&t);
	} else if (entry == ENTRY_OF_CALL) {
		cache_add(CALL_ENTRY(pc), start);
		emit_call_entry(&t);
	}
	if (entry == ENTRY_OF_CALL && !region->changing && is_stub(pc, fixed_code_of(&t, region)))
		translate_stub(&t, fixed_code_of(&t, region));
	else if (cache_find(pc))
		translate_jump_away(&t);
	else if (region->changing)
		changing_emit_door(&t);
	else
		translate_superblock(&t, fixed_code_of(&t, region));
	translation_end(&t);
	if (entry == ENTRY_CHECKED)
		lookup_add(pc, start);
	return find_translation(pc, entry);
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
