// The rarer steps of writing Protocol Buffers.
#include "render/export/protobuf.h"

#include "base/text.h"

bool protobuf_grow(struct protobuf *out, size_t more)
{
	out->failed |= !vector_reserve(&out->bytes, out->bytes.count + more);
	return !out->failed;
}

void protobuf_end_long(struct protobuf *out, size_t mark)
{
	if (out->failed || !protobuf_has_room(out, MAX_VARINT_BYTES))
		return;
	uint8_t prefix[MAX_VARINT_BYTES], *body = out->bytes.items + mark;
	size_t length = out->bytes.count - mark;
	size_t width = (size_t)(store_varint(prefix, length) - prefix);
	memmove(body - 1 + width, body, length);
	memcpy(body - 1, prefix, width);
	out->bytes.count += width - 1;
}

void protobuf_double(struct protobuf *out, uint32_t field, double value)
{
	protobuf_item(out, field << 3 | WIRE_FIXED64);
	out->failed |= !vector_append(&out->bytes, &value, sizeof(value));
}

void protobuf_bytes(struct protobuf *out, uint32_t field, const void *bytes, size_t size)
{
	protobuf_tagged(out, field, WIRE_BYTES, size);
	out->failed |= !vector_append(&out->bytes, bytes, size);
}

void protobuf_text(struct protobuf *out, uint32_t field, const char *text)
{
	size_t mark = protobuf_begin(out, field), room = (strlen(text) + 2) * MAX_ESCAPE_BYTES;
	if (protobuf_has_room(out, room))
		out->bytes.count +=
			text_escape((char *)out->bytes.items + out->bytes.count, room, text);
	protobuf_end(out, mark);
}

bool protobuf_flush(struct protobuf *out, FILE *file)
{
	size_t size = out->bytes.count;
	out->bytes.count = 0;
	return !out->failed && (!size || fwrite(out->bytes.items, size, 1, file) == 1);
}
