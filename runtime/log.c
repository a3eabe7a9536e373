// The branch log: a ring of chunks, each ended by a guard page.
#include "log.h"

#include "note.h"
#include "shmem.h"

// Waking the recorder costs an interrupt, and it soon wakes by itself for a sample. So it is left
// asleep until this many chunks wait.
#define CHUNKS_PER_WAKE 5

static size_t room_left(const struct thread *thread)
{
	return (size_t)(thread->chunk + LOG_CHUNK_BYTES - thread->log);
}

static void guard_chunk(uint8_t *chunk)
{
	if (sys(mprotect, chunk + LOG_CHUNK_BYTES, PAGE_BYTES, PROT_NONE) < 0)
		stop_program("the program has too many mappings for the recorder to add its own; "
			     "raise the sysctl vm.max_map_count");
}

static void use_discard_chunk(struct thread *thread)
{
	if (!thread->discard_chunk) {
		thread->discard_chunk = system_allocate(LOG_CHUNK_STRIDE);
		guard_chunk(thread->discard_chunk);
	}
	thread->log = thread->chunk = thread->discard_chunk;
}

static void use_chunk(struct thread *thread, uint64_t number)
{
	thread->chunk_number = number;
	thread->log = thread->chunk = log_chunk(thread->slot_memory, number);
	if (number < LOG_CHUNKS)
		guard_chunk(thread->chunk);
	memset(thread->chunk, LOG_END, LOG_CHUNK_BYTES);
	log_publish(thread);
}

/** Waits until the recorder has read what chunk @number will overwrite; false if it never will. */
static bool wait_for_chunk(struct slot *slot, uint64_t number)
{
	for (;;) {
		uint32_t read = slot->chunks_read;
		if ((uint32_t)number - read < LOG_CHUNKS)
			return shmem_is_recording();
		if (!shmem_wait(slot, &slot->chunks_read, read))
			return false;
	}
}

static void next_chunk(struct thread *thread)
{
	struct slot *slot = thread->slot;
	uint64_t next = thread->chunk_number + 1;
	if (slot && !thread->paused_log && !wait_for_chunk(slot, next)) {
		gate_close(thread);
		thread->slot = slot = NULL;
	}
	if (!slot || thread->paused_log) {
		use_discard_chunk(thread);
		return;
	}
	slot->chunk_used[thread->chunk_number % LOG_CHUNKS] =
		(uint32_t)(thread->log - thread->chunk);
	use_chunk(thread, next);
	if ((uint32_t)next - slot->chunks_read >= CHUNKS_PER_WAKE)
		shmem_ring();
	else
		shmem_leave_word();
}

static void add_entry(struct thread *thread, enum log_kind kind, uint64_t address, uint64_t extra)
{
	if (log_is_nearly_full(thread, thread->log))
		next_chunk(thread);
	uint8_t *entry = thread->log;
	store_u64(entry + 1, address);
	store_u64(entry + offsetof(struct log_entry, sp), thread->regs[RSP]);
	store_u64(entry + offsetof(struct log_entry, extra), extra);
	atomic_signal_fence(memory_order_release);
	*entry = (uint8_t)kind;
	thread->log += sizeof(struct log_entry);
}

void log_open(struct thread *thread, struct slot *slot)
{
	thread->slot = slot;
	if (!slot) {
		use_discard_chunk(thread);
		return;
	}
	thread->slot_memory = shmem_slot_memory(slot);
	use_chunk(thread, 0);
}

void log_close(struct thread *thread)
{
	time_finish(thread);
	log_publish(thread);
	if (thread->slot)
		thread->slot->state = SLOT_DONE;
	thread->slot = NULL;
}

uint64_t log_position(const struct thread *thread, const uint8_t *cursor)
{
	return thread->chunk_number * LOG_CHUNK_STRIDE + (uint64_t)(cursor - thread->chunk);
}

void log_publish(struct thread *thread)
{
	if (thread->slot && !thread->paused_log)
		atomic_store_explicit(&thread->slot->log_head, log_position(thread, thread->log),
				      memory_order_release);
}

void log_resume(struct thread *thread)
{
	if (!thread->log_running) {
		uint64_t now_ns = clock_now_ns();
		time_end_call(thread, now_ns);
		add_entry(thread, LOG_RESUME, thread->pc, now_ns);
		thread->log_running = true;
	} else if (log_is_nearly_full(thread, thread->log)) {
		// This gives the encoder a place for a sync point even in a loop without calls.
		add_entry(thread, LOG_POSITION, thread->pc,
			  thread->time.visit_ns ? thread->time.visit_ns : clock_now_ns());
	}
}

void log_interrupt(struct thread *thread)
{
	log_resume(thread);
	add_entry(thread, LOG_INTERRUPT, thread->pc, 0);
	thread->log_running = false;
}

void log_syscall(struct thread *thread)
{
	log_publish(thread);
	add_entry(thread, LOG_SYSCALL, thread->pc, 0);
	thread->log_running = false;
}

void log_retract_syscall(struct thread *thread)
{
	thread->log -= sizeof(struct log_entry);
	log_wipe_unfinished(thread);
	thread->log_running = true;
	time_end_call(thread, clock_now_ns());
}

void log_hint(struct thread *thread, enum hint_kind kind, uint64_t value)
{
	add_entry(thread, LOG_HINT, kind, value);
}

void log_set_paused(struct thread *thread, bool paused)
{
	if (paused == (thread->paused_log != NULL))
		return;
	if (paused && thread->log_running)
		log_interrupt(thread);
	log_publish(thread);
	if (!thread->slot)
		return;

	thread->log_running = false;
	if (paused) {
		thread->paused_log = thread->log;
		use_discard_chunk(thread);
		return;
	}
	thread->chunk = log_chunk(thread->slot_memory, thread->chunk_number);
	thread->log = thread->paused_log;
	thread->paused_log = NULL;
	log_hint(thread, HINT_RESTART, 0);
}

void log_wipe_unfinished(struct thread *thread)
{
	memset(thread->log, LOG_END, MIN(room_left(thread), sizeof(struct log_entry)));
}

bool log_is_nearly_full(const struct thread *thread, const uint8_t *cursor)
{
	return (size_t)(thread->chunk + LOG_CHUNK_BYTES - cursor) < sizeof(struct log_entry);
}

bool log_is_guard(const struct thread *thread, uint64_t address)
{
	return log_is_nearly_full(thread, thread->log) &&
	       address - (uint64_t)(thread->chunk + LOG_CHUNK_BYTES) < sizeof(struct log_entry);
}
