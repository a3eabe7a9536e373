// What makes range profiles: a reading of the trace of its own, which shares nothing with any
// other.
#pragma once

#include "input/source.h"
#include "profile/profile.h"
#include "session/parallel/range_profile.h"
#include "trace/ranges.h"

/** What range profiles are to be of. All that it points at must last, and stay as it is. */
struct range_profile_options {
	struct source_options source; // of a file that can be opened again
	const char *symfs;
	enum decoder_choice decoder;
	struct profile_options profile; // for every thread
	const char *const *watches;
	size_t watch_count;
};

struct range_worker {
	struct range_profile_options options;
	struct source source;
	struct trace *trace;
	struct profile *profile;
	struct trace_thread anybody;
	struct thread_profile *thread; // has the counts, whichever thread runs

	struct decoder_host host;    // that the trace gave the current decoder
	bool has_new_turn;	     // and no move since
	struct range_of_stream last; // that the current decoder has gone through, or zeros
	struct words *words;	     // NULL while it leads in
	uint64_t step_end, awaited;  // offsets: of the bytes at hand, and in the last ITEM_WAIT
	uint64_t now;		     // at the last ITEM_CLOCK
	spent_t spent;
	uint32_t floor; // its function then
	int64_t budget; // for going through counters; below 0, the range profile is given up
	struct partials partials; // room for those of one analysis
	uint32_t serial;
	VECTOR(uint32_t)
	defined; // by function: the `serial` of the last range profile that has named it
};

/** Reads the sideband. Always call range_worker_close(). */
int range_worker_open(struct range_worker *worker, const struct range_profile_options *options,
		      struct ptsight_error *error);
void range_worker_close(struct range_worker *worker);

DEFINE_AUTO_FINI(range_worker, range_worker_close)

#define RANGE_WORKER_CLOSED ((struct range_worker){ .source = SOURCE_CLOSED })

/**
 * Fills the empty @range_profile, or leaves it so if the range's stack changes too often for one to
 * pay.
 */
int range_worker_make(struct range_worker *worker, const struct range_of_stream *range,
		      struct words *range_profile, struct ptsight_error *error);

// spill.c

/** Returns @function, once the range profile has said which it is. */
uint32_t spill_function(struct range_worker *worker, uint32_t function);

#define spill_item(worker, kind, subject, ...) \
	words_put((worker)->words, item_head(kind, subject), __VA_ARGS__)

/** Must come before an item that depends on sideband or on other threads. */
void spill_wait(struct range_worker *worker);

/** Passes on what belongs to the stack, and leaves it with only a floor, in @function. */
void spill_stack(struct range_worker *worker, uint32_t function);

/** Passes on the place of a sample, with the frames above the floor. */
void spill_place(struct range_worker *worker, struct code_point point);

/** Passes on all counts, as another thread may run next. */
void spill_all(struct range_worker *worker);

/** Forgets all counts, and the frames above the floor. */
void spill_nothing(struct range_worker *worker);
