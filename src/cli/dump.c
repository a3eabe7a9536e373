// ptsight dump: the records and packets of a trace, as they are.
#include "script/dump.h"
#include "cli/input_options.h"

enum {
	OPTION_STATS = 0x300,
	OPTION_JSON,
	OPTION_NO_PACKETS,
	OPTION_PAD,
};

static const struct option_row rows[] = {
	{ .text = "usage: ptsight dump [OPTION]...\n"
		  "\n"
		  "Lists the records, Intel PT packets and tracepoint events of a trace. It needs "
		  "no code.\n"
		  "\n" },
	{ "--stats", OPTION_STATS, "Only count each kind" },
	{ "--json", OPTION_JSON, "With --stats: as JSON" },
	{ "--no-packets", OPTION_NO_PACKETS, "Only the records, without their packets or events" },
	{ "--pad", OPTION_PAD, "PAD packets too" },
	{ .text = "\n" },
	{ .group = input_rows },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight dump --stats -i perf.data\n" },
	{ 0 },
};

static int take_option(void *context, int option, const char *value, struct ptsight_error *error)
{
	struct dump *dump = context;
	dump->stats |= option == OPTION_STATS;
	dump->inventory->json |= option == OPTION_JSON;
	dump->without_packets |= option == OPTION_NO_PACKETS;
	dump->with_pad |= option == OPTION_PAD;
	return is_input_option(option)
		       ? input_take_option(&dump->inventory->input, option, value, error)
		       : 0;
}

int command_dump(int argc, char **argv)
{
	AUTO(inventory) struct inventory inventory = INVENTORY_DEFAULTS;
	struct dump dump = { &inventory };
	int status = parse_options(&(struct syntax){ rows, take_option }, &dump, argc, argv);
	if (status >= 0)
		return status;
	if (optind < argc)
		return say_usage(argv[0], "unexpected '%s'; name a trace with -i", argv[optind]);
	if (inventory.json && !dump.stats)
		return say_usage(argv[0], "--json needs --stats");

	struct ptsight_error error;
	if (dump_print(stdout, &dump, &error) < 0)
		return say_failure(&error);
	if (inventory.source.reader.file.is_cut)
		say("%s is cut short", inventory.source.name);
	return finish_output(stdout, &error) < 0 ? say_failure(&error) : EXIT_OK;
}
