// Charging samples and waits to the stack, the instruction and the lock that they belong to.
#include "profile/time_account.h"

#include "base/text.h"
#include "profile/profile.h"
#include "symbol/data_symbol.h"

#define MAX_LOCKS 4096 // that one thread's waits, or its releases, tell apart
#define BUSY_PERIOD_NS (UINT64_C(1) << 24)
#define MAX_BUSY_PERIODS 4096 // that one hint can fill

/** Notes that the thread was not waiting for @ns up to @end_ns. Threads that overlap count once. */
static bool add_busy(struct thread_profile *thread, uint64_t end_ns, uint64_t ns)
{
	struct shared_times *shared = &thread->profile->times;
	if (end_ns == UINT64_MAX || !thread_is_chosen(thread))
		return true;
	ns = MIN(MIN(ns, end_ns), MAX_BUSY_PERIODS * BUSY_PERIOD_NS);
	for (uint64_t piece_ns; ns; ns -= piece_ns, end_ns -= piece_ns) {
		struct map_entry *period =
			map_ensure(&shared->busy_by_period, (end_ns - 1) / BUSY_PERIOD_NS);
		if (!period)
			return false;
		piece_ns = MIN(ns, (end_ns - 1) % BUSY_PERIOD_NS + 1);
		uint64_t new_ns = MIN(piece_ns, BUSY_PERIOD_NS - period->number);
		period->number += new_ns;
		shared->busy_ns += new_ns;
	}
	return true;
}

static bool charge(struct thread_profile *thread, struct times times)
{
	struct time_account *account = &thread->time;
	struct instruction_counts *counts = &thread->profile->tables.instructions;
	times_add(&account->totals.own, times);
	sampled_stack_charge(&account->stack, times);
	if (!account->instruction || !thread_keeps_instructions(thread))
		return true;
	struct map *amounts = times.wait_ns	? &counts->wait_ns
			      : times.kernel_ns ? &counts->kernel_ns
						: &counts->user_ns;
	return map_count(amounts, account->instruction, times.cpu_ns + times.wait_ns);
}

bool time_account_reach(struct thread_profile *thread, struct code_point point, uint64_t time_ns)
{
	struct time_account *account = &thread->time;
	const struct function *function =
		&thread->profile->trace->modules.functions.items[point.function];
	thread->profile->times.has_samples = thread->profile->times.has_waits = true;
	if (!account->stack.frames.count &&
	    !sampled_stack_push(&account->stack, point.function, false))
		return false;
	bool is_top = vector_last(&account->stack.frames)->function == point.function;
	account->instruction =
		is_top && function->module
			? instruction_key(point.function,
					  (int32_t)(point.module_vaddr - function->vaddr))
			: 0;
	account->place_ns = time_ns;
	account->lock = 0;
	return true;
}

/** Stores the name of the variable at @vaddr, if a module has it. */
static bool find_lock_name(struct profile *profile, uint64_t vaddr, const char **name)
{
	const struct view *view = &trace_decoder(profile->trace)->view;
	uint64_t module_vaddr;
	struct module *module = space_find_data(view->space, vaddr, view->time_ns, &module_vaddr);
	if (!module)
		return true;
	struct map_entry *entry =
		map_ensure(&profile->tables.lock_names, block_key(module->id, module_vaddr));
	if (entry && !entry->pointer)
		entry->pointer =
			module_variable_name(&profile->trace->modules, module, module_vaddr);
	*name = entry ? entry->pointer : NULL;
	return *name != NULL;
}

static bool names_lock(const struct modules *modules, uint32_t function)
{
	const char *name = function == FUNCTION_NONE ? "" : function_name(modules, function);
	for (const char *at = name; (at = strcasestr(at, "lock")); at++)
		if (at == name || !strchr("bBcC", at[-1])) // not a block or a clock
			return true;
	return false;
}

/** Interpreters build their queues on what they call locks, but the C library's name tells. */
static bool is_on_mutex(const struct modules *modules, struct own_call call, uint32_t innermost)
{
	const char *callee = call.callee ? function_name(modules, call.callee) : "";
	return !strstr(callee, "sem_") && !strstr(callee, "cond_") &&
	       (names_lock(modules, innermost) || names_lock(modules, call.callee) ||
		names_lock(modules, call.function));
}

static bool is_parked(const struct modules *modules, struct own_call call)
{
	const char *name = call.function ? function_name(modules, call.function) : "";
	return starts_with(name, "runtime.futex") || starts_with(name, "runtime.usleep");
}

/** Makes the site of a wait in @cause at the top of the stack the last one. */
static bool find_site(struct thread_profile *thread, uint32_t cause)
{
	struct time_account *account = &thread->time;
	struct profile *profile = thread->profile;
	const struct modules *modules = &profile->trace->modules;
	struct own_call call =
		find_own_call(&account->stack, modules, &profile->times.own_verdicts);
	uint64_t key = hash_mix(hash_mix(0, key_of_pair(call.function, call.callee)), cause);
	bool is_known = map_find(&account->site_indexes, hash_mix(key, account->lock));
	uint64_t lock = is_known || account->waits.sites.count < MAX_LOCKS ? account->lock : 0;
	struct map_entry *index = map_ensure(&account->site_indexes, hash_mix(key, lock));
	if (!index)
		return false;
	if (!index->number) {
		uint32_t innermost = vector_last(&account->stack.frames)->function;
		struct wait_site site = { { call, cause, lock ? thread->thread->pid : 0, lock },
					  .is_on_mutex = is_on_mutex(modules, call, innermost),
					  .is_parked = is_parked(modules, call) };
		if ((lock && !find_lock_name(profile, lock, &site.lock_name)) ||
		    !vector_push(&account->waits.sites, site))
			return false;
		index->number = account->waits.sites.count;
	}
	account->last_site = (uint32_t)index->number;
	return true;
}

/** Adds @ns more of the last wait, as far as --time reaches. */
static bool extend_wait(struct thread_profile *thread, uint64_t ns)
{
	struct time_account *account = &thread->time;
	uint64_t start_ns = account->wait_end_ns, until_ns = thread->profile->window.until_ns;
	if (start_ns != UINT64_MAX) {
		account->wait_end_ns += ns;
		ns = until_ns ? MIN(ns, until_ns - MIN(until_ns, start_ns)) : ns;
		if (ns)
			trace_note_time(thread->profile->trace, start_ns + ns);
	}
	account->waits.sites.items[account->last_site - 1].ns += ns;
	return charge(thread, (struct times){ .wait_ns = ns });
}

static bool add_wait(struct thread_profile *thread, uint32_t cause, uint64_t ns, bool goes_on)
{
	struct time_account *account = &thread->time;
	uint32_t last_site = account->last_site;
	if (!find_site(thread, cause))
		return false;
	if (!goes_on || account->last_site != last_site) {
		account->waits.sites.items[account->last_site - 1].count++;
		account->wait_end_ns = account->place_ns;
	}
	return extend_wait(thread, ns);
}

static bool add_release(struct thread_profile *thread, uint64_t lock)
{
	struct time_account *account = &thread->time;
	struct profile *profile = thread->profile;
	struct release release = { lock, find_own_call(&account->stack, &profile->trace->modules,
						       &profile->times.own_verdicts)
						 .function };
	uint64_t key = hash_mix(hash_mix(0, lock), release.function);
	if (!map_find(&account->release_indexes, key)) {
		if (account->waits.releases.count == MAX_LOCKS)
			return true;
		if (!vector_push(&account->waits.releases, release) ||
		    !map_count(&account->release_indexes, key, account->waits.releases.count))
			return false;
	}
	account->waits.releases.items[map_find(&account->release_indexes, key)->number - 1].count++;
	return true;
}

bool time_account_take_hint(struct thread_profile *thread, uint64_t payload)
{
	struct time_account *account = &thread->time;
	struct time_totals *totals = &account->totals;
	uint64_t value = hint_value(payload), now_ns = account->place_ns;
	if (!account->stack.frames.count)
		return true; // its place was lost
	switch (hint_kind(payload)) {
	case HINT_USER_TIME:
		totals->user_samples++;
		stopwatch_account(&thread->stopwatch, 0);
		return charge(thread, (struct times){ value }) && add_busy(thread, now_ns, value);
	case HINT_KERNEL_TIME: // the time of a system call's place is that of its start
		return charge(thread, (struct times){ value, value }) &&
		       add_busy(thread, now_ns + MIN(value, UINT64_MAX - now_ns), value);
	case HINT_UNSAMPLED:
		totals->unsampled_ns += value;
		return true;
	case HINT_RECORDER_TIME:
		totals->recorder_ns += value;
		return add_busy(thread, now_ns, value);
	case HINT_PREEMPTED:
		totals->preempted_ns += value;
		stopwatch_account(&thread->stopwatch, value);
		return add_busy(thread, now_ns, value);
	case HINT_STALL:
		thread->stopwatch.hindrance.recorder_ns += value;
		return true;
	case HINT_LOCK:
		account->lock = value;
		return true;
	case HINT_WAIT:
		stopwatch_account(&thread->stopwatch, 0);
		return add_wait(thread, wait_hint_cause(value), value & MAX_HINT_NS,
				value & WAIT_GOES_ON);
	default:
		return hint_kind(payload) != HINT_WAKE || add_release(thread, value);
	}
}

bool time_account_take_absence(struct thread_profile *thread, const struct absence *absence)
{
	struct time_account *account = &thread->time;
	uint64_t ns = absence->end_ns - absence->start_ns;
	thread->profile->times.has_waits = true;
	if (!add_busy(thread, absence->start_ns, absence->turn_ns) ||
	    !sampled_stack_follow(&account->stack, &thread->counts.stack))
		return false;
	if (absence->is_preempted) {
		account->totals.preempted_ns += ns;
		thread->stopwatch.hindrance.preempted_ns += ns;
		return add_busy(thread, absence->end_ns, ns);
	}
	// It is told only as it ends, which may be after the start of --time.
	account->place_ns =
		MAX(absence->start_ns, MIN(thread->profile->window.from_ns, absence->end_ns));
	account->instruction = account->lock = 0;
	return !account->stack.frames.count ||
	       add_wait(thread, WAIT_UNKNOWN, absence->end_ns - account->place_ns, false);
}

void time_account_clear(struct thread_profile *thread, uint64_t from_ns)
{
	struct time_account *account = &thread->time;
	sampled_stack_clear(&account->stack);
	account->totals = (struct time_totals){ 0 };
	vector_each(site, &account->waits.sites)
		site->ns = site->count = 0;
	vector_each(release, &account->waits.releases)
		release->count = 0;

	// A wait is told as it starts, and the thread has not moved since if it lasts beyond.
	if (!account->last_site || !account->stack.frames.count ||
	    account->wait_end_ns <= from_ns || account->wait_end_ns == UINT64_MAX)
		return;
	uint64_t rest_ns = account->wait_end_ns - from_ns;
	account->wait_end_ns = from_ns;
	account->waits.sites.items[account->last_site - 1].count = 1;
	trace_note_time(thread->profile->trace, from_ns);
	thread->profile->failed |= !extend_wait(thread, rest_ns);
}

void time_account_fini(struct time_account *account)
{
	sampled_stack_fini(&account->stack);
	vector_fini(&account->waits.sites);
	vector_fini(&account->waits.releases);
	map_fini(&account->site_indexes);
	map_fini(&account->release_indexes);
}

void shared_times_fini(struct shared_times *shared)
{
	map_fini(&shared->own_verdicts);
	map_fini(&shared->busy_by_period);
}
