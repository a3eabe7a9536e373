// Symbols from text: the names that a JIT gives its code in /tmp/perf-PID.map, and the kernel's.
#include <ctype.h>
#include <elf.h>

#include "base/map.h"
#include "symbol/symbols.h"

#define MAX_KERNEL_FUNCTION_BYTES (1ul << 20) // kallsyms has no sizes

/** Reads a hex number, with or without 0x, and the blanks after it. */
static bool read_number(const char **at, uint64_t *value)
{
	char *end;
	*at += strspn(*at, " \t");
	if (!isxdigit((unsigned char)**at))
		return false;
	*value = strtoull(*at, &end, 16);
	*at = end + strspn(end, " \t");
	return *at != end;
}

/** Adds the function of @line. A later one for the same address, in @starts, replaces it. */
static bool add_line(struct symbols *symbols, struct map *starts, const char *line)
{
	uint64_t start, size;
	if (!read_number(&line, &start) || !read_number(&line, &size) || start + size <= start)
		return true;
	size_t length = strlen(line);
	if (!length)
		return true;

	struct symbol symbol = { start, start + size, arena_copy(&symbols->names, line, length),
				 .source = SOURCE_SIZED, .binding = STB_GLOBAL };
	const struct map_entry *earlier = map_find(starts, start);
	if (earlier)
		symbols->all.items[earlier->number] = symbol;
	return symbol.name && (earlier || (map_count(starts, start, symbols->all.count) &&
					   vector_push(&symbols->all, symbol)));
}

bool symbols_add_perf_map(struct symbols *symbols, struct text_file *file)
{
	AUTO(map) struct map starts = { 0 };
	for (const char *line; (line = text_file_line(file));)
		if (!add_line(symbols, &starts, line))
			return false;
	return true;
}

bool symbols_add_kallsyms(struct symbols *symbols, struct text_file *file)
{
	for (const char *line; (line = text_file_line(file));) {
		uint64_t start;
		if (!read_number(&line, &start) || !start || !*line || !strchr("tTwW", *line) ||
		    line[1] != ' ')
			continue;
		struct symbol symbol = {
			start,
			start + MIN(MAX_KERNEL_FUNCTION_BYTES, UINT64_MAX - start),
			arena_copy(&symbols->names, line + 2, strcspn(line + 2, " \t")),
			.source = SOURCE_LABEL,
			.binding = *line == 'T'	  ? STB_GLOBAL
				   : *line == 't' ? STB_LOCAL
						  : STB_WEAK,
		};
		if (!symbol.name || !vector_push(&symbols->all, symbol))
			return false;
	}
	return true;
}
