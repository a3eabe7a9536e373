// Finding the same function in the JSON profiles of many runs.
#pragma once

#include "base/json.h"
#include "symbol/module.h"

struct merged_functions {
	struct modules *modules;	   // which gain what is new
	json_t *module_ids, *function_ids; // objects, from keys to ids
};

static inline const char *text_of(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

/** Returns the id for a profile's symbol, or FUNCTION_NONE without memory or if it is damaged. */
uint32_t merged_function(struct merged_functions *merged, const json_t *symbol, bool *is_damaged);

void merged_functions_fini(struct merged_functions *merged);
