// Changing PKRU, which has two bits for each key: no access, and no writing.
#include "keys.h"

#include "native.h"
#include "signals.h"

#define NO_ACCESS_BITS 0x55555555u
#define KEY_COUNT 16

static _Atomic uint32_t guarding_bits;

void keys_note(int key)
{
	if (boot_parameters.has_keys && key)
		guarding_bits |=
			key == UNKNOWN_KEY ? NO_ACCESS_BITS : 1u << 2 * ((unsigned)key % KEY_COUNT);
}

bool keys_guard_code(void)
{
	return guarding_bits;
}

static void set_rights(uint32_t rights)
{
	__asm__ volatile("wrpkru" : : "a"(rights), "c"(0), "d"(0) : "memory");
}

void keys_open(struct thread *thread)
{
	struct open_keys *keys = &thread->keys;
	if (likely(!guarding_bits))
		return;
	__asm__ volatile("rdpkru" : "=a"(keys->rights) : "c"(0) : "rdx");
	keys->are_open = keys->rights & guarding_bits;
	if (!keys->are_open)
		return;
	sigset_t all = signals_blockable();
	sys(rt_sigprocmask, SIG_SETMASK, &all, &keys->mask, sizeof(all));
	set_rights(keys->rights & ~guarding_bits);
}

void keys_close(struct thread *thread)
{
	if (likely(!thread->keys.are_open))
		return;
	thread->keys.are_open = false;
	set_rights(thread->keys.rights);
	signals_set_mask(thread->keys.mask);
}
