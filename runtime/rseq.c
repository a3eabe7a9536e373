// Keeping a joined process's registrations for when the runtime leaves.
#include "rseq.h"

#include <asm/prctl.h>
#include <linux/rseq.h>

#include "native.h"
#include "switch.h"

#define MAX_TLS_DISTANCE (1ul << 20)

// glibc's, with `vaddr` as the distance from FS, which is the same in all threads.
static struct rseq_registration usual;

/** A process that was joined knows that rseq works, and glibc aborts if it then fails. */
long call_rseq(const struct call *call)
{
	const uint64_t *arguments = call->arguments;
	struct rseq_registration *known = &call->thread->rseq;
	const int32_t no_cpu = RSEQ_CPU_ID_UNINITIALIZED;
	if (!boot_parameters.joiner_count)
		return -ENOSYS;
	if (arguments[2] == RSEQ_FLAG_UNREGISTER && known->vaddr == arguments[0]) {
		known->vaddr = 0;
		return 0;
	}
	if (arguments[2] || known->vaddr)
		return !arguments[2] && known->vaddr == arguments[0] ? -EBUSY : -EINVAL;
	if (!copy_checked((uint8_t *)arguments[0] + offsetof(struct rseq, cpu_id), &no_cpu,
			  sizeof(no_cpu)))
		return -EFAULT;
	*known = (struct rseq_registration){ arguments[0], (uint32_t)arguments[1],
					     (uint32_t)arguments[3] };
	return 0;
}

void rseq_take_over(struct thread *thread, const struct joiner *joiner)
{
	struct rseq_registration own = thread->rseq = joiner->rseq;
	if (!own.vaddr)
		return;
	sys(rseq, own.vaddr, own.size, RSEQ_FLAG_UNREGISTER, own.signature);
	own.vaddr -= joiner->fs_base;
	if (own.vaddr + MAX_TLS_DISTANCE < 2 * MAX_TLS_DISTANCE)
		usual = own;
}

/** glibc does not even try for a new thread whose parent has no CPU, and notes that as a failure.
 */
static bool was_passed_over(struct rseq_registration *own)
{
	uint64_t fs_base = 0;
	int32_t cpu;
	*own = usual;
	if (!usual.size || sys(arch_prctl, ARCH_GET_FS, &fs_base) < 0)
		return false;
	own->vaddr += fs_base;
	return copy_checked(&cpu, (uint8_t *)own->vaddr + offsetof(struct rseq, cpu_id),
			    sizeof(cpu)) &&
	       cpu == RSEQ_CPU_ID_REGISTRATION_FAILED;
}

void rseq_restore(const struct thread *thread)
{
	struct rseq_registration own = thread->rseq;
	if (own.vaddr || was_passed_over(&own))
		sys(rseq, own.vaddr, own.size, 0, own.signature);
}
