// For gem5's full-system mode, where it asks for the detailed CPUs itself. On two cores, a process
// and its child pass a byte to and fro, and then the child executes this program anew.
// It needs no C library, so that a stored log holds no code but ours.
#include <asm/unistd.h>

#define ROUNDS 2
#define REAL __attribute__((noipa))

static char fresh_page[8192];

static inline __attribute__((always_inline)) long call(long number, long a, long b, long c)
{
	__asm__ volatile("xor %%r10d, %%r10d; syscall"
			 : "+a"(number)
			 : "D"(a), "S"(b), "d"(c)
			 : "rcx", "r10", "r11", "memory");
	return number;
}

static REAL void switch_cpus(void)
{
	__asm__ volatile(".byte 0x0f, 0x04, 0x52, 0x00" : : : "rax", "memory");
}

static REAL void stay_on(int cpu)
{
	unsigned long mask = 1ul << cpu;
	call(__NR_sched_setaffinity, 0, sizeof(mask), (long)&mask);
}

static REAL void give(int fd)
{
	call(__NR_write, fd, (long)"x", 1);
}

static REAL void take(int fd)
{
	char byte;
	call(__NR_read, fd, (long)&byte, 1);
}

static REAL void touch(void)
{
	*(volatile char *)&fresh_page[4096] = 1;
}

static REAL void again(void)
{
	call(__NR_exit, 0, 0, 0);
}

static REAL void child(int in, int out, char *name)
{
	stay_on(1);
	touch();
	for (int round = 0; round < ROUNDS; round++) {
		take(in);
		give(out);
	}
	call(__NR_execve, (long)name, (long)(char *[]){ name, name, 0 }, 0);
}

static REAL void family(char *name)
{
	int there[2] = { 0 }, back[2] = { 0 };
	stay_on(0);
	call(__NR_pipe, (long)there, 0, 0);
	call(__NR_pipe, (long)back, 0, 0);
	switch_cpus();
	if (call(__NR_fork, 0, 0, 0) == 0)
		child(there[0], back[1], name);
	for (int round = 0; round < ROUNDS; round++) {
		give(there[1]);
		take(back[0]);
	}
	call(__NR_wait4, -1, 0, 0);
	switch_cpus();
}

REAL void start(long *stack)
{
	if (stack[0] > 1)
		again();
	family((char *)stack[1]);
	call(__NR_exit, 0, 0, 0);
}

__asm__(".globl _start; .type _start, @function\n"
	"_start: mov %rsp, %rdi; call start; .size _start, . - _start");
