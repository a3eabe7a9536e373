// The conditions of a run in a saved profile.
#pragma once

#include "result/completeness_json.h"

/** Puts nothing unless they are known. */
void conditions_put_json(struct json_writer *json, const struct conditions *conditions);

struct conditions conditions_read_json(const json_t *profile);
