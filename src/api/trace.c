// A public trace: its flow and its tracepoints, merged by time.
#include "api/events.h"
#include "base/sized.h"

#define ALL_KINDS (FLOW_KINDS | PTSIGHT_KIND_TRACEPOINT | PTSIGHT_KIND_GAP)

struct ptsight_trace {
	struct reading reading;
	struct flow_events flow;
	struct point_events points;
	bool has_flow, has_points;
	struct ptsight_error
		failure; // it waits for the events before it to be read, and then stays
};

DEFINE_AUTO(ptsight_trace, ptsight_trace_close)

static int open_series(struct ptsight_trace *trace, uint32_t kinds, struct ptsight_error *error)
{
	const struct source *source = &trace->points.source;
	if (kinds & PTSIGHT_KIND_TRACEPOINT)
		TRY(point_events_open(&trace->points, &trace->reading, error));
	trace->has_points = trace->points.has_more;
	trace->has_flow = (kinds & FLOW_KINDS || !(kinds & PTSIGHT_KIND_TRACEPOINT)) &&
			  (!trace->has_points || source->setup.has_pt);
	if (trace->has_flow)
		return flow_events_open(&trace->flow, &trace->reading, kinds, error);
	if (trace->has_points)
		return 0;
	return fail(error, ENODATA,
		    "%s has no tracepoint events; put PTSIGHT_POINT(name) from "
		    "<ptsight/tracepoint.h> into the program, and record it again",
		    source->name);
}

int ptsight_trace_open(const char *path, uint32_t kinds,
		       const struct ptsight_trace_options *options, struct ptsight_trace **out,
		       struct ptsight_error *error)
{
	if (!kinds || kinds & ~ALL_KINDS)
		return fail(error, EINVAL,
			    "0x%x is no set of kinds that libptsight %s knows; join some of enum "
			    "ptsight_kind with |",
			    kinds, ptsight_version());
	AUTO(ptsight_trace) struct ptsight_trace *trace = calloc(1, sizeof(*trace));
	TRY_MEMORY(trace, error);
	TRY(reading_init(&trace->reading, path, options, error));
	TRY(open_series(trace, kinds, error));
	*out = TAKE(trace);
	return 0;
}

/** With a flow, it is the session that knows all threads. */
static int check_thread(const struct ptsight_trace *trace, struct ptsight_error *error)
{
	const struct selection *selection = &trace->reading.session.selection;
	if (trace->has_flow || trace->points.has_met_thread || !selection->tids.count)
		return 0;
	return fail(error, ENOENT, "%s has no events of thread %u; leave tid 0 to see all threads",
		    trace->reading.path, *selection->tids.items);
}

/** Returns 1, or 0 at the end. What has no time comes last. */
static int next_event(struct ptsight_trace *trace, struct ptsight_event *event,
		      struct ptsight_error *error)
{
	const struct ptsight_event *branch;
	uint64_t point_ns;
	TRY(flow_events_peek(&trace->flow, &branch, error));
	int has_point = trace->has_points ? point_events_peek(&trace->points, &point_ns, error) : 0;
	TRY(has_point);
	// The flow may begin before its clock does.
	if (has_point &&
	    (!branch || (point_ns < branch->time_ns &&
			 (branch->time_ns != PTSIGHT_UNKNOWN || !trace->flow.has_more)))) {
		TRY(point_events_take(&trace->points, event, error));
		return 1;
	}
	if (!branch)
		return check_thread(trace, error);
	*event = *branch;
	trace->flow.next++;
	return 1;
}

ssize_t ptsight_trace_read(struct ptsight_trace *trace, struct ptsight_event *events,
			   size_t event_size, size_t capacity, struct ptsight_error *error)
{
	TRY(sized_check(event_size, sizeof(*events), "ptsight_event", error));
	if (!capacity)
		return fail(error, EINVAL, "there is no room for an event; give a capacity");
	arena_fini(&trace->points.memory);
	trace->points.memory = (struct arena){ 0 };

	size_t count = 0;
	while (count < capacity && !trace->failure.code) {
		struct ptsight_event event;
		struct ptsight_error failure;
		int more = next_event(trace, &event, &failure);
		if (more < 0)
			trace->failure = failure;
		if (more <= 0)
			break;
		sized_put(events, event_size, count++, &event, sizeof(event));
	}
	if (count || !trace->failure.code)
		return (ssize_t)count;
	*error = trace->failure;
	return error_code(error);
}

void ptsight_trace_close(struct ptsight_trace *trace)
{
	if (!trace)
		return;
	point_events_close(&trace->points);
	reading_fini(&trace->reading);
	vector_fini(&trace->flow.queue);
	free(trace);
}
