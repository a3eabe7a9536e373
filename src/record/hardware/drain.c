// Emptying the rings into the sink.
#include "base/bytes.h"
#include "base/clock.h"
#include "perfdata/parse.h"
#include "record/hardware/state.h"

// A record is stamped a moment before it can be read, and a turn's packets follow its end.
#define PUBLISHING_NS (10 * NS_PER_MS)
#define FLUSH_INTERVAL_NS (100 * NS_PER_MS)
#define FULL_ROOM_BYTES 1024ul // a ring with less may have refused a mapping or a branch stack
#define MIN_BYTES_PER_SWITCH 8 // a turn has two switches, and some 16 bytes of packets at least

uint64_t drain_now_ns(const struct hardware *hard)
{
	const struct setup *setup = &hard->plan.setup;
	return setup->has_pt ? time_of_tsc(&setup->clock, kernel_tsc()) : monotonic_ns();
}

static bool follow_marks(struct hardware *hard, const struct record *record)
{
	struct marks *marks = &hard->recorder->marks;
	bool has_strangers = hard->plan.setup.system_wide;
	if (!marks_any(marks) || !hard->started)
		return true;
	if (record->kind == RECORD_FORK)
		return !has_strangers || !map_find(&hard->family, record->parent.pid) ||
		       map_ensure(&hard->family, record->pid);
	if ((record->kind != RECORD_MAP && record->kind != RECORD_EXEC) ||
	    (has_strangers && !map_find(&hard->family, record->pid)))
		return true;
	if (record->pid == (uint32_t)hard->hold.pid && strcmp(record->text, ANONYMOUS_PATH) != 0)
		hold_note_loading(&hard->hold);
	return breakpoints_note(&hard->breakpoints, marks, record);
}

int drain_pass(struct hardware *hard, struct record *record, struct ptsight_error *error)
{
	struct recorder *recorder = hard->recorder;
	TRY(record->kind == RECORD_MAP
		    ? sideband_send_map(&recorder->sideband, record, record->text, error)
		    : sink_take(&recorder->sideband.sink, record, error));
	hard->has_threads |= record->kind == RECORD_FORK &&
			     record->pid == (uint32_t)recorder->pid && record->tid != record->pid;
	return follow_marks(hard, record) ? 0 : fail_no_memory(error);
}

static int take_switch(struct hardware *hard, struct lane *lane, struct record *record,
		       struct ptsight_error *error)
{
	lane->is_busy = !record->turn.ends;
	if (record->turn.ends && !lane->ended_ns && hard->tracing)
		lane->ended_ns = record->time_ns;
	if (!hard->plan.setup.is_snapshot)
		return drain_pass(hard, record, error);
	return turns_hold(&lane->turns, record, hard->plan.ring_bytes / MIN_BYTES_PER_SWITCH)
		       ? 0
		       : fail_no_memory(error);
}

static int send_loss(struct hardware *hard, struct record *record, struct ptsight_error *error)
{
	record->text = "the kernel's ring of records was full";
	hard->has_lost_records = true;
	hard->lost_records += record->loss.count;
	return drain_pass(hard, record, error);
}

static int take_record(struct hardware *hard, struct lane *lane, struct ptsight_error *error)
{
	const struct sink *sink = &hard->recorder->sideband.sink;
	struct record record;
	enum parsed parsed = parse_kernel_record(&hard->plan.events.lead, hard->scratch, &record);
	if (load_u32(hard->scratch) == PERF_RECORD_AUX && parsed != DAMAGED) {
		lane->published = record.loss.offset;
		lane->ended_ns = 0;
		// In a ring that is overwritten, the offset cannot be traced to any packets.
		hard->has_holes |= parsed == PARSED && hard->plan.setup.is_snapshot;
		if (parsed == SKIPPED || hard->plan.setup.is_snapshot)
			return 0;
		lane->enables_due = 2;
		return packet_stream_cut(&lane->stream, record.loss.offset, record.time_ns, sink,
					 error);
	}
	if (parsed != PARSED)
		return 0;
	if (record.kind == RECORD_SWITCH)
		return take_switch(hard, lane, &record, error);
	return record.kind == RECORD_LOST ? send_loss(hard, &record, error)
					  : drain_pass(hard, &record, error);
}

static int drain_records(struct hardware *hard, size_t index, struct ptsight_error *error)
{
	struct ring *ring = &hard->events.channels.items[index].ring;
	struct lane *lane = &hard->lanes[index];
	uint64_t end = ring_records_end(ring);
	size_t room = ring_records_room(ring, end);
	while (ring_take_record(ring, end, hard->scratch)) {
		lane->was_full = room < FULL_ROOM_BYTES;
		TRY(take_record(hard, lane, error));
	}
	return 0;
}

int drain_last_losses(struct hardware *hard, struct ptsight_error *error)
{
	// The kernel tells of a loss only with the next record, and gives no count without one.
	for (size_t i = 0; i < hard->lane_count; i++) {
		struct record lost = { RECORD_LOST, NO_THREAD, NO_THREAD, drain_now_ns(hard),
				       .loss = { LOSS_SIDEBAND, hard->lanes[i].stream.cpu } };
		if (hard->lanes[i].was_full)
			TRY(send_loss(hard, &lost, error));
	}
	return 0;
}

static void keep_packets_coming(struct hardware *hard, const struct channel *channel,
				struct lane *lane, uint64_t now_ns)
{
	// The kernel switches off an event that has run out of room, and leaves it so. It does that
	// a moment later, so once more than seems needed.
	if (lane->enables_due && hard->tracing)
		descriptors_control(&channel->leads, PERF_EVENT_IOC_ENABLE, 0);
	lane->enables_due -= lane->enables_due > 0;

	// Setting the filter anew makes the kernel stop and restart the event within one interrupt.
	// That publishes the packets and, unlike switching it off and on, lets nothing run
	// untraced.
	if (hard->plan.is_live && hard->plan.can_flush && hard->tracing && lane->is_busy &&
	    now_ns - lane->moved_ns >= FLUSH_INTERVAL_NS) {
		descriptors_control(&channel->leads, PERF_EVENT_IOC_SET_FILTER,
				    (uintptr_t)hard->plan.filter);
		lane->moved_ns = now_ns;
	}
}

static int drain_packets(struct hardware *hard, size_t index, uint64_t now_ns,
			 struct ptsight_error *error)
{
	struct channel *channel = &hard->events.channels.items[index];
	struct lane *lane = &hard->lanes[index];
	uint64_t end = ring_packets_end(&channel->ring);
	if (end != packet_stream_position(&lane->stream)) {
		lane->enables_due = 2;
		lane->moved_ns = now_ns;
	}
	TRY(drain_records(hard, index, error));
	TRY(packet_stream_drain(&lane->stream, &channel->ring, end, now_ns,
				&hard->recorder->sideband.sink, error));
	keep_packets_coming(hard, channel, lane, now_ns);

	// The event runs on from one thread to the next if both inherited it, or if it is the
	// CPU's, and then the end of a turn publishes nothing.
	bool is_owed = lane->ended_ns && lane->is_busy && hard->tracing;
	if (end >= lane->published)
		lane->complete_ns = is_owed ? lane->ended_ns - 1 : now_ns;
	return 0;
}

static int send_round(struct hardware *hard, uint64_t time_ns, struct ptsight_error *error)
{
	hard->round_ns = MAX(hard->round_ns, time_ns);
	struct record round = { RECORD_ROUND, NO_THREAD, NO_THREAD, hard->round_ns };
	return sink_take(&hard->recorder->sideband.sink, &round, error);
}

static uint64_t settled_ns(uint64_t now_ns)
{
	return now_ns - MIN(now_ns, PUBLISHING_NS);
}

int drain_rings(struct hardware *hard, struct ptsight_error *error)
{
	const struct setup *setup = &hard->plan.setup;
	uint64_t now_ns = drain_now_ns(hard), complete_ns = settled_ns(now_ns);
	TRY(recorder_drain_events(hard->recorder, error)); // a round must follow the patched code
	for (size_t i = 0; i < hard->lane_count; i++) {
		if (!setup->has_pt || setup->is_snapshot) {
			TRY(drain_records(hard, i, error));
			continue;
		}
		TRY(drain_packets(hard, i, now_ns, error));
		complete_ns = MIN(complete_ns, hard->lanes[i].complete_ns);
	}
	return setup->is_snapshot ? 0 : send_round(hard, complete_ns, error);
}

int drain_snapshot(struct hardware *hard, struct ptsight_error *error)
{
	const struct sink *sink = &hard->recorder->sideband.sink;
	events_enable(&hard->events, false);
	uint64_t now_ns = drain_now_ns(hard);
	bool captured = true;
	for (size_t i = 0; i < hard->lane_count; i++)
		captured &= packet_stream_capture(&hard->lanes[i].stream,
						  &hard->events.channels.items[i].ring,
						  hard->recorder->options.snapshot_bytes);
	if (hard->tracing)
		events_enable(&hard->events, true);
	if (!captured)
		return fail_no_memory(error);

	TRY(drain_rings(hard, error));
	for (size_t i = 0; i < hard->lane_count; i++) {
		struct lane *lane = &hard->lanes[i];
		uint64_t tsc = packet_stream_first_tsc(&lane->stream);
		uint64_t first_ns = tsc ? time_of_tsc(&hard->plan.setup.clock, tsc) : now_ns;
		TRY(turns_send(&lane->turns, lane->stream.cpu, first_ns, sink, error));
		TRY(packet_stream_flush(&lane->stream, sink, error));
	}
	return send_round(hard, settled_ns(now_ns), error);
}
