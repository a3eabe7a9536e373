// fork and exec, with the reasons why a program cannot be run.
#include "record/launch.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/io.h"
#include "base/text.h"
#include "record/environment.h"
#include "record/proc.h"

#define INSTALLED_FOLDER "lib/ptsight/" // under the prefix, as in cmake/install.cmake

/** Waits for the word to go, and sends back the reason if exec fails. */
static _Noreturn void become_program(const struct recorder_options *options, int channel)
{
	char go;
	if (read_fully(channel, &go, 1) == 1) {
		if (options->prepare)
			options->prepare(options->context);
		environment_exec(options);
		int reason = errno;
		write_fully(channel, &reason, sizeof(reason));
	}
	_exit(127);
}

static int explain_exec(const char *program, int reason, struct ptsight_error *error)
{
	struct stat status;
	bool exists = strchr(program, '/') && stat(program, &status) == 0;
	if (reason == ENOENT && exists)
		return fail(
			error, ENOENT,
			"cannot run %s: its interpreter is not found; check its #! line, or its "
			"loader with readelf -l",
			program);
	if (reason == ENOENT || reason == ENOTDIR)
		return fail(error, ENOENT, "cannot run %s: not found; %s", program,
			    strchr(program, '/')
				    ? "check the path"
				    : "check the name and PATH, or give a path such as ./prog");
	if (exists && S_ISDIR(status.st_mode))
		return fail(error, EACCES, "cannot run %s: it is a folder; name a program",
			    program);
	if (reason == EACCES)
		return fail(error, EACCES,
			    "cannot run %s: permission denied; make it executable with chmod +x",
			    program);
	return fail(error, ENOEXEC, "cannot run %s: %s", program, strerror(reason));
}

int child_search_path(const char *program, char path[PATH_MAX], struct ptsight_error *error)
{
	const char *folder = strchr(program, '/') ? "" : getenv("PATH") ?: "/bin:/usr/bin";
	for (int reason = ENOENT;; folder++) {
		struct stat status;
		int length = (int)strcspn(folder, ":");
		snprintf(path, PATH_MAX, "%.*s%s%s", length, folder, length ? "/" : "", program);
		bool exists = stat(path, &status) == 0;
		reason = exists || errno == EACCES ? EACCES : reason;
		if (exists && S_ISREG(status.st_mode) && !eaccess(path, X_OK))
			return 0;
		folder += length;
		if (!*folder)
			return explain_exec(program, reason, error);
	}
}

int child_find_program(const char *program, char path[PATH_MAX], struct ptsight_error *error)
{
	char found[PATH_MAX];
	TRY(child_search_path(program, found, error));
	return realpath(found, path) ? 0 : explain_exec(program, errno, error);
}

/** Stores the folder, with its last slash, and returns its length. */
static size_t find_own_folder(char path[PATH_MAX])
{
	char program[PATH_MAX];
	int length = (int)(path_basename(proc_program(getpid(), program)) - program);
	int prefix = length - (int)strlen("bin/");
	if (prefix > 0 && starts_with(program + prefix - 1, "/bin/")) {
		snprintf(path, PATH_MAX, "%.*s" INSTALLED_FOLDER, prefix, program);
		if (access(path, F_OK) == 0)
			return strlen(path);
	}
	return (size_t)snprintf(path, PATH_MAX, "%.*s", length, program);
}

int find_own_file(const char *name, char path[PATH_MAX], struct ptsight_error *error)
{
	size_t folder_length = find_own_folder(path);
	snprintf(path + folder_length, PATH_MAX - folder_length, "%s", name);
	if (access(path, R_OK) == 0)
		return 0;
	if (errno != ENOENT)
		return fail(error, ENOPKG, "cannot read %s: %s", path, strerror(errno));
	return fail(error, ENOPKG,
		    "%s is missing; install ptsight again, or run it from its build folder", path);
}

int child_fork(const struct recorder_options *options, struct child *child,
	       struct ptsight_error *error)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fail_errno(error, "cannot start %s", options->argv[0]);
	pid_t pid = fork();
	if (pid == 0) {
		close(ends[0]);
		become_program(options, ends[1]);
	}
	int status = pid < 0 ? fail_errno(error, "cannot start %s", options->argv[0]) : 0;
	close(ends[1]);
	if (status < 0)
		close(ends[0]);
	else
		*child = (struct child){ pid, ends[0] };
	return status;
}

void child_release(const struct child *child)
{
	send(child->channel, "", 1, MSG_NOSIGNAL);
}

void child_close(const struct child *child, bool has_started)
{
	if (!child->pid)
		return;
	close(child->channel);
	if (has_started)
		return;
	kill(child->pid, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(child->pid, NULL, 0));
}

int child_check_exec(const struct child *child, const char *program, struct ptsight_error *error)
{
	int reason;
	if (read_fully(child->channel, &reason, sizeof(reason)) == sizeof(reason))
		return explain_exec(program, reason, error);
	return 0;
}
