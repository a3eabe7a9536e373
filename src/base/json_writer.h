// Writing JSON as it is made, on one line, with the commas and the escapes. Jansson would hold a
// whole report in memory, and cannot write every 64-bit count.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/macros.h"

/** With only `out` set, it is at the start of a document. */
struct json_writer {
	FILE *out;
	bool has_items; // in the innermost open object or list, so the next one needs a comma
};

/** Returns a writer that adds keys to an object which another has left open on @out. */
static inline struct json_writer json_resume(FILE *out)
{
	return (struct json_writer){ out, true };
}

// Each of these takes the value's @key, which needs no escapes, or NULL for an item of a list.

void json_begin_object(struct json_writer *json, const char *key);
void json_begin_list(struct json_writer *json, const char *key);

/** @text may hold any bytes. NULL is null. */
void json_put_text(struct json_writer *json, const char *key, const char *text);

/** Puts @count, or null unless it @is_known. */
void json_put_count(struct json_writer *json, const char *key, bool is_known, uint64_t count);

/** Likewise, as a string of hex. */
void json_put_address(struct json_writer *json, const char *key, bool is_known, uint64_t address);

/** Likewise any other value, as @format spells it. */
PRINTF(4)
void json_put_format(struct json_writer *json, const char *key, bool is_known, const char *format,
		     ...);

void json_put_flag(struct json_writer *json, const char *key, bool flag);
void json_put_null(struct json_writer *json, const char *key);

void json_end_object(struct json_writer *json);
void json_end_list(struct json_writer *json);

/** Ends the outermost object, and its line. */
void json_end_document(struct json_writer *json);

#define JSON_KEY_BYTES 64

/** Returns @prefix and then @name, as a key that lasts to the end of the block. */
#define JSON_KEY(prefix, name) json_join_key((char[JSON_KEY_BYTES]){ 0 }, prefix, name)
const char *json_join_key(char key[JSON_KEY_BYTES], const char *prefix, const char *name);
