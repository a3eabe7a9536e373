// What the CPU, or the kernel, would do. The log gets what Intel PT would show of it.
#include "rare.h"

#include "keys.h"
#include "log.h"
#include "native.h"
#include "seals.h"
#include "signals.h"
#include "switch.h"

#define IRET_FLAGS (RESTORED_FLAGS | NESTED_TASK_FLAG | CPUID_FLAG)
#define LEGACY_EXIT 1
#define LEGACY_EXIT_GROUP 252

void rare_check(struct thread *thread, enum exit_kind kind)
{
	uint16_t flags;
	if (kind == EXIT_WRPKRU && !keys_spare_runtime((uint32_t)thread->regs[RAX]))
		native_hand_back(thread, "it locks the default protection key");
	if (kind == EXIT_POPF &&
	    copy_checked(&flags, (const void *)thread->regs[RSP], sizeof(flags)) &&
	    flags & TRAP_FLAG)
		native_hand_back(thread, "it steps through itself with the trap flag");
}

/** These bear on files, ids and time, and on nothing that the runtime keeps track of. */
static bool is_plain_legacy_call(uint32_t number)
{
	switch (number) {
	case 3 ... 10:	  // read to unlink
	case 12 ... 25:	  // chdir to stime
	case 27 ... 47:	  // alarm to getgid
	case 49 ... 50:	  // geteuid, getegid
	case 54 ... 66:	  // ioctl to setsid
	case 78:	  // gettimeofday
	case 122:	  // uname
	case 140 ... 148: // llseek to fdatasync
	case 158:	  // sched_yield
	case 162:	  // nanosleep
	case 180 ... 183: // pread64 to getcwd
	case 193 ... 202: // truncate64 to getegid32
	case 224:	  // gettid
	case 240:	  // futex
	case 265:	  // clock_gettime
	case 295:	  // openat
		return true;
	default:
		return false;
	}
}

void rare_run_legacy_syscall(struct thread *thread, unsigned length)
{
	uint32_t number = (uint32_t)thread->regs[RAX];
	bool exits = (number == LEGACY_EXIT || number == LEGACY_EXIT_GROUP) && !thread->filter_set;
	if (!exits && !is_plain_legacy_call(number))
		native_hand_back(thread, "it makes a 32-bit system call (int $0x80) that may bear "
					 "on its memory, signals or threads");
	process_lock();
	seals_forbid();
	process_unlock();

	struct call call = { thread, -1, { (uint32_t)thread->regs[RBX] } };
	log_syscall(thread);
	time_begin_call(&call);
	call.number = number == LEGACY_EXIT ? __NR_exit : __NR_exit_group;
	long result = exits ? call_exit(&call) : gated_legacy_syscall();
	if (result == GATE_SKIPPED) {
		log_retract_syscall(thread);
		return;
	}
	thread->regs[RAX] = (uint64_t)result;
	thread->pc += length;
}

/** The flow has stopped, and goes on at @pc. */
static void land(struct thread *thread, uint64_t pc, uint64_t sp)
{
	thread->pc = pc;
	thread->regs[RSP] = sp;
	log_hint(thread, HINT_LANDING, sp);
}

void rare_run_far_return(struct thread *thread, bool is_iret)
{
	struct {
		uint64_t pc, cs, flags, sp, ss;
	} frame = { .flags = thread->flags, .sp = thread->regs[RSP] + 16, .ss = USER_DATA_SEGMENT };
	if (!copy_checked(&frame, (const void *)thread->regs[RSP], is_iret ? sizeof(frame) : 16) ||
	    (uint16_t)frame.cs != USER_CODE_SEGMENT || (uint16_t)frame.ss != USER_DATA_SEGMENT ||
	    frame.pc >= USER_ADDRESS_LIMIT || frame.flags & TRAP_FLAG ||
	    (is_iret && thread->flags & NESTED_TASK_FLAG))
		native_hand_back(thread, "it makes a far return to another mode or segment");
	log_syscall(thread);
	thread->flags = (frame.flags & IRET_FLAGS) | RESERVED_FLAGS;
	land(thread, frame.pc, frame.sp);
}

void rare_abort_transaction(struct thread *thread, int32_t distance)
{
	thread->pc += XBEGIN_BYTES;
	log_interrupt(thread);
	thread->pc += (uint64_t)(int64_t)distance;
	thread->regs[RAX] = 0; // no retry would succeed
}

/** The kernel emulates the call and its return. If it faults instead, so will the program. */
void rare_run_vsyscall(struct thread *thread)
{
	typedef uint64_t vsyscall(uint64_t, uint64_t, uint64_t);
	uint64_t *regs = thread->regs, return_pc;
	if (!copy_checked(&return_pc, (const void *)regs[RSP], sizeof(return_pc)))
		native_hand_back(thread, "it jumps to the vsyscall page without a stack");
	log_interrupt(thread);
	regs[RAX] = ((vsyscall *)thread->pc)(regs[RDI], regs[RSI], regs[RDX]);
	land(thread, return_pc, regs[RSP] + sizeof(return_pc));
}
