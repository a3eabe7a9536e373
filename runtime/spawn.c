// New threads and processes, and the end of a thread.
#include "syscalls.h"

#include <linux/sched.h>

#include "cache.h"
#include "debug.h"
#include "extract.h"
#include "log.h"
#include "native.h"
#include "note.h"
#include "repeatable.h"
#include "shmem.h"
#include "signals.h"
#include "switch.h"

#define NO_SLOT "the recorder has no room for more at one time (4096, or fewer under ulimit -v)"
#define IDENTITY_WAIT_MS 1000
#define NESTING_FLAGS (CLONE_NEWPID | CLONE_NEWTIME)

static bool read_clone_flags(const struct call *call, uint64_t *flags)
{
	if (call->number == __NR_clone3)
		return copy_checked(flags, (const void *)call->arguments[0], sizeof(*flags));
	if (call->number == __NR_clone)
		*flags = (uint32_t)call->arguments[0];
	else
		*flags = call->number == __NR_vfork ? CLONE_VM | CLONE_VFORK : 0;
	return true;
}

/** Returns the slot of a child, or null if it is to go unrecorded. */
static struct slot *find_slot(const struct call *call, uint64_t flags)
{
	if (!call->thread->slot || !shmem_is_recording() ||
	    (boot_parameters.is_debugged && !(flags & CLONE_THREAD)))
		return NULL;
	struct slot *slot = shmem_claim_slot();
	if (slot || !shmem_is_recording())
		return slot;
	// A thread that cannot tell of the code that it maps would spoil the trace of the others.
	if (flags & CLONE_THREAD) {
		signals_set_mask(call->mask);
		call_hand_back(call, "it starts a thread, and " NO_SLOT);
	}
	note_untraced("a child runs untraced, as ", NO_SLOT);
	return NULL;
}

/** The caller holds the lock. */
static struct thread *new_child(const struct call *call, uint64_t flags, struct slot *slot)
{
	const struct thread *parent = call->thread;
	struct thread *child = thread_new();
	memcpy(child->regs, parent->regs, sizeof(child->regs));
	child->flags = parent->flags;
	child->program_gs = parent->program_gs;
	child->filter_set = parent->filter_set;
	syscall_finish(child, call, 0);
	signals_inherit(child, parent, flags);

	if (!(flags & CLONE_VM))
		child->rseq = parent->rseq;
	if ((flags & (CLONE_VM | CLONE_THREAD | CLONE_VFORK)) == CLONE_VM)
		control.is_shared = true;

	child->slot = slot;
	child->birth.flags = flags;
	child->birth.seed = repeatable_next_word();
	child->birth.time_ns = clock_next_ns();
	child->birth.parent_tid = slot ? parent->slot->tid : 0;
	child->birth.mask = call->mask;
	return child;
}

static void describe_child(struct thread *parent, uint64_t flags, struct slot *slot)
{
	bool borrows_memory = (flags & (CLONE_VM | CLONE_THREAD)) == CLONE_VM;
	slot->runtime = borrows_memory ? 0 : parent->slot->runtime;
	slot->parent_pid = parent->slot->pid;
	slot->request = boot_parameters.is_nested ? REQUEST_IDENTITY : REQUEST_NONE;
	slot->is_process = !(flags & CLONE_THREAD);
	if (slot->is_process) {
		log_hint(parent, HINT_FORK, slot->serial);
		log_publish(parent);
	}
}

/** The recorder finds a child by its parent, which must live until then, and have no other. */
static void await_identity(const struct slot *slot, uint64_t serial)
{
	if (slot->request != REQUEST_IDENTITY)
		return;
	struct own_wait wait = time_begin_own_wait();
	for (int tries = 0; tries < IDENTITY_WAIT_MS && slot->request == REQUEST_IDENTITY &&
			    slot->serial == serial && shmem_is_recording();
	     tries++)
		futex_wait((_Atomic uint32_t *)&slot->request, REQUEST_IDENTITY, 1);
	time_end_own_wait(wait);
}

long call_clone(struct call *call)
{
	uint64_t flags;
	if (!read_clone_flags(call, &flags))
		return -EFAULT;
	if (!signals_block_all(&call->mask))
		return GATE_SKIPPED;
	call->has_mask = true;
	boot_parameters.is_nested |=
		(flags & (call->number == __NR_clone ? CLONE_NEWPID : NESTING_FLAGS)) != 0;
	struct slot *slot = find_slot(call, flags);
	uint64_t serial = slot ? slot->serial : 0;
	if (slot)
		describe_child(call->thread, flags, slot);
	else if (!(flags & CLONE_VM) && !shmem_is_recording() && !shmem_is_deserted())
		shmem_await_leaving(); // the recorder would not know to take the runtime out of it

	// A copy of this memory is made with the lock held, so that the child finds it in order.
	process_lock();
	struct thread *child = new_child(call, flags, slot);
	if (flags & CLONE_VM)
		process_unlock();
	long result = clone_syscall(call->number, call->arguments, child);
	if (result > 0 && slot && !(flags & CLONE_THREAD))
		await_identity(slot, serial);
	if (!(flags & CLONE_VM))
		process_unlock();

	// After vfork the child has left this memory by now; after a fork it never was in it.
	if (result < 0 || !(flags & CLONE_VM) || flags & CLONE_VFORK)
		thread_release(child);
	if (result < 0 && slot) {
		slot->request = REQUEST_NONE;
		slot->state = SLOT_FREE;
	}
	signals_set_mask(call->mask);
	return result;
}

static void learn_identity(struct thread *thread, uint64_t flags)
{
	struct slot *slot = thread->slot;
	if (!shmem_wait(slot, &slot->request, REQUEST_IDENTITY))
		return;
	if (slot->request != ANSWER_YES) {
		log_open(thread, NULL);
		thread->obstacle = ""; // the recorder has said why
	} else if (!(flags & CLONE_VM)) {
		clock_offset_ns = slot->clock_offset_ns;
	}
}

void spawn_child(struct thread *thread)
{
	uint64_t flags = thread->birth.flags;
	thread_adopt(thread);
	signals_start_child(thread, flags);
	if (!(flags & CLONE_VM)) {
		for (struct thread *other = thread_first(); other; other = other->next)
			if (other != thread)
				thread_release(other);
		extract_abstain();
		cache_inherit();
		repeatable_reseed(thread->birth.seed);
		control.is_shared = false;
		process_unlock();
	}

	struct slot *slot = thread->slot;
	log_open(thread, slot);
	if (slot) {
		note_send((struct note){ NOTE_START, .time_ns = thread->birth.time_ns,
					 .start = { slot->parent_pid, thread->birth.parent_tid,
						    (flags & (CLONE_VM | CLONE_THREAD)) ==
							    CLONE_VM } },
			  "", 0);
		if (!(flags & CLONE_THREAD))
			log_hint(thread, HINT_FORK_CHILD, slot->serial);
		shmem_start_slot(slot, thread->pid, thread->tid);
		if (boot_parameters.is_nested)
			learn_identity(thread, flags);
		if (boot_parameters.is_debugged)
			debug_start_thread(thread);
	}
	signals_set_mask(thread->birth.mask);
	dispatch_again();
}

long call_exit(struct call *call)
{
	sigset_t mask;
	if (!signals_block_all(&mask))
		return GATE_SKIPPED;
	if (call->number == __NR_exit_group && thread_is_alone()) {
		time_finish(call->thread); // what follows is not the program's time
		process_lock();
		extract_donate(call->thread);
		process_unlock();
	}
	log_close(call->thread);
	if (call->number == __NR_exit_group || call->thread->birth.flags & CLONE_VFORK)
		raw_syscall(call->number, (long)call->arguments[0], 0, 0, 0, 0, 0);
	exit_thread((long)call->arguments[0]);
}

long call_unshare(struct call *call)
{
	struct slot *slot = call->thread->slot;
	bool joins = call->number == __NR_setns;
	uint64_t kinds = call->arguments[joins], before_ns = clock_now_ns();
	kinds = joins && !kinds ? UINT64_MAX : kinds;
	long result = gated_syscall(call->number, call->arguments);
	if (result < 0)
		return result;
	extract_abstain();
	boot_parameters.is_nested |= (kinds & NESTING_FLAGS) != 0;
	if (!joins || !(kinds & CLONE_NEWTIME) || !slot)
		return result;

	// The clock may have jumped. It stands still for the call, until the recorder says how far.
	clock_offset_ns += (int64_t)(clock_now_ns() - before_ns);
	if (shmem_ask(slot, REQUEST_CLOCK))
		clock_offset_ns = slot->clock_offset_ns;
	return result;
}
