// Source lines and inlined frames, from DWARF.
#pragma once

#include "image/image.h"

#define MAX_INLINE_DEPTH 64

struct lines;

/** What tells whether a source file is still the one that was compiled. */
struct source_stamp {
	const uint8_t *md5; // or NULL
	uint64_t built_ns;  // when the binary was written, by the clock of files; 0 if unknown
	struct unit *unit;  // that names the file, or NULL
	uint64_t file;	    // its number there
};

/** One frame at an address. The strings last as long as the `lines`, and are NULL if unknown. */
struct source_frame {
	const char *function; // mangled where DWARF has that form
	const char *file;
	unsigned line;
	const char *folder; // of the compilation
	struct source_stamp stamp;
};

/** A line, in a file whose path may be relative to the folder of the compilation. */
struct source_place {
	const char *folder; // or NULL
	const char *file;
	unsigned line;
	struct source_stamp stamp;
};

static inline struct source_place place_of_frame(const struct source_frame *frame)
{
	return (struct source_place){ frame->folder, frame->file, frame->line, frame->stamp };
}

/** The code of one row of a line table. It is empty where the next row has the same address. */
struct line_row {
	uint64_t start, end;
	struct source_place place;
	bool is_statement; // it starts one, or goes on with the line of a row that does
};

struct addresses {
	VECTOR(uint64_t) vaddrs;
};

struct source_paths {
	VECTOR(struct source_place) all; // without lines
};

/** Names the file that has the entries of a unit. See split_dwarf.h. */
struct split_link {
	uint64_t id;
	const char *name, *folder;
};

struct split_links {
	VECTOR(struct split_link) all;
};

struct modules;
struct module;

struct split_finder {
	struct image *(*find)(const struct modules *modules, struct module *module,
			      const struct split_link *link);
	const struct modules *modules;
	struct module *module;
};

/**
 * Returns the line tables of @image, which are empty if it has no DWARF; NULL without memory. They
 * use no other files than @supplement, which may be NULL, and those of @finder. @built_ns is for
 * their stamps.
 */
struct lines *lines_open(const struct image *image, const struct image *supplement,
			 uint64_t built_ns, struct split_finder finder);

/** Frees @lines, which may be NULL. */
void lines_close(struct lines *lines);

/** Returns why an image that has DWARF cannot be read, or NULL. */
const char *lines_problem(const struct lines *lines);

/** Adds the path of each source file, perhaps more than once. Returns false without memory. */
bool lines_list_files(struct lines *lines, struct source_paths *paths);

/** Adds the link of each split unit, likewise. */
bool lines_list_splits(struct lines *lines, struct split_links *links);

/** Stores the frames at @vaddr, innermost first, and returns how many: 0 if nothing is known. */
size_t lines_frames(struct lines *lines, uint64_t vaddr,
		    struct source_frame frames[MAX_INLINE_DEPTH]);

/** Tells whether there are no line tables. */
bool lines_are_empty(const struct lines *lines);

/** Finds the innermost line at @vaddr, which is far quicker than lines_frames(). */
bool lines_place(struct lines *lines, uint64_t vaddr, struct source_place *place);

/** Finds the line that names the function around @vaddr. */
bool lines_declaration(struct lines *lines, uint64_t vaddr, struct source_place *place);

/** A function's code within another. */
struct inlined_copy {
	const char *name; // mangled where DWARF has that form
	uint64_t entry;
	struct source_place place; // that names the function
};

/** Passes each to @take, and returns false as soon as that does, or without memory. */
bool lines_each_inlined(struct lines *lines,
			bool (*take)(void *context, const struct inlined_copy *copy),
			void *context);

/** Tells whether @text has a function of the file of @stamp on another line than DWARF does. */
bool lines_have_moved(const struct source_stamp *stamp, const char *text);

/** Passes each row that has a line to @take, and returns false as soon as that does. */
bool lines_each_row(struct lines *lines, bool (*take)(void *context, const struct line_row *row),
		    void *context);

/**
 * Adds the first address of @line in each function and inlined copy that has code for it, as a
 * debugger places a breakpoint. @file is a whole path or its end. Returns false without memory.
 */
bool lines_find(struct lines *lines, const char *file, unsigned line, struct addresses *found);
