// The instructions that ran, in order.
#pragma once

#include "render/export/roster.h"

struct executed {
	uint64_t vaddr; // as the module numbers it
	uint64_t count;
	uint64_t taken; // of a conditional branch
	uint32_t function;
	struct times time; // without `kernel_ns`
};

struct executed_list {
	VECTOR(struct executed) all; // which has an address even if it is empty
};

/** Lists all by the numbers of their functions, and then by address; false without memory. */
bool executed_by_function(struct executed_list *list, const struct summary *summary,
			  const struct roster *roster);

/** Replaces @list with those of @module, by address and without times; false without memory. */
bool executed_in_module(struct executed_list *list, const struct summary *summary,
			const struct module *module);
