// Following one thread through exec with ptrace.
#include "record/software/inject.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

#include "base/cleanup.h"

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

static pid_t wait_for(pid_t tid, int *status, int flags)
{
	pid_t result;
	while ((result = waitpid(tid, status, flags | __WALL)) < 0 && errno == EINTR)
		;
	return result;
}

enum tracee_state tracee_check(pid_t tid, bool wait, int *status)
{
	// A thread that does exec takes its leader's id, and its own is then no longer found.
	while (wait_for(tid, status, wait ? 0 : WNOHANG) > 0) {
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
	if (wait_for(tid, status, 0) < 0)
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

struct injection {
	pid_t pid;
	int memory; // /proc/PID/mem, which can write to code
	struct user_regs_struct program;
	sigset_t held_signals; // that came meanwhile
};

/** Runs to the next entry to, or exit from, a system call. A death is left for the detach. */
static bool run_to_syscall_stop(struct injection *injection)
{
	for (int status;;) {
		siginfo_t info;
		if (ptrace(PTRACE_SYSCALL, injection->pid, 0, 0) < 0)
			return false;
		while (waitid(P_PID, (id_t)injection->pid, &info,
			      WEXITED | WSTOPPED | WNOWAIT | __WALL) < 0)
			if (errno != EINTR)
				return false;
		errno = ESRCH;
		if (info.si_code != CLD_TRAPPED || wait_for(injection->pid, &status, 0) < 0)
			return false;
		if (WSTOPSIG(status) == SYSCALL_STOP)
			return true;
		if (stop_signal(status))
			sigaddset(&injection->held_signals, WSTOPSIG(status));
	}
}

/** Has the process map @size bytes, by a system call that borrows its first instruction's place. */
static bool map_remotely(struct injection *injection, size_t size, uint64_t *address)
{
	const uint16_t syscall_instruction = X86_SYSCALL;
	uint8_t original[SYSCALL_INSN_BYTES];
	struct user_regs_struct regs = injection->program;
	regs.rax = SYS_mmap;
	regs.rdi = regs.r9 = 0;
	regs.rsi = size;
	regs.rdx = PROT_READ | PROT_WRITE | PROT_EXEC;
	regs.r10 = MAP_PRIVATE | MAP_ANONYMOUS;
	regs.r8 = UINT64_MAX;

	uint64_t entry = regs.rip;
	if (!memory_read(injection->memory, entry, original, sizeof(original)) ||
	    !memory_write(injection->memory, entry, &syscall_instruction, sizeof(original)))
		return false;
	bool called = ptrace(PTRACE_SETREGS, injection->pid, 0, &regs) == 0 &&
		      run_to_syscall_stop(injection) && run_to_syscall_stop(injection) &&
		      ptrace(PTRACE_GETREGS, injection->pid, 0, &regs) == 0;
	if (!memory_write(injection->memory, entry, original, sizeof(original)) || !called)
		return false;
	*address = regs.rax;
	errno = -(int)regs.rax;
	return regs.rax < -4096ull;
}

/** Returns the address of the runtime, or 0. */
static uint64_t load_runtime(struct injection *injection, struct payload *payload)
{
	uint64_t base;
	payload->boot.program_pc = injection->program.rip;
	payload->boot.program_sp = injection->program.rsp;
	payload->boot.program_flags = injection->program.eflags;
	bool loaded = map_remotely(injection, payload_bytes(payload), &base) &&
		      payload_write(payload, injection->memory, base);
	return loaded ? base : 0;
}

int tracee_inject(pid_t pid, struct payload *payload, uint64_t *base, struct ptsight_error *error)
{
	AUTO(fd) int memory = memory_open(pid);
	struct injection injection = { .pid = pid, .memory = memory };
	sigemptyset(&injection.held_signals);

	// The registers are final only once exec has returned.
	bool stopped = memory >= 0 && run_to_syscall_stop(&injection) &&
		       ptrace(PTRACE_GETREGS, pid, 0, &injection.program) == 0;
	*base = stopped ? load_runtime(&injection, payload) : 0;
	int status = *base ? 0 : fail_errno(error, "cannot put the recorder into it");
	if (stopped) {
		injection.program.rip =
			*base ? *base + runtime_header().entry : injection.program.rip;
		ptrace(PTRACE_SETREGS, pid, 0, &injection.program);
	}
	for (int number = 1; number < NSIG; number++)
		if (sigismember(&injection.held_signals, number) == 1)
			kill(pid, number);
	return status;
}
