// The names that JITs give their code, each from the time at which it was given.
//
// A function is known by its module and its entry. So the Nth name of one address in a process is
// a function of that process's Nth [jit] module, and code without a name belongs to none of those.
#pragma once

#include "base/changes.h"
#include "symbol/module.h"

#define MAX_JIT_NAME_BYTES 4096

struct jit_name {
	uint64_t start, end;
	uint64_t time_ns; // 0 for a name from a file that has no times
	const char *text;
	struct module *module;
};

/** The names of the processes that have had one id. */
struct jit_table;

/** Parses a perf map's line, START SIZE NAME, into @name's range and text; or returns false. */
bool jit_parse_line(const char *line, struct jit_name *name);

/**
 * Adds @name, whose text it copies, for process @pid, and sets its module. Returns 1, 0 if that
 * function is known already, or -ENOMEM.
 */
int jit_add(struct modules *modules, uint32_t pid, struct jit_name *name);

/** Returns the names of @pid, or NULL if there are none. */
static inline const struct jit_table *jit_table_of(const struct modules *modules, uint32_t pid)
{
	return map_get(&modules->jit_tables, pid);
}

/** What is known of the code around an address. */
struct jit_query {
	uint64_t vaddr;
	uint64_t start, end; // within these, every address has the same answer
};

/**
 * Returns the latest name of the query's address that was given from @from_ns to @until_ns, or
 * NULL. It narrows the query's range.
 */
const struct jit_name *jit_find_latest(const struct jit_table *table, struct jit_query *query,
				       uint64_t from_ns, uint64_t until_ns);

/** Likewise the first name after @time_ns, unless two different ones came at that same time. */
const struct jit_name *jit_find_next(const struct jit_table *table, struct jit_query *query,
				     uint64_t time_ns);

/** Returns where and when names were given. @table may be NULL. */
const struct changes *jit_changes(const struct jit_table *table);

/** Returns a number that is the same for two times only if the answers of @table are. */
uint64_t jit_epoch(const struct jit_table *table, uint64_t time_ns);

/**
 * Reads the perf map of @module's process for a trace that may lack its names: from the pack, from
 * under --symfs, or @with_tmp from /tmp if it may be that run's. Always call text_file_fini().
 */
int jit_read_map(const struct modules *modules, struct module *module, bool with_tmp,
		 struct text_file *file, struct ptsight_error *error);

void jit_fini(struct modules *modules);
