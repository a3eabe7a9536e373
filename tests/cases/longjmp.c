// longjmp drops the frames it skips.
// build: cc -O1 {src} -o {out}
// build: cc -O1 -D_FORTIFY_SOURCE=2 -static {src} -o {out}
// calls: inner 1000
// edge: main after 1000
// stack: main after
// stack: main outer middle inner
#include "case.h"
#include <setjmp.h>

static jmp_buf landing;

REAL void inner(void)
{
	longjmp(landing, 1);
}
REAL void middle(void)
{
	inner();
	sink++;
}
REAL void outer(void)
{
	middle();
	sink++;
}
REAL void after(void)
{
	sink++;
}

int main(void)
{
	for (volatile int i = 0; i < 1000; i++) {
		if (!setjmp(landing))
			outer();
		after();
	}
}
