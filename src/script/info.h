// What a trace holds, and which of the files that it names are at hand.
#pragma once

#include "input/inventory.h"

/** Runs @inventory, and prints what it has found as text or JSON. */
int info_print(FILE *out, struct inventory *inventory, struct ptsight_error *error);
