// A process's seccomp filters, and what they would say to a system call. Freestanding.
//
// The runtime makes no call of its own that a filter would refuse or punish, so no filter ever
// needs to be weakened for it. Where that leaves it too little, the process goes back to its own
// code.
#pragma once

#include <linux/filter.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define MAX_SECCOMP_FILTERS 64
#define MAX_SECCOMP_INSNS 32768 // the kernel's limit for one thread
#define ALL_FILTERS UINT64_MAX

/** Those of all its threads. A set of them has a bit for each. */
struct filters {
	uint32_t count;
	uint16_t ends[MAX_SECCOMP_FILTERS]; // in `code`
	struct sock_filter code[MAX_SECCOMP_INSNS];
};

/** Returns where the instructions of the next filter go. */
static inline size_t filters_end(const struct filters *filters)
{
	return filters->count ? filters->ends[filters->count - 1] : 0;
}

static inline bool filters_have_room(const struct filters *filters, size_t length)
{
	return filters->count < MAX_SECCOMP_FILTERS &&
	       filters_end(filters) + length <= MAX_SECCOMP_INSNS;
}

/** Adds the @length instructions at the end as a filter, unless it is known; returns its set. */
uint64_t filters_add(struct filters *filters, size_t length);

/** Tells whether each filter in @set lets the call pass. */
bool filters_allow(const struct filters *filters, uint64_t set, long number,
		   const uint64_t arguments[6]);

enum runtime_stage {
	STAGE_RUNNING,
	STAGE_STARTING, // which needs all of that, and more
};

/** What the runtime can do without a system call. */
struct direct_means {
	bool sets_gs;	  // by WRGSBASE
	bool reads_clock; // the vdso never asks the kernel
};

/** Names what the runtime needs and @set forbids, or NULL. The process calls itself @pid. */
const char *filters_find_need(const struct filters *filters, uint64_t set, enum runtime_stage stage,
			      uint32_t pid, struct direct_means direct);
