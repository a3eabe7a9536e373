// Leaving a process. Once the recorder has given ORDER_LEAVE, no thread enters the cache or the
// kernel for the program, so each comes here. They need no more of the recorder; if that still
// watches, it takes them from the checkpoint and unmaps the runtime.
#include "native.h"

#include <asm/prctl.h>
#include <linux/futex.h>

#include "debug.h"
#include "log.h"
#include "note.h"
#include "seals.h"
#include "shmem.h"
#include "signals.h"
#include "switch.h"
#include "syscalls.h"

#define BARRIER_CHECK_US 500

_Static_assert(offsetof(struct native_state, flags) == THREAD_FLAGS &&
		       offsetof(struct native_state, pc) == THREAD_PC,
	       "load_native() reads a native_state");

void native_resume(const struct native_state *state, uint64_t gs_base)
{
	sys(arch_prctl, ARCH_SET_GS, gs_base);
	checkpoint(state);
	signals_set_mask(state->signal_mask);
	load_native(state);
}

/** The caller holds the lock. A thread has no id until it first runs. */
static bool all_have_come(void)
{
	for (const struct thread *thread = thread_first(); thread; thread = thread->next)
		if (thread->in_use && !thread->is_leaving &&
		    (!thread->tid || sys(tgkill, thread->pid, thread->tid, 0) != -ESRCH))
			return false;
	return true;
}

/**
 * A thread that is still on its way needs our signal handler, so that stays until all have come.
 * One that exits instead tells nobody, so the first to come keeps looking, and the rest sleep.
 */
static void restore_process(struct thread *thread)
{
	static _Atomic uint32_t has_watcher, restored;
	thread->is_leaving = true;
	if (atomic_exchange(&has_watcher, true)) {
		while (!restored)
			sys(futex, &restored, FUTEX_WAIT_PRIVATE, false, 0);
		return;
	}
	for (process_lock(); !all_have_come(); process_lock()) {
		process_unlock();
		system_sleep(BARRIER_CHECK_US);
	}
	signals_restore_actions(thread);
	limits_restore();
	seals_forbid();
	process_unlock();
	restored = true;
	sys(futex, &restored, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

void native_leave(struct thread *thread)
{
	sigset_t all = ~0ul, mask = 0;
	time_finish(thread);
	sys(rt_sigprocmask, SIG_SETMASK, &all, &mask, sizeof(mask));
	if (thread->attention) {
		signals_set_mask(mask);
		dispatch_again();
	}
	if (thread->log_running)
		log_interrupt(thread);
	log_publish(thread);
	restore_process(thread);
	if (boot_parameters.is_debugged)
		debug_leave();

	struct native_state state = { .flags = thread->flags,
				      .pc = thread->pc,
				      .signal_mask = signals_restore_thread(thread, mask),
				      .restart = thread->restart };
	memcpy(state.regs, thread->regs, sizeof(state.regs));
	if (thread->rseq.vaddr)
		sys(rseq, thread->rseq.vaddr, thread->rseq.size, 0, thread->rseq.signature);
	native_resume(&state, thread->program_gs);
}

void native_refuse(struct thread *thread, const char *what)
{
	log_interrupt(thread);
	if (!boot_parameters.is_guest)
		stop_at(thread->pc, what);
	if (thread->slot && shmem_is_recording()) {
		note_refusal(thread->pc, what);
		shmem_ask(thread->slot, REQUEST_LEAVE);
	}
	if (!shmem_await_leaving())
		stop_at(thread->pc, what);
	dispatch_again();
}
