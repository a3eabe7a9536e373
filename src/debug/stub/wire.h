// Packets of the GDB remote protocol on a socket: framing, and the hex and binary within them. See
// the GDB manual, appendix E.
#pragma once

#include <stdint.h>

#include "base/text.h"
#include "base/vector.h"

#define MAX_PACKET_TEXT_BYTES (128u << 10) // of those that come in

/** Text or bytes under construction. All zeros is empty. */
struct reply {
	VECTOR(char) bytes;
	bool failed; // memory ran out
};

void reply_bytes(struct reply *reply, const void *bytes, size_t size);
void reply_hex(struct reply *reply, const void *bytes, size_t size);

/** Adds @text as it must be within an XML attribute. */
void reply_xml_text(struct reply *reply, const char *text);

static inline void reply_text(struct reply *reply, const char *text)
{
	reply_bytes(reply, text, strlen(text));
}

#define reply_format(reply, ...) reply_text(reply, FORMATTED(__VA_ARGS__))

static inline void auto_reply(struct reply *reply)
{
	vector_fini(&reply->bytes);
}

/** What is left to read of a packet. A NUL follows its end. */
struct request {
	char *at, *end;
	char letter; // that the packet starts with
};

/** Moves past @text if that comes next. */
bool request_skip(struct request *request, const char *text);

/** Reads a hex number, or -1; false if none comes next. */
bool request_number(struct request *request, uint64_t *number);

/** Reads "FIRST,SECOND". */
bool request_pair(struct request *request, uint64_t *first, uint64_t *second);

/** Turns the pairs of hex digits that come next into bytes, in place, and returns those. */
char *request_hex(struct request *request, size_t *size);

struct wire {
	int fd;
	bool acknowledges;
	bool is_closed;
	bool is_interrupted; // the debugger has asked for a halt
	VECTOR(char) input;
	size_t taken; // of the input, by the last packet
};

/** Waits up to @timeout_ms for a packet, which lasts until the next call. False if none came. */
bool wire_receive(struct wire *wire, int timeout_ms, struct request *request);

void wire_send(struct wire *wire, const struct reply *reply);
void wire_fini(struct wire *wire);
