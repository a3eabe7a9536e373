// A test of one field of an event, such as `fd >= 3` or `path ~ "*.log"`.
#pragma once

#include "event/payload.h"

enum relation {
	RELATION_EQUAL,
	RELATION_UNEQUAL,
	RELATION_AT_MOST,
	RELATION_AT_LEAST,
	RELATION_LESS,
	RELATION_GREATER,
	RELATION_MATCHES,
	RELATION_SHARES_BITS,
};

struct condition {
	const char *field;
	enum relation relation;
	const char *text; // of the value
	bool is_number, is_integer;
	long double number; // which holds every integer of 64 bits, signed or not
};

/** Reads FIELD OPERATOR VALUE. The strings go to @arena. */
int condition_parse(struct condition *condition, const char *text, struct arena *arena,
		    struct ptsight_error *error);

/** Tells whether @condition can be asked of @field, or what is wrong. */
int condition_check(const struct condition *condition, const struct event_field *field,
		    struct ptsight_error *error);

/** An array passes if any item does. */
bool condition_holds(const struct condition *condition, const struct event_field *declared,
		     const struct field_value *value);
