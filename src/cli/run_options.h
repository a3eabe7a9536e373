// The options that say what to record and how, for record and top.
#pragma once

#include "cli/run.h"

enum run_option {
	OPTION_BACKEND = 0x100,
	OPTION_MAX_SIZE,
	OPTION_CODE_CACHE,
	OPTION_LINGER,
	OPTION_NO_HINTS,
	OPTION_TIMING,
	OPTION_DURATION,
	OPTION_START,
	OPTION_STOP,
	OPTION_KERNEL,
	OPTION_NO_USER,
	OPTION_NO_CYCLES,
	OPTION_FILTER,
	OPTION_PT_TERMS,
	OPTION_BUFFER,
	OPTION_PERIOD,
};

#define RUN_LETTERS "ap:"

// clang-format off
#define RUN_OPTIONS \
	{ "attach", required_argument, NULL, 'p' }, \
	{ "all-cpus", no_argument, NULL, 'a' }, \
	{ "backend", required_argument, NULL, OPTION_BACKEND }, \
	{ "max-size", required_argument, NULL, OPTION_MAX_SIZE }, \
	{ "code-cache", required_argument, NULL, OPTION_CODE_CACHE }, \
	{ "linger", required_argument, NULL, OPTION_LINGER }, \
	{ "no-hints", no_argument, NULL, OPTION_NO_HINTS }, \
	{ "timing", no_argument, NULL, OPTION_TIMING }, \
	{ "duration", required_argument, NULL, OPTION_DURATION }, \
	{ "start", required_argument, NULL, OPTION_START }, \
	{ "stop", required_argument, NULL, OPTION_STOP }, \
	{ "kernel", no_argument, NULL, OPTION_KERNEL }, \
	{ "no-user", no_argument, NULL, OPTION_NO_USER }, \
	{ "no-cycles", no_argument, NULL, OPTION_NO_CYCLES }, \
	{ "filter", required_argument, NULL, OPTION_FILTER }, \
	{ "pt-terms", required_argument, NULL, OPTION_PT_TERMS }, \
	{ "buffer", required_argument, NULL, OPTION_BUFFER }, \
	{ "period", required_argument, NULL, OPTION_PERIOD }
// clang-format on

#define RUN_HELP                                                                                \
	"  -p, --attach PID       Join a running process; Ctrl-C leaves it running\n"           \
	"      --duration SECONDS Stop recording after this long\n"                             \
	"      --start FUNCTION   Trace only from when any thread calls this\n"                 \
	"      --stop FUNCTION    Trace only until any thread calls this\n"                     \
	"      --timing           Time each call; Intel PT hardware does so anyway\n"           \
	"      --backend NAME     pt, lbr, soft, or auto (default): pt if it suffices, else "   \
	"soft;\n"                                                                               \
	"                         for record also events: only tracepoints, at native speed;\n" \
	"                         and qemu: only tracepoints, under QEMU\n"                     \
	"      --max-size SIZE    Stop writing at this size; the program runs on (8G)\n"        \
	"      --linger SECONDS   Wait this long for children that outlive it (2)\n"

#define BACKEND_HELP                                                                            \
	"With the software recorder:\n"                                                         \
	"      --code-cache SIZE  Room for translated code (256M)\n"                            \
	"      --no-hints         Leave out stack pointers, as PT hardware does\n"              \
	"\n"                                                                                    \
	"With hardware (ptsight doctor tells what this machine has):\n"                         \
	"  -a, --all-cpus         Every process\n"                                              \
	"      --kernel           The kernel too\n"                                             \
	"      --no-user          With --kernel: only the kernel\n"                             \
	"      --filter RANGE     Only FUNCTION[@FILE] or START/SIZE[@FILE]; may be repeated\n" \
	"      --no-cycles        Leave out cycle counts, for a smaller trace\n"                \
	"      --pt-terms TERMS   As in perf, such as ptw,psb_period=0\n"                       \
	"      --buffer SIZE      Of each CPU's ring of packets\n"                              \
	"      --period CYCLES    Between the branch stacks of --backend lbr\n"

static inline bool is_run_option(int option)
{
	return option == 'a' || option == 'p' ||
	       (option >= OPTION_BACKEND && option <= OPTION_PERIOD);
}

/** Takes one of RUN_OPTIONS. */
int run_take_option(struct run *run, int option, const char *value, struct ptsight_error *error);

/** Tells whether the options, or the words @argv after them, name anything to record. */
bool run_set_program(struct run *run, char *const *argv);

/** Fails if the options contradict each other. */
int run_check_options(const struct run *run, struct ptsight_error *error);
