// The flight recorder: a sink that passes sideband on, and holds packets back until a snapshot.
#pragma once

#include "perfdata/record.h"
#include "record/software/ring.h"

struct held_syscalls {
	uint8_t *bytes;
	size_t size;
};

/** What is held of one stream. */
struct track {
	uint32_t stream, pid, tid;
	uint64_t reference;
	struct packet_ring ring;
	VECTOR(struct held_syscalls) syscalls; // the latest records, about as large as the ring
	uint64_t syscall_bytes;
	uint64_t exit_ns; // 0 while the thread lives
};

struct flight {
	// Set by the owner; the rest starts as zeros.
	struct sink next;
	uint64_t ring_bytes;

	VECTOR(struct track) tracks; // by stream, so that parents come before their children
	size_t exited_count;
	uint64_t exited_bytes;
};

/** The function of its sink. RECORD_END makes a last snapshot. */
int flight_take(void *context, const struct record *record, struct ptsight_error *error);

/** Passes on what it holds of every thread. */
int flight_snapshot(struct flight *flight, struct ptsight_error *error);

void flight_fini(struct flight *flight);
