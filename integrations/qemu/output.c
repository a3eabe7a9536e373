// A write of one event is atomic, and ends before the guest goes on. So the order in the pipe is
// that of the guest's threads and processes, with no lock between them.
#include "output.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>

#define BUFFER_BYTES (256ul << 10)
#define PATIENCE_MS 100
#define HIGH_DESCRIPTOR 1000 // in user mode the guest shares QEMU's

_Static_assert(sizeof(struct stored_event) + PTSIGHT_MAX_PAYLOAD_BYTES <= PIPE_BUF, "one write");

static char pipe_path[PATH_MAX];
static atomic_int pipe_fd;

static struct {
	bool is_used;
	pthread_mutex_t lock;
	size_t size;
	uint8_t bytes[BUFFER_BYTES];
} buffer = { .lock = PTHREAD_MUTEX_INITIALIZER };

/** It is for reading too, so that the guest gets no SIGPIPE if it outlives the recorder. */
static bool open_pipe(void)
{
	int fd = open(pipe_path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
	int high_fd = fd < 0 ? -1 : fcntl(fd, F_DUPFD_CLOEXEC, HIGH_DESCRIPTOR);
	if (high_fd >= 0)
		close(fd);
	pipe_fd = high_fd >= 0 ? high_fd : fd;
	return fd >= 0;
}

static void write_pipe(const uint8_t *bytes, size_t size)
{
	for (int fd; size && (fd = pipe_fd) >= 0;) {
		ssize_t done = write(fd, bytes, size);
		if (done >= 0) {
			bytes += done;
			size -= (size_t)done;
		} else if (errno == EBADF) { // the guest has closed all that it did not know
			open_pipe();
		} else if ((errno != EAGAIN && errno != EINTR) ||
			   (poll(&(struct pollfd){ fd, POLLOUT }, 1, PATIENCE_MS) <= 0 &&
			    access(pipe_path, F_OK) < 0)) {
			pipe_fd = -1;
		}
	}
}

bool output_open(const char *path, bool buffers)
{
	snprintf(pipe_path, sizeof(pipe_path), "%s", path);
	buffer.is_used = buffers;
	return open_pipe();
}

static size_t pack(uint8_t *out, const struct stored_event *event, const void *payload)
{
	memcpy(out, event, sizeof(*event));
	if (event->size)
		memcpy(out + sizeof(*event), payload, event->size);
	size_t end = sizeof(*event) + event->size, size = stored_event_bytes(event->size);
	memset(out + end, 0, size - end);
	return size;
}

static void empty_buffer(void)
{
	write_pipe(buffer.bytes, buffer.size);
	buffer.size = 0;
}

void output_send(const struct stored_event *event, const void *payload)
{
	if (!buffer.is_used) {
		uint8_t bytes[PIPE_BUF];
		write_pipe(bytes, pack(bytes, event, payload));
		return;
	}
	pthread_mutex_lock(&buffer.lock);
	if (buffer.size + PIPE_BUF > BUFFER_BYTES)
		empty_buffer();
	buffer.size += pack(buffer.bytes + buffer.size, event, payload);
	pthread_mutex_unlock(&buffer.lock);
}

void output_flush(void)
{
	pthread_mutex_lock(&buffer.lock);
	empty_buffer();
	pthread_mutex_unlock(&buffer.lock);
}
