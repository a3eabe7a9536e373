// Each thread's frames as slices that nest, in order, as its stopwatch opens and closes them.
//
// A frame is given only once it has proved long enough, and those that do not are summed up in one
// slice for each row of them. So memory holds only the open frames.
#pragma once

#include "base/vector.h"
#include "trace/trace.h"

#define MAX_SLICE_DEPTH 500  // Perfetto drops slices from a depth of 512 on
#define MIN_RATE_CYCLES 1000 // over fewer, it would matter when the cycles happen to be read

enum axis {
	AXIS_INSTRUCTIONS, // that the thread has run
	AXIS_TIME,
};

/** A place in a thread's flow, or how far it is between two. */
struct moment {
	uint64_t at; // on the axis
	uint64_t instructions, cycles;
};

enum slice_kind {
	SLICE_CALL,
	SLICE_FRAME, // one that no call has opened here, as when a coroutine goes on
	SLICE_SHORT, // a row of frames that are too short
	SLICE_DEEP,  // or too deep
	SLICE_GAP,
};

struct slice {
	enum slice_kind kind;
	uint32_t function; // in a row, that of the longest frame
	enum gap_kind gap;
	uint64_t start;

	// Known at its end.
	uint64_t end;
	struct moment cost; // in a row, of the frames alone
	uint64_t calls;	    // in a row, at any depth
	uint64_t longest;   // in a row, of its frames
	bool is_cut;	    // it did not return there
};

/** Adds the frames of the row that comes @next. */
static inline void row_extend(struct slice *row, const struct slice *next)
{
	if (next->longest > row->longest) {
		row->longest = next->longest;
		row->function = next->function;
	}
	row->end = next->end;
	row->cost.at += next->cost.at;
	row->cost.instructions += next->cost.instructions;
	row->cost.cycles += next->cost.cycles;
	row->calls += next->calls;
}

/** One thread's part of a timeline. */
struct lane {
	struct timeline *timeline;
	const struct trace_thread *thread;
	uint64_t track, rate_track; // the sink's

	struct moment now, rate_start;
	bool knows_now;		     // the clock has been read
	VECTOR(struct level) levels; // the first stands for the thread itself
	size_t depth;		     // of the frames, which may be more than have levels
	size_t given;		     // levels whose slices have begun
	bool in_gap;
	struct slice gap;

	// See slice_limit.h.
	VECTOR(struct held_slice) held; // in the order of their beginnings
	VECTOR(size_t) open;		// the indexes of those that have not ended
};

/** Each function returns false to stop the decoding. */
struct timeline_sink {
	void *context;
	bool (*begin)(void *context, struct lane *lane, const struct slice *slice);
	bool (*end)(void *context, struct lane *lane, const struct slice *slice);
	/** The thread has run for @cost from @start on. */
	bool (*rate)(void *context, struct lane *lane, uint64_t start, struct moment cost);
};

/** Set the first fields, and make it the `timeline` of a profile that times calls. */
struct timeline {
	enum axis axis;
	struct timeline_sink sink;
	uint64_t min_duration; // the sink may raise it
	uint64_t rate_cycles;  // at least, between two rates; 0 for none
	uint64_t start_ns;     // of the trace
	bool is_waiting;       // for the start of --time

	VECTOR(struct lane *) lanes;
};

/** --time starts at @now_ns, and the threads' counts start anew. */
void timeline_restart(struct timeline *timeline, uint64_t now_ns);

void timeline_fini(struct timeline *timeline);

/** Returns NULL without memory. */
struct lane *timeline_add_lane(struct timeline *timeline, const struct trace_thread *thread);

// What happens in a lane, at the time of the last lane_advance(). Each returns false if memory has
// run out, or the sink has.

/** @now_ns is UINT64_MAX if it is not known. */
bool lane_advance(struct lane *lane, uint64_t now_ns, uint64_t instructions, uint64_t cycles);
bool lane_open(struct lane *lane, uint32_t function);

/** The top frame has turned out to be a call. */
void lane_call(struct lane *lane);
bool lane_close(struct lane *lane, bool is_cut);

/** Flow is lost, from now until the next frame. None is open. */
bool lane_lose(struct lane *lane, enum gap_kind kind);

/** The thread has ended. No frame is open. */
bool lane_end(struct lane *lane);
