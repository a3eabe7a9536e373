// A stripped program takes its names from the debug file that it links to.
// build: cc -O1 -g {src} -o {out} && objcopy --only-keep-debug {out} {out}.debug && strip {out} && objcopy --add-gnu-debuglink={out}.debug {out}
// edge: main hidden 42
#include "case.h"

static REAL void hidden(void)
{
	sink++;
}

int main(void)
{
	for (int i = 0; i < 42; i++)
		hidden();
}
