// Every way in which the hardware back ends reach the kernel's perf interface and its description
// of the machine. Each call behaves as the system call behind it does, errno included.
#pragma once

#include <linux/perf_event.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

/** Opens a file of /sys or /proc for reading. */
FILE *kernel_open_file(const char *path);

int kernel_open_event(const struct perf_event_attr *attr, pid_t tid, int cpu);
void kernel_close_event(int fd);
int kernel_control(int fd, unsigned long request, uintptr_t argument);

/** Maps part of an event, shared, or returns NULL. */
void *kernel_map(int fd, size_t size, size_t offset, bool writable);
void kernel_unmap(void *start, size_t size);

int kernel_poll(struct pollfd *fds, size_t count, unsigned timeout_ms);

/** Reads the counter that TSC packets and the kernel's timestamps come from. */
uint64_t kernel_tsc(void);
