// The program's signal actions, masks and alternate stack, and the system calls that set them.
#include "signals.h"

#include <linux/sched.h>

#include "native.h"
#include "shmem.h"
#include "switch.h"
#include "syscalls.h"

#define KERNEL_SIGSET_BYTES sizeof(sigset_t)
#define UNBLOCKABLE (SIGNAL_BIT(SIGKILL) | SIGNAL_BIT(SIGSTOP))
#define FLAGS_FOR_KERNEL (SA_RESTART | SA_NOCLDSTOP | SA_NOCLDWAIT)
#define MIN_ALTSTACK_BYTES 2048
#define MAX_SIGNAL_FD 1024
#define SIGNAL_RECORD_BYTES 128 // a struct signalfd_siginfo, which starts with the number

static struct sigaction process_actions[SIGNAL_COUNT + 1];

/** A trace should reach the instruction that caused a crash, and a debugger hears of them all. */
bool signal_is_watched(int number)
{
	const sigset_t harmless = SIGNAL_BIT(SIGCHLD) | SIGNAL_BIT(SIGCONT) | SIGNAL_BIT(SIGURG) |
				  SIGNAL_BIT(SIGWINCH) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) |
				  SIGNAL_BIT(SIGTTOU);
	return signal_can_be_fault(number) || number == SIGABRT ||
	       (boot_parameters.is_debugged && !(SIGNAL_BIT(number) & (harmless | UNBLOCKABLE)));
}

static bool is_taken_over(int number, const struct sigaction *action)
{
	return action_has_handler(action) || !(SIGNAL_BIT(number) & signals_blockable()) ||
	       (signal_is_watched(number) && action->sa_handler == SIG_DFL);
}

static long set_real_action(int number, const struct sigaction *action)
{
	struct sigaction real = *action;
	if (is_taken_over(number, action))
		real = (struct sigaction){
			.sa_handler = signal_entry,
			.sa_flags =
				SA_SIGINFO | SA_ONSTACK | SA_RESTORER |
				(action_has_handler(action) ? action->sa_flags & FLAGS_FOR_KERNEL
							    : SA_RESTART),
			.sa_restorer = signal_restorer,
			.sa_mask = ~0ul,
		};
	return sys(rt_sigaction, number, &real, 0, KERNEL_SIGSET_BYTES);
}

long signals_set_action(struct thread *thread, int number, const struct sigaction *action)
{
	long result = set_real_action(number, action);
	if (result == 0) {
		thread->actions[number] = *action;
		thread->actions[number].sa_mask &= ~UNBLOCKABLE;
	}
	return result;
}

static void take_over(const struct sigaction *actions)
{
	for (int number = 1; number <= SIGNAL_COUNT; number++)
		if (is_taken_over(number, &actions[number]))
			set_real_action(number, &actions[number]);
}

void signals_init(void)
{
	for (int number = 1; number <= SIGNAL_COUNT; number++)
		sys(rt_sigaction, number, 0, &process_actions[number], KERNEL_SIGSET_BYTES);
	take_over(process_actions);
}

void signals_start_thread(struct thread *thread, const uint64_t *mask)
{
	sigset_t own = mask ? *mask : 0;
	if (!mask)
		sys(rt_sigprocmask, SIG_BLOCK, 0, &own, KERNEL_SIGSET_BYTES);
	thread->actions = process_actions;
	thread->segv_blocked = own & SIGNAL_BIT(SIGSEGV);
	signals_set_mask(own & signals_blockable());
}

void signals_restore_actions(const struct thread *thread, bool drops_segv)
{
	if (drops_segv)
		sys(rt_sigaction, SIGSEGV, &(struct sigaction){ .sa_handler = SIG_IGN }, 0,
		    KERNEL_SIGSET_BYTES);
	for (int number = 1; number <= SIGNAL_COUNT; number++)
		if (is_taken_over(number, &thread->actions[number]))
			sys(rt_sigaction, number, &thread->actions[number], 0, KERNEL_SIGSET_BYTES);
}

sigset_t signals_restore_thread(struct thread *thread, sigset_t real)
{
	sys(sigaltstack, &thread->program_altstack, 0);
	if (thread->has_sent_segv)
		sys(rt_tgsigqueueinfo, thread->pid, thread->tid, SIGSEGV, &thread->sent_segv);
	return real | (thread->segv_blocked ? SIGNAL_BIT(SIGSEGV) : 0);
}

void signals_inherit(struct thread *child, const struct thread *parent, uint64_t flags)
{
	child->segv_blocked = parent->segv_blocked;
	if ((flags & (CLONE_VM | CLONE_VFORK)) != CLONE_VM)
		child->program_altstack = parent->program_altstack;
	child->actions = parent->actions;
	if (!(flags & CLONE_SIGHAND))
		child->actions =
			memcpy(child->own_actions, parent->actions, sizeof(process_actions));
}

void signals_start_child(struct thread *thread, uint64_t flags)
{
	if (!(flags & CLONE_VM))
		thread->actions = memcpy(process_actions, thread->actions, sizeof(process_actions));
	if (!(flags & CLONE_CLEAR_SIGHAND))
		return;
	for (int number = 1; number <= SIGNAL_COUNT; number++)
		if (action_has_handler(&thread->actions[number]))
			thread->actions[number] = (struct sigaction){ .sa_handler = SIG_DFL };
	take_over(thread->actions);
}

long call_sigaction(struct call *call)
{
	int number = (int)call->arguments[0];
	const void *wanted = (const void *)call->arguments[1];
	void *previous = (void *)call->arguments[2];
	struct sigaction action;
	if (call->arguments[3] != KERNEL_SIGSET_BYTES)
		return -EINVAL;
	if (wanted && !copy_checked(&action, wanted, sizeof(action)))
		return -EFAULT;
	if (number < 1 || number > SIGNAL_COUNT)
		return -EINVAL;
	if (call->thread->attention)
		return GATE_SKIPPED;

	process_lock();
	struct sigaction old = call->thread->actions[number];
	long result = wanted ? signals_set_action(call->thread, number, &action) : 0;
	process_unlock();
	return result == 0 && previous && !copy_checked(previous, &old, sizeof(old)) ? -EFAULT
										     : result;
}

static long change_mask(uint64_t how, const sigset_t *mask, sigset_t *old)
{
	uint64_t arguments[6] = { how, (uint64_t)mask, (uint64_t)old, KERNEL_SIGSET_BYTES };
	return gated_syscall(__NR_rt_sigprocmask, arguments);
}

bool signals_block_all(sigset_t *mask)
{
	sigset_t all = signals_blockable();
	return change_mask(SIG_SETMASK, &all, mask) == 0;
}

void signals_set_mask(sigset_t mask)
{
	sys(rt_sigprocmask, SIG_SETMASK, &mask, 0, KERNEL_SIGSET_BYTES);
}

void signals_block_segv(struct thread *thread, bool blocked)
{
	thread->segv_blocked = blocked;
	atomic_signal_fence(memory_order_seq_cst);
	if (blocked)
		thread->attention &= ~(uint32_t)ATTENTION_SENT_SEGV;
	else if (thread->has_sent_segv)
		thread->attention |= ATTENTION_SENT_SEGV;
}

/** Blocks SIGSEGV for real if the program does, with any that waits; or undoes that. */
static void show_segv_mask(struct thread *thread, bool show)
{
	sigset_t segv = SIGNAL_BIT(SIGSEGV);
	if (!thread->segv_blocked)
		return;
	sys(rt_sigprocmask, show ? SIG_BLOCK : SIG_UNBLOCK, &segv, 0, KERNEL_SIGSET_BYTES);
	if (show && thread->has_sent_segv) {
		thread->has_sent_segv = false;
		sys(rt_tgsigqueueinfo, thread->pid, thread->tid, SIGSEGV, &thread->sent_segv);
	}
}

void signals_show_kernel(struct thread *thread, bool show)
{
	struct sigaction *action = &thread->actions[SIGSEGV];
	show_segv_mask(thread, show);
	// Threads that share the actions need our handler until exec has ended them.
	if (action->sa_handler != SIG_IGN ||
	    (thread->actions == process_actions && !thread_is_alone()))
		return;
	if (show)
		sys(rt_sigaction, SIGSEGV, action, 0, KERNEL_SIGSET_BYTES);
	else
		signals_set_action(thread, SIGSEGV, action);
}

long call_sigprocmask(struct call *call)
{
	struct thread *thread = call->thread;
	const void *wanted = (const void *)call->arguments[1];
	void *previous = (void *)call->arguments[2];
	int how = (int)call->arguments[0];
	sigset_t mask = 0, old = 0;
	if (call->arguments[3] != KERNEL_SIGSET_BYTES)
		return -EINVAL;
	if (wanted && !copy_checked(&mask, wanted, sizeof(mask)))
		return -EFAULT;

	sigset_t real = mask & signals_blockable();
	long result = change_mask((uint64_t)how, wanted ? &real : NULL, &old);
	if (result < 0)
		return result;
	old |= thread->segv_blocked ? SIGNAL_BIT(SIGSEGV) : 0;
	bool has_segv = mask & SIGNAL_BIT(SIGSEGV);
	if (wanted && (has_segv || how == SIG_SETMASK))
		signals_block_segv(thread, has_segv && how != SIG_UNBLOCK);
	return previous && !copy_checked(previous, &old, sizeof(old)) ? -EFAULT : 0;
}

bool signals_on_altstack(const struct thread *thread)
{
	const stack_t *stack = &thread->program_altstack;
	return !((unsigned)stack->ss_flags & ALTSTACK_AUTODISARM) &&
	       thread->regs[RSP] - (uint64_t)stack->ss_sp - 1 < stack->ss_size;
}

long signals_set_altstack(struct thread *thread, stack_t stack)
{
	unsigned mode = (unsigned)stack.ss_flags & ~ALTSTACK_AUTODISARM;
	if (signals_on_altstack(thread))
		return -EPERM;
	if (mode != 0 && mode != SS_DISABLE && mode != SS_ONSTACK)
		return -EINVAL;
	if (mode == SS_DISABLE)
		stack = (stack_t){ .ss_flags = stack.ss_flags };
	else if (stack.ss_size < MIN_ALTSTACK_BYTES)
		return -ENOMEM;
	thread->program_altstack = stack;
	return 0;
}

long call_sigaltstack(struct call *call)
{
	struct thread *thread = call->thread;
	const void *wanted = (const void *)call->arguments[0];
	void *previous = (void *)call->arguments[1];
	stack_t stack, old = thread->program_altstack;
	old.ss_flags &= (int)ALTSTACK_AUTODISARM;
	old.ss_flags |= !old.ss_size ? SS_DISABLE : signals_on_altstack(thread) ? SS_ONSTACK : 0;

	if (wanted && !copy_checked(&stack, wanted, sizeof(stack)))
		return -EFAULT;
	long result = wanted ? signals_set_altstack(thread, stack) : 0;
	return result == 0 && previous && !copy_checked(previous, &old, sizeof(old)) ? -EFAULT
										     : result;
}

/** Returns the address of the mask that @call waits under, or 0. */
static uint64_t find_wait_mask(const struct call *call)
{
	const uint64_t io_uring_has_struct = 8;
	uint64_t holder, mask = 0;
	switch (call->number) {
	case __NR_rt_sigsuspend:
		return call->arguments[0];
	case __NR_ppoll:
		return call->arguments[3];
	case __NR_epoll_pwait:
	case __NR_epoll_pwait2:
		return call->arguments[4];
	case __NR_io_uring_enter:
		if (!(call->arguments[3] & io_uring_has_struct))
			return call->arguments[4];
		holder = call->arguments[4];
		break;
	case __NR_pselect6:
	case __NR_io_pgetevents:
		holder = call->arguments[5];
		break;
	default:
		return 0;
	}
	return holder && copy_checked(&mask, (const void *)holder, sizeof(mask)) ? mask : 0;
}

long call_with_wait_mask(struct call *call)
{
	struct thread *thread = call->thread;
	uint64_t mask = find_wait_mask(call);
	bool sees_mask =
		mask || call->number == __NR_rt_sigtimedwait || call->number == __NR_rt_sigpending;
	if (sees_mask)
		show_segv_mask(thread, true);
	long result = gated_syscall(call->number, call->arguments);
	if (sees_mask)
		show_segv_mask(thread, false);

	if (call->number == __NR_rt_sigtimedwait && result > 0)
		shmem_note_signal((int)result);
	// The handler's mask builds on the one that the call waited under.
	if (mask && (result == -EINTR || thread->restart) && thread->attention & ATTENTION_ARRIVAL)
		copy_checked(&thread->arrival.mask_in_force, (const void *)mask, sizeof(sigset_t));
	return result;
}

void signals_watch_descriptors(const struct call *call, long result)
{
	static uint64_t signal_fds[MAX_SIGNAL_FD / 64];
	bool makes = call->number == __NR_signalfd || call->number == __NR_signalfd4;
	uint64_t fd = makes ? (uint64_t)result : call->arguments[0], bit = 1ul << fd % 64;
	if (fd >= MAX_SIGNAL_FD || (!makes && likely(!(signal_fds[fd / 64] & bit))))
		return;
	if (makes)
		__atomic_fetch_or(&signal_fds[fd / 64], bit, __ATOMIC_RELAXED);
	else if (call->number == __NR_close)
		__atomic_fetch_and(&signal_fds[fd / 64], ~bit, __ATOMIC_RELAXED);
	int number;
	for (long at = 0;
	     call->number == __NR_read && at < result &&
	     copy_checked(&number, (const char *)call->arguments[1] + at, sizeof(number));
	     at += SIGNAL_RECORD_BYTES)
		shmem_note_signal(number);
}
