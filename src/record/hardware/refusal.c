// The causes behind each error number are those of perf_event_open(2).
#include "record/hardware/refusal.h"

#include <sys/resource.h>

static int refuse_access(const char *what, const struct perf_event_attr *attr, pid_t tid,
			 int reason, struct ptsight_error *error)
{
	struct permissions has = machine_permissions();
	int needed = paranoid_needed(tid < 0, !attr->exclude_kernel);
	error_set(error, -EPERM, "cannot open %s: %s", what, strerror(reason));
	if (has.paranoid == NO_SETTING)
		return add_remedy(error, "kernel.perf_event_paranoid cannot be read; mount /proc");
	if (reason == EACCES && !has.is_monitor && has.paranoid > needed)
		return add_remedy(
			error,
			"kernel.perf_event_paranoid is %ld, and tracing %s needs %d or less; "
			"run as root, or allow it with: " PARANOID_COMMAND,
			has.paranoid,
			tid < 0		       ? "every process"
			: attr->exclude_kernel ? "a program"
					       : "the kernel",
			needed, needed);
	error_append(error, "kernel.perf_event_paranoid is %ld, which is not the cause",
		     has.paranoid);
	if (reason == EPERM && has.has_seccomp)
		return add_remedy(error, "a seccomp filter is on, as in a container; start that "
					 "with --cap-add PERFMON, or run outside it");
	if (reason == EACCES && tid > 0 && !has.is_monitor)
		return add_remedy(error,
				  "thread %d is another user's or has privileges, or a security "
				  "module forbids it; run as root, with sudo",
				  tid);
	return add_remedy(error, "a security module or the kernel's lockdown forbids it; see "
				 "dmesg, or run as root, with sudo");
}

static int refuse_busy(const char *what, struct ptsight_error *error)
{
	int64_t mode = machine_number(10, 0, "/sys/module/kvm_intel/parameters/pt_mode");
	return fail(error, EBUSY,
		    "cannot open %s: it is in use; the kernel allows one tracer for a thread or "
		    "CPU, none for threads beside one for whole CPUs, and on some CPUs no PT "
		    "beside LBR; end the other perf, gdb or ptsight, which this lists: sudo find "
		    "/proc/[0-9]*/fd -lname '*perf_event*'; kvm_intel's pt_mode is %ld, so guests "
		    "%s",
		    what, mode, mode ? "may be using PT too" : "are not the cause");
}

int refuse_event(const char *what, const struct perf_event_attr *attr, pid_t tid, int cpu,
		 struct ptsight_error *error)
{
	int reason = errno;
	struct rlimit files = { 0 };
	getrlimit(RLIMIT_NOFILE, &files);
	switch (reason) {
	case EACCES:
	case EPERM:
		return refuse_access(what, attr, tid, reason, error);
	case EBUSY:
		return refuse_busy(what, error);
	case ESRCH:
		return fail(error, ESRCH, "thread %d has ended", tid);
	case EMFILE:
		return fail(error, EMFILE,
			    "cannot open %s: each thread needs descriptors for each CPU, and "
			    "ulimit -n is %lu; raise it",
			    what, files.rlim_cur);
	case ENOSPC:
		return fail(error, ENOSPC,
			    "cannot open %s: a thread's four debug registers are all taken; mark "
			    "fewer functions, or ones with a single copy",
			    what);
	case ENOSYS:
		return fail(error, ENODEV,
			    "cannot open %s: the kernel has no perf_event_open; use one with "
			    "CONFIG_PERF_EVENTS",
			    what);
	default:
		return fail(error, ENODEV,
			    "cannot open %s (type %u, config %#llx) on CPU %d: %s; ptsight doctor "
			    "tells what this machine has",
			    what, attr->type, attr->config, cpu, strerror(reason));
	}
}

void refusal_add_lock_limit(size_t bytes, struct ptsight_error *error)
{
	struct permissions has = machine_permissions();
	if (has.may_lock || has.memlock_bytes == NO_LIMIT) {
		error_append(error, "memory is short; free some, or ask for less");
		return;
	}
	uint64_t allowed_kb = (uint64_t)MAX(has.mlock_kb, 0);
	// If it should have fitted, then the user's other recordings hold the allowance.
	uint64_t needed_kb = (bytes >> 10) + (bytes >> 10 <= allowed_kb ? allowed_kb : 0);
	error_append(error,
		     "kernel.perf_event_mlock_kb is %lu for each CPU, shared by all of a user's "
		     "recordings, and ulimit -l is %lu; run as root, or allow more "
		     "with: " MLOCK_COMMAND,
		     allowed_kb, has.memlock_bytes >> 10, needed_kb);
}

int refuse_rings(size_t bytes, struct ptsight_error *error)
{
	int reason = errno;
	bool is_size = reason == EPERM || reason == ENOMEM;
	error_set(error, is_size ? -ENOBUFS : -ENODEV, "cannot map %zu KiB of rings for a CPU: %s",
		  bytes >> 10, strerror(reason));
	if (reason == EPERM)
		refusal_add_lock_limit(bytes, error);
	return error_code(error);
}
