// The file behind another process's mapping. Its path may be gone, or mean another file here.
#pragma once

#include <sys/stat.h>

#include "record/proc.h"

struct mapped_file {
	char path[PATH_MAX];	    // as the process knew it
	char source[PATH_MAX + 32]; // by which the recorder can open it, for now
	struct stat status;
};

/** Finds the file of a mapping of @tid; false if there is none, or it is out of reach. */
bool mapped_file_find(pid_t tid, const struct proc_maps *maps, struct mapped_file *file);

/** Likewise by the descriptor @fd of @tid, or else by @path, which may be empty. */
bool mapped_file_of_fd(pid_t tid, int fd, uint64_t inode, const char *path,
		       struct mapped_file *file);

/**
 * Tells whether the anonymous @copy, in a process with this @memory, has replaced a part of the
 * code of the file that is mapped at @vaddr from @file_offset. Stores where that part is in the
 * file.
 */
bool mapped_file_has_copy(const struct mapped_file *file, uint64_t vaddr, uint64_t file_offset,
			  int memory, const struct proc_maps *copy, uint64_t *copy_offset);
