// --time: decoding every stream up to the window's start, forgetting the counts, and going on to
// its end.
//
// It cannot use threads. Each edge is a moment at which all streams stand still with their true
// stacks, and a range profile can be neither stopped half-way nor cut by the clock afterwards.
#include "session/session.h"

void session_pass_time_limit(struct session *session)
{
	struct trace *trace = session->trace;
	struct time_window *window = &session->profile->window;
	uint64_t next_ns = trace_next_ns(trace);
	if (next_ns <= trace->plan.until_ns)
		return;
	window_anchor(window, next_ns);
	if (!session->is_before_window || next_ns == UINT64_MAX) {
		if (session->is_before_window)
			profile_clear(session->profile);
		else if (next_ns != UINT64_MAX)
			trace_note_time(trace, window->until_ns);
		trace_drop_rest(trace);
		trace->plan.until_ns = 0;
	} else if (trace->plan.until_ns + 1 < window->from_ns) {
		trace->plan.until_ns = window->from_ns - 1;
	} else {
		// The run spans each edge that it has trace beyond, however few timestamps lie
		// within.
		uint64_t start_ns =
			trace->facts.has_time && trace->facts.first_time_ns < window->from_ns
				? window->from_ns
				: next_ns;
		profile_clear(session->profile);
		if (!window->until_ns || start_ns <= window->until_ns)
			trace_note_time(trace, start_ns);
		trace->plan.until_ns = window->until_ns;
		session->is_before_window = false;
	}
}
