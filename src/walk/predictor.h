// A model of a branch predictor, for traces that hold no predictions: TAGE for conditional
// branches, its like for indirect ones, and a stack for returns. It has no limit on direct
// branches, which it always predicts.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct predictor;

/** Returns NULL without memory. free() frees it. */
struct predictor *predictor_new(void);

/**
 * Learns from a branch with @flags (enum branch_flag) at @from, which went to @to and is followed
 * by the instruction at @next. Returns whether the model had predicted that.
 */
bool predictor_run(struct predictor *predictor, uint64_t from, uint64_t to, uint64_t next,
		   unsigned flags);
