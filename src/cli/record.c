// ptsight record: runs a program and writes its trace.
#include "cli/run.h"
#include "cli/study.h"

#define IDLE_MS 50

static const char help[] =
	"usage: ptsight record [OPTION]... -- PROGRAM [ARGUMENT]...\n"
	"\n"
	"Runs a program, with its threads and children, and writes every branch that it\n"
	"takes to a perf.data file. Exits as the program did.\n"
	"\n"
	"  -o, --output FILE      Default " DEFAULT_TRACE
	"; an older one is kept as FILE.old\n" RUN_HELP "\n"
	"Example:\n"
	"  ptsight record -- gzip -k big.txt && ptsight report\n";

static const struct option options[] = {
	{ "help", no_argument, NULL, 'h' },
	{ "output", required_argument, NULL, 'o' },
	RUN_OPTIONS,
	{ 0 },
};

static int take_option(void *context, int option, const char *value, struct ptsight_error *error)
{
	struct run *run = context;
	if (option != 'o')
		return run_take_option(run, option, value, error);
	run->path = value;
	return strcmp(value, "-") == 0 ? fail(error, EINVAL, "a trace needs a file, not a pipe")
				       : 0;
}

int command_record(int argc, char **argv)
{
	struct run run = RUN_DEFAULTS;
	run.path = DEFAULT_TRACE;
	int status = parse_options(&(struct syntax){ help, "o:", options, take_option }, &run, argc,
				   argv);
	if (status >= 0)
		return status;
	if (optind == argc)
		return say_usage(argv[0], "name the program to record, after --");
	run.options.argv = argv + optind;

	struct ptsight_error error;
	status = run_start(&run, &error);
	if (status) {
		say_failure(&error);
		return status;
	}
	say("%s", run_backend_line(&run));
	while (run_step(&run, IDLE_MS))
		;
	return run_finish(&run);
}
