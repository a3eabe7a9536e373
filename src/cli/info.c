// ptsight info: what a trace holds, and which of the files that it names are at hand.
#include "script/info.h"
#include "cli/input_options.h"

#define OPTIONS struct inventory
static const struct option_row rows[] = {
	{ .text = "usage: ptsight info [OPTION]...\n"
		  "\n"
		  "Shows what a trace holds, how it was recorded, and which of its files are "
		  "missing.\n"
		  "\n" },
	{ "--json", FLAG(json), "As JSON" },
	{ .text = "\n" },
	{ GROUP(input, input_rows) },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight info -i perf.data\n" },
	{ 0 },
};

static int command_info(struct command_line *line, struct ptsight_error *error)
{
	AUTO(inventory) struct inventory inventory = INVENTORY_DEFAULTS;
	TRY(parse_options(line, &inventory, error));
	TRY(info_print(stdout, &inventory, error));
	return finish_output(stdout, error);
}

const struct command info_command = { "info", "Show what a trace holds, and which files it needs",
				      rows, command_info, "name a trace with -i" };
