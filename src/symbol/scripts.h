// Telling a script's functions from the rest of what a runtime names, and runtimes from other
// files.
#pragma once

#include <stdbool.h>

/** Tells whether @name, of generated code, is a function of JavaScript, Python, Java or .NET. */
bool is_script_name(const char *name);

/** Returns such a @name without the tier that the code was compiled in, for free(); or NULL. */
char *script_name_without_tier(const char *name);

/** Returns what people call the runtime whose file has @name, if --name-jit knows it; or NULL. */
const char *runtime_of_file(const char *name);
