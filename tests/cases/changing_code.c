// Code that changes through a second mapping, by a system call, between mprotects, in its own
// block, or in the program's text, runs and is decoded as it was at each moment.
// build: cc -O1 {src} -o {out}
// build: cc -O1 -static {src} -o {out}
// calls: one 33
// calls: other 44
// stack: main after
#define _GNU_SOURCE
#include "case.h"
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define STUB_BYTES 12

REAL int one(void)
{
	return 1;
}
REAL int other(void)
{
	return 1000;
}
REAL void after(void)
{
	sink++;
}

int in_text(void);
__asm__(".type in_text, @function; in_text: mov $5, %eax; ret; .fill 8, 1, 0x90;"
	".size in_text, . - in_text");

static void write_jump(unsigned char *code, int (*target)(void))
{
	code[0] = 0x48, code[1] = 0xb8; // movabs $target, %rax
	memcpy(code + 2, &target, 8);
	code[10] = 0xff, code[11] = 0xe0; // jmp *%rax
}

static int run(void *code, int times)
{
	int sum = 0;
	while (times--)
		sum += ((int (*)(void))code)();
	return sum;
}

static void *map(int protection, int flags, int fd)
{
	return mmap(NULL, 8192, protection, flags, fd, 0);
}

int main(void)
{
	const int all = PROT_READ | PROT_WRITE | PROT_EXEC;
	int fd = memfd_create("code", 0);
	if (ftruncate(fd, 8192) < 0)
		return 1;
	unsigned char *writable = map(PROT_READ | PROT_WRITE, MAP_SHARED, fd), bytes[STUB_BYTES];
	unsigned char *runnable = map(PROT_READ | PROT_EXEC, MAP_SHARED, fd);
	for (int i = 0; i < 10; i++) {
		write_jump(writable + 4090, one); // across a page
		printf("%d\n", run(runnable + 4090, 2));
		write_jump(bytes, other);
		sink += pwrite(fd, bytes, sizeof(bytes), 4090);
		printf("%d\n", run(runnable + 4090, 3));
	}

	unsigned char *page = map(PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
	for (int i = 0; i < 20; i++) {
		mprotect(page, 4096, PROT_READ | PROT_WRITE);
		write_jump(page, i % 2 ? one : other);
		mprotect(page, 4096, PROT_READ | PROT_EXEC);
		printf("%d\n", run(page, 1));
	}

	// incb 1(%rip); mov $0, %eax; ret: it raises its own next immediate.
	static const unsigned char counter[] = { 0xfe, 0x05, 1, 0, 0, 0, 0xb8, 0, 0, 0, 0, 0xc3 };
	mprotect(page, 4096, all);
	printf("%d\n", run(memcpy(page, counter, sizeof(counter)), 10));

	printf("%d\n", run(in_text, 2));
	mprotect((void *)((uintptr_t)in_text & ~4095ul), 8192, all);
	write_jump((unsigned char *)in_text, one);
	printf("%d\n", run(in_text, 3));
	write_jump((unsigned char *)in_text, other);
	printf("%d\n", run(in_text, 4));
	after();
}
