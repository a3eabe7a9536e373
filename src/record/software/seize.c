// Seizing threads. The kernel makes that wait for an exec that is under way, and makes an exec wait
// until the tracer has reaped the threads that it kills, so a thread of our own does the reaping.
#include "record/software/seize.h"

#include <pthread.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/thread.h"
#include "record/proc.h"
#include "record/software/handover.h"
#include "record/software/status.h"

#define REAP_PERIOD_US 200

struct reaper {
	struct hold *hold;
	_Atomic size_t count; // of the hold's threads, which do not move meanwhile
	_Atomic bool is_done;
};

static void *reap(void *context)
{
	struct reaper *reaper = context;
	for (usleep(REAP_PERIOD_US); !reaper->is_done; usleep(REAP_PERIOD_US)) {
		for (size_t i = 0; i < reaper->count; i++) {
			struct held_thread *thread = &reaper->hold->threads.items[i];
			siginfo_t info = { 0 };
			if (thread->state != HELD_GONE && thread->tid != reaper->hold->pid &&
			    waitid(P_PID, (id_t)thread->tid, &info,
				   WEXITED | WNOHANG | WNOWAIT | __WALL) == 0 &&
			    info.si_pid && info.si_code != CLD_TRAPPED &&
			    waitpid(thread->tid, NULL, WNOHANG | __WALL) > 0)
				thread->state = HELD_GONE;
		}
	}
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

int seize_others(struct hold *hold, struct ptsight_error *error)
{
	AUTO(vector) struct id_list list = { 0 };
	int count = list_others(hold, &list) ? (int)list.all.count : fail_no_memory(error);
	struct reaper reaper = { hold, hold->threads.count };
	pthread_t thread;
	bool reaps = count > 0 && hold->threads.count + list.all.count > 1 &&
		     thread_start(&thread, reap, &reaper, 0);
	for (int i = 0; i < count; i++) {
		pid_t tid = list.all.items[i];
		if (ptrace(PTRACE_SEIZE, tid, 0, SEIZE_OPTIONS) == 0) {
			ptrace(PTRACE_INTERRUPT, tid, 0, 0);
			hold->threads.items[hold->threads.count++] =
				(struct held_thread){ tid, HELD_STOPPING };
			reaper.count++;
		} else if (errno != ESRCH && !thread_has_ended(tid)) {
			count = status_explain_refusal(tid, error);
		}
	}
	reaper.is_done = true;
	if (reaps)
		pthread_join(thread, NULL);
	return count;
}
