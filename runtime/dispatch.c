// The dispatcher: where a thread comes whenever translated code cannot go on by itself.
#include "calls.h"
#include "changing.h"
#include "debug.h"
#include "keys.h"
#include "log.h"
#include "native.h"
#include "probes.h"
#include "rare.h"
#include "regions.h"
#include "repeatable.h"
#include "seals.h"
#include "signals.h"
#include "switch.h"
#include "syscalls.h"
#include "tracepoint.h"
#include "waypoints.h"

_Noreturn void dispatch(struct thread *thread);

/** Why a thread left the cache, copied while the cache could not be emptied under it. */
struct departure {
	const struct exit_stub *stub; // valid only while the generation lasts
	struct exit_stub copy;
	uint32_t generation;
	bool missed;
};

static const char *describe(enum refusal refusal)
{
	switch (refusal) {
	case REFUSE_ENCODING:
		return "it has an instruction of an unknown encoding";
	case REFUSE_FAR_TRANSFER:
		return "it makes a far transfer or a rare trap (lcall, ljmp, sysenter, vmcall, "
		       "int1)";
	case REFUSE_GS:
		return "it uses GS as a selector, or with a string, gather, EVEX or APX "
		       "instruction";
	case REFUSE_16_BIT_BRANCH:
		break;
	}
	return "it has a branch with a 16-bit operand";
}

static _Noreturn void fault_on_fetch(struct thread *thread, uint64_t address)
{
	if (rare_is_vsyscall(address)) {
		rare_run_vsyscall(thread);
		dispatch_again();
	}
	if (sign_extend(address, 48) != address)
		signal_raise_fault(thread, SIGSEGV, SI_KERNEL, 0);
	uint8_t resident;
	if (!copy_checked(&resident, (const void *)address, 1) && thread->copy_signal == SIGBUS)
		signal_raise_fault(thread, SIGBUS, BUS_ADRERR, address);
	bool mapped = sys(mincore, ALIGN_DOWN(address, PAGE_BYTES), 1, &resident) == 0;
	signal_raise_fault(thread, SIGSEGV, mapped ? SEGV_ACCERR : SEGV_MAPERR, address);
}

static void run_trap(struct thread *thread, unsigned length)
{
	// Unlike a fault, a trap cannot run again, so no other signal may slip in before it.
	sigset_t mask;
	if (!signals_block_all(&mask))
		return;
	log_syscall(thread);
	thread->pc += length;
	thread->forced_mask = mask;
	thread->has_forced_mask = true;
	signal_raise_fault(thread, SIGTRAP, SI_KERNEL, 0);
}

/** Makes sure of the unit behind a door. The caller holds the lock. */
static bool refresh(const struct exit_stub *stub)
{
	const struct region *region = region_at((uint64_t)stub->pc);
	if (!region || region->changing || !region->executable)
		return changing_refresh(stub);

	// A file has been mapped where the door's code was.
	cache_stop_threads();
	cache_resume_threads(true);
	return true;
}

/** Returns the translation of thread.pc with the thread counted as in the cache, or null. */
static const uint8_t *find_slowly(struct thread *thread, const struct departure *from,
				  uint32_t *epoch)
{
	keys_open(thread);
	process_lock();
	const uint8_t *code = NULL;
	bool stub_lives = from->stub && from->generation == cache_generation;
	bool is_sealed = stub_lives && from->copy.kind == EXIT_SEALED;
	bool is_call = stub_lives && from->copy.kind == EXIT_CALL;
	if (control.order == ORDER_LEAVE) { // what it would use may be in ruins
		process_unlock();
		keys_close(thread);
		dispatch_again();
	}
	if (thread->step.is_on || thread->must_step)
		code = translate_step(thread->pc);
	else if (stub_lives && from->copy.kind >= EXIT_WAYPOINT)
		code = cache_stub_branch(from->stub);
	else if (is_sealed)
		code = seals_translate(thread->pc) ?: translate(thread->pc, ENTRY_PLAIN);
	else if (!stub_lives || from->copy.kind != EXIT_REFRESH || refresh(from->stub))
		code = translate(thread->pc, from->missed ? ENTRY_CHECKED
					     : is_call	  ? ENTRY_OF_CALL
							  : ENTRY_PLAIN);
	if (code && stub_lives && from->copy.kind < EXIT_REFRESH &&
	    from->generation == cache_generation)
		cache_link(from->stub, is_call ? code - CALL_ENTRY_BYTES : code);
	if (thread->generation != cache_generation)
		memset(thread->recent, 0, sizeof(thread->recent));
	thread->generation = cache_generation;
	thread->in_cache = code != NULL;
	*epoch = cache_epoch;
	thread->must_step = false;
	process_unlock();
	keys_close(thread);
	return code;
}

static size_t recent_index(uint64_t pc)
{
	return (pc ^ pc >> 7) % RECENT_ENTRIES;
}

/** As find_slowly(), without the lock, for a place where the thread has resumed before. */
static const uint8_t *find_recent(struct thread *thread)
{
	size_t index = recent_index(thread->pc);
	if (thread->recent[index].pc != thread->pc || !thread->recent[index].code)
		return NULL;
	thread->in_cache = true;
	if (cache_is_open() && thread->epoch == cache_epoch)
		return thread->recent[index].code;
	thread->in_cache = false;
	return NULL;
}

static _Noreturn void resume(struct thread *thread, const struct departure *from)
{
	uint32_t epoch = thread->epoch;
	bool needs_work = from->stub || from->missed || thread->step.is_on || thread->must_step;
	const uint8_t *code = needs_work ? NULL : find_recent(thread);
	if (!code && thread->time.call_start_ns) {
		// Translating is not the call's time, and should be sampled.
		time_end_call(thread, clock_now_ns());
		time_leave_runtime(thread);
		time_enter_runtime(thread, false);
	}
	if (!code)
		code = find_slowly(thread, from, &epoch);
	if (!code && boot_parameters.is_debugged)
		debug_reach(thread); // a function that GDB calls returns to the stack
	if (!code)
		fault_on_fetch(thread, thread->pc);

	if (boot_parameters.has_waypoints)
		waypoints_follow(thread);
	if (epoch != thread->epoch) {
		// Code has changed. From a new timestamp on, the decoder reads the new bytes.
		if (thread->log_running)
			log_interrupt(thread);
		log_held_calls(thread); // the code that they would return to may be gone
		thread->epoch = epoch;
	}
	if (!needs_work) {
		thread->recent[recent_index(thread->pc)].pc = thread->pc;
		thread->recent[recent_index(thread->pc)].code = code;
	}
	log_resume(thread);
	time_leave_runtime(thread);
	thread->destination = code;
	cache_enter();
}

/** Does what the instruction at thread.pc, which has no translation of its own, would do. */
static void emulate(struct thread *thread, const struct exit_stub *stub)
{
	switch ((enum exit_kind)stub->kind) {
	case EXIT_RETURN:
		if (unlikely(thread->probed_depth)) {
			probes_return(thread);
			log_resume(thread);
		}
		calls_run_return(thread, stub->detail);
		break;
	case EXIT_JUMP:
		calls_run_jump(thread);
		break;
	case EXIT_SYSCALL:
		(boot_parameters.is_debugged ? debug_run_syscall : syscall_run)(thread,
										stub->detail);
		break;
	case EXIT_TRAP:
		run_trap(thread, stub->detail);
		break;
	case EXIT_LEGACY_SYSCALL:
		rare_run_legacy_syscall(thread, stub->detail);
		break;
	case EXIT_FAR_RETURN:
		rare_run_far_return(thread, stub->detail);
		break;
	case EXIT_TRANSACTION:
		rare_abort_transaction(thread, (int32_t)stub->detail);
		break;
	case EXIT_CPUID:
	case EXIT_XGETBV:
		fixed_cpu_run(thread, stub->kind == EXIT_CPUID);
		thread->pc += stub->detail;
		break;
	case EXIT_FETCH:
		fault_on_fetch(thread, thread->pc + stub->detail);
	case EXIT_REFUSED:
		native_hand_back(thread, describe(stub->detail));
	default:
		tracepoint_run(thread, stub);
	}
}

void dispatch(struct thread *thread)
{
	struct departure from = { .generation = cache_generation,
				  .missed = thread->exit == EXIT_MISS };
	time_enter_runtime(thread, false);
	seals_end_call(thread); // some do not return
	if (thread->exit != EXIT_NONE && !from.missed) {
		from.stub = cache_stub(thread->exit);
		from.copy = *from.stub;
		thread->pc = cache_stub_pc(from.stub);
	}
	if (boot_parameters.has_waypoints)
		log_publish(thread); // another thread may be at the trigger
	atomic_store_explicit(&thread->in_cache, false, memory_order_release);

	if (from.stub && from.copy.kind == EXIT_WAYPOINT) {
		boot_parameters.is_debugged ? debug_reach(thread) : waypoints_reach(thread);
	} else if (from.stub && from.copy.kind == EXIT_PROBED_RETURN) {
		probes_return(thread);
	} else if (from.stub && (from.copy.kind == EXIT_POPF || from.copy.kind == EXIT_WRPKRU)) {
		rare_check(thread, from.copy.kind);
	} else if (from.stub && from.copy.kind > EXIT_WAYPOINT) {
		from.stub = NULL;
		if (!thread->attention)
			emulate(thread, &from.copy);
	}
	if (thread->attention) {
		if (boot_parameters.has_waypoints)
			waypoints_follow(thread);
		signal_deliver(thread);
	}
	if (boot_parameters.is_debugged)
		debug_visit(thread, from.missed || from.stub);
	if (thread->obstacle)
		native_hand_back(thread, thread->obstacle);
	if (control.order == ORDER_LEAVE)
		native_leave(thread);
	resume(thread, &from);
}
