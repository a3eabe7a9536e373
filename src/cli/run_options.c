// Parsing and checking the recording options.
#include "cli/run_options.h"

#define MAX_BUFFER_BYTES (1ul << 31)
#define MAX_PID (1 << 22)
#define MIN_PERIOD_CYCLES 1000

const struct option_row run_rows[] = {
	{ "-p, --attach PID", 'p', "Join a running process; Ctrl-C leaves it running" },
	{ "--duration SECONDS", OPTION_DURATION, "Stop recording after this long" },
	{ "--start FUNCTION", OPTION_START, "Trace only from when any thread calls this" },
	{ "--stop FUNCTION", OPTION_STOP, "Trace only until any thread calls this" },
	{ "--timing", OPTION_TIMING, "Time each call; Intel PT hardware does so anyway" },
	{ "--backend NAME", OPTION_BACKEND,
	  "pt, lbr, soft, or auto (default): pt if it suffices, else soft;\n"
	  "for record also events: only tracepoints, at native speed;\n"
	  "and qemu: only tracepoints, under QEMU" },
	{ "--max-size SIZE", OPTION_MAX_SIZE,
	  "Stop writing at this size; the program runs on (8G)" },
	{ "--linger SECONDS", OPTION_LINGER, "Wait this long for children that outlive it (2)" },
	{ 0 },
};

const struct option_row backend_rows[] = {
	{ .text = "With the software recorder:\n" },
	{ "--code-cache SIZE", OPTION_CODE_CACHE, "Room for translated code (256M)" },
	{ "--no-hints", OPTION_NO_HINTS, "Leave out stack pointers, as PT hardware does" },
	{ .text = "\n"
		  "With hardware (ptsight doctor tells what this machine has):\n" },
	{ "-a, --all-cpus", 'a', "Every process" },
	{ "--kernel", OPTION_KERNEL, "The kernel too" },
	{ "--no-user", OPTION_NO_USER, "With --kernel: only the kernel" },
	{ "--filter RANGE", OPTION_FILTER,
	  "Only FUNCTION[@FILE] or START/SIZE[@FILE]; may be repeated" },
	{ "--no-cycles", OPTION_NO_CYCLES, "Leave out cycle counts, for a smaller trace" },
	{ "--pt-terms TERMS", OPTION_PT_TERMS, "As in perf, such as ptw,psb_period=0" },
	{ "--buffer SIZE", OPTION_BUFFER, "Of each CPU's ring of packets" },
	{ "--period CYCLES", OPTION_PERIOD, "Between the branch stacks of --backend lbr" },
	{ 0 },
};

static int take_pid(struct recorder_options *options, const char *value,
		    struct ptsight_error *error)
{
	uint64_t pid;
	TRY(parse_count(value, 1, MAX_PID, &pid, error));
	options->pid = (pid_t)pid;
	return 0;
}

int run_take_option(struct run *run, int option, const char *value, struct ptsight_error *error)
{
	struct recorder_options *options = &run->options;
	options->system_wide |= option == 'a';
	options->without_hints |= option == OPTION_NO_HINTS;
	options->with_timing |= option == OPTION_TIMING;
	options->with_kernel |= option == OPTION_KERNEL || option == OPTION_NO_USER;
	options->without_user |= option == OPTION_NO_USER;
	options->without_cycles |= option == OPTION_NO_CYCLES;
	switch (option) {
	case 'p':
		return take_pid(options, value, error);
	case OPTION_BACKEND:
		return backend_parse(value, &options->backend, error);
	case OPTION_MAX_SIZE:
		return parse_size(value, MIN_TRACE_BYTES, MAX_TRACE_BYTES, &run->max_bytes, error);
	case OPTION_CODE_CACHE:
		return parse_size(value, MIN_CODE_CACHE_BYTES, MAX_CODE_CACHE_BYTES,
				  &options->code_cache_bytes, error);
	case OPTION_LINGER:
		return parse_seconds(value, 0, &options->linger_ns, error);
	case OPTION_DURATION:
		return parse_seconds(value, 0.001, &run->duration_ns, error);
	case OPTION_START:
	case OPTION_STOP:
		options->marks[option == OPTION_START ? MARK_START : MARK_STOP] = value;
		return 0;
	case OPTION_FILTER:
		if (options->filter_count == MAX_FILTERS)
			return fail(error, EINVAL, "no CPU takes more than %d", MAX_FILTERS);
		options->filters[options->filter_count++] = value;
		return 0;
	case OPTION_PT_TERMS:
		options->pt_terms = value;
		return 0;
	case OPTION_BUFFER:
		return parse_size(value, 2 * PAGE_BYTES, MAX_BUFFER_BYTES, &options->buffer_bytes,
				  error);
	case OPTION_PERIOD:
		return parse_count(value, MIN_PERIOD_CYCLES, INT64_MAX, &options->period, error);
	default:
		return 0;
	}
}

bool run_set_program(struct run *run, char *const *argv)
{
	run->options.argv = *argv ? argv : NULL;
	return *argv || run->options.pid || run->options.system_wide;
}

int run_check_options(const struct run *run, struct ptsight_error *error)
{
	const struct recorder_options *options = &run->options;
	const char *start = options->marks[MARK_START], *stop = options->marks[MARK_STOP];
	if (options->pid && options->argv)
		return fail(error, EINVAL,
			    "name a program or a process, not both; --duration limits the time");
	if (options->pid && options->system_wide)
		return fail(error, EINVAL, "-a traces every process, so leave out -p");
	if (options->with_timing && options->without_hints)
		return fail(error, EINVAL,
			    "--timing keeps its times in hints, so leave out --no-hints");
	if (start && stop && strcmp(start, stop) == 0)
		return fail(error, EINVAL, "--start and --stop need different functions");
	return 0;
}
