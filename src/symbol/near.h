// Matching the names that people type, and suggesting near ones when none matches.
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"
#include "symbol/module.h"

#define MAX_SUGGESTIONS 4
#define MAX_SUGGESTION_BYTES 120

/** As strcspn(), but passes over what is in brackets. */
size_t name_span(const char *name, const char *stops);

/** Tells whether @typed is the demangled @name, be it without parameters or template arguments. */
bool name_matches(const char *name, const char *typed);

/** Tells whether @typed is the function's name in that way, or its symbol. */
bool function_is_named(const struct modules *modules, uint32_t id, const char *typed);

struct near_names {
	const char *wanted;
	size_t count;
	struct {
		size_t distance;
		char name[MAX_SUGGESTION_BYTES];
	} best[MAX_SUGGESTIONS]; // the nearest first
};

void near_consider(struct near_names *near, const char *name);

/** Appends "did you mean ...?" to the message of @error, if any name was near. */
void near_suggest(const struct near_names *near, struct ptsight_error *error);
