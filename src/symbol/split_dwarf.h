// Split DWARF: a unit's entries are in a .dwo file of their own, or in a .dwp *package* of those.
#pragma once

#include "symbol/lines.h"
#include "symbol/module.h"

/** Returns a .dwo file with the unit of @link, for the caller to close; or NULL. */
struct image *split_dwarf_find(const struct modules *modules, struct module *module,
			       const struct split_link *link);
