// Moving threads out of the cache and the kernel, to where they see the recorder's order.
#include "record/software/state.h"

/** A thread may wait for the recorder, and hold the runtime's lock meanwhile. */
static void serve_threads(void *context)
{
	const struct recall *recall = context;
	struct software *soft = recall->soft;
	if (soft->recording && run_round(soft, REACH_PUBLISHED, &soft->failure) < 0)
		stop_reading(soft);
	vector_each(stream, &soft->streams) {
		// An exec waits for its own process's turn, so that the limits are restored first.
		// So does a thread that would otherwise leave by itself.
		struct slot *slot = (*stream)->slot;
		uint32_t request = slot->request;
		bool is_its_turn = !slot->runtime || (recall->is_told &&
						      (*stream)->pid == (uint32_t)recall->hold.pid);
		if (request != REQUEST_NONE && request < REQUEST_HALT &&
		    request != REQUEST_IDENTITY &&
		    ((request != REQUEST_ATTACH && request != REQUEST_LEAVE) || is_its_turn))
			slot_answer(slot, false);
	}
}

/** Makes sure that the thread looks at control.order before it runs on or waits again. */
static void send_to_dispatcher(const struct recall *recall, struct held_thread *thread)
{
	struct user_regs_struct *regs = &thread->regs;
	uint64_t rip = regs->rip, offset = rip - recall->base, target = 0;
	bool is_interrupted = (int64_t)regs->orig_rax >= 0 && is_restart_code((int64_t)regs->rax);
	for (size_t i = 0; i < ARRAY_SIZE(recall->header.windows); i++) {
		const struct window *window = &recall->header.windows[i];
		if (offset >= window->start && offset < window->end)
			target = window->skipped;
		else if (offset == window->end && is_interrupted)
			target = window->interrupted;
	}
	for (size_t i = 0; i < MAX_ZONES; i++)
		if (rip >= recall->control.zones[i].start && rip < recall->control.zones[i].end &&
		    memory_write(recall->remote.memory, regs->gs_base + recall->header.kicked_place,
				 &rip, sizeof(rip)))
			target = recall->header.kick;
	if (!target)
		return;
	regs->rip = recall->base + target;
	regs->orig_rax = UINT64_MAX;
	hold_store(thread);
}

bool recall_read_runtime(struct recall *recall, struct boot *boot)
{
	int memory = recall->remote.memory;
	return runtime_is_at(memory, recall->base) &&
	       memory_read(memory, recall->base + recall->header.boot, boot, sizeof(*boot)) &&
	       memory_read(memory, recall->base + recall->header.control, &recall->control,
			   sizeof(recall->control)) &&
	       recall->control.phase != PHASE_OVER;
}

int recall_begin(struct recall *recall, struct software *soft, pid_t pid, uint64_t base,
		 struct ptsight_error *error)
{
	*recall = (struct recall){
		soft, { pid, serve_threads, recall }, .base = base, .header = runtime_header()
	};
	alarm_set(&soft->alarm);
	TRY(hold_all(&recall->hold, error));
	return remote_open(&recall->remote, &recall->hold)
		       ? 0
		       : fail(error, errno == EACCES || errno == EPERM ? EPERM : ESRCH,
			      "its memory cannot be opened");
}

bool recall_tell(struct recall *recall, enum order order)
{
	const uint32_t word = order;
	return memory_write(recall->remote.memory,
			    recall->base + recall->header.control + offsetof(struct control, order),
			    &word, sizeof(word));
}

bool recall_threads(struct recall *recall, enum order order)
{
	struct hold *hold = &recall->hold;
	vector_each(thread, &hold->threads)
		if (thread->state == HELD_STILL)
			send_to_dispatcher(recall, thread);
	recall->is_told = recall_tell(recall, order);
	if (!recall->is_told)
		return false;
	vector_each(thread, &hold->threads)
		if (thread->state == HELD_STILL)
			hold_seek(thread, recall->base + recall->header.checkpoint);
	hold_settle(hold);
	return true;
}

void recall_end(struct recall *recall)
{
	if (!recall->soft)
		return;
	hold_release(&recall->hold);
	auto_remote(&recall->remote);
	if (recall->hold.has_ended)
		recorder_note_death(recall->soft->recorder, recall->hold.pid,
				    recall->hold.wait_status);
	recall->soft = NULL;
}
