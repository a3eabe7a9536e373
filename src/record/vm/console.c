// Passing on the program's output, and reading how the guest ended. integrations/qemu/init writes
// the lines that this looks for.
#include "record/vm/console.h"

#include <fcntl.h>

#include "base/io.h"
#include "base/text.h"
#include "base/vector.h"
#include "image/image.h"

#define MESSAGE_PREFIX "ptsight: "
#define BOOTED_LINE "ptsight-booted"
#define EXIT_PREFIX "ptsight-exit "
#define REFUSAL_LINE "ptsight-refused"
#define MAX_CONSOLE_BYTES (256ul << 20)
#define SHOWN_LINES 60

int ports_open(struct ports *ports, const struct work *work, struct ptsight_error *error)
{
	for (; ports->count < PORTS; ports->count++) {
		const char *path = WORK_PATH(work, PORT_FILE, ports->count);
		ports->fds[ports->count] = open(path, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
		if (ports->fds[ports->count] < 0)
			return fail_errno(error, "cannot create %s", path);
	}
	return 0;
}

void auto_ports(struct ports *ports)
{
	while (ports->count)
		close(ports->fds[--ports->count]);
}

void ports_forward(struct ports *ports)
{
	char bytes[16 << 10];
	for (int port = PORT_OUTPUT; port <= PORT_ERRORS; port++)
		for (ssize_t size; (size = read(ports->fds[port], bytes, sizeof(bytes))) > 0;)
			if (!write_fully(port, bytes, (size_t)size) && port == PORT_OUTPUT)
				ports->is_output_gone = true;
}

bool console_has_booted(const struct work *work)
{
	struct ptsight_error ignored;
	AUTO(image) struct image *console = NULL;
	return image_open(WORK_PATH(work, PORT_FILE, PORT_CONSOLE), &console, &ignored) == 0 &&
	       memmem(console->bytes, console->size, BOOTED_LINE, strlen(BOOTED_LINE));
}

static const char *after(const char *line, const char *prefix)
{
	// The user's options for the kernel may put a time first.
	const char *bracket = *line == '[' ? strstr(line, "] ") : NULL;
	line = bracket ? bracket + 2 : line;
	return starts_with(line, prefix) ? line + strlen(prefix) : NULL;
}

int console_report(const struct work *work, bool was_interrupted)
{
	struct ptsight_error error;
	AUTO(text_file) struct text_file console = { 0 };
	if (text_file_read(&console, WORK_PATH(work, PORT_FILE, PORT_CONSOLE), MAX_CONSOLE_BYTES,
			   &error) < 0) {
		send_warning(work->warnings, "%s", error.message);
		return GUEST_DIED;
	}
	AUTO(vector) VECTOR(const char *) others = { 0 };
	int ending = GUEST_DIED;
	bool has_backtrace = false;
	for (const char *line, *rest; (line = text_file_line(&console));) {
		if ((rest = after(line, EXIT_PREFIX))) {
			ending = (uint8_t)strtoul(rest, NULL, 10);
		} else if (after(line, REFUSAL_LINE)) {
			ending = GUEST_REFUSED;
		} else if ((rest = after(line, MESSAGE_PREFIX))) {
			send_warning(work->warnings, "%s", rest);
		} else if (!after(line, BOOTED_LINE) && vector_push(&others, line)) {
			has_backtrace |= after(line, "Call Trace:") != NULL;
		}
	}
	if (others.count && (has_backtrace || (ending == GUEST_DIED && !was_interrupted))) {
		send_warning(work->warnings, "the guest's console ends with:");
		for (size_t i = others.count - MIN(others.count, SHOWN_LINES); i < others.count;
		     i++)
			send_warning(work->warnings, "  %s", others.items[i]);
	}
	return ending;
}
