// The program sees itself, not the recorder, and may close every descriptor.
// build: cc -O1 {src} -o {out}
// edge: main work 5000
#define _GNU_SOURCE
#include "case.h"
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

REAL void work(void)
{
	sink++;
}
REAL long return_offset(void)
{
	return (char *)__builtin_return_address(0) - (char *)work;
}

int main(void)
{
	char path[4096] = "", name[16] = "";
	if (readlink("/proc/self/exe", path, sizeof path - 1) < 0)
		return 1;
	prctl(PR_GET_NAME, name);
	printf("%s %s %ld\n", strrchr(path, '/'), name, return_offset());

	close_range(3, ~0U, 0);
	printf("first free descriptor: %d\n", open("/dev/null", O_RDONLY));
	for (int i = 0; i < 5000; i++)
		work();
}
