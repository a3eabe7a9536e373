// The calls that a return may be compressed against. Intel SDM volume 3, "Intel Processor Trace",
// section 4.2.2.
#pragma once

#include "flow/graph.h"
#include "packet/hint.h"
#include "packet/packet.h"

struct noted_call {
	struct block *block; // NULL once the layout has changed
	uint64_t return_vaddr;
};

/**
 * A ring. Only the latest `count` calls are the CPU's too. The others are just likely targets,
 * which spare a return with a TIP the search for its block.
 */
struct returns {
	uint32_t top, count;
	struct noted_call calls[RETURN_STACK_ENTRIES];
};

static inline struct noted_call *returns_top(struct returns *returns)
{
	return &returns->calls[returns->top % RETURN_STACK_ENTRIES];
}

static inline void returns_push(struct returns *returns, const struct block *block, uint64_t vaddr)
{
	returns->top++;
	returns->count += returns->count < RETURN_STACK_ENTRIES;
	*returns_top(returns) = (struct noted_call){ (struct block *)block, vaddr };
}

static inline void returns_pop(struct returns *returns)
{
	returns->top--;
	returns->count -= returns->count > 0;
}
