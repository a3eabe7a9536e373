// One decode of a run, for the search of where two runs part.
//
// A *strand* is the branches that one thread took in the compared code, up to its end or its exec.
// A hash runs over those, by their places in their files, so random addresses do not change it. A
// decode notes that hash at some *checkpoints* of each strand, or tells the story of one branch.
#pragma once

#include "result/divergence.h"
#include "session/session.h"

enum compared_code {
	COMPARE_OWN,	  // all that the system has not installed
	COMPARE_PROGRAMS, // all but libraries
	COMPARE_NAMED,	  // the modules of the session's display
};

struct strand {
	// The search sets these. A checkpoint follows each `stride` branches from `start` to `end`.
	uint64_t start, end;
	uint64_t stride; // 0 for none; it doubles rather than exceed `most_checkpoints`
	bool is_told;	 // the branch at `start` and the one before it get their stories

	// Each decode sets these anew.
	uint64_t count, hash, next_checkpoint;
	VECTOR(uint64_t) checkpoints;
	struct branch_story before, at;
	struct code_sites calls;

	uint64_t program_id; // of the module that it starts in
	uint64_t start_ns;   // of its thread
};

struct strand_module {
	char *name;
	uint64_t build_id; // a hash of its identity
};

struct strands {
	enum compared_code code;
	size_t most_checkpoints; // of one strand

	// The first decode finds these. Strands are in the order in which every decode meets them.
	bool is_surveyed;
	VECTOR(struct strand) all;
	VECTOR(struct strand_module) modules;
};

/** Decodes the file of @run: all of it the first time, and later as far as the strands ask. */
int strands_decode(struct strands *strands, struct session *session, struct run_facts *run,
		   struct ptsight_error *error);

void strands_fini(struct strands *strands);
