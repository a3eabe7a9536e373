// Works in rounds, printing each: for as many as its argument says, or with none until it has read
// a line or been interrupted. With "catch" it handles SIGINT and ends by itself.
#include "case.h"
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t interrupts;

REAL void on_interrupt(int number)
{
	interrupts += number == SIGINT;
}
REAL void often(void)
{
	sink++;
}

REAL void heavy(void)
{
	for (int i = 0; i < 300000; i++)
		sink++;
}

REAL void only_at_start(void)
{
	heavy();
	heavy();
}

REAL void round_of_work(void)
{
	for (int i = 0; i < 1000; i++)
		often();
	heavy();
}

int main(int argc, char **argv)
{
	long rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
	if (argc > 1 && strcmp(argv[1], "catch") == 0)
		signal(SIGINT, on_interrupt);
	only_at_start();
	for (long round = 1; (!rounds || round <= rounds) && !interrupts; round++) {
		round_of_work();
		printf("round %ld\n", round);
		fflush(stdout);
		char line[64];
		if (poll(&(struct pollfd){ argc == 1 && isatty(0) ? 0 : -1, POLLIN, 0 }, 1, 10) >
			    0 &&
		    fgets(line, sizeof(line), stdin))
			return printf("read %s", line) < 0;
	}
	usleep(interrupts ? 200000 : 0);
	fprintf(stderr, "finished after %d interrupts\n", interrupts);
	return 0;
}
