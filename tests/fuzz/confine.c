// Input names files, and none of those may be outside the scratch folder, not even to be read: to
// open a device can have effects. The linker sends the product's calls here.
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/io.h"
#include "fuzz.h"

WRAPPED(open);
WRAPPED(fopen);
WRAPPED(readlink);
WRAPPED(access);
WRAPPED(stat);
WRAPPED(rename);
WRAPPED(unlink);
WRAPPED(glob);
WRAPPED(mkostemp);

bool is_confined;

/** Of a path that may lead out, only the last name counts. */
static const char *confine(const char *path)
{
	if (!is_confined || (*path != '/' && !strstr(path, "..")))
		return path;
	const char *name = path_basename(path);
	return strcmp(name, "..") == 0 ? "." : name;
}

int __wrap_open(const char *path, int flags, ...)
{
	va_list arguments;
	va_start(arguments, flags);
	bool creates = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
	mode_t mode = creates ? va_arg(arguments, mode_t) : 0;
	va_end(arguments);
	return __real_open(confine(path), flags, mode);
}

FILE *__wrap_fopen(const char *path, const char *mode)
{
	return __real_fopen(confine(path), mode);
}

ssize_t __wrap_readlink(const char *path, char *target, size_t size)
{
	return __real_readlink(confine(path), target, size);
}

int __wrap_access(const char *path, int mode)
{
	return __real_access(confine(path), mode);
}

int __wrap_stat(const char *path, struct stat *status)
{
	return __real_stat(confine(path), status);
}

int __wrap_rename(const char *from, const char *to)
{
	return __real_rename(confine(from), confine(to));
}

int __wrap_unlink(const char *path)
{
	return __real_unlink(confine(path));
}

int __wrap_mkostemp(char *pattern, int flags)
{
	return __real_mkostemp((char *)confine(pattern), flags);
}

/** A pattern could spell ".." in many ways, so it may not name a folder at all. */
int __wrap_glob(const char *pattern, int flags, int (*failed)(const char *, int), glob_t *matches)
{
	return __real_glob(is_confined ? path_basename(pattern) : pattern, flags, failed, matches);
}
