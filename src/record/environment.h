// What a program starts with: the variables of --name-jit, and the fixed world of --repeatable.
#pragma once

#include "record/recorder.h"

/** Fails, with the remedy, if this machine cannot give a repeatable run. */
int environment_check_repeatable(struct ptsight_error *error);

/** Returns the conditions under which the program of @options will run. */
struct conditions environment_conditions(const struct recorder_options *options);

/** Replaces a new child with that program. It returns only if that fails, with errno set. */
void environment_exec(const struct recorder_options *options);
