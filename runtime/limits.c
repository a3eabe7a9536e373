// Limits that the program sets on its own memory. The kernel counts the runtime's against them too,
// so it is given larger ones, while the program reads back what it set.
#include "syscalls.h"

#include <linux/resource.h>

#include "shmem.h"
#include "switch.h"

#define GROWTH_BYTES (24ul << 20) // for the runtime's tables and threads
#define MOST_OWN_BYTES (4ul << 30)

static struct memory_limits limits;
static uint64_t tight_bytes; // the largest limit that the kernel would not raise for the runtime

static uint64_t raise_by(uint64_t limit, uint64_t bytes, uint64_t ceiling)
{
	return limit + bytes < limit ? ceiling : MIN(limit + bytes, ceiling);
}

static int resource_of(unsigned kind)
{
	return kind == LIMIT_DATA ? RLIMIT_DATA : RLIMIT_AS;
}

static long apply(unsigned kind, const struct memory_limit *limit, uint64_t own_bytes)
{
	int resource = resource_of(kind);
	uint64_t shared = kind == LIMIT_DATA ? 0 : shmem_bytes();
	struct rlimit64 real = { 0 };
	sys(prlimit64, 0, resource, 0, &real);
	uint64_t ceiling = MAX(real.rlim_max, limit->hard);
	real.rlim_max = raise_by(limit->hard, shared + MOST_OWN_BYTES, ceiling);
	real.rlim_cur = raise_by(limit->soft, shared + own_bytes, real.rlim_max);
	if (real.rlim_cur < raise_by(limit->soft, shared + own_bytes, RLIM64_INFINITY))
		tight_bytes = MAX(tight_bytes, limit->soft);
	return sys(prlimit64, 0, resource, &real, 0);
}

static void apply_all(uint64_t own_bytes)
{
	for (unsigned kind = 0; kind < LIMIT_KINDS; kind++)
		if (limits.kinds[kind].is_set)
			apply(kind, &limits.kinds[kind], own_bytes);
}

void limits_inherit(const struct memory_limits *inherited)
{
	limits = *inherited;
}

void limits_tighten(void)
{
	tight_bytes = 0;
	apply_all(system_mapped_bytes() + GROWTH_BYTES);
}

bool limits_may_refuse(uint64_t size)
{
	return size < tight_bytes;
}

bool limits_are_set(void)
{
	return limits.kinds[LIMIT_ADDRESS_SPACE].is_set || limits.kinds[LIMIT_DATA].is_set;
}

void limits_restore(void)
{
	for (unsigned kind = 0; kind < LIMIT_KINDS; kind++) {
		struct rlimit64 own = { limits.kinds[kind].soft, limits.kinds[kind].hard };
		if (limits.kinds[kind].is_set)
			sys(prlimit64, 0, resource_of(kind), &own, 0);
	}
}

void limits_hand_over(struct memory_limits *next)
{
	*next = limits;
	apply_all(MOST_OWN_BYTES);
}

static long set_limit(unsigned kind, const struct rlimit64 *wanted)
{
	struct memory_limit *known = &limits.kinds[kind];
	struct memory_limit limit = { wanted->rlim_cur, wanted->rlim_max, true };
	if (limit.soft > limit.hard)
		return -EINVAL;
	if (known->is_set && limit.hard > known->hard && sys(geteuid, 0) != 0)
		return -EPERM;
	long result = apply(kind, &limit, system_mapped_bytes() + GROWTH_BYTES);
	if (result == 0)
		*known = limit;
	return result;
}

long call_limit(struct call *call)
{
	bool both = call->number == __NR_prlimit64;
	const uint64_t *arguments = call->arguments + both;
	uint32_t pid = both ? (uint32_t)call->arguments[0] : 0;
	int resource = (int)arguments[0];
	const void *wanted = call->number == __NR_getrlimit ? NULL : (const void *)arguments[1];
	void *previous = call->number == __NR_setrlimit ? NULL : (void *)arguments[1 + both];
	if ((resource != RLIMIT_AS && resource != RLIMIT_DATA) || (pid && pid != call->thread->pid))
		return gated_syscall(call->number, call->arguments);

	unsigned kind = resource == RLIMIT_DATA ? LIMIT_DATA : LIMIT_ADDRESS_SPACE;
	struct rlimit64 limit, old = { limits.kinds[kind].soft, limits.kinds[kind].hard };
	if (!limits.kinds[kind].is_set)
		sys(prlimit64, 0, resource, 0, &old);
	if (wanted && !copy_checked(&limit, wanted, sizeof(limit)))
		return -EFAULT;
	long result = wanted ? set_limit(kind, &limit) : 0;
	return result == 0 && previous && !copy_checked(previous, &old, sizeof(old)) ? -EFAULT
										     : result;
}
