// Jansson, with the cleanup of its values.
#pragma once

#include <jansson.h>

static inline void auto_json(json_t **json)
{
	json_decref(*json);
}
