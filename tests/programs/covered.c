// Statements of every kind, of which some never run, to compare coverage with gcov's.
#include <stdlib.h>

static volatile int sink;

static int never_called(int value)
{
	if (value > 3)
		return value * 2;
	return value;
}

static int fibonacci(int n)
{
	if (n < 2)
		return n;
	return fibonacci(n - 1) + fibonacci(n - 2);
}

static void classify(int value)
{
	switch (value % 4) {
	case 0:
		sink += 1;
		break;
	case 7:
		sink += never_called(value);
		break;
	default:
		sink += 3;
	}
	if (value > 5 && value % 2)
		sink++;
	else if (value < 0 || value == 100)
		abort();
	else
		sink--;
}

static void loops(int limit)
{
	for (int i = 0; i < limit; i++) {
		if (i % 3 == 0)
			continue;
		for (int k = 0; k < i; k++)
			sink += k > 4 ? k : -k;
		if (i == 17)
			break;
	}
	int left = limit;
	while (left > 2)
		left -= 3;
	do
		sink++;
	while (++left < 9);
again:
	if (left-- > 0)
		goto again;
}

int main(int argc, char **argv)
{
	for (int i = 0; i < 25; i++)
		classify(i);
	loops(10);
	loops(30);
	sink += fibonacci(12);
	if (argc > 1)
		sink += never_called(atoi(argv[1]));
	return 0;
}
