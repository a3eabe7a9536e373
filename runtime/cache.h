// The code cache: memory for translations, and the tables that find them. All callers hold the lock
// unless noted.
#pragma once

#include "marks.h"
#include "table.h"
#include "thread.h"

enum exit_kind {
	EXIT_BRANCH,   // to pc, which had no translation; `detail` is the offset of the branch
	EXIT_CALL,     // likewise, to its call entry
	EXIT_SEALED,   // likewise, within a sealed page
	EXIT_REFRESH,  // the code at pc is new or may have changed; `detail` is as above
	EXIT_WAYPOINT, // `detail` is the offset of the code that follows
	EXIT_POPF, // likewise, for an instruction that may set what the runtime cannot live with
	EXIT_WRPKRU,
	EXIT_PROBED_RETURN, // likewise, for a return that may end a call of probes.h
	// The dispatcher runs the instruction at pc for each of the rest.
	EXIT_RETURN,	     // it does not match the held call; `detail` is the bytes of arguments
	EXIT_JUMP,	     // it may leave the frame of the held call
	EXIT_SYSCALL,	     // `detail` is the instruction's length
	EXIT_TRAP,	     // likewise
	EXIT_LEGACY_SYSCALL, // likewise
	EXIT_FAR_RETURN,     // `detail` is true for an iret
	EXIT_TRANSACTION,    // `detail` is how far from its end the fallback is
	EXIT_CPUID,	     // `detail` is the instruction's length
	EXIT_XGETBV,	     // likewise
	EXIT_FETCH,   // the instruction runs into memory that is not executable, `detail` bytes on
	EXIT_REFUSED, // `detail` is an enum refusal
	EXIT_GUARD,   // of a tracepoint; `detail` is how far it would jump
	EXIT_EVENT,   // `detail` is its id
	EXIT_POINT,   // likewise, and its number of words is added to the kind
};

/** The way from translated code to the dispatcher. */
struct exit_stub {
	uint8_t code[20];
	uint32_t detail;
	int64_t pc : 56; // less the zone's bias
	uint64_t kind : 8;
};

/** A part of the cache that is near some of the program's code, to keep its operands in reach. */
struct zone {
	uint8_t *start;
	size_t size;
	uint32_t id;		 // in the numbers of its exits
	uint64_t bias;		 // the addresses in its marks and stubs count from here
	uint8_t *code;		 // the next free byte
	struct exit_stub *stubs; // they follow the code
	struct mark *marks;
	uint32_t stub_count, stub_capacity, mark_count, mark_capacity;

	// The rest is for an extract: see extract.h.
	struct span serves, mapping;
	struct table entries;	 // as the cache's own, but less `bias`, to one more than an offset
	bool is_tied;		 // some of its code holds an address of the program
	const void **chain_next; // where the next checked entry finds the one after it
};

/** Makes a key for the tables of the entry that a held call goes to: see calls.h. */
#define CALL_ENTRY(pc) ((pc) ^ 1ul << 60)
#define KEY_CHECKED (1ul << 61) // marks that of a checked entry; see lookup.h

/** HLT. No instruction in the cache starts so, but one that may no longer run: see seals.h. */
#define DEAD_CODE 0xf4

#define CODE_BYTES_PER_MARK 16 // about, for the sizes of a zone's parts

/** The most that one translation may use of a zone. */
#define MAX_TRANSLATION_BYTES (32ul << 10)
#define MAX_TRANSLATION_MARKS 2048
#define MAX_TRANSLATION_STUBS 320

/** Changes whenever code does. A thread logs the time before it runs code of a later epoch. */
extern _Atomic uint32_t cache_epoch __attribute__((visibility("hidden")));

/** Changes whenever the cache is emptied. */
extern uint32_t cache_generation __attribute__((visibility("hidden")));

void cache_init(uint64_t program_vaddr, size_t zone_bytes);

/** Returns the zone for code at @pc, with room for one translation. It may empty the cache. */
struct zone *cache_zone_for(uint64_t pc);

bool cache_has_room(const struct zone *zone);

/** Tells whether branches reach from all of a range to the zone that code at @pc would go to. */
bool cache_reaches(uint64_t start, uint64_t size, uint64_t pc);

/** Adds an extract, which lasts until the cache is emptied. */
const struct zone *cache_add_zone(struct zone zone);

/** Empties the cache, and has all translations from now on go to @zone. */
struct zone *cache_restart_with(struct zone zone);

/** Returns the code for @key, which is an address of the program or made from one; or null. */
uint8_t *cache_find(uint64_t key);
void cache_add(uint64_t key, uint8_t *code);

/** A forked child starts a table of its own, as each entry in the parent's would copy a page. */
void cache_inherit(void);

struct exit_stub *cache_new_stub(struct zone *zone, enum exit_kind kind, uint64_t pc,
				 uint32_t detail);

/** Returns the stub that thread.exit names. Needs no lock, but thread.in_cache. */
const struct exit_stub *cache_stub(uint32_t exit);

/** Returns the address in the program that @stub is for. */
uint64_t cache_stub_pc(const struct exit_stub *stub);

/** Returns the zone that @address is in, or null. Needs no lock, but thread.in_cache. */
struct zone *cache_zone_at(uint64_t address);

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

/** Gives up the extracts if one of them is in @span. */
void cache_give_way(struct span span);
