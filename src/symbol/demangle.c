// libiberty's demanglers, through the entry points that do not exit when memory runs out.
#include "symbol/demangle.h"

#include <libiberty/demangle.h>
#include <stdlib.h>
#include <string.h>

#define OPTIONS (DMGL_PARAMS | DMGL_ANSI)

char *demangle(const char *name)
{
	if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
		return strdup(name);
	// Rust's older mangling is valid C++ too, so Rust goes first.
	char *readable = rust_demangle(name, OPTIONS) ?: cplus_demangle_v3(name, OPTIONS);
	if (readable && *readable)
		return readable;
	free(readable);
	return strdup(name);
}
