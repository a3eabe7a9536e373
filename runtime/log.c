// The branch log: a ring of chunks, each ended by a guard page.
#include "log.h"

#include "calls.h"
#include "native.h"
#include "note.h"
#include "shmem.h"

// Waking the recorder costs an interrupt, and it soon wakes by itself for a sample. So it is left
// asleep until this many chunks wait.
#define CHUNKS_PER_WAKE 5

// A chunk is twice as large as the last one if that filled within this time, and otherwise half.
// So a short or quiet thread touches little memory.
#define BUSY_CHUNK_NS (4 * NS_PER_MS)
#define MIN_CHUNK_BYTES (32u << 10)

static size_t room_left(const struct thread *thread)
{
	return (size_t)(thread->chunk_end - thread->log);
}

static void guard(uint8_t *page)
{
	if (sys(mprotect, page, PAGE_BYTES, PROT_NONE) < 0)
		native_leave_soon(TOO_MANY_MAPPINGS);
}

static void use_discard_chunk(struct thread *thread)
{
	if (!(thread->guarded_areas & 1u << LOG_CHUNKS))
		guard(thread->discard_chunk + LOG_CHUNK_BYTES);
	thread->guarded_areas |= 1u << LOG_CHUNKS;
	thread->log = thread->chunk = thread->discard_chunk;
	thread->chunk_end = thread->chunk + LOG_CHUNK_BYTES;
}

/** Returns the first area that no unread chunk before @number is in. */
static unsigned find_free_area(const struct slot *slot, uint32_t number)
{
	unsigned taken = 0, unread = number - slot->chunks_read;
	for (unsigned back = 1; back <= MIN(unread, LOG_CHUNKS - 1); back++)
		taken |= 1u << slot->chunks[(number - back) % LOG_CHUNKS].start / LOG_CHUNK_STRIDE %
				       LOG_CHUNKS;
	return (unsigned)__builtin_ctz(~taken);
}

static void use_chunk(struct thread *thread, uint64_t number)
{
	uint64_t now_ns = clock_now_ns();
	uint32_t size = now_ns - thread->chunk_ns < BUSY_CHUNK_NS ? thread->chunk_bytes * 2
								  : thread->chunk_bytes / 2;
	unsigned area = find_free_area(thread->slot, (uint32_t)number);
	uint8_t *areas = slot_log(thread->slot_memory);
	thread->chunk_ns = now_ns;
	thread->chunk_number = number;
	thread->chunk_bytes = MIN(MAX(size, MIN_CHUNK_BYTES), LOG_CHUNK_BYTES);
	thread->chunk_end = areas + area * LOG_CHUNK_STRIDE + LOG_CHUNK_BYTES;
	thread->log = thread->chunk = thread->chunk_end - thread->chunk_bytes;
	if (!(thread->guarded_areas & 1u << area)) {
		guard(thread->chunk_end);
		system_populate(thread->chunk, thread->chunk_bytes);
	}
	thread->guarded_areas |= 1u << area;
	memset(thread->chunk, LOG_END, thread->chunk_bytes);
	thread->slot->chunks[number % LOG_CHUNKS].start = (uint32_t)(thread->chunk - areas);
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
	slot->chunks[thread->chunk_number % LOG_CHUNKS].used =
		(uint32_t)(thread->log - thread->chunk);
	use_chunk(thread, next);
	if ((uint32_t)next - slot->chunks_read >= CHUNKS_PER_WAKE)
		shmem_ring();
	else
		shmem_leave_word();
}

static void put_entry(struct thread *thread, enum log_kind kind, uint64_t address, uint64_t sp,
		      uint64_t extra)
{
	if (log_is_nearly_full(thread, thread->log))
		next_chunk(thread);
	uint8_t *entry = thread->log;
	store_u64(entry + 1, address);
	store_u64(entry + offsetof(struct log_entry, sp), sp);
	if (log_entry_bytes(kind) == sizeof(struct log_entry))
		store_u64(entry + offsetof(struct log_entry, extra), extra);
	atomic_signal_fence(memory_order_release);
	*entry = (uint8_t)kind;
	thread->log += log_entry_bytes(kind);
}

void log_held_calls(struct thread *thread)
{
	const struct held_call *innermost = thread->calls;
	if (innermost == thread->calls_base)
		return;
	uint32_t silent = calls_take_silent(thread, thread->log, false);
	for (const struct held_call *call = thread->calls_base - 1; call >= innermost; call--)
		put_entry(thread, call < innermost + silent ? LOG_CALL : LOG_EARLIER_CALL,
			  call->return_pc, held_call_sp(call) + sizeof(uint64_t), 0);
	thread->calls_base->sp = held_call_sp(innermost);
	thread->calls = thread->calls_base;
	thread->reported_cursor = NULL;
}

/** Gives the encoder a place for a PSB, even in a loop without calls. */
static void add_position(struct thread *thread)
{
	uint64_t time_ns = thread->time.visit_ns ? thread->time.visit_ns : clock_now_ns();
	log_held_calls(thread);
	put_entry(thread, LOG_POSITION, thread->pc, thread->regs[RSP],
		  thread->log_running ? time_ns : 0);
	thread->reported_cursor = NULL;
}

static void add_entry(struct thread *thread, enum log_kind kind, uint64_t address, uint64_t extra)
{
	if (kind != LOG_SYSCALL && kind != LOG_RESUME)
		log_held_calls(thread);
	if (boot_parameters.holds_calls && log_is_nearly_full(thread, thread->log))
		add_position(thread);
	put_entry(thread, kind, address, thread->regs[RSP], extra);
}

void log_branch(struct thread *thread, enum log_kind kind, uint64_t target)
{
	add_entry(thread, kind, target, 0);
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
	} else if (log_is_nearly_full(thread, thread->log) || calls_are_full(thread)) {
		add_position(thread);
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

void log_date_syscall(struct thread *thread, uint64_t start_ns)
{
	store_u64(thread->log - sizeof(uint64_t), start_ns);
}

void log_syscall_words(struct thread *thread, enum log_kind kind, uint64_t what, uint64_t first,
		       uint64_t second)
{
	if (boot_parameters.holds_calls && log_is_nearly_full(thread, thread->log))
		add_position(thread);
	put_entry(thread, kind, what, first, second);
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
	thread->calls_base->sp = 0; // the thread may go on in another frame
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
	log_held_calls(thread); // unread, as all else meanwhile
	thread->chunk = slot_log(thread->slot_memory) +
			thread->slot->chunks[thread->chunk_number % LOG_CHUNKS].start;
	thread->chunk_end = thread->chunk + thread->chunk_bytes;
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
	return (size_t)(thread->chunk_end - cursor) < sizeof(struct log_entry);
}

bool log_is_guard(const struct thread *thread, uint64_t address)
{
	return (log_is_nearly_full(thread, thread->log) &&
		address - (uint64_t)thread->chunk_end < sizeof(struct log_entry)) ||
	       (calls_are_full(thread) && address == (uint64_t)thread->calls - sizeof(uint64_t));
}
