// Opening and controlling events: the checks of kernel/events/core.c and arch/x86/events.
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>

#include "base/cleanup.h"
#include "double.h"

#define BIT(n) (1ull << (n))
#define PT_CONFIG_BITS 0x8f7bfe33ull
#define PT_NOTNT_BIT BIT(55)
#define BRANCH_LEVELS (PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_KERNEL | PERF_SAMPLE_BRANCH_HV)

struct world world;

FILE *open_in_machine(const char *path, const char *mode)
{
	const char *folder = getenv("PTSIGHT_MACHINE");
	char full[PATH_MAX];
	snprintf(full, sizeof(full), "%s%s", folder ? folder : "", path);
	errno = ENOENT;
	return folder ? fopen(full, mode) : NULL;
}

FILE *kernel_open_file(const char *path)
{
	return open_in_machine(path, "re");
}

int64_t setting(const char *path, int base)
{
	char text[64];
	AUTO(file) FILE *file = kernel_open_file(path);
	return file && fgets(text, sizeof(text), file) ? strtoll(text, NULL, base) : 0;
}

bool has_capability(unsigned number)
{
	return setting("/quirks/capabilities", 10) >> number & 1;
}

unsigned online_cpus(void)
{
	return (unsigned)__builtin_popcountll((uint64_t)setting("/quirks/online", 10));
}

void note(const char *format, ...)
{
	AUTO(file) FILE *log = open_in_machine("/log", "ae");
	va_list arguments;
	va_start(arguments, format);
	if (log)
		vfprintf(log, format, arguments);
	va_end(arguments);
}

int refuse(int reason)
{
	errno = reason;
	return -1;
}

static bool is_allowed(const char *mask, uint64_t value)
{
	return setting(mask, 16) >> value & 1;
}

static bool is_valid_pt_config(uint64_t config)
{
	uint64_t mtc = config >> 14 & 15, cyc = config >> 19 & 15, psb = config >> 24 & 15;
	if (config & ~(PT_CONFIG_BITS | PT_NOTNT_BIT))
		return false;
	if ((config & BIT(1) || cyc || psb) && !setting(PT_FOLDER "caps/psb_cyc", 16))
		return false;
	if ((psb && !is_allowed(PT_FOLDER "caps/psb_periods", psb)) ||
	    (cyc && !is_allowed(PT_FOLDER "caps/cycle_thresholds", cyc)))
		return false;
	if ((config & BIT(9) || mtc) &&
	    (!setting(PT_FOLDER "caps/mtc", 16) || !is_allowed(PT_FOLDER "caps/mtc_periods", mtc)))
		return false;
	if ((config & BIT(4) && !setting(PT_FOLDER "caps/power_event_trace", 16)) ||
	    (config & BIT(31) && !setting(PT_FOLDER "caps/event_trace", 16)) ||
	    (config & PT_NOTNT_BIT && !setting(PT_FOLDER "caps/tnt_disable", 16)) ||
	    (config & BIT(12) && !setting(PT_FOLDER "caps/ptwrite", 16)) ||
	    (config & BIT(5) && !(config & BIT(12))))
		return false;
	return config & BIT(0) || !(config & BIT(13));
}

static int check_pt(const struct perf_event_attr *attr, pid_t tid, int cpu)
{
	if (!is_valid_pt_config(attr->config))
		return EINVAL;
	event_each(other) {
		bool share_cpu = other->cpu == cpu || other->cpu < 0 || cpu < 0;
		if (other->is_pt &&
		    ((other->tid < 0) != (tid < 0) || (other->tid == tid && share_cpu)))
			return EBUSY;
	}
	return setting("/quirks/busy", 10) ? EBUSY : 0;
}

static int check_sampling(const struct perf_event_attr *attr, int cpu)
{
	uint64_t atoms = (uint64_t)setting("/quirks/atom_cpus", 10), unit = attr->config >> 32;
	const char *own = cpu >= 0 && atoms >> cpu & 1 ? PT_FOLDER "../cpu_atom/type"
						       : PT_FOLDER "../cpu_core/type";
	if (atoms ? (int64_t)unit != setting(own, 10) : unit != 0)
		return ENOENT;
	if (!(attr->branch_sample_type & ~(uint64_t)BRANCH_LEVELS))
		return EINVAL;
	if (setting("/quirks/brs", 10) && (attr->type != PERF_TYPE_RAW || attr->config != 0xc4))
		return EINVAL;
	return 0;
}

static int check_permission(const struct perf_event_attr *attr, pid_t tid)
{
	int64_t paranoid = setting("/proc/sys/kernel/perf_event_paranoid", 10);
	bool sees_kernel =
		!attr->exclude_kernel || attr->branch_sample_type & PERF_SAMPLE_BRANCH_KERNEL;
	if (setting("/quirks/seccomp", 10))
		return EPERM;
	if (has_capability(CAP_SYS_ADMIN))
		return 0;
	if (paranoid > 2 || (paranoid > 1 && sees_kernel) || (paranoid > 0 && tid < 0))
		return EACCES;
	return tid > 0 && setting("/quirks/other_user", 10) ? EACCES : 0;
}

static int check_event(const struct perf_event_attr *attr, pid_t tid, int cpu, bool is_pt)
{
	if (attr->size < PERF_ATTR_SIZE_VER0 || (tid < 0 && cpu < 0) || cpu >= MAX_CPUS ||
	    (attr->remove_on_exec && (attr->enable_on_exec || setting("/quirks/old_kernel", 10))))
		return EINVAL;
	if (cpu >= 0 && !(setting("/quirks/online", 10) >> cpu & 1))
		return ENODEV;
	if (attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_RAW)
		return check_sampling(attr, cpu);
	if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK)
		return EOPNOTSUPP;
	if (is_pt)
		return check_pt(attr, tid, cpu);
	if (attr->type == PERF_TYPE_BREAKPOINT && setting("/quirks/no_debug_registers", 10))
		return ENOSPC;
	return attr->type == PERF_TYPE_SOFTWARE || attr->type == PERF_TYPE_BREAKPOINT ? 0 : ENOENT;
}

static int open_real(const struct perf_event_attr *attr, pid_t tid, int cpu, bool is_pt)
{
	struct perf_event_attr real = *attr;
	if (is_pt || attr->sample_type & PERF_SAMPLE_BRANCH_STACK) {
		real.sample_type &= ~(uint64_t)PERF_SAMPLE_BRANCH_STACK;
		real.type = PERF_TYPE_SOFTWARE;
		real.config = PERF_COUNT_SW_DUMMY;
	}
	// A virtual machine's TSC is often not the kernel's clock, so this one plays the TSC.
	real.use_clockid = 1;
	real.clockid = CLOCK_MONOTONIC;
	return (int)syscall(SYS_perf_event_open, &real, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

int kernel_open_event(const struct perf_event_attr *attr, pid_t tid, int cpu)
{
	bool is_pt = attr->type >= PERF_TYPE_MAX && attr->type == setting(PT_FOLDER "type", 10);
	int reason = check_permission(attr, tid);
	reason = reason ? reason : check_event(attr, tid, cpu, is_pt);
	if (reason)
		return refuse(reason);
	int fd = setting("/quirks/real", 10) ? open_real(attr, tid, cpu, is_pt)
					     : open("/dev/null", O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return -1;
	if (fd >= MAX_EVENTS)
		abort();
	world.events[fd] = (struct event){ true,	  !attr->disabled, is_pt,
					   .attr = *attr, .tid = tid,	   .cpu = cpu };
	note("%s type=%u config=%#llx tid=%d cpu=%d inherit=%u user=%d kernel=%d period=%llu\n",
	     is_self_test(&world.events[fd]) ? "self-test" : "open", attr->type, attr->config, tid,
	     cpu, (unsigned)attr->inherit, !attr->exclude_user, !attr->exclude_kernel,
	     attr->sample_period);
	return fd;
}

void kernel_close_event(int fd)
{
	if (!world.events[fd].is_open)
		abort();
	world.events[fd].is_open = false;
	close(fd);
}

static int set_output(struct event *event, struct event *target)
{
	bool is_one_clock = event->attr.use_clockid == target->attr.use_clockid &&
			    event->attr.clockid == target->attr.clockid;
	if (!target->is_open || event == target || event->cpu != target->cpu || !is_one_clock ||
	    (event->cpu < 0 && event->tid != target->tid) || event->own.page || !target->buffer)
		return refuse(EINVAL);
	event->buffer = target->buffer;
	note("output type=%u cpu=%d\n", event->attr.type, event->cpu);
	return 0;
}

static int check_range(const struct event *event, const char *action, char *range)
{
	if (!range || (strcmp(action, "filter") != 0 && strcmp(action, "stop") != 0))
		return strcmp(action, "start") == 0 ? EOPNOTSUPP : EINVAL;
	strtoull(range, &range, 0);
	if (*range != '/' || !strtoull(range + 1, &range, 0))
		return *action == 's' ? EOPNOTSUPP : EINVAL;
	if (*range != '@')
		return *range ? EINVAL : 0;
	struct stat status;
	if (event->tid < 0)
		return EOPNOTSUPP;
	return stat(range + 1, &status) < 0 ? errno : S_ISREG(status.st_mode) ? 0 : EINVAL;
}

static int set_filter(struct event *event, const char *text)
{
	int64_t left = setting(PT_FOLDER "nr_addr_filters", 10);
	if (!event->is_pt || !left || strlen(text) >= PAGE_BYTES)
		return refuse(EINVAL);
	AUTO(free) char *copy = strdup(text);
	char *rest;
	for (char *action = strtok_r(copy, " ,\n", &rest); action;
	     action = strtok_r(NULL, " ,\n", &rest)) {
		int reason = check_range(event, action, strtok_r(NULL, " ,\n", &rest));
		if (reason || left-- == 0)
			return refuse(reason ? reason : EOPNOTSUPP);
	}
	note("filter cpu=%d text=%s\n", event->cpu, text);
	restart_output(event);
	return 0;
}

static int switch_event(struct event *event, bool on)
{
	if (is_self_test(event) && !on)
		trace_self_test(event);
	if (!is_self_test(event) && event->is_enabled != on &&
	    event->attr.type != PERF_TYPE_SOFTWARE)
		note("%s cpu=%d\n", on ? "enable" : "disable", event->cpu);
	switch_copies(event, on);
	if (!on && world.races)
		play();
	return 0;
}

int kernel_control(int fd, unsigned long request, uintptr_t argument)
{
	struct event *event = &world.events[fd];
	if (!event->is_open)
		abort();
	if (request == PERF_EVENT_IOC_SET_FILTER)
		return set_filter(event, (const char *)argument);
	if (setting("/quirks/real", 10) && ioctl(fd, request, argument) < 0)
		return -1;
	if (request == PERF_EVENT_IOC_SET_OUTPUT)
		return set_output(event, &world.events[argument]);
	if (request == PERF_EVENT_IOC_ENABLE || request == PERF_EVENT_IOC_DISABLE)
		return switch_event(event, request == PERF_EVENT_IOC_ENABLE);
	return refuse(ENOTTY);
}
