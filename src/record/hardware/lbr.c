// Which event to sample, and on which CPUs.
#include "record/hardware/lbr.h"

#include "base/text.h"
#include "record/hardware/kernel.h"

#define CONFIG_UNIT_SHIFT 32	// a generic event names its kind of core up here
#define AMD_TAKEN_BRANCHES 0xc4 // the only event that BRS can be sampled with

static unsigned depth_of(const char *unit)
{
	return (unsigned)machine_number(10, 0, FORMATTED(PMU_FOLDER "%s/caps/branches", unit));
}

/** A hybrid CPU has a unit for each kind of core, and an event counts only on those of its own. */
static int add_hybrid_cpus(struct lbr *lbr, struct cpu_list *cpus, struct ptsight_error *error)
{
	static const char *const units[] = { "cpu_core", "cpu_atom", "cpu_lowpower" };
	for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
		int64_t type = machine_number(10, -1, FORMATTED(PMU_FOLDER "%s/type", units[i]));
		if (type < 0 || !depth_of(units[i]))
			continue;
		TRY(machine_add_cpus(FORMATTED(PMU_FOLDER "%s/cpus", units[i]),
				     (uint64_t)type << CONFIG_UNIT_SHIFT, cpus, error));
		lbr->depth = MAX(lbr->depth, depth_of(units[i]));
		lbr->is_hybrid = true;
	}
	return 0;
}

int lbr_find(struct lbr *lbr, struct cpu_list *cpus, struct ptsight_error *error)
{
	*lbr = (struct lbr){ depth_of("cpu"), .type = PERF_TYPE_HARDWARE,
			     .config = PERF_COUNT_HW_CPU_CYCLES };
	TRY(lbr->depth ? machine_add_cpus(ONLINE_CPUS, 0, cpus, error)
		       : add_hybrid_cpus(lbr, cpus, error));
	if (!cpus->all.count)
		return fail(error, ENODEV, "this machine has no branch stacks (LBR)%s",
			    machine_processor().is_virtual ? ", as is usual in a virtual one" : "");
	char event[SETTING_BYTES];
	lbr->counts_branches = machine_text(event, PMU_FOLDER "cpu/events/branch-brs");
	if (lbr->counts_branches) {
		lbr->type = PERF_TYPE_RAW;
		lbr->config = AMD_TAKEN_BRANCHES;
	}
	return 0;
}
