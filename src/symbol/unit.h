// DWARF's units, for the files that answer the queries of lines.h.
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "base/map.h"
#include "symbol/line_table.h"
#include "symbol/lines.h"

#define MAX_NESTING 256

/** Addresses and the entry that describes them. */
struct scope {
	uint64_t start, end;
	Dwarf_Die die;
};

struct scopes {
	VECTOR(struct scope) all; // by address
};

/** What has been read of one unit. */
struct unit {
	struct lines *lines;
	Dwarf_Die die;
	const char *folder;
	Dwarf_Files *files; // or NULL
	struct line_table table;
	struct scopes functions;
	bool has_functions;
};

struct lines {
	Dwarf *dwarf, *supplement;
	struct split_finder finder;
	Elf_Data *strings, *raw_strings; // libdw's .debug_str
	void *own_strings;		 // its bytes, while libdw has a copy; or NULL
	struct cursor line_section;
	uint64_t built_ns;
	const char *problem;
	// libdw finds units only through .debug_aranges, which Clang leaves out.
	struct scopes units;
	VECTOR(Dwarf_Die) distinct_units; // each once, though it may have many ranges
	struct map read_units; // those that were asked about, by the address of the entry
};

/** Returns the unit of @die, with its line table, or NULL without memory. */
struct unit *unit_read(struct lines *lines, Dwarf_Die *die);

/** Likewise the one whose code holds @vaddr, if there is one. */
struct unit *unit_at(struct lines *lines, uint64_t vaddr);

/** Returns the entry that has the unit's functions below it, which may be in another file. */
Dwarf_Die unit_find_entries(struct unit *unit);

/** Returns the unit's functions that have code. */
const struct scopes *unit_functions(struct unit *unit);

/** Returns the one of those that holds @vaddr, or NULL. */
struct scope *unit_function_at(struct unit *unit, uint64_t vaddr);

/** Its `file` is NULL if the unit has none of that number. */
struct source_place unit_place(struct unit *unit, uint64_t file, unsigned line);

/** Returns an attribute of @die, or of the entry that it is an instance or definition of. */
Dwarf_Attribute *die_attribute(Dwarf_Die *die, unsigned name, Dwarf_Attribute *attribute);

/** Returns a function's name, mangled where DWARF has that form, or NULL. */
const char *die_name(Dwarf_Die *die);
