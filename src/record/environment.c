// Every variable costs ld.so, getenv and most runtimes instructions, so a repeatable run has few.
#include "record/environment.h"

#include <cpuid.h>
#include <sys/personality.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/hash.h"

#define CURRENT_PERSONALITY UINT32_MAX

/** A JVM before 17 would not start without the first option. */
static const char *const naming_variables[][2] = {
	{ "NODE_OPTIONS", "--perf-basic-prof-only-functions --interpreted-frames-native-stack" },
	{ "JAVA_TOOL_OPTIONS", "-XX:+IgnoreUnrecognizedVMOptions -XX:+UnlockDiagnosticVMOptions "
			       "-XX:+DumpPerfMapAtExit" },
	{ "DOTNET_PerfMapEnabled", "3" },
	{ "PYTHONPERFSUPPORT", "1" },
};

static const char *const fixed_variables[] = { "PATH=/usr/local/bin:/usr/bin:/bin",
					       "LANG=C.UTF-8" };

/** These say which code runs, so without them another program would be measured. */
static const char *const kept_variables[] = { "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONHOME",
					      "PYTHONPATH",	 "NODE_PATH",  "CLASSPATH" };

#define MAX_VARIABLES                                                                              \
	(ARRAY_SIZE(fixed_variables) + ARRAY_SIZE(kept_variables) + ARRAY_SIZE(naming_variables) + \
	 1)

static const char *find_entry(const char *name)
{
	const char *value = getenv(name);
	return value ? value - strlen(name) - 1 : NULL;
}

static size_t list_repeatable(const char *entries[MAX_VARIABLES])
{
	size_t count = ARRAY_SIZE(fixed_variables);
	memcpy(entries, fixed_variables, sizeof(fixed_variables));
	for (size_t i = 0; i < ARRAY_SIZE(kept_variables); i++)
		count += (entries[count] = find_entry(kept_variables[i])) != NULL;
	entries[count] = NULL;
	return count;
}

static bool has_fixed_cpu(void)
{
	unsigned a, b, basic = 0, extended = 0, d;
	__get_cpuid(1, &a, &b, &basic, &d);
	__get_cpuid(0x80000001, &a, &b, &extended, &d);
	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
	       __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("fma") &&
	       basic & bit_MOVBE && basic & bit_F16C && extended & bit_LZCNT;
}

int environment_check_repeatable(struct ptsight_error *error)
{
	if (!has_fixed_cpu())
		return fail(error, ENOTSUP,
			    "--repeatable needs a CPU of level x86-64-v3, with AVX2; record on a "
			    "newer one");
	unsigned before = (unsigned)personality(CURRENT_PERSONALITY);
	if (personality(before | ADDR_NO_RANDOMIZE) < 0)
		return fail(error, EPERM,
			    "--repeatable may not turn random addresses off here; in Docker, add "
			    "--security-opt seccomp=unconfined");
	personality(before);
	return 0;
}

/** What the C library picks its string functions, and their thresholds, by. */
static uint32_t hash_cpu(void)
{
	unsigned a = 0, b, c = 0, d = 0, more[4] = { 0 };
	__get_cpuid(1, &a, &b, &c, &d);
	__get_cpuid_count(7, 0, &more[0], &more[1], &more[2], &more[3]);
	return (uint32_t)hash_text(hash_mix(hash_mix(a, c), d), (const char *)more, sizeof(more));
}

struct conditions environment_conditions(const struct recorder_options *options)
{
	const char *entries[MAX_VARIABLES];
	AUTO(free) char *folder = getcwd(NULL, 0);
	uint64_t hash = 0;
	list_repeatable(entries);
	for (const char *const *entry = options->is_repeatable ? entries
							       : (const char *const *)environ;
	     *entry; entry++)
		hash = hash_text(hash + 1, *entry, strlen(*entry));
	return (struct conditions){
		.is_known = true,
		.is_repeatable = options->is_repeatable,
		.has_random_addresses = !options->is_repeatable &&
					!(personality(CURRENT_PERSONALITY) & ADDR_NO_RANDOMIZE),
		.cpu = options->is_repeatable ? 0 : hash_cpu(),
		.environment = (uint32_t)hash,
		.folder = folder ? (uint32_t)hash_text(0, folder, strlen(folder)) : 0,
	};
}

/** The user's own options come last, and so win. A switch that is on stays as it is. */
static bool ask_for_names(const char *name, const char *value, bool keeps_old)
{
	const char *old = keeps_old ? getenv(name) : NULL;
	char *joined;
	if (!old || !*old || strcmp(old, "0") == 0)
		return setenv(name, value, true) == 0;
	return *value != '-' ||
	       (asprintf(&joined, "%s %s", value, old) >= 0 && setenv(name, joined, true) == 0);
}

void environment_exec(const struct recorder_options *options)
{
	const char *entries[MAX_VARIABLES];
	size_t count = list_repeatable(entries);
	for (size_t i = 0; options->names_scripts && i < ARRAY_SIZE(naming_variables); i++) {
		if (!ask_for_names(naming_variables[i][0], naming_variables[i][1],
				   !options->is_repeatable))
			return;
		entries[count++] = find_entry(naming_variables[i][0]);
		entries[count] = NULL;
	}
	if (!options->is_repeatable)
		execvp(options->argv[0], options->argv);
	else if (personality((unsigned)personality(CURRENT_PERSONALITY) | ADDR_NO_RANDOMIZE) >= 0)
		execvpe(options->argv[0], options->argv, (char *const *)entries);
}
