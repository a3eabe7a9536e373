// The options that say what to read, the same for every command that does.
#pragma once

#include "cli/cli.h"
#include "input/input_options.h"

enum input_option {
	OPTION_ELF = 0x180,
	OPTION_IMAGE,
	OPTION_SIDEBAND,
	OPTION_CPU,
	OPTION_SYMFS,
	OPTION_VMLINUX,
	OPTION_KCORE,
	OPTION_RECORDED_FILTER,
	OPTION_FORCE,
	OPTION_RANGE_SIZE,
	OPTION_DECODER,
};

#define INPUT_LETTERS "i:j:"

// clang-format off
#define INPUT_OPTIONS \
	{ "input", required_argument, NULL, 'i' }, \
	FINDING_OPTIONS

// All but -i.
#define FINDING_OPTIONS \
	{ "jobs", required_argument, NULL, 'j' }, \
	{ "elf", required_argument, NULL, OPTION_ELF }, \
	{ "image", required_argument, NULL, OPTION_IMAGE }, \
	{ "sideband", required_argument, NULL, OPTION_SIDEBAND }, \
	{ "cpu", required_argument, NULL, OPTION_CPU }, \
	{ "symfs", required_argument, NULL, OPTION_SYMFS }, \
	{ "vmlinux", required_argument, NULL, OPTION_VMLINUX }, \
	{ "kcore", required_argument, NULL, OPTION_KCORE }, \
	{ "recorded-filter", required_argument, NULL, OPTION_RECORDED_FILTER }, \
	{ "force", no_argument, NULL, OPTION_FORCE }, \
	{ "range-size", required_argument, NULL, OPTION_RANGE_SIZE }, \
	{ "decoder", required_argument, NULL, OPTION_DECODER }
// clang-format on

#define INPUT_HELP                                                                               \
	"Input:\n"                                                                               \
	"  -i, --input FILE       perf.data, a pack, an LLDB bundle, simple-pt's files or raw\n" \
	"                         Intel PT; - is standard input\n" FINDING_HELP

#define FINDING_HELP                                                                             \
	"      --symfs DIR        Look for the recorded files under DIR\n"                       \
	"      --elf FILE[:BASE]  Code and symbols for raw PT, or a recorded file that has "     \
	"moved\n"                                                                                \
	"      --image FILE:ADDR[:OFFSET:SIZE]\n"                                                \
	"                         Bytes of FILE at ADDR\n"                                       \
	"      --sideband FILE    simple-pt's sideband\n"                                        \
	"      --vmlinux FILE     The kernel's code; --kcore is better\n"                        \
	"      --kcore DIR        The kernel as it ran: a folder with kcore and kallsyms\n"      \
	"      --cpu F/M/S        The recording CPU's family, model and stepping, for its "      \
	"errata\n"                                                                               \
	"      --recorded-filter 'filter 0xSTART/0xSIZE'\n"                                      \
	"                         The address filter of a trace that does not name it\n"         \
	"      --force            Go on, with gaps, if a file has been rebuilt\n"                \
	"      --decoder NAME     best (default); to check it: eager, scalar or reference\n"     \
	"  -j, --jobs N           The most threads for report and annotate (one for each CPU)\n" \
	"      --range-size SIZE  How much of the packets a thread or a shard takes at a time\n"

static inline bool is_input_option(int option)
{
	return option == 'i' || option == 'j' || (option >= OPTION_ELF && option <= OPTION_DECODER);
}

/** Takes one of INPUT_OPTIONS. */
int input_take_option(struct input_options *input, int option, const char *value,
		      struct ptsight_error *error);
