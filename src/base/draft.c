// Making a draft beside its target, and moving it there.
#include "base/draft.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"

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

int draft_open(struct draft *draft, const char *name, struct ptsight_error *error)
{
	*draft = (struct draft){ .name = name };
	int fd = create(draft);
	if (fd < 0)
		return fail_errno(error, "cannot create %s", name);
	if ((draft->file = fdopen(fd, "w")))
		return 0;
	close(fd);
	return fail_no_memory(error);
}

int draft_publish(struct draft *draft, struct ptsight_error *error)
{
	bool has_failed = ferror(draft->file);
	if (fclose(TAKE(draft->file)) != 0 || has_failed)
		return fail_errno(error, "cannot write %s", draft->name);
	if (*draft->path && rename(draft->path, draft->target) < 0)
		return fail_errno(error, "cannot create %s", draft->name);
	*draft->path = '\0';
	return 0;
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
