// ptsight dump: the records and packets of a trace, as they are.
#include "script/dump.h"
#include "cli/input_options.h"

#define OPTIONS struct dump
static const struct option_row rows[] = {
	{ .text = "usage: ptsight dump [OPTION]...\n"
		  "\n"
		  "Lists the records, Intel PT packets and tracepoint events of a trace. It needs "
		  "no code.\n"
		  "\n" },
	{ "--stats", FLAG(stats), "Only count each kind" },
	{ "--json", FLAG(inventory.json), "With --stats: as JSON" },
	{ "--no-packets", FLAG(without_packets),
	  "Only the records, without their packets or events" },
	{ "--pad", FLAG(with_pad), "PAD packets too" },
	{ .text = "\n" },
	{ GROUP(inventory.input, input_rows) },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight dump --stats -i perf.data\n" },
	{ 0 },
};

static int command_dump(struct command_line *line, struct ptsight_error *error)
{
	AUTO(dump) struct dump dump = { INVENTORY_DEFAULTS };
	TRY(parse_options(line, &dump, error));
	if (dump.inventory.json && !dump.stats)
		return misuse(error, "--json needs --stats");
	TRY(dump_print(stdout, &dump, error));
	if (dump.inventory.source.reader.file.is_cut)
		say("%s is cut short", dump.inventory.source.name);
	return finish_output(stdout, error);
}

const struct command dump_command = { "dump", "List or count the records and packets of a trace",
				      rows, command_dump, "name a trace with -i" };
