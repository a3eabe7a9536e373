// An output file. It is written under another name, for its owner alone, and takes its own only
// once it is good. Every file that a user names for ptsight to write is made here, and none that
// was there is ever lost but an earlier output of the same kind.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "base/error.h"
#include "base/warning_sink.h"

/** A kind of output, and what becomes of a file with content that has its name already. */
struct output_kind {
	const char *name; // for messages, such as "pack"
	bool (*is_at)(const char *path);
	bool keeps_earlier; // one of this kind becomes NAME.old, rather than being replaced
	bool keeps_others;  // so does any other file but a program, rather than being refused
	bool is_read_early; // it is of use before it is whole, so an empty file is written in place
};

/** All zeros is closed. An open one must not be moved. */
struct temp_file {
	FILE *file; // has no descriptor of its own
	int fd;
	int write_error; // the errno of the first write that failed, which stdio would forget
	char path[PATH_MAX + sizeof(".XXXXXX")]; // of `file`; empty if that is written in place
	char target[PATH_MAX];			 // where any symbolic links lead
	char kept[PATH_MAX +
		  sizeof(".old9")]; // what the file that was there is to become, or empty
	const char *name;	    // as the user gave it
	const struct output_kind *kind;
	bool has_kept_other; // what was there was no such output, and is now NAME.old
};

/**
 * Starts the output @name, unless what is there must not be replaced. A device, a pipe and this
 * process's standard output are written as they are. Without a @kind, any file is replaced.
 */
int temp_file_open(struct temp_file *temp, const char *name, const struct output_kind *kind,
		   struct ptsight_error *error);

/** Fails if the output @name would take the place of the file @input, which may be NULL. */
int output_spare(const char *name, const char *input, struct ptsight_error *error);

/** Fails if anything could not be written, and otherwise puts it in place. */
int temp_file_publish(struct temp_file *temp, struct ptsight_error *error);

/** Likewise, but leaves the file open, for an output that is read as it grows. Flush it first. */
int temp_file_show(struct temp_file *temp, struct ptsight_error *error);

/**
 * Checks on an output that has been shown, which a traced program may have cleaned away. Returns 1
 * if it had to be put back, and fails if it has been overwritten.
 */
int temp_file_restore(struct temp_file *temp, struct ptsight_error *error);

/** Says so if a file that was no such output has had to make way. */
void temp_file_warn_kept(const struct temp_file *temp, const struct warning_sink *warnings);

/** Removes what has not been published. */
void auto_temp_file(struct temp_file *temp);

/** Tells whether both paths lead to one file. Either may be NULL. */
bool is_same_file(const char *one, const char *other);

/** Tells whether @path is a regular file that has @size @bytes, at most 128, at @offset. */
bool file_has_at(const char *path, uint64_t offset, const char *bytes, size_t size);

#define FILE_STARTS_WITH(path, literal) file_has_at(path, 0, literal, sizeof(literal) - 1)
