// Finding functions by the names that people type.
#pragma once

#include "symbol/lines.h"
#include "symbol/module.h"
#include "symbol/near.h"

/** Tells whether @typed is the name of @symbol, mangled or not. */
bool symbol_has_name(const struct symbol *symbol, const char *typed);

/** Adds the addresses at which calls of @symbol arrive: for an ifunc, those of what it picks. */
bool symbol_add_entries(const struct module *module, const struct symbol *symbol,
			struct addresses *found);

/** Offers @near the names of all functions in the modules whose symbols are loaded. */
void near_consider_symbols(struct near_names *near, const struct modules *modules);

/** Returns the name that the PLT entry at @vaddr leads to, or NULL. */
const char *module_plt_name(const struct module *module, uint64_t vaddr);
