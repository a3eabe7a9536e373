// The keys that tell of a run's completeness, in every JSON object that has figures.
#pragma once

#include "base/json.h"
#include "base/json_writer.h"
#include "perfdata/completeness.h"

/** Puts `whole`, `partial`, `ending` and `child_crashes`. */
void completeness_put_json(struct json_writer *json, const struct completeness *completeness);

/** Reads those keys of a profile, and what its other keys tell. */
void completeness_read_json(struct completeness *completeness, const json_t *profile);

#define JSON_FORMAT 1 // of saved profiles
