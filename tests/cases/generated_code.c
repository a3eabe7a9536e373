// Code written at run time, then rewritten in place, runs and is decoded as it was at each moment.
// build: cc -O1 {src} -o {out}
// calls: first 10
// calls: second 40
#include "case.h"
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

REAL void first(void)
{
	sink += 1;
}
REAL void second(void)
{
	sink += 1000;
}

// Writes a function that calls `target` the given number of times.
static void generate(unsigned char *code, void (*target)(void), int times)
{
	*code++ = 0x50; // push %rax
	while (times--) {
		code = (unsigned char *)memcpy(code, "\x48\xb8", 2) + 2; // movabs $target, %rax
		code = (unsigned char *)memcpy(code, &target, 8) + 8;
		code = (unsigned char *)memcpy(code, "\xff\xd0", 2) + 2; // call *%rax
	}
	memcpy(code, "\x58\xc3", 2); // pop %rax; ret
}

int main(void)
{
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	generate(page, first, 1);
	for (int i = 0; i < 10; i++)
		((void (*)(void))page)();
	generate(page, second, 2);
	for (int i = 0; i < 20; i++)
		((void (*)(void))page)();
	printf("%ld\n", sink);
}
