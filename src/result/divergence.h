// Where two runs first went different ways. It needs neither trace.
#pragma once

#include "result/diff.h"

#define NEXT_CALLS 5

/** A place in the code. Each text is NULL if it is unknown. */
struct code_site {
	char *function, *module, *srcline;
	uint64_t address; // as the module numbers it, or 0
};

struct code_sites {
	VECTOR(struct code_site) all;
};

/** One of a thread's own branches. */
struct branch_story {
	bool is_found;
	uint64_t site_id; // the same in both runs for the same branch
	unsigned flags;	  // of enum branch_flag
	uint64_t time_ns, instructions;
	uint32_t pid, tid;
	struct code_sites stack; // the innermost first, which is the branch
	struct code_site target;
};

/** What one run did at the place where they part. */
struct continuation {
	struct branch_story branch; // the last that both have, or else this run's first
	struct code_site next;	    // where it went; without a function, no own code followed
	struct code_sites calls;    // the next that its own code made
};

struct divergence {
	struct run_facts runs[SIDES];
	bool is_found;
	bool is_at_branch;	  // and not in other code after it
	uint64_t shared_branches; // in that thread; or if none is found, in all
	VECTOR(char *) modules;	  // that were compared
	struct continuation sides[SIDES];
};

void code_site_fini(struct code_site *site);
void code_sites_fini(struct code_sites *sites);
void branch_story_fini(struct branch_story *story);
void auto_divergence(struct divergence *divergence);

/** Returns the stack at the divergence, which one run may lack. It is not empty. */
static inline const struct code_sites *divergence_stack(const struct divergence *divergence)
{
	return &divergence->sides[divergence->sides[BEFORE].branch.is_found ? BEFORE : AFTER]
			.branch.stack;
}
