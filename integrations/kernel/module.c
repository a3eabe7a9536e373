// ptsight.ko: sends the kernel's tracepoints to QEMU or gem5. This file has its parameters.
#include "parts.h"

#include <linux/module.h>
#include <linux/slab.h>

static char *transport = "auto";
module_param(transport, charp, 0444);
MODULE_PARM_DESC(transport, "auto (default), qemu, gem5 or none");

// The module's lock for parameters guards these.
static char *events;
static bool flow;
static bool is_ready; // insmod sets the parameters before start()

static int set_events(const char *value, const struct kernel_param *parameter)
{
	char *copy = kstrndup(value, strcspn(value, "\n"), GFP_KERNEL);
	int status = !copy ? -ENOMEM : is_ready ? choose_events(value) : 0;
	if (status == 0)
		swap(events, copy);
	kfree(copy);
	flow_describe_code(); // which a probe changes as it comes or goes
	return status;
}

static int get_events(char *buffer, const struct kernel_param *parameter)
{
	return scnprintf(buffer, PAGE_SIZE, "%s\n", events ?: "");
}

static void free_events(void *unused)
{
	kfree(events);
}

static const struct kernel_param_ops events_operations = {
	.set = set_events,
	.get = get_events,
	.free = free_events,
};
module_param_cb(events, &events_operations, NULL, 0644);
MODULE_PARM_DESC(events, "NAME, GROUP or GROUP:NAME, with commas between; a NAME may have * and ?");

static int set_flow(const char *value, const struct kernel_param *parameter)
{
	bool wanted;
	int status = kstrtobool(value, &wanted);
	if (status == 0 && is_ready && wanted)
		status = flow_start();
	if (status == 0 && !wanted)
		flow_stop();
	flow = status == 0 ? wanted : flow;
	return status;
}

static const struct kernel_param_ops flow_operations = { .set = set_flow, .get = param_get_bool };
module_param_cb(flow, &flow_operations, &flow, 0644);
MODULE_PARM_DESC(flow, "tell gem5's importer of the kernel's code, its tasks and their files");

static int __init start(void)
{
	kernel_param_lock(THIS_MODULE);
	int status = transport_open(transport);
	if (status == 0 && events)
		status = choose_events(events);
	if (status == 0 && flow)
		status = flow_start();
	is_ready = status == 0;
	if (!is_ready) {
		choose_no_events();
		transport_close();
	}
	kernel_param_unlock(THIS_MODULE);
	return status;
}

static void __exit stop(void)
{
	kernel_param_lock(THIS_MODULE);
	is_ready = false;
	flow_stop();
	choose_no_events();
	transport_close();
	kernel_param_unlock(THIS_MODULE);
}

module_init(start);
module_exit(stop);
MODULE_DESCRIPTION("Sends tracepoints to QEMU or gem5, for ptsight");
MODULE_LICENSE("Dual MIT/GPL");
