// Calls whose returns are not the plain ones: deeper than the recorder's own stack of calls, without
// a branch between them, dropping their arguments, and going to an address that was put in place.
// build: cc -O1 {src} -o {out}
// build: cc -O1 -static {src} -o {out}
// calls: descend 15003
// calls: link3 100
// calls: drops_two 100
// calls: pushes_anew 100
// calls: skips_ahead 100
// edge: main after 100
// stack: main after
// needs-hints: a return that skips an instruction matches no call
#include "case.h"
#include <stdio.h>

REAL long descend(long depth)
{
	long below = depth ? descend(depth - 1) : 0;
	sink = below;
	return below + 1;
}

REAL void after(void)
{
	sink++;
}

#define FUNCTION(name, body) \
	".type " #name ", @function; " #name ": " body "; .size " #name ", . - " #name ";"

long oddities(void);
// clang-format off
__asm__(FUNCTION(link3, "mov $1, %eax; ret")
	FUNCTION(link2, "call link3; ret")
	FUNCTION(link1, "call link2; ret")
	FUNCTION(drops_two, "add 8(%rsp), %rax; ret $16")
	FUNCTION(pushes_anew, "pop %rcx; add (%rsp), %rax; add $24, %rsp; push %rcx; ret")
	FUNCTION(skips_ahead, "addq $2, (%rsp); ret")
	FUNCTION(oddities, "call link1; push $0; push $20; call drops_two;"
			   "push $0; push $0; push $300; call pushes_anew;"
			   "call skips_ahead; ud2; ret"));
// clang-format on

int main(void)
{
	long sum = 0;
	for (int i = 0; i < 3; i++)
		sum += descend(5000);
	for (int i = 0; i < 100; i++) {
		sum += oddities();
		after();
	}
	printf("%ld\n", sum);
}
