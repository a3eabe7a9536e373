// Threads are polled, never waited for: the kernel does not report a main thread that has ended
// until the others have been reaped, and waiting for any child would take the program's status.
#include "record/software/hold.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "record/proc.h"
#include "record/software/handover.h"
#include "record/software/seize.h"
#include "record/software/status.h"
#include "record/software/tracee.h"

#define IDLE_NS NS_PER_MS
#define PATIENCE_NS (200 * NS_PER_MS)
#define MAX_ATTEMPTS 20
#define MAX_FAILURES 4
#define MAX_PEEKED_SIGNALS 16
#define SIGNAL_BIT(number) (1ul << ((number)-1))
#define FAULTS                                                                                \
	(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) | \
	 SIGNAL_BIT(SIGTRAP))

/** Such a fault belongs to the instruction at which the thread stands, so it must come first. */
static bool has_fault_on_its_way(pid_t tid)
{
	siginfo_t pending[MAX_PEEKED_SIGNALS];
	struct __ptrace_peeksiginfo_args which = { .nr = MAX_PEEKED_SIGNALS };
	long count = ptrace(PTRACE_PEEKSIGINFO, tid, &which, pending);
	uint64_t blocked = 0;
	if (count > 0)
		ptrace(PTRACE_GETSIGMASK, tid, sizeof(blocked), &blocked);
	for (long i = 0; i < count; i++)
		if (pending[i].si_code > 0 && FAULTS & ~blocked & SIGNAL_BIT(pending[i].si_signo))
			return true;
	return false;
}

bool hold_store(const struct held_thread *thread)
{
	return ptrace(PTRACE_SETREGS, thread->tid, 0, &thread->regs) == 0;
}

static void become_still(struct held_thread *thread)
{
	struct user_regs_struct *regs = &thread->regs;
	if (ptrace(PTRACE_GETREGS, thread->tid, 0, regs) < 0)
		return;
	thread->state = HELD_STILL;

	// epoll_wait and a few others fail at any stop. A close that failed has still closed.
	if ((int64_t)regs->orig_rax >= 0 && (int64_t)regs->rax == -EINTR &&
	    regs->orig_rax != SYS_close) {
		regs->rax = (uint64_t)RESTART_WITHOUT_HANDLER;
		hold_store(thread);
	}
}

static void take_stop(struct held_thread *thread, int status)
{
	pid_t tid = thread->tid;
	if (thread->state == HELD_SEEKING) {
		if (WSTOPSIG(status) != SYSCALL_STOP ||
		    ptrace(PTRACE_GETREGS, tid, 0, &thread->regs) < 0 ||
		    thread->regs.rip != thread->goal) {
			ptrace(PTRACE_SYSCALL, tid, 0, stop_signal(status));
			return;
		}
		thread->state = HELD_STOPPING;
	}

	// Any other stop uses up the request to stop, so that is made again.
	if (stop_event(status) != PTRACE_EVENT_STOP) {
		ptrace(PTRACE_INTERRUPT, tid, 0, 0);
		ptrace(PTRACE_CONT, tid, 0, stop_signal(status));
	} else if (has_fault_on_its_way(tid)) {
		ptrace(PTRACE_CONT, tid, 0, 0);
	} else {
		become_still(thread);
	}
}

/** As waitpid(), which would also make a signal vanish if we died before passing it on. */
static pid_t take_status(pid_t tid, int *status)
{
	siginfo_t info = { 0 };
	if (waitid(P_PID, (id_t)tid, &info, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0)
		return -1;
	*status = W_STOPCODE(info.si_status);
	if (!info.si_pid || (info.si_code == CLD_TRAPPED && stop_signal(*status)))
		return info.si_pid;
	return waitpid(tid, status, WNOHANG | __WALL);
}

/** Returns false if the thread has nothing to report. */
static bool look_at(struct hold *hold, struct held_thread *thread)
{
	int status;
	pid_t seen = take_status(thread->tid, &status);
	if (!seen)
		return false;
	if (seen < 0 && thread->tid != hold->pid) {
		thread->tid = hold->pid; // a thread that does exec takes the main thread's id
	} else if (seen < 0) {
		thread->state = HELD_GONE;
	} else if (!WIFSTOPPED(status)) {
		thread->state = HELD_GONE;
		hold->has_ended |= seen == hold->pid;
		hold->wait_status = seen == hold->pid ? status : hold->wait_status;
	} else if (stop_event(status) == PTRACE_EVENT_EXEC) {
		ptrace(PTRACE_DETACH, seen, 0, 0);
		hold->did_exec = true;
		vector_each(each, &hold->threads)
			each->state = each->tid == seen ? HELD_GONE : each->state;
	} else if (stop_event(status) == PTRACE_EVENT_EXIT) {
		thread->state = ptrace(PTRACE_DETACH, seen, 0, 0) == 0 ? HELD_GONE : HELD_STOPPING;
	} else {
		take_stop(thread, status);
	}
	return true;
}

static bool is_moving(const struct held_thread *thread)
{
	return thread->state == HELD_STOPPING || thread->state == HELD_SEEKING;
}

/** Tells whether it has exited before the others, or been replaced by an unseen exec. */
static bool main_thread_is_lost(const struct hold *hold)
{
	return status_number(hold->pid, "TracerPid") != gettid() ||
	       (thread_has_ended(hold->pid) && status_number(hold->pid, "Threads") > 1);
}

/** Looks for what no moving thread will report: the deaths of others, and an ended main thread. */
static void look_around(struct hold *hold)
{
	vector_each(thread, &hold->threads) {
		if (thread->state != HELD_GONE)
			look_at(hold, thread);
		if (thread->tid == hold->pid && is_moving(thread) && main_thread_is_lost(hold) &&
		    !look_at(hold, thread))
			thread->state = HELD_GONE;
	}
	if (hold->idle)
		hold->idle(hold->context);
}

static void let_go(struct held_thread *thread)
{
	// One that has been killed meanwhile must still be reaped.
	if (thread->state == HELD_STILL)
		thread->state =
			ptrace(PTRACE_DETACH, thread->tid, 0, 0) == 0 ? HELD_GONE : HELD_STOPPING;
}

/** Returns false if some thread still moves after @patience_ns without any news. */
static bool wait_for_threads(struct hold *hold, uint64_t patience_ns, bool releasing)
{
	sigset_t news, before;
	sigemptyset(&news);
	sigaddset(&news, SIGCHLD);
	sigprocmask(SIG_BLOCK, &news, &before);

	bool moving = true;
	uint64_t look_ns = monotonic_ns() + IDLE_NS;
	for (uint64_t news_ns = monotonic_ns(); moving && monotonic_ns() - news_ns < patience_ns;) {
		bool has_news = moving = false;
		vector_each(thread, &hold->threads) {
			has_news |= is_moving(thread) && look_at(hold, thread);
			if (releasing)
				let_go(thread);
			moving |= is_moving(thread);
		}
		if (has_news)
			news_ns = monotonic_ns();
		else if (moving)
			sigtimedwait(&news, NULL, &(struct timespec){ 0, IDLE_NS });
		if (moving && monotonic_ns() > look_ns) {
			look_around(hold);
			look_ns = monotonic_ns() + IDLE_NS;
		}
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
	return !moving;
}

void hold_settle(struct hold *hold)
{
	wait_for_threads(hold, UINT64_MAX, false);
}

void hold_release(struct hold *hold)
{
	vector_each(thread, &hold->threads)
		if (!fails_when_woken(thread->regs.orig_rax))
			let_go(thread);
	wait_for_threads(hold, UINT64_MAX, true);
	// A lost main thread reaches its parent only through us.
	vector_each(thread, &hold->threads)
		if (thread->tid == hold->pid && !hold->has_ended && thread_has_ended(hold->pid))
			look_at(hold, thread);
	vector_fini(&hold->threads);
}

void hold_seek(struct held_thread *thread, uint64_t goal)
{
	thread->state = HELD_SEEKING;
	thread->goal = goal;
	ptrace(PTRACE_SYSCALL, thread->tid, 0, 0);
}

struct held_thread *hold_first(const struct hold *hold)
{
	vector_each(thread, &hold->threads)
		if (thread->state == HELD_STILL)
			return thread;
	return NULL;
}

/** Returns 1 if all threads are still, and 0 if some thread does not stop. */
static int try_to_hold(struct hold *hold, struct ptsight_error *error)
{
	// A listing can pass over a thread as another one ends, so the last must show nothing new.
	// An ended thread that somebody else has yet to reap would show for ever.
	for (int fruitless = 0; fruitless < MAX_ATTEMPTS;) {
		size_t before = hold->threads.count;
		int count = seize_others(hold, error);
		if (count <= 0)
			return count < 0 ? count : 1;
		fruitless += hold->threads.count == before;
		if (!wait_for_threads(hold, PATIENCE_NS, false))
			return 0;
	}
	return 1;
}

int hold_all(struct hold *hold, struct ptsight_error *error)
{
	// A thread in vfork stops only once its child is done, which may need the other threads.
	for (int attempt = 0, failures = 0; attempt < MAX_ATTEMPTS; attempt++) {
		hold->did_exec = false;
		int status = try_to_hold(hold, error);
		if (status > 0 && hold_first(hold) && !hold->did_exec) {
			// Only now, as such a stop would hold up an exec, and that a seizing.
			vector_each(thread, &hold->threads)
				if (thread->state == HELD_STILL)
					ptrace(PTRACE_SETOPTIONS, thread->tid, 0,
					       SEIZE_OPTIONS | PTRACE_O_TRACEEXIT);
			return 0;
		}
		hold_release(hold);

		// In the middle of an exec, a process seems for a moment to refuse, or to be gone.
		if (status && !hold->did_exec && (hold->has_ended || ++failures == MAX_FAILURES))
			return status < 0 ? status : fail(error, ESRCH, "it has just ended");
	}
	return fail(error, EBUSY,
		    "one of its threads waits in the kernel and does not stop; "
		    "try again once ps no longer shows it in state D");
}

int hold_after_exec(struct hold *hold, struct ptsight_error *error)
{
	TRY_MEMORY(vector_push(&hold->threads, (struct held_thread){ hold->pid, HELD_STOPPING }),
		   error);
	ptrace(PTRACE_INTERRUPT, hold->pid, 0, 0);
	ptrace(PTRACE_CONT, hold->pid, 0, 0);
	hold_settle(hold);
	return hold_first(hold) ? 0 : fail(error, ESRCH, "it was killed before it started");
}
