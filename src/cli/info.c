// ptsight info: what a trace holds, and which of the files that it names are at hand.
#include "script/info.h"
#include "cli/input_options.h"

enum {
	OPTION_JSON = 0x300
};

static const struct option_row rows[] = {
	{ .text = "usage: ptsight info [OPTION]...\n"
		  "\n"
		  "Shows what a trace holds, how it was recorded, and which of its files are "
		  "missing.\n"
		  "\n" },
	{ "--json", OPTION_JSON, "As JSON" },
	{ .text = "\n" },
	{ .group = input_rows },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight info -i perf.data\n" },
	{ 0 },
};

static int take_option(void *context, int option, const char *value, struct ptsight_error *error)
{
	struct inventory *inventory = context;
	inventory->json |= option == OPTION_JSON;
	return is_input_option(option) ? input_take_option(&inventory->input, option, value, error)
				       : 0;
}

int command_info(int argc, char **argv)
{
	AUTO(inventory) struct inventory inventory = INVENTORY_DEFAULTS;
	int status = parse_options(&(struct syntax){ rows, take_option }, &inventory, argc, argv);
	if (status >= 0)
		return status;
	if (optind < argc)
		return say_usage(argv[0], "unexpected '%s'; name a trace with -i", argv[optind]);

	struct ptsight_error error;
	return info_print(stdout, &inventory, &error) < 0 || finish_output(stdout, &error) < 0
		       ? say_failure(&error)
		       : EXIT_OK;
}
