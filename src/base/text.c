// Escaping and measuring text.
#include "base/text.h"

#include <stdarg.h>
#include <stdlib.h>
#include <wchar.h>

#define ESCAPE_COLUMNS 4
#define ELLIPSIS ".."

const char *text_format(char buffer[FORMATTED_BYTES], const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(buffer, FORMATTED_BYTES, format, arguments);
	va_end(arguments);
	return buffer;
}

/** Returns the length of the valid UTF-8 character at @text and stores it, or returns 0. */
static size_t utf8_decode(const char *text, uint32_t *character)
{
	static const uint32_t smallest[] = { 0, 0, 0x80, 0x800, 0x10000 };
	const uint8_t *bytes = (const uint8_t *)text;
	size_t length = bytes[0] < 0x80 ? 1 : (size_t)__builtin_clz(~((unsigned)bytes[0] << 24));
	if (length > 4 || (length == 1 && bytes[0] >= 0x80))
		return 0;
	*character = length == 1 ? bytes[0] : bytes[0] & 0x7fu >> length;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		*character = *character << 6 | (bytes[i] & 0x3f);
	}
	bool surrogate = *character >= 0xd800 && *character <= 0xdfff;
	return *character < smallest[length] || *character > 0x10ffff || surrogate ? 0 : length;
}

/** Control characters, and those that break lines or reorder them. */
static bool is_active(uint32_t character)
{
	return character < 0x20 || (character >= 0x7f && character < 0xa0) ||
	       (character >= 0x2028 && character <= 0x202e) ||
	       (character >= 0x2066 && character <= 0x2069);
}

/** What stands for the start of some text. */
struct piece {
	char bytes[8];
	size_t size, columns;
	size_t taken; // of the text
};

static struct piece next_piece(const char *text)
{
	uint32_t character = 0;
	struct piece piece = { .taken = utf8_decode(text, &character) };
	if (!piece.taken || is_active(character)) {
		snprintf(piece.bytes, sizeof(piece.bytes), "\\x%02x", (uint8_t)*text);
		piece.size = piece.columns = ESCAPE_COLUMNS;
		piece.taken = 1;
		return piece;
	}
	int columns = wcwidth((wchar_t)character);
	piece.columns = columns < 0 ? 1 : (size_t)columns;
	piece.size = piece.taken;
	memcpy(piece.bytes, text, piece.size);
	return piece;
}

void text_print(FILE *out, const char *text)
{
	while (*text) {
		size_t plain = 0;
		while (text[plain] >= ' ' && text[plain] < 0x7f)
			plain++;
		fwrite(text, 1, plain, out);
		text += plain;
		if (*text) {
			struct piece piece = next_piece(text);
			fwrite(piece.bytes, 1, piece.size, out);
			text += piece.taken;
		}
	}
}

void print_line(FILE *out, const char *format, ...)
{
	char *line;
	va_list arguments;
	va_start(arguments, format);
	int length = vasprintf(&line, format, arguments);
	va_end(arguments);
	text_print(out, length < 0 ? "(out of memory)" : line);
	putc('\n', out);
	if (length >= 0)
		free(line);
}

size_t text_columns(const char *text)
{
	size_t columns = 0;
	for (struct piece piece; *text; text += piece.taken) {
		piece = next_piece(text);
		columns += piece.columns;
	}
	return columns;
}

static inline size_t escape(char *buffer, size_t size, const char *text,
			    struct piece (*next)(const char *))
{
	size_t used = 0;
	for (struct piece piece; *text; text += piece.taken) {
		piece = next(text);
		if (used + piece.size >= size)
			break;
		memcpy(buffer + used, piece.bytes, piece.size);
		used += piece.size;
	}
	buffer[used] = '\0';
	return used;
}

size_t text_escape(char *buffer, size_t size, const char *text)
{
	return escape(buffer, size, text, next_piece);
}

const char *text_fit(char *buffer, size_t size, const char *text, size_t columns)
{
	bool cut = text_columns(text) > columns && columns > strlen(ELLIPSIS);
	size_t room = columns - (cut ? strlen(ELLIPSIS) : 0), used = 0, filled = 0;
	for (struct piece piece; *text; text += piece.taken) {
		piece = next_piece(text);
		// Characters without width must leave bytes for the columns that remain.
		if (filled + piece.columns > room ||
		    used + piece.size + columns - filled - piece.columns >= size)
			break;
		memcpy(buffer + used, piece.bytes, piece.size);
		used += piece.size;
		filled += piece.columns;
	}
	snprintf(buffer + used, size - used, "%-*s", (int)(columns - filled), cut ? ELLIPSIS : "");
	return buffer;
}

/** As next_piece(), within a JSON string. */
static inline struct piece next_json_piece(const char *text)
{
	uint32_t character = 0;
	size_t length = utf8_decode(text, &character);
	struct piece piece = { { *text }, length, .taken = length ? length : 1 };
	if (!length || is_active(character))
		piece.size = (size_t)snprintf(piece.bytes, sizeof(piece.bytes), "\\u%04x",
					      length ? (uint16_t)character : 0xfffd);
	else if (character == '"' || character == '\\')
		piece = (struct piece){ { '\\', *text }, 2, .taken = 1 };
	else if (length > 1)
		memcpy(piece.bytes, text, length);
	return piece;
}

void text_print_json(FILE *out, const char *text)
{
	if (!text) {
		fputs("null", out);
		return;
	}
	putc('"', out);
	size_t plain = 0;
	while (text[plain] >= ' ' && text[plain] <= '~' && text[plain] != '"' &&
	       text[plain] != '\\')
		plain++;
	fwrite_unlocked(text, 1, plain, out);
	text += plain;
	for (struct piece piece; *text; text += piece.taken) {
		piece = next_json_piece(text);
		for (size_t i = 0; i < piece.size; i++)
			putc_unlocked(piece.bytes[i], out);
	}
	putc('"', out);
}

size_t text_escape_json(char *buffer, size_t size, const char *text)
{
	return escape(buffer, size, text, next_json_piece);
}

const char *text_count(char buffer[COUNT_TEXT_BYTES], uint64_t count)
{
	char digits[COUNT_TEXT_BYTES];
	int length = snprintf(digits, sizeof(digits), "%lu", count);
	char *out = buffer;
	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	*out = '\0';
	return buffer;
}

const char *time_text(char buffer[COUNT_TEXT_BYTES], uint64_t ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	double amount = (double)ns;
	size_t unit = 0;
	for (; amount >= 999.5 && unit + 1 < ARRAY_SIZE(units); unit++)
		amount /= 1000;
	snprintf(buffer, COUNT_TEXT_BYTES, "%.*f %s",
		 !unit || amount >= 99.95 ? 0
		 : amount >= 9.995	  ? 1
					  : 2,
		 amount, units[unit]);
	return buffer;
}

const char *size_text(char buffer[SIZE_TEXT_BYTES], uint64_t bytes)
{
	double amount = (double)bytes / 1024;
	const char *unit = SIZE_UNITS;
	for (; amount >= 1024 && unit[1]; unit++)
		amount /= 1024;
	snprintf(buffer, SIZE_TEXT_BYTES, "%.1f %ciB", amount, *unit);
	return buffer;
}

char *trim_spaces(char *text)
{
	text += strspn(text, " ");
	for (char *end = text + strlen(text); end > text && end[-1] == ' ';)
		*--end = '\0';
	return text;
}
