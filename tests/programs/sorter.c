// Some of the C library, for comparison with single-stepping.
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

static jmp_buf landing;

static int compare(const void *one, const void *other)
{
	return *(const int *)one - *(const int *)other;
}

int main(void)
{
	int numbers[50];
	for (int i = 0; i < 50; i++)
		numbers[i] = i * 37 % 50;
	qsort(numbers, 50, sizeof(int), compare);
	if (!setjmp(landing))
		longjmp(landing, 1);
	printf("%d %s %.3f\n", numbers[7], "sorted", numbers[9] / 7.0);
}
