// Signals. The kernel only ever calls our own handler, on our own stack. That recovers the
// program's state and leaves the signal as the thread's arrival; the dispatcher then builds the
// frame that the kernel would have built, and goes on at the program's handler.
//
// The real mask is the program's, except that SIGSEGV is never blocked: the log and the cache use
// it.
#pragma once

#include "native.h"

#define SIGNAL_BIT(number) (1ul << ((number)-1))
#define RED_ZONE_BYTES 128
#define ALTSTACK_AUTODISARM (1u << 31)

#define RESERVED_FLAGS 0x202ul	 // always set in user code
#define RESTORED_FLAGS 0x40cd5ul // what a handler may change for the code that it returns to

/** Returns those that may be blocked for real. A blocked trap of a watchpoint would kill. */
static inline sigset_t signals_blockable(void)
{
	return ~(SIGNAL_BIT(SIGSEGV) | (boot_parameters.is_debugged ? SIGNAL_BIT(SIGTRAP) : 0));
}

// signal_calls.c

/** Learns the actions that the program has, and takes over its handlers and its crashes. */
void signals_init(void);

/** Gives a thread that comes from outside the program's @mask; null keeps the one that it has. */
void signals_start_thread(struct thread *thread, const uint64_t *mask);

/** Gives the kernel the program's own actions, and may drop each pending SIGSEGV. Needs the lock.
 */
void signals_restore_actions(const struct thread *thread, bool drops_segv);

/** Does so for the thread's own state, and returns the program's mask for the @real one. */
sigset_t signals_restore_thread(struct thread *thread, sigset_t real);

/** Copies what a child of a clone with @flags gets from @parent. The caller holds the lock. */
void signals_inherit(struct thread *child, const struct thread *parent, uint64_t flags);
void signals_start_child(struct thread *thread, uint64_t flags);

/** Sets the program's action, and the kernel's to match. The caller holds the lock. */
long signals_set_action(struct thread *thread, int number, const struct sigaction *action);

/** Blocks every signal and stores the real @mask. Returns false instead if one has arrived. */
bool signals_block_all(sigset_t *mask);
void signals_set_mask(sigset_t mask);

/** Shows the kernel whether the program blocks or ignores SIGSEGV, as exec needs, or undoes that.
 */
void signals_show_kernel(struct thread *thread, bool show);

void signals_block_segv(struct thread *thread, bool blocked);

/** Sets the program's alternate stack as sigaltstack does. */
long signals_set_altstack(struct thread *thread, stack_t stack);

/** Tells whether the program's stack pointer is on its alternate stack. */
bool signals_on_altstack(const struct thread *thread);

/** Tells whether a signal that kills by default comes to us even then. */
bool signal_is_watched(int number);

static inline bool signal_can_be_fault(int number)
{
	return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
	       number == SIGTRAP;
}

static inline bool action_has_handler(const struct sigaction *action)
{
	return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

// signal_handler.c

void signal_handler(int number, siginfo_t *info, struct ucontext *context);

/** Raises the fault that the CPU would have raised at thread.pc. No other signal has arrived. */
_Noreturn void signal_raise_fault(struct thread *thread, int number, int code, uint64_t address);

// signal_frame.c

/** Gives the program the signal that thread.attention tells of, and dispatches again. */
_Noreturn void signal_deliver(struct thread *thread);
