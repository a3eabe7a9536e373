// What the arguments of each system call are.
#pragma once

#include "event/syscall/capture.h"
#include "event/syscall/constants.h"

enum parameter_kind {
	PARAMETER_INT,
	PARAMETER_LONG,
	PARAMETER_POINTER,
	PARAMETER_BITS,
	PARAMETER_TEXT,
	PARAMETER_CONSTANT,
	PARAMETER_DIRFD,
	PARAMETER_MODE,
	PARAMETER_CREATION_MODE, // which counts only if the flags before it make a file
	PARAMETER_ADDRESS,
	PARAMETER_PAIR,
};

struct syscall_parameter {
	const char *name; // no NUL ends it
	int name_size;
	enum parameter_kind kind;
	enum capture capture;
	const struct constant *constants; // for PARAMETER_CONSTANT
};

struct syscall_signature {
	unsigned count;
	struct syscall_parameter parameters[SYSCALL_ARGUMENTS];
};

extern const char *const syscall_parameters[KNOWN_SYSCALLS];

/** A call that the table lacks has six arguments in hex. */
struct syscall_signature syscall_signature(uint32_t number);

/** See SHAPE_BITS. */
uint32_t syscall_shape(uint32_t number);
