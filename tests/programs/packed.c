// The program in format-1.pack, which has its source and its separate debug file too. It was built
// with -O1 -g -fdebug-prefix-map=$PWD=. -nostdlib -static -Wl,--build-id, and then stripped. The
// records of the vdso, which it does not use, were taken out of the trace.
static volatile long sum;

static __attribute__((noinline)) void add(long value)
{
	sum += value;
}

void _start(void)
{
	for (long i = 0; i < 100; i++)
		add(i);
	__asm__ volatile("syscall" : : "a"(60), "D"(0));
}
