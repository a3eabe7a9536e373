// Mirroring the program's stops, and keeping it in the job when it makes a process group of its
// own.
#include "cli/job.h"

#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/text.h"

#define WATCH_PERIOD_US 50000

static bool is_stopped(pid_t pid)
{
	char text[512];
	AUTO(fd) int fd = open(FORMATTED("/proc/%d/stat", pid), O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? 0 : read(fd, text, sizeof(text));
	const char *name_end = size > 2 ? memrchr(text, ')', (size_t)size - 2) : NULL;
	return name_end && name_end[2] == 'T';
}

/** Somebody may continue the program alone, and it would then wait for ever for its recorder. */
static _Noreturn void watch(pid_t program, pid_t recorder)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	setpgid(0, 0);
	while (getppid() == recorder) {
		usleep(WATCH_PERIOD_US);
		if (!is_stopped(program))
			kill(recorder, SIGCONT);
	}
	_exit(0);
}

/** The recorder's own alarm, which comes once, must not end a stop of the whole job. */
static void stop(void)
{
	sigset_t resumption, before;
	siginfo_t info;
	sigemptyset(&resumption);
	sigaddset(&resumption, SIGCONT);
	pthread_sigmask(SIG_BLOCK, &resumption, &before);
	do
		raise(SIGSTOP);
	while (sigtimedwait(&resumption, &info, &(struct timespec){ 0 }) == SIGCONT &&
	       info.si_code == SI_TIMER);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

static pid_t lent_to; // the group that has the terminal in place of ours, or 0

/** By itself the program would have led the job, and so a group of its own would still be that. */
static pid_t target_of(pid_t pid)
{
	return getpgid(pid) == pid ? -pid : pid;
}

void job_pass_on(pid_t pid, int number)
{
	if (getpgid(pid) != getpgrp())
		kill(target_of(pid), number);
}

static int open_terminal(void)
{
	return open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static bool lend_terminal(int terminal, pid_t pid)
{
	if (getpgid(pid) != pid || getpgrp() != getpid() || tcgetpgrp(terminal) != getpgrp() ||
	    tcsetpgrp(terminal, pid) < 0)
		return false;
	lent_to = pid;
	kill(-pid, SIGCONT);
	return true;
}

void job_take_terminal_back(void)
{
	AUTO(fd) int terminal = lent_to ? open_terminal() : -1;
	if (terminal < 0 || tcgetpgrp(terminal) != lent_to)
		return;
	sighandler_t before = signal(SIGTTOU, SIG_IGN);
	tcsetpgrp(terminal, getpgrp());
	signal(SIGTTOU, before);
}

void job_stop_with(pid_t pid, int number)
{
	AUTO(fd) int terminal = open_terminal();
	if ((number == SIGTTIN || number == SIGTTOU) && lend_terminal(terminal, pid))
		return;
	pid_t self = getpid();
	pid_t watcher = terminal >= 0 && is_stopped(pid) ? fork() : -1;
	if (watcher == 0)
		watch(pid, self);
	if (watcher < 0)
		return;
	stop();
	kill(watcher, SIGKILL);
	waitpid(watcher, NULL, 0);
	if (is_stopped(pid))
		kill(target_of(pid), SIGCONT);
}
