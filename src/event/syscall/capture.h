// What a recorder keeps of a system call's arguments beside their registers. Freestanding.
#pragma once

#include <stdint.h>

#define SYSCALL_ARGUMENTS 6
#define KNOWN_SYSCALLS 512
#define MAX_CAPTURED_BYTES 4096 // of one argument; PATH_MAX
#define MAX_ADDRESS_BYTES 128

/** The contents of buffers, and the strings of an exec, are never among these. */
enum capture {
	CAPTURE_NONE,
	CAPTURE_TEXT,	   // with its NUL, unless it is too long
	CAPTURE_WORD,	   // the first of a structure
	CAPTURE_ADDRESS,   // of a socket; the next argument is its size
	CAPTURE_RECIPIENT, // the address in a struct msghdr
	// The rest are read once the call has succeeded.
	CAPTURE_PEER, // an address; the next argument points at its size
	CAPTURE_SENDER,
	CAPTURE_PAIR, // of descriptors
};

/** A shape has the number of a call's arguments in its low bits, and then the capture of each. */
#define SHAPE_BITS 3
#define SHAPE_MASK ((1u << SHAPE_BITS) - 1)
