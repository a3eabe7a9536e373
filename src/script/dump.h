// The records and packets of a trace, as they are, or their counts.
#pragma once

#include "input/inventory.h"

struct dump {
	struct inventory inventory;
	bool stats, without_packets, with_pad;
};

/** Runs the inventory, and prints as it goes; with `stats`, as text or JSON at its end. */
int dump_print(FILE *out, struct dump *dump, struct ptsight_error *error);

static inline void auto_dump(struct dump *dump)
{
	auto_inventory(&dump->inventory);
}
