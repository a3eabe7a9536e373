// Waiting until another thread of the process sleeps in a system call, however long that takes.
#pragma once

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

/**
 * *@tid is 0 until the thread has set it. The recorder's runtime sleeps on futexes too, so unless
 * @object is NULL, the call's first argument must point into its @size bytes.
 */
static void await_syscall(const volatile pid_t *tid, long number, const void *object, size_t size)
{
	for (;; usleep(1000)) {
		char path[64], text[64] = "", *end;
		if (!*tid)
			continue;
		snprintf(path, sizeof(path), "/proc/self/task/%d/syscall", *tid);
		int fd = open(path, O_RDONLY);
		if (fd < 0 || read(fd, text, sizeof(text) - 1) < 0)
			abort();
		close(fd);
		if (strtol(text, &end, 10) == number && end != text &&
		    (!object || strtoul(end, NULL, 16) - (uintptr_t)object < size))
			return;
	}
}
