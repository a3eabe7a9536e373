// Joining threads' waits, finding who released each lock, and telling which threads are idle.
#include "analysis/waits.h"

#include <sys/syscall.h>

#include "base/syscall_names.h"

#define PAGE_FAULT_NAME "page_fault"
#define NUMBERED_FORMAT "syscall_%u"

const char *wait_cause_name(uint32_t cause, char buffer[WAIT_CAUSE_BYTES])
{
	if (cause >= WAIT_UNKNOWN)
		return cause == WAIT_PAGE_FAULT ? PAGE_FAULT_NAME : NULL;
	snprintf(buffer, WAIT_CAUSE_BYTES, NUMBERED_FORMAT, cause);
	return syscall_name(cause) ? syscall_name(cause) : buffer;
}

uint32_t wait_cause_of(const char *name)
{
	char buffer[WAIT_CAUSE_BYTES];
	for (uint32_t cause = 0; name && cause <= WAIT_PAGE_FAULT; cause++)
		if (cause != WAIT_UNKNOWN && strcmp(wait_cause_name(cause, buffer), name) == 0)
			return cause;
	return WAIT_UNKNOWN;
}

static uint64_t row_key(struct own_call call, uint32_t cause, bool is_idle)
{
	return hash_mix(hash_mix(0, key_of_pair(call.function, call.callee)),
			key_of_pair(cause, is_idle));
}

static uint64_t futex_key(uint32_t pid, uint64_t lock)
{
	return hash_mix(hash_mix(0, pid), lock);
}

/** A variable is one lock in every process that has it. */
static uint64_t lock_key(const struct lock_row *lock)
{
	const struct wait_place *place = &lock->place;
	return hash_mix(row_key(place->call, place->cause, lock->is_idle),
			lock->name ? (uintptr_t)lock->name : futex_key(place->pid, place->lock));
}

bool waits_add_row(struct waits *waits, struct wait_row row)
{
	struct map_entry *index =
		map_ensure(&waits->row_indexes, row_key(row.call, row.cause, row.is_idle));
	if (!index || !index->number)
		return index && vector_push(&waits->rows, row) &&
		       (index->number = waits->rows.count);
	struct wait_row *sum = &waits->rows.items[index->number - 1];
	sum->ns += row.ns;
	sum->count += row.count;
	sum->threads += row.threads;
	return true;
}

bool waits_add_lock(struct waits *waits, struct lock_row lock)
{
	struct map_entry *index = map_ensure(&waits->lock_indexes, lock_key(&lock));
	if (!index || !index->number)
		return index && vector_push(&waits->locks, lock) &&
		       (index->number = waits->locks.count);
	waits->locks.items[index->number - 1].ns += lock.ns;
	waits->locks.items[index->number - 1].count += lock.count;
	return true;
}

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

/** What is known of a process's threads together. */
struct process_role {
	bool awaits_threads; // its main thread mostly waits for the others, so they do its work
	const struct thread_profile *busiest;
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

static bool is_main(const struct thread_profile *thread)
{
	return thread->thread->tid == thread->thread->pid;
}

static bool add_to_process(struct process_roles *processes, const struct thread_profile *thread,
			   uint64_t elapsed_ns)
{
	struct map_entry *entry = map_ensure(&processes->by_pid, thread->thread->pid);
	if (entry && !entry->pointer)
		entry->pointer = arena_alloc(&processes->arena, sizeof(struct process_role));
	struct process_role *process = entry ? entry->pointer : NULL;
	if (!process)
		return false;
	uint64_t futex_ns = 0;
	vector_each(site, &thread->time.sites)
		futex_ns += site->place.cause == SYS_futex ? site->ns : 0;
	if (is_main(thread))
		process->awaits_threads = futex_ns > elapsed_ns / 2;
	else if (!process->busiest || thread->counts.stack.now > process->busiest->counts.stack.now)
		process->busiest = thread;
	return true;
}

static bool is_idle(const struct thread_profile *thread, const struct process_role *process,
		    const struct wait_site *site, uint64_t elapsed_ns)
{
	if (site->is_parked || is_main(thread))
		return site->is_parked;
	if (site->place.cause == SYS_futex)
		return !site->is_on_mutex &&
		       !(process->awaits_threads && thread == process->busiest);
	const struct time_totals *totals = &thread->time.totals;
	return !process->awaits_threads && may_wait_for_work(site->place.cause) &&
	       site->ns > elapsed_ns / 2 &&
	       site->ns / 9 > totals->own.wait_ns - site->ns + totals->own.cpu_ns;
}

static bool add_thread(struct waits *waits, const struct thread_profile *thread,
		       const struct process_role *process, uint64_t elapsed_ns)
{
	AUTO(map) struct map seen = { 0 };
	vector_each(site, &thread->time.sites) {
		const struct wait_place *place = &site->place;
		bool idle = is_idle(thread, process, site, elapsed_ns);
		uint64_t key = row_key(place->call, place->cause, idle);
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
	vector_each(thread, &profile->threads) {
		vector_each(release, &(*thread)->time.releases) {
			uint64_t futex = futex_key((*thread)->thread->pid, release->lock);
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
	vector_each(thread, &profile->threads)
		if (!add_to_process(&processes, *thread, elapsed_ns))
			return false;
	vector_each(thread, &profile->threads) {
		const struct process_role *process =
			map_get(&processes.by_pid, (*thread)->thread->pid);
		if (selection_has(selection, (*thread)->thread) &&
		    !add_thread(waits, *thread, process, elapsed_ns))
			return false;
	}
	if (!find_releasers(waits, profile))
		return false;
	waits_put_in_order(waits, &profile->trace->modules);
	return true;
}

static int compare_places(const struct modules *modules, struct own_call a, uint32_t a_cause,
			  struct own_call b, uint32_t b_cause)
{
	if (a.function != b.function)
		return compare_functions(modules, a.function, b.function);
	return a.callee != b.callee ? compare_functions(modules, a.callee, b.callee)
				    : COMPARE(a_cause, b_cause);
}

static int compare_rows(const void *one, const void *other, void *modules)
{
	const struct wait_row *a = one, *b = other;
	if (!a->ns != !b->ns || a->is_idle == b->is_idle)
		return a->ns != b->ns
			       ? COMPARE(b->ns, a->ns)
			       : compare_places(modules, a->call, a->cause, b->call, b->cause);
	return COMPARE(a->is_idle, b->is_idle);
}

static int compare_locks(const void *one, const void *other, void *modules)
{
	const struct lock_row *a = one, *b = other;
	int order = compare_places(modules, a->place.call, a->place.cause, b->place.call,
				   b->place.cause);
	order = order ? order : COMPARE(a->is_idle, b->is_idle);
	order = order ? order : COMPARE(b->ns, a->ns);
	order = order ? order : COMPARE(a->place.pid, b->place.pid);
	return order ? order : COMPARE(a->place.lock, b->place.lock);
}

void waits_put_in_order(struct waits *waits, const struct modules *modules)
{
	if (waits->locks.count)
		qsort_r(waits->locks.items, waits->locks.count, sizeof(struct lock_row),
			compare_locks, (void *)modules);
	vector_each(row, &waits->rows)
		row->first_lock = row->lock_count = 0;
	vector_each(lock, &waits->locks) {
		const struct map_entry *index =
			map_find(&waits->row_indexes,
				 row_key(lock->place.call, lock->place.cause, lock->is_idle));
		struct wait_row *row =
			index && lock->ns ? &waits->rows.items[index->number - 1] : NULL;
		if (row && !row->lock_count++)
			row->first_lock = (size_t)(lock - waits->locks.items);
	}
	if (waits->rows.count)
		qsort_r(waits->rows.items, waits->rows.count, sizeof(struct wait_row), compare_rows,
			(void *)modules);
	while (waits->rows.count && !vector_last(&waits->rows)->ns)
		waits->rows.count--;
	map_fini(&waits->row_indexes);
	map_fini(&waits->lock_indexes);
}

/** A thread's waits may have become idle, or ceased to be, and left a row with less than nothing.
 */
static bool settle_debts(struct waits *waits)
{
	for (size_t i = 0, count = waits->rows.count; i < count; i++) {
		struct wait_row *row = &waits->rows.items[i], twin = *row;
		if ((int64_t)(row->ns | row->count) >= 0)
			continue;
		row->ns = row->count = twin.threads = 0;
		twin.is_idle = !twin.is_idle;
		if (!waits_add_row(waits, twin))
			return false;
	}
	vector_each(lock, &waits->locks)
		lock->ns = (int64_t)(lock->ns | lock->count) < 0 ? 0 : lock->ns;
	return true;
}

bool waits_between(struct waits *waits, const struct waits *earlier, const struct waits *later,
		   const struct modules *modules)
{
	bool whole = true;
	vector_each(row, &later->rows)
		whole = whole && waits_add_row(waits, *row);
	vector_each(lock, &later->locks)
		whole = whole && waits_add_lock(waits, *lock);
	// Subtracting wraps around, and comes out right in the end.
	vector_each(row, &earlier->rows)
		whole = whole &&
			waits_add_row(waits, (struct wait_row){ row->call, row->cause, row->is_idle,
								-row->ns, -row->count });
	vector_each(lock, &earlier->locks)
		whole = whole &&
			waits_add_lock(waits,
				       (struct lock_row){ lock->place, lock->name, .ns = -lock->ns,
							  -lock->count, lock->is_idle });
	whole = whole && settle_debts(waits);
	waits_put_in_order(waits, modules);
	return whole;
}

bool waits_are_mostly_idle(const struct waits *waits)
{
	uint64_t ns[2] = { 0 };
	vector_each(row, &waits->rows)
		ns[row->is_idle] += row->ns;
	return ns[true] > ns[false];
}

void waits_fini(struct waits *waits)
{
	vector_fini(&waits->rows);
	vector_fini(&waits->locks);
	map_fini(&waits->row_indexes);
	map_fini(&waits->lock_indexes);
}
