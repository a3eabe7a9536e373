// Leaving a process. Once there is ORDER_LEAVE, no thread enters the cache or the kernel for the
// program, so each comes here. If the recorder gives the order, it fetches the threads through
// ptrace, which disturbs no system call; it takes them from the checkpoint and unmaps the runtime.
// Where it cannot, the runtime gives the order itself, and fetches them with a signal.
#include "native.h"

#include <linux/futex.h>

#include "debug.h"
#include "keys.h"
#include "log.h"
#include "note.h"
#include "rseq.h"
#include "seals.h"
#include "shmem.h"
#include "signals.h"
#include "switch.h"
#include "syscalls.h"

#define BARRIER_CHECK_US 500

_Static_assert(offsetof(struct native_state, flags) == THREAD_FLAGS &&
		       offsetof(struct native_state, pc) == THREAD_PC,
	       "load_native() reads a native_state");

static _Atomic bool is_handed_back, has_own_order;

void native_resume(const struct native_state *state, uint64_t gs_base)
{
	system_set_gs(gs_base);
	checkpoint(state);
	signals_set_mask(state->signal_mask);
	load_native(state);
}

/** The caller holds the lock. A thread has no id until it first runs. */
static bool all_have_come(void)
{
	bool all = true;
	for (const struct thread *thread = thread_first(); thread; thread = thread->next)
		if (thread->in_use && !thread->is_leaving)
			all &= thread->tid && sys(tgkill, thread->pid, thread->tid,
						  has_own_order ? SIGSEGV : 0) == -ESRCH;
	return all;
}

bool native_is_call_to_leave(const siginfo_t *info)
{
	return has_own_order && info->si_code == SI_TKILL;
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
	signals_restore_actions(thread, has_own_order);
	limits_restore();
	seals_forbid();
	if (has_own_order)
		system_unmap_large();
	process_unlock();
	restored = true;
	sys(futex, &restored, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

/** A child that only borrows the memory has its own actions, and must not wait for its parent. */
static bool leaves_alone(const struct thread *thread)
{
	return thread->actions == thread->own_actions;
}

static void restore_borrower(struct thread *thread)
{
	process_lock();
	signals_restore_actions(thread, has_own_order);
	limits_restore();
	seals_forbid();
	thread->is_leaving = true;
	process_unlock();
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
	if (is_handed_back || leaves_alone(thread))
		log_close(thread);
	leaves_alone(thread) ? restore_borrower(thread) : restore_process(thread);
	if (boot_parameters.is_debugged)
		debug_leave();

	struct native_state state = { .flags = thread->flags,
				      .pc = thread->pc,
				      .signal_mask = signals_restore_thread(thread, mask),
				      .restart = thread->restart };
	memcpy(state.regs, thread->regs, sizeof(state.regs));
	rseq_restore(thread);
	native_resume(&state, thread->program_gs);
}

static void tell_why(const struct thread *thread, const char *why)
{
	if (leaves_alone(thread) || !atomic_exchange(&is_handed_back, true))
		note_hand_back(thread->pc, why);
}

static void give_own_order(void)
{
	has_own_order |= control.order != ORDER_LEAVE;
	control.order = ORDER_LEAVE;
}

void native_hand_back(struct thread *thread, const char *why)
{
	thread->obstacle = NULL;
	if (thread->attention) // the signal comes first, and then the instruction again
		dispatch_again();
	log_interrupt(thread);
	log_publish(thread);
	tell_why(thread, why);
	if (leaves_alone(thread))
		native_leave(thread);
	if (thread->slot && control.order != ORDER_LEAVE)
		shmem_ask(thread->slot, REQUEST_LEAVE);
	give_own_order();
	dispatch_again();
}

void native_leave_soon(const char *why)
{
	is_handed_back |= leaves_alone(thread_current()); // the order is for its parent too
	tell_why(thread_current(), why);
	give_own_order();
}

void native_give_up(const char *why)
{
	if (control.phase != PHASE_RUNNING)
		boot_give_up();
	struct thread *thread = thread_current();
	const struct call *call = thread->call;
	native_leave_soon(why);
	process_abandon_lock();
	keys_close(thread);
	if (call && call->has_result)
		syscall_finish(thread, call, call->result);
	if (call && call->has_mask)
		signals_set_mask(call->mask);
	dispatch_again();
}
