// No loader says when it has done, so the hold ends after a run of calls that map no code. That
// also covers a wrapper such as env, and a dlopen early in main.
#include "record/hardware/hold.h"

#include <sys/ptrace.h>
#include <sys/user.h>

#include "record/software/tracee.h"

#define MAX_QUIET_CALLS 256

bool hold_begin(struct hold *hold, pid_t pid)
{
	long options = PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT | PTRACE_O_TRACESYSGOOD;
	*hold = (struct hold){ ptrace(PTRACE_SEIZE, pid, 0, options) == 0 ? pid : 0 };
	return hold->pid != 0;
}

static void wait_for_stop(struct hold *hold, struct recorder *recorder, int flags)
{
	int status;
	if (!hold->pid || hold->stop ||
	    TEMP_FAILURE_RETRY(waitpid(hold->pid, &status, __WALL | flags)) <= 0)
		return;
	if (WIFSTOPPED(status)) {
		hold->stop = status;
	} else {
		recorder_note_death(recorder, hold->pid, status);
		hold->pid = 0;
	}
}

void hold_check(struct hold *hold, struct recorder *recorder)
{
	wait_for_stop(hold, recorder, WNOHANG);
}

static void leave_stop(struct hold *hold, bool for_good)
{
	ptrace(for_good ? PTRACE_DETACH : PTRACE_SYSCALL, hold->pid, 0, stop_signal(hold->stop));
	hold->stop = 0;
	hold->pid = for_good ? 0 : hold->pid;
}

void hold_resume(struct hold *hold)
{
	if (!hold->stop)
		return;
	// A search along a path fails any number of times, and a call's entry looks like a failure.
	if (WSTOPSIG(hold->stop) == SYSCALL_STOP &&
	    ptrace(PTRACE_PEEKUSER, hold->pid, offsetof(struct user_regs_struct, rax), 0) >= 0)
		hold->quiet_calls++;
	int event = stop_event(hold->stop);
	leave_stop(hold, hold->quiet_calls > MAX_QUIET_CALLS || event == PTRACE_EVENT_STOP ||
				 event == PTRACE_EVENT_EXIT);
}

void hold_end(struct hold *hold, struct recorder *recorder)
{
	if (hold->pid && !hold->stop && ptrace(PTRACE_INTERRUPT, hold->pid, 0, 0) == 0)
		wait_for_stop(hold, recorder, 0);
	if (hold->stop)
		leave_stop(hold, true);
	hold->pid = 0;
}
