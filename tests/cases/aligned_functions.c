// Hundreds of generated functions whose addresses differ only above the low 16 bits.
// build: cc -O1 {src} -o {out}
// calls: landing 900
#include "case.h"
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define FUNCTIONS 300
#define STRIDE 65536l

REAL int landing(int number)
{
	return number * number;
}

int main(void)
{
	unsigned char *area = mmap(NULL, FUNCTIONS * STRIDE, PROT_READ | PROT_WRITE | PROT_EXEC,
				   MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int (*target)(int) = landing;
	for (int i = 0; i < FUNCTIONS; i++) {
		// mov $i, %edi; movabs $landing, %rax; jmp *%rax
		unsigned char *code = area + i * STRIDE;
		code[0] = 0xbf, code[5] = 0x48, code[6] = 0xb8, code[15] = 0xff, code[16] = 0xe0;
		memcpy(code + 1, &i, 4);
		memcpy(code + 7, &target, 8);
	}
	long sum = 0;
	for (int i = 0; i < 3 * FUNCTIONS; i++)
		sum = sum * 3 % 1000003 + ((int (*)(void))(area + i % FUNCTIONS * STRIDE))();
	printf("%ld\n", sum);
}
