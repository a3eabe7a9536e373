// The back ends that record with the processor's help, through perf_event_open.
#pragma once

#include "record/recorder.h"

/** As software_open(), for BACKEND_PT or BACKEND_LBR. */
int hardware_open(struct recorder *recorder, enum backend backend, struct ptsight_error *error);

struct ring_offer {
	size_t wanted_bytes, bytes; // of each CPU's ring: by default, and within the lock limit
	size_t wanted_lock_bytes;   // what each CPU would lock for the default
};

/** Tells whether @backend opens and maps, by trying it on the calling thread. */
int hardware_probe(enum backend backend, struct ring_offer *offer, struct ptsight_error *error);
