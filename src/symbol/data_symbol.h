// The names of variables, which only locks need.
#pragma once

#include "symbol/module.h"

/** Tells whether @vaddr, as the module numbers it, is in the memory that it is loaded to. */
bool module_holds(const struct module *module, uint64_t vaddr);

/**
 * Returns NAME or NAME+0xOFFSET of the variable at @vaddr, and otherwise MODULE+0xADDRESS. The
 * caller frees it. It is NULL without memory.
 */
char *module_variable_name(const struct modules *modules, struct module *module, uint64_t vaddr);
