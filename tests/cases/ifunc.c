// A call of an ifunc is a call of the implementation that its resolver picked.
// build: cc -O1 {src} -o {out}
// build: cc -O1 -static {src} -o {out}
// build: cc -O1 -fuse-ld=lld -static {src} -o {out}
// build: cc -O1 -fuse-ld=gold {src} -o {out}
// build: cc -O1 -Wl,-z,noseparate-code {src} -o {out}
// edge: main quick 77
// calls: pick 1
// stack: main quick
#include "case.h"

static REAL void quick(void)
{
	sink++;
}
static REAL void (*pick(void))(void)
{
	return quick;
}
void chosen(void) __attribute__((ifunc("pick")));

int main(void)
{
	for (int i = 0; i < 77; i++)
		chosen();
}
