// The ptsight command: picks the subcommand.
#include <langinfo.h>
#include <locale.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/syntax.h"
#include "symbol/near.h"

static const struct command *const commands[] = { COMMANDS(POINT_AT_COMMAND) };

static void print_help(FILE *out)
{
	fputs("usage: ptsight COMMAND [OPTION]...\n\nAn exact control-flow tracer.\n\n", out);
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		fprintf(out, "  %-9s %s\n", commands[i]->name, commands[i]->job);
	fputs("\nptsight COMMAND --help lists a command's options.\n\n"
	      "Example:\n  ptsight top -- gzip -k big.txt\n",
	      out);
}

static int say_misuse(const char *command, const struct ptsight_error *error)
{
	say("%s (see ptsight %s%s--help)", error->message, command, *command ? " " : "");
	return EXIT_USAGE;
}

static int run_command(char **words)
{
	struct ptsight_error error;
	struct near_names near = { .wanted = *words };
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		near_consider(&near, commands[i]->name);
		if (strcmp(*words, commands[i]->name) != 0)
			continue;
		struct command_line line;
		command_line_init(&line, commands[i], words + 1);
		int status = commands[i]->run(&line, &error);
		return status == -EMISUSE   ? say_misuse(*words, &error)
		       : status == -EHELPED ? EXIT_OK
		       : status < 0	    ? say_failure(&error)
					    : status;
	}
	error_set(&error, -EMISUSE, "unknown command '%s'", *words);
	near_suggest(&near, &error);
	return say_misuse("", &error);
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
	bool wants_help =
		!strcmp(argv[1], "--help") || !strcmp(argv[1], "-h") || !strcmp(argv[1], "help");
	if (wants_help && argc > 2)
		return run_command((char *[]){ argv[2], "--help", NULL });
	if (wants_help) {
		print_help(stdout);
		return EXIT_OK;
	}
	return run_command(argv + 1);
}
