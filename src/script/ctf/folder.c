// Replacing a CTF export only with a whole one.
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"
#include "script/ctf/ctf.h"

#define MAX_SIGNATURE_BYTES 128

static const char *const names[CTF_FILES] = { "metadata", "events" };

static bool is_own_file(int folder, const char *name)
{
	if (strcmp(name, names[1]) == 0)
		return faccessat(folder, names[0], F_OK, 0) == 0;
	if (strcmp(name, names[0]) != 0)
		return false;
	char start[MAX_SIGNATURE_BYTES] = "";
	AUTO(fd) int fd = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	return fd >= 0 && read_fully(fd, start, sizeof(start) - 1) > 0 &&
	       starts_with(start, CTF_SIGNATURE);
}

/** Only an empty folder or an earlier export may be replaced. */
static int check_destination(const char *path, struct ptsight_error *error)
{
	AUTO(dir) DIR *folder = opendir(path);
	if (!folder && errno == ENOTDIR)
		return fail(error, ENOTDIR,
			    "a ctf export is a folder, and %s is not; name another with -o", path);
	if (!folder)
		return errno == ENOENT ? 0 : fail_errno(error, "cannot look in %s", path);
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
		    !is_own_file(dirfd(folder), entry->d_name))
			return fail(error, EEXIST,
				    "%s holds %s, which is not from an earlier export; name a new "
				    "folder with -o",
				    path, entry->d_name);
	return 0;
}

static void remove_export(const char *path)
{
	AUTO(fd) int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	for (size_t i = 0; folder >= 0 && i < CTF_FILES; i++)
		unlinkat(folder, names[i], 0);
	rmdir(path);
}

static int write_files(struct ctf_job *job, const char *folder, const char *shown_path,
		       struct ptsight_error *error)
{
	FILE *files[CTF_FILES] = { 0 };
	int status = 0;
	for (size_t i = 0; !status && i < CTF_FILES; i++)
		if (!(files[i] = fopen(FORMATTED("%s/%s", folder, names[i]), "wxe")))
			status = fail_errno(error, "cannot write %s", shown_path);
	if (!status)
		status = ctf_write(job, files[0], files[1], error);
	for (size_t i = 0; i < CTF_FILES && files[i]; i++) {
		bool has_failed = ferror(files[i]);
		if ((fclose(files[i]) != 0 || has_failed) && !status)
			status = fail_errno(error, "cannot write %s", shown_path);
	}
	return !status && *job->is_cancelled ? fail(error, EINTR, "the export was interrupted")
					     : status;
}

/** Afterwards @staged is gone, or is what was at @path. */
static int move_in(const char *staged, const char *path, struct ptsight_error *error)
{
	if (rename(staged, path) == 0 ||
	    ((errno == ENOTEMPTY || errno == EEXIST) &&
	     renameat2(AT_FDCWD, staged, AT_FDCWD, path, RENAME_EXCHANGE) == 0))
		return 0;
	if (errno == EINVAL) { // the file system cannot exchange
		remove_export(path);
		if (rename(staged, path) == 0)
			return 0;
	}
	return fail_errno(error, "cannot move the export to %s", path);
}

int ctf_export(struct ctf_job *job, const char *path, struct ptsight_error *error)
{
	TRY(check_destination(path, error));
	char target[PATH_MAX], staged[PATH_MAX + sizeof(".XXXXXX")];
	if (!realpath(path, target))
		snprintf(target, sizeof(target), "%s", path);
	for (size_t length = strlen(target); length > 1 && target[length - 1] == '/';)
		target[--length] = '\0';

	// Like the trace itself, the folder is for its owner alone.
	snprintf(staged, sizeof(staged), "%s.XXXXXX", target);
	if (!mkdtemp(staged))
		return fail_errno(error, "cannot make the folder %s", path);
	int status = write_files(job, staged, path, error);
	if (!status)
		status = move_in(staged, target, error);
	remove_export(staged);
	return status;
}
