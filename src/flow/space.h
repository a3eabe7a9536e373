// The code in one process's memory over time. Nothing is ever taken out: threads are decoded one
// after another, each at a time of its own, and each sees what was there at that time.
#pragma once

#include "base/changes.h"
#include "flow/mappings.h"
#include "symbol/jit.h"

struct space {
	const struct space *parent; // what it was forked from
	uint64_t fork_time_ns;
	uint32_t pid;
	uint64_t start_ns; // of its program; names from before are an earlier one's
	uint64_t *stamps;  // the counter from which all layouts and code stamps come

	struct mappings mappings;
	uint64_t first_layout;

	struct map lines;
	struct arena line_bytes;
	struct changes changes; // that can make a block of changing code wrong
	uint64_t code_time_ns;	// of the newest line
	uint64_t code_stamp;
};

/** Starts a space that is empty, or a copy of @parent at @fork_time_ns. */
void space_init(struct space *space, uint64_t *stamps, const struct space *parent,
		uint64_t fork_time_ns);
void space_fini(struct space *space);

/** These return false without memory. */
bool space_map(struct space *space, struct mapping mapping);
bool space_add_line(struct space *space, uint64_t vaddr, uint64_t time_ns, const uint8_t *bytes);

/**
 * Finds what is at @vaddr at @time_ns, cut down to the part that no later mapping covers. If
 * nothing is, and @or_next, it finds what will be mapped there next.
 */
bool space_find(const struct space *space, uint64_t vaddr, uint64_t time_ns, bool or_next,
		struct mapping *found);

/**
 * Returns the module whose data is at @vaddr at @time_ns and stores the address that it gives that
 * place, or returns NULL. Only code is mapped here, so the rest is found from that.
 */
struct module *space_find_data(const struct space *space, uint64_t vaddr, uint64_t time_ns,
			       uint64_t *module_vaddr);

/**
 * Returns the line at the aligned @vaddr as it was at @time_ns, or NULL. No code runs before it is
 * reported, so a line counts as having always been as it first was.
 */
const uint8_t *space_line(const struct space *space, uint64_t vaddr, uint64_t time_ns);

/**
 * Returns what the generated code of @query is called at @time_ns, or NULL. Code that has had no
 * name yet takes its next one, since a JIT may tell of code long after that has run.
 */
const struct jit_name *space_find_name(const struct space *space, const struct modules *modules,
				       uint64_t time_ns, struct jit_query *query);

/** Returns a number that is the same only where the space and its mappings are. */
uint64_t space_layout(const struct space *space, uint64_t time_ns);

/** Returns a number that is the same only where the lines and the names are too. */
uint64_t space_code_stamp(const struct space *space, const struct modules *modules,
			  uint64_t time_ns);
