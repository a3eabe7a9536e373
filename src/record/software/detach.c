// Taking the runtime out of the processes that run on. runtime/native.c is the other half.
#include "base/clock.h"
#include "base/map.h"
#include "record/software/state.h"
#include "record/software/status.h"

#define BIRTH_WAIT_NS (500 * NS_PER_MS)
#define BIRTH_CHECK_US 200
#define MAX_SEARCH_BYTES (128ul << 20) // the runtime with the stacks of MAX_SLOTS joiners

/** Without a `base`, it looks for the runtime of another recorder. */
static bool find_runtime(struct recall *leaving, struct boot *boot)
{
	if (leaving->base) // it may have done exec since
		return recall_read_runtime(leaving, boot) &&
		       boot->segment_id == leaving->soft->segment.memory.id;
	AUTO(proc_maps) struct proc_maps maps = proc_maps_open(hold_first(&leaving->hold)->tid);
	while (proc_maps_next(&maps)) {
		// It may have been merged with one that an earlier recorder left unused.
		bool is_candidate =
			maps.is_writable && !*maps.path && maps.end - maps.start < MAX_SEARCH_BYTES;
		for (leaving->base = maps.start; is_candidate && leaving->base < maps.end;
		     leaving->base += PAGE_BYTES)
			if (recall_read_runtime(leaving, boot) &&
			    leaving->control.phase == PHASE_RUNNING)
				return true;
	}
	return false;
}

/** Tells whether the threads have left by themselves, after their recorder was killed. */
static bool all_have_left(const struct recall *leaving, const struct boot *boot)
{
	vector_each(thread, &leaving->hold.threads)
		if (thread->state == HELD_STILL &&
		    thread->regs.rip - leaving->base < boot->own_bytes)
			return false;
	return true;
}

/** Brings all threads to the checkpoint, and gives them the states that they have there. */
static bool make_native(struct recall *leaving)
{
	struct hold *hold = &leaving->hold;
	if (!recall_threads(leaving, ORDER_LEAVE))
		return false;
	bool whole = !hold->did_exec;
	vector_each(thread, &hold->threads) {
		struct native_state state;
		if (thread->state == HELD_STILL)
			whole &= memory_read(leaving->remote.memory, thread->regs.rdi, &state,
					     sizeof(state)) &&
				 remote_set_state(thread, &state);
	}
	return whole;
}

static int leave_held(struct recall *leaving, struct ptsight_error *error)
{
	struct boot boot;
	if (!find_runtime(leaving, &boot))
		return 0;
	if (leaving->control.is_shared)
		return fail(error, EBUSY, "it shares its memory with another process");
	if (leaving->control.order == ORDER_LEAVE ? all_have_left(leaving, &boot)
						  : make_native(leaving))
		remote_unmap_runtime(&leaving->remote, leaving->base, boot.own_bytes);
	return 0;
}

static int try_to_detach(struct software *soft, pid_t pid, uint64_t base,
			 struct ptsight_error *error)
{
	struct recall leaving;
	int status = recall_begin(&leaving, soft, pid, base, error);
	if (status == 0)
		status = leave_held(&leaving, error);
	recall_end(&leaving);
	return status;
}

void detach_on_request(struct software *soft, struct slot *slot)
{
	uint64_t serial = slot->serial;
	if (slot->runtime)
		try_to_detach(soft, (pid_t)slot->pid, slot->runtime, &(struct ptsight_error){ 0 });
	if (slot->serial == serial && slot->request == REQUEST_LEAVE)
		slot_answer(slot, false);
}

static void detach_process(struct software *soft, pid_t pid, uint64_t base)
{
	struct ptsight_error why;
	int status = try_to_detach(soft, pid, base, &why);
	if (status < 0 && status != -ESRCH) {
		error_prepend(&why,
			      "process %d runs on unrecorded, but translated until its next exec",
			      pid);
		recorder_warn(soft->recorder, why.message);
	}
}

void detach_abandoned(struct software *soft)
{
	detach_process(soft, soft->recorder->pid, 0);
}

static const struct stream *next_to_detach(const struct software *soft, const struct map *done)
{
	vector_each(stream, &soft->streams)
		if (!(*stream)->is_over && (*stream)->slot->runtime &&
		    !map_find(done, (*stream)->pid))
			return *stream;
	return NULL;
}

/** Tells whether a process has been forked, and has not got as far as starting its slot. */
static bool awaits_birth(const struct software *soft)
{
	const struct shmem *shmem = soft->segment.shmem;
	for (uint32_t i = 0; i < MIN(shmem->slots_used, soft->segment.slot_count); i++)
		if (shmem->slots[i].state != SLOT_FREE && shmem->slots[i].is_process &&
		    !soft->has_stream[i])
			return true;
	return false;
}

void detach_all(struct software *soft)
{
	struct ptsight_error ignored;
	AUTO(map) struct map done = { 0 };
	for (uint64_t due_ns = 0;;) {
		adopt_new_threads(soft, &ignored);
		const struct stream *stream = next_to_detach(soft, &done);
		if (stream && map_add(&done, stream->pid)) {
			detach_process(soft, (pid_t)stream->pid, stream->slot->runtime);
			due_ns = monotonic_ns() + BIRTH_WAIT_NS;
		} else if (monotonic_ns() < due_ns && awaits_birth(soft)) {
			usleep(BIRTH_CHECK_US);
		} else {
			return;
		}
	}
}
