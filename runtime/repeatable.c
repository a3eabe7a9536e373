// The random numbers are SplitMix64's, from a seed of 0 in the first process.
#include "repeatable.h"

#include <asm/stat.h>
#include <linux/auxvec.h>

#include "native.h"
#include "switch.h"

#define GOLDEN_GAMMA 0x9e3779b97f4a7c15u
#define AREA_BYTES (32ul << 10) // four of them are within what the kernel maps of a new stack
#define AT_RANDOM_BYTES 16
#define SIGNAL_STACK_BYTES 12288ul // enough with AMX
#define FILE_TYPE 0170000
#define CHARACTER_DEVICE 0020000
#define DEVICE_RANDOM 0x108
#define DEVICE_URANDOM 0x109

static _Atomic uint64_t state;

uint64_t repeatable_next_word(void)
{
	uint64_t word = atomic_fetch_add(&state, GOLDEN_GAMMA) + GOLDEN_GAMMA;
	word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9u;
	word = (word ^ word >> 27) * 0x94d049bb133111ebu;
	return word ^ word >> 31;
}

void repeatable_reseed(uint64_t seed)
{
	state = seed;
}

static void fill(uint64_t vaddr, uint64_t size)
{
	for (uint64_t at = 0; at < size; at += sizeof(uint64_t)) {
		uint64_t word = repeatable_next_word();
		copy_checked((void *)(vaddr + at), &word, MIN(size - at, sizeof(word)));
	}
}

static bool is_random_device(uint64_t fd)
{
	struct stat status = { 0 };
	return sys(fstat, fd, &status) == 0 && (status.st_mode & FILE_TYPE) == CHARACTER_DEVICE &&
	       (status.st_rdev == DEVICE_RANDOM || status.st_rdev == DEVICE_URANDOM);
}

void repeatable_take_result(const struct call *call, long size)
{
	const uint64_t *arguments = call->arguments;
	if (call->number == __NR_getrandom)
		fill(arguments[0], (uint64_t)size);
	else if ((call->number == __NR_read || call->number == __NR_pread64) &&
		 is_random_device(arguments[0]))
		fill(arguments[1], (uint64_t)size);
}

/** Copies the strings of the list at @list to @to, and returns what follows the list. */
static uint64_t *move_strings(uint64_t *list, uint64_t to)
{
	for (; *list; list++) {
		size_t size = strlen((const char *)*list) + 1;
		*list = (uint64_t)memcpy((void *)to, (const void *)*list, size);
		to += size;
	}
	return list + 1;
}

static uint64_t *skip_list(uint64_t *list)
{
	while (*list++)
		;
	return list;
}

/** Returns the end of the vector, and stores the end of the stack. */
static uint64_t *fix_auxiliary_vector(uint64_t *entry, uint64_t *top)
{
	for (; entry[0] != AT_NULL; entry += 2) {
		if (entry[0] == AT_RANDOM)
			fill(entry[1], AT_RANDOM_BYTES);
		else if (entry[0] == AT_SYSINFO_EHDR)
			entry[0] = AT_IGNORE;
		else if (entry[0] == AT_HWCAP || entry[0] == AT_HWCAP2)
			entry[1] = entry[0] == AT_HWCAP ? fixed_cpu_capabilities() : 0;
		else if (entry[0] == AT_MINSIGSTKSZ)
			entry[1] = MAX(entry[1], SIGNAL_STACK_BYTES);
		else if (entry[0] == AT_EXECFN)
			*top = ALIGN_UP(entry[1] + strlen((const char *)entry[1]) + 1, PAGE_BYTES);
	}
	return entry + 2;
}

uint64_t repeatable_start(uint64_t sp)
{
	repeatable_reseed(boot_parameters.legacy.seed);
	uint64_t *words = (uint64_t *)sp, top = 0;
	const uint64_t *end = fix_auxiliary_vector(skip_list(skip_list(words + 1)), &top);
	if (top - sp > AREA_BYTES)
		return sp;
	// The arguments, the environment and the vectors each get an area below the kernel's.
	uint64_t *moved = memcpy((void *)(top - 4 * AREA_BYTES), words,
				 (size_t)(end - words) * sizeof(*words));
	move_strings(move_strings(moved + 1, top - 2 * AREA_BYTES), top - 3 * AREA_BYTES);
	return (uint64_t)moved;
}
