// A jump to another function's entry is a call that leaves the stack bounded;
// a jump into a function's own .cold part is no call.
// build: cc -O2 {src} -o {out}
// calls: is_even 500001
// calls: is_odd 500000
// edge: is_even is_odd 500000
// calls: split 1000
// edge: split rare 10
// stack: main after
// depth: 40
#include "case.h"

int is_odd(long n);
REAL int is_even(long n)
{
	return n ? is_odd(n - 1) : 1;
}
REAL int is_odd(long n)
{
	return n ? is_even(n - 1) : 0;
}
REAL __attribute__((cold)) void rare(void)
{
	sink++;
}
REAL void after(void)
{
	sink++;
}

REAL void split(int i)
{
	if (i % 100 == 0) {
		rare();
		sink += i;
	}
	sink++;
}

int main(void)
{
	sink = is_even(1000000);
	for (int i = 0; i < 1000; i++)
		split(i);
	after();
	return 0;
}
