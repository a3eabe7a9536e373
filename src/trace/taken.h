// Counting the branches of a few records, for a recorder that checks its own packets.
#pragma once

#include "perfdata/record.h"

/** Decodes the @count @records, and stores how often a conditional branch was taken in them. */
int count_taken_branches(const struct record *records, size_t count, uint64_t *taken,
			 struct ptsight_error *error);
