// Making any bytes safe to show: in a terminal, or in JSON.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/macros.h"

#define COUNT_TEXT_BYTES 28
#define MAX_ESCAPE_BYTES 6 // that one byte of text can become

#define FORMATTED_BYTES (PATH_MAX + 1) // so a path that has been cut short is refused as too long

/** As snprintf(), and returns @buffer. */
PRINTF(2) const char *text_format(char buffer[FORMATTED_BYTES], const char *format, ...);

/** Returns a path or a message that lasts to the end of the block. */
#define FORMATTED(...) text_format((char[FORMATTED_BYTES]){ 0 }, __VA_ARGS__)

/** Writes @text with \xNN for every byte that is invalid, or that a terminal would act on. */
void text_print(FILE *out, const char *text);

/** Likewise writes all that @format makes, and then ends the line. */
PRINTF(2) void print_line(FILE *out, const char *format, ...);

/**
 * As text_print(), into @buffer, cut to @columns with ".." if it is wider, and otherwise padded to
 * that with spaces. @size must allow for 4 bytes a column. Returns @buffer.
 */
const char *text_fit(char *buffer, size_t size, const char *text, size_t columns);

/** As text_print(), into @buffer, as far as it fits. Returns the length. */
size_t text_escape(char *buffer, size_t size, const char *text);

/** Returns how many columns text_print() would take. */
size_t text_columns(const char *text);

/** Writes @text as a JSON string, with U+FFFD for invalid bytes, or null for NULL. */
void text_print_json(FILE *out, const char *text);

/** As text_print_json() without the quotes, into @buffer, as far as it fits. Returns the length. */
size_t text_escape_json(char *buffer, size_t size, const char *text);

/** Writes @count with commas between thousands, and returns @buffer. */
const char *text_count(char buffer[COUNT_TEXT_BYTES], uint64_t count);

#define COUNT_TEXT(count) text_count((char[COUNT_TEXT_BYTES]){ 0 }, count)

/** Writes @ns for people, such as "1.25 ms", and returns @buffer. */
const char *time_text(char buffer[COUNT_TEXT_BYTES], uint64_t ns);

#define TIME_TEXT(ns) time_text((char[COUNT_TEXT_BYTES]){ 0 }, ns)

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

/** Writes @number in decimal, in the bytes before @end and with no NUL. Returns its start. */
static inline char *decimal_before(char *end, uint64_t number)
{
	do
		*--end = (char)('0' + number % 10);
	while (number /= 10);
	return end;
}

static inline bool starts_with(const char *text, const char *start)
{
	return strncmp(text, start, strlen(start)) == 0;
}

/** Moves *@at past @word, if that is there. */
static inline bool scan_word(const char **at, const char *word)
{
	size_t length = 0;
	for (; word[length]; length++)
		if ((*at)[length] != word[length])
			return false;
	*at += length;
	return true;
}

/** Cuts the spaces off the end of @text, and returns where it starts without any. */
char *trim_spaces(char *text);

#define SIZE_UNITS "KMGT"
#define SIZE_TEXT_BYTES 16

/** Writes @bytes for people, such as "1.5 MiB", and returns @buffer. */
const char *size_text(char buffer[SIZE_TEXT_BYTES], uint64_t bytes);

#define SIZE_TEXT(bytes) size_text((char[SIZE_TEXT_BYTES]){ 0 }, bytes)
