// System calls as a RECORD_SYSCALLS holds them: of one thread, by their starts, in about ten bytes
// each. docs/format.md has the layout.
#pragma once

#include "base/cursor.h"
#include "base/vector.h"
#include "event/syscall/capture.h"

#define SYSCALL_RECORD_BYTES 16384 // after which no call is added to a record

struct stored_syscall {
	uint32_t number;
	unsigned count;
	uint64_t arguments[SYSCALL_ARGUMENTS];
	uint64_t start_ns;
	bool has_result; // it has returned, so these two are known
	int64_t result;
	uint64_t duration_ns;

	unsigned captured; // a bit for each argument that has its entry here
	struct captured_bytes {
		const uint8_t *bytes;
		size_t size;
	} captures[SYSCALL_ARGUMENTS];
};

/** Each call is stored as it differs from the one before, which is all zeros for the first. */
struct syscall_base {
	uint64_t arguments[SYSCALL_ARGUMENTS];
	uint64_t start_ns;
};

/** The most that syscall_store() writes beside what is captured. */
#define MAX_BARE_SYSCALL_BYTES 128

/** Writes @call at @out, and returns the end. */
uint8_t *syscall_store(uint8_t *out, struct syscall_base *base, const struct stored_syscall *call);

/** Reads the next call. Returns false at the end, or with `overrun` at damage. */
bool syscall_load(struct cursor *rest, struct syscall_base *base, struct stored_syscall *call);
