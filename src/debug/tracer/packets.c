// Which packets of a ring can be decoded, and which of the journal's records those still need.
#include "base/bytes.h"
#include "debug/tracer/state.h"
#include "packet/packet.h"
#include "record/hardware/ring.h"

#define TSC_PACKET_BITS 56
#define MIN_COMPACTED_BYTES (4ul << 20)
#define MAX_JOURNAL_BYTES (128ul << 20) // beyond which old packets go, so that their code can

static struct ring_view view_from(struct ring_view view, const uint8_t *start)
{
	size_t skipped = start ? (size_t)(start - view.bytes) : view.size;
	return (struct ring_view){ view.bytes + skipped, view.size - skipped,
				   view.offset + skipped };
}

struct ring_view view_tail(struct ring_view view, size_t size)
{
	for (; size < view.size; size *= 2) {
		const uint8_t *psb = packet_find_psb(view.bytes + view.size - size, size);
		if (psb)
			return view_from(view, psb);
	}
	return view;
}

/** Returns the time of the PSB that starts @view, or UINT64_MAX if that cannot be known. */
static uint64_t start_ns(const struct ptsight_tracer *tracer, const struct lifeline *thread,
			 struct ring_view view)
{
	const struct tsc_clock *clock = &tracer->setup.clock;
	struct packet packet = { PACKET_PSB };
	for (size_t at = 0; clock->multiplier && at < view.size && packet.type != PACKET_PSBEND &&
			    packet_parse(view.bytes + at, view.size - at, &packet);
	     at += packet.size) {
		uint64_t ahead =
			sign_extend(packet.payload - thread->reference_tsc, TSC_PACKET_BITS);
		if (packet.type == PACKET_TSC)
			return time_of_tsc(clock, thread->reference_tsc + ahead);
	}
	return UINT64_MAX;
}

int tracer_view(struct ptsight_tracer *tracer, struct lifeline *thread, struct ring_view *view,
		struct ptsight_error *error)
{
	if (tracer->supplier->fetch && !tracer->supplier->fetch(thread))
		return fail_no_memory(error);
	*view = ring_view(&thread->ring);
	while (view->size >= PSB_BYTES && start_ns(tracer, thread, *view) < tracer->floor_ns)
		*view = view_from(*view,
				  packet_find_psb(view->bytes + PSB_BYTES, view->size - PSB_BYTES));
	return 0;
}

/** Keeps what the oldest packet needs. A thread that is idle would keep all, but for the limit. */
static int compact(struct ptsight_tracer *tracer, struct ptsight_error *error)
{
	struct journal *journal = &tracer->journal;
	size_t count = journal->records.count;
	// A thread may have packets on their way, so the later half of the records always stays.
	uint64_t middle_ns = journal->records.items[count / 2]->time_ns, oldest_ns = middle_ns;
	vector_each(thread, &tracer->threads) {
		struct ring_view view;
		if (!is_traced(*thread))
			continue;
		TRY(tracer_view(tracer, *thread, &view, error));
		oldest_ns = MIN(oldest_ns, start_ns(tracer, *thread, view));
	}
	if (journal->record_bytes > MAX_JOURNAL_BYTES)
		oldest_ns = middle_ns;
	TRY_MEMORY(journal_compact(journal, oldest_ns), error);
	if (journal->records.count < count)
		tracer->floor_ns = MAX(tracer->floor_ns, oldest_ns);
	tracer->compacted_bytes = journal_bytes(journal);
	return 0;
}

int tracer_note(struct ptsight_tracer *tracer, const struct record *record,
		struct ptsight_error *error)
{
	TRY_MEMORY(journal_add(&tracer->journal, record), error);
	uint64_t due_bytes = MAX(tracer->compacted_bytes, MIN_COMPACTED_BYTES) * 3 / 2;
	return journal_bytes(&tracer->journal) > due_bytes ? compact(tracer, error) : 0;
}
