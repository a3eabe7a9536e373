// The kernel publishes a thread's packets whenever that leaves its CPU, as it has when it stops.
#include "record/hardware/follower.h"

#include "base/cleanup.h"
#include "perfdata/parse.h"

#define SIDEBAND_BYTES (32ul << 10) // some two hundred mappings

int follower_open(struct follower *follower, const struct plan *plan, pid_t tid, size_t ring_bytes,
		  struct ptsight_error *error)
{
	const struct id_list thread = { { &tid, 1, 1 } };
	const struct event_plan packets = { plan->events.what, plan->events.lead,
					    .sizes = { PAGE_BYTES, ring_bytes, true } };
	const struct event_plan sideband = { "the sideband", plan->events.sideband,
					     .sizes = { SIDEBAND_BYTES } };
	int status = events_open(&follower->packets, &packets, &plan->cpus, &thread, error);
	if (status == 0)
		status = events_open(&follower->sideband, &sideband, &plan->cpus, &thread, error);
	if (status < 0) {
		follower_close(follower);
		return status != -ENOBUFS
			       ? status
			       : fail(error, ENOBUFS,
				      "cannot lock a ring of %zu KiB in memory; ask for a "
				      "smaller one, or raise ulimit -l",
				      ring_bytes >> 10);
	}
	events_enable(&follower->sideband, true);
	events_enable(&follower->packets, true);
	return 0;
}

void follower_close(struct follower *follower)
{
	events_close(&follower->packets);
	events_close(&follower->sideband);
}

int follower_drain(struct follower *follower, const struct plan *plan, struct sideband *sideband,
		   struct ptsight_error *error)
{
	AUTO(free) uint8_t *bytes = malloc(MAX_KERNEL_RECORD_BYTES);
	TRY_MEMORY(bytes, error);
	struct ring *ring = &follower->sideband.channels.items[0].ring;
	for (uint64_t end = ring_records_end(ring); ring_take_record(ring, end, bytes);) {
		struct record record;
		if (parse_kernel_record(&plan->events.sideband, bytes, &record) != PARSED)
			continue;
		if (record.kind == RECORD_MAP)
			TRY(sideband_send_map(sideband, &record, record.text, error));
		else if (record.kind == RECORD_EXEC || record.kind == RECORD_NAME)
			TRY(sink_take(&sideband->sink, &record, error));
	}
	return 0;
}

void follower_copy(const struct follower *follower, uint8_t *out)
{
	// Only switching the event off makes sure that the thread's CPU has let go of the ring.
	const struct ring *ring = follower_ring(follower);
	events_enable(&follower->packets, false);
	ring_copy_packets(ring, ring_packets_end(ring), ring->sizes.packets, out);
	events_enable(&follower->packets, true);
}
