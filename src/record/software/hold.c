// Threads are polled, never waited for: the kernel does not report a main thread that has ended
// until the others have been reaped, and waiting for any child would take the program's status.
#include "record/software/hold.h"

#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "record/proc.h"
#include "record/software/handover.h"
#include "record/software/status.h"
#include "record/software/tracee.h"

#define OPTIONS (PTRACE_O_TRACEEXEC | PTRACE_O_TRACEEXIT | PTRACE_O_TRACESYSGOOD)
#define IDLE_NS NS_PER_MS
#define PATIENCE_NS (200 * NS_PER_MS)
#define MAX_ATTEMPTS 20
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

/** Looks for what no moving thread will report: the deaths of others, and an ended main thread. */
static void look_around(struct hold *hold)
{
	struct held_thread *main_thread = NULL;
	vector_each(thread, &hold->threads) {
		if (thread->state != HELD_GONE)
			look_at(hold, thread);
		if (thread->tid == hold->pid && is_moving(thread))
			main_thread = thread;
	}
	if (main_thread && thread_has_ended(hold->pid) && !look_at(hold, main_thread) &&
	    hold_first(hold))
		main_thread->state = HELD_GONE;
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

static bool is_held(const struct hold *hold, pid_t tid)
{
	vector_each(thread, &hold->threads)
		if (thread->tid == tid && thread->state != HELD_GONE)
			return true;
	return false;
}

static bool is_easily_woken(pid_t tid)
{
	char line[16];
	AUTO(file) FILE *file = proc_open(tid, "syscall");
	return file && fgets(line, sizeof(line), file) &&
	       fails_when_woken(strtoull(line, NULL, 10));
}

/** Lists the threads that are yet to be seized, and makes room for them; false without memory. */
static bool list_others(struct hold *hold, struct id_list *list)
{
	if (!proc_list(hold->pid, list))
		return false;
	size_t kept = 0;
	vector_each(tid, &list->all)
		if (!is_held(hold, *tid) && !thread_is_kernels(*tid) &&
		    (*tid != hold->pid || !thread_has_ended(*tid)))
			list->all.items[kept++] = *tid;
	list->all.count = kept;

	// Those that a signal for a traced thread could disturb are seized first, and let go last.
	for (size_t i = 0, front = 0; i < kept; i++) {
		pid_t tid = list->all.items[i];
		if (!is_easily_woken(tid))
			continue;
		list->all.items[i] = list->all.items[front];
		list->all.items[front++] = tid;
	}
	return vector_reserve(&hold->threads, hold->threads.count + kept);
}

/** Returns how many threads were not held yet, whether or not they still exist. */
static int seize_others(struct hold *hold, struct ptsight_error *error)
{
	struct id_list list = { 0 };
	int count = list_others(hold, &list) ? (int)list.all.count : fail_no_memory(error);
	for (int i = 0; i < count; i++) {
		pid_t tid = list.all.items[i];
		if (ptrace(PTRACE_SEIZE, tid, 0, OPTIONS) == 0) {
			ptrace(PTRACE_INTERRUPT, tid, 0, 0);
			hold->threads.items[hold->threads.count++] =
				(struct held_thread){ tid, HELD_STOPPING };
		} else if (errno != ESRCH && !thread_has_ended(tid)) {
			count = status_explain_refusal(tid, error);
		}
	}
	vector_fini(&list.all);
	return count;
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
	for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
		int status = try_to_hold(hold, error);
		if (status > 0 && hold_first(hold) && !hold->did_exec)
			return 0;
		hold_release(hold);
		TRY(status);
		if (status > 0 || hold->did_exec)
			return fail(error, ESRCH, "it has just ended, or started another program");
	}
	return fail(error, EBUSY,
		    "one of its threads waits in the kernel and does not stop; "
		    "try again once ps no longer shows it in state D");
}

int hold_after_exec(struct hold *hold, struct ptsight_error *error)
{
	if (!vector_push(&hold->threads, (struct held_thread){ hold->pid, HELD_STOPPING }))
		return fail_no_memory(error);
	ptrace(PTRACE_INTERRUPT, hold->pid, 0, 0);
	ptrace(PTRACE_CONT, hold->pid, 0, 0);
	hold_settle(hold);
	return hold_first(hold) ? 0 : fail(error, ESRCH, "it was killed before it started");
}
