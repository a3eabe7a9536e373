// Holding a new program at its exec, with the reasons why one cannot be traced.
#include "record/software/launch.h"

#include <sys/stat.h>
#include <sys/xattr.h>

#include "record/launch.h"
#include "record/software/tracee.h"

/** Under ptrace the kernel has withheld the privileges, so the program would not be itself. */
static int check_privileges(pid_t pid, struct ptsight_error *error)
{
	const char *path = FORMATTED("/proc/%d/exe", pid);
	struct stat status;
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

int launch(const struct recorder_options *options, pid_t *pid, struct ptsight_error *error)
{
	const char *program = options->argv[0];
	struct child child;
	TRY(child_fork(options, &child, error));
	AUTO(fd) __attribute__((unused)) int channel = child.channel;
	if (tracee_seize(child.pid, error) == 0) {
		int status;
		child_release(&child);
		if (tracee_check(child.pid, true, &status) != TRACEE_AT_EXEC) {
			TRY(child_check_exec(&child, program, error));
			return fail(error, EINTR, "%s was killed before it started", program);
		}
		if (tracee_check_mode(child.pid, error) == 0 &&
		    check_privileges(child.pid, error) == 0) {
			*pid = child.pid;
			return 0;
		}
	}
	launch_cancel(child.pid);
	return add_context(error, "cannot trace %s", program);
}
