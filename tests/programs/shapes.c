// A small program whose profile is known, for the tests of reports and watches.
#include "case.h"
#include <stdio.h>
#include <string.h>

static inline __attribute__((always_inline)) long twice(long value)
{
	return sink + value * 2; // watch: inlined
}

REAL long leaf(long value)
{
	long sum = twice(value);
	for (int i = 0; i < 10; i++)
		sink += sum; // watch: loop
	return sum;
}

REAL void left(void)
{
	for (int i = 0; i < 3000; i++)
		leaf(i);
}

REAL void right(const char *text)
{
	for (int i = 0; i < 2000; i++)
		sink += leaf(twice(i)) + (long)strlen(text);
}

REAL void never_called(void)
{
	sink--;
}

int main(int argc, char **argv)
{
	left();
	right(argv[0]);
	puts("done");
	return argc - 1;
}
