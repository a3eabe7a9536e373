// Parsing the input options.
#include "cli/input_options.h"

#include <ctype.h>

#define MIN_RANGE_BYTES 256
#define MAX_RANGE_BYTES (1ul << 30)

/** Cuts a trailing ":NUMBER" off @path, in hex after 0x and otherwise in decimal. */
static bool cut_number(char *path, uint64_t *number)
{
	char *colon = strrchr(path, ':'), *end;
	if (!colon || colon == path || !isdigit((unsigned char)colon[1]))
		return false;
	errno = 0;
	*number = strtoull(colon + 1, &end, tolower((unsigned char)colon[2]) == 'x' ? 16 : 10);
	if (*end || errno)
		return false;
	*colon = '\0';
	return true;
}

static int take_code(struct source_options *source, const char *value, bool is_elf,
		     struct ptsight_error *error)
{
	AUTO(free) char *path = strdup(value);
	TRY_MEMORY(path, error);
	uint64_t numbers[3]; // the last first
	size_t count = 0;
	while (count < (is_elf ? 1 : 3) && cut_number(path, &numbers[count]))
		count++;
	if (!is_elf && count != 1 && count != 3)
		return fail(error, EINVAL,
			    "'%s' is not FILE:ADDR or FILE:ADDR:OFFSET:SIZE; write hex with 0x",
			    value);

	struct code_option code = { .path = path,
				    .is_elf = is_elf,
				    .has_address = count > 0,
				    .address = count ? numbers[count - 1] : 0,
				    .offset = count == 3 ? numbers[1] : 0,
				    .size = count == 3 ? numbers[0] : 0 };
	TRY_MEMORY(vector_push(&source->code, code), error);
	path = NULL;
	return 0;
}

static int take_elf(void *source, const char *value, struct ptsight_error *error)
{
	return take_code(source, value, true, error);
}

static int take_image(void *source, const char *value, struct ptsight_error *error)
{
	return take_code(source, value, false, error);
}

static int take_decoder(void *decoder, const char *value, struct ptsight_error *error)
{
	static const char *const names[] = { [DECODER_BEST] = "best",
					     [DECODER_EAGER] = "eager",
					     [DECODER_SCALAR] = "scalar",
					     [DECODER_REFERENCE] = "reference" };
	for (enum decoder_choice *choice = decoder, i = 0; i < ARRAY_SIZE(names); i++)
		if (strcmp(value, names[ *choice = i]) == 0)
			return 0;
	return fail(error, EINVAL, "'%s' is not best, eager, scalar or reference", value);
}

int take_cpu(void *field, const char *value, struct ptsight_error *error)
{
	struct cpu_model *cpu = field;
	unsigned long numbers[3] = { 0 };
	size_t count = 0;
	char *at = (char *)value;
	for (; count < 3 && isdigit((unsigned char)*at); at += *at == '/' && at[1])
		numbers[count++] = strtoul(at, &at, tolower((unsigned char)at[1]) == 'x' ? 16 : 10);
	*cpu = (struct cpu_model){ (uint16_t)numbers[0], (uint8_t)numbers[1], (uint8_t)numbers[2] };
	if (count < 2 || *at || !cpu->family || cpu->family != numbers[0] ||
	    numbers[1] > UINT8_MAX || numbers[2] > UINT8_MAX)
		return fail(error, EINVAL, "'%s' is not FAMILY/MODEL/STEPPING, such as 6/85/4",
			    value);
	return 0;
}

static int take_symfs(void *symfs, const char *value, struct ptsight_error *error)
{
	*(const char **)symfs = value;
	return access(value, X_OK) < 0 ? fail_errno(error, "cannot look in %s", value) : 0;
}

#define OPTIONS struct input_options
const struct option_row finding_rows[] = {
	{ "--symfs DIR", CALL(symfs, take_symfs), "Look for the recorded files under DIR" },
	{ "--elf FILE[:BASE]", CALL(source, take_elf),
	  "Code and symbols for raw PT, or a recorded file that has moved" },
	{ "--image FILE:ADDR[:OFFSET:SIZE]", CALL(source, take_image), "Bytes of FILE at ADDR" },
	{ "--sideband FILE", TEXT(source.sideband), "simple-pt's sideband" },
	{ "--vmlinux FILE", TEXT(source.kernel.vmlinux), "The kernel's code; --kcore is better" },
	{ "--kcore DIR", TEXT(source.kernel.folder),
	  "The kernel as it ran: a folder with kcore and kallsyms" },
	{ "--cpu F/M/S", CALL(source.cpu, take_cpu),
	  "The recording CPU's family, model and stepping, for its errata" },
	{ "--recorded-filter 'filter 0xSTART/0xSIZE'", TEXT(source.filter),
	  "The address filter of a trace that does not name it" },
	{ "--force", FLAG(force), "Go on, with gaps, if a file has been rebuilt" },
	{ "--decoder NAME", WORD(decoder, take_decoder),
	  "best (default); to check it: eager, scalar or reference" },
	{ "-j, --jobs N", COUNT(jobs, 0, MAX_JOBS),
	  "The most threads for report and annotate (one for each CPU)" },
	{ "--range-size SIZE", SIZE(range_bytes, MIN_RANGE_BYTES, MAX_RANGE_BYTES),
	  "How much of the packets a thread or a shard takes at a time" },
	{ 0 },
};

const struct option_row input_rows[] = {
	{ .text = "Input:\n" },
	{ "-i, --input FILE", TEXT(source.path),
	  "perf.data, a pack, an LLDB bundle, simple-pt's files or raw\n"
	  "Intel PT; - is standard input" },
	{ ROWS(finding_rows) },
	{ 0 },
};
