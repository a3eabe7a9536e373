// The fields of an event as text and as JSON.
#include <float.h>
#include <math.h>

#include "base/text.h"
#include "script/events/events.h"

#define LEAST_LIKELY_ADDRESS (1l << 40)

/** Tells whether @text is the same in a terminal and in JSON. */
static bool is_plain(const char *text, size_t size)
{
	for (size_t i = 0; i < size; i++)
		if (text[i] < ' ' || text[i] > '~' || text[i] == '"' || text[i] == '\\')
			return false;
	return true;
}

static COLD void put_unusual(struct output *output, const char *text, size_t size, bool json)
{
	char copy[FIELD_TEXT_BYTES];
	size_t room = MAX_ESCAPE_BYTES * size + 1;
	char *at = output_grow(output, room);
	field_text(&(struct field_value){ (const uint8_t *)text, MIN(size, sizeof(copy) - 1) },
		   copy);
	if (at)
		output->text.count += (json ? text_escape_json : text_escape)(at, room, copy);
}

void put_escaped(struct output *output, const char *text, size_t size, bool json)
{
	if (json)
		put_string(output, "\"");
	if (is_plain(text, size))
		put_bytes(output, text, size);
	else
		put_unusual(output, text, size, json);
	if (json)
		put_string(output, "\"");
}

void put_hex(struct output *output, uint64_t number, bool json)
{
	char text[sizeof("\"0x0123456789abcdef\"")], *end = text + sizeof(text), *at = end;
	*--at = '"';
	do
		*--at = "0123456789abcdef"[number % 16];
	while (number /= 16);
	*--at = 'x';
	*--at = '0';
	*--at = '"';
	put_bytes(output, at + !json, (size_t)(end - at) - (json ? 0 : 2));
}

/** With the fewest digits that give the number back. JSON has no infinity, so that is a string. */
static void put_float(struct output *output, double number, bool is_narrow, bool json)
{
	char text[32];
	for (int digits = is_narrow ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
		snprintf(text, sizeof(text), "%.*g", digits, number);
		if (is_narrow ? strtof(text, NULL) == number : strtod(text, NULL) == number)
			break;
	}
	const char *shown = isnan(number) ? "nan" : text;
	put_escaped(output, shown, strlen(shown), json && !isfinite(number));
}

static void put_item(struct output *output, const struct event_field *field,
		     const struct field_value *value, size_t i, bool json)
{
	if (field->item == ITEM_FLOAT) {
		put_float(output, field_float(field, value, i), field->item_bytes == sizeof(float),
			  json);
		return;
	}
	uint64_t number = field_integer(field, value, i);
	if (field->item == ITEM_SIGNED && (int64_t)number < 0) {
		put_string(output, "-");
		number = -number;
	}
	if (field->item == ITEM_HEX)
		put_hex(output, number, json);
	else
		put_decimal(output, number, 0);
}

void put_value(struct output *output, const struct event_field *declared,
	       const struct field_value *value, bool json)
{
	struct event_field actual = field_as_in(declared, value);
	const struct event_field *field = &actual;
	const char *text = (const char *)value->bytes;
	if (field->item == ITEM_NULL) {
		put_string(output, "null");
	} else if (field->shape == SHAPE_SCALAR) {
		put_item(output, field, value, 0, json);
	} else if (field->item == ITEM_CHARACTER) {
		// Only one plain word goes without quotes, so that no text can pass for a field.
		bool is_word = !json && value->count && !memchr(text, ' ', value->count) &&
			       is_plain(text, value->count) && !(field->varies && field->is_string);
		put_escaped(output, text, value->count, !is_word);
	} else {
		put_string(output, json ? "[" : "{");
		for (size_t i = 0; i < value->count; i++) {
			put_bytes(output, ", ", !i ? 0 : json ? 2 : 1);
			put_item(output, field, value, i, json);
		}
		put_string(output, json ? "]" : "}");
	}
}

void put_fields(struct output *output, const struct merged_event *event, bool json)
{
	const struct definition *definition = event->definition;
	bool has_names = definition->kind >= EVENT_FULL;
	if (json)
		put_bytes(output, has_names ? "{" : "[", 1);
	for (uint32_t i = 0; i < definition->field_count; i++) {
		const struct event_field *field = &definition->fields[i];
		if (!json)
			put_string(output, " ");
		else if (i)
			put_string(output, ", ");
		if (has_names) {
			put_escaped(output, field->name, strlen(field->name), json);
			put_string(output, json ? ": " : "=");
		}
		put_value(output, field, &event->values[i], json);
	}
	if (json)
		put_bytes(output, has_names ? "}" : "]", 1);
}

static void put_syscall_outcome(struct output *output, const struct event_field *fields,
				const struct field_value *values)
{
	const struct field_value *result = values - SYSCALL_RESULT_FIELD,
				 *error = values - SYSCALL_ERROR_FIELD,
				 *duration = values - SYSCALL_DURATION_FIELD;
	put_string(output, " = ");
	if (result->form == FORM_NULL)
		put_string(output, "?");
	else if ((int64_t)load_u64(result->bytes) >= LEAST_LIKELY_ADDRESS)
		put_hex(output, load_u64(result->bytes), false);
	else
		put_value(output, fields - SYSCALL_RESULT_FIELD, result, false);
	if (error->form != FORM_NULL) {
		put_string(output, " ");
		put_value(output, fields - SYSCALL_ERROR_FIELD, error, false);
	}
	if (duration->form != FORM_NULL)
		put_format(output, " <%s>", TIME_TEXT(load_u64(duration->bytes)));
}

void put_as_call(struct output *output, const struct merged_event *event)
{
	const struct definition *definition = event->definition;
	bool is_syscall = definition->kind == EVENT_SYSCALL;
	uint32_t count = definition->field_count - (is_syscall ? SYSCALL_RESULT_FIELD : 0);
	const char *before = "";
	put_escaped(output, definition->name, strlen(definition->name), false);
	put_string(output, "(");
	for (uint32_t i = 0; i < count; i++) {
		const struct event_field *field = &definition->fields[i];
		if (is_syscall && field->varies && event->values[i].form == FORM_NULL)
			continue;
		put_string(output, before);
		put_escaped(output, field->name, strlen(field->name), false);
		put_string(output, "=");
		put_value(output, field, &event->values[i], false);
		before = ", ";
	}
	put_string(output, ")");
	if (is_syscall)
		put_syscall_outcome(output, definition->fields + definition->field_count,
				    event->values + definition->field_count);
}
