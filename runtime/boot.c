// The runtime's start: in a process that the kernel has just loaded, or in one that already runs.
#include "cache.h"
#include "confine.h"
#include "debug.h"
#include "extract.h"
#include "keys.h"
#include "log.h"
#include "native.h"
#include "note.h"
#include "regions.h"
#include "repeatable.h"
#include "rseq.h"
#include "shmem.h"
#include "signals.h"
#include "switch.h"
#include "syscalls.h"
#include "waypoints.h"

struct boot boot_parameters;

static const struct joiner *first_joiner; // while it starts the runtime

/** Maps all that the process needs. */
static void map_process(const struct boot *boot)
{
	// Until there is a thread, errors need something to find behind GS.
	static struct thread nobody;
	nobody.self = &nobody;
	system_set_gs((uint64_t)&nobody);
	if (!shmem_attach(boot))
		boot_give_up();
	clock_init(boot);
	for (uint32_t i = 0; i < boot->region_count; i++) {
		regions_add_initial(&boot->regions[i]);
		keys_note(boot->regions[i].readable ? 0 : UNKNOWN_KEY);
	}
	confine_init();
	waypoints_add(boot->waypoints, boot->waypoint_count);
	cache_init(boot->regions[0].start, boot->cache_bytes);
}

/**
 * Starts the program natively. Every register but these is zero after exec. The recorder learns of
 * it from the slot, which is never started.
 */
static _Noreturn void run_untraced(const struct boot *boot)
{
	system_unmap_large();
	limits_restore();
	struct native_state state = { .regs[RSP] = boot->program_sp,
				      .flags = boot->program_flags,
				      .pc = boot->program_pc };
	sys(rt_sigprocmask, SIG_BLOCK, 0, &state.signal_mask, sizeof(sigset_t));
	native_resume(&state, 0);
}

void boot_main(void)
{
	const struct boot *boot = &boot_parameters;
	limits_inherit(&boot->legacy.limits);
	map_process(boot);

	struct thread *thread = thread_new();
	thread_adopt(thread);
	log_open(thread, shmem_slot(boot->slot_index));
	thread->slot->state = SLOT_RUNNING;
	thread->regs[RSP] =
		boot->is_repeatable ? repeatable_start(boot->program_sp) : boot->program_sp;
	thread->flags = boot->program_flags;
	thread->pc = boot->program_pc;
	thread->filter_set = boot->legacy.filter_set;

	for (const struct boot_region *region = boot->regions;
	     region < boot->regions + boot->region_count; region++)
		extract_adopt((struct span){ region->start, region->end }, region->key);
	signals_init();
	signals_start_thread(thread, NULL);
	limits_tighten();
	control.phase = PHASE_RUNNING;
	if (boot->is_debugged)
		debug_start(thread);
	dispatch_again();
}

void boot_give_up(void)
{
	control.phase = PHASE_OVER;
	if (!first_joiner)
		run_untraced(&boot_parameters);
	process_unlock();
	native_resume(&first_joiner->state, first_joiner->gs_base);
}

/** All that can fail comes before anything of the program's is changed. The lock is held. */
static void join_process(const struct joiner *joiner)
{
	const struct boot *boot = &boot_parameters;
	first_joiner = joiner;
	map_process(boot);
	for (uint32_t i = 0; i < boot->joiner_count; i++)
		boot->joiners[i].thread = thread_new();
	first_joiner = NULL;

	memory_read_personality();
	signals_init();
	control.phase = PHASE_RUNNING;
	checkpoint(NULL);
}

void boot_join(struct joiner *joiner)
{
	process_lock_early();
	if (control.phase == PHASE_INVITED)
		join_process(joiner);
	process_unlock();
	if (control.phase != PHASE_RUNNING)
		native_resume(&joiner->state, joiner->gs_base);

	struct thread *thread = joiner->thread;
	memcpy(thread->regs, joiner->state.regs, sizeof(thread->regs));
	thread->flags = joiner->state.flags;
	thread->pc = joiner->state.pc;
	thread->restart = (int32_t)joiner->state.restart;
	thread->program_gs = joiner->gs_base;
	sys(sigaltstack, 0, &thread->program_altstack);
	thread_adopt(thread);
	log_open(thread, shmem_slot(joiner->slot_index));

	thread->filter_set = joiner->filter_set;
	rseq_take_over(thread, joiner);
	signals_start_thread(thread, &joiner->state.signal_mask);
	if (thread->restart)
		syscall_continue(thread);
	dispatch_again();
}
