// The one handler that the kernel calls. It runs with every signal blocked, takes no lock, and
// always returns.
#include "signals.h"

#include "cache.h"
#include "debug.h"
#include "log.h"
#include "native.h"
#include "switch.h"

#define LEGACY_VECTOR_STATE_BYTES 512
#define GIVE_UP_DEPTH (32ul << 10) // on the runtime's stack, below the `struct call` under way

static bool is_within(uint64_t address, const void *start, const void *end)
{
	return address >= (uint64_t)start && address < (uint64_t)end;
}

static void send_to_dispatcher(struct sigcontext *machine)
{
	machine->rip = (uint64_t)dispatch_again;
	machine->eflags &= ~(uint64_t)TRAP_FLAG;
}

/** Covers the instants between a look at thread.attention and what depends on it. */
static void leave_windows(struct sigcontext *machine)
{
	if (is_within(machine->rip, (const void *)cache_enter, cache_enter_end))
		send_to_dispatcher(machine);
	else if (is_within(machine->rip, gate_window, gate_done))
		machine->rip = (uint64_t)(machine->rcx == (uint64_t)gate_done ? gate_rewound
									      : gate_skipped);
	else if (is_within(machine->rip, legacy_gate_window, legacy_gate_done))
		machine->rip = (uint64_t)gate_skipped;
}

/** Keeps the signal for the dispatcher, and blocks all others until that has delivered it. */
static void arrive(struct thread *thread, const siginfo_t *info, bool is_fault,
		   struct ucontext *context)
{
	// The runtime never touches vector state, so this is the program's wherever the signal hit.
	const struct _fpstate *vectors = context->uc_mcontext.fpstate;
	struct arrival *arrival = &thread->arrival;
	arrival->vector_state_size = vectors->sw_reserved.magic1 == FP_XSTATE_MAGIC1
					     ? vectors->sw_reserved.extended_size
					     : LEGACY_VECTOR_STATE_BYTES;
	memcpy(arrival->vector_state, vectors, arrival->vector_state_size);

	arrival->info = *info;
	arrival->is_fault = is_fault;
	arrival->machine = context->uc_mcontext;
	arrival->context_flags = context->uc_flags;
	arrival->mask = arrival->mask_in_force = context->uc_sigmask;
	context->uc_sigmask = signals_blockable();
	thread->attention |= ATTENTION_ARRIVAL;
}

/** Fills in what the CPU would have said of a breakpoint or a failed fetch. */
static void describe_forced_fault(const siginfo_t *info, struct sigcontext *machine)
{
	enum {
		BREAKPOINT = 3,
		PAGE_FAULT = 14,
		PRESENT = 1,
		USER_FETCH = 0x14
	};
	if (info->si_signo == SIGTRAP) {
		machine->trapno = BREAKPOINT;
	} else if (info->si_code != SI_KERNEL) {
		machine->trapno = PAGE_FAULT;
		machine->err =
			USER_FETCH |
			(info->si_signo == SIGSEGV && info->si_code == SEGV_ACCERR ? PRESENT : 0);
		machine->cr2 = (uint64_t)info->si_addr;
	}
}

static void fault_in_runtime(struct thread *thread, const siginfo_t *info, struct ucontext *context)
{
	struct sigcontext *machine = &context->uc_mcontext;
	if (machine->rip == (uint64_t)copy_access) {
		thread->copy_signal = info->si_signo;
		machine->rip = (uint64_t)copy_failed;
	} else if (machine->rip == (uint64_t)fault_on_purpose) {
		if (thread->has_forced_mask)
			context->uc_sigmask = thread->forced_mask;
		thread->has_forced_mask = false;
		if (thread->forced_is_fault)
			describe_forced_fault(&thread->forced, machine);
		// If another signal slipped in, it goes first, and the instruction runs again.
		if (!(thread->attention & ATTENTION_ARRIVAL))
			arrive(thread, &thread->forced, thread->forced_is_fault, context);
		send_to_dispatcher(machine);
	} else {
		// As by a call. The CPU will do whatever it does with that code.
		machine->rip = (uint64_t)native_give_up;
		machine->rdi = (uint64_t)(info->si_signo == SIGBUS
						  ? "the file of its code has been cut short"
						  : "its code cannot be read");
		machine->rsp = ALIGN_DOWN((uint64_t)thread->stack_top - GIVE_UP_DEPTH, 16) - 8;
		machine->eflags &= ~(uint64_t)(DIRECTION_FLAG | ALIGNMENT_CHECK_FLAG);
	}
}

/** Tells whether a fault in the cache is the runtime's own way of calling the dispatcher. */
static bool is_our_fault(const struct thread *thread, const siginfo_t *info, uint64_t rip)
{
	uint64_t address = (uint64_t)info->si_addr;
	return info->si_signo == SIGSEGV &&
	       (log_is_guard(thread, address) || address - rip < X86_MAX_LENGTH ||
		*(const uint8_t *)rip == DEAD_CODE);
}

/**
 * Our own accesses are not aligned. Tests for a 486 set the alignment check flag for a moment, and
 * do not mind if a unit's check clears it early; a program that leaves it set cannot be followed.
 */
static bool forgive_misalignment(struct thread *thread, const siginfo_t *info, unsigned phase)
{
	if (info->si_signo != SIGBUS || info->si_code != BUS_ADRALN || phase == MARK_LINEAR)
		return false;
	if (phase != MARK_FLAGS_IN_AX)
		thread->obstacle = "it sets the alignment check flag";
	else
		thread->flags &= ~(uint64_t)ALIGNMENT_CHECK_FLAG;
	return true;
}

/** A unit's check reads the code, which a protection key may forbid. */
static bool forgive_key(struct thread *thread, const siginfo_t *info, unsigned phase)
{
	thread->must_step = info->si_signo == SIGSEGV && info->si_code == SEGV_PKUERR &&
			    phase == MARK_FLAGS_IN_AX;
	return thread->must_step;
}

void signal_handler(int number, siginfo_t *info, struct ucontext *context)
{
	struct thread *thread = thread_current();
	struct sigcontext *machine = &context->uc_mcontext;
	bool is_called = number == SIGSEGV && native_is_call_to_leave(info);
	if (number == SIGSEGV && !is_called && time_take_sample(thread, info, machine))
		return;
	enum trap_verdict trap = boot_parameters.is_debugged
					 ? debug_take_trap(thread, info, machine)
					 : TRAP_IS_PROGRAMS;
	if (trap == TRAP_IS_HANDLED)
		return;
	// A real fault that was on its way as the thread was kicked comes again by itself.
	bool is_kicked = machine->rip == (uint64_t)kick;
	if (is_kicked)
		machine->rip = thread->kicked_from;
	uint64_t rip = machine->rip;
	bool is_fault = signal_can_be_fault(number) && info->si_code > 0;
	if (cache_zone_at(rip)) {
		time_enter_runtime(thread, true);
		unsigned phase = marks_recover(thread, machine);
		send_to_dispatcher(machine);
		if (is_fault &&
		    (is_kicked || trap == TRAP_NEEDS_HALT || is_our_fault(thread, info, rip) ||
		     forgive_misalignment(thread, info, phase) || forgive_key(thread, info, phase)))
			return;
		if (is_fault && (uint64_t)info->si_addr == rip)
			info->si_addr = (void *)thread->pc;
	} else if (is_fault && number != SIGTRAP) {
		fault_in_runtime(thread, info, context);
		return;
	} else {
		leave_windows(machine);
	}

	if (is_called)
		return;
	if (number == SIGSEGV && !is_fault && !(context->uc_sigmask & SIGNAL_BIT(SIGSEGV))) {
		// This one is blocked for real only around a wait, so it may come while another
		// waits.
		thread->sent_segv = *info;
		thread->has_sent_segv = true;
		signals_block_segv(thread, thread->segv_blocked);
	} else {
		arrive(thread, info, is_fault, context);
	}
}

void signal_raise_fault(struct thread *thread, int number, int code, uint64_t address)
{
	thread->forced = (siginfo_t){ 0 };
	thread->forced.si_signo = number;
	thread->forced.si_code = code;
	thread->forced.si_addr = (void *)address;
	thread->forced_is_fault = true;
	fault_on_purpose();
}
