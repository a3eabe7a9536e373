// The kernel's symbols, from text.
#include <ctype.h>
#include <elf.h>

#include "symbol/symbols.h"

#define MAX_KERNEL_FUNCTION_BYTES (1ul << 20) // kallsyms has no sizes

bool read_hex_word(const char **at, uint64_t *value)
{
	char *end;
	*at += strspn(*at, " \t");
	if (!isxdigit((unsigned char)**at))
		return false;
	*value = strtoull(*at, &end, 16);
	*at = end + strspn(end, " \t");
	return *at != end;
}

bool symbols_add_kallsyms(struct symbols *symbols, struct text_file *file)
{
	for (const char *line; (line = text_file_line(file));) {
		uint64_t start;
		if (!read_hex_word(&line, &start) || !start || !*line || !strchr("tTwW", *line) ||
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
