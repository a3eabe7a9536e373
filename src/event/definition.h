// What the events of one id mean: a definition's text, parsed. docs/format.md has its grammar.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"

#define MAX_FIELDS 256
#define NO_OFFSET UINT32_MAX
#define RETURN_SUFFIX ":return" // of the name of an EVENT_RETURN

enum event_kind {
	EVENT_POINT,
	EVENT_BEGIN,
	EVENT_END,
	EVENT_FULL,   // from here on, the fields have names
	EVENT_CALL,   // of a function, with its arguments
	EVENT_RETURN, // its payload ends with the time of the call, which is no field
	EVENT_SYSCALL,
	EVENT_KINDS,
};

enum item_type {
	ITEM_SIGNED,
	ITEM_UNSIGNED,
	ITEM_HEX,
	ITEM_FLOAT,
	ITEM_CHARACTER,
	ITEM_NULL, // only of field_as_in()
};

/** How a payload tells the number of a field's items. */
enum field_shape {
	SHAPE_SCALAR,
	SHAPE_TERMINATED, // by a NUL
	SHAPE_FIXED,	  // `count`
	SHAPE_COUNTED,
	SHAPE_LOCATED, // by an offset and a size
};

struct event_field {
	const char *name; // arg0, arg1 and so on where the text has none; NAME#INDEX if repeated
	const char *type; // as the text spells it
	enum item_type item;
	enum field_shape shape;
	uint32_t item_bytes, count;
	uint32_t offset; // or NO_OFFSET: it follows the last field
	bool varies;	 // an enum field_form comes first
	bool is_string;	 // as text it is the program's own, rather than the name of a number
};

struct definition {
	uint32_t id;
	uint32_t index;	     // among those of its trace
	uint32_t name_index; // the same for all of its trace that have its name
	const char *text;    // all of it
	const char *rival;   // another text with the same id, or NULL
	const char *flaw;    // why the text cannot be parsed, or NULL; then what follows is not set

	enum event_kind kind;
	const char *name, *place;
	struct event_field *fields;
	uint32_t field_count;
	bool has_gaps; // a payload may hold more than its fields
};

/** Tells whether an event with the id of @definition, which may be NULL, can be decoded by it. */
static inline bool definition_is_usable(const struct definition *definition)
{
	return definition && !definition->flaw && !definition->rival;
}

/** Returns what @size bytes of @text define, in @arena, or NULL without memory. */
struct definition *definition_parse(struct arena *arena, const char *text, size_t size);

const char *event_kind_name(enum event_kind kind);
