// Taking the runtime out of the processes that run on. runtime/native.c is the other half.
#include "base/clock.h"
#include "base/map.h"
#include "record/software/remote.h"
#include "record/software/state.h"
#include "record/software/status.h"

#define BIRTH_WAIT_NS (500 * NS_PER_MS)
#define BIRTH_CHECK_US 200
#define MAX_SEARCH_BYTES (128ul << 20) // the runtime with the stacks of MAX_SLOTS joiners

struct leaving {
	struct software *soft;
	struct hold hold;
	struct remote remote;
	uint64_t base; // of the runtime
	struct runtime_header header;
	struct control control;
	bool is_told;
};

/** A thread may wait for the recorder, and hold the runtime's lock meanwhile. */
static void serve_threads(void *context)
{
	const struct leaving *leaving = context;
	struct software *soft = leaving->soft;
	if (soft->recording && run_round(soft, REACH_PUBLISHED, &soft->failure) < 0)
		stop_reading(soft);
	vector_each(stream, &soft->streams) {
		// An exec waits for its own process's turn, so that the limits are restored first.
		struct slot *slot = (*stream)->slot;
		uint32_t request = slot->request;
		bool may_exec = !slot->runtime ||
				(leaving->is_told && (*stream)->pid == (uint32_t)leaving->hold.pid);
		if (request != REQUEST_NONE && request < ANSWER_YES &&
		    (request != REQUEST_ATTACH || may_exec))
			slot_answer(slot, false);
	}
}

/** Makes sure that the thread looks at control.leaving before it runs on or waits again. */
static void send_to_dispatcher(const struct leaving *leaving, struct held_thread *thread)
{
	struct user_regs_struct *regs = &thread->regs;
	uint64_t rip = regs->rip, offset = rip - leaving->base, target = 0;
	bool is_interrupted = (int64_t)regs->orig_rax >= 0 && is_restart_code((int64_t)regs->rax);
	for (size_t i = 0; i < ARRAY_SIZE(leaving->header.windows); i++) {
		const struct window *window = &leaving->header.windows[i];
		if (offset >= window->start && offset < window->end)
			target = window->skipped;
		else if (offset == window->end && is_interrupted)
			target = window->interrupted;
	}
	for (size_t i = 0; i < MAX_ZONES; i++)
		if (rip >= leaving->control.zones[i].start && rip < leaving->control.zones[i].end &&
		    memory_write(leaving->remote.memory,
				 regs->gs_base + leaving->header.kicked_place, &rip, sizeof(rip)))
			target = leaving->header.kick;
	if (!target)
		return;
	regs->rip = leaving->base + target;
	regs->orig_rax = UINT64_MAX;
	hold_store(thread);
}

/** Returns false if there is no runtime at `base`, or the process never ran in it. */
static bool read_runtime(struct leaving *leaving, struct boot *boot)
{
	int memory = leaving->remote.memory;
	return runtime_is_at(memory, leaving->base) &&
	       memory_read(memory, leaving->base + leaving->header.boot, boot, sizeof(*boot)) &&
	       memory_read(memory, leaving->base + leaving->header.control, &leaving->control,
			   sizeof(leaving->control)) &&
	       leaving->control.phase != PHASE_OVER;
}

/** Without a `base`, it looks for the runtime of another recorder. */
static bool find_runtime(struct leaving *leaving, struct boot *boot)
{
	if (leaving->base) // it may have done exec since
		return read_runtime(leaving, boot) && boot->segment_id == leaving->soft->segment.id;
	AUTO(proc_maps) struct proc_maps maps = proc_maps_open(hold_first(&leaving->hold)->tid);
	while (proc_maps_next(&maps)) {
		// It may have been merged with one that an earlier recorder left unused.
		bool is_candidate =
			maps.is_writable && !*maps.path && maps.end - maps.start < MAX_SEARCH_BYTES;
		for (leaving->base = maps.start; is_candidate && leaving->base < maps.end;
		     leaving->base += PAGE_BYTES)
			if (read_runtime(leaving, boot) && leaving->control.phase == PHASE_RUNNING)
				return true;
	}
	return false;
}

/** Tells whether the threads have left by themselves, after a recorder that told them was killed.
 */
static bool all_have_left(const struct leaving *leaving, const struct boot *boot)
{
	vector_each(thread, &leaving->hold.threads)
		if (thread->state == HELD_STILL &&
		    thread->regs.rip - leaving->base < boot->own_bytes)
			return false;
	return true;
}

/** Brings all threads to the checkpoint, and gives them the states that they have there. */
static bool make_native(struct leaving *leaving)
{
	const uint32_t yes = true;
	struct hold *hold = &leaving->hold;
	vector_each(thread, &hold->threads)
		if (thread->state == HELD_STILL)
			send_to_dispatcher(leaving, thread);
	leaving->is_told = memory_write(leaving->remote.memory,
					leaving->base + leaving->header.control +
						offsetof(struct control, leaving),
					&yes, sizeof(yes));
	if (!leaving->is_told)
		return false;
	vector_each(thread, &hold->threads)
		if (thread->state == HELD_STILL)
			hold_seek(thread, leaving->base + leaving->header.checkpoint);
	hold_settle(hold);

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

static int leave_held(struct leaving *leaving, struct ptsight_error *error)
{
	struct boot boot;
	if (!remote_open(&leaving->remote, &leaving->hold))
		return fail(error, EPERM, "its memory cannot be opened");
	if (!find_runtime(leaving, &boot))
		return 0;
	if (leaving->control.is_shared)
		return fail(error, EBUSY, "it shares its memory with another process");
	vector_each(thread, &leaving->hold.threads)
		if (thread->state == HELD_STILL && status_check_seccomp(thread->tid, error) < 0)
			return fail(error, ENOTSUP, "it has set a seccomp filter");
	if (leaving->control.leaving ? all_have_left(leaving, &boot) : make_native(leaving))
		remote_unmap_runtime(&leaving->remote, leaving->base, boot.own_bytes);
	return 0;
}

static void detach_process(struct software *soft, pid_t pid, uint64_t base)
{
	struct ptsight_error why;
	struct leaving leaving = { soft, .base = base, .header = runtime_header() };
	leaving.hold = (struct hold){ pid, serve_threads, &leaving };
	int status = hold_all(&leaving.hold, &why);
	if (status == 0)
		status = leave_held(&leaving, &why);
	hold_release(&leaving.hold);
	auto_remote(&leaving.remote);
	if (leaving.hold.has_ended)
		recorder_note_death(soft->recorder, pid, leaving.hold.wait_status);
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
	const struct session *session = soft->segment.session;
	for (uint32_t i = 0; i < MIN(session->next_serial, soft->segment.slot_count); i++)
		if (session->slots[i].state != SLOT_FREE && session->slots[i].is_process &&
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
