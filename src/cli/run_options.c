// Parsing and checking the recording options.
#include "cli/run_options.h"

#define MAX_BUFFER_BYTES (1ul << 31)
#define MIN_PERIOD_CYCLES 1000

static int take_backend(void *backend, const char *value, struct ptsight_error *error)
{
	return backend_parse(value, backend, error);
}

static int take_filter(void *field, const char *value, struct ptsight_error *error)
{
	struct recorder_options *options = field;
	if (options->filter_count == MAX_FILTERS)
		return fail(error, EINVAL, "no CPU takes more than %d", MAX_FILTERS);
	options->filters[options->filter_count++] = value;
	return 0;
}

static int take_probed(void *field, const char *value, struct ptsight_error *error)
{
	struct recorder_options *options = field;
	if (!*value)
		return fail(error, EINVAL, "name a function");
	for (size_t i = 0; i < options->probed_count; i++)
		if (strcmp(options->probed[i], value) == 0)
			return 0;
	if (options->probed_count == MAX_PROBED)
		return fail(error, EINVAL, "name at most %d functions", MAX_PROBED);
	options->probed[options->probed_count++] = value;
	return 0;
}

#define OPTIONS struct run
const struct option_row run_rows[] = {
	{ "-p, --attach PID", COUNT(options.pid, 1, MAX_PID),
	  "Join a running process; Ctrl-C leaves it running" },
	{ "--duration SECONDS", SECONDS(duration_ns, NS_PER_MS), "Stop recording after this long" },
	{ "--start FUNCTION", TEXT(options.marks[MARK_START]),
	  "Trace only from when any thread calls this" },
	{ "--stop FUNCTION", TEXT(options.marks[MARK_STOP]),
	  "Trace only until any thread calls this" },
	{ "--args FUNCTION", CALL(options, take_probed),
	  "Make events of its arguments and results; may be repeated" },
	{ "--name-jit", FLAG(options.names_scripts),
	  "Have Node, the JVM, .NET and Python name a script's functions" },
	{ "--repeatable", FLAG(options.is_repeatable),
	  "Fix the addresses, environment, random bytes and CPU, for a gate" },
	{ "--timing", FLAG(options.with_timing),
	  "Time each call; Intel PT hardware does so anyway" },
	{ "--backend NAME", WORD(options.backend, take_backend),
	  "pt, lbr, soft, or auto (default): pt if it suffices, else soft;\n"
	  "for record also events: only tracepoints, at native speed;\n"
	  "and qemu: only tracepoints, under QEMU" },
	{ "--max-size SIZE", SIZE(max_bytes, MIN_TRACE_BYTES, MAX_TRACE_BYTES), MAX_SIZE_HELP },
	{ "-z, --compress", FLAG(options.compresses),
	  "Compress the trace; stock perf cannot read it then" },
	{ "--linger SECONDS", SECONDS(options.linger_ns, 0),
	  "Wait this long for children that outlive it (2)" },
	{ 0 },
};

const struct option_row backend_rows[] = {
	{ .text = "With the software recorder:\n" },
	{ "--code-cache SIZE",
	  SIZE(options.code_cache_bytes, MIN_CODE_CACHE_BYTES, MAX_CODE_CACHE_BYTES),
	  "Room for translated code (256M)" },
	{ "--no-syscalls", FLAG(options.without_syscalls),
	  "Leave out the arguments and results of system calls" },
	{ "--no-hints", FLAG(options.without_hints),
	  "Leave out stack pointers, as PT hardware does" },
	{ .text = "\n"
		  "With hardware (ptsight doctor tells what this machine has):\n" },
	{ "-a, --all-cpus", FLAG(options.system_wide), "Every process" },
	{ "--kernel", FLAG(options.with_kernel), "The kernel too" },
	{ "--no-user", FLAG(options.without_user), "With --kernel: only the kernel" },
	{ "--filter RANGE", CALL(options, take_filter),
	  "Only FUNCTION[@FILE] or START/SIZE[@FILE]; may be repeated" },
	{ "--no-cycles", FLAG(options.without_cycles),
	  "Leave out cycle counts, for a smaller trace" },
	{ "--pt-terms TERMS", TEXT(options.pt_terms), "As in perf, such as ptw,psb_period=0" },
	{ "--buffer SIZE", SIZE(options.buffer_bytes, 2 * PAGE_BYTES, MAX_BUFFER_BYTES),
	  "Of each CPU's ring of packets" },
	{ "--period CYCLES", COUNT(options.period, MIN_PERIOD_CYCLES, INT64_MAX),
	  "Between the branch stacks of --backend lbr" },
	{ 0 },
};

bool run_set_program(struct run *run, char *const *argv)
{
	run->options.argv = *argv ? argv : NULL;
	return *argv || run->options.pid || run->options.system_wide;
}

int run_settle_options(struct run *run, struct ptsight_error *error)
{
	struct recorder_options *options = &run->options;
	options->with_kernel |= options->without_user;
	const char *start = options->marks[MARK_START], *stop = options->marks[MARK_STOP];
	if (options->pid && options->argv)
		return misuse(error,
			      "name a program or a process, not both; --duration limits the time");
	if (!options->argv && (options->names_scripts || options->is_repeatable))
		return misuse(error, "%s changes how a program starts, so name one after --",
			      options->is_repeatable ? "--repeatable" : "--name-jit");
	if (options->pid && options->system_wide)
		return misuse(error, "-a traces every process, so leave out -p");
	if (options->with_timing && options->without_hints)
		return misuse(error, "--timing keeps its times in hints, so leave out --no-hints");
	if (start && stop && strcmp(start, stop) == 0)
		return misuse(error, "--start and --stop need different functions");
	return 0;
}
