// The errata under which a valid sequence of packets means something else, named as in Intel's
// specification updates. The others (BDM70, SKD010, SKL014, SKL168, APL11 and APL12) make sequences
// that are never valid, and the decoder allows for those on every CPU.
#pragma once

#include "packet/config.h"

enum erratum {
	ERRATUM_BDM64 = 1,  // a branch just before a transaction aborts may have the wrong target
	ERRATUM_SKD007 = 2, // an OVF may replace the end of a CYC
	ERRATUM_SKD022 = 4, // a VM entry that turns tracing off may get a FUP
	ERRATUM_SKZ84 = 8,  // in a guest a TMA may be corrupt, and one byte longer
};

/** Returns the errata of @cpu, as bits. */
unsigned cpu_errata(struct cpu_model cpu);
