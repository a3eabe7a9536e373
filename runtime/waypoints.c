// Acting at marked functions. Whether tracing is on is one flag in the shared memory, at which a
// thread looks whenever it enters the cache. Whoever changes it first brings the others of its
// process out.
#include "waypoints.h"

#include "cache.h"
#include "log.h"
#include "note.h"
#include "probes.h"
#include "shmem.h"

#define MAX_WAYPOINTS 1024
#define MAX_PROBES_AT_ONE_PLACE 8

static struct waypoint waypoints[MAX_WAYPOINTS];
static uint32_t waypoint_count;

void waypoints_add(const struct waypoint *list, uint32_t count)
{
	if (count > MAX_WAYPOINTS - waypoint_count) {
		note_text(
			"too many functions have the names given to --args, --trigger, --start and "
			"--stop, and some are passed over; name a rarer function");
		count = MAX_WAYPOINTS - waypoint_count;
	}
	memcpy(waypoints + waypoint_count, list, count * sizeof(*list));
	waypoint_count += count;
}

void waypoints_fetch(void)
{
	struct slot *slot = thread_current()->slot;
	if (!slot)
		return;
	note_wait();
	uint32_t count = atomic_exchange(&slot->waypoint_count, 0);
	waypoints_add(slot->waypoints, MIN(count, MAX_WAYPOINTS_PER_MAPPING));
}

void waypoints_remove(struct span span)
{
	for (uint32_t i = waypoint_count; i--;)
		if (waypoints[i].vaddr >= span.start && waypoints[i].vaddr < span.end)
			waypoints[i] = waypoints[--waypoint_count];
}

unsigned waypoints_at(uint64_t pc)
{
	unsigned actions = 0;
	for (uint32_t i = 0; i < waypoint_count; i++)
		actions |= waypoints[i].vaddr == pc ? waypoints[i].actions : 0;
	return actions;
}

void waypoints_follow(struct thread *thread)
{
	log_set_paused(thread, shmem_is_paused());
}

static void set_paused(struct thread *thread, bool paused)
{
	if (shmem_is_paused() != paused) {
		cache_stop_threads();
		shmem_set_paused(paused);
		cache_resume_threads(false);
	}
	log_set_paused(thread, paused);
}

/** The other threads have published their logs as they left the cache, and now wait. */
void waypoints_trigger(struct thread *thread)
{
	cache_stop_threads();
	log_interrupt(thread);
	log_publish(thread);
	if (thread->slot)
		shmem_ask(thread->slot, REQUEST_SNAPSHOT);
	cache_resume_threads(false);
}

void waypoints_reach(struct thread *thread)
{
	if (thread->passed_waypoint && thread->passed_sp == thread->regs[RSP])
		return;
	thread->passed_waypoint = true;
	thread->passed_sp = thread->regs[RSP];
	if (!shmem_is_recording())
		return;

	process_lock();
	unsigned actions = waypoints_at(thread->pc);
	if (actions & WAYPOINT_START)
		set_paused(thread, false);
	if (actions & WAYPOINT_TRIGGER)
		waypoints_trigger(thread);
	if (actions & WAYPOINT_STOP)
		set_paused(thread, true);
	struct waypoint probed[MAX_PROBES_AT_ONE_PLACE];
	unsigned count = 0;
	for (uint32_t i = 0; i < waypoint_count && count < ARRAY_SIZE(probed); i++)
		if (waypoints[i].vaddr == thread->pc && waypoints[i].actions >= WAYPOINT_ENTER)
			probed[count++] = waypoints[i];
	process_unlock();
	if (count)
		waypoints_follow(thread);
	for (unsigned i = 0; i < count; i++)
		probes_reach(thread, probed[i]);
}
