// Passing what the drainer has taken from the rings on to the sink.
#include "base/bytes.h"
#include "base/clock.h"
#include "perfdata/parse.h"
#include "record/hardware/state.h"

// A record is stamped a moment before it can be read, and a turn's packets follow its end.
#define PUBLISHING_NS (10 * NS_PER_MS)
#define FLUSH_INTERVAL_NS (100 * NS_PER_MS)
#define MIN_BYTES_PER_SWITCH 8 // a turn has two switches, and some 16 bytes of packets at least

uint64_t drain_now_ns(const struct hardware *hard)
{
	const struct setup *setup = &hard->plan.setup;
	return setup->has_pt ? time_of_tsc(&setup->clock, kernel_tsc()) : monotonic_ns();
}

void drain_switch(struct hardware *hard, bool on)
{
	if (!on && hard->tracing)
		hard->traced_until_ns = drain_now_ns(hard);
	drainer_switch(&hard->drainer, on);
	if (on) {
		hard->traced_from_ns = drain_now_ns(hard);
		hard->traced_until_ns = UINT64_MAX;
	}
	hard->tracing = on;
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

/** No event has run on the CPU since packets were last published, so that is where the hole is. */
static int check_witness(struct hardware *hard, struct lane *lane, uint64_t time_ns,
			 struct ptsight_error *error)
{
	return witness_take_absence(&lane->witness)
		       ? packet_stream_cut(&lane->stream, lane->published, time_ns,
					   &hard->recorder->sideband.sink, error)
		       : 0;
}

/** The kernel switches off only an event that has met a full ring. */
static bool needs_witness(const struct hardware *hard, const struct lane *lane, uint64_t time_ns)
{
	return lane->stream.cut_count && time_ns >= hard->traced_from_ns &&
	       time_ns < hard->traced_until_ns;
}

static int take_publication(struct hardware *hard, struct lane *lane, const struct record *record,
			    bool tells_of_loss, struct ptsight_error *error)
{
	lane->published = record->loss.offset;
	lane->ended_ns = 0;
	// In a ring that is overwritten, the offset cannot be traced to any packets.
	hard->has_holes |= tells_of_loss && hard->plan.setup.is_snapshot;
	if (!tells_of_loss || hard->plan.setup.is_snapshot)
		return 0;
	return packet_stream_cut(&lane->stream, record->loss.offset, record->time_ns,
				 &hard->recorder->sideband.sink, error);
}

static int take_record(struct hardware *hard, struct lane *lane, const uint8_t *bytes,
		       struct ptsight_error *error)
{
	struct record record;
	enum parsed parsed = parse_kernel_record(&hard->plan.events.lead, bytes, &record);
	uint32_t type = load_u32(bytes);
	if (parsed == DAMAGED || (parsed != PARSED && type != PERF_RECORD_AUX))
		return 0;
	bool is_switch = type == PERF_RECORD_SWITCH || type == PERF_RECORD_SWITCH_CPU_WIDE;
	if (is_switch && witness_confirm(&lane->witness, &record))
		return 0;
	if (type == PERF_RECORD_LOST) // the twin may be among them
		lane->witness = (struct witness){ 0 };
	TRY(check_witness(hard, lane, record.time_ns, error));
	if (is_switch)
		witness_expect(&lane->witness, &record, needs_witness(hard, lane, record.time_ns));

	if (type == PERF_RECORD_AUX)
		return take_publication(hard, lane, &record, parsed == PARSED, error);
	// The events of whole CPUs trace on through any exec.
	if (!hard->plan.setup.system_wide && !execs_note(&hard->execs, &record))
		return fail_no_memory(error);
	if (record.kind == RECORD_SWITCH)
		return take_switch(hard, lane, &record, error);
	return record.kind == RECORD_LOST ? send_loss(hard, &record, error)
					  : drain_pass(hard, &record, error);
}

static bool has_flowing_packets(const struct hardware *hard)
{
	return hard->plan.setup.has_pt && !hard->plan.setup.is_snapshot;
}

static int take_batch(struct hardware *hard, const struct batch *batch, uint64_t now_ns,
		      struct ptsight_error *error)
{
	const struct sink *sink = &hard->recorder->sideband.sink;
	struct lane *lane = &hard->lanes[batch->channel];
	for (size_t at = 0; at < batch->record_bytes; at += kernel_record_size(batch->bytes + at))
		TRY(take_record(hard, lane, batch->bytes + at, error));
	lane->was_full = batch->record_bytes ? batch->were_records_full : lane->was_full;
	if (!has_flowing_packets(hard))
		return 0;
	if (batch->cut != NO_CUT)
		TRY(packet_stream_cut(&lane->stream, batch->cut, now_ns, sink, error));
	lane->moved_ns = batch->packet_bytes ? now_ns : lane->moved_ns;
	return packet_stream_add(&lane->stream, batch->bytes + batch->record_bytes,
				 batch->packet_bytes, sink, error);
}

int drain_last_losses(struct hardware *hard, struct ptsight_error *error)
{
	// The kernel tells of a loss only with the next record, and gives no count without one.
	for (size_t i = 0; i < hard->lane_count; i++) {
		struct lane *lane = &hard->lanes[i];
		struct record lost = { RECORD_LOST, NO_THREAD, NO_THREAD, drain_now_ns(hard),
				       .loss = { LOSS_SIDEBAND, lane->stream.cpu } };
		TRY(lane->was_full ? send_loss(hard, &lost, error)
				   : check_witness(hard, lane, lost.time_ns, error));
	}
	return execs_judge(&hard->execs, UINT64_MAX, hard->recorder, error);
}

/**
 * Setting the filter anew makes the kernel stop and restart the event within one interrupt. That
 * publishes the packets and, unlike switching it off and on, lets nothing run untraced.
 */
static void keep_packets_coming(struct hardware *hard, size_t index, uint64_t now_ns)
{
	struct lane *lane = &hard->lanes[index];
	if (hard->plan.is_live && hard->plan.can_flush && hard->tracing && lane->is_busy &&
	    now_ns - lane->moved_ns >= FLUSH_INTERVAL_NS) {
		descriptors_control(&hard->events.channels.items[index].leads,
				    PERF_EVENT_IOC_SET_FILTER, (uintptr_t)hard->plan.filter);
		lane->moved_ns = now_ns;
	}
}

/** Moves `complete_ns` on, once all that the rings held at @now_ns has been passed on. */
static void settle(const struct hardware *hard, struct lane *lane, uint64_t now_ns)
{
	// The event runs on from one thread to the next if both inherited it, or if it is the
	// CPU's, and then the end of a turn publishes nothing.
	bool is_owed = lane->ended_ns && lane->is_busy && hard->tracing;
	if (packet_stream_position(&lane->stream) >= lane->published)
		lane->complete_ns = is_owed ? lane->ended_ns - 1 : now_ns;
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
	uint64_t now_ns = drain_now_ns(hard), complete_ns = settled_ns(now_ns);
	TRY(recorder_drain_events(hard->recorder, error)); // a round must follow the patched code
	size_t count;
	TRY(drainer_collect(&hard->drainer, &count, error));
	while (count--) {
		AUTO(free) struct batch *batch = drainer_take(&hard->drainer);
		TRY(take_batch(hard, batch, now_ns, error));
	}
	// A thread's record can be read before its next one is stamped.
	TRY(execs_judge(&hard->execs, now_ns, hard->recorder, error));
	for (size_t i = 0; has_flowing_packets(hard) && i < hard->lane_count; i++) {
		keep_packets_coming(hard, i, now_ns);
		settle(hard, &hard->lanes[i], now_ns);
		complete_ns = MIN(complete_ns, hard->lanes[i].complete_ns);
	}
	return hard->plan.setup.is_snapshot ? 0 : send_round(hard, complete_ns, error);
}

int drain_snapshot(struct hardware *hard, struct ptsight_error *error)
{
	const struct sink *sink = &hard->recorder->sideband.sink;
	drainer_switch(&hard->drainer, false);
	uint64_t now_ns = drain_now_ns(hard);
	bool captured = true;
	for (size_t i = 0; i < hard->lane_count; i++)
		captured &= packet_stream_capture(&hard->lanes[i].stream,
						  &hard->events.channels.items[i].ring,
						  hard->recorder->options.snapshot_bytes);
	if (hard->tracing)
		drainer_switch(&hard->drainer, true);
	TRY_MEMORY(captured, error);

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
