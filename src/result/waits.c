// Adding up waits by their places, and putting them in order.
#include "result/waits.h"

#include <stdio.h>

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

/** A variable is one lock in every process that has it. */
static uint64_t lock_key(const struct lock_row *lock)
{
	const struct wait_place *place = &lock->place;
	return hash_mix(wait_row_key(place->call, place->cause, lock->is_idle),
			lock->name ? (uintptr_t)lock->name : futex_key(place->pid, place->lock));
}

bool waits_add_row(struct waits *waits, struct wait_row row)
{
	struct wait_row *sum =
		map_item(&waits->row_indexes, wait_row_key(row.call, row.cause, row.is_idle),
			 &waits->rows, (struct wait_row){ row.call, row.cause, row.is_idle });
	if (!sum)
		return false;
	sum->ns += row.ns;
	sum->count += row.count;
	sum->threads += row.threads;
	return true;
}

bool waits_add_lock(struct waits *waits, struct lock_row lock)
{
	struct lock_row *sum = map_item(
		&waits->lock_indexes, lock_key(&lock), &waits->locks,
		(struct lock_row){ lock.place, lock.name, lock.releaser, .is_idle = lock.is_idle });
	if (!sum)
		return false;
	sum->ns += lock.ns;
	sum->count += lock.count;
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
	return compare_places(modules, a->place.call, a->place.cause, b->place.call,
				   b->place.cause) ?: COMPARE(a->is_idle, b->is_idle) ?: COMPARE(b->ns, a->ns) ?: COMPARE(a->place.pid, b->place.pid) ?: COMPARE(a->place.lock, b->place.lock);
}

void waits_put_in_order(struct waits *waits, const struct modules *modules)
{
	vector_sort_with(&waits->locks, compare_locks, modules);
	vector_each(row, &waits->rows)
		row->first_lock = row->lock_count = 0;
	vector_each(lock, &waits->locks) {
		const struct map_entry *index =
			map_find(&waits->row_indexes,
				 wait_row_key(lock->place.call, lock->place.cause, lock->is_idle));
		struct wait_row *row =
			index && lock->ns ? &waits->rows.items[index->number - 1] : NULL;
		if (row && !row->lock_count++)
			row->first_lock = (size_t)(lock - waits->locks.items);
	}
	vector_sort_with(&waits->rows, compare_rows, modules);
	while (waits->rows.count && !vector_last(&waits->rows)->ns)
		waits->rows.count--;
	map_fini(&waits->row_indexes);
	map_fini(&waits->lock_indexes);
}

/** A thread's waits may have become idle, or ceased to be, and left a row below zero. */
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
