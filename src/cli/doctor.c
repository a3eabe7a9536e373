// ptsight doctor: what this machine can record, and how to allow more.
#include "doctor/doctor.h"
#include "cli/cli.h"

static const struct option_row rows[] = {
	{ .text = "usage: ptsight doctor [--json]\n"
		  "\n"
		  "Tells what this machine can record with, which back end would run, and the\n"
		  "commands that would allow more. It changes nothing.\n"
		  "\n" },
	{ "--json", 'j', "For scripts" },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight doctor\n" },
	{ 0 },
};

static int take_option(void *context, int option, const char *value, struct ptsight_error *error)
{
	(void)option, (void)value, (void)error;
	*(bool *)context = true;
	return 0;
}

int command_doctor(int argc, char **argv)
{
	bool json = false;
	int status = parse_options(&(struct syntax){ rows, take_option }, &json, argc, argv);
	if (status >= 0)
		return status;
	if (optind < argc)
		return say_usage(argv[0], "unexpected word '%s'", argv[optind]);
	doctor_print(stdout, json);
	struct ptsight_error error;
	return finish_output(stdout, &error) < 0 ? say_failure(&error) : EXIT_OK;
}
