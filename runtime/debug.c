// The runtime's side of record/software/halt.h.
#include "debug.h"

#include <linux/futex.h>
#include <linux/prctl.h>

#include "cache.h"
#include "kernel_writes.h"
#include "log.h"
#include "native.h"
#include "regions.h"
#include "shmem.h"
#include "signals.h"
#include "switch.h"

_Static_assert(sizeof(siginfo_t) == SIGINFO_BYTES, "a halt holds a whole siginfo");

static bool is_debugged(const struct thread *thread)
{
	return thread->slot && !shmem_debugging()->is_over;
}

bool debug_breaks_at(uint64_t pc)
{
	const struct debugging *debugging = shmem_debugging();
	uint32_t low = 0, high = MIN(debugging->breakpoint_count, MAX_BREAKPOINTS);
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		if (debugging->breakpoints[middle] == pc)
			return true;
		if (debugging->breakpoints[middle] < pc)
			low = middle + 1;
		else
			high = middle;
	}
	return false;
}

/** Every thread comes here before it runs on, and the first one empties the cache. */
static void follow_changes(void)
{
	static uint32_t generation;
	const struct debugging *debugging = shmem_debugging();
	process_lock();
	if (generation != debugging->generation) {
		generation = debugging->generation;
		boot_parameters.logs_places = debugging->logs_places;
		for (uint32_t i = 0; i < MIN(debugging->patch_count, MAX_PATCHES); i++)
			regions_note_patch(debugging->patches[i]);
		cache_stop_threads();
		cache_resume_threads(true);
	}
	process_unlock();
}

/** The wait has no timeout, which would overwrite the kernel's note of a call to restart. */
static void wait_for_action(struct slot *slot)
{
	slot->request = REQUEST_HALT;
	shmem_ring();
	do {
		while (!control.order)
			sys(futex, &control.order, FUTEX_WAIT_PRIVATE, ORDER_NONE, 0);
		if (control.order == ORDER_LEAVE)
			return;
		checkpoint(NULL);
	} while (slot->halt.action == ACTION_STAY);
}

/** Signals are blocked. Returns the one that the debugger wants delivered, or 0. */
static int wait_for_debugger(struct thread *thread, enum halt_reason reason)
{
	struct halt *halt = &thread->slot->halt;
	if (thread->log_running)
		log_interrupt(thread);
	log_publish(thread);
	*halt = (struct halt){ .flags = thread->flags,
			       .pc = thread->pc,
			       .gs_base = thread->program_gs,
			       .reason = reason,
			       .syscall = thread->caught_syscall };
	thread->due_halt = thread->due_halt == reason ? HALT_NONE : thread->due_halt;
	thread->caught_pc = reason == HALT_SYSCALL_ENTRY ? thread->pc : thread->caught_pc;
	memcpy(halt->regs, thread->regs, sizeof(halt->regs));
	memcpy(halt->siginfo, &thread->arrival.info, sizeof(halt->siginfo));

	wait_for_action(thread->slot);

	if (halt->pc != thread->pc)
		thread->restart = RESTART_NONE;
	memcpy(thread->regs, halt->regs, sizeof(halt->regs));
	thread->flags = (halt->flags & RESTORED_FLAGS) | RESERVED_FLAGS;
	thread->pc = halt->pc;
	thread->program_gs = halt->gs_base;
	thread->step = (struct step){ halt->action == ACTION_STEP, halt->pc, halt->range_start,
				      halt->range_end };
	follow_changes();
	return halt->signal <= SIGNAL_COUNT ? (int)halt->signal : 0;
}

/** Goes on under the real @mask, after the signal @number if that is not 0. */
static _Noreturn void go_on(struct thread *thread, sigset_t mask, int number)
{
	if (!number) {
		signals_set_mask(mask);
		dispatch_again();
	}
	// A debugger that calls a function holds back the signal, and gives it afterwards.
	thread->forced = thread->arrival.info;
	if (thread->forced.si_signo != number) {
		thread->forced = (siginfo_t){ 0 };
		thread->forced.si_signo = number;
	}
	thread->forced_is_fault = false;
	thread->forced_mask = mask;
	thread->has_forced_mask = thread->is_signal_approved = true;
	signals_set_mask(signals_blockable());
	fault_on_purpose();
}

static _Noreturn void halt(struct thread *thread, enum halt_reason reason)
{
	sigset_t all = ~0ul, mask = 0;
	sys(rt_sigprocmask, SIG_SETMASK, &all, &mask, sizeof(mask));
	go_on(thread, mask, thread->attention ? 0 : wait_for_debugger(thread, reason));
}

void debug_start(struct thread *thread)
{
	sys(prctl, PR_SET_PDEATHSIG, SIGKILL);
	sigset_t all = ~0ul, mask = 0;
	sys(rt_sigprocmask, SIG_SETMASK, &all, &mask, sizeof(mask));
	int number = wait_for_debugger(thread, HALT_STARTED);
	go_on(thread, mask, thread->attention ? 0 : number);
}

void debug_reach(struct thread *thread)
{
	if (is_debugged(thread) && !thread->attention && debug_breaks_at(thread->pc))
		halt(thread, HALT_BREAKPOINT);
}

void debug_visit(struct thread *thread, bool has_branched)
{
	struct step *step = &thread->step;
	uint64_t pc = thread->pc;
	step->is_on &= is_debugged(thread);
	if (thread->due_halt && is_debugged(thread))
		halt(thread, thread->due_halt);
	if (step->is_on && (has_branched || pc != step->pc)) {
		if (pc < step->start || pc >= step->end || debug_breaks_at(pc))
			halt(thread, HALT_STEPPED);
		step->pc = pc;
	}
	if (control.order == ORDER_HALT && thread->slot)
		halt(thread, HALT_NONE);
}

static bool is_caught(uint32_t number)
{
	number = MIN(number, CATCHABLE_SYSCALLS - 1);
	return shmem_debugging()->caught_syscalls[number / 64] >> number % 64 & 1;
}

/** Returns a hash of the watched bytes that @call may write. The CPU does not trap the kernel. */
static uint64_t hash_watched(const struct call *call)
{
	uint64_t hash = 0;
	for (unsigned i = 0; i < MAX_WATCHPOINTS; i++) {
		struct watchpoint watched = shmem_debugging()->watchpoints[i];
		uint64_t value = 0;
		if (watched.size &&
		    call_may_write(call,
				   (struct span){ watched.vaddr, watched.vaddr + watched.size }))
			copy_checked(&value, (const void *)watched.vaddr,
				     MIN(watched.size, sizeof(value)));
		hash = hash * 0x9e3779b97f4a7c15u + value;
	}
	return hash;
}

void debug_run_syscall(struct thread *thread, unsigned length)
{
	const struct call call = call_at(thread, length);
	uint32_t number = (uint32_t)call.number;
	uint64_t pc = thread->pc;
	if (!is_debugged(thread)) {
		syscall_run(thread, length);
		return;
	}
	thread->caught_syscall = number;
	// A call that a halt has interrupted is made again, and is still the same one.
	if (is_caught(number) && thread->caught_pc != pc && !thread->restart)
		halt(thread, HALT_SYSCALL_ENTRY);
	uint64_t before = hash_watched(&call);
	syscall_run(thread, length);
	if (thread->pc == pc)
		return;
	thread->caught_pc = 0;
	thread->due_halt = hash_watched(&call) != before ? HALT_WATCHPOINT
			   : is_caught(number)		 ? HALT_SYSCALL_RETURN
							 : HALT_NONE;
}

void debug_start_thread(struct thread *thread)
{
	bool has_any = false;
	for (unsigned i = 0; i < MAX_WATCHPOINTS; i++)
		has_any |= shmem_debugging()->watchpoints[i].size != 0;
	if (has_any && is_debugged(thread))
		shmem_ask(thread->slot, REQUEST_WATCHPOINTS);
}

enum trap_verdict debug_take_trap(struct thread *thread, const siginfo_t *info,
				  struct sigcontext *machine)
{
	uint64_t pc = thread->trapped_pc;
	bool is_trap = info->si_signo == SIGTRAP &&
		       (info->si_code == TRAP_HWBKPT || (info->si_code == TRAP_TRACE && pc));
	thread->trapped_pc = 0;
	machine->eflags &= pc ? ~(uint64_t)TRAP_FLAG : UINT64_MAX;
	if (!is_trap || !cache_zone_at(machine->rip))
		return is_trap ? TRAP_IS_HANDLED : TRAP_IS_PROGRAMS;
	// The code of a call would be rolled back, and trap again. So it is stepped to its end.
	pc = pc ?: marks_transfer_at(machine->rip - 1);
	if (!pc || marks_transfer_at(machine->rip) != pc) {
		thread->due_halt = HALT_WATCHPOINT;
		return TRAP_NEEDS_HALT;
	}
	thread->trapped_pc = pc;
	machine->eflags |= TRAP_FLAG;
	return TRAP_IS_HANDLED;
}

void debug_offer_signal(struct thread *thread)
{
	int number = thread->arrival.info.si_signo;
	bool is_approved = thread->is_signal_approved;
	thread->is_signal_approved = false;
	if (is_approved || !is_debugged(thread) ||
	    shmem_debugging()->passed_signals & SIGNAL_BIT(number))
		return;
	int wanted = wait_for_debugger(thread, HALT_SIGNAL);
	if (wanted == number)
		return;
	thread->attention &= ~(uint32_t)ATTENTION_ARRIVAL;
	go_on(thread, thread->arrival.mask & signals_blockable(), wanted);
}

void debug_leave(void)
{
	sys(prctl, PR_SET_PDEATHSIG, 0);
}
