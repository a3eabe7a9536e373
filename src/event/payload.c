// Checking a payload against its definition, and the forms of a field that varies.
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

static bool take_varying(const struct event_field *field, const uint8_t *payload, size_t size,
			 size_t *at, struct field_value *value)
{
	if (!take(at, 1, size) || payload[*at - 1] > FORM_TEXT)
		return false;
	struct field_value head = { payload + *at, 0, payload[*at - 1] };
	struct event_field actual = field_as_in(field, &head);
	*value = head;
	bool fits = head.form == FORM_NULL || take_field(&actual, payload, size, at, value);
	value->form = head.form;
	value->count -= head.form == FORM_TEXT;
	return fits;
}

bool payload_decode(const struct definition *definition, const uint8_t *payload, size_t size,
		    struct field_value *values)
{
	size_t at = 0;
	for (uint32_t i = 0; i < definition->field_count; i++) {
		const struct event_field *field = &definition->fields[i];
		at = field->offset == NO_OFFSET ? at : field->offset;
		if (at > size || !(field->varies ? take_varying : take_field)(field, payload, size,
									      &at, &values[i]))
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

void payload_add(struct payload_builder *builder, const void *bytes, size_t size)
{
	builder->failed |= !vector_append(&builder->bytes, bytes, size);
}

void payload_add_null(struct payload_builder *builder)
{
	builder->failed |= !vector_push(&builder->bytes, FORM_NULL);
}

void payload_add_number(struct payload_builder *builder, uint64_t bits, size_t size)
{
	builder->failed |= !vector_push(&builder->bytes, FORM_DECLARED);
	payload_add(builder, &bits, size);
}

void payload_add_text(struct payload_builder *builder, const char *text, size_t most_bytes)
{
	builder->failed |= !vector_push(&builder->bytes, FORM_TEXT);
	payload_add(builder, text, strnlen(text, most_bytes));
	payload_add(builder, "", 1);
}
