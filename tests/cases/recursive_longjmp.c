// longjmp lands in the right activation of a recursive function.
// build: cc -O1 {src} -o {out}
// needs-hints: every activation is the same function
// stack: main landed_outer
// edge: dive landed 100
// stack: start dive dive dive landed
#include "case.h"
#include <setjmp.h>

static jmp_buf landing;

REAL void landed(void)
{
	sink++;
}
REAL void landed_outer(void)
{
	sink++;
}

REAL void dive(int depth)
{
	if (depth == 3 && setjmp(landing)) {
		landed();
		return;
	}
	if (depth == 9)
		longjmp(landing, 1);
	dive(depth + 1);
	sink++;
}

REAL void start(void)
{
	dive(1);
	sink++;
}

int main(void)
{
	for (int i = 0; i < 100; i++) {
		start();
		landed_outer();
	}
}
