// Threads, a forked child and the program it executes are all traced.
// build: cc -O1 -pthread {src} -o {out}
// edge: worker thread_work 400000
// edge: main child_work 7
// edge: main exec_work 11
// stack: worker thread_work
// threads: 6
#include "case.h"
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

REAL void thread_work(void)
{
	sink++;
}
REAL void child_work(void)
{
	sink++;
}
REAL void exec_work(void)
{
	sink++;
}

REAL void *worker(void *unused)
{
	for (int i = 0; i < 100000; i++)
		thread_work();
	return unused;
}

int main(int argc, char **argv)
{
	if (argc > 1) {
		for (int i = 0; i < 11; i++)
			exec_work();
		return 5;
	}

	pthread_t threads[4];
	for (int i = 0; i < 4; i++)
		pthread_create(&threads[i], NULL, worker, NULL);
	if (fork() == 0) {
		for (int i = 0; i < 7; i++)
			child_work();
		execl(argv[0], argv[0], "again", NULL);
		_exit(1);
	}

	int status;
	wait(&status);
	for (int i = 0; i < 4; i++)
		pthread_join(threads[i], NULL);
	return WEXITSTATUS(status);
}
