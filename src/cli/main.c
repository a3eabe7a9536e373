// The ptsight command: picks the subcommand.
#include <langinfo.h>
#include <locale.h>
#include <string.h>

#include "cli/cli.h"
#include "cli/manual/manual.h"
#include "symbol/near.h"

static const struct command commands[] = {
	{ "top", command_top, "Show a live, exact profile while a program runs" },
	{ "record", command_record, "Run a program and write its trace" },
	{ "report", command_report,
	  "Show the functions, callers, call tree and watches of a trace" },
	{ "merge", command_merge, "Join the shards of a trace, or the profiles of many runs" },
	{ "script", command_script,
	  "Print the instructions, branches or calls of a trace in order" },
	{ "annotate", command_annotate,
	  "Show a function's source and instructions with their counts" },
	{ "diff", command_diff, "Show what changed between two runs, and fail if too much did" },
	{ "events", command_events, "Print the tracepoint events of a trace in order" },
	{ "export", command_export, "Write a trace in the format of another tool" },
	{ "pack", command_pack, "Put a trace and every file that it needs into one file" },
	{ "debug", command_debug, "Open LLDB or GDB on a program, with its trace at hand" },
	{ "vm", command_vm, "Run a program in a Linux guest, and trace its kernel's events too" },
	{ "import", command_import, "Turn the log of a gem5 run into a trace" },
	{ "info", command_info, "Show what a trace holds, and which files it needs" },
	{ "dump", command_dump, "List or count the records and packets of a trace" },
	{ "doctor", command_doctor, "Tell what this machine can record, and how to allow more" },
};

static void print_help(FILE *out)
{
	fputs("usage: ptsight COMMAND [OPTION]...\n\nAn exact control-flow tracer.\n\n", out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-9s %s\n", commands[i].name, commands[i].job);
	fputs("\nptsight COMMAND --help lists a command's options.\n\n"
	      "Example:\n  ptsight top -- gzip -k big.txt\n",
	      out);
}

static int run_command(int argc, char **argv)
{
	struct near_names near = { .wanted = argv[0] };
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		if (strcmp(argv[0], commands[i].name) == 0)
			return commands[i].run(argc, argv);
		near_consider(&near, commands[i].name);
	}
	struct ptsight_error error;
	error_set(&error, -EINVAL, "unknown command '%s'", argv[0]);
	near_suggest(&near, &error);
	return say_usage("", "%s", error.message);
}

/** A step of the build, and no part of the interface. */
static int write_manual(const char *templates, const char *folder)
{
	struct ptsight_error error;
	return manual_write(commands, ARRAY_SIZE(commands), templates, folder, &error) < 0
		       ? say_failure(&error)
		       : EXIT_OK;
}

int main(int argc, char **argv)
{
	// Names are UTF-8, and only their widths depend on the locale.
	setlocale(LC_CTYPE, "");
	if (strcmp(nl_langinfo(CODESET), "UTF-8") != 0)
		setlocale(LC_CTYPE, "C.UTF-8");
	setvbuf(stderr, NULL, _IOLBF, 0);

	if (argc < 2) {
		print_help(stderr);
		return EXIT_USAGE;
	}
	if (strcmp(argv[1], "--version") == 0) {
		printf("ptsight %s\n", ptsight_version());
		return EXIT_OK;
	}
	if (argc == 4 && strcmp(argv[1], "--write-manual") == 0)
		return write_manual(argv[2], argv[3]);
	bool wants_help =
		!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help");
	if (wants_help && argc > 2)
		return run_command(2, (char *[]){ argv[2], "--help", NULL });
	if (wants_help) {
		print_help(stdout);
		return EXIT_OK;
	}
	return run_command(argc - 1, argv + 1);
}
