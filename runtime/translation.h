// A translation under way, and the pieces that it is made of.
//
// Every piece keeps one rule: at each of its instructions, the latest mark says how to get back to
// a state that the program could be in natively. No piece changes the flags, or the program's
// memory beyond what the instruction itself writes.
#pragma once

#include "cache.h"

#define MAX_TRANSLATION_INSNS 128
#define LOOKUP_SPILLS (MARK_SPILLED(RAX) | MARK_SPILLED(RCX))

struct translation {
	struct zone *zone;
	uint8_t *code;
	uint64_t pc;	   // the instruction being translated
	bool borrowed;	   // LOG_REGISTER holds the program's value
	bool is_step;	   // it is of one instruction, and every way out leads to the dispatcher
	uint8_t code_kind; // enum sampled_code, for the marks that follow
	uint64_t waypoint; // pc, once the code has passed a waypoint there; otherwise 0

	// Within a sealed page, code is linked directly, and its keys in the cache have the tag.
	struct span sealed;
	uint64_t tag;
	bool follows_push; // the instruction before is one
	bool is_stub; // it is only entered by a call, and has not moved the stack pointer since

	// Direct branches, to be pointed at their targets at the end.
	unsigned branch_count;
	struct {
		uint8_t *displacement;
		uint64_t target;
		enum exit_kind kind; // EXIT_BRANCH or EXIT_CALL
	} branches[MAX_TRANSLATION_INSNS + 1];

	// Held indirect calls, whose code goes on at the end.
	unsigned call_count;
	struct {
		uint8_t *displacement;
		uint64_t pc;
		bool is_past_waypoint;
	} calls[MAX_TRANSLATION_INSNS];
};

/** What the program may do that the recorder cannot follow. */
enum refusal {
	REFUSE_ENCODING,
	REFUSE_FAR_TRANSFER,
	REFUSE_GS,
	REFUSE_16_BIT_BRANCH,
};

/** What follows a translated instruction. */
enum sequel {
	SEQUEL_NEXT, // the instruction at translation.pc
	SEQUEL_JOIN, // likewise, and other paths are likely to lead there too
	SEQUEL_NONE,
};

/** Marks the code from here on as standing before the instruction at @pc. */
static inline void mark(struct translation *t, uint64_t pc, unsigned state)
{
	struct zone *zone = t->zone;
	state |= (t->borrowed ? MARK_BORROWED : 0) |
		 (t->waypoint && pc == t->waypoint ? MARK_PAST_WAYPOINT : 0);
	struct mark new = { (uint32_t)(t->code - zone->start), t->code_kind, pc - zone->bias,
			    state };
	if (mark_phase(state) == MARK_LINEAR && zone->mark_count) {
		struct mark last = zone->marks[zone->mark_count - 1];
		if (last.state == new.state &&
		    last.pc + (uint64_t)(new.offset - last.offset) == new.pc)
			return;
	}
	zone->marks[zone->mark_count] = new;
	atomic_signal_fence(memory_order_release);
	zone->mark_count++;
}

static inline void spill(struct translation *t, unsigned reg)
{
	emit_store_gs(&t->code, THREAD_REGS + 8 * reg, reg);
}

static inline void unspill(struct translation *t, unsigned reg)
{
	emit_load_gs(&t->code, reg, THREAD_REGS + 8 * reg);
}

/** Puts an address of the program in @reg. */
static inline void load_address(struct translation *t, unsigned reg, uint64_t vaddr)
{
	if (vaddr > UINT32_MAX && rip_reaches(t->code, vaddr)) {
		emit_lea_rip(&t->code, reg, vaddr);
		return;
	}
	emit_move_constant(&t->code, reg, vaddr);
	t->zone->is_tied = true;
}

static inline void advance_log(struct translation *t, size_t bytes)
{
	emit_lea(&t->code, LOG_REGISTER, LOG_REGISTER, (int32_t)bytes);
}

/** Emits a branch on @condition, or a held call, to the translation of @target. */
static inline void branch_to(struct translation *t, unsigned condition, uint64_t target)
{
	t->branches[t->branch_count].displacement = emit_patchable_branch(&t->code, condition);
	t->branches[t->branch_count].kind = condition == X86_AS_CALL ? EXIT_CALL : EXIT_BRANCH;
	t->branches[t->branch_count++].target = target;
}

#define ENTRY_ADDRESS 1
#define ENTRY_SP ((int32_t)offsetof(struct log_entry, sp))
#define ENTRY_EXTRA ((int32_t)offsetof(struct log_entry, extra))

/** Completes an entry whose address is stored. The stack pointer overwrites that one's top byte. */
static inline void finish_entry(struct translation *t, enum log_kind kind)
{
	emit_store(&t->code, LOG_REGISTER, ENTRY_SP, RSP);
	emit_store_u8(&t->code, LOG_REGISTER, 0, (uint8_t)kind);
}

// operands.c

/** Gives LOG_REGISTER to the program, or takes it back, before the instruction at t->pc. */
void borrow_log_register(struct translation *t);
void return_log_register(struct translation *t);

/** Translates an instruction that is no branch. Returns false, with nothing emitted, if it can't.
 */
bool translate_plain(struct translation *t, const uint8_t *bytes, const struct x86_insn *insn);

/** Loads the operand of an indirect branch into RAX. RAX and RCX are spilled. */
void load_branch_operand(struct translation *t, const uint8_t *bytes, const struct x86_insn *insn);

// branches.c

/** Translates a call, a return or an indirect jump, and moves t->pc to where the code goes on. */
enum sequel translate_transfer(struct translation *t, const uint8_t *bytes,
			       const struct x86_insn *insn);

/** Emits the rest of the held indirect calls. */
void finish_indirect_calls(struct translation *t);

/** Emits what a held call to t->pc runs first. Its length is CALL_ENTRY_BYTES. */
void emit_call_entry(struct translation *t);
#define CALL_ENTRY_BYTES 34

/** Emits the link of a lookup chain that goes on to what follows if RAX is t->pc. */
void emit_checked_entry(struct translation *t);

// instruction.c

/** Translates the instruction at t->pc, of which @size bytes are at @bytes, and moves t->pc on. */
enum sequel translate_instruction(struct translation *t, const uint8_t *bytes, size_t size);

/** Ends the path with a jump to the translation of t->pc. */
void translate_jump_away(struct translation *t);

// translate.c

/** Starts a translation of @pc. It may empty the cache. */
void translation_begin(struct translation *t, uint64_t pc);

/** Translates from t->pc on, as far as that pays and the code is within @fixed. */
void translate_superblock(struct translation *t, struct span fixed);

/** Links the branches, and takes the code from the zone. */
void translation_end(struct translation *t);

/** The ways into a translation, beside a jump. */
enum entry {
	ENTRY_PLAIN,
	ENTRY_CHECKED, // by an indirect branch
	ENTRY_OF_CALL, // see CALL_ENTRY()
};

/** Returns the translation of @pc, made now if need be with @entry, or null if it cannot run. */
const uint8_t *translate(uint64_t pc, enum entry entry);

/** Returns a translation of the one instruction at @pc, to be run once, or null as above. */
const uint8_t *translate_step(uint64_t pc);
