// The runtime's start, in a process that the kernel has just loaded and that has not yet run.
#include "cache.h"
#include "log.h"
#include "note.h"
#include "regions.h"
#include "session.h"
#include "signals.h"
#include "switch.h"
#include "syscalls.h"

#include <asm/prctl.h>

/** Filled in by the recorder as it injects the runtime. */
struct boot boot_parameters;

_Noreturn void boot_main(void);

/** Starts the program natively. Every register but these is zero after exec. */
static _Noreturn void run_untraced(const struct boot *boot)
{
	struct message message = { 0 };
	message_add(&message, "a program cannot reach the recorder's shared memory (another user, "
			      "IPC namespace, or ulimit -v), so it runs untraced");
	note_problem(&message);
	sys(arch_prctl, ARCH_SET_GS, 0);
	__asm__ volatile("mov %0, %%rsp; jmp *%1"
			 :
			 : "r"(boot->program_sp), "r"(boot->program_pc), "d"(0));
	__builtin_unreachable();
}

void boot_main(void)
{
	// Until there is a thread, errors need something to find behind GS.
	static struct thread nobody;
	nobody.self = &nobody;
	sys(arch_prctl, ARCH_SET_GS, &nobody);

	const struct boot *boot = &boot_parameters;
	struct slot *slot = session_attach(boot);
	if (!slot)
		run_untraced(boot);
	clock_init(boot->clock_gettime);

	struct thread *thread = thread_new();
	thread_adopt(thread);
	log_open(thread, slot);
	thread->regs[RSP] = boot->program_sp;
	thread->flags = boot->program_flags;
	thread->pc = boot->program_pc;

	for (uint32_t i = 0; i < boot->region_count; i++)
		regions_add_initial((struct span){ boot->regions[i].start, boot->regions[i].end },
				    boot->regions[i].changing);
	cache_init(boot->regions[0].start, boot->cache_bytes);
	signals_init(thread);
	limits_tighten(&boot->limits);
	dispatch_again();
}
