// The names that a JIT gives its code in /tmp/perf-PID.map.
#include <ctype.h>
#include <elf.h>

#include "base/map.h"
#include "symbol/symbols.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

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
	if (strncmp(line, BYTE_ORDER_MARK, 3) == 0)
		line += 3;
	if (!read_number(&line, &start) || !read_number(&line, &size) || start + size <= start)
		return true;
	size_t length = strlen(line);
	while (length && isspace((unsigned char)line[length - 1]))
		length--;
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

bool symbols_add_perf_map(struct symbols *symbols, FILE *file)
{
	AUTO(map) struct map starts = { 0 };
	AUTO(free) char *line = NULL;
	for (size_t capacity = 0; getline(&line, &capacity, file) > 0;)
		if (!add_line(symbols, &starts, line))
			return false;
	return true;
}
