// A short proof that PT, the kernel and our decoder agree on this machine.
#pragma once

#include "record/recorder.h"

#define SELF_TEST_TURNS 20000

/** Makes a system call, and then calls a function @turns times. It fills one line of code. */
void self_test_loop(uint32_t turns);

/** Traces that loop on the calling thread, and fails unless @count finds each of its turns. */
int self_test_run(branch_counter *count, struct ptsight_error *error);
