// A function's parameters and result, and where their values are, from DWARF.
#pragma once

#include "symbol/lines.h"
#include "x86/location.h"

#define MAX_PARAMETERS 16

enum value_kind {
	VALUE_OTHER, // such as a structure
	VALUE_SIGNED,
	VALUE_UNSIGNED,
	VALUE_FLOAT,
	VALUE_POINTER,
	VALUE_STRING,		// a char *
	VALUE_SLICE,		// &str, std::string_view or Go's string: a pointer and a length
	VALUE_STRING_REFERENCE, // to libstdc++'s std::string, which starts with those two
};

struct enumerator {
	uint64_t value;
	const char *name;
};

/** The names last as long as the `lines`. */
struct parameter {
	const char *name; // or NULL
	enum value_kind kind;
	unsigned size;
	struct location value, length; // the second is only a VALUE_SLICE's
	VECTOR(struct enumerator) enumerators;
};

struct parameters {
	uint64_t vaddr; // at which their locations hold: the entry, or the end of the prologue
	unsigned count;
	struct parameter all[MAX_PARAMETERS];
	bool has_result;
	struct parameter result; // as the function returns
	bool is_also_inlined;
};

/**
 * Returns 1, or 0 if DWARF does not describe the function at @entry, or -1 without memory. Every
 * call gets as far as @first_jump.
 */
int parameters_find(struct lines *lines, uint64_t entry, uint64_t first_jump,
		    struct parameters *found);

/** Stores what the calling convention tells without DWARF: six integers, and one as the result. */
void parameters_assume(uint64_t entry, struct parameters *found);

void parameters_fini(struct parameters *parameters);
