// What /sys and /proc say of the processor, and of what this user may do with it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/vector.h"
#include "packet/config.h"

#define PMU_FOLDER "/sys/bus/event_source/devices/"
#define ONLINE_CPUS "/sys/devices/system/cpu/online"
#define SETTING_BYTES 128
#define NO_SETTING INT64_MIN
#define NO_LIMIT UINT64_MAX

/** Stores the first line of the file at @path; false if it cannot be read. */
bool machine_text(char text[SETTING_BYTES], const char *path);

/** Returns the number that the file holds, or @otherwise. */
int64_t machine_number(int base, int64_t otherwise, const char *path);

struct cpu {
	int number;	      // -1 for wherever a thread runs
	uint64_t config_bits; // what an event's config needs beyond the usual on this CPU
};

struct cpu_list {
	VECTOR(struct cpu) all;
};

/** Adds the CPUs of a file such as ONLINE_CPUS. */
int machine_add_cpus(const char *path, uint64_t config_bits, struct cpu_list *cpus,
		     struct ptsight_error *error);

struct processor {
	char vendor[SETTING_BYTES], name[SETTING_BYTES];
	struct cpu_model model; // whoever the vendor is
	bool is_intel;
	bool is_virtual;
	bool has_pt; // by CPUID, whether the kernel offers it or not
};

struct processor machine_processor(void);

struct permissions {
	int64_t paranoid, mlock_kb, ptrace_scope; // or NO_SETTING
	uint64_t memlock_bytes;			  // or NO_LIMIT
	bool is_monitor;			  // the paranoid level does not apply
	bool may_lock;				  // nor does the lock limit
	bool may_ptrace_any;
	bool has_seccomp;
	bool in_container; // under its seccomp profile
};

struct permissions machine_permissions(void);

/** Returns how many bytes of rings may be locked if the user has no others, or NO_LIMIT. */
uint64_t permissions_lock_limit(const struct permissions *permissions, size_t online_cpus);
