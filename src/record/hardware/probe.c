// Finding out what would open, without recording anything.
#include "record/hardware/hardware.h"
#include "record/hardware/plan.h"
#include "record/hardware/self_test.h"

/** The lock limit is shared, so only the rings of all CPUs together tell what fits. */
static int try_plan(struct plan *plan, enum backend backend, struct ptsight_error *error)
{
	TRY(plan_make(plan, backend, &(struct recorder_options){ 0 }, "", error));
	const struct id_list threads = { { &(pid_t){ 0 }, 1, 1 } };
	struct events events = { 0 };
	int status;
	do
		status = events_open(&events, &plan->events, &plan->cpus, &threads, error);
	while (status == -ENOBUFS && plan_shrink(plan));
	TRY(status);
	status = plan_read_clock(plan, &events, error);
	events_close(&events);
	return status;
}

int hardware_probe(enum backend backend, struct ring_offer *offer, struct ptsight_error *error)
{
	AUTO(plan) struct plan plan = { 0 };
	int status = try_plan(&plan, backend, error);
	*offer = (struct ring_offer){ plan.wanted_bytes, plan.ring_bytes,
				      plan_wanted_lock_bytes(&plan) };
	return status;
}

int hardware_probe_fitness(branch_counter *count, struct ptsight_error *error)
{
	TRY(self_test_run(count, error));
	AUTO(plan) struct plan plan = { 0 };
	TRY(try_plan(&plan, BACKEND_PT, error));
	return plan_check_rings(&plan, error);
}
