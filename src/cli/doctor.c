// ptsight doctor: what this machine can record, and how to allow more.
#include "doctor/doctor.h"
#include "cli/syntax.h"

struct arguments {
	bool json;
};

#define OPTIONS struct arguments
static const struct option_row rows[] = {
	{ .text = "usage: ptsight doctor [--json]\n"
		  "\n"
		  "Tells what this machine can record with, which back end would run, and the\n"
		  "commands that would allow more. It changes nothing.\n"
		  "\n" },
	{ "--json", FLAG(json), "For scripts" },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight doctor\n" },
	{ 0 },
};

static int command_doctor(struct command_line *line, struct ptsight_error *error)
{
	struct arguments arguments = { 0 };
	TRY(parse_options(line, &arguments, error));
	if (*line->words)
		return misuse(error, "unexpected word '%s'", *line->words);
	doctor_print(stdout, arguments.json);
	return finish_output(stdout, error);
}

const struct command doctor_command = { "doctor",
					"Tell what this machine can record, and how to allow more",
					rows, command_doctor };
