// Putting range profiles in the place of decoding.
#pragma once

#include "base/cursor.h"
#include "profile/profile.h"
#include "session/parallel/range_profile.h"

/** Where range profiles come from. */
struct range_profile_supply {
	void *context;
	uint64_t unit; // each starts at a multiple of this

	/**
	 * Stores the range profile that starts there in the empty @range_profile, if there is one;
	 * it may wait.
	 */
	int (*take)(void *context, uint32_t stream, uint64_t offset, struct words *range_profile,
		    struct ptsight_error *error);
};

struct replayer {
	struct profile *profile;
	struct range_profile_supply supply;
	struct map replays; // by stream
	uint64_t spared_bytes;
	struct ptsight_error problem; // of the supply; its code is 0 if there is none
	bool is_spoilt; // a range profile has turned out not to fit, after it had changed the
			// profile
};

/** Becomes the bypass of the profile's trace, whose source must seek. */
void replayer_init(struct replayer *replayer, struct profile *profile,
		   struct range_profile_supply supply);
void replayer_fini(struct replayer *replayer);

/**
 * Tells whether the profile may differ from that of plain decoding, and must be made anew without
 * range profiles. After the end of the trace, @is_final.
 */
bool replayer_has_failed(const struct replayer *replayer, bool is_final);

// graft.c

/** One range profile, on its way into the profile. */
struct replay {
	struct words range_profile;
	struct cursor cursor;
	uint64_t end;
	struct stamp clock;	    // for the host to read
	VECTOR(uint32_t) functions; // ours, by the maker's numbers
	VECTOR(uint32_t) nodes;
};

/** Returns our number of the maker's @function, or FUNCTION_NONE. */
uint32_t graft_function(const struct replay *replay, uint64_t function);

/** Follows an item of counts. Returns false if it does not fit. */
bool graft_counts(struct replay *replay, struct thread_profile *thread, enum item_kind kind,
		  uint32_t subject, const uint64_t *operands);

/** Likewise, for the items that give the stack and the place of a sample. */
bool graft_sample(const struct replay *replay, struct thread_profile *thread, enum item_kind kind,
		  uint32_t subject, const uint64_t *operands);

/** Likewise, for an ITEM_PARTIAL. It passes over one of an analysis that does not run. */
bool graft_partial(const struct replay *replay, struct thread_profile *thread, uint32_t key,
		   const uint64_t *operands);
