// A table that gives every address of a module to one function.
#pragma once

#include "base/arena.h"
#include "base/text_file.h"
#include "image/image.h"

/** The lower, the better its claim to an address. */
enum symbol_source {
	SOURCE_PLT,
	SOURCE_SIZED,  // a function symbol with a size
	SOURCE_LABEL,  // a symbol without one
	SOURCE_UNWIND, // an entry of .eh_frame
};

struct symbol {
	uint64_t start, end; // as the ELF file numbers its addresses
	const char *name;    // mangled; NULL if it has none
	uint32_t file;	     // tells apart local symbols of different source files
	uint8_t source;	     // enum symbol_source
	uint8_t binding;     // STB_*
	bool is_resolver;    // it names an ifunc, but its code only picks the implementation
};

/** A piece of a function. */
struct range {
	uint64_t start, end;
	const struct symbol *symbol;
};

struct symbols {
	VECTOR(struct symbol) all;   // by address, aliases included
	VECTOR(struct range) ranges; // by address, and disjoint
	struct arena names;
};

/** Adds the functions of @image, with names from @debug too if that is not NULL. */
bool symbols_add_elf(struct symbols *symbols, const struct image *image, const struct image *debug);

/** Adds an unnamed function for each entry of the .eh_frame section. */
bool symbols_add_unwind(struct symbols *symbols, const struct image *image);

bool image_is_go(const struct image *image);

/** Adds the functions in a Go program's own table. */
bool symbols_add_go(struct symbols *symbols, const struct image *image);

/** Reads a hex number, with or without 0x, and the blanks that must follow it. */
bool read_hex_word(const char **at, uint64_t *value);

/** Adds the functions in a copy of /proc/kallsyms. */
bool symbols_add_kallsyms(struct symbols *symbols, struct text_file *file);

/** Makes the ranges from what was added. Like those functions, it returns false without memory. */
bool symbols_finish(struct symbols *symbols);

/** Returns the range that holds @vaddr, or else the hole around it, which has no symbol. */
struct range symbols_find(const struct symbols *symbols, uint64_t vaddr);

/** Returns the length of @name without a suffix that marks a part split off as cold. */
size_t symbol_hot_length(const char *name);

void symbols_fini(struct symbols *symbols);
