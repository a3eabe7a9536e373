// Making a draft beside its target, and moving it there.
#include "base/temp_file.h"

#include <elf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"

#define MAX_SIGNATURE_BYTES 128
#define MAX_KEPT_FILES 9

static bool has_content(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size;
}

/** Returns 1 if the file at the target must become NAME.old, or 0 if it may just be replaced. */
static int judge_target(struct draft *draft, struct ptsight_error *error)
{
	const struct output_kind *kind = draft->kind;
	if (!kind || !has_content(draft->target))
		return 0;
	bool is_earlier = kind->is_at(draft->target);
	if (is_earlier && !kind->keeps_earlier)
		return 0;
	if (!is_earlier && !kind->keeps_others)
		return fail(error, EEXIST,
			    "%s is there and is not a %s; remove it, or choose another name",
			    draft->name, kind->name);
	if (FILE_STARTS_WITH(draft->target, ELFMAG))
		return fail(error, EEXIST,
			    "%s is a program or a library, and not a %s; choose another name",
			    draft->name, kind->name);

	// Only an earlier output may lose its place to the next.
	for (unsigned number = 1; number <= MAX_KEPT_FILES; number++) {
		snprintf(draft->kept, sizeof(draft->kept), number > 1 ? "%s.old%u" : "%s.old",
			 draft->target, number);
		if (!has_content(draft->kept) || kind->is_at(draft->kept))
			return 1;
	}
	return fail(error, EEXIST,
		    "%s cannot be kept, as its names up to %s are taken; remove some", draft->name,
		    draft->kept);
}

/** Returns the standard stream that @draft names, if it is to be added to, or -1. */
static int shared_stream(const struct draft *draft, bool is_empty)
{
	// What the shell has opened for us is neither ours to judge nor to replace.
	if (is_empty && !(draft->kind && draft->kind->is_read_early))
		return -1;
	return is_same_file(draft->name, "/dev/stdout")	  ? STDOUT_FILENO
	       : is_same_file(draft->name, "/dev/stderr") ? STDERR_FILENO
							  : -1;
}

/** Returns the descriptor, or a negative error code. */
static int create(struct draft *draft, struct ptsight_error *error)
{
	const char *name = draft->name;
	if (strlen(name) >= sizeof(draft->target))
		return fail(error, ENAMETOOLONG, "the name of the output is too long");
	if (!realpath(name, draft->target))
		snprintf(draft->target, sizeof(draft->target), "%s", name);

	struct stat older;
	bool exists = stat(name, &older) == 0, is_file = exists && S_ISREG(older.st_mode);
	int fd = is_file ? shared_stream(draft, !older.st_size) : -1;
	if (fd >= 0) {
		fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	} else if (exists && !is_file) {
		fd = open(name, O_WRONLY | O_CLOEXEC);
	} else if (is_file && !older.st_size && draft->kind && draft->kind->is_read_early) {
		if ((fd = open(name, O_WRONLY | O_CLOEXEC)) >= 0)
			fchmod(fd, 0600);
	} else {
		TRY(judge_target(draft, error));
		snprintf(draft->path, sizeof(draft->path), "%s.XXXXXX", draft->target);
		if ((fd = mkostemp(draft->path, O_CLOEXEC)) < 0)
			*draft->path = '\0';
	}
	return fd < 0 ? fail_errno(error, "cannot create %s", name) : fd;
}

static ssize_t write_bytes(void *context, const char *bytes, size_t size)
{
	struct draft *draft = context;
	if (!draft->write_error && !write_fully(draft->fd, bytes, size))
		draft->write_error = errno;
	return draft->write_error ? 0 : (ssize_t)size;
}

static int close_file(void *context)
{
	struct draft *draft = context;
	if (close(draft->fd) < 0 && !draft->write_error)
		draft->write_error = errno;
	return 0;
}

int draft_open(struct draft *draft, const char *name, const struct output_kind *kind,
	       struct ptsight_error *error)
{
	*draft = (struct draft){ .name = name, .kind = kind };
	draft->fd = create(draft, error);
	TRY(draft->fd);
	draft->file = fopencookie(
		draft, "w", (cookie_io_functions_t){ .write = write_bytes, .close = close_file });
	if (draft->file)
		return 0;
	close(draft->fd);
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
static int move_in(struct draft *draft, struct ptsight_error *error)
{
	int keeps = judge_target(draft, error);
	TRY(keeps);
	bool is_other = keeps && !draft->kind->is_at(draft->target);
	if (keeps && rename(draft->target, draft->kept) < 0)
		return fail_errno(error, "cannot keep %s as %s", draft->name, draft->kept);
	if (rename(draft->path, draft->target) < 0) {
		int status = fail_errno(error, "cannot create %s", draft->name);
		if (keeps)
			rename(draft->kept, draft->target);
		return status;
	}
	draft->has_kept_other = is_other;
	return 0;
}

int draft_show(struct draft *draft, struct ptsight_error *error)
{
	if ((errno = draft->write_error))
		return fail_errno(error, "cannot write %s", draft->name);
	if (*draft->path)
		TRY(move_in(draft, error));
	*draft->path = '\0';
	return 0;
}

int draft_restore(struct draft *draft, struct ptsight_error *error)
{
	struct stat own;
	char path[32];
	snprintf(path, sizeof(path), "/proc/self/fd/%d", draft->fd);
	if (fstat(draft->fd, &own) < 0 || !S_ISREG(own.st_mode))
		return 0;
	if (own.st_size && !draft->kind->is_at(path))
		return fail(
			error, EEXIST,
			"%s was written to by something else meanwhile, so the %s is lost; choose "
			"another name",
			draft->name, draft->kind->name);
	if (own.st_nlink)
		return 0;
	AUTO(fd) int old = open(path, O_RDONLY | O_CLOEXEC);
	snprintf(draft->path, sizeof(draft->path), "%s.XXXXXX", draft->target);
	AUTO(fd) int copy = mkostemp(draft->path, O_CLOEXEC);
	if (copy < 0)
		*draft->path = '\0';
	for (ssize_t size = 1; size;)
		if (copy < 0 || (size = sendfile(copy, old, NULL, INT32_MAX)) < 0)
			return fail_errno(error, "%s was removed meanwhile, and cannot be put back",
					  draft->name);
	TRY(draft_show(draft, error));
	return 1;
}

int draft_publish(struct draft *draft, struct ptsight_error *error)
{
	fclose(TAKE(draft->file));
	return draft_show(draft, error);
}

void draft_tell_kept(const struct draft *draft, const struct teller *teller)
{
	if (draft->has_kept_other)
		tell(teller, "%s was not a %s, and is kept as %s", draft->name, draft->kind->name,
		     draft->kept);
}

void auto_draft(struct draft *draft)
{
	if (draft->file)
		fclose(TAKE(draft->file));
	if (*draft->path)
		unlink(draft->path);
	*draft->path = '\0';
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
