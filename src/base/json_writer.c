// A live view writes megabytes each second, so keys and counts do without printf().
#include "base/json_writer.h"

#include <stdarg.h>
#include <string.h>

#include "base/text.h"

static void put_key(struct json_writer *json, const char *key)
{
	char text[JSON_KEY_BYTES + sizeof(", \"\": ")];
	char *end = json->has_items ? stpcpy(text, ", ") : text;
	if (key)
		end = stpcpy(mempcpy(stpcpy(end, "\""), key, strnlen(key, JSON_KEY_BYTES)), "\": ");
	fwrite_unlocked(text, 1, (size_t)(end - text), json->out);
	json->has_items = true;
}

static void begin(struct json_writer *json, const char *key, char bracket)
{
	put_key(json, key);
	putc_unlocked(bracket, json->out);
	json->has_items = false;
}

static void end(struct json_writer *json, char bracket)
{
	putc_unlocked(bracket, json->out);
	json->has_items = true;
}

void json_begin_object(struct json_writer *json, const char *key)
{
	begin(json, key, '{');
}

void json_begin_list(struct json_writer *json, const char *key)
{
	begin(json, key, '[');
}

void json_end_object(struct json_writer *json)
{
	end(json, '}');
}

void json_end_list(struct json_writer *json)
{
	end(json, ']');
}

void json_end_document(struct json_writer *json)
{
	fputs("}\n", json->out);
}

void json_put_text(struct json_writer *json, const char *key, const char *text)
{
	put_key(json, key);
	text_print_json(json->out, text);
}

void json_put_null(struct json_writer *json, const char *key)
{
	put_key(json, key);
	fputs_unlocked("null", json->out);
}

void json_put_count(struct json_writer *json, const char *key, bool is_known, uint64_t count)
{
	if (!is_known) {
		json_put_null(json, key);
		return;
	}
	char digits[COUNT_TEXT_BYTES], *limit = digits + sizeof(digits);
	const char *start = decimal_before(limit, count);
	put_key(json, key);
	fwrite_unlocked(start, 1, (size_t)(limit - start), json->out);
}

void json_put_format(struct json_writer *json, const char *key, bool is_known, const char *format,
		     ...)
{
	va_list arguments;
	va_start(arguments, format);
	put_key(json, key);
	if (is_known)
		vfprintf(json->out, format, arguments);
	else
		fputs_unlocked("null", json->out);
	va_end(arguments);
}

void json_put_address(struct json_writer *json, const char *key, bool is_known, uint64_t address)
{
	json_put_format(json, key, is_known, "\"0x%lx\"", address);
}

void json_put_flag(struct json_writer *json, const char *key, bool flag)
{
	put_key(json, key);
	fputs_unlocked(flag ? "true" : "false", json->out);
}

const char *json_join_key(char key[JSON_KEY_BYTES], const char *prefix, const char *name)
{
	size_t used = strnlen(prefix, JSON_KEY_BYTES - 1);
	*(char *)mempcpy(mempcpy(key, prefix, used), name,
			 strnlen(name, JSON_KEY_BYTES - 1 - used)) = '\0';
	return key;
}
