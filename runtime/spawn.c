// New threads and processes, and the end of a thread.
#include "syscalls.h"

#include <linux/sched.h>

#include "extract.h"
#include "log.h"
#include "native.h"
#include "note.h"
#include "shmem.h"
#include "signals.h"
#include "switch.h"

// The recorder cannot find a process by the id that it has in another PID namespace.
static bool children_leave_namespace;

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

/** Finds the slot of a child, null if it is to go unrecorded. Returns false if it must not start.
 */
static bool find_slot(const struct thread *parent, uint64_t flags, struct slot **slot)
{
	*slot = NULL;
	if (!parent->slot || !shmem_is_recording() ||
	    (boot_parameters.is_debugged && !(flags & CLONE_THREAD)))
		return true;
	if (flags & CLONE_NEWPID || (children_leave_namespace && !(flags & CLONE_THREAD))) {
		note_untraced("a child in another PID namespace",
			      " runs unrecorded; start ptsight inside that namespace to record it");
		return true;
	}
	*slot = shmem_claim_slot();
	if (*slot || !shmem_is_recording())
		return true;
	note_text("refused a new thread or process: the recorder has no room for more at one time "
		  "(4096, or fewer under ulimit -v)");
	return false;
}

/** The caller holds the lock. */
static struct thread *new_child(const struct call *call, uint64_t flags, struct slot *slot)
{
	const struct thread *parent = call->thread;
	struct thread *child = thread_new();
	memcpy(child->regs, parent->regs, sizeof(child->regs));
	child->flags = parent->flags;
	child->program_gs = parent->program_gs;
	syscall_finish(child, call, 0);
	signals_inherit(child, parent, flags);

	if (!(flags & CLONE_VM))
		child->rseq = parent->rseq;
	if ((flags & (CLONE_VM | CLONE_THREAD | CLONE_VFORK)) == CLONE_VM)
		control.is_shared = true;

	child->slot = slot;
	child->birth.flags = flags;
	child->birth.time_ns = clock_next_ns();
	child->birth.parent_pid = parent->pid;
	child->birth.parent_tid = parent->tid;
	return child;
}

static void describe_child(struct thread *parent, uint64_t flags, struct slot *slot)
{
	bool borrows_memory = (flags & (CLONE_VM | CLONE_THREAD)) == CLONE_VM;
	slot->runtime = borrows_memory ? 0 : parent->slot->runtime;
	slot->is_process = !(flags & CLONE_THREAD);
	if (slot->is_process) {
		log_hint(parent, HINT_FORK, slot->serial);
		log_publish(parent);
	}
}

long call_clone(struct call *call)
{
	uint64_t flags;
	struct slot *slot;
	sigset_t mask;
	if (!read_clone_flags(call, &flags))
		return -EFAULT;
	if (!signals_block_all(&mask))
		return GATE_SKIPPED;
	if (!find_slot(call->thread, flags, &slot)) {
		signals_set_mask(mask);
		return -EAGAIN;
	}
	if (slot)
		describe_child(call->thread, flags, slot);
	else if (!(flags & CLONE_VM) && !shmem_is_recording() && !shmem_is_deserted())
		shmem_await_leaving(); // the recorder would not know to take the runtime out of
				       // it

	// A copy of this memory is made with the lock held, so that the child finds it in order.
	process_lock();
	struct thread *child = new_child(call, flags, slot);
	child->birth.mask = mask;
	if (flags & CLONE_VM)
		process_unlock();
	long result = clone_syscall(call->number, call->arguments, child);
	if (!(flags & CLONE_VM))
		process_unlock();

	// After vfork the child has left this memory by now; after a fork it never was in it.
	if (result < 0 || !(flags & CLONE_VM) || flags & CLONE_VFORK)
		thread_release(child);
	if (result < 0 && slot)
		slot->state = SLOT_FREE;
	signals_set_mask(mask);
	return result;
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
		process_unlock();
	}

	struct slot *slot = thread->slot;
	log_open(thread, slot);
	if (slot) {
		note_send(
			(struct note){
				NOTE_START, .time_ns = thread->birth.time_ns,
				.start = { thread->birth.parent_pid, thread->birth.parent_tid,
					   (flags & (CLONE_VM | CLONE_THREAD)) == CLONE_VM } },
			"", 0);
		if (!(flags & CLONE_THREAD))
			log_hint(thread, HINT_FORK_CHILD, slot->serial);
		shmem_start_slot(slot, thread->pid, thread->tid);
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
		SYS_PADDED(call->number, call->arguments[0], 0, 0, 0, 0, 0, 0);
	exit_thread((long)call->arguments[0]);
}

long call_unshare(struct call *call)
{
	long result = gated_syscall(call->number, call->arguments);
	uint64_t kinds = call->arguments[call->number == __NR_setns];
	if (result == 0 && (kinds & CLONE_NEWPID || (call->number == __NR_setns && !kinds)))
		children_leave_namespace = true;
	return result;
}
