// The attributes of the events, and the sizes of their rings.
#include "record/hardware/plan.h"

#include "record/hardware/breakpoints.h"
#include "record/hardware/intel_pt.h"
#include "record/hardware/lbr.h"
#include "record/hardware/refusal.h"

#define DEFAULT_PSB_PERIOD 3	 // every 16 KiB
#define DEFAULT_PERIOD 1000003ul // a prime, so as not to keep step with a loop
#define DEFAULT_TOTAL_BYTES (256ul << 20)
// Even at 900 MB/s, such a ring lasts 3 ms from its first mark, about a scheduler's time slice.
#define MIN_DEFAULT_BYTES (4ul << 20)
#define MAX_DEFAULT_BYTES (32ul << 20)
// The kernel learns of free room only at a mark, so a ring with fewer than four would run full.
#define MIN_RING_BYTES (4 * PAGE_BYTES)
#define MIN_RECORDS_BYTES (32ul << 10)
#define MAX_RECORDS_BYTES (1ul << 20)
#define LIVE_WATERMARK_BYTES (64ul << 10)

static size_t power_of_two_from(size_t least)
{
	return least <= 1 ? 1 : 2ul << (63 - __builtin_clzl(least - 1));
}

/** Sideband has an event of its own, since it must go on while the lead is switched off. */
static void plan_attributes(struct plan *plan, const struct recorder_options *options)
{
	struct perf_event_attr *lead = &plan->events.lead, *sideband = &plan->events.sideband;
	*lead = (struct perf_event_attr){
		.size = sizeof(*lead),
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |
			       PERF_SAMPLE_TIME | PERF_SAMPLE_CPU,
		.sample_id_all = 1,
		.disabled = 1,
		.inherit = !options->system_wide,
		.enable_on_exec = options->argv && !options->system_wide,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.exclude_guest = 1,
		.watermark = 1,
	};
	*sideband = *lead;
	sideband->type = PERF_TYPE_SOFTWARE;
	sideband->config = PERF_COUNT_SW_DUMMY;
	sideband->mmap = sideband->mmap2 = sideband->comm = sideband->comm_exec = 1;
	sideband->task = 1;

	lead->enable_on_exec &= !options->marks[MARK_START];
	lead->exclude_kernel = !options->with_kernel;
	lead->exclude_user = options->without_user;
}

static int plan_packets(struct plan *plan, const struct recorder_options *options,
			const char *program, struct ptsight_error *error)
{
	struct intel_pt unit;
	TRY(intel_pt_find(&unit, error));
	TRY(machine_add_cpus(ONLINE_CPUS, 0, &plan->cpus, error));
	// A snapshot is of no use before its first PSB.
	TRY(intel_pt_configure(options->pt_terms, !options->without_cycles,
			       options->snapshot_bytes ? 0 : DEFAULT_PSB_PERIOD,
			       &unit.config.control, error));
	if (options->filter_count) {
		TRY(filter_make(options, program, unit.address_ranges, plan->filter, error));
		plan->setup.filter = plan->events.filter = plan->filter;
	}
	plan->setup.has_pt = true;
	plan->setup.pt = unit.config;
	plan->can_flush = unit.address_ranges > 0;
	plan->events.what = "Intel PT";
	plan->events.lead.type = unit.type;
	plan->events.lead.config = unit.config.control;
	plan->events.sideband.context_switch = 1;
	plan->events.lead.context_switch = !plan->setup.is_snapshot; // see witness.h

	size_t share = power_of_two_from(DEFAULT_TOTAL_BYTES / MAX(plan->cpus.all.count, 1));
	plan->wanted_bytes = MIN(MAX(share, MIN_DEFAULT_BYTES), MAX_DEFAULT_BYTES);
	return 0;
}

static int plan_samples(struct plan *plan, const struct recorder_options *options,
			struct ptsight_error *error)
{
	struct lbr lbr;
	TRY(lbr_find(&lbr, &plan->cpus, error));
	struct perf_event_attr *lead = &plan->events.lead, *sideband = &plan->events.sideband;
	lead->type = lbr.type;
	lead->config = lbr.config;
	lead->sample_period = options->period ? options->period : DEFAULT_PERIOD;
	lead->sample_type |= PERF_SAMPLE_PERIOD | PERF_SAMPLE_BRANCH_STACK;
	lead->branch_sample_type = PERF_SAMPLE_BRANCH_ANY |
				   (options->without_user ? 0 : PERF_SAMPLE_BRANCH_USER) |
				   (options->with_kernel ? PERF_SAMPLE_BRANCH_KERNEL : 0);
	// With no packets to match, any clock will do, and this one can always be read.
	lead->use_clockid = sideband->use_clockid = 1;
	lead->clockid = sideband->clockid = CLOCK_MONOTONIC;

	struct processor processor = machine_processor();
	plan->setup.pt.cpu = processor.is_intel ? processor.model : (struct cpu_model){ 0 };
	plan->setup.sampling.type = lead->type;
	plan->setup.sampling.config = lead->config;
	plan->setup.sampling.period = lead->sample_period;
	plan->setup.sampling.branch_sample_type = lead->branch_sample_type;
	plan->counts_branches = lbr.counts_branches;
	plan->events.what = "the sampling of branch stacks";
	plan->wanted_bytes = MIN_DEFAULT_BYTES;
	return 0;
}

static struct ring_sizes sizes_for(const struct plan *plan, size_t bytes)
{
	if (!plan->setup.has_pt)
		return (struct ring_sizes){ .records = bytes };
	return (struct ring_sizes){ MIN(MAX(bytes / 4, MIN_RECORDS_BYTES), MAX_RECORDS_BYTES),
				    bytes, plan->setup.is_snapshot };
}

static void set_size(struct plan *plan, size_t bytes)
{
	struct event_plan *events = &plan->events;
	plan->ring_bytes = bytes;
	events->sizes = sizes_for(plan, bytes);
	events->lead.wakeup_watermark = (uint32_t)(events->sizes.records / 4);
	// While a thread runs, its packets are published only at these marks.
	size_t watermark = bytes / 4;
	if (plan->setup.has_pt && !plan->setup.is_snapshot)
		events->lead.aux_watermark =
			(uint32_t)(plan->is_live ? MIN(watermark, LIVE_WATERMARK_BYTES)
						 : watermark);
}

bool plan_shrink(struct plan *plan)
{
	if (plan->ring_bytes <= MIN_RING_BYTES)
		return false;
	set_size(plan, plan->ring_bytes / 2);
	return true;
}

size_t plan_wanted_lock_bytes(const struct plan *plan)
{
	struct ring_sizes sizes = sizes_for(plan, plan->wanted_bytes);
	return ring_locked_bytes(&sizes) + PAGE_BYTES + HIT_RING_BYTES;
}

int plan_check_rings(const struct plan *plan, struct ptsight_error *error)
{
	size_t needed = plan->setup.is_snapshot ? plan->wanted_bytes : MIN_DEFAULT_BYTES;
	if (plan->ring_bytes >= needed)
		return 0;
	error_set(error, -ENOBUFS,
		  "Intel PT would lose packets with rings of %zu KiB, less than %zu (--backend pt "
		  "uses it anyway)",
		  plan->ring_bytes >> 10, needed >> 10);
	refusal_add_lock_limit(plan_wanted_lock_bytes(plan), error);
	return error_code(error);
}

int plan_make(struct plan *plan, enum backend backend, const struct recorder_options *options,
	      const char *program, struct ptsight_error *error)
{
	plan->is_live = options->is_live;
	plan->setup = (struct setup){ .per_cpu = true,
				      .system_wide = options->system_wide,
				      .with_kernel = options->with_kernel,
				      .is_snapshot = options->snapshot_bytes != 0 };
	plan_attributes(plan, options);
	TRY(backend == BACKEND_PT ? plan_packets(plan, options, program, error)
				  : plan_samples(plan, options, error));
	size_t cpus = plan->cpus.all.count;
	if (!cpus)
		return fail(error, ENODEV, ONLINE_CPUS " names no CPU");

	size_t asked = MAX(options->snapshot_bytes, options->buffer_bytes);
	if (asked)
		plan->wanted_bytes = power_of_two_from(MAX(asked, MIN_RING_BYTES));
	set_size(plan, plan->wanted_bytes);
	struct permissions permissions = machine_permissions();
	uint64_t share = permissions_lock_limit(&permissions, cpus) / cpus;
	while (ring_locked_bytes(&plan->events.sizes) > share && plan_shrink(plan))
		;
	return 0;
}

int plan_make_for_thread(struct plan *plan, struct ptsight_error *error)
{
	// Timing packets would crowd the branches out of a small ring.
	const struct recorder_options options = { .snapshot_bytes = PAGE_BYTES,
						  .without_cycles = true,
						  .pt_terms = "mtc=0,mtc_period=0" };
	TRY(plan_make(plan, BACKEND_PT, &options, "", error));
	plan->setup.per_cpu = false;
	plan->events.lead.inherit = plan->events.sideband.inherit = 0;
	plan->events.sideband.context_switch = 0;
	plan->events.lead.wakeup_watermark = 0;
	plan->cpus.all.items[0] = (struct cpu){ -1 };
	plan->cpus.all.count = 1;
	return 0;
}

void auto_plan(struct plan *plan)
{
	vector_fini(&plan->cpus.all);
}

int plan_read_clock(struct plan *plan, const struct events *events, struct ptsight_error *error)
{
	if (!plan->setup.has_pt)
		return 0;
	plan->setup.clock = ring_clock(&events->channels.items[0].ring);
	if (plan->setup.clock.multiplier)
		return 0;
	return fail(error, ENOTSUP,
		    "the kernel's clock does not follow the TSC, so the threads in a CPU's packets "
		    "cannot be told apart; see dmesg for 'TSC unstable', and in a virtual machine "
		    "boot with no-kvmclock");
}
