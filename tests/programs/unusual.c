// usage: unusual ODDITY [COMPANY]
// Calls before(), does something that a translator finds hard, and calls after(). With "threads",
// others spin and sleep meanwhile; "secret" also keeps ptrace away.
#define _GNU_SOURCE
#include "case.h"
#include <asm/prctl.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define ALL_ACCESS (PROT_READ | PROT_WRITE | PROT_EXEC)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define RUN(code) \
	__asm__ volatile(code : "+a"(result) : : "rcx", "r8", "r9", "r10", "r11", "cc", "memory")

static sigjmp_buf recovery;
static volatile int traps, is_over;
static int pipe_ends[2];

REAL void before(void)
{
	sink++;
}
REAL void after(void)
{
	sink++;
}

int patched(void);
__asm__(".text; .type patched, @function; patched: mov $1, %eax; ret; .fill 16, 1, 0xcc;"
	".size patched, . - patched");

static void on_signal(int number, siginfo_t *info, void *context)
{
	(void)context;
	if (number == SIGTRAP)
		traps++;
	else
		siglongjmp(recovery, 1000 * number + info->si_code);
}

static long repeat(void *code)
{
	long sum = 0;
	for (int i = 0; i < 5000; i++)
		sum += ((int (*)(void))code)();
	return sum;
}

static void *generate(void)
{
	return memcpy(mmap(NULL, 4096, ALL_ACCESS, ANONYMOUS, -1, 0), "\xb8\7\0\0\0\xc3", 6);
}

/** The filter gives @verdict to the call @number; or with @is_allowed to all but a few. */
static long confine(int number, unsigned verdict, int is_allowed)
{
	const int calls[] = { number, SYS_write, SYS_exit_group, SYS_read, SYS_futex, SYS_exit };
	struct sock_filter code[16] = { BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0) };
	unsigned short length = 1, count = is_allowed ? 6 : 1;
	for (unsigned i = 0; i < count; i++)
		code[length++] =
			(struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ, calls[i], count - i, 0);
	code[length++] =
		(struct sock_filter)BPF_STMT(BPF_RET, is_allowed ? verdict : SECCOMP_RET_ALLOW);
	code[length++] =
		(struct sock_filter)BPF_STMT(BPF_RET, is_allowed ? SECCOMP_RET_ALLOW : verdict);
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	return syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0,
		       &(struct sock_fprog){ length, code });
}

static long run_instruction(const char *name)
{
	long result = 20;
	if (strcmp(name, "int80") == 0) {
		RUN("int $0x80");
		return result == getpid();
	}
	if (strcmp(name, "int80-signal") == 0)
		RUN("push %%rbx; mov $48, %%eax; mov $10, %%ebx; mov $1, %%ecx; int $0x80; pop "
		    "%%rbx");
	else if (strcmp(name, "xbegin") == 0)
		RUN("xbegin 1f; xend; 1: xor %%eax, %%eax");
	else if (strcmp(name, "iretq") == 0)
		RUN("mov %%rsp, %%rcx; push $0x2b; push %%rcx; stc; pushf; clc; push $0x33;"
		    "lea 1f(%%rip), %%rcx; push %%rcx; iretq; ud2; 1: setc %%al");
	else if (strcmp(name, "lretq") == 0)
		RUN("push $0x33; lea 1f(%%rip), %%rcx; push %%rcx; lretq; ud2; 1: inc %%eax");
	else if (strcmp(name, "32-bit") == 0) // a far return to nowhere, in the other mode
		RUN("push $0x23; push $0; lretq");
	else if (strcmp(name, "trap-flag") == 0)
		RUN("pushf; orl $256, (%%rsp); popf; nop; nop; pushf; andl $~256, (%%rsp); popf");
	else if (strcmp(name, "popf") == 0)
		RUN("pushf; orl $1, (%%rsp); popf; setc %%al");
	else if (strcmp(name, "alignment") == 0)
		RUN("pushf; orl $0x40000, (%%rsp); popf; call 1f; jmp 2f; 1: call *3f(%%rip); call "
		    "*3f(%%rip); ret;"
		    "4: ret; .pushsection .data; .balign 8; 3: .quad 4b; .popsection;"
		    "2: pushf; andl $~0x40000, (%%rsp); popf");
	else if (strcmp(name, "gs-selector") == 0)
		RUN("mov %%ss, %%ecx; mov %%ecx, %%gs; mov %%gs, %%eax");
	else if (strcmp(name, "rex2") == 0) // mov %eax, %r16d; inc %r16d; mov %r16d, %eax
		RUN(".byte 0xd5, 0x10, 0x89, 0xc0, 0xd5, 0x10, 0xff, 0xc0, 0xd5, 0x40, 0x89, 0xc0");
	else if (strcmp(name, "promoted") == 0) // add $1000, %eax, %eax
		RUN(".byte 0x62, 0xf4, 0x7c, 0x18, 0x81, 0xc0; .long 1000");
	return result + traps;
}

static long claim_foreign_addresses(void)
{
	// Nearly all of these are free, unless a recorder has put its own memory there.
	char *start = mmap(NULL, 4096, PROT_NONE, ANONYMOUS, -1, 0), line[256];
	for (FILE *maps = fopen("/proc/self/maps", "r"); fgets(line, sizeof(line), maps);)
		if (strstr(line, " rwxp ") && strtol(line, NULL, 16) > 0)
			start = (char *)strtol(line, NULL, 16);
	return mmap(start, 4096, PROT_READ, ANONYMOUS | MAP_FIXED, -1, 0) == start && !*start;
}

static long use_keys(const char *name)
{
	void *code = generate();
	if (strcmp(name, "execute-only") == 0) {
		mprotect(code, 4096, PROT_EXEC);
		return repeat(code) + *(volatile char *)code;
	}
	int key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
	pkey_mprotect(code, 4096, ALL_ACCESS, key);
	long sum = repeat(code);
	if (key < 0)
		return sum;
	pkey_set(key, 0);
	((char *)code)[1] = 9;
	pkey_set(key, PKEY_DISABLE_ACCESS);
	return sum + repeat(code) + pkey_get(key);
}

static long patch(int way)
{
	static const char code[] = "\x90\xb8\2\0\0\0\xc3";
	int first = patched(), fd = open("/proc/self/mem", O_RDWR);
	if (way)
		sink += lseek(fd, (off_t)patched, SEEK_SET) + write(fd, code, sizeof(code));
	else
		sink += pwrite(fd, code, sizeof(code), (off_t)patched);
	return 10 * first + patched();
}

static long in_vfork(void)
{
	int status;
	// NOLINTNEXTLINE(clang-analyzer-security.insecureAPI.vfork): it is what is tested
	if (!vfork())
		_exit((int)run_instruction("trap-flag")); // NOLINT(clang-analyzer-unix.Vfork)
	wait(&status);
	return status;
}

static long do_oddity(const char *name)
{
#define ON(word, result)             \
	if (strcmp(name, word) == 0) \
	return result
	ON("vsyscall", ((long (*)(long *))0xffffffffff600400)(NULL) > 0);
	ON("no-vdso", munmap((void *)getauxval(AT_SYSINFO_EHDR), 8192) + syscall(SYS_sched_yield));
	ON("no-tsc",
	   prctl(PR_SET_TSC, PR_TSC_SIGSEGV) + usleep(2000) + (long)__builtin_ia32_rdtsc());
	ON("claim", claim_foreign_addresses());
	ON("execute-only", use_keys(name));
	ON("keyed-code", use_keys(name));
	ON("pwrite-mem", patch(0));
	ON("write-mem", patch(1));
	ON("vfork", in_vfork());
	ON("allow-list", confine(SYS_brk, SECCOMP_RET_KILL_PROCESS, 1) + repeat(patched));
	ON("deny-list", confine(SYS_getrusage, SECCOMP_RET_KILL_PROCESS, 0) + usleep(2000));
	// The runtime answers this call itself, unless the filter minds.
	ON("deny-emulated", confine(SYS_getrlimit, SECCOMP_RET_ERRNO | EDOM, 0) +
				    syscall(SYS_getrlimit, 9, (long[2]){ 0 }) * errno);
	ON("deny-and-exec", confine(SYS_getrusage, SECCOMP_RET_KILL_PROCESS, 0) +
				    execl("/proc/self/exe", "unusual", "popf", NULL));
	return run_instruction(name);
}

static void *spin(void *unused)
{
	while (!is_over)
		sink += patched();
	return unused;
}

static void *sleep_in_read(void *unused)
{
	(void)unused;
	char byte;
	return (void *)read(pipe_ends[0], &byte, 1);
}

int main(int argc, char **argv)
{
	const int caught[] = { SIGILL, SIGSEGV, SIGBUS, SIGTRAP };
	for (int i = 0; i < 4; i++)
		sigaction(caught[i],
			  &(struct sigaction){ .sa_sigaction = on_signal, .sa_flags = SA_SIGINFO },
			  NULL);
	pthread_t threads[2];
	if (argc > 2 && (pipe(pipe_ends) || pthread_create(threads, NULL, spin, NULL) ||
			 pthread_create(threads + 1, NULL, sleep_in_read, NULL)))
		return 1;
	if (argc > 2 && strcmp(argv[2], "secret") == 0 && (!geteuid() && setuid(65534)))
		return 1;
	prctl(PR_SET_DUMPABLE, argc < 3 || strcmp(argv[2], "secret") != 0);

	before();
	long result = sigsetjmp(recovery, 1);
	result = result ? result : do_oddity(argv[1]);
	after();

	void *read_bytes = NULL;
	is_over = 1;
	if (argc > 2 && write(pipe_ends[1], "", 1) > 0)
		pthread_join(threads[1], &read_bytes);
	char text[64];
	_exit(write(1, text,
		    (size_t)snprintf(text, sizeof(text), "%ld %ld\n", result, (long)read_bytes)) <
	      0);
}
