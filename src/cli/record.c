// ptsight record: runs a program and writes its trace.
#include "cli/input_options.h"
#include "cli/run_options.h"

#define IDLE_MS 50
#define MIN_SNAPSHOT_BYTES (4ul << 10)
#define DEFAULT_SNAPSHOT_BYTES (4ul << 20)
#define MAX_SNAPSHOT_BYTES (1ul << 30)

static int take_slowness(void *slow_ns, const char *value, struct ptsight_error *error)
{
	return parse_time_with_unit(value, slow_ns) && *(uint64_t *)slow_ns
		       ? 0
		       : fail(error, EINVAL,
			      "'%s' is not a time above 0 in ns, us, ms or s, such as 10ms", value);
}

#define OPTIONS struct run
static const struct option_row rows[] = {
	{ .text = "usage: ptsight record [OPTION]... -- PROGRAM [ARGUMENT]...\n"
		  "       ptsight record [OPTION]... -p PID\n"
		  "\n"
		  "Runs a program, with its threads and children, and writes every branch that it\n"
		  "takes to a perf.data file. Exits as the program did.\n"
		  "\n" },
	{ "-o, --output FILE", CALL(path, take_trace_path),
	  "Default " DEFAULT_TRACE "; an older one is kept as FILE.old" },
	{ ROWS(run_rows) },
	{ "--pid PID", COUNT(options.pid, 1, MAX_PID), "For perf's users: the same as --attach" },
	{ .text = "\n"
		  "Flight recorder:\n" },
	{ "--snapshot SIZE", SIZE(options.snapshot_bytes, MIN_SNAPSHOT_BYTES, MAX_SNAPSHOT_BYTES),
	  "Keep only the latest trace, this much a thread or CPU, and\n"
	  "write it at SIGUSR2, a crash or the end" },
	{ "--trigger FUNCTION", TEXT(options.marks[MARK_TRIGGER]),
	  "Write it, and stop recording, when any thread calls this" },
	{ "--slower-than TIME", CALL(options.slow_ns, take_slowness),
	  "Rather when a call of it has taken this long, such as 10ms" },
	{ "--triggers N", COUNT(options.trigger_limit, 1, UINT32_MAX),
	  "Stop only after this many (1)" },
	{ .text = "\n" },
	{ ROWS(backend_rows) },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight record -- gzip -k big.txt && ptsight report\n" },
	{ 0 },
};

static int command_record(struct command_line *line, struct ptsight_error *error)
{
	struct run run = RUN_DEFAULTS;
	run.path = DEFAULT_TRACE;
	TRY(parse_options(line, &run, error));
	if (!run_set_program(&run, line->words))
		return misuse(error, "name the program to record, after --, or a process, with -p");
	TRY(run_settle_options(&run, error));
	if (run.options.trigger_limit > 1 && !run.options.marks[MARK_TRIGGER])
		return misuse(error,
			      "--triggers counts the calls of --trigger FUNCTION, so add that");
	if (run.options.slow_ns && !run.options.marks[MARK_TRIGGER])
		return misuse(error,
			      "--slower-than times the calls of --trigger FUNCTION, so add that");
	if (run.options.marks[MARK_TRIGGER] && !run.options.snapshot_bytes)
		run.options.snapshot_bytes = DEFAULT_SNAPSHOT_BYTES;

	int status = run_start(&run, error);
	if (status) {
		say_failure(error);
		return status;
	}
	say("%s", recorder_choice(run.recorder));
	while (run_step(&run, IDLE_MS))
		;
	return run_finish(&run);
}

const struct command record_command = { "record", "Run a program and write its trace", rows,
					command_record };
