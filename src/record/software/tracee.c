// Watching one thread with ptrace.
#include "record/software/tracee.h"

#include <sys/ptrace.h>
#include <sys/user.h>
#include <unistd.h>

#define USER_CODE_SEGMENT_64 0x33

int tracee_seize(pid_t tid, struct ptsight_error *error)
{
	if (ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD) == 0)
		return 0;
	error_set_errno(error, "the software recorder needs ptrace for a moment at each exec");
	error->code = -EPERM;
	return add_remedy(error, "run it outside any debugger, with the sysctl "
				 "kernel.yama.ptrace_scope at 0 or 1, and in a container allow "
				 "ptrace; only root can follow a process that is not dumpable");
}

enum tracee_state tracee_check(pid_t tid, bool wait, int *status)
{
	// A thread that does exec takes its leader's id, and its own is then no longer found.
	while (TEMP_FAILURE_RETRY(waitpid(tid, status, __WALL | (wait ? 0 : WNOHANG))) > 0) {
		if (!WIFSTOPPED(*status))
			return TRACEE_GONE;
		if (stop_event(*status) == PTRACE_EVENT_EXEC)
			return TRACEE_AT_EXEC;
		bool job_stop =
			stop_event(*status) == PTRACE_EVENT_STOP && WSTOPSIG(*status) != SIGTRAP;
		ptrace(job_stop ? PTRACE_LISTEN : PTRACE_CONT, tid, 0, stop_signal(*status));
	}
	return TRACEE_RUNNING;
}

/** The real parent hears of a watched thread's death only once we have waited for it. */
static enum tracee_state detach_with_signal(pid_t tid, long signal, int *status)
{
	if (ptrace(PTRACE_DETACH, tid, 0, signal) == 0)
		return TRACEE_RUNNING;
	return tracee_check(tid, true, status);
}

enum tracee_state tracee_release(pid_t tid, int *status)
{
	ptrace(PTRACE_INTERRUPT, tid, 0, 0);
	if (TEMP_FAILURE_RETRY(waitpid(tid, status, __WALL)) < 0)
		return TRACEE_RUNNING;
	if (!WIFSTOPPED(*status))
		return TRACEE_GONE;
	if (stop_event(*status) == PTRACE_EVENT_EXEC)
		return TRACEE_AT_EXEC;
	return detach_with_signal(tid, stop_signal(*status), status);
}

enum tracee_state tracee_detach(pid_t pid, int *status)
{
	return detach_with_signal(pid, 0, status);
}

int tracee_check_mode(pid_t pid, struct ptsight_error *error)
{
	struct user_regs_struct regs;
	if (ptrace(PTRACE_GETREGS, pid, 0, &regs) < 0)
		return fail_errno(error, "cannot read its registers");
	if (regs.cs != USER_CODE_SEGMENT_64)
		return fail(error, ENOTSUP, NOT_64_BIT);
	return 0;
}
