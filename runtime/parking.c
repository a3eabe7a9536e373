// The program's own use of ptrace.
#include "parking.h"

#include <linux/futex.h>
#include <linux/ptrace.h>
#include <linux/wait.h>

#include "cache.h"
#include "log.h"
#include "native.h"
#include "signals.h"
#include "switch.h"

#define ARRIVAL_US 1000 // from leaving the cache to sleeping

static const struct thread *_Atomic parker;

bool parking_wait(_Atomic uint32_t *word, uint32_t value)
{
	struct thread *thread = thread_current();
	if (likely(!parker) || parker == thread)
		return false;
	// All registers go where a signal's frame would have them.
	uint64_t sp = thread->regs[RSP], lower = sp - RED_ZONE_BYTES - sizeof(thread->regs);
	if (copy_checked((void *)lower, thread->regs, sizeof(thread->regs)))
		thread->regs[RSP] = lower;
	long result = gated_syscall(__NR_futex,
				    (uint64_t[6]){ (uint64_t)word, FUTEX_WAIT_PRIVATE, value });
	thread->regs[RSP] = sp;
	return result != GATE_SKIPPED;
}

static bool is_in_this_memory(uint64_t tid)
{
	for (const struct thread *thread = thread_first(); thread; thread = thread->next)
		if (thread->in_use && thread->tid == tid)
			return true;
	return false;
}

long call_ptrace(struct call *call)
{
	const uint64_t *arguments = call->arguments;
	if (arguments[0] == PTRACE_TRACEME)
		call_hand_back(call, "it has asked to be debugged (PTRACE_TRACEME)");
	if ((arguments[0] != PTRACE_ATTACH && arguments[0] != PTRACE_INTERRUPT) ||
	    !is_in_this_memory(arguments[1]))
		return gated_syscall(call->number, arguments);

	parker = call->thread;
	process_lock();
	cache_stop_threads();
	system_sleep(ARRIVAL_US);
	long result = gated_syscall(call->number, arguments);
	siginfo_t info;
	if (result == 0)
		sys(waitid, P_PID, arguments[1], &info, WSTOPPED | WEXITED | WNOWAIT | __WALL, 0);
	cache_resume_threads(false);
	parker = NULL;
	process_unlock();
	return result;
}
