// Making a temporary file beside its target, and moving it there.
#include "base/temp_file.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"

#define MAX_SIGNATURE_BYTES 128
#define MAX_KEPT_FILES 9

static bool has_content(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size;
}

/** Returns 1 if the file at the target must become NAME.old, or 0 if it may just be replaced. */
static int judge_target(struct temp_file *temp, struct ptsight_error *error)
{
	const struct output_kind *kind = temp->kind;
	if (!kind || !has_content(temp->target))
		return 0;
	bool is_earlier = kind->is_at(temp->target);
	if (is_earlier && !kind->keeps_earlier)
		return 0;
	if (!is_earlier && !kind->keeps_others)
		return fail(error, EEXIST,
			    "%s is there and is not a %s; remove it, or choose another name",
			    temp->name, kind->name);
	if (FILE_STARTS_WITH(temp->target, ELFMAG))
		return fail(error, EEXIST,
			    "%s is a program or a library, and not a %s; choose another name",
			    temp->name, kind->name);

	// Only an earlier output may lose its place to the next.
	for (unsigned number = 1; number <= MAX_KEPT_FILES; number++) {
		snprintf(temp->kept, sizeof(temp->kept), number > 1 ? "%s.old%u" : "%s.old",
			 temp->target, number);
		if (!has_content(temp->kept) || kind->is_at(temp->kept))
			return 1;
	}
	return fail(error, EEXIST,
		    "%s cannot be kept, as its names up to %s are taken; remove some", temp->name,
		    temp->kept);
}

/** Returns the standard stream that @temp names, if it is to be added to, or -1. */
static int shared_stream(const struct temp_file *temp, bool is_empty)
{
	// What the shell has opened for us is neither ours to judge nor to replace.
	if (is_empty && !(temp->kind && temp->kind->is_read_early))
		return -1;
	return is_same_file(temp->name, "/dev/stdout")	 ? STDOUT_FILENO
	       : is_same_file(temp->name, "/dev/stderr") ? STDERR_FILENO
							 : -1;
}

/** Makes the file at `path`, beside the target. Returns its descriptor, or -1 with errno set. */
static int create_beside_target(struct temp_file *temp)
{
	snprintf(temp->path, sizeof(temp->path), "%s.XXXXXX", temp->target);
	int fd = mkostemp(temp->path, O_CLOEXEC);
	if (fd < 0)
		*temp->path = '\0';
	return fd;
}

/** Returns the descriptor, or a negative error code. */
static int create(struct temp_file *temp, struct ptsight_error *error)
{
	const char *name = temp->name;
	if (strlen(name) >= sizeof(temp->target))
		return fail(error, ENAMETOOLONG, "the name of the output is too long");
	if (!realpath(name, temp->target))
		snprintf(temp->target, sizeof(temp->target), "%s", name);

	struct stat older;
	bool exists = stat(name, &older) == 0, is_file = exists && S_ISREG(older.st_mode);
	int fd = is_file ? shared_stream(temp, !older.st_size) : -1;
	if (fd >= 0) {
		fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	} else if (exists && !is_file) {
		fd = open(name, O_WRONLY | O_CLOEXEC);
	} else if (is_file && !older.st_size && temp->kind && temp->kind->is_read_early) {
		if ((fd = open(name, O_WRONLY | O_CLOEXEC)) >= 0)
			fchmod(fd, 0600);
	} else {
		TRY(judge_target(temp, error));
		fd = create_beside_target(temp);
	}
	return fd < 0 ? fail_errno(error, "cannot create %s", name) : fd;
}

static ssize_t write_bytes(void *context, const char *bytes, size_t size)
{
	struct temp_file *temp = context;
	if (!temp->write_error && !write_fully(temp->fd, bytes, size))
		temp->write_error = errno;
	return temp->write_error ? 0 : (ssize_t)size;
}

static int close_file(void *context)
{
	struct temp_file *temp = context;
	if (close(temp->fd) < 0 && !temp->write_error)
		temp->write_error = errno;
	return 0;
}

int temp_file_open(struct temp_file *temp, const char *name, const struct output_kind *kind,
		   struct ptsight_error *error)
{
	*temp = (struct temp_file){ .name = name, .kind = kind };
	temp->fd = create(temp, error);
	TRY(temp->fd);
	temp->file = fopencookie(
		temp, "w", (cookie_io_functions_t){ .write = write_bytes, .close = close_file });
	if (temp->file)
		return 0;
	close(temp->fd);
	return fail_no_memory(error);
}

int output_spare(const char *name, const char *input, struct ptsight_error *error)
{
	if (has_content(name) && is_same_file(name, input))
		return fail(error, EINVAL, "%s is an input; choose another name for the output",
			    name);
	return 0;
}

/** The target is judged again, since it may have become something else meanwhile. */
static int move_in(struct temp_file *temp, struct ptsight_error *error)
{
	int keeps = judge_target(temp, error);
	TRY(keeps);
	bool is_other = keeps && !temp->kind->is_at(temp->target);
	if (keeps && rename(temp->target, temp->kept) < 0)
		return fail_errno(error, "cannot keep %s as %s", temp->name, temp->kept);
	if (rename(temp->path, temp->target) < 0) {
		int status = fail_errno(error, "cannot create %s", temp->name);
		if (keeps)
			rename(temp->kept, temp->target);
		return status;
	}
	temp->has_kept_other = is_other;
	return 0;
}

int temp_file_show(struct temp_file *temp, struct ptsight_error *error)
{
	if ((errno = temp->write_error))
		return fail_errno(error, "cannot write %s", temp->name);
	if (*temp->path)
		TRY(move_in(temp, error));
	*temp->path = '\0';
	return 0;
}

int temp_file_restore(struct temp_file *temp, struct ptsight_error *error)
{
	struct stat own;
	const char *path = FORMATTED("/proc/self/fd/%d", temp->fd);
	if (fstat(temp->fd, &own) < 0 || !S_ISREG(own.st_mode))
		return 0;
	if (own.st_size && !temp->kind->is_at(path))
		return fail(
			error, EEXIST,
			"%s was written to by something else meanwhile, so the %s is lost; choose "
			"another name",
			temp->name, temp->kind->name);
	if (own.st_nlink)
		return 0;
	AUTO(fd) int old = open(path, O_RDONLY | O_CLOEXEC);
	AUTO(fd) int copy = create_beside_target(temp);
	for (ssize_t size = 1; size;)
		if (copy < 0 || (size = sendfile(copy, old, NULL, INT32_MAX)) < 0)
			return fail_errno(error, "%s was removed meanwhile, and cannot be put back",
					  temp->name);
	TRY(temp_file_show(temp, error));
	return 1;
}

int temp_file_publish(struct temp_file *temp, struct ptsight_error *error)
{
	fclose(TAKE(temp->file));
	return temp_file_show(temp, error);
}

void temp_file_warn_kept(const struct temp_file *temp, const struct warning_sink *warnings)
{
	if (temp->has_kept_other)
		send_warning(warnings, "%s was not a %s, and is kept as %s", temp->name,
			     temp->kind->name, temp->kept);
}

void auto_temp_file(struct temp_file *temp)
{
	if (temp->file)
		fclose(TAKE(temp->file));
	if (*temp->path)
		unlink(temp->path);
	*temp->path = '\0';
}

bool is_same_file(const char *one, const char *other)
{
	struct stat a, b;
	return one && other && stat(one, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev &&
	       a.st_ino == b.st_ino;
}

bool file_has_at(const char *path, uint64_t offset, const char *bytes, size_t size)
{
	char found[MAX_SIGNATURE_BYTES];
	AUTO(fd) int fd = has_content(path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	return fd >= 0 && size <= sizeof(found) &&
	       pread(fd, found, size, (off_t)offset) == (ssize_t)size &&
	       memcmp(found, bytes, size) == 0;
}
