// The trace of a crashing program reaches the fault.
// build: cc -O1 {src} -o {out}
// edge: main step 12345
// stack: main doomed store
#include "case.h"

REAL void step(void)
{
	sink++;
}
REAL void store(volatile int *place)
{
	sink++;
	*place = 1;
}
REAL void doomed(void)
{
	store((int *)8);
	sink++;
}

int main(void)
{
	for (int i = 0; i < 12345; i++)
		step();
	doomed();
}
