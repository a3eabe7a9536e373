// Calls whose least durations are known, because they sleep. The argument picks a case.
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define KEEP __attribute__((noipa))
#define NAP_NS 30000000

static volatile long sink;
static jmp_buf landing;
static ucontext_t outside, inside;

KEEP void nap(void)
{
	struct timespec left = { 0, NAP_NS };
	while (nanosleep(&left, &left))
		;
}

KEEP void quick(void)
{
	sink++;
}

/** Sleeps without a call, so that nothing but the branch after it can read the clock. */
static inline void nap_here(void)
{
	struct timespec time = { 0, NAP_NS };
	long number = 35;
	__asm__ volatile("syscall" : "+a"(number) : "D"(&time), "S"(0) : "rcx", "r11", "memory");
}

KEEP void sleeper(void)
{
	nap_here();
}

KEEP void request(int number)
{
	quick();
	if (number == 700)
		nap();
	quick();
	sink++;
}

KEEP void *serve(void *unused)
{
	for (int i = 0; i < 1000; i++)
		request(i);
	return unused;
}

KEEP void after_spin(void)
{
	sink++;
}

/** Takes its time in user code, then leaves by a tail call. */
KEEP void spin(void)
{
	for (int i = 0; i < 10000; i++)
		__asm__ volatile("pause; pause; pause; pause");
	after_spin();
}

KEEP void recurse(int depth)
{
	depth ? recurse(depth - 1) : nap();
	sink++;
}

KEEP void thrower(void)
{
	nap();
	longjmp(landing, 1);
}

KEEP void handler(int number)
{
	nap_here();
	sink += number;
}

KEEP void signalled(void)
{
	raise(SIGUSR1);
	sink++;
}

KEEP void yielder(void)
{
	swapcontext(&inside, &outside);
	sink++;
}

KEEP void fiber(void)
{
	yielder();
	quick();
	sink++;
}

KEEP void tick(int number)
{
	sink += number;
}

KEEP long mix(long a, long b, long c)
{
	return a * 31 + (b ^ c);
}

KEEP int forker(void)
{
	int child = fork();
	sink++;
	return child;
}

static void storm(void)
{
	long sum = 0;
	signal(SIGALRM, tick);
	setitimer(ITIMER_REAL, &(struct itimerval){ { 0, 200 }, { 0, 200 } }, NULL);
	for (long i = 0; i < 500000; i++)
		sum = mix(sum, i, sum >> 3) & 0xffffffffff;
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	printf("%ld\n", sum);
}

static void unusual(void)
{
	static char stack[65536];
	recurse(4);
	if (!setjmp(landing))
		thrower();
	signal(SIGUSR1, handler);
	signalled();
	sleeper();
	for (int i = 0; i < 9; i++)
		spin();

	getcontext(&inside);
	inside.uc_stack = (stack_t){ stack, 0, sizeof(stack) };
	inside.uc_link = &outside;
	makecontext(&inside, fiber, 0);
	swapcontext(&outside, &inside);
	swapcontext(&outside, &inside);
	if (!forker())
		_exit(0);
	wait(NULL);
}

int main(int argc, char **argv)
{
	pthread_t other;
	if (argc != 2)
		return 2;
	if (!strcmp(argv[1], "threads")) {
		pthread_create(&other, NULL, serve, NULL);
		serve(NULL);
		pthread_join(other, NULL);
	} else if (!strcmp(argv[1], "storm")) {
		storm();
	} else if (!strcmp(argv[1], "unusual")) {
		unusual();
	} else if (!strcmp(argv[1], "paused")) {
		for (int i = 0; i < 3; i++) {
			request(i);
			after_spin();
			nap();
		}
	} else {
		serve(NULL);
	}
	return 0;
}
