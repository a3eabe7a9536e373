// A pack's manifest: the JSON that says how its trace is opened, and what each member is for.
#pragma once

#include "base/json.h"
#include "pack/pack.h"

/** Returns the entry for the member called @member, or NULL without memory. */
json_t *manifest_entry(struct pack_key key, const char *member);

/** Returns the text of a manifest with the array of @entries, to be freed; NULL without memory. */
char *manifest_write(const struct pack_recipe *recipe, json_t *entries);

/**
 * Fills in the recipe and the files of @pack. @members has the offset and size of each under its
 * name, and loses those that are used.
 */
int manifest_read(struct pack *pack, const json_t *manifest, json_t *members,
		  struct ptsight_error *error);
