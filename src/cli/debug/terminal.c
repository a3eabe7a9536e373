// Moving the foreground, which a process in the background may do only with SIGTTOU blocked.
#include "cli/debug/terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

struct shared_terminal terminal_open(void)
{
	struct shared_terminal terminal = { open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK) };
	if (terminal.fd >= 0 && (tcgetpgrp(terminal.fd) != getpgrp() ||
				 tcgetattr(terminal.fd, &terminal.first_modes) < 0)) {
		close(terminal.fd);
		terminal.fd = -1;
	}
	terminal.other_modes = terminal.first_modes;
	return terminal;
}

void terminal_add_debugger(struct shared_terminal *terminal, pid_t debugger)
{
	if (terminal->fd < 0)
		return;
	setpgid(debugger, debugger);
	terminal->debugger = debugger;
	terminal_give(terminal, true);
}

void terminal_give(struct shared_terminal *terminal, bool to_debugger)
{
	if (!terminal->debugger || terminal->is_debuggers == to_debugger)
		return;
	terminal->is_debuggers = to_debugger;
	sigset_t stop, before;
	sigemptyset(&stop);
	sigaddset(&stop, SIGTTOU);
	sigprocmask(SIG_BLOCK, &stop, &before);

	// The debugger may set modes at any time, so they are changed only while it cannot.
	struct termios modes = terminal->other_modes;
	if (!to_debugger)
		tcsetpgrp(terminal->fd, getpgrp());
	if (tcgetpgrp(terminal->fd) == getpgrp() &&
	    tcgetattr(terminal->fd, &terminal->other_modes) == 0)
		tcsetattr(terminal->fd, TCSANOW, &modes);
	if (to_debugger)
		tcsetpgrp(terminal->fd, terminal->debugger);
	sigprocmask(SIG_SETMASK, &before, NULL);
}

void auto_shared_terminal(struct shared_terminal *terminal)
{
	if (terminal->fd < 0)
		return;
	terminal_give(terminal, false);
	tcsetattr(terminal->fd, TCSANOW, &terminal->first_modes);
	close(terminal->fd);
}
