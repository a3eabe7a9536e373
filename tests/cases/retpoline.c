// A retpoline is folded into the call that it makes, and a return thunk leaves no frame behind.
// build: cc -O2 -fcf-protection=none -mindirect-branch=thunk -mfunction-return=thunk {src} -o {out}
// build: cc -O2 -fcf-protection=none -mindirect-branch=thunk-inline -mfunction-return=thunk-inline {src} -o {out}
// build: clang -O2 -w -mretpoline {src} -o {out}
// edge: dispatch target 300
// edge: forward other 300
// calls: dispatch 300
// stack: main dispatch target
// stack: main forward other
// stack: main after
// depth: 40
#include "case.h"

REAL void target(void)
{
	sink++;
}
REAL void other(void)
{
	sink += 2;
}
REAL void after(void)
{
	sink += 3;
}

static void (*volatile pointers[])(void) = { target, other };

REAL void dispatch(void)
{
	pointers[0]();
	sink++;
}
REAL void forward(void)
{
	pointers[1]();
}

int main(void)
{
	for (int i = 0; i < 300; i++) {
		dispatch();
		forward();
	}
	after();
	return 0;
}
