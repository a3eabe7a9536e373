// Whole reads and writes on descriptors, and the small pieces of path handling.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/** Bytes of an open file that stand for a file of their own. */
struct file_part {
	int fd;
	uint64_t offset, size;
};

/** Reads @size bytes unless the input ends first. Returns how many, or -1 with errno set. */
ssize_t read_fully(int fd, void *buffer, size_t size);

/** Writes all of @size bytes, or returns false with errno set. */
bool write_fully(int fd, const void *bytes, size_t size);

/** Returns $TMPDIR, or else /tmp. */
const char *temporary_folder(void);

/** Opens a new file there that has no name, or returns -1 with errno set. */
int open_temporary(void);

/** Returns what follows the last slash. */
const char *path_basename(const char *path);
