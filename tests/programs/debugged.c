// A program to debug. Its first argument says what it does.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define WORKERS 3
#define ROUNDS 40

_Thread_local int own_number = 100;
_Atomic long total;
volatile int keeps_going = 1;

int collatz(int value)
{
	int steps = 0;
	for (; value != 1; steps++)
		value = value % 2 ? 3 * value + 1 : value / 2;
	return steps;
}

double scale(double value, int factor)
{
	return value * factor;
}

int answer(void)
{
	return 42;
}

void begin(void)
{
}

void end(void)
{
}

static int compare(const void *one, const void *other)
{
	return collatz(*(const int *)one) - collatz(*(const int *)other);
}

static void stretch(void)
{
	int values[] = { 5, 3, 4 };
	begin();
	qsort(values, 3, sizeof(*values), compare);
	getppid();
	end();
}

void tally(int round)
{
	total += collatz(round + 1);
}

static void *work(void *number)
{
	own_number = (int)(long)number;
	pthread_setname_np(pthread_self(), "<worker>");
	for (int round = 0; round < ROUNDS; round++)
		tally(round);
	return NULL;
}

static void run_workers(void)
{
	pthread_t threads[WORKERS];
	for (long i = 0; i < WORKERS; i++)
		pthread_create(&threads[i], NULL, work, (void *)(i + 1));
	for (int i = 0; i < WORKERS; i++)
		pthread_join(threads[i], NULL);
	printf("total %ld\n", total);
}

/** Leaves no frame behind: no stack pointer, no frame pointer and no return address. */
void wipe_and_jump(void)
{
	__asm__ volatile("xor %eax, %eax; xor %ebp, %ebp; xor %esp, %esp; jmp *%rax");
}

static void *crash(void *unused)
{
	collatz(6);
	wipe_and_jump();
	return unused;
}

static void on_signal(int number)
{
	total += number;
}

static void *nap(void *unused)
{
	int result = nanosleep(&(struct timespec){ 1 }, NULL);
	printf("nanosleep gave %d\n", result);
	return unused;
}

static void spin(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, nap, NULL);
	puts("spinning");
	while (keeps_going)
		;
	pthread_join(thread, NULL);
}

static void generate(void)
{
	char *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	for (char value = 1; value <= 2; value++) {
		memcpy(code, (char[]){ '\x6a', value, '\x58', '\xc3' }, 4); // push, pop and return
		begin();
		printf("generated %d\n", ((int (*)(void))code)());
	}
}

static void echo(void)
{
	char line[80];
	printf("terminal: %d\n", isatty(0) && isatty(1));
	while (fgets(line, sizeof(line), stdin) && *line != '.')
		printf("heard %s", line);
}

__attribute__((target("avx512f"))) void wipe_wide(void)
{
	__asm__ volatile("vzeroall; vpxord %zmm17, %zmm17, %zmm17; kxorw %k1, %k1, %k1");
}

__attribute__((target("avx512f"))) static void hold_wide(void)
{
	long low[8] = { 1, 2, 3, 4, 5, 6, 7, 8 }, high[8] = { 11, 12, 13, 14, 15, 16, 17, 18 };
	int mask = 99;
	__asm__ volatile("vmovdqu64 %0, %%zmm2; vmovdqu64 %1, %%zmm17; kmovw %2, %%k1; int3\n"
			 "vmovdqu64 %%zmm2, %0; vmovdqu64 %%zmm17, %1; kmovw %%k1, %2"
			 : "+m"(low), "+m"(high), "+r"(mask));
	printf("held %ld %ld %ld %ld %d\n", low[7], high[0], high[3], high[7], mask);
}

int main(int argc, char **argv)
{
	const char *job = argc > 1 ? argv[1] : "";
	pthread_t thread;
	setvbuf(stdout, NULL, _IOLBF, 0);
	errno = EDOM;
	if (!strcmp(job, "stretch")) {
		stretch();
	} else if (!strcmp(job, "workers")) {
		run_workers();
	} else if (!strcmp(job, "crash")) {
		pthread_create(&thread, NULL, crash, NULL);
		pthread_join(thread, NULL);
	} else if (!strcmp(job, "signals")) {
		signal(SIGUSR1, on_signal);
		raise(SIGUSR1);
		raise(SIGTERM);
		raise(SIGSTOP);
		printf("total %ld\n", total);
	} else if (!strcmp(job, "library")) {
		double (*cube_root)(double) = dlsym(dlopen("libm.so.6", RTLD_NOW), "cbrt");
		printf("root %.0f\n", cube_root(27));
	} else if (!strcmp(job, "children")) {
		if (fork() == 0)
			_exit(answer());
		printf("shell gave %d\n", system("exit 3") >> 8);
		execl(argv[0], argv[0], "stretch", NULL);
	} else if (!strcmp(job, "spin")) {
		spin();
	} else if (!strcmp(job, "generate")) {
		generate();
	} else if (!strcmp(job, "echo")) {
		echo();
	} else if (!strcmp(job, "wide")) {
		hold_wide();
	}
	printf("answer %d\n", answer());
	return 7;
}
