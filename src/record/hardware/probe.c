// Finding out what would open, without recording anything.
#include "record/hardware/hardware.h"
#include "record/hardware/plan.h"

static int try_plan(struct plan *plan, struct ptsight_error *error)
{
	// One ring that follows this thread; on a hybrid CPU, on the first kind of core.
	struct cpu anywhere = { -1, plan->cpus.all.items[0].config_bits };
	const struct cpu_list cpus = { { &anywhere, 1, 1 } };
	const struct id_list threads = { { &(pid_t){ 0 }, 1, 1 } };
	plan->events.lead.inherit = plan->events.sideband.inherit = 0;

	struct events events = { 0 };
	int status;
	do
		status = events_open(&events, &plan->events, &cpus, &threads, error);
	while (status == -ENOBUFS && plan_shrink(plan));
	TRY(status);
	status = plan_read_clock(plan, &events, error);
	events_close(&events);
	return status;
}

int hardware_probe(enum backend backend, struct ring_offer *offer, struct ptsight_error *error)
{
	struct plan plan = { 0 };
	int status = plan_make(&plan, backend, &(struct recorder_options){ 0 }, "", error);
	if (status == 0)
		status = try_plan(&plan, error);
	*offer = (struct ring_offer){ plan.wanted_bytes, plan.ring_bytes,
				      plan_wanted_lock_bytes(&plan) };
	plan_fini(&plan);
	return status;
}
