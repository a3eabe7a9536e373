// The targets, of which $PTSIGHT_FUZZ names one. An input's first byte chooses what is done with
// the rest, which is the target's files with a FILE_BREAK between each two.
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "fuzz.h"

#define MAX_FILES 8

struct target {
	const char *name;
	void (*run)(const char *input, unsigned choice);
	const char *input; // as options
	const char *files[MAX_FILES + 1];
};

static void decode(const char *input, unsigned choice)
{
	static const char *const compared[] = { "report --folded", "report --limit 0",
						"report --inline --threads" };
	static const char *const commands[] = {
		"report --json --tree --threads",
		"report --json --branches --branch-history",
		"report --predict --branch-history --itrace=i7il4",
		"report --timing --slowest f0",
		"report --json --time +0,+0.00001 --watch f1",
		"annotate f0",
		"script --itrace=bxwpe -F+flags,+ipc,+addr",
		"script --insn-trace --xed --last 20",
		"script --call-ret-trace --ns",
		"script --itrace=i50ig4l4",
		"script --calls",
		"dump",
		"info --json",
	};
	choice %= ARRAY_SIZE(compared) + ARRAY_SIZE(commands);
	if (choice < ARRAY_SIZE(compared))
		compare_decoders(compared[choice], input);
	else
		run_ptsight(commands[choice - ARRAY_SIZE(compared)], input);
}

/** Raw packets do not name their CPU, whose errata change how they are read. */
static void decode_for_cpu(const char *input, unsigned choice)
{
	static const char *const cpus[] = { "", "--cpu 6/61/4", "--cpu 6/94/3", "--cpu 6/85/4" };
	char options[128];
	snprintf(options, sizeof(options), "%s %s", input, cpus[choice / 16 % ARRAY_SIZE(cpus)]);
	decode(options, choice);
}

/** Choices from 128 on are for tracepoints. */
static void decode_or_list(const char *input, unsigned choice)
{
	static const char *const commands[] = {
		"events",	  "events --json --stack",
		"events --spans", "events --json --counts",
		"events --list",  "dump --stats --json",
		"info",		  "export --format ctf -o ctf",
	};
	if (choice < 128)
		decode(input, choice);
	else
		run_ptsight(commands[choice % ARRAY_SIZE(commands)], input);
}

/** Whatever is imported must be a trace that can be read. */
static void import(const char *input, unsigned choice)
{
	static const char *const options[] = { "--elf program",
					       "--elf program --partial --period 500",
					       "--elf turns --partial", "" };
	if (run_ptsight("import gem5 --log log -o imported", options[choice % ARRAY_SIZE(options)]))
		return;
	if (run_ptsight("info", input))
		found("what import has written cannot be read");
	run_ptsight(choice & 2 ? "events --json" : "report --json --branches", input);
}

/** Mutations would not get past a pack's checksums, so most inputs are made into one first. */
static void decode_pack(const char *input, unsigned choice)
{
	if (choice < 128)
		make_pack("run.pack", choice < 64);
	if (choice / 16 % 4 == 3)
		run_ptsight("pack --sources -o again.pack", input);
	else if (choice % 16 < 3) // in a damaged ELF file the decoders may see different functions
		run_ptsight("report --inline --decoder eager -j 2 --range-size 256", input);
	else
		decode(input, choice);
}

static void merge(const char *input, unsigned choice)
{
	run_ptsight(choice % 2 ? "merge --json" : "merge", input);
}

static const struct target targets[] = {
	{ "pt", decode_for_cpu, "-i raw --elf program --image code:0x500000", { "raw", "code" } },
	{ "perf", decode_or_list, "-i trace", { "trace" } },
	{ "sideband", decode, "-i ptout.0", { "ptout.sideband", "ptout.cpuid", "ptout.0" } },
	{ "bundle", decode, "-i trace.json", { "trace.json", "0.pt", "1.pt", "0.sw", "1.sw" } },
	{ "gem5",
	  import,
	  "-i imported",
	  { "log", "ptsight-1.bin", "ptsight-2.bin", "ptsight-3.bin", "ptsight-4.bin" } },
	{ "pack", decode_pack, "-i run.pack", { "run.pack" } },
	{ "merge", merge, "one two", { "one", "two" } },
	{ "remote" },
};

static const struct target *chosen;

void found(const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	fputs("fuzz: ", stderr);
	vfprintf(stderr, format, arguments);
	fputs("\n", stderr);
	va_end(arguments);
	abort();
}

/** Files beyond the last break are not there. */
static void write_files(const uint8_t *at, const uint8_t *end)
{
	for (const char *const *name = chosen->files; *name; name++) {
		unlink(*name);
		if (!at)
			continue;
		const uint8_t *stop =
			name[1] ? memmem(at, (size_t)(end - at), FILE_BREAK, strlen(FILE_BREAK))
				: NULL;
		AUTO(fd) int fd = open(*name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
		if (fd < 0 || !write_fully(fd, at, (size_t)((stop ? stop : end) - at)))
			found("cannot write %s: %m", *name);
		at = stop ? stop + strlen(FILE_BREAK) : NULL;
	}
}

static int lowest_free_fd(void)
{
	AUTO(fd) int fd = dup(STDERR_FILENO);
	return fd;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	(void)argc, (void)argv;
	const char *name = getenv("PTSIGHT_FUZZ");
	for (size_t i = 0; name && i < ARRAY_SIZE(targets); i++)
		chosen = strcmp(name, targets[i].name) == 0 ? &targets[i] : chosen;
	if (!chosen || access("scratch", F_OK) < 0) {
		fputs("fuzz: PTSIGHT_FUZZ must name a target, and seeds.py must have filled the "
		      "current folder; use make fuzz\n",
		      stderr);
		exit(2);
	}
	unsetenv("DEBUGINFOD_URLS");
	unsetenv("PERF_BUILDID_DIR");
	setenv("HOME", ".", 1);
	setenv("TMPDIR", ".", 1);
	return freopen("/dev/null", "r", stdin) ? 0 : 1;
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
	if (!size)
		return 0;
	int free_fd = lowest_free_fd();
	is_confined = true;
	write_files(bytes + 1, bytes + size);
	if (chosen->run)
		chosen->run(chosen->input, *bytes);
	else
		talk_to_stub(bytes + 1, size - 1, *bytes % 8 == 7);
	is_confined = false;
	if (lowest_free_fd() != free_fd)
		found("a file is left open");
	return 0;
}
