// Putting the runtime into a process that already runs.
#include <linux/rseq.h>
#include <sys/ptrace.h>

#include "base/clock.h"
#include "record/namespaces.h"
#include "record/proc.h"
#include "record/software/remote.h"
#include "record/software/state.h"
#include "record/software/status.h"

#define GET_RSEQ_CONFIGURATION 0x420f // since Linux 5.13
#define GET_SECCOMP_FILTER 0x420c
#define CLEAN_FLAGS 0x202

/** Does what the kernel would do on the way back from this stop. */
static void abort_critical_section(const struct remote *remote, struct held_thread *thread,
				   uint64_t area)
{
	uint64_t vaddr;
	struct rseq_cs section;
	if (memory_read(remote->memory, area + offsetof(struct rseq, rseq_cs), &vaddr,
			sizeof(vaddr)) &&
	    vaddr && memory_read(remote->memory, vaddr, &section, sizeof(section)) &&
	    thread->regs.rip - section.start_ip < section.post_commit_offset) {
		thread->regs.rip = section.abort_ip;
		hold_store(thread);
	}
}

/** Adds the filters of @tid to the payload's, and to @set. */
static int read_filters(pid_t tid, struct payload *payload, uint64_t *set,
			struct ptsight_error *error)
{
	TRY_MEMORY(payload->filters = payload->filters ?: calloc(1, sizeof(*payload->filters)),
		   error);
	struct filters *filters = payload->filters;
	long length;
	for (long index = 0;
	     (length = ptrace(GET_SECCOMP_FILTER, tid, index, NULL)) > 0 &&
	     filters_have_room(filters, (size_t)length) &&
	     ptrace(GET_SECCOMP_FILTER, tid, index, filters->code + filters_end(filters)) == length;
	     index++)
		*set |= filters_add(filters, (size_t)length);
	if (length >= 0 || errno != ENOENT)
		return fail(error, ENOTSUP,
			    "it has a seccomp filter, which could kill it for the recorder's "
			    "system calls, and "
			    "which only root can read, from outside any container; run as that, or "
			    "start it under ptsight");
	const char *need =
		filters_find_need(filters, *set, STAGE_STARTING,
				  (uint32_t)namespace_own_id((pid_t)status_number(tid, "Tgid")),
				  payload->boot.direct);
	return need ? fail(error, ENOTSUP,
			   "its seccomp filter leaves the recorder without %s; allow that, or use "
			   "Intel PT hardware",
			   need)
		    : 0;
}

static int read_joiner(const struct remote *remote, struct held_thread *thread,
		       struct payload *payload, struct joiner *joiner, struct ptsight_error *error)
{
	*joiner =
		(struct joiner){ .gs_base = thread->regs.gs_base, .fs_base = thread->regs.fs_base };
	TRY(tracee_check_mode(thread->tid, error));
	if (status_is_confined(thread->tid))
		TRY(read_filters(thread->tid, payload, &joiner->filter_set, error));
	// The kernel's struct starts as ours does.
	if (ptrace(GET_RSEQ_CONFIGURATION, thread->tid, sizeof(joiner->rseq), &joiner->rseq) > 0 &&
	    joiner->rseq.vaddr)
		abort_critical_section(remote, thread, joiner->rseq.vaddr);
	if (!remote_get_state(thread, &joiner->state))
		return fail_errno(error, "cannot read its threads");
	return 0;
}

/** Gives each thread a joiner, a slot and a stream, in the order of the hold. */
static int enrol_threads(struct software *soft, const struct remote *remote,
			 struct payload *payload, struct ptsight_error *error)
{
	pid_t pid = remote->hold->pid;
	vector_each(thread, &remote->hold->threads) {
		if (thread->state != HELD_STILL)
			continue;
		struct joiner joiner;
		TRY(read_joiner(remote, thread, payload, &joiner, error));
		struct stream *stream;
		TRY(open_stream(soft, pid, thread->tid, &stream, error));
		joiner.slot_index = (uint32_t)(stream->slot - soft->segment.shmem->slots);
		TRY_MEMORY(vector_push(&payload->joiners, joiner), error);
		char name[PROC_NAME_BYTES];
		if (thread->tid != pid)
			TRY(sideband_send_thread(&soft->recorder->sideband.sink, (uint32_t)pid,
						 (uint32_t)thread->tid, monotonic_ns(),
						 proc_name(thread->tid, name), error));
	}
	return 0;
}

/** Under mlockall(MCL_FUTURE), the runtime's untouched memory would all be faulted in. */
static int load_runtime(const struct remote *remote, struct payload *payload,
			const struct shared_segment *segment, uint64_t *base,
			struct ptsight_error *error)
{
	int status = remote_locks_new_memory(remote)
			     ? -EAGAIN
			     : remote_load_runtime(remote, payload, segment, base, error);
	if (status != -EAGAIN)
		return status;
	return fail(error, ENOTSUP,
		    "it locks all its new memory (mlockall), which would take gigabytes for the "
		    "recorder's; start the program under ptsight instead");
}

/** Points each thread at the runtime at @base, or for 0 back at its own code. */
static void point_threads(const struct remote *remote, const struct payload *payload, uint64_t base)
{
	size_t index = 0;
	vector_each(thread, &remote->hold->threads) {
		if (thread->state != HELD_STILL)
			continue;
		struct native_state entry = { .flags = CLEAN_FLAGS,
					      .pc = base + runtime_header().join,
					      .signal_mask = UINT64_MAX };
		entry.regs[RDI] = (uint64_t)(payload->boot.joiners + index);
		// As after a call.
		entry.regs[RSP] = base + payload->boot.own_bytes - index * JOINER_STACK_BYTES - 8;
		remote_set_state(thread, base ? &entry : &payload->joiners.items[index].state);
		index++;
	}
}

/** Runs one thread through the runtime's start, while the others wait at its entry. */
static int start_runtime(const struct remote *remote, const struct payload *payload, uint64_t base,
			 struct ptsight_error *error)
{
	struct runtime_header header = runtime_header();
	uint64_t phase_vaddr = base + header.control + offsetof(struct control, phase);
	uint32_t phase = PHASE_INVITED;
	point_threads(remote, payload, base);
	struct held_thread *first = hold_first(remote->hold);
	if (first && memory_write(remote->memory, phase_vaddr, &phase, sizeof(phase))) {
		hold_seek(first, base + header.checkpoint);
		hold_settle(remote->hold);
	}
	if (!first || first->state != HELD_STILL ||
	    !memory_read(remote->memory, phase_vaddr, &phase, sizeof(phase)))
		return fail(error, ESRCH, "it has just been killed");
	if (phase == PHASE_RUNNING)
		return 0;

	point_threads(remote, payload, 0);
	remote_unmap_runtime(remote, base, payload->boot.own_bytes);
	return fail(error, ENOMEM,
		    "it cannot map the recorder's memory; lower --code-cache, or start the program "
		    "under ptsight");
}

static int join_held(struct software *soft, struct hold *hold, struct ptsight_error *error)
{
	AUTO(remote) struct remote remote = { 0 };
	pid_t tid = hold_first(hold)->tid;
	AUTO(payload) struct payload payload = new_payload(soft, tid);
	uint64_t base = 0;
	int abandoned = status_check_process(hold->pid, error); // now that nothing can change
	TRY(abandoned);
	if (abandoned)
		return fail(error, EBUSY,
			    "it still has the runtime of an earlier ptsight, which cannot be taken "
			    "out; restart the process");
	if (!remote_open(&remote, hold))
		return status_explain_refusal(tid, error);
	TRY(segment_check_reach(&soft->segment, tid, error));
	TRY(sideband_process(soft->recorder, hold->pid, tid, true, &payload, error));
	TRY(enrol_threads(soft, &remote, &payload, error));
	TRY(load_runtime(&remote, &payload, &soft->segment, &base, error));
	vector_each(stream, &soft->streams)
		(*stream)->slot->runtime = base;
	return start_runtime(&remote, &payload, base, error);
}

int attach_process(struct software *soft, struct ptsight_error *error)
{
	struct hold hold = { .pid = soft->recorder->pid };
	if (soft->is_abandoned)
		detach_abandoned(soft);
	alarm_set(&soft->alarm);
	int status = hold_all(&hold, error);
	if (status == 0)
		status = join_held(soft, &hold, error);
	hold_release(&hold);
	return status;
}
