// What a program may do to QEMU's plugin. usage: unruly close|crash|ring|edge|outlive
#define _GNU_SOURCE
#include <fcntl.h>
#include <ptsight/tracepoint.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static void ring(size_t offset, struct ptsight_record record)
{
	static char page[4096] __attribute__((aligned(4096)));
	size_t room = sizeof(page) - offset;
	memcpy(page + offset, &record, room < sizeof(record) ? room : sizeof(record));
	__asm__ volatile("testl %0, (%1)" : : "i"(PTSIGHT_DOORBELL), "r"(page + offset) : "memory");
}

// A doorbell that ends a page, and then an instruction whose accesses QEMU makes in a helper.
void ring_at_edge(const struct ptsight_record *record, void *area);
__asm__(".balign 4096; .skip 4096 - 6\n"
	"ring_at_edge: testl $" PTSIGHT_TEXT_(PTSIGHT_DOORBELL) ", (%rdi); fxsave (%rsi); ret");

int main(int argc, char **argv)
{
	if (argc != 2)
		return 2;
	PTSIGHT_POINT(before);
	if (strcmp(argv[1], "close") == 0)
		for (int fd = 3; fd < 2000; fd++)
			close(fd);
	if (strcmp(argv[1], "ring") == 0) {
		ring(0, (struct ptsight_record){ 0x80 });
		ring(0, (struct ptsight_record){ PTSIGHT_FIRST_HASH, 5000 });
		ring(4000, (struct ptsight_record){ PTSIGHT_FIRST_HASH, 100 });
		ring(4092, (struct ptsight_record){ PTSIGHT_FIRST_HASH });
	}
	static const struct ptsight_record name __attribute__((aligned(16))) = { PTSIGHT_ID_NAME };
	static char area[512] __attribute__((aligned(16)));
	if (strcmp(argv[1], "edge") == 0)
		ring_at_edge(&name, area);
	PTSIGHT_POINT(after);
	if (strcmp(argv[1], "crash") == 0)
		raise(SIGKILL);
	if (strcmp(argv[1], "outlive") == 0 && fork() == 0) {
		while (access("go", F_OK) < 0)
			usleep(1000);
		for (int i = 0; i < 100000; i++) // more than the pipe holds
			PTSIGHT_POINT(late, i);
		creat("done", 0600);
	}
	return 0;
}
