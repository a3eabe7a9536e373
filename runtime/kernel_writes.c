// The outputs of system calls. Any argument of a call that is not listed may point at one.
#include "kernel_writes.h"

#include <linux/fcntl.h>
#include <linux/futex.h>
#include <linux/mman.h>
#include <linux/uio.h>

#include "switch.h"

// The low six bits are the arguments that point at outputs.
#define OUT(argument) (LISTED | 1u << (argument))
#define OUT_BOTH(one, other) (OUT(one) | 1u << (other))
#define LISTED 0x40
#define SIZED 0x80 // the next argument is its size in bytes
#define MAX_ELEMENT_BYTES 32
#define MAX_ELEMENTS (1u << 20)
#define MAX_PATH_BYTES 64 // of /proc/PID/task/TID/mem

static const uint8_t outputs[] = {
	[__NR_access] = LISTED,
	[__NR_close] = LISTED,
	[__NR_connect] = LISTED,
	[__NR_dup] = LISTED,
	[__NR_dup2] = LISTED,
	[__NR_dup3] = LISTED,
	[__NR_epoll_ctl] = LISTED,
	[__NR_exit] = LISTED,
	[__NR_exit_group] = LISTED,
	[__NR_fdatasync] = LISTED,
	[__NR_fsync] = LISTED,
	[__NR_getegid] = LISTED,
	[__NR_geteuid] = LISTED,
	[__NR_getgid] = LISTED,
	[__NR_getpid] = LISTED,
	[__NR_getppid] = LISTED,
	[__NR_gettid] = LISTED,
	[__NR_getuid] = LISTED,
	[__NR_kill] = LISTED,
	[__NR_lseek] = LISTED,
	[__NR_membarrier] = LISTED,
	[__NR_open] = LISTED,
	[__NR_openat] = LISTED,
	[__NR_sched_yield] = LISTED,
	[__NR_sendmsg] = LISTED,
	[__NR_sendto] = LISTED,
	[__NR_set_robust_list] = LISTED,
	[__NR_setsockopt] = LISTED,
	[__NR_shutdown] = LISTED,
	[__NR_socket] = LISTED,
	[__NR_tgkill] = LISTED,
	[__NR_unlink] = LISTED,
	[__NR_write] = LISTED,
	[__NR_writev] = LISTED,
	[__NR_rseq] = LISTED,
	[__NR_rt_sigreturn] = LISTED,
	[__NR_madvise] = OUT(0) | SIZED,
	[__NR_mprotect] = OUT(0) | SIZED,
	[__NR_munmap] = OUT(0) | SIZED,
	[__NR_pkey_mprotect] = OUT(0) | SIZED,
	[__NR_getrandom] = OUT(0) | SIZED,
	[__NR_getcwd] = OUT(0) | SIZED,
	[__NR_read] = OUT(1) | SIZED,
	[__NR_pread64] = OUT(1) | SIZED,
	[__NR_getdents64] = OUT(1) | SIZED,
	[__NR_readlink] = OUT(1) | SIZED,
	[__NR_poll] = OUT(0),
	[__NR_pipe2] = OUT(0),
	[__NR_sysinfo] = OUT(0),
	[__NR_times] = OUT(0),
	[__NR_clone3] = OUT(0),
	[__NR_clock_gettime] = OUT(1),
	[__NR_clock_getres] = OUT(1),
	[__NR_epoll_wait] = OUT(1),
	[__NR_epoll_pwait] = OUT(1),
	[__NR_epoll_pwait2] = OUT(1),
	[__NR_fstat] = OUT(1),
	[__NR_getrusage] = OUT(1),
	[__NR_lstat] = OUT(1),
	[__NR_nanosleep] = OUT(1),
	[__NR_sigaltstack] = OUT(1),
	[__NR_stat] = OUT(1),
	[__NR_fcntl] = OUT(2),
	[__NR_newfstatat] = OUT(2),
	[__NR_rt_sigaction] = OUT(2),
	[__NR_rt_sigprocmask] = OUT(2),
	[__NR_sched_getaffinity] = OUT(2),
	[__NR_clock_nanosleep] = OUT(3),
	[__NR_prlimit64] = OUT(3),
	[__NR_statx] = OUT(4),
	[__NR_ppoll] = OUT_BOTH(0, 2),
	[__NR_accept] = OUT_BOTH(1, 2),
	[__NR_accept4] = OUT_BOTH(1, 2),
	[__NR_wait4] = OUT_BOTH(1, 3),
	[__NR_clone] = OUT_BOTH(2, 3),
};

static bool touches(struct span span, uint64_t start, uint64_t size)
{
	return spans_overlap(span, (struct span){ start, start + MIN(size, UINT64_MAX - start) });
}

static bool vector_touches(struct span span, uint64_t vector, uint64_t count)
{
	struct iovec piece;
	for (uint64_t i = 0; i < MIN(count, UIO_MAXIOV) &&
			     copy_checked(&piece, (const struct iovec *)vector + i, sizeof(piece));
	     i++)
		if (touches(span, (uint64_t)piece.iov_base, piece.iov_len))
			return true;
	return false;
}

static bool messages_touch(struct span span, uint64_t headers, uint64_t count)
{
	struct message_header header;
	for (uint64_t i = 0; i < MIN(count, UIO_MAXIOV); i++, headers += sizeof(header)) {
		if (!copy_checked(&header, (const void *)headers,
				  offsetof(struct message_header, flags)))
			return false;
		if (touches(span, headers, sizeof(header)) ||
		    touches(span, header.name, header.name_size) ||
		    touches(span, header.control, header.control_size) ||
		    vector_touches(span, header.vector, header.count))
			return true;
	}
	return false;
}

/** An output is a struct, or an array whose length follows it. */
static bool arguments_touch(struct span span, const uint64_t arguments[6], unsigned kinds)
{
	for (unsigned i = 0; i < 6; i++) {
		uint64_t next = i < 5 ? arguments[i + 1] : 0;
		uint64_t size =
			kinds & SIZED
				? next
				: PAGE_BYTES + (next < MAX_ELEMENTS ? next * MAX_ELEMENT_BYTES : 0);
		if (kinds & 1u << i && touches(span, arguments[i], size))
			return true;
	}
	return false;
}

bool call_may_write(const struct call *call, struct span span)
{
	const uint64_t *a = call->arguments, number = (uint64_t)call->number;
	unsigned command = a[1] & (unsigned)FUTEX_CMD_MASK, device = a[1] >> 8 & 0xff;
	switch (number) {
	case __NR_mmap:
		return a[3] & MAP_FIXED && touches(span, a[0], ALIGN_UP(a[1], PAGE_BYTES));
	case __NR_mremap:
		return touches(span, a[0], a[1]) ||
		       (a[3] & MREMAP_FIXED && touches(span, a[4], a[2]));
	case __NR_futex:
		return touches(span, a[0], sizeof(uint32_t)) ||
		       (command >= FUTEX_WAKE_OP && command != FUTEX_WAIT_BITSET &&
			command != FUTEX_WAKE_BITSET && touches(span, a[4], sizeof(uint32_t)));
	case __NR_recvfrom:
		return touches(span, a[1], a[2]) || arguments_touch(span, a, OUT_BOTH(4, 5));
	case __NR_pwrite64: // to /proc/self/mem
		return touches(span, a[3], a[2]);
	case __NR_readv:
	case __NR_preadv:
	case __NR_preadv2:
	case __NR_vmsplice:
	case __NR_process_vm_readv:
	case __NR_process_madvise:
		return vector_touches(span, a[1], a[2]);
	case __NR_recvmsg:
		return messages_touch(span, a[1], 1);
	case __NR_recvmmsg:
		return messages_touch(span, a[1], a[2]) || arguments_touch(span, a, OUT(4));
	case __NR_ioctl: // only those of terminals and files are known to hold no pointers
		return device != 'T' || arguments_touch(span, a, OUT(2));
	case __NR_bpf:
	case __NR_shmat:
		return true;
	default:
		return arguments_touch(span, a,
				       number < ARRAY_SIZE(outputs) && outputs[number]
					       ? outputs[number]
					       : LISTED - 1);
	}
}

static bool opens_memory(const char *path, uint64_t flags)
{
	char text[MAX_PATH_BYTES + 1] = "/";
	size_t length = 1;
	if ((flags & O_ACCMODE) == O_RDONLY)
		return false;
	while (length < sizeof(text) && copy_checked(&text[length], path++, 1) && text[length])
		length++;
	return length >= 4 && memcmp(text + length - 4, "/mem", 4) == 0;
}

enum hidden_writer call_hidden_writer(const struct call *call)
{
	const uint64_t *a = call->arguments + (call->number != __NR_open);
	switch (call->number) {
	case __NR_io_submit:
	case __NR_io_uring_setup:
	case __NR_io_uring_enter:
	case __NR_userfaultfd:
		return WRITER_OF_OWN;
	case __NR_ptrace:
	case __NR_process_vm_writev:
		return WRITER_OF_OTHERS;
	case __NR_open:
	case __NR_openat:
	case __NR_openat2:
		return opens_memory((const char *)a[0],
				    call->number == __NR_openat2 ? O_RDWR : a[1])
			       ? WRITER_OF_OTHERS
			       : WRITER_NONE;
	default:
		return WRITER_NONE;
	}
}
