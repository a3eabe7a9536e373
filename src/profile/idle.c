// Listing the waits of a profile's threads: who released each lock, and which threads are idle.
#include <sys/syscall.h>

#include "profile/profile.h"

/** The system calls in which a thread can wait for something to do. */
static bool may_wait_for_work(uint32_t cause)
{
	static const uint32_t causes[] = {
		WAIT_UNKNOWN,
		SYS_read,
		SYS_poll,
		SYS_ppoll,
		SYS_select,
		SYS_pselect6,
		SYS_epoll_wait,
		SYS_epoll_pwait,
		SYS_accept,
		SYS_accept4,
		SYS_recvfrom,
		SYS_recvmsg,
		SYS_nanosleep,
		SYS_clock_nanosleep,
		SYS_restart_syscall,
		SYS_pause,
		SYS_rt_sigsuspend,
		SYS_rt_sigtimedwait,
		SYS_io_getevents,
		SYS_msgrcv,
	};
	for (size_t i = 0; i < ARRAY_SIZE(causes); i++)
		if (cause == causes[i])
			return true;
	return false;
}

/** A thread, whether it is kept whole or has been folded. */
struct waiter {
	size_t number; // never 0
	uint32_t pid, tid;
	uint64_t instructions;
	const struct time_totals *totals;
	const struct thread_waits *waits;
};

/** Moves @waiter on to the next thread, from all zeros to the first; false after the last. */
static bool next_waiter(const struct profile *profile, struct waiter *waiter)
{
	static const struct thread_waits none;
	size_t index = waiter->number++;
	if (index < profile->threads.count) {
		const struct thread_profile *thread = profile->threads.items[index];
		*waiter = (struct waiter){ waiter->number,	 thread->thread->pid,
					   thread->thread->tid,	 thread->counts.stack.now,
					   &thread->time.totals, &thread->time.waits };
		return true;
	}
	if ((index -= profile->threads.count) == profile->ended.folded.count)
		return false;
	const struct ended_thread *ended = &profile->ended.folded.items[index];
	*waiter = (struct waiter){ waiter->number,
				   ended->summary.thread.pid,
				   ended->summary.thread.tid,
				   ended->summary.instructions,
				   &ended->summary.time,
				   ended->waits ? ended->waits : &none };
	return true;
}

/** What is known of a process's threads together. */
struct process_role {
	bool awaits_threads; // its main thread mostly waits for the others, so they do its work
	struct waiter busiest;
};

struct process_roles {
	struct map by_pid;
	struct arena arena;
};

static void auto_process_roles(struct process_roles *processes)
{
	map_fini(&processes->by_pid);
	arena_fini(&processes->arena);
}

static bool is_main(const struct waiter *thread)
{
	return thread->tid == thread->pid;
}

static bool add_to_process(struct process_roles *processes, const struct waiter *thread,
			   uint64_t elapsed_ns)
{
	struct map_entry *entry = map_ensure(&processes->by_pid, thread->pid);
	if (entry && !entry->pointer)
		entry->pointer = arena_alloc(&processes->arena, sizeof(struct process_role));
	struct process_role *process = entry ? entry->pointer : NULL;
	if (!process)
		return false;
	uint64_t futex_ns = 0;
	vector_each(site, &thread->waits->sites)
		futex_ns += site->place.cause == SYS_futex ? site->ns : 0;
	if (is_main(thread))
		process->awaits_threads = futex_ns > elapsed_ns / 2;
	else if (!process->busiest.number || thread->instructions > process->busiest.instructions)
		process->busiest = *thread;
	return true;
}

static bool is_idle(const struct waiter *thread, const struct process_role *process,
		    const struct wait_site *site, uint64_t elapsed_ns)
{
	if (site->is_parked || is_main(thread))
		return site->is_parked;
	if (site->place.cause == SYS_futex)
		return !site->is_on_mutex &&
		       !(process->awaits_threads && thread->number == process->busiest.number);
	const struct time_totals *totals = thread->totals;
	return !process->awaits_threads && may_wait_for_work(site->place.cause) &&
	       site->ns > elapsed_ns / 2 &&
	       site->ns / 9 > totals->own.wait_ns - site->ns + totals->own.cpu_ns;
}

static bool add_thread(struct waits *waits, const struct waiter *thread,
		       const struct process_role *process, uint64_t elapsed_ns)
{
	AUTO(map) struct map seen = { 0 };
	vector_each(site, &thread->waits->sites) {
		const struct wait_place *place = &site->place;
		bool idle = is_idle(thread, process, site, elapsed_ns);
		uint64_t key = wait_row_key(place->call, place->cause, idle);
		struct wait_row row = {
			place->call, place->cause, idle,
			site->ns,    site->count,  .threads = !map_find(&seen, key)
		};
		if (!site->ns)
			continue;
		if (!map_ensure(&seen, key) || !waits_add_row(waits, row) ||
		    (place->lock &&
		     !waits_add_lock(waits,
				     (struct lock_row){ *place, site->lock_name, .ns = site->ns,
							site->count, idle })))
			return false;
	}
	return true;
}

/** A lock may be released by a thread that the summary does not cover. */
static bool find_releasers(struct waits *waits, const struct profile *profile)
{
	const struct modules *modules = &profile->trace->modules;
	AUTO(map) struct map counts = { 0 }, leaders = { 0 };
	for (struct waiter thread = { 0 }; next_waiter(profile, &thread);) {
		vector_each(release, &thread.waits->releases) {
			uint64_t futex = futex_key(thread.pid, release->lock);
			uint64_t key = hash_mix(futex, release->function);
			struct map_entry *leader = map_ensure(&leaders, futex);
			if (!leader || !map_count(&counts, key, release->count))
				return false;
			const struct map_entry *most =
				map_find(&counts, hash_mix(futex, leader->number));
			int order =
				COMPARE(map_find(&counts, key)->number, most ? most->number : 0);
			if (order > 0 || (!order && most &&
					  compare_functions(modules, release->function,
							    (uint32_t)leader->number) < 0))
				leader->number = release->function;
		}
	}
	vector_each(lock, &waits->locks) {
		const struct map_entry *leader =
			map_find(&leaders, futex_key(lock->place.pid, lock->place.lock));
		lock->releaser = leader ? (uint32_t)leader->number : FUNCTION_NONE;
	}
	return true;
}

bool waits_make(struct waits *waits, const struct profile *profile,
		const struct selection *selection, uint64_t elapsed_ns)
{
	AUTO(process_roles) struct process_roles processes = { 0 };
	for (struct waiter thread = { 0 }; next_waiter(profile, &thread);)
		if (!add_to_process(&processes, &thread, elapsed_ns))
			return false;
	for (struct waiter thread = { 0 }; next_waiter(profile, &thread);) {
		const struct process_role *process = map_get(&processes.by_pid, thread.pid);
		if (selection_has_ids(selection, thread.pid, thread.tid) &&
		    !add_thread(waits, &thread, process, elapsed_ns))
			return false;
	}
	if (!find_releasers(waits, profile))
		return false;
	waits_put_in_order(waits, &profile->trace->modules);
	return true;
}
