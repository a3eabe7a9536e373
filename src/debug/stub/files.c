// Reading files for GDB, which looks at /proc through the stub. It may not write any.
#include <fcntl.h>
#include <limits.h>

#include "debug/stub/parts.h"

#define PROTOCOL_READ_ONLY 0
#define PROTOCOL_UNKNOWN_ERROR 9999

/** The protocol's numbers are Linux's up to EROFS. */
static void put_result(ssize_t result, const char *bytes, struct reply *reply)
{
	if (result < 0)
		reply_format(reply, "F-1,%x", errno <= EROFS ? errno : PROTOCOL_UNKNOWN_ERROR);
	else
		reply_format(reply, "F%zx%s", result, bytes ? ";" : "");
	if (result > 0 && bytes)
		reply_bytes(reply, bytes, (size_t)result);
}

bool open_file(struct stub *stub, struct request *request, struct reply *reply)
{
	size_t size;
	uint64_t flags, mode;
	const char *path = request_hex(request, &size);
	if (!request_skip(request, ",") || !request_pair(request, &flags, &mode) ||
	    !vector_reserve(&stub->files, stub->files.count + 1))
		return false;
	errno = EROFS;
	int fd = flags == PROTOCOL_READ_ONLY ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
	if (fd >= 0)
		stub->files.items[stub->files.count++] = fd;
	put_result(fd, NULL, reply);
	return true;
}

static int *find_file(const struct stub *stub, struct request *request)
{
	uint64_t number;
	bool is_valid = request_number(request, &number);
	vector_each(fd, &stub->files)
		if (is_valid && (uint64_t)*fd == number)
			return fd;
	return NULL;
}

bool read_file(struct stub *stub, struct request *request, struct reply *reply)
{
	uint64_t size, offset;
	const int *fd = find_file(stub, request);
	AUTO(free) char *bytes = malloc(MAX_PACKET_TEXT_BYTES);
	if (!fd || !bytes || !request_skip(request, ",") || !request_pair(request, &size, &offset))
		return false;
	// Escapes may double it.
	put_result(pread(*fd, bytes, MIN(size, MAX_PACKET_TEXT_BYTES / 4), (off_t)offset), bytes,
		   reply);
	return true;
}

bool close_file(struct stub *stub, struct request *request, struct reply *reply)
{
	int *fd = find_file(stub, request);
	if (!fd)
		return false;
	put_result(close(*fd), NULL, reply);
	*fd = stub->files.items[--stub->files.count];
	return true;
}

bool read_link(struct stub *stub, struct request *request, struct reply *reply)
{
	(void)stub;
	char target[PATH_MAX];
	size_t size;
	put_result(readlink(request_hex(request, &size), target, sizeof(target)), target, reply);
	return true;
}
