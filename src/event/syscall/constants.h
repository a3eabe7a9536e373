// The names of the flags and other constants that system calls take.
#pragma once

#include <stddef.h>
#include <stdint.h>

#define CONSTANTS_TEXT_BYTES 1024

/** It is meant if the bits of `mask` are `value`. A set ends with one that has no name. */
struct constant {
	const char *name;
	uint64_t value, mask;
};

/** Returns the set whose name is the @size bytes at @name, or NULL. */
const struct constant *constants_named(const char *name, size_t size);

/** Writes @value as in C, such as "O_RDONLY|O_CLOEXEC", with the rest in hex. Returns @text. */
const char *constants_text(const struct constant *set, uint64_t value,
			   char text[CONSTANTS_TEXT_BYTES]);

/** Returns the name of an error, the kernel's own for a restart too, or NULL. */
const char *errno_name(int number);
