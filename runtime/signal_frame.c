// Entering and leaving the program's signal handlers, with the frame laid out as the kernel's is.
#include "signals.h"

#include "debug.h"
#include "log.h"
#include "native.h"
#include "seals.h"
#include "shmem.h"
#include "switch.h"
#include "syscall_log.h"
#include "syscalls.h"

#define FLAGS_CLEARED_FOR_HANDLER 0x10500ul // resume, direction and trap

struct frame {
	uint64_t return_address;
	struct ucontext context;
	siginfo_t info;
};

/** Dispatches again with @mask, and with @vectors loaded, or fresh ones if that is null. */
static _Noreturn void continue_with(struct thread *thread, sigset_t mask, void *vectors)
{
	struct ucontext context = {
		.uc_stack = thread->altstack,
		.uc_mcontext = { .rip = (uint64_t)dispatch_again,
				 .rsp = (uint64_t)thread->stack_top,
				 .cs = USER_CODE_SEGMENT,
				 .ss = USER_DATA_SEGMENT,
				 .fpstate = vectors },
		.uc_sigmask = mask & signals_blockable(),
	};
	signals_block_segv(thread, mask & SIGNAL_BIT(SIGSEGV));
	thread->attention &= ~(uint32_t)ATTENTION_ARRIVAL;
	load_context(&context);
}

static sigset_t program_mask(const struct thread *thread, sigset_t real)
{
	return real | (thread->segv_blocked ? SIGNAL_BIT(SIGSEGV) : 0);
}

/** Returns the context that the program was in when the signal arrived. */
static struct ucontext program_context(const struct thread *thread)
{
	const struct arrival *arrival = &thread->arrival;
	struct ucontext context = {
		.uc_flags = arrival->context_flags,
		.uc_stack = thread->program_altstack,
		.uc_mcontext = arrival->machine,
		.uc_sigmask = program_mask(thread, arrival->mask),
	};
	registers_to_context(&context.uc_mcontext, thread->regs);
	context.uc_mcontext.rip = thread->pc;
	context.uc_mcontext.eflags = thread->flags;
	return context;
}

static void send_again(const struct thread *thread)
{
	const siginfo_t *info = &thread->arrival.info;
	if (sys(rt_tgsigqueueinfo, thread->pid, thread->tid, info->si_signo, info) < 0)
		sys(tgkill, thread->pid, thread->tid, info->si_signo);
}

/** Lets the signal kill the program, in its own state: that is what a core dump should hold. */
static _Noreturn void die(struct thread *thread)
{
	int number = thread->arrival.info.si_signo;
	struct sigaction by_default = { .sa_handler = SIG_DFL };
	struct ucontext context = program_context(thread);
	context.uc_mcontext.fpstate = (struct _fpstate *)thread->arrival.vector_state;
	context.uc_sigmask = ~SIGNAL_BIT(number);

	// A general protection fault, which the kernel reports as its own signal, has no address.
	const siginfo_t *info = &thread->arrival.info;
	if (thread->slot)
		thread->slot->fatal = (struct fatal_signal){ (uint32_t)number,
							     thread->arrival.is_fault &&
								     info->si_code != SI_KERNEL,
							     (uint64_t)info->si_addr };
	log_close(thread);
	if (number == SIGSEGV) // a sample would now kill another thread, and that one dump core
		gate_hold_all(true);
	signals_set_mask(~0ul);
	sys(rt_sigaction, number, &by_default, 0, sizeof(sigset_t));
	send_again(thread);
	load_context(&context);
}

/** Writes the frame, and returns its address, or 0 if the stack has no room for it. */
static uint64_t push_frame(struct thread *thread, const struct sigaction *action)
{
	const struct arrival *arrival = &thread->arrival;
	const stack_t *altstack = &thread->program_altstack;
	bool on_altstack = signals_on_altstack(thread);
	uint64_t top = thread->regs[RSP] - RED_ZONE_BYTES;
	if (action->sa_flags & SA_ONSTACK && altstack->ss_size && !on_altstack) {
		top = (uint64_t)altstack->ss_sp + altstack->ss_size;
		on_altstack = true;
	}
	uint64_t vectors = ALIGN_DOWN(top - arrival->vector_state_size, 64);
	uint64_t address = ALIGN_DOWN(vectors - sizeof(struct frame), 16) - 8;
	if (on_altstack && address <= (uint64_t)altstack->ss_sp)
		return 0;

	struct frame frame = { (uint64_t)action->sa_restorer, program_context(thread),
			       arrival->info };
	frame.context.uc_mcontext.fpstate = (struct _fpstate *)vectors;
	if (frame.info.si_signo == SIGSYS && frame.info.si_code > 0)
		frame.info.si_call_addr = (void *)thread->pc;
	process_lock();
	seals_break((struct span){ address, top });
	bool fits =
		copy_checked((void *)vectors, arrival->vector_state, arrival->vector_state_size) &&
		copy_checked((void *)address, &frame, sizeof(frame));
	process_unlock();
	if (!fits)
		return 0;
	if ((unsigned)altstack->ss_flags & ALTSTACK_AUTODISARM)
		thread->program_altstack = (stack_t){ .ss_flags = SS_DISABLE };
	return address;
}

/** Enters the handler, or returns if its frame does not fit. */
static void enter_handler(struct thread *thread, const struct sigaction *action)
{
	int number = thread->arrival.info.si_signo;
	uint64_t frame = push_frame(thread, action);
	if (!frame)
		return;
	thread->regs[RAX] = 0;
	thread->regs[RDI] = (uint64_t)number;
	thread->regs[RSI] = frame + offsetof(struct frame, info);
	thread->regs[RDX] = frame + offsetof(struct frame, context);
	thread->regs[RSP] = frame;
	thread->flags &= ~FLAGS_CLEARED_FOR_HANDLER;
	thread->pc = (uint64_t)action->sa_handler;
	log_hint(thread, HINT_SIGNAL, (uint64_t)number);
	shmem_note_signal(number);

	sigset_t mask = program_mask(thread, thread->arrival.mask_in_force) | action->sa_mask;
	continue_with(thread, mask | (action->sa_flags & SA_NODEFER ? 0 : SIGNAL_BIT(number)),
		      NULL);
}

static struct sigaction take_action(struct thread *thread, int number)
{
	process_lock();
	struct sigaction action = thread->actions[number];
	if (action_has_handler(&action) && action.sa_flags & SA_RESETHAND) {
		struct sigaction reset = action;
		reset.sa_handler = SIG_DFL;
		signals_set_action(thread, number, &reset);
	}
	process_unlock();
	return action;
}

/** Turns a SIGSEGV that somebody sent into an arrival. */
static _Noreturn void raise_sent_segv(struct thread *thread)
{
	thread->forced = thread->sent_segv;
	thread->forced_is_fault = false;
	fault_on_purpose();
}

void signal_deliver(struct thread *thread)
{
	struct arrival *arrival = &thread->arrival;
	if (!(thread->attention & ATTENTION_ARRIVAL))
		raise_sent_segv(thread);
	int number = arrival->info.si_signo;
	if (number == SIGSEGV && arrival->is_fault && arrival->info.si_code == SEGV_ACCERR &&
	    seals_explain_fault(thread, (uint64_t)arrival->info.si_addr))
		continue_with(thread, program_mask(thread, arrival->mask), arrival->vector_state);
	if (number == SIGSEGV && !arrival->is_fault) {
		thread->has_sent_segv = false;
		thread->attention &= ~(uint32_t)ATTENTION_SENT_SEGV;
	}
	if (boot_parameters.is_debugged)
		debug_offer_signal(thread);
	struct sigaction action = take_action(thread, number);
	if (thread->restart && action_has_handler(&action))
		syscall_meet_handler(thread, action.sa_flags & SA_RESTART);
	log_interrupt(thread);

	sigset_t mask = program_mask(thread, arrival->mask);
	if (arrival->is_fault && (!action_has_handler(&action) || mask & SIGNAL_BIT(number)))
		die(thread);
	if (action.sa_handler == SIG_DFL && signal_is_watched(number)) {
		if (thread->pid != 1) // the kernel spares the first process of a namespace
			die(thread);
		action.sa_handler = SIG_IGN;
	}
	if (!action_has_handler(&action)) {
		// The action changed after the signal arrived; the kernel knows what to do now.
		if (action.sa_handler == SIG_DFL)
			send_again(thread);
		continue_with(thread, mask, arrival->vector_state);
	}

	enter_handler(thread, &action);
	arrival->info = (siginfo_t){ 0 };
	arrival->info.si_signo = SIGSEGV;
	arrival->info.si_code = SI_KERNEL;
	arrival->is_fault = true;
	if (number == SIGSEGV)
		die(thread);
	dispatch_again();
}

long call_sigreturn(struct call *call)
{
	struct thread *thread = call->thread;
	struct ucontext context;
	sigset_t mask;
	if (!copy_checked(&context, (const void *)thread->regs[RSP], sizeof(context))) {
		log_retract_syscall(thread);
		signal_raise_fault(thread, SIGSEGV, SI_KERNEL, 0);
	}
	if (context.uc_mcontext.eflags & TRAP_FLAG || context.uc_mcontext.cs != USER_CODE_SEGMENT)
		call_hand_back(call, "a signal handler of its sets the trap flag, or another mode");
	if (!signals_block_all(&mask))
		return GATE_SKIPPED;

	registers_from_context(thread->regs, &context.uc_mcontext);
	thread->pc = context.uc_mcontext.rip;
	thread->flags = (context.uc_mcontext.eflags & RESTORED_FLAGS) | RESERVED_FLAGS;
	signals_set_altstack(thread, context.uc_stack);
	if (call->start_ns)
		syscall_log_result(call, (long)thread->regs[RAX]);
	log_hint(thread, HINT_SIGRETURN, thread->regs[RSP]);
	continue_with(thread, context.uc_sigmask, context.uc_mcontext.fpstate);
}
