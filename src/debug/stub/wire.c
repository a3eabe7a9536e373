// Framing: $PAYLOAD#CHECKSUM, where } escapes the next byte.
#include "debug/stub/wire.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/cleanup.h"

#define INTERRUPT '\x03'
#define ESCAPE '}'
#define ESCAPE_BIT 0x20
#define TRAILER_BYTES 3
#define READ_BYTES 65536
#define MAX_INPUT_BYTES (2 * MAX_PACKET_TEXT_BYTES + READ_BYTES)

static char *reply_take(struct reply *reply, size_t size)
{
	reply->failed |= !vector_reserve(&reply->bytes, reply->bytes.count + size + 1);
	if (reply->failed)
		return NULL;
	reply->bytes.count += size;
	return reply->bytes.items + reply->bytes.count - size;
}

void reply_bytes(struct reply *reply, const void *bytes, size_t size)
{
	reply->failed = reply->failed || !vector_append(&reply->bytes, bytes, size);
}

void reply_hex(struct reply *reply, const void *bytes, size_t size)
{
	static const char digits[] = "0123456789abcdef";
	char *at = reply_take(reply, 2 * size);
	for (size_t i = 0; at && i < size; i++) {
		*at++ = digits[((const uint8_t *)bytes)[i] >> 4];
		*at++ = digits[((const uint8_t *)bytes)[i] & 15];
	}
}

void reply_xml_text(struct reply *reply, const char *text)
{
	for (; *text; text++) {
		if (strchr("<>&\"'", *text))
			reply_format(reply, "&#%d;", *text);
		else
			reply_bytes(reply, text, 1);
	}
}

bool request_skip(struct request *request, const char *text)
{
	size_t size = strlen(text);
	bool is_next = size <= (size_t)(request->end - request->at) &&
		       memcmp(request->at, text, size) == 0;
	request->at += is_next ? size : 0;
	return is_next;
}

static int hex_digit(char digit)
{
	if (digit >= '0' && digit <= '9')
		return digit - '0';
	digit |= 'a' - 'A';
	return digit >= 'a' && digit <= 'f' ? digit - 'a' + 10 : -1;
}

bool request_number(struct request *request, uint64_t *number)
{
	const char *start = request->at;
	*number = request_skip(request, "-1") ? UINT64_MAX : 0;
	for (int digit; (digit = hex_digit(*request->at)) >= 0 && !(*number >> 60); request->at++)
		*number = *number << 4 | (unsigned)digit;
	return request->at != start && hex_digit(*request->at) < 0;
}

bool request_pair(struct request *request, uint64_t *first, uint64_t *second)
{
	return request_number(request, first) && request_skip(request, ",") &&
	       request_number(request, second);
}

char *request_hex(struct request *request, size_t *size)
{
	char *bytes = request->at;
	for (*size = 0; hex_digit(request->at[0]) >= 0 && hex_digit(request->at[1]) >= 0;
	     request->at += 2)
		bytes[(*size)++] = (char)((unsigned)hex_digit(request->at[0]) << 4 |
					  (unsigned)hex_digit(request->at[1]));
	if (*size)
		bytes[*size] = '\0';
	return bytes;
}

static void send_all(struct wire *wire, const char *bytes, size_t size)
{
	while (size && !wire->is_closed) {
		ssize_t sent = send(wire->fd, bytes, size, MSG_NOSIGNAL);
		wire->is_closed = sent < 0 && errno != EINTR;
		bytes += MAX(sent, 0);
		size -= (size_t)MAX(sent, 0);
	}
}

/** Unescapes the packet from @start to @hash in place; false if its checksum is wrong. */
static bool open_packet(char *start, const char *hash, struct request *request)
{
	uint8_t sum = 0;
	*request = (struct request){ start, start };
	for (const char *at = start; at < hash; at++)
		sum += (uint8_t)*at;
	bool is_whole = hex_digit(hash[1]) == sum >> 4 && hex_digit(hash[2]) == (sum & 15);
	for (const char *at = start; at < hash; at++)
		*request->end++ = (char)(*at == ESCAPE && at + 1 < hash ? *++at ^ ESCAPE_BIT : *at);
	*request->end = '\0';
	return is_whole;
}

/** A socket loses nothing, so the debugger's acknowledgements need no look. */
static bool take_packet(struct wire *wire, struct request *request)
{
	while (wire->taken < wire->input.count) {
		char *at = wire->input.items + wire->taken;
		size_t left = wire->input.count - wire->taken;
		wire->is_interrupted |= *at == INTERRUPT;
		if (*at != '$') {
			wire->taken++;
			continue;
		}
		const char *hash = memchr(at, '#', left);
		if (!hash || (size_t)(hash - at) + TRAILER_BYTES > left)
			return false;
		wire->taken += (size_t)(hash - at) + TRAILER_BYTES;
		bool is_whole = open_packet(at + 1, hash, request) || !wire->acknowledges;
		if (wire->acknowledges)
			send_all(wire, is_whole ? "+" : "-", 1);
		if (is_whole)
			return true;
	}
	return false;
}

bool wire_receive(struct wire *wire, int timeout_ms, struct request *request)
{
	if (take_packet(wire, request))
		return true;
	vector_drop(&wire->input, wire->taken);
	wire->taken = 0;
	if (wire->is_closed || poll(&(struct pollfd){ wire->fd, POLLIN }, 1, timeout_ms) <= 0)
		return false;
	ssize_t size = wire->input.count < MAX_INPUT_BYTES &&
				       vector_reserve(&wire->input, wire->input.count + READ_BYTES)
			       ? read(wire->fd, wire->input.items + wire->input.count, READ_BYTES)
			       : 0;
	wire->is_closed = size == 0 || (size < 0 && errno != EINTR);
	wire->input.count += (size_t)MAX(size, 0);
	return take_packet(wire, request);
}

void wire_send(struct wire *wire, const struct reply *reply)
{
	AUTO(reply) struct reply frame = { 0 };
	char *start = reply->failed
			      ? NULL
			      : reply_take(&frame, 2 * reply->bytes.count + 1 + TRAILER_BYTES);
	if (!start) {
		send_all(wire, "$E0c#d8", strlen("$E0c#d8")); // ENOMEM
		return;
	}
	char *at = start;
	*at++ = '$';
	vector_each(byte, &reply->bytes) {
		bool is_special = *byte == '$' || *byte == '#' || *byte == '*' || *byte == ESCAPE;
		if (is_special)
			*at++ = ESCAPE;
		*at++ = (char)(is_special ? *byte ^ ESCAPE_BIT : *byte);
	}
	uint8_t sum = 0;
	for (const char *byte = start + 1; byte < at; byte++)
		sum += (uint8_t)*byte;
	at += sprintf(at, "#%02x", sum);
	send_all(wire, start, (size_t)(at - start));
}

void wire_fini(struct wire *wire)
{
	auto_fd(&wire->fd);
	vector_fini(&wire->input);
}
