// Files and tools for the making of a guest.
#include "record/vm/work.h"

#include <ctype.h>
#include <fcntl.h>
#include <ftw.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/temp_file.h"
#include "image/image.h"

#define MAX_OUTPUT_BYTES (64ul << 20)
#define OPEN_FOLDERS 16

bool is_plain_path(const char *path)
{
	while (isascii(*path) && (isalnum(*path) || (*path && strchr("/._-", *path))))
		path++;
	return !*path;
}

int work_open(struct work *work, struct ptsight_error *error)
{
	const char *parent = temporary_folder();
	if (*parent != '/' || !is_plain_path(parent) || strlen(parent) > MAX_WORK_BYTES / 2)
		parent = "/tmp";
	snprintf(work->folder, sizeof(work->folder), "%s/ptsight-XXXXXX", parent);
	if (mkdtemp(work->folder))
		return 0;
	*work->folder = '\0';
	error_set_errno(error, "cannot create a folder in %s", parent);
	return add_remedy(error, "set TMPDIR to another");
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status, (void)kind, (void)place;
	remove(path);
	return 0;
}

void auto_work(struct work *work)
{
	if (*work->folder)
		nftw(work->folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}

int work_run(const struct work *work, char *const *argv, struct text_file *output,
	     struct ptsight_error *error)
{
	const char *path = WORK_PATH(work, "output");
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
	posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, path,
					 O_WRONLY | O_CREAT | O_TRUNC, 0600);
	posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
	pid_t pid;
	int status;
	int reason = posix_spawnp(&pid, argv[0], &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (reason)
		return fail(error, reason, "cannot run %s: %s", argv[0], strerror(reason));
	if (waitpid(pid, &status, 0) < 0)
		return fail_errno(error, "cannot wait for %s", argv[0]);
	TRY(text_file_read(output, path, MAX_OUTPUT_BYTES, error));
	return status;
}

int save_file(const char *path, const void *bytes, size_t size, struct ptsight_error *error)
{
	AUTO(temp_file) struct temp_file temp = { 0 };
	TRY(temp_file_open(&temp, path, NULL, error));
	fwrite(bytes, 1, size, temp.file);
	return temp_file_publish(&temp, error);
}

int copy_file(const char *from, const char *to, struct ptsight_error *error)
{
	AUTO(image) struct image *image = NULL;
	TRY(image_open(from, &image, error));
	return save_file(to, image->bytes, image->size, error);
}
