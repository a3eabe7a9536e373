// The gate that keeps the sampler's signal away from system calls. See time_protocol.h.
#include "native.h"
#include "shmem.h"
#include "switch.h"
#include "thread.h"

#define SPINS_BEFORE_SLEEP 2000
#define DELIVERY_TRIES 500 // of a millisecond each; the thread may have to wait for a CPU

void gate_open(struct thread *thread)
{
	thread->time.is_open = true;
	atomic_store_explicit(&thread->slot->time.gate, GATE_OPEN, memory_order_release);
}

/** Returns the state of the gate once the sampler has let go of it, or has died. */
static uint32_t await_sampler(struct slot_time *shared)
{
	for (unsigned spins = 0;; spins++) {
		uint32_t state = shared->gate;
		if (state != GATE_SENDING || !shmem_recorder_lives())
			return state;
		if (spins < SPINS_BEFORE_SLEEP)
			__builtin_ia32_pause();
		else
			futex_wait(&shared->gate, state, 1);
	}
}

void take_own_signal(void)
{
	uint8_t byte;
	copy_checked(&byte, (const void *)-PAGE_BYTES, 1);
}

void gate_close(struct thread *thread)
{
	if (!thread->time.is_open)
		return;
	struct slot_time *shared = &thread->slot->time;
	uint32_t state = GATE_OPEN;
	while (!atomic_compare_exchange_strong(&shared->gate, &state, GATE_CLOSED))
		state = await_sampler(shared);

	// A pending signal is delivered on any way back from the kernel.
	if (shared->weight_ns) {
		sys(getpid, 0);
		shared->weight_ns = 0;
	}
	atomic_signal_fence(memory_order_seq_cst);
	thread->time.is_open = false;
}

void gate_hold_all(bool holds)
{
	static unsigned holders;
	uint32_t pid = thread_current()->pid;
	process_lock();
	holders += holds ? 1 : -1u;
	for (const struct thread *thread = thread_first(); thread; thread = thread->next) {
		struct slot *slot = thread->slot;
		if (!thread->in_use || thread->pid != pid || !slot)
			continue;
		slot->time.held_pid = holders ? slot->pid : 0;
		await_sampler(&slot->time);
		for (int try = 0;
		     holds && try < DELIVERY_TRIES && slot->time.weight_ns > WEIGHT_IN_DOUBT; try++)
			futex_wait(&slot->time.gate, slot->time.gate, 1);
	}
	process_unlock();
}
