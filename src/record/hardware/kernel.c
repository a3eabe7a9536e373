// The system calls. Nothing else belongs here, since the tests link a double in this file's place.
#include "record/hardware/kernel.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

FILE *kernel_open_file(const char *path)
{
	return fopen(path, "re");
}

int kernel_open_event(const struct perf_event_attr *attr, pid_t tid, int cpu)
{
	struct perf_event_attr copy = *attr; // the kernel writes to one that it finds too long
	return (int)syscall(SYS_perf_event_open, &copy, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

void kernel_close_event(int fd)
{
	close(fd);
}

int kernel_control(int fd, unsigned long request, uintptr_t argument)
{
	return ioctl(fd, request, argument);
}

void *kernel_map(int fd, size_t size, size_t offset, bool writable)
{
	void *start = mmap(NULL, size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, fd,
			   (off_t)offset);
	return start == MAP_FAILED ? NULL : start;
}

void kernel_unmap(void *start, size_t size)
{
	munmap(start, size);
}

int kernel_poll(struct pollfd *fds, size_t count, unsigned timeout_ms)
{
	return poll(fds, count, (int)timeout_ms);
}

uint64_t kernel_tsc(void)
{
	return __builtin_ia32_rdtsc();
}
