// Parsing the text of a definition.
#include "event/definition.h"

#include "base/text.h"

#include <ptsight/tracepoint_format.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *event_kind_name(enum event_kind kind)
{
	static const char *const names[EVENT_KINDS] = { "point", "begin",  "end",    "event",
							"call",	 "return", "syscall" };
	return names[kind];
}

static bool take_number(const char **at, uint32_t *number)
{
	size_t digits = strspn(*at, "0123456789");
	unsigned long value = digits ? strtoul(*at, NULL, 10) : 0;
	*number = (uint32_t)value;
	*at += digits;
	return digits && value <= UINT16_MAX;
}

static bool take_item(const char **at, struct event_field *field)
{
	static const char letters[] = "iuxf"; // as enum item_type
	field->item = ITEM_CHARACTER;
	field->item_bytes = 1;
	field->is_string = true;
	if (starts_with(*at, "str?") && scan_word(at, "str")) { // or else its address
		field->item = ITEM_HEX;
		field->item_bytes = sizeof(uint64_t);
		return true;
	}
	if (scan_word(at, "str")) {
		field->shape = SHAPE_TERMINATED;
		return **at != '[';
	}
	if (scan_word(at, "char"))
		return **at == '[';
	field->is_string = false;

	const char *letter = **at ? strchr(letters, *(*at)++) : NULL;
	uint32_t bits;
	if (!letter || !take_number(at, &bits))
		return false;
	field->item = (enum item_type)(letter - letters);
	field->item_bytes = bits / 8;
	return bits == 32 || bits == 64 || (field->item != ITEM_FLOAT && (bits == 8 || bits == 16));
}

static bool parse_type(struct event_field *field)
{
	const char *at = field->type;
	if (!take_item(&at, field))
		return false;
	if (scan_word(&at, "?")) {
		field->varies = true;
	} else if (scan_word(&at, "[]")) {
		field->shape = SHAPE_COUNTED;
	} else if (scan_word(&at, "[loc]")) {
		field->shape = SHAPE_LOCATED;
	} else if (scan_word(&at, "[")) {
		field->shape = SHAPE_FIXED;
		if (!take_number(&at, &field->count) || !scan_word(&at, "]"))
			return false;
	}
	return (!scan_word(&at, "@") || take_number(&at, &field->offset)) && !*at;
}

/** Cuts @word up, and returns its flaw or NULL. */
static const char *add_field(struct definition *definition, char *word)
{
	struct event_field *field = &definition->fields[definition->field_count++];
	*field = (struct event_field){ .count = 1, .offset = NO_OFFSET };
	field->name = strsep(&word, ":");
	field->type = word;
	if (!word || !parse_type(field))
		return "a field has no known type";
	definition->has_gaps |= field->offset != NO_OFFSET || field->shape == SHAPE_LOCATED;
	return NULL;
}

/** Numbers a field that has no name, or that of an earlier one. False without memory. */
static bool settle_name(struct arena *arena, struct event_field *fields, uint32_t index)
{
	const char *name = fields[index].name;
	bool is_own = *name;
	for (uint32_t i = 0; is_own && i < index; i++)
		is_own = strcmp(fields[i].name, name) != 0;
	if (is_own)
		return true;
	size_t size = strlen(name) + sizeof("arg4294967295");
	char *numbered = arena_alloc(arena, size);
	if (numbered)
		snprintf(numbered, size, "%s%s%u", name, *name ? "#" : "arg", index);
	fields[index].name = numbered;
	return numbered != NULL;
}

/** Cuts @rest up to its fields, and returns the flaw or NULL. */
static const char *parse_head(struct definition *definition, char **rest, bool *is_short)
{
	const char *kind = strsep(rest, "\t");
	definition->name = strsep(rest, "\t");
	definition->place = strsep(rest, "\t");
	if (!*rest || !*definition->name)
		return "it is not a kind, a name, a place and fields";
	*is_short = strcmp(kind, "short") == 0;
	kind = *is_short ? event_kind_name(EVENT_FULL) : kind;
	for (definition->kind = 0; definition->kind < EVENT_KINDS; definition->kind++)
		if (strcmp(kind, event_kind_name(definition->kind)) == 0)
			return NULL;
	return "its kind is unknown";
}

static size_t count_words(const char *text)
{
	size_t count = 0;
	for (; *text; text++)
		count += *text != ' ' && (text[1] == ' ' || !text[1]);
	return count;
}

struct definition *definition_parse(struct arena *arena, const char *text, size_t size)
{
	struct definition *definition = arena_alloc(arena, sizeof(*definition));
	char *rest = arena_copy(arena, text, size);
	if (!definition || !rest || !(definition->text = arena_copy(arena, text, size)))
		return NULL;
	definition->id = ptsight_id_of(text, size);
	bool is_short = false; // each field has a word of its own
	definition->flaw =
		strlen(rest) < size ? "it has a NUL" : parse_head(definition, &rest, &is_short);
	size_t count = definition->flaw ? 0 : count_words(rest);
	if (count > MAX_FIELDS)
		definition->flaw = "it has too many fields";
	// One without fields may be the kernel's, which has a common head.
	definition->has_gaps = is_short || definition->kind == EVENT_RETURN ||
			       (definition->kind == EVENT_FULL && !count);
	if (definition->flaw || !count)
		return definition;

	definition->fields = arena_alloc(arena, count * sizeof(*definition->fields));
	if (!definition->fields)
		return NULL;
	for (char *word; !definition->flaw && (word = strsep(&rest, " "));)
		if (*word)
			definition->flaw = add_field(definition, word);
	for (uint32_t i = 0; i < definition->field_count; i++) {
		if (is_short)
			definition->fields[i].offset = i * sizeof(uint64_t);
		if (!settle_name(arena, definition->fields, i))
			return NULL;
	}
	return definition;
}
