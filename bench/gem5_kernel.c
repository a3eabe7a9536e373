// Runs in gem5's guest. With checkpoint, read, switchcpu or exit it executes that m5op. With an
// event's name it prints the cycles that the detailed CPU takes for a piece of work that has one
// such event.
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>
#include <x86intrin.h>

#define BATCHES 11
#define ROUNDS 40 // in a batch

enum {
	M5_EXIT = 0x21,
	M5_CHECKPOINT = 0x43,
	M5_READ_FILE = 0x50,
	M5_SWITCH_CPU = 0x52
};

#define M5OP(function, a, b, c)                                                                  \
	({                                                                                       \
		size_t result_;                                                                  \
		__asm__ volatile(".byte 0x0f, 0x04, %c1, 0"                                      \
				 : "=a"(result_)                                                 \
				 : "i"(function), "D"((long)(a)), "S"((long)(b)), "d"((long)(c)) \
				 : "memory");                                                    \
		result_;                                                                         \
	})

/** gem5 cannot write to a page that the program has not touched yet. */
static int copy_host_file(void)
{
	char buffer[1 << 16];
	memset(buffer, 0, sizeof(buffer));
	for (size_t offset = 0, size; (size = M5OP(M5_READ_FILE, buffer, sizeof(buffer), offset));
	     offset += size)
		if (fwrite(buffer, size, 1, stdout) != 1)
			return EXIT_FAILURE;
	return EXIT_SUCCESS;
}

static int by_value(const void *one, const void *other)
{
	const uint64_t *a = one, *b = other;
	return (*a > *b) - (*a < *b);
}

/** The median leaves out the cold caches of the first batch, and any timer interrupt. */
static double cycles_of(int (*work)(void))
{
	uint64_t cycles[BATCHES];
	M5OP(M5_SWITCH_CPU, 0, 0, 0);
	for (int batch = 0; batch < BATCHES; batch++) {
		uint64_t start = __rdtsc();
		for (int round = 0; round < ROUNDS; round++)
			work();
		cycles[batch] = __rdtsc() - start;
	}
	M5OP(M5_SWITCH_CPU, 0, 0, 0);
	qsort(cycles, BATCHES, sizeof(*cycles), by_value);
	uint64_t median = cycles[BATCHES / 2];
	return (double)median / ROUNDS;
}

/** Under SCHED_FIFO on one core, each yield switches to the other process. */
static double cycles_of_switch(void)
{
	const struct sched_param priority = { 1 };
	pid_t other = sched_setscheduler(0, SCHED_FIFO, &priority) < 0 ? -1 : fork();
	if (other < 0) {
		perror("cannot start a second process under SCHED_FIFO");
		exit(EXIT_FAILURE);
	}
	if (other == 0)
		for (;;)
			sched_yield();
	double there_and_back = cycles_of(sched_yield);
	kill(other, SIGKILL);
	waitpid(other, NULL, 0);
	return there_and_back / 2;
}

int main(int argc, char **argv)
{
	const char *command = argc > 1 ? argv[1] : "";
	if (strcmp(command, "read") == 0)
		return copy_host_file();
	if (strcmp(command, "checkpoint") == 0)
		M5OP(M5_CHECKPOINT, 0, 0, 0);
	else if (strcmp(command, "switchcpu") == 0)
		M5OP(M5_SWITCH_CPU, 0, 0, 0);
	else if (strcmp(command, "exit") == 0)
		M5OP(M5_EXIT, 0, 0, 0);
	else if (strcmp(command, "sys_enter") == 0)
		printf("%f %d\n", cycles_of(getppid), BATCHES * ROUNDS);
	else if (strcmp(command, "sched_switch") == 0)
		printf("%f %d\n", cycles_of_switch(), 2 * BATCHES * ROUNDS);
	else
		return EXIT_FAILURE;
	return EXIT_SUCCESS;
}
