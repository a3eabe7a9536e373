// Replacing an export that is a folder only with a whole one.
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"
#include "render/export/export.h"

#define MAX_SIGNATURE_BYTES 128

static bool is_own_file(const struct exporter *exporter, int folder, const char *name)
{
	for (size_t i = 1; i < MAX_EXPORT_FILES; i++)
		if (strcmp(name, exporter->files[i]) == 0)
			return faccessat(folder, exporter->files[0], F_OK, 0) == 0;
	if (strcmp(name, exporter->files[0]) != 0)
		return false;
	char start[MAX_SIGNATURE_BYTES] = "";
	AUTO(fd) int fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return fd >= 0 && read_fully(fd, start, sizeof(start) - 1) > 0 &&
	       starts_with(start, exporter->signature);
}

/** Only an empty folder or an earlier export may be replaced. */
static int check_destination(const struct exporter *exporter, const char *path,
			     struct ptsight_error *error)
{
	DIR *folder = opendir(path);
	if (!folder && errno == ENOTDIR)
		return fail(error, ENOTDIR,
			    "a %s export is a folder, and %s is not; name another with -o",
			    exporter->name, path);
	if (!folder)
		return errno == ENOENT ? 0 : fail_errno(error, "cannot look in %s", path);
	int status = 0;
	for (const struct dirent *entry; !status && (entry = readdir(folder));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
		    !is_own_file(exporter, dirfd(folder), entry->d_name))
			status =
				fail(error, EEXIST,
				     "%s holds %s, which is not from an earlier export; name a new "
				     "folder with -o",
				     path, entry->d_name);
	closedir(folder);
	return status;
}

static void remove_export(const struct exporter *exporter, const char *path)
{
	AUTO(fd) int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	for (size_t i = 0; folder >= 0 && i < MAX_EXPORT_FILES; i++)
		unlinkat(folder, exporter->files[i], 0);
	rmdir(path);
}

static FILE *create_file(const char *folder, const char *name)
{
	char path[PATH_MAX + NAME_MAX];
	snprintf(path, sizeof(path), "%s/%s", folder, name);
	return fopen(path, "wxe");
}

static int write_files(const struct exporter *exporter, struct export_job *job, const char *folder,
		       const char *shown_path, struct ptsight_error *error)
{
	FILE *files[MAX_EXPORT_FILES] = { 0 };
	int status = 0;
	for (size_t i = 0; !status && i < MAX_EXPORT_FILES; i++)
		if (!(files[i] = create_file(folder, exporter->files[i])))
			status = fail_errno(error, "cannot write %s", shown_path);
	if (!status)
		status = exporter->write(job, files, error);
	for (size_t i = 0; i < MAX_EXPORT_FILES && files[i]; i++) {
		bool has_failed = ferror(files[i]);
		if ((fclose(files[i]) != 0 || has_failed) && !status)
			status = fail_errno(error, "cannot write %s", shown_path);
	}
	return !status && *job->is_cancelled ? fail(error, EINTR, "the export was interrupted")
					     : status;
}

/** Afterwards @staged is gone, or is what was at @path. */
static int move_in(const struct exporter *exporter, const char *staged, const char *path,
		   struct ptsight_error *error)
{
	if (rename(staged, path) == 0 ||
	    ((errno == ENOTEMPTY || errno == EEXIST) &&
	     renameat2(AT_FDCWD, staged, AT_FDCWD, path, RENAME_EXCHANGE) == 0))
		return 0;
	if (errno == EINVAL) { // the file system cannot exchange
		remove_export(exporter, path);
		if (rename(staged, path) == 0)
			return 0;
	}
	return fail_errno(error, "cannot move the export to %s", path);
}

int export_write_folder(const struct exporter *exporter, struct export_job *job, const char *path,
			struct ptsight_error *error)
{
	TRY(check_destination(exporter, path, error));
	char target[PATH_MAX], staged[PATH_MAX + sizeof(".XXXXXX")];
	if (!realpath(path, target))
		snprintf(target, sizeof(target), "%s", path);
	for (size_t length = strlen(target); length > 1 && target[length - 1] == '/';)
		target[--length] = '\0';

	// Like the trace itself, the folder is for its owner alone.
	snprintf(staged, sizeof(staged), "%s.XXXXXX", target);
	if (!mkdtemp(staged))
		return fail_errno(error, "cannot make the folder %s", path);
	int status = write_files(exporter, job, staged, path, error);
	if (!status)
		status = move_in(exporter, staged, target, error);
	remove_export(exporter, staged);
	return status;
}
