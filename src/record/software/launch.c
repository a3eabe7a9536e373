// fork and exec, with the reasons why a program cannot be run or traced.
#include "record/software/launch.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>

#include "base/io.h"
#include "record/software/inject.h"

/** Waits for the word to go, and sends back the reason if exec fails. */
static _Noreturn void become_program(const struct recorder_options *options, int channel)
{
	char go;
	if (read_fully(channel, &go, 1) == 1) {
		if (options->prepare)
			options->prepare(options->context);
		execvp(options->argv[0], options->argv);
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

/** Under ptrace the kernel has withheld the privileges, so the program would not be itself. */
static int check_privileges(pid_t pid, struct ptsight_error *error)
{
	char path[64];
	struct stat status;
	snprintf(path, sizeof(path), "/proc/%d/exe", pid);
	if (stat(path, &status) < 0) {
		error_set_errno(error, "cannot inspect it");
		error->code = -EPERM;
		return add_remedy(error, "the file must be readable, and /proc mounted");
	}
	if ((status.st_mode & S_ISUID && status.st_uid != geteuid()) ||
	    (status.st_mode & S_ISGID && status.st_gid != getegid()) ||
	    (geteuid() != 0 && getxattr(path, "security.capability", NULL, 0) > 0))
		return fail(error, EPERM,
			    "it is set-user-ID, set-group-ID or has capabilities; record as its "
			    "owner, or record a plain copy");
	return 0;
}

void launch_cancel(pid_t pid)
{
	int status;
	kill(pid, SIGKILL);
	while (tracee_check(pid, true, &status) == TRACEE_AT_EXEC)
		;
}

static int follow_exec(const char *program, pid_t pid, int channel, struct ptsight_error *error)
{
	int status, reason;
	if (tracee_seize(pid, error) == 0) {
		send(channel, "", 1, MSG_NOSIGNAL);
		if (tracee_check(pid, true, &status) != TRACEE_AT_EXEC) {
			if (read_fully(channel, &reason, sizeof(reason)) == sizeof(reason))
				return explain_exec(program, reason, error);
			return fail(error, EINTR, "%s was killed before it started", program);
		}
		if (tracee_check_mode(pid, error) == 0 && check_privileges(pid, error) == 0)
			return 0;
	}
	launch_cancel(pid);
	return add_context(error, "cannot trace %s", program);
}

int launch(const struct recorder_options *options, pid_t *pid, struct ptsight_error *error)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return fail_errno(error, "cannot start %s", options->argv[0]);
	AUTO(fd) int channel = ends[0];
	pid_t child = fork();
	if (child == 0) {
		close(channel);
		become_program(options, ends[1]);
	}
	int status = child < 0 ? fail_errno(error, "cannot start %s", options->argv[0]) : 0;
	close(ends[1]);
	TRY(status);
	TRY(follow_exec(options->argv[0], child, channel, error));
	*pid = child;
	return 0;
}
