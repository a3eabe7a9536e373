// The recorder's only use of ptrace.
#include "record/software/inject.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "base/cleanup.h"

#define USER_CODE_SEGMENT_64 0x33
#define SYSCALL_STOP (SIGTRAP | 0x80)

extern const uint8_t runtime_image[], runtime_image_end[];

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

static int event_of(int status)
{
	return status >> 16;
}

static pid_t wait_for(pid_t tid, int *status, int flags)
{
	pid_t result;
	while ((result = waitpid(tid, status, flags | __WALL)) < 0 && errno == EINTR)
		;
	return result;
}

/** Returns the signal that a stop was about to deliver, or 0. */
static long signal_of(int status)
{
	return event_of(status) || WSTOPSIG(status) == SYSCALL_STOP ? 0 : WSTOPSIG(status);
}

enum tracee_state tracee_check(pid_t tid, bool wait, int *status)
{
	// A thread that does exec takes its leader's id, and its own is then no longer found.
	while (wait_for(tid, status, wait ? 0 : WNOHANG) > 0) {
		if (!WIFSTOPPED(*status))
			return TRACEE_GONE;
		if (event_of(*status) == PTRACE_EVENT_EXEC)
			return TRACEE_AT_EXEC;
		bool job_stop =
			event_of(*status) == PTRACE_EVENT_STOP && WSTOPSIG(*status) != SIGTRAP;
		ptrace(job_stop ? PTRACE_LISTEN : PTRACE_CONT, tid, 0, signal_of(*status));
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
	if (event_of(*status) == PTRACE_EVENT_EXEC)
		return TRACEE_AT_EXEC;
	return detach_with_signal(tid, signal_of(*status), status);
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
		return fail(error, ENOTSUP,
			    "it is a 32-bit program, and only 64-bit ones can be traced");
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
		if (signal_of(status))
			sigaddset(&injection->held_signals, WSTOPSIG(status));
	}
}

static bool write_memory(const struct injection *injection, uint64_t vaddr, const void *bytes,
			 size_t size)
{
	return pwrite(injection->memory, bytes, size, (off_t)vaddr) == (ssize_t)size;
}

/** Has the process map @size bytes, by a system call that borrows its first instruction's place. */
static bool map_remotely(struct injection *injection, size_t size, uint64_t *address)
{
	static const uint8_t syscall_instruction[2] = { 0x0f, 0x05 };
	uint8_t original[sizeof(syscall_instruction)];
	struct user_regs_struct regs = injection->program;
	regs.rax = SYS_mmap;
	regs.rdi = regs.r9 = 0;
	regs.rsi = size;
	regs.rdx = PROT_READ | PROT_WRITE | PROT_EXEC;
	regs.r10 = MAP_PRIVATE | MAP_ANONYMOUS;
	regs.r8 = UINT64_MAX;

	uint64_t entry = regs.rip;
	if (pread(injection->memory, original, sizeof(original), (off_t)entry) !=
		    sizeof(original) ||
	    !write_memory(injection, entry, syscall_instruction, sizeof(original)))
		return false;
	bool called = ptrace(PTRACE_SETREGS, injection->pid, 0, &regs) == 0 &&
		      run_to_syscall_stop(injection) && run_to_syscall_stop(injection) &&
		      ptrace(PTRACE_GETREGS, injection->pid, 0, &regs) == 0;
	if (!write_memory(injection, entry, original, sizeof(original)) || !called)
		return false;
	*address = regs.rax;
	errno = -(int)regs.rax;
	return regs.rax < -4096ull;
}

/** Returns where the runtime starts, or 0. */
static uint64_t load_runtime(struct injection *injection, struct boot *boot)
{
	struct runtime_header header;
	uint64_t base;
	memcpy(&header, runtime_image, sizeof(header));
	boot->program_pc = injection->program.rip;
	boot->program_sp = injection->program.rsp;
	boot->program_flags = injection->program.eflags;
	bool loaded = map_remotely(injection, header.end, &base) &&
		      write_memory(injection, base, runtime_image,
				   (size_t)(runtime_image_end - runtime_image)) &&
		      write_memory(injection, base + header.boot, boot, sizeof(*boot));
	return loaded ? base + header.entry : 0;
}

int tracee_inject(pid_t pid, struct boot *boot, struct ptsight_error *error)
{
	char path[64];
	snprintf(path, sizeof(path), "/proc/%d/mem", pid);
	AUTO(fd) int memory = open(path, O_RDWR | O_CLOEXEC);
	struct injection injection = { .pid = pid, .memory = memory };
	sigemptyset(&injection.held_signals);

	// The registers are final only once exec has returned.
	bool stopped = memory >= 0 && run_to_syscall_stop(&injection) &&
		       ptrace(PTRACE_GETREGS, pid, 0, &injection.program) == 0;
	uint64_t entry = stopped ? load_runtime(&injection, boot) : 0;
	int status = entry ? 0 : fail_errno(error, "cannot put the recorder into it");
	if (stopped) {
		injection.program.rip = entry ? entry : injection.program.rip;
		ptrace(PTRACE_SETREGS, pid, 0, &injection.program);
	}
	for (int number = 1; number < NSIG; number++)
		if (sigismember(&injection.held_signals, number) == 1)
			kill(pid, number);
	return status;
}
