// Demangling of C++ and Rust names.
#pragma once

/** Returns the readable form of @name, or a copy of it, to be freed; NULL without memory. */
char *demangle(const char *name);
