// Recursion is counted once in a function's total, and a deep stack unwinds fully.
// build: cc -O0 {src} -o {out}
// calls: fib 21891
// edge: main fib 1
// edge: fib fib 21890
// calls: descend 5001
// stack: main after
#include "case.h"
#include <stdio.h>

REAL long fib(int n)
{
	return n < 2 ? n : fib(n - 1) + fib(n - 2);
}
REAL long descend(int n)
{
	return n ? descend(n - 1) + 1 : 0;
}
REAL void after(void)
{
	sink++;
}

int main(void)
{
	printf("%ld\n", fib(20));
	printf("%ld\n", descend(5000));
	after();
}
