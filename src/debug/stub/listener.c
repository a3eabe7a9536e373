// Whoever connects controls the program, so the socket's mode and the peer's user both must fit.
#include "debug/stub/listener.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"

#define FOLDER_NAME "/ptsight-XXXXXX"
#define SOCKET_NAME "/socket"

static bool make_private_path(struct socket_listener *listener)
{
	// The path goes on the debuggers' command lines, and into a URL.
	const char *parent = temporary_folder();
	char *path = listener->address.sun_path;
	size_t size = sizeof(listener->address.sun_path);
	if (strlen(parent) + strlen(FOLDER_NAME SOCKET_NAME) >= size ||
	    strpbrk(parent, " \t\n:\"'\\`"))
		parent = "/tmp";
	snprintf(path, size, "%s" FOLDER_NAME, parent);
	listener->has_own_folder = mkdtemp(path) != NULL;
	strcat(path, SOCKET_NAME);
	return listener->has_own_folder;
}

int listener_open(struct socket_listener *listener, const char *path, struct ptsight_error *error)
{
	*listener = (struct socket_listener){ -1, { AF_UNIX } };
	struct sockaddr_un *address = &listener->address;
	if (path && (!*path || strlen(path) >= sizeof(address->sun_path)))
		return fail(error, ENAMETOOLONG,
			    "a socket's path must have 1 to %zu bytes; choose another",
			    sizeof(address->sun_path) - 1);
	if (path)
		strcpy(address->sun_path, path);
	int fd = path || make_private_path(listener)
			 ? socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)
			 : -1;
	if (fd >= 0 && fchmod(fd, S_IRUSR | S_IWUSR) == 0 &&
	    bind(fd, (struct sockaddr *)address, sizeof(*address)) == 0 && listen(fd, 1) == 0) {
		listener->fd = fd;
		return 0;
	}
	error_set_errno(error, "cannot listen at %s", address->sun_path);
	auto_fd(&fd);
	return add_remedy(error, path ? "remove what is there, or choose another path"
				      : "set TMPDIR to a folder that you can write to");
}

int listener_accept(const struct socket_listener *listener, unsigned timeout_ms)
{
	poll(&(struct pollfd){ listener->fd, POLLIN }, 1, (int)timeout_ms);
	int fd = accept4(listener->fd, NULL, NULL, SOCK_CLOEXEC);
	struct ucred peer;
	socklen_t size = sizeof(peer);
	if (fd >= 0 && getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
	    peer.uid == geteuid())
		return fd;
	auto_fd(&fd);
	return -1;
}

void auto_socket_listener(struct socket_listener *listener)
{
	char *path = listener->address.sun_path;
	if (listener->fd >= 0)
		unlink(path);
	auto_fd(&listener->fd);
	if (listener->has_own_folder) {
		path[strlen(path) - strlen(SOCKET_NAME)] = '\0';
		rmdir(path);
	}
	*listener = (struct socket_listener){ -1 };
}
