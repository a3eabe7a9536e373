// Making a draft beside its target, and moving it there.
#include "base/draft.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"

static int create(struct draft *draft)
{
	struct stat older;
	if (stat(draft->name, &older) == 0 && !S_ISREG(older.st_mode))
		return open(draft->name, O_WRONLY | O_CLOEXEC);
	if (strlen(draft->name) >= sizeof(draft->target)) {
		errno = ENAMETOOLONG;
		return -1;
	}
	if (!realpath(draft->name, draft->target))
		snprintf(draft->target, sizeof(draft->target), "%s", draft->name);
	snprintf(draft->path, sizeof(draft->path), "%s.XXXXXX", draft->target);
	int fd = mkostemp(draft->path, O_CLOEXEC);
	if (fd < 0)
		*draft->path = '\0';
	return fd;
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

int draft_open(struct draft *draft, const char *name, struct ptsight_error *error)
{
	*draft = (struct draft){ .name = name };
	if ((draft->fd = create(draft)) < 0)
		return fail_errno(error, "cannot create %s", name);
	draft->file = fopencookie(
		draft, "w", (cookie_io_functions_t){ .write = write_bytes, .close = close_file });
	if (draft->file)
		return 0;
	close(draft->fd);
	return fail_no_memory(error);
}

int draft_show(struct draft *draft, struct ptsight_error *error)
{
	if ((errno = draft->write_error))
		return fail_errno(error, "cannot write %s", draft->name);
	if (*draft->path && rename(draft->path, draft->target) < 0)
		return fail_errno(error, "cannot create %s", draft->name);
	*draft->path = '\0';
	return 0;
}

int draft_publish(struct draft *draft, struct ptsight_error *error)
{
	fclose(TAKE(draft->file));
	return draft_show(draft, error);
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
