// Generated code that has run long enough to be sealed, and is then rewritten: by a store, by each
// kind of read, through /proc/self/mem, by another thread, by a signal's frame, and in a child.
// build: cc -O1 -pthread {src} -o {out}
// calls: one 400000
// calls: other 400000
// stack: main after
#define _GNU_SOURCE
#include "case.h"
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define STUB_BYTES 12
#define ROUNDS 50000
#define AREA_BYTES (16 * 4096)

static unsigned char *code, bytes[STUB_BYTES];
static int sockets[2];

REAL int one(void)
{
	return 1;
}
REAL int other(void)
{
	return 1000;
}
REAL void after(void)
{
	sink++;
}

static void write_jump(unsigned char *to, int (*target)(void))
{
	to[0] = 0x48, to[1] = 0xb8; // movabs $target, %rax
	memcpy(to + 2, &target, 8);
	to[10] = 0xff, to[11] = 0xe0; // jmp *%rax
}

static void run(void)
{
	long sum = 0;
	for (int i = 0; i < ROUNDS; i++)
		sum += ((int (*)(void))code)();
	printf("%ld\n", sum);
	fflush(stdout);
}

static void *by_store(void *unused)
{
	(void)unused;
	return memcpy(code, bytes, STUB_BYTES);
}

static void by_thread(void)
{
	pthread_t thread;
	pthread_create(&thread, NULL, by_store, NULL);
	pthread_join(thread, NULL);
}

static void on_signal(int number)
{
	sink += number;
}

/** The frame lands at the top of the page that has the code at its bottom. */
static void after_a_frame(void)
{
	sigaltstack(&(stack_t){ code + 4096 - AREA_BYTES, .ss_size = AREA_BYTES }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_ONSTACK },
		  NULL);
	raise(SIGUSR1);
	memcpy(code, bytes, STUB_BYTES);
}

static void rewrite(int way)
{
	struct iovec piece = { code, STUB_BYTES };
	long size = STUB_BYTES;
	if (way < 3 && write(sockets[0], bytes, STUB_BYTES) < 0)
		return;
	if (way == 0)
		size = read(sockets[1], code, STUB_BYTES);
	else if (way == 1)
		size = readv(sockets[1], &piece, 1);
	else if (way == 2)
		size = recvmsg(sockets[1], &(struct msghdr){ .msg_iov = &piece, .msg_iovlen = 1 },
			       0);
	else if (way == 3)
		by_thread();
	else if (way == 4)
		after_a_frame();
	else if (way == 7) // last, as no page is sealed afterwards
		size = pwrite(open("/proc/self/mem", O_RDWR), bytes, STUB_BYTES, (off_t)code);
	else
		by_store(NULL);
	printf("wrote %ld\n", size);
}

int main(void)
{
	socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
	write_jump(bytes, other);
	for (int way = 0; way < 8; way++) {
		code = mmap(NULL, AREA_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
			    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		code += AREA_BYTES - 4096;
		write_jump(code, one);
		run();
		if (way == 6 && fork()) {
			wait(NULL);
			continue;
		}
		rewrite(way);
		run();
		if (way == 6)
			_exit(0);
	}
	after();
}
