// ptsight record: runs a program and writes its trace.
#include "cli/input_options.h"
#include "cli/run_options.h"

#define IDLE_MS 50
#define MIN_SNAPSHOT_BYTES (4ul << 10)
#define DEFAULT_SNAPSHOT_BYTES (4ul << 20)
#define MAX_SNAPSHOT_BYTES (1ul << 30)

enum {
	OPTION_SNAPSHOT = 0x300,
	OPTION_TRIGGER,
	OPTION_TRIGGERS,
};

static const struct option_row rows[] = {
	{ .text = "usage: ptsight record [OPTION]... -- PROGRAM [ARGUMENT]...\n"
		  "       ptsight record [OPTION]... -p PID\n"
		  "\n"
		  "Runs a program, with its threads and children, and writes every branch that it\n"
		  "takes to a perf.data file. Exits as the program did.\n"
		  "\n" },
	{ "-o, --output FILE", 'o', "Default " DEFAULT_TRACE "; an older one is kept as FILE.old" },
	{ .group = run_rows },
	{ "--pid PID", 'p', "For perf's users: the same as --attach" },
	{ .text = "\n"
		  "Flight recorder:\n" },
	{ "--snapshot SIZE", OPTION_SNAPSHOT,
	  "Keep only the latest trace, this much a thread or CPU, and\n"
	  "write it at SIGUSR2, a crash or the end" },
	{ "--trigger FUNCTION", OPTION_TRIGGER,
	  "Write it, and stop recording, when any thread calls this" },
	{ "--triggers N", OPTION_TRIGGERS, "Stop only after this many (1)" },
	{ .text = "\n" },
	{ .group = backend_rows },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight record -- gzip -k big.txt && ptsight report\n" },
	{ 0 },
};

static int take_option(void *context, int option, const char *value, struct ptsight_error *error)
{
	struct run *run = context;
	switch (option) {
	case 'o':
		run->path = value;
		return strcmp(value, "-") == 0
			       ? fail(error, EINVAL, "a trace needs a file, not a pipe")
			       : 0;
	case OPTION_SNAPSHOT:
		return parse_size(value, MIN_SNAPSHOT_BYTES, MAX_SNAPSHOT_BYTES,
				  &run->options.snapshot_bytes, error);
	case OPTION_TRIGGER:
		run->options.marks[MARK_TRIGGER] = value;
		return 0;
	case OPTION_TRIGGERS:
		return parse_count(value, 1, UINT32_MAX, &run->options.trigger_limit, error);
	default:
		return run_take_option(run, option, value, error);
	}
}

int command_record(int argc, char **argv)
{
	struct run run = RUN_DEFAULTS;
	run.path = DEFAULT_TRACE;
	int status = parse_options(&(struct syntax){ rows, take_option }, &run, argc, argv);
	if (status >= 0)
		return status;
	struct ptsight_error error;
	if (!run_set_program(&run, argv + optind))
		return say_usage(argv[0],
				 "name the program to record, after --, or a process, with -p");
	if (run_check_options(&run, &error) < 0)
		return say_usage(argv[0], "%s", error.message);
	if (run.options.trigger_limit > 1 && !run.options.marks[MARK_TRIGGER])
		return say_usage(argv[0],
				 "--triggers counts the calls of --trigger FUNCTION, so add that");
	if (run.options.marks[MARK_TRIGGER] && !run.options.snapshot_bytes)
		run.options.snapshot_bytes = DEFAULT_SNAPSHOT_BYTES;
	status = run_start(&run, &error);
	if (status) {
		say_failure(&error);
		return status;
	}
	say("%s", recorder_choice(run.recorder));
	while (run_step(&run, IDLE_MS))
		;
	return run_finish(&run);
}
