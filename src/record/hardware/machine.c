// Reading the kernel's small text files.
#include "record/hardware/machine.h"

#include <linux/capability.h>
#include <sys/resource.h>

#include "base/cleanup.h"
#include "record/hardware/kernel.h"

#define MAX_CPUS 65536
#define PERFMON_CAPABILITY 38 // newer than some kernel headers
#define DEBIAN_PARANOID 3     // from here on only CAP_SYS_ADMIN counts

bool machine_text(char text[SETTING_BYTES], const char *path)
{
	AUTO(file) FILE *file = kernel_open_file(path);
	bool found = file && fgets(text, SETTING_BYTES, file);
	text[found ? strcspn(text, "\n") : 0] = '\0';
	return found;
}

int64_t machine_number(int base, int64_t otherwise, const char *path)
{
	char text[SETTING_BYTES], *end;
	machine_text(text, path);
	int64_t number = strtoll(text, &end, base);
	return end == text ? otherwise : number;
}

int machine_add_cpus(const char *path, uint64_t config_bits, struct cpu_list *cpus,
		     struct ptsight_error *error)
{
	AUTO(file) FILE *file = kernel_open_file(path);
	AUTO(free) char *line = NULL;
	if (!file || getline(&line, &(size_t){ 0 }, file) < 0)
		return fail(error, ENODEV, "cannot read the CPUs from %s; mount /sys", path);
	for (char *at = line; *at >= '0' && *at <= '9'; at += *at == ',') {
		long first = strtol(at, &at, 10);
		long last = *at == '-' ? strtol(at + 1, &at, 10) : first;
		for (long cpu = first; cpu <= last && cpu < MAX_CPUS; cpu++)
			TRY_MEMORY(vector_push(&cpus->all, (struct cpu){ (int)cpu, config_bits }),
				   error);
	}
	return 0;
}

/** Returns what follows the colon if @line is "KEY : value", and otherwise NULL. */
static const char *value_of(const char *line, const char *key)
{
	size_t length = strlen(key);
	if (strncmp(line, key, length) != 0)
		return NULL;
	line += length + strspn(line + length, " \t");
	return *line == ':' ? line + 1 + strspn(line + 1, " \t") : NULL;
}

static void take_text(const char *line, const char *key, char text[SETTING_BYTES])
{
	const char *value = value_of(line, key);
	if (value)
		snprintf(text, SETTING_BYTES, "%.*s", (int)strcspn(value, "\n"), value);
}

static uint64_t number_of(const char *line, const char *key, int base)
{
	const char *value = value_of(line, key);
	return value ? strtoull(value, NULL, base) : 0;
}

struct processor machine_processor(void)
{
	struct processor processor = { 0 };
	AUTO(file) FILE *file = kernel_open_file("/proc/cpuinfo");
	AUTO(free) char *line = NULL;
	for (size_t capacity = 0; file && getline(&line, &capacity, file) > 1;) {
		take_text(line, "vendor_id", processor.vendor);
		take_text(line, "model name", processor.name);
		processor.model.family |= (uint16_t)number_of(line, "cpu family", 10);
		processor.model.model |= (uint8_t)number_of(line, "model", 10);
		processor.model.stepping |= (uint8_t)number_of(line, "stepping", 10);
		processor.is_virtual |= value_of(line, "flags") && strstr(line, " hypervisor");
		processor.has_pt |= value_of(line, "flags") && strstr(line, " intel_pt");
	}
	processor.is_intel = strcmp(processor.vendor, "GenuineIntel") == 0;
	return processor;
}

/** perf asks for capabilities in the first user namespace, which alone maps every id. */
static bool in_first_user_namespace(void)
{
	char map[SETTING_BYTES];
	return !machine_text(map, "/proc/self/uid_map") || strstr(map, " 4294967295");
}

/** Docker and Podman each leave a mark. */
static bool is_in_container(void)
{
	AUTO(file)
	FILE *mark = kernel_open_file("/.dockerenv") ?: kernel_open_file("/run/.containerenv");
	return mark != NULL;
}

struct permissions machine_permissions(void)
{
	struct permissions permissions = {
		.paranoid = machine_number(10, NO_SETTING, "/proc/sys/kernel/perf_event_paranoid"),
		.mlock_kb = machine_number(10, NO_SETTING, "/proc/sys/kernel/perf_event_mlock_kb"),
		.ptrace_scope =
			machine_number(10, NO_SETTING, "/proc/sys/kernel/yama/ptrace_scope"),
	};
	struct rlimit limit = { 0 };
	getrlimit(RLIMIT_MEMLOCK, &limit);
	permissions.memlock_bytes = limit.rlim_cur == RLIM_INFINITY ? NO_LIMIT : limit.rlim_cur;

	uint64_t held = 0;
	AUTO(file) FILE *status = kernel_open_file("/proc/self/status");
	AUTO(free) char *line = NULL;
	for (size_t capacity = 0; status && getline(&line, &capacity, status) > 0;) {
		held |= number_of(line, "CapEff", 16);
		permissions.has_seccomp |= number_of(line, "Seccomp", 10) != 0;
	}
	permissions.may_ptrace_any = held >> CAP_SYS_PTRACE & 1;
	permissions.in_container = permissions.has_seccomp && is_in_container();
	held = in_first_user_namespace() ? held : 0;
	permissions.is_monitor =
		held >> CAP_SYS_ADMIN & 1 ||
		(held >> PERFMON_CAPABILITY & 1 && permissions.paranoid < DEBIAN_PARANOID);
	permissions.may_lock = held >> CAP_IPC_LOCK & 1 || permissions.paranoid == -1;
	return permissions;
}

uint64_t permissions_lock_limit(const struct permissions *permissions, size_t online_cpus)
{
	if (permissions->may_lock || permissions->memlock_bytes == NO_LIMIT)
		return NO_LIMIT;
	uint64_t each = (uint64_t)MAX(permissions->mlock_kb, 0) << 10;
	return ALIGN_DOWN(each, PAGE_BYTES) * online_cpus +
	       ALIGN_DOWN(permissions->memlock_bytes, PAGE_BYTES);
}
