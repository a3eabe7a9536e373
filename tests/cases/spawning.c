// vfork, posix_spawn, clone3, an exec that fails, and an exec from a second thread.
// build: cc -O1 -pthread {src} -o {out}
// edge: main spawned_work 30
// edge: main cloned_work 4
// edge: main last_work 1
// threads: 6
#define _GNU_SOURCE
#include "asleep.h"
#include "case.h"
#include <errno.h>
#include <linux/sched.h>
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

REAL void spawned_work(void)
{
	sink++;
}
REAL void cloned_work(void)
{
	sink++;
}
REAL void last_work(void)
{
	sink++;
}

static void report_child(void)
{
	int status;
	wait(&status);
	printf("child status %d\n", WEXITSTATUS(status));
	fflush(stdout);
}

static void *replace_process(void *program)
{
	await_syscall(&(pid_t){ getpid() }, SYS_pause, NULL, 0);
	execl(program, program, "last", NULL);
	return NULL;
}

int main(int argc, char **argv)
{
	if (argc > 1 && argv[1][0] == 'l') {
		last_work();
		return 9;
	}
	if (argc > 1) {
		for (int i = 0; i < 15; i++)
			spawned_work();
		return 3;
	}

	char *again[] = { argv[0], "again", NULL };
	pid_t child;
	posix_spawn(&child, argv[0], NULL, NULL, again, environ);
	report_child();
	printf("missing: %d\n",
	       posix_spawn(&child, "/no/such/file", NULL, NULL, again, environ) == ENOENT);
	printf("not a program: %d\n", execv("/etc/passwd", again) < 0 && errno == EACCES);

	if (vfork() == 0) {
		execv(argv[0], again);
		_exit(1);
	}
	report_child();

	struct clone_args arguments = { .exit_signal = SIGCHLD };
	child = (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments));
	if (child == 0 || (child < 0 && fork() == 0)) {
		for (int i = 0; i < 4; i++)
			cloned_work();
		_exit(4);
	}
	report_child();

	pthread_t thread;
	pthread_create(&thread, NULL, replace_process, argv[0]);
	pause();
}
