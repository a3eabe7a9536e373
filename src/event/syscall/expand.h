// Making ordinary events of stored system calls, with definitions that come from their signatures.
#pragma once

#include "base/map.h"
#include "event/payload.h"
#include "perfdata/record.h"

#define SYSCALL_DEFINITION_BYTES 512

/** The fields that follow a call's arguments, counted back from the end. */
enum {
	SYSCALL_DURATION_FIELD = 1,
	SYSCALL_ERROR_FIELD,
	SYSCALL_RESULT_FIELD,
};

/** Writes the definition of call @number, and returns its length. */
size_t syscall_define(uint32_t number, char text[SYSCALL_DEFINITION_BYTES]);

/** What has been worked out for each number so far. All zeros is an empty one. */
struct syscall_expander {
	struct map known;
};

/** Adds an event to @events for each call of @record from its time on. False without memory. */
bool syscalls_expand(struct syscall_expander *expander, const struct record *record,
		     struct payload_builder *events);

static inline void syscall_expander_fini(struct syscall_expander *expander)
{
	map_fini_objects(&expander->known);
}
