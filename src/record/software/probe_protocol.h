// Probes: what the runtime does at the calls and returns of a function of --args or --slower-than.
// The recorder writes each once, before any waypoint names it. Freestanding.
#pragma once

#include "x86/location.h"

#define MAX_PROBES 1024
#define MAX_FETCHES 16
#define MAX_FETCHED_TEXT_BYTES 240 // so that those of all fetches fit in a note

enum fetched_text {
	TEXT_NONE,
	TEXT_TERMINATED, // the value points at it
	TEXT_COUNTED,	 // likewise, and `length` says how long it is
	TEXT_INDIRECT,	 // the value points at a pointer and a length
};

struct fetch {
	struct location value, length;
	uint8_t size;
	uint8_t text; // an enum fetched_text
};

/** A NOTE_PROBE has one of these for each fetch, and after each its text. */
struct __attribute__((packed)) fetched {
	uint64_t value;
	bool has_value, has_text, is_cut;
	uint8_t text_size;
};

struct probe {
	uint64_t
		slow_ns; // if not 0, it makes no events, and a call that takes so long is a trigger
	bool may_loop;	 // the function jumps back to its own entry
	uint8_t count, result_count;
	struct fetch fetches[MAX_FETCHES], result;
};

/** The part of a slot that is about --slower-than. */
struct slot_slowness {
	_Atomic uint64_t since_ns;    // the start of the outermost timed call that is open, or 0
	_Atomic uint64_t reported_ns; // that of the last one that the recorder has not waited for
	uint64_t duration_ns;	      // of the call for which the thread asks for a snapshot
};
