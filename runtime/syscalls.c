// Routing of the program's system calls.
#include "syscalls.h"

#include <asm/prctl.h>
#include <linux/prctl.h>
#include <linux/seccomp.h>

#include "confine.h"
#include "log.h"
#include "native.h"
#include "note.h"
#include "parking.h"
#include "repeatable.h"
#include "rseq.h"
#include "seals.h"
#include "switch.h"
#include "syscall_log.h"

static long call_arch_prctl(struct call *call)
{
	uint64_t *base = &call->thread->program_gs;
	switch ((int)call->arguments[0]) {
	case ARCH_SET_GS:
		if (call->arguments[1] >= USER_ADDRESS_LIMIT)
			return -EPERM;
		*base = call->arguments[1];
		return 0;
	case ARCH_GET_GS:
		return copy_checked((void *)call->arguments[1], base, sizeof(*base)) ? 0 : -EFAULT;
	default:
		// Translated calls and returns are jumps, which a shadow stack would not follow.
		if (call->arguments[0] >> 8 == 0x50)
			return -EINVAL;
		return gated_syscall(call->number, call->arguments);
	}
}

static long call_prctl(struct call *call)
{
	const uint64_t *arguments = call->arguments;
	if (arguments[0] == PR_SET_SYSCALL_USER_DISPATCH && arguments[1])
		call_hand_back(call,
			       "it dispatches system calls by the address that they come from");
	if (arguments[0] == PR_SET_SECCOMP && (arguments[1] == SECCOMP_MODE_STRICT || arguments[2]))
		return confine_set(call, arguments[1] == SECCOMP_MODE_STRICT ? 0 : arguments[2],
				   false);
	if (arguments[0] == PR_SET_TSC && arguments[1] == PR_TSC_SIGSEGV) {
		if (boot_parameters.logs_times)
			call_hand_back(call, "it forbids reading the TSC, which --timing needs");
		confine_require_clock(call);
		clock_lacks_tsc = true;
	}
	long result = gated_syscall(call->number, call->arguments);
	if (result == 0 && call->arguments[0] == PR_SET_NAME)
		note_name();
	return result;
}

static long call_seccomp(struct call *call)
{
	// Libraries ask for features with a filter that is null, and with strict mode and a flag.
	const uint64_t *arguments = call->arguments;
	if (arguments[0] == SECCOMP_SET_MODE_STRICT
		    ? !arguments[1] && !arguments[2]
		    : arguments[0] == SECCOMP_SET_MODE_FILTER && arguments[2])
		return confine_set(call, arguments[2], arguments[1] & SECCOMP_FILTER_FLAG_TSYNC);
	return gated_syscall(call->number, call->arguments);
}

/** A SIGSEGV would be lost if a sample were pending at the thread that it is for. */
static long call_signal_thread(const struct call *call)
{
	bool is_segv = (int)call->arguments[call->number == __NR_tkill ? 1 : 2] == SIGSEGV;
	if (is_segv)
		gate_hold_all(true);
	long result = gated_syscall(call->number, call->arguments);
	if (is_segv)
		gate_hold_all(false);
	return result;
}

static long route(struct call *call)
{
	// The kernel must see a call that a filter minds. A tracer or a listener may yet allow it.
	if (!confine_allows(call))
		return gated_syscall(call->number, call->arguments);
	switch (call->number) {
	case __NR_brk:
		return call_brk(call);
	case __NR_ptrace:
		return call_ptrace(call);
	case __NR_mmap:
		return call_mmap(call);
	case __NR_mprotect:
	case __NR_pkey_mprotect:
		return call_mprotect(call);
	case __NR_munmap:
		return call_munmap(call);
	case __NR_mremap:
		return call_mremap(call);
	case __NR_shmat:
		return call_shmat(call);
	case __NR_personality:
		return call_personality(call);
	case __NR_mlockall:
		// Most of the runtime's memory is never touched, and should stay that way.
		call->arguments[0] |= call->arguments[0] ? MCL_ONFAULT : 0;
		return gated_syscall(call->number, call->arguments);
	case __NR_getrlimit:
	case __NR_setrlimit:
	case __NR_prlimit64:
		return call_limit(call);
	case __NR_clone:
	case __NR_clone3:
	case __NR_fork:
	case __NR_vfork:
		return call_clone(call);
	case __NR_unshare:
	case __NR_setns:
		return call_unshare(call);
	case __NR_exit:
	case __NR_exit_group:
		return call_exit(call);
	case __NR_execve:
	case __NR_execveat:
		return call_exec(call);
	case __NR_rt_sigaction:
		return call_sigaction(call);
	case __NR_rt_sigprocmask:
		return call_sigprocmask(call);
	case __NR_sigaltstack:
		return call_sigaltstack(call);
	case __NR_rt_sigreturn:
		return call_sigreturn(call);
	case __NR_arch_prctl:
		return call_arch_prctl(call);
	case __NR_prctl:
		return call_prctl(call);
	case __NR_seccomp:
		return call_seccomp(call);
	case __NR_tkill:
	case __NR_tgkill:
	case __NR_rt_tgsigqueueinfo:
		return call_signal_thread(call);
	case __NR_rseq:
		return call_rseq(call);
	default:
		return call_with_wait_mask(call);
	}
}

void call_hand_back(const struct call *call, const char *why)
{
	seals_end_call(call->thread);
	log_retract_syscall(call->thread);
	native_hand_back(call->thread, why);
}

void syscall_finish(struct thread *thread, const struct call *call, long result)
{
	thread->regs[RCX] = call->next_pc;
	thread->regs[R11] = thread->flags;
	if (result == GATE_REWOUND)
		return;
	thread->regs[RAX] = (uint64_t)result;
	thread->pc = call->next_pc;
}

/** Tells whether an interruption may be one that the program would not have had by itself. */
static bool may_be_needless(const struct call *call)
{
	if (call->thread->attention) // the debugger may hold the signal back
		return boot_parameters.is_debugged && call->number != __NR_close;
	if (control.order == ORDER_LEAVE) // see native_is_call_to_leave()
		return call->number != __NR_close;
	return (boot_parameters.is_guest || boot_parameters.is_debugged) &&
	       fails_when_woken((uint64_t)call->number);
}

/** Only its parent learns of a signal that a child could not catch, or had blocked. */
static void note_reaped(const struct call *call, long result)
{
	const uint64_t *arguments = call->arguments;
	siginfo_t info = { 0 };
	int status;
	if (call->number == __NR_waitid)
		copy_checked(&info, (const void *)arguments[2], sizeof(info));
	else if (result > 0 && copy_checked(&status, (const void *)arguments[1], sizeof(status)) &&
		 (status & 0x7f) && (status & 0x7f) != 0x7f) {
		info.si_code = CLD_KILLED;
		info.si_pid = (int)result;
		info.si_status = status & 0x7f;
	}
	if (info.si_code == CLD_KILLED || info.si_code == CLD_DUMPED)
		note_send((struct note){ NOTE_KILLED, .killed = { (uint32_t)info.si_pid,
								  (uint32_t)info.si_status } },
			  "", 0);
}

/** Returns false if the call was skipped. */
static bool make_call(struct thread *thread, unsigned length)
{
	struct call call = call_at(thread, length);
	int32_t restart = thread->restart;
	thread->restart = RESTART_NONE;
	if (unlikely(perf_map_is_unread))
		perf_map_protect(&call);
	bool is_logged = boot_parameters.logs_syscalls && thread->slot && !thread->paused_log;
	if (is_logged)
		syscall_log_arguments(&call);
	log_syscall(thread);
	time_begin_call(&call);
	if (is_logged)
		log_date_syscall(thread, call.start_ns = thread->time.call_start_ns);
	seals_begin_call(&call);
	if (unlikely(memory_may_be_patched))
		memory_note_write(&call);
	long result = route(&call);
	seals_end_call(thread);
	time_note_result(&call, result);
	if (result == GATE_SKIPPED) {
		thread->restart = restart;
		return false;
	}
	bool is_needless = result == -EINTR && may_be_needless(&call);
	if (call.start_ns && !is_needless && (result != GATE_REWOUND || !control.order))
		syscall_log_result(&call, result == GATE_REWOUND ? RESTART_IF_ASKED : result);
	if (unlikely(boot_parameters.is_repeatable) && result > 0)
		repeatable_take_result(&call, result);
	if (result >= 0)
		signals_watch_descriptors(&call, result);
	if (result >= 0 && (call.number == __NR_openat || call.number == __NR_open))
		perf_map_note_open(&call, (int)result);
	else if (result >= 0 && (call.number == __NR_rename || call.number == __NR_renameat ||
				 call.number == __NR_renameat2))
		perf_map_note_rename(&call);
	else if (result >= 0 && (call.number == __NR_wait4 || call.number == __NR_waitid))
		note_reaped(&call, result);
	else if (result >= 0 && (int)call.arguments[0] == perf_map_fd)
		perf_map_note_use(&call, result);
	if (is_needless) {
		thread->restart = RESTART_WITHOUT_HANDLER;
		result = GATE_REWOUND;
	}
	syscall_finish(thread, &call, result);
	if (thread->restart == RESTART_BY_BLOCK)
		thread->regs[RAX] = __NR_restart_syscall;
	return true;
}

void syscall_run(struct thread *thread, unsigned length)
{
	if (!make_call(thread, length))
		log_retract_syscall(thread);
}

void syscall_continue(struct thread *thread)
{
	uint8_t bytes[SYSCALL_INSN_BYTES];
	if (!copy_checked(bytes, (const void *)thread->pc, sizeof(bytes)) ||
	    load_u16(bytes) != X86_SYSCALL)
		return;
	log_resume(thread);
	syscall_run(thread, sizeof(bytes));
}

void syscall_meet_handler(struct thread *thread, bool asks_for_restart)
{
	int32_t restart = thread->restart;
	thread->restart = RESTART_NONE;
	if (restart == RESTART_ALWAYS || (restart == RESTART_IF_ASKED && asks_for_restart))
		return;
	if (thread->log_running)
		log_syscall(thread);
	thread->regs[RAX] = (uint64_t)-EINTR;
	thread->pc += SYSCALL_INSN_BYTES;
}
