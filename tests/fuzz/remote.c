// A debugger's side of the remote protocol. Its stub has the mock of debuggee.c for a program.
#include <sys/socket.h>

#include "debug/stub/parts.h"
#include "fuzz.h"

#define MAX_PACKETS 64
#define HEX_QUOTE '`'

static void ignore_running(void *context, bool is_running)
{
	(void)context, (void)is_running;
}

static void ignore_warning(void *context, const char *message)
{
	(void)context, (void)message;
}

/** Lets the stub do all that it has to. It loses the replies that the socket has no room for. */
static void serve(struct stub *stub, int debugger)
{
	static char replies[1 << 16];
	struct ptsight_error error;
	for (int packets = 0; packets < MAX_PACKETS; packets++) {
		bool was_running = stub->run.is_running;
		if (stub_serve(stub, 0, &error) < 0)
			found("the stub gives up: %s", error.message);
		bool has_replied = false;
		while (recv(debugger, replies, sizeof(replies), 0) > 0)
			has_replied = true;
		if (!has_replied && !was_running && !stub->run.is_running)
			break;
	}
}

/** Mutations would hardly ever keep a checksum, or spell a command in hex, so this does both. */
static void send_line(int debugger, const uint8_t *at, const uint8_t *end)
{
	AUTO(reply) struct reply packet = { 0 };
	for (bool is_hex = false; at < end; is_hex = !is_hex) {
		const uint8_t *stop = memchr(at, HEX_QUOTE, (size_t)(end - at)) ?: end;
		(is_hex ? reply_hex : reply_bytes)(&packet, at, (size_t)(stop - at));
		at = stop + (stop < end);
	}
	wire_send(&(struct wire){ debugger }, &packet);
}

void talk_to_stub(const uint8_t *bytes, size_t size, bool is_raw)
{
	struct stub_options options = { .recorder = { .argv = (char *[]){ "mock", NULL },
						      .warn = ignore_warning },
					.running = ignore_running };
	struct ptsight_error error;
	AUTO(stub) struct stub *stub = NULL;
	int ends[2];
	if (stub_open(&options, &stub, &error) < 0)
		found("%s", error.message);
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
		found("cannot make a pair of sockets: %m");
	stub_connect(stub, ends[0]);

	AUTO(fd) int debugger = ends[1];
	const uint8_t *end = bytes + size;
	for (int lines = 0; lines < MAX_PACKETS && bytes < end; lines++) {
		const uint8_t *stop = memchr(bytes, '\n', (size_t)(end - bytes)) ?: end;
		if (is_raw)
			send(debugger, bytes, (size_t)(stop - bytes), MSG_NOSIGNAL);
		else
			send_line(debugger, bytes, stop);
		serve(stub, debugger);
		bytes = stop + (stop < end);
	}
}
