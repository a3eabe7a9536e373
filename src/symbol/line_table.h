// The line table of one unit, from its line number program (DWARF 5, section 6.2).
//
// libdw sorts the rows of all sequences into one list. Those of code that the linker dropped start
// near address 0 and run on over live code, and cannot be told apart afterwards; nor does libdw
// keep the checksums of files. So the program is run here, and libdw only names the files.
#pragma once

#include "base/cursor.h"
#include "base/vector.h"

#define MD5_BYTES 16

struct table_row {
	uint64_t vaddr;
	uint32_t file, line;
	bool is_statement;
	bool ends_prologue;
	bool is_end; // of a sequence: it only tells where the row before it ends
};

struct line_table {
	VECTOR(struct table_row) rows;	   // by address; the last is an end
	VECTOR(const uint8_t *) checksums; // the MD5 of each file, or NULL; it may be shorter
};

/**
 * Reads the table at the start of @section, which must outlast it, with only the sequences whose
 * first address @is_live. Damage ends the table there. Returns false without memory.
 */
bool line_table_read(struct line_table *table, struct cursor section,
		     bool (*is_live)(const void *context, uint64_t vaddr), const void *context);

/** Returns the last row that holds @vaddr, or NULL. */
const struct table_row *line_table_find(const struct line_table *table, uint64_t vaddr);

void line_table_fini(struct line_table *table);
