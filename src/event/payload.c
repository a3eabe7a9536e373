// Checking a payload against its definition.
#include "event/payload.h"

#include <string.h>

/** Takes @size bytes from *@at on, or returns false. */
static bool take(size_t *at, size_t size, size_t payload_bytes)
{
	*at += size;
	return *at <= payload_bytes;
}

/** Finds the field that starts at *@at, which is within the payload, and moves past it. */
static bool take_field(const struct event_field *field, const uint8_t *payload, size_t size,
		       size_t *at, struct field_value *value)
{
	const uint8_t *start = payload + *at;
	*value = (struct field_value){ start, field->count };
	if (field->shape == SHAPE_TERMINATED)
		value->count = strnlen((const char *)start, size - *at) + 1;
	if (field->shape != SHAPE_COUNTED && field->shape != SHAPE_LOCATED)
		return take(at, value->count * field->item_bytes, size);

	if (!take(at, sizeof(uint32_t), size))
		return false;
	if (field->shape == SHAPE_COUNTED) {
		*value = (struct field_value){ payload + *at, load_u32(start) };
		return take(at, value->count * field->item_bytes, size);
	}
	// The kernel's __data_loc: the items lie elsewhere in the payload.
	size_t offset = load_u16(start), bytes = load_u16(start + sizeof(uint16_t));
	if (offset + bytes > size)
		return false;
	*value = (struct field_value){ payload + offset, bytes / field->item_bytes };
	return true;
}

bool payload_decode(const struct definition *definition, const uint8_t *payload, size_t size,
		    struct field_value *values)
{
	size_t at = 0;
	for (uint32_t i = 0; i < definition->field_count; i++) {
		const struct event_field *field = &definition->fields[i];
		at = field->offset == NO_OFFSET ? at : field->offset;
		if (at > size || !take_field(field, payload, size, &at, &values[i]))
			return false;
		if (field->item == ITEM_CHARACTER)
			values[i].count = strnlen((const char *)values[i].bytes, values[i].count);
	}
	return at == size || definition->has_gaps;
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
