// The system calls and the events of --args in a call trace. They are read beside the flow, a
// little ahead of it, so that a call's line can have its result.
#pragma once

#include "script/flow/output.h"
#include "session/event_input.h"

struct call_arguments {
	struct modules modules;
	struct source source;
	struct event_merge merge;
	const struct selection *selection;
	bool has_calls, has_ended;
	struct ptsight_error failure; // if its code is not 0

	struct map queues; // by tid
	size_t queued;
	uint64_t read_ns;  // of the last event that was read
	struct map probed; // by function: 1, or 2 if it has events
	struct output text;
};

/** Opens the input of @session before that does. Always close it. */
int call_arguments_open(struct call_arguments *arguments, struct session *session,
			struct ptsight_error *error);

// These two return text that lasts until the next call, or NULL. All threads have reached @now_ns.

/** Describes the call of @function that thread @tid makes now, if that has an event. */
const char *call_arguments_of_call(struct call_arguments *arguments, const struct modules *modules,
				   uint32_t tid, uint32_t function, uint64_t now_ns);

/** Describes the event that a hint has the low bits of the @time of. It is empty if that was done.
 */
const char *call_arguments_at(struct call_arguments *arguments, uint32_t tid, uint64_t time,
			      uint64_t now_ns);

void call_arguments_close(struct call_arguments *arguments);
