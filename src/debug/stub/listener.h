// A socket that only this user can reach, for one debugger to connect to.
#pragma once

#include <stdbool.h>
#include <sys/un.h>

#include "base/error.h"

struct socket_listener {
	int fd; // -1 if it is closed
	struct sockaddr_un address;
	bool has_own_folder;
};

/** Listens at @path, or for NULL in a new private folder. */
int listener_open(struct socket_listener *listener, const char *path, struct ptsight_error *error);

/** Returns a connection from this user, or -1 if none has come within @timeout_ms. */
int listener_accept(const struct socket_listener *listener, unsigned timeout_ms);

/** Closes the socket, and removes its name. */
void auto_socket_listener(struct socket_listener *listener);
