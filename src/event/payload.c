// Checking a payload against its definition.
#include "event/payload.h"

#include "base/cursor.h"

/** The kernel's __data_loc: the items lie elsewhere in the payload. */
static void take_located(const struct event_field *field, struct cursor *rest, struct cursor whole,
			 struct field_value *value)
{
	cursor_take(&whole, cursor_number(rest, 2));
	size_t size = cursor_number(rest, 2);
	*value = (struct field_value){ cursor_take(&whole, size), size / field->item_bytes };
	rest->overrun |= whole.overrun;
}

static void take_field(const struct event_field *field, struct cursor *rest, struct cursor whole,
		       struct field_value *value)
{
	if (field->shape == SHAPE_LOCATED) {
		take_located(field, rest, whole, value);
		return;
	}
	value->count = field->shape == SHAPE_COUNTED ? cursor_u32(rest)
		       : field->shape == SHAPE_TERMINATED
			       ? strnlen((const char *)rest->at, rest->left) + 1
			       : field->count;
	value->bytes = cursor_take(rest, value->count * field->item_bytes);
}

bool payload_decode(const struct definition *definition, const uint8_t *payload, size_t size,
		    struct field_value *values)
{
	const struct cursor whole = cursor_of(payload, size);
	struct cursor rest = whole;
	for (uint32_t i = 0; i < definition->field_count; i++) {
		const struct event_field *field = &definition->fields[i];
		if (field->offset != NO_OFFSET) {
			rest = whole;
			cursor_take(&rest, field->offset);
		}
		take_field(field, &rest, whole, &values[i]);
		if (rest.overrun)
			return false;
		if (field->item == ITEM_CHARACTER)
			values[i].count = strnlen((const char *)values[i].bytes, values[i].count);
	}
	return !rest.left || definition->has_gaps;
}

double field_float(const struct event_field *field, const struct field_value *value, size_t i)
{
	union {
		float narrow;
		double wide;
	} number;
	memcpy(&number, value->bytes + i * field->item_bytes, field->item_bytes);
	return field->item_bytes == sizeof(float) ? number.narrow : number.wide;
}

const char *field_text(const struct field_value *value, char buffer[FIELD_TEXT_BYTES])
{
	*(char *)mempcpy(buffer, value->bytes, value->count) = '\0';
	return buffer;
}
