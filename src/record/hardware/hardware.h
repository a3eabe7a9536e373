// The back ends that record with the processor's help, through perf_event_open.
#pragma once

#include "record/recorder.h"

/** As software_open(), for BACKEND_PT or BACKEND_LBR. */
int hardware_open(struct recorder *recorder, enum backend backend, struct ptsight_error *error);

/** The same for PT, but only if it passes its self-test and has rings that should lose nothing. */
int hardware_open_if_fit(struct recorder *recorder, struct ptsight_error *error);

struct ring_offer {
	size_t wanted_bytes, bytes; // of each CPU's ring: by default, and within the lock limit
	size_t wanted_lock_bytes;   // what each CPU would lock for the default
};

/** Tells whether @backend opens and maps, by trying it on the calling thread. */
int hardware_probe(enum backend backend, struct ring_offer *offer, struct ptsight_error *error);

/** Fails as hardware_open_if_fit() would for a program, with no options. */
int hardware_probe_fitness(branch_counter *count, struct ptsight_error *error);
