// Sampling the code that runs just after a system call.
//
// A signal takes microseconds to arrive, and one that meets a system call on its way is caught at
// the gate. So no sample would land within that long of a call's end, and code between frequent
// calls would get none. Once samples are caught, the sampler therefore announces each tick. A
// thread whose call ends just before one holds still until a random moment after the signal is
// sent, and so is hit within its first microseconds. That sample is weighted by the inverse of its
// chance.
#include "shmem.h"
#include "thread.h"

#define AIM_CREDIT 32
#define TURNS 4		 // in one of so many, the thread goes on, and gets the usual sample
#define PATIENCE 8	 // a tick's signal comes within so many times the reach
#define MAX_CALL_RATE 24 // in calls per reach; more would let one sample outweigh a function

uint64_t aim_plan(struct thread *thread)
{
	struct aim *aim = &thread->time.aim;
	const struct shmem_time *shared = shmem_time();
	uint64_t send_ns = shared->send_ns, reach_ns = shared->reach_ns;
	if (likely(send_ns - aim->call_end_ns >= reach_ns) || aim->deadline_ns >= aim->call_end_ns)
		return 0;
	aim->deadline_ns = send_ns + PATIENCE * reach_ns;
	aim->hold_start_ns = 0;
	aim->hold_end_ns = 0;
	aim->percent = 100 * TURNS;
	if (!time_random(&thread->time, TURNS))
		return 0;

	// The chance that this call was the one grows with the time since the last one ended.
	uint64_t cycle_ns = aim->call_end_ns - aim->previous_end_ns;
	uint64_t chance_ns = MIN(MAX(cycle_ns, reach_ns / MAX_CALL_RATE + 1), reach_ns);
	aim->percent = 100 * TURNS * reach_ns / ((TURNS - 1) * chance_ns);
	aim->delay_ns = 1 + time_random(&thread->time, reach_ns);
	aim->hold_start_ns = clock_now_ns();
	aim->hold_end_ns = UINT64_MAX;
	return send_ns - MIN(send_ns, aim->hold_start_ns) + aim->delay_ns;
}

void aim_hold(struct thread *thread)
{
	struct aim *aim = &thread->time.aim;
	uint64_t now_ns = clock_now_ns();
	while (thread->slot->time.gate == GATE_OPEN && now_ns < aim->deadline_ns)
		now_ns = clock_now_ns();
	for (uint64_t go_ns = now_ns + aim->delay_ns; now_ns < go_ns;)
		now_ns = clock_now_ns();
	aim->hold_end_ns = now_ns;
}

struct aim_result aim_take_result(struct aim *aim, uint64_t now_ns)
{
	bool is_aimed = aim->percent && now_ns < aim->deadline_ns;
	bool is_missed = aim->is_catching || (is_aimed && aim->hold_end_ns == UINT64_MAX);
	struct aim_result result = {
		.is_usual = !is_aimed && !is_missed,
		.percent = is_missed ? 0 : aim->percent,
		.held_ns = is_aimed ? MIN(aim->hold_end_ns, now_ns) - aim->hold_start_ns : 0,
	};
	aim->percent = 0;

	struct shmem_time *shared = shmem_time();
	uint32_t credit = shared->aim_credit;
	if (credit || !result.is_usual)
		shared->aim_credit = result.is_usual ? credit - 1 : AIM_CREDIT;
	return result;
}
