// The code cache: memory for translations, the tables that find them, and the marks from which the
// program's state can be recovered at any address in it. All callers hold the lock unless noted.
#pragma once

#include "thread.h"

/** What is unusual about the state at a mark. The low eight bits are registers spilled to `regs`.
 */
enum mark_state {
	MARK_LINEAR = 1 << 8,	      // a run of verbatim copies: pc advances with the address
	MARK_BORROWED = 1 << 9,	      // LOG_REGISTER is the program's; the cursor is in thread.log
	MARK_SP_IN_LOG = 1 << 10,     // RSP has moved; the unfinished log entry has its old value
	MARK_PC_IN_RAX = 1 << 11,     // an indirect branch is done, and looks for its target
	MARK_FLAGS_IN_AX = 1 << 12,   // see emit_flags_to_ax()
	MARK_BRANCH = 1 << 13,	      // from LOG_BIT_CODE_BYTES on, one byte too many is logged
	MARK_NOT_TAKEN = 1 << 14,     // the last byte of the log is yet to become LOG_NOT_TAKEN
	MARK_PAST_WAYPOINT = 1 << 15, // the waypoint at pc has been acted on
};

#define MARK_SPILLED(reg) (1u << (reg))

/** The length of the code that logs a conditional branch. */
#define LOG_BIT_CODE_BYTES 8

/** From `offset` up to the next mark, the program stands before the instruction at `pc`. */
struct __attribute__((packed)) mark {
	uint32_t offset : 29; // enough for the largest zone
	uint32_t code : 3;    // enum sampled_code
	uint64_t pc : 48;
	uint64_t state : 16;
};

enum exit_kind {
	EXIT_BRANCH,   // to pc, which had no translation; `detail` is the offset of the branch
	EXIT_REFRESH,  // the code at pc is new or may have changed; `detail` is as above
	EXIT_WAYPOINT, // `detail` is the offset of the code that follows
	EXIT_SYSCALL,  // `detail` is the instruction's length
	EXIT_TRAP,     // likewise
	EXIT_FETCH,    // the instruction runs into memory that is not executable, `detail` bytes on
	EXIT_REFUSED,  // `detail` is an enum refusal
	EXIT_GUARD,    // of a tracepoint; `detail` is how far it would jump
	EXIT_EVENT,    // `detail` is its id
	EXIT_POINT,    // likewise, and its number of words is added to the kind
};

/** The way from translated code to the dispatcher. */
struct exit_stub {
	uint8_t code[20];
	uint32_t detail;
	int64_t pc : 56;
	uint64_t kind : 8;
};

/** A part of the cache that is near some of the program's code, to keep its operands in reach. */
struct zone {
	uint8_t *start;
	uint8_t *code; // the next free byte
	struct exit_stub *stubs;
	uint32_t stub_count;
	struct mark *marks;
	uint32_t mark_count;
};

/** The most that one translation may use of a zone. */
#define MAX_TRANSLATION_BYTES (32ul << 10)
#define MAX_TRANSLATION_MARKS 2048
#define MAX_TRANSLATION_STUBS 256

/** Changes whenever code does. A thread logs the time before it runs code of a later epoch. */
extern _Atomic uint32_t cache_epoch __attribute__((visibility("hidden")));

/** Changes whenever the cache is emptied. */
extern uint32_t cache_generation __attribute__((visibility("hidden")));

/** Heads of the chains of checked entries, by the low 16 bits of the program's address. */
extern const void **cache_lookup __attribute__((visibility("hidden")));

void cache_init(uint64_t program_vaddr, size_t zone_bytes);

/** Returns the zone for code at @pc, with room for one translation. It may empty the cache. */
struct zone *cache_zone_for(uint64_t pc);

/** Returns the translation of @pc, or null. */
uint8_t *cache_find(uint64_t pc);
void cache_add(uint64_t pc, uint8_t *code);

/** Tells whether @pc is in the chains of `cache_lookup`. */
bool cache_has_checked_entry(uint64_t pc);
void cache_add_checked_entry(uint64_t pc, uint8_t *code);

struct exit_stub *cache_new_stub(struct zone *zone, enum exit_kind kind, uint64_t pc,
				 uint32_t detail);

/** Returns the stub that thread.exit names. Needs no lock, but thread.in_cache. */
const struct exit_stub *cache_stub(uint32_t exit);

/** Returns the displacement of the branch that leads to @stub; for a waypoint, what follows. */
uint8_t *cache_stub_branch(const struct exit_stub *stub);

/** Points the branch that leads to @stub at @code. */
void cache_link(const struct exit_stub *stub, const uint8_t *code);

/** Brings every other thread out of the cache, and keeps it out until cache_resume_threads(). */
void cache_stop_threads(void);

/** Starts a new epoch, with an empty cache if @flush. */
void cache_resume_threads(bool flush);

/** Tells whether threads may enter. Needs no lock. */
bool cache_is_open(void);

/** Tells whether the range holds any of the cache. Needs no lock. */
bool cache_overlaps(uint64_t start, uint64_t size);

/**
 * Puts the program's state at @context, an address in the cache, in @thread, and returns the state
 * of the mark there. Needs no lock.
 */
unsigned cache_recover(struct thread *thread, const struct sigcontext *context);

/** Where in its flow a thread is that runs in the cache. */
struct cache_place {
	uint64_t pc;
	const uint8_t *cursor; // of the log, up to the instruction at pc
	uint8_t code;	       // enum sampled_code
};

/** As cache_recover(), but only looks. Returns false outside the cache. Needs no lock. */
bool cache_locate(const struct thread *thread, const struct sigcontext *context,
		  struct cache_place *place);
