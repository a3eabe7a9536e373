// A module with light tracepoints, some of them nested as interrupts would nest them.
#include <linux/module.h>
#include <linux/smp.h>
#include <linux/tracepoint.h>
#include <ptsight/tracepoint_kernel.h>

#include "slots.h"

// A module's own tracepoint, as TRACE_EVENT would define it.
#ifndef DECLARE_TRACE_EVENT // from Linux 6.16 on, DECLARE_TRACE adds _tp to the name
#define DECLARE_TRACE_EVENT DECLARE_TRACE
#endif

DECLARE_TRACE_EVENT(pointed_poked, TP_PROTO(long a, long b), TP_ARGS(a, b));
DEFINE_TRACE(pointed_poked, TP_PROTO(long a, long b), TP_ARGS(a, b));

static int poke(const char *value, const struct kernel_param *parameter)
{
	trace_pointed_poked(7, 9);
	return 0;
}

module_param_call(poke, poke, NULL, NULL, 0200);

/** Holds a slot open, as an interrupted probe does, while the deeper levels use theirs. */
static void nest(long depth)
{
	PTSIGHT_POINT(nested, depth);
	struct ptsight_record *record = ptsight_reserve();
	if (!record)
		return;
	char *name = (char *)(record + 1);
	int size = sprintf(name, "level%ld", depth);
	nest(depth + 1);
	PTSIGHT_POINT(intact, depth, strncmp(name, "level", 5) == 0 && name[5] == '0' + depth);
	ptsight_commit(record, PTSIGHT_ID_NAME, size, current);
}

static void in_interrupt_of_cpu(void *unused)
{
	PTSIGHT_POINT(on_cpu, smp_processor_id());
}

static int __init start(void)
{
	unsigned long flags;
	PTSIGHT_BEGIN(loading);
	PTSIGHT_POINT(kernel_four, -1, U64_MAX, (char)'a', THIS_MODULE == NULL);
	on_each_cpu(in_interrupt_of_cpu, NULL, true);
	local_irq_save(flags);
	nest(0);
	local_irq_restore(flags);
	PTSIGHT_END(loading);
	return 0;
}

static void __exit stop(void)
{
}

module_init(start);
module_exit(stop);
MODULE_LICENSE("Dual MIT/GPL");
