// The pseudo-terminal, and its keeper.
#include "cli/tui/console.h"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/io.h"

// What ncurses would have sent at its end: plain text, a cursor, plain keys, the main screen.
#define RESTORE_TERMINAL "\033[m\033[?25h\033[?1l\033>\033[?1049l"

// Output that has been written may take a moment to reach the master.
#define SETTLE_MS 5

struct keeper {
	const struct console *console;
	struct termios modes; // of the real terminal
	bool released;
	char held[4096]; // read from the program, but not yet stored
	size_t held_size;
};

static void replay(struct keeper *keeper)
{
	char bytes[sizeof(keeper->held)];
	ssize_t size;
	for (off_t at = 0; (size = pread(keeper->console->spool, bytes, sizeof(bytes), at)) > 0;
	     at += size)
		write_fully(STDOUT_FILENO, bytes, (size_t)size);
	write_fully(STDOUT_FILENO, keeper->held, keeper->held_size);
	keeper->held_size = 0;
	keeper->released = true;
}

/** Moves one piece of output on. Returns false if there is none, or no room for it. */
static bool pump(struct keeper *keeper)
{
	ssize_t size = keeper->held_size
			       ? 0
			       : read(keeper->console->master, keeper->held, sizeof(keeper->held));
	if (size <= 0)
		return false;
	if (keeper->released) {
		write_fully(STDOUT_FILENO, keeper->held, (size_t)size);
		return true;
	}
	// With the disk full, the program waits until the view closes.
	ssize_t written = write(keeper->console->spool, keeper->held, (size_t)size);
	keeper->held_size = (size_t)(size - MAX(written, 0));
	memmove(keeper->held, keeper->held + MAX(written, 0), keeper->held_size);
	return true;
}

/** Serves one request to release. Returns false once ptsight has gone. */
static bool serve(struct keeper *keeper)
{
	char request;
	bool alive = read(keeper->console->channel, &request, 1) == 1;
	if (!alive && !keeper->released) {
		tcsetattr(STDOUT_FILENO, TCSANOW, &keeper->modes);
		write_fully(STDOUT_FILENO, RESTORE_TERMINAL, strlen(RESTORE_TERMINAL));
	}
	if (!keeper->released)
		replay(keeper);

	// A program that writes without end must not keep ptsight waiting.
	struct pollfd master = { keeper->console->master, POLLIN, 0 };
	for (int pieces = 0; pieces < 64 && poll(&master, 1, SETTLE_MS) > 0 && pump(keeper);)
		pieces++;
	send(keeper->console->channel, "", 1, MSG_NOSIGNAL);
	return alive;
}

static _Noreturn void keep(struct keeper *keeper)
{
	const int ignored[] = { SIGINT, SIGQUIT, SIGHUP, SIGTSTP, SIGTTOU, SIGPIPE, SIGXFSZ };
	for (size_t i = 0; i < ARRAY_SIZE(ignored); i++)
		signal(ignored[i], SIG_IGN);

	for (bool served = true, program = true; served || program;) {
		struct pollfd waits[] = {
			{ served ? keeper->console->channel : -1, POLLIN, 0 },
			{ program && !keeper->held_size ? keeper->console->master : -1, POLLIN, 0 },
		};
		poll(waits, ARRAY_SIZE(waits), -1);
		if (waits[1].revents && !pump(keeper) && errno == EIO)
			program = false;
		if (waits[0].revents)
			served = serve(keeper);
	}
	_exit(0);
}

static bool open_terminal(struct console *console, struct termios modes)
{
	struct winsize size = { 0 };
	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	modes.c_oflag &= ~(tcflag_t)OPOST; // the real terminal will do that
	modes.c_lflag &= ~(tcflag_t)ECHO;
	return openpty(&console->master, &console->slave, NULL, &modes, &size) == 0 &&
	       fcntl(console->master, F_SETFD, FD_CLOEXEC) == 0 &&
	       fcntl(console->slave, F_SETFD, FD_CLOEXEC) == 0 &&
	       fcntl(console->master, F_SETFL, O_NONBLOCK) == 0;
}

int console_open(struct console *console, struct ptsight_error *error)
{
	struct keeper keeper = { .console = console };
	int ends[2];
	console->spool = open_temporary();
	if (console->spool < 0) {
		error_set_errno(error, "cannot make a temporary file for the program's output");
		return add_remedy(error, "set TMPDIR to a folder that you can write to");
	}
	if (tcgetattr(STDOUT_FILENO, &keeper.modes) < 0 || !open_terminal(console, keeper.modes) ||
	    socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fail_errno(error,
				  "cannot make a terminal for the program (-o FILE needs none)");

	console->keeper = fork();
	console->channel = ends[console->keeper == 0];
	close(ends[console->keeper != 0]);
	if (console->keeper == 0) {
		close(console->slave);
		keep(&keeper);
	}
	return console->keeper < 0 ? fail_errno(error, "cannot start a process") : 0;
}

void console_attach(const struct console *console)
{
	setsid();
	ioctl(console->slave, TIOCSCTTY, 0);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		if (isatty(fd))
			dup2(console->slave, fd);
}

void console_type(const struct console *console, const char *bytes, size_t size)
{
	write_fully(console->master, bytes, size);
}

size_t console_tail(const struct console *console, char *buffer, size_t size)
{
	struct stat status;
	ssize_t length = 0;
	if (console->spool >= 0 && fstat(console->spool, &status) == 0)
		length = pread(console->spool, buffer, size - 1,
			       MAX(status.st_size - (off_t)size + 1, 0));
	buffer[MAX(length, 0)] = '\0';
	return (size_t)MAX(length, 0);
}

void console_release(const struct console *console)
{
	char done;
	if (console->keeper > 0 && send(console->channel, "", 1, MSG_NOSIGNAL) == 1)
		read_fully(console->channel, &done, 1);
}

void console_close(struct console *console)
{
	console_release(console);
	auto_fd(&console->channel);
	auto_fd(&console->spool);
	auto_fd(&console->slave);
	auto_fd(&console->master);
	*console = CONSOLE_CLOSED;
}
