// Remote system calls. The code for one ends by restoring the thread, so that the process is
// unharmed even if the recorder is killed in the middle.
#include "record/software/remote.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "image/image.h"
#include "record/proc.h"

#define STUB_BYTES 256

#define PLACE(field) offsetof(struct user_regs_struct, field)
static const uint8_t register_places[X86_REGISTERS] = {
	PLACE(rax), PLACE(rcx), PLACE(rdx), PLACE(rbx), PLACE(rsp), PLACE(rbp),
	PLACE(rsi), PLACE(rdi), PLACE(r8),  PLACE(r9),	PLACE(r10), PLACE(r11),
	PLACE(r12), PLACE(r13), PLACE(r14), PLACE(r15),
};

static const uint8_t argument_registers[6] = { RDI, RSI, RDX, R10, R8, R9 };

bool remote_get_state(const struct held_thread *thread, struct native_state *state)
{
	const struct user_regs_struct *regs = &thread->regs;
	*state = (struct native_state){ .flags = regs->eflags, .pc = regs->rip };
	for (unsigned i = 0; i < X86_REGISTERS; i++)
		state->regs[i] = load_u64((const uint8_t *)regs + register_places[i]);
	if ((int64_t)regs->orig_rax >= 0 && is_restart_code((int64_t)regs->rax)) {
		state->restart = (int64_t)regs->rax;
		state->pc -= SYSCALL_INSN_BYTES;
		state->regs[RAX] =
			state->restart == RESTART_BY_BLOCK ? SYS_restart_syscall : regs->orig_rax;
	}
	// In a call such as sigsuspend, this is the mask from before the call.
	return ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof(uint64_t), &state->signal_mask) == 0;
}

static bool set_mask(const struct held_thread *thread, uint64_t mask)
{
	return ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof(mask), &mask) == 0;
}

bool remote_set_state(struct held_thread *thread, const struct native_state *state)
{
	struct user_regs_struct *regs = &thread->regs;
	for (unsigned i = 0; i < X86_REGISTERS; i++)
		store_u64((uint8_t *)regs + register_places[i], state->regs[i]);
	regs->eflags = state->flags;
	regs->rip = state->pc;
	regs->orig_rax = UINT64_MAX;
	if (state->restart) {
		regs->rip += SYSCALL_INSN_BYTES;
		regs->orig_rax = regs->rax;
		regs->rax = (uint64_t)state->restart;
	}
	// Between the two steps, it is in code of ours, which sets the mask by itself.
	if (state->signal_mask == UINT64_MAX)
		return hold_store(thread) && set_mask(thread, state->signal_mask);
	return set_mask(thread, state->signal_mask) && hold_store(thread);
}

/** The vdso ends in section headers and padding. Any code does while the threads are held. */
static uint64_t find_stub_place(pid_t tid)
{
	uint64_t end = 0;
	AUTO(proc_maps) struct proc_maps maps = proc_maps_open(tid);
	while (proc_maps_next(&maps))
		if (strcmp(maps.path, VDSO_PATH) == 0 || (!end && !maps.is_shared))
			end = maps.end;
	return end - STUB_BYTES;
}

bool remote_open(struct remote *remote, struct hold *hold)
{
	pid_t tid = hold_first(hold)->tid;
	*remote = (struct remote){ hold, .stub_vaddr = find_stub_place(tid) };
	remote->memory = memory_open(tid);
	return remote->memory >= 0;
}

void auto_remote(struct remote *remote)
{
	if (remote->hold)
		auto_fd(&remote->memory);
}

/** Writes a system call, and then the way back to @state, for the address @vaddr. */
static void write_stub(uint8_t stub[STUB_BYTES], uint64_t vaddr, const struct native_state *state)
{
	static const uint8_t others[] = { RAX, RCX, R11 };
	const size_t mask_place = STUB_BYTES - sizeof(uint64_t);
	uint8_t *code = stub;
	store_u64(stub + mask_place, state->signal_mask);
	emit_syscall(&code);
	emit_move_constant(&code, RAX, SYS_rt_sigprocmask);
	emit_move_constant(&code, RDI, SIG_SETMASK);
	emit_move_constant(&code, RSI, vaddr + mask_place);
	emit_move_constant(&code, RDX, 0);
	emit_move_constant(&code, R10, sizeof(uint64_t));
	emit_syscall(&code);
	for (size_t i = 0; i < ARRAY_SIZE(argument_registers); i++)
		emit_move_constant(&code, argument_registers[i],
				   state->regs[argument_registers[i]]);
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		emit_move_constant(&code, others[i], state->regs[others[i]]);
	emit_jump_absolute(&code, state->pc);
}

/** Has a thread make a system call, and leaves it as it was. An error is a negative errno. */
static int64_t remote_call(const struct remote *remote, long number, const uint64_t arguments[6])
{
	struct held_thread *thread = hold_first(remote->hold);
	struct native_state own;
	uint8_t original[STUB_BYTES], stub[STUB_BYTES] = { 0 };
	if (!thread || !remote_get_state(thread, &own))
		return -ESRCH;
	write_stub(stub, remote->stub_vaddr, &own);
	if (!memory_read(remote->memory, remote->stub_vaddr, original, STUB_BYTES) ||
	    !memory_write(remote->memory, remote->stub_vaddr, stub, STUB_BYTES))
		return -EIO;

	struct native_state call = own;
	call.pc = remote->stub_vaddr;
	call.signal_mask = UINT64_MAX;
	call.restart = RESTART_NONE;
	call.regs[RAX] = (uint64_t)number;
	for (size_t i = 0; i < ARRAY_SIZE(argument_registers); i++)
		call.regs[argument_registers[i]] = arguments[i];
	remote_set_state(thread, &call);
	hold_seek(thread, remote->stub_vaddr + SYSCALL_INSN_BYTES);
	hold_settle(remote->hold);

	int64_t result = (int64_t)thread->regs.rax;
	if (thread->state != HELD_STILL || !remote_set_state(thread, &own))
		return -ESRCH;
	memory_write(remote->memory, remote->stub_vaddr, original, STUB_BYTES);
	return result;
}

static void unmap(const struct remote *remote, struct span span)
{
	if (span.start && span.start < span.end)
		remote_call(remote, SYS_munmap, (uint64_t[6]){ span.start, span.end - span.start });
}

bool remote_locks_new_memory(const struct remote *remote)
{
	pid_t tid = hold_first(remote->hold)->tid;
	int64_t locked = status_number(tid, "VmLck");
	int64_t page = remote_call(remote, SYS_mmap,
				   (uint64_t[6]){ 0, PAGE_BYTES, PROT_READ | PROT_WRITE,
						  MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX });
	bool locks = page == -EAGAIN || status_number(tid, "VmLck") > locked;
	if (page > 0)
		unmap(remote, (struct span){ (uint64_t)page, (uint64_t)page + PAGE_BYTES });
	return locks;
}

/** Leaves the segment in a new pair of sockets of the process, whose numbers go to @vaddr. */
static bool hand_segment(const struct remote *remote, const struct shared_segment *segment,
			 uint64_t vaddr)
{
	int sockets[2];
	if (!segment->memory.may_be_file) {
		segment_admit(segment, hold_first(remote->hold)->tid);
		return true;
	}
	int64_t result =
		remote_call(remote, SYS_socketpair, (uint64_t[6]){ AF_UNIX, SOCK_DGRAM, 0, vaddr });
	errno = (int)-result;
	if (result < 0 || !memory_read(remote->memory, vaddr, sockets, sizeof(sockets)))
		return false;
	if (segment_send(segment, remote->hold->pid, sockets[1]))
		return true;
	int reason = errno;
	for (size_t i = 0; i < ARRAY_SIZE(sockets); i++)
		remote_call(remote, SYS_close, (uint64_t[6]){ (uint64_t)sockets[i] });
	errno = reason;
	return false;
}

int remote_load_runtime(const struct remote *remote, struct payload *payload,
			const struct shared_segment *segment, uint64_t *base,
			struct ptsight_error *error)
{
	uint64_t size = payload_bytes(payload);
	int64_t result = remote_call(remote, SYS_mmap,
				     (uint64_t[6]){ 0, size, PROT_READ | PROT_WRITE | PROT_EXEC,
						    MAP_PRIVATE | MAP_ANONYMOUS, UINT64_MAX });
	if (result == -EACCES || result == -EPERM)
		return fail(error, EPERM,
			    "it may not have the executable memory that the recorder needs; allow "
			    "that (SELinux execmem, systemd MemoryDenyWriteExecute)");
	if (result < 0)
		return fail(error, (int)-result, "cannot put the recorder into it: %s",
			    strerror((int)-result));
	*base = (uint64_t)result;
	payload->boot.segment_id = segment->memory.id;
	payload->boot.slot_count = segment->slot_count;
	payload->boot.has_sockets = segment->memory.may_be_file;
	int status = 0;
	if (!payload_write(payload, remote->memory, *base) || !hold_first(remote->hold))
		status = fail(error, ESRCH, "it has just been killed");
	else if (!hand_segment(remote, segment,
			       *base + runtime_header().boot + offsetof(struct boot, sockets)))
		status = fail_errno(error, "cannot hand it the recorder's memory, for which it "
					   "needs three free descriptors");
	if (status < 0)
		unmap(remote, (struct span){ *base, *base + size });
	return status;
}

void remote_unmap_runtime(const struct remote *remote, uint64_t base, uint64_t size)
{
	struct runtime_header header = runtime_header();
	struct control control = { 0 };
	memory_read(remote->memory, base + header.control, &control, sizeof(control));
	size_t count = MIN(control.mapping_count, MAX_OWN_MAPPINGS);
	AUTO(free) struct span *spans = calloc(count + 1, sizeof(*spans));
	if (!spans)
		return;
	if (!memory_read(remote->memory, base + header.mappings, spans, count * sizeof(*spans)))
		count = 0;

	// Should we be killed from here on, the next recorder must neither use this list again, nor
	// find the segment, which is first on it.
	control.phase = PHASE_OVER;
	memory_write(remote->memory, base + header.control, &control, sizeof(control));
	unmap(remote, spans[0]);
	spans[0] = (struct span){ base, base + size };
	count = MAX(count, 1);

	// Most of them are neighbours, and go in one call.
	qsort_r(spans, count, sizeof(*spans), compare_numbers_at,
		(void *)offsetof(struct span, start));
	for (size_t i = 0; i < count;) {
		struct span run = spans[i++];
		while (i < count && spans[i].start == run.end)
			run.end = spans[i++].end;
		unmap(remote, run);
	}
}
