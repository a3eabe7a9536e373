// The block graph: the traced code, decoded once and lazily.
//
// A block is a run of instructions of one function that needs no trace before its last one. Blocks
// of a file are addressed by file offset, so every process that maps the file shares them; a place
// adds the bias of one mapping. Changing code has blocks for each address space: see changing.h.
//
// Several decoders can share a graph under one lock, each in a lane of its own. Only their fast
// walks run without the lock, and nothing that those read changes until they have all ended.
#pragma once

#include "flow/space.h"
#include "flow/targets.h"
#include "x86/insn.h"

/** How a block ends, beyond the classes of branches. X86_PLAIN means that it just stops. */
#define BLOCK_NO_CODE 0xff
#define BLOCK_WRITES_CR3 0xfe

/** What a fast walk may do with a block. */
enum shortcut {
	SHORTCUT_CONDITIONAL, // next[outcome]
	SHORTCUT_CALL,	      // next[1] is the callee and next[0] where it returns to
	SHORTCUT_RETURN,
	SHORTCUT_INDIRECT_JUMP,
	SHORTCUT_INDIRECT_CALL, // next[0] as for a call
	SHORTCUT_GOTO,		// next[1], in the same function
	SHORTCUT_TAIL_JUMP,	// next[1], in another
	SHORTCUT_NONE,
	SHORTCUT_WATCHED, // added to one of the others
};

enum block_flag {
	BLOCK_ENTRY = 1, // it starts its function
	BLOCK_STUB = 2,	 // its function is a stub
	BLOCK_CHANGING = 4,
	BLOCK_SWITCH = 8, // it is where the kernel switches to the next thread
};

/** What a branch is, and how one execution of it went. The first twelve are in perf's order. */
enum branch_flag {
	BRANCH = 1,
	BRANCH_CALL = 1 << 1,
	BRANCH_RETURN = 1 << 2,
	BRANCH_CONDITIONAL = 1 << 3,
	BRANCH_SYSTEM = 1 << 4, // a system call, or the return from one
	BRANCH_ASYNCHRONOUS = 1 << 5,
	BRANCH_INTERRUPT = 1 << 6,
	BRANCH_ABORT = 1 << 7,
	BRANCH_TRACE_BEGIN = 1 << 8,
	BRANCH_TRACE_END = 1 << 9,
	BRANCH_IN_TRANSACTION = 1 << 10,
	BRANCH_VM_ENTRY = 1 << 11,
	BRANCH_INDIRECT = 1 << 12,
	BRANCH_NOT_TAKEN = 1 << 13,
	BRANCH_PREDICTED = 1 << 14,
	BRANCH_MISPREDICTED = 1 << 15, // with neither, the prediction is unknown
};

/** The part of a block that a fast walk reads. Links that are not known, or not safe, are NULL. */
struct block {
	struct block *next[2];
	uint32_t index;
	uint32_t function;
	uint32_t end; // the low half of detail.end
	uint16_t instructions;
	uint8_t shortcut;
	uint8_t flags;
};

/** The rest of a block. Changing code counts from its changing_bias(), as a file does from its
 * start. */
struct block_detail {
	struct block *block;
	const uint8_t *bytes; // of the first instruction
	uint64_t start;
	uint64_t end;	      // after the last instruction
	int32_t displacement; // from there to the target of a direct branch
	int32_t from_entry;   // how far `start` is from its function's entry
	uint32_t size;	      // of the bytes that may be read
	uint32_t module;
	uint32_t watch_site; // if the first instruction is watched
	uint32_t callee;     // the function whose calls its second counter holds, if it is no
			     // conditional
	uint32_t links;	     // as `older` in a link, for the newest one
	uint8_t class;	     // of the last instruction: an enum x86_class, or a BLOCK_ class
	uint8_t mode;	     // enum x86_mode
	uint8_t last_length; // of the last instruction
	uint16_t branch;     // its flags, or 0 if it is none
};

/** An indirect call or jump from one block to another. */
struct link {
	uint32_t from, to;
	uint32_t older; // one more than the index of the last one before it from that block, or 0
	bool is_near;	// the target is at the same bias, in the same file
	bool is_noted;	// see changing_note_link()
	uint16_t page_offset; // of the target
};

/** A thread's view of its process's code. */
struct view {
	const struct space *space;
	uint64_t time_ns;
	uint64_t layout;
	struct changing_code *changing; // the space's, or NULL if it has had none
	enum x86_mode mode;
	struct mapping recent[2]; // found in this layout
};

struct graph {
	struct modules *modules;
	bool single_instructions; // one to a block, for the reference path
	bool ends_at_branches;	  // no block goes on past one
	bool times_are_rough;	  // code may run before the time that its mapping has
	bool failed;		  // memory ran out

	struct arena blocks;
	struct arena saved_code;
	VECTOR(struct block_detail) details; // by index; the first is the block of missing code
	struct map by_start;		     // see block_key()
	struct map changing;   // a struct changing_code for each space that has run some
	struct map watched;    // see block_key(); to the number of a watch site
	struct map mismatches; // how often the packets did not fit each block, by its index

	VECTOR(struct link) links;
	struct map link_indexes;

	VECTOR(struct targets *) lanes;
	struct targets *targets; // those of the lane at hand
	_Atomic unsigned walks;	 // that run without the lock
};

/** Stands for a module in block_key() to mean an address in any changing code. */
#define ANY_CHANGING_CODE 0xffffffu

static inline uint64_t block_key(uint32_t module, uint64_t offset)
{
	return module == ANY_CHANGING_CODE ? ~offset : (uint64_t)module << 40 ^ offset;
}

struct graph *graph_new(struct modules *modules, bool single_instructions);
void graph_free(struct graph *graph);

static inline const struct block_detail *block_detail(const struct graph *graph,
						      const struct block *block)
{
	return &graph->details.items[block->index];
}

static inline enum shortcut block_shortcut(const struct block *block)
{
	return block->shortcut % SHORTCUT_WATCHED;
}

static inline bool starts_function(const struct block *block)
{
	return (block->flags & (BLOCK_ENTRY | BLOCK_STUB)) == BLOCK_ENTRY;
}

/** Only such a `next` has another bias: a direct call or jump out of changing code. */
static inline bool leads_to_file(const struct block *from, const struct block *to)
{
	return from->flags & ~to->flags & BLOCK_CHANGING;
}

/** Returns the bias of next[1] of a block that has @bias, and that link. */
static inline uint64_t bias_of_target(const struct graph *graph, const struct block *from,
				      uint64_t bias)
{
	if (likely(!leads_to_file(from, from->next[1])))
		return bias;
	const struct block_detail *detail = block_detail(graph, from);
	return bias + detail->end + (uint64_t)(int64_t)detail->displacement -
	       block_detail(graph, from->next[1])->start;
}

static inline bool block_is_watched(const struct block *block)
{
	return block->shortcut >= SHORTCUT_WATCHED;
}

/** Makes @lane the one at hand. */
void graph_use_lane(struct graph *graph, unsigned lane);

/** Waits for the walks that run without the lock. No more begin while the caller has that. */
void graph_await_walks(const struct graph *graph);

/** Moves @view to @time_ns, and makes the graph's caches fit it. Returns true if the layout
 * changed. */
bool graph_enter_view(struct graph *graph, struct view *view, uint64_t time_ns);

/** Returns the place at @vaddr. Where there is no code, its block says so. */
struct place graph_find(struct graph *graph, struct view *view, uint64_t vaddr);

/** An address, with what is known of it even without the code. */
struct code_point {
	uint64_t vaddr;
	uint64_t module_vaddr; // as the function's module numbers it
	uint32_t function;
};

struct code_point graph_locate(struct graph *graph, struct view *view, uint64_t vaddr);

uint64_t graph_jit_naming(struct graph *graph, struct view *view, uint64_t vaddr);

/** Returns a number that is the same only where graph_locate() gives the same for @vaddr. */
static inline uint64_t graph_naming(struct graph *graph, struct view *view, uint64_t vaddr)
{
	return graph->modules->jit_tables.count ? graph_jit_naming(graph, view, vaddr)
						: view->layout;
}

/** As graph_find(), for a target of the indirect branch that ends @from; also stores its @link. */
struct place graph_find_target(struct graph *graph, struct view *view, struct place from,
			       uint64_t vaddr, uint32_t *link);

/** Lets a fast walk go from @from to @to, by next[@way], if that is safe. */
void graph_connect(struct graph *graph, struct view *view, struct place from, unsigned way,
		   struct place to);

/** Steps through the instructions of a block. */
struct block_cursor {
	const struct block_detail *detail;
	uint64_t offset; // as detail.start is
};

static inline struct block_cursor block_first(const struct graph *graph, const struct block *block)
{
	const struct block_detail *detail = block_detail(graph, block);
	return (struct block_cursor){ detail, detail->start };
}

/** Returns how far the cursor is from its function's entry. */
static inline int32_t block_cursor_distance(const struct block_cursor *cursor)
{
	return (int32_t)(cursor->offset - cursor->detail->start) + cursor->detail->from_entry;
}

/** Returns the bytes at the cursor, and stores how many may be read. */
static inline const uint8_t *block_cursor_bytes(const struct block_cursor *cursor, size_t *size)
{
	int64_t at = (int64_t)(cursor->offset - cursor->detail->start);
	*size = (size_t)(cursor->detail->size - at);
	return cursor->detail->bytes + at;
}

/** Returns the instruction at the cursor, and moves on to the next one. */
struct x86_insn block_advance(struct block_cursor *cursor);

/** Returns how many instructions of @place come before the one at @vaddr, or -1 for none there. */
int place_count_before(const struct graph *graph, struct place place, uint64_t vaddr);
