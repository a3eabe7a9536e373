// The source files of an export: each has one number and one whole path, however DWARF spells it.
#pragma once

#include "base/warning_sink.h"
#include "symbol/lines.h"
#include "symbol/module.h"

/** All zeros is unknown. */
struct position {
	uint32_t file, line;
};

struct sources {
	const struct modules *modules;
	const struct warning_sink *doubts; // is told of each file that may have changed; or NULL
	VECTOR(char *) paths;		   // by number, less one
	struct map by_spelling, by_path;
	bool failed; // memory ran out
};

struct position sources_add(struct sources *sources, const struct source_place *place);

/** Returns the innermost line at @vaddr of @module, which may be NULL. */
struct position sources_locate(struct sources *sources, struct module *module, uint64_t vaddr);

/** Returns the line that names the function at @vaddr, or else its first one. */
struct position sources_declaration(struct sources *sources, struct module *module, uint64_t vaddr);

static inline const char *sources_path(const struct sources *sources, uint32_t file)
{
	return file ? sources->paths.items[file - 1] : NULL;
}

void auto_sources(struct sources *sources);
