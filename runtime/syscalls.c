// Routing of the program's system calls.
#include "syscalls.h"

#include <asm/prctl.h>
#include <linux/prctl.h>

#include "log.h"
#include "note.h"
#include "switch.h"

#define USER_ADDRESS_LIMIT (1ul << 47)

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
	if (call->arguments[0] == PR_SET_SYSCALL_USER_DISPATCH)
		return -EINVAL; // it goes by the address of the call, which is now always ours
	long result = gated_syscall(call->number, call->arguments);
	if (result == 0 && call->arguments[0] == PR_SET_NAME)
		note_name();
	return result;
}

static long route(struct call *call)
{
	switch (call->number) {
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
	case __NR_rseq:
		// The kernel would never see a translated critical section, and so never abort one.
		return -ENOSYS;
	default:
		return call_with_wait_mask(call);
	}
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

void syscall_run(struct thread *thread, unsigned length)
{
	const uint64_t *regs = thread->regs;
	struct call call = {
		.thread = thread,
		.number = (int)regs[RAX],
		.arguments = { regs[RDI], regs[RSI], regs[RDX], regs[R10], regs[R8], regs[R9] },
		.next_pc = thread->pc + length,
	};
	log_syscall(thread);
	long result = route(&call);
	if (result == GATE_SKIPPED)
		log_retract_syscall(thread);
	else
		syscall_finish(thread, &call, result);
}
