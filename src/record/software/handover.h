// What the recorder reads and writes in a runtime's own memory, through ptrace, as it puts the
// runtime into a process and takes it out again. Freestanding.
#pragma once

#include <asm/unistd.h>

#include "record/software/filters.h"
#include "record/software/protocol.h"
#include "x86/emit.h"

#define SYSCALL_INSN_BYTES 2

/** How the kernel tells a tracer that an interrupted system call is to be made again. */
enum restart_code {
	RESTART_NONE = 0,
	RESTART_IF_ASKED = -512, // after a handler, only with SA_RESTART
	RESTART_ALWAYS = -513,
	RESTART_WITHOUT_HANDLER = -514,
	RESTART_BY_BLOCK = -516, // likewise, through restart_syscall, which keeps the deadline
};

static inline bool is_restart_code(int64_t result)
{
	return result == RESTART_IF_ASKED || result == RESTART_ALWAYS ||
	       result == RESTART_WITHOUT_HANDLER || result == RESTART_BY_BLOCK;
}

/**
 * These calls fail with EINTR whenever their thread is woken, even for a signal that is ignored.
 * The kernel drops such a signal at once only if the thread that it is for neither blocks it nor is
 * traced, and otherwise wakes another one.
 */
static inline bool fails_when_woken(uint64_t number)
{
	return number == __NR_epoll_wait || number == __NR_epoll_pwait ||
	       number == __NR_epoll_pwait2 || number == __NR_rt_sigtimedwait ||
	       number == __NR_semop || number == __NR_semtimedop;
}

struct span {
	uint64_t start, end;
};

static inline bool spans_overlap(struct span one, struct span other)
{
	return one.start < other.end && other.start < one.end;
}

struct rseq_registration {
	uint64_t vaddr; // 0 if there is none
	uint32_t size, signature;
};

/** A thread as it would be without the runtime. switch.S knows the first three fields. */
struct native_state {
	uint64_t regs[X86_REGISTERS];
	uint64_t flags;
	uint64_t pc;
	uint64_t signal_mask;
	int64_t restart; // unless RESTART_NONE, it was interrupted in the system call at pc
};

/** A thread of a process that already runs. */
struct joiner {
	struct native_state state;
	uint64_t gs_base;
	struct rseq_registration rseq;
	uint64_t fs_base, filter_set;
	uint32_t slot_index;
	struct thread *thread; // for the runtime to set
};

#define JOINER_STACK_BYTES (16ul << 10)

/** How far below its present end an executable stack is taken to grow. */
#define EXECUTABLE_STACK_BYTES (64ul << 20)

struct boot_region {
	uint64_t start, end;
	bool changing; // its bytes are not those of a file
	bool writable, readable;
	bool is_file;
	uint64_t key;	 // see shared_code_key(); or 0
	uint32_t bounds; // see shmem_bounds()
};

/** What the recorder tells a runtime that it has just injected. */
struct boot {
	uint64_t program_pc, program_sp, program_flags; // after an exec
	uint64_t clock_gettime;				// in the vdso, or 0
	struct span vdso;				// with its data
	int64_t clock_offset_ns;			// see `struct slot`
	uint64_t cache_bytes;
	uint64_t own_bytes;   // of the mapping that starts with the runtime's image
	struct legacy legacy; // its filters are a copy that follows the image
	int32_t segment_id;
	bool has_sockets; // the segment is a file that waits in the first; otherwise System V's
	int32_t sockets[2];
	uint32_t slot_index, slot_count;
	bool is_guest;	    // ptsight did not start the program, and must not end it
	bool has_waypoints; // if not now, then perhaps in a later mapping
	bool has_probes;    // likewise
	bool is_debugged;
	bool is_repeatable;
	bool holds_calls;   // see enum log_kind
	bool logs_places;   // see LOG_PLACE
	bool logs_times;    // see LOG_TIME
	bool logs_syscalls; // see LOG_ARGUMENTS
	bool is_nested; // its ids or its clock may not be the recorder's, nor those of its children
	bool shares_code; // see shared_code.h
	bool has_keys;	  // the CPU has protection keys
	struct direct_means direct;

	// These arrays follow the image.
	uint32_t region_count, waypoint_count, joiner_count;
	const struct boot_region *regions;
	const struct waypoint *waypoints;
	struct joiner *joiners;
};

/**
 * The recorder may be killed at any moment, so it moves no thread to a place from which that could
 * not go on alone. A joiner that finds the phase short of PHASE_INVITED goes back to its own code.
 */
enum runtime_phase {
	PHASE_LOADED,
	PHASE_INVITED, // every thread has been pointed at the runtime
	PHASE_RUNNING,
	PHASE_OVER, // it could not start, or is being unmapped
};

#define MAX_ZONES 32
#define MAX_OWN_MAPPINGS 16384

/** Any order keeps threads out of the cache and the kernel, and brings them to the checkpoint. */
enum order {
	ORDER_NONE,
	ORDER_LEAVE,
	ORDER_HALT,
};

struct control {
	_Atomic uint32_t
		order; // set by the recorder while all threads stand still; or see native.c
	uint32_t phase;
	uint32_t is_shared; // with a process that is no thread, and no child of vfork
	_Atomic uint32_t mapping_count;
	struct span zones[MAX_ZONES];
};

/** The start of the runtime's image. Each field is an offset from it, unless noted. */
struct runtime_header {
	uint64_t entry; // after an exec
	uint64_t join;	// for a thread that already runs, with its joiner in RDI
	uint64_t code_end;
	uint64_t boot, control;
	uint64_t mappings; // control.mapping_count spans: all that the runtime has mapped
	uint64_t end;	   // of its memory, which is zero beyond the image

	// The end of a system call that a thread makes once the runtime has started, when it halts,
	// and when it is about to run natively. RDI then points at its native_state.
	uint64_t checkpoint;

	// Sends a thread from the cache to the dispatcher. Its address goes to GS + `kicked_place`.
	uint64_t kick, kicked_place;

	// From `start` to `end` a thread has seen that there is no order, and not yet acted on
	// that. If the kernel would restart the system call before `end`, it goes on at
	// `interrupted`.
	struct window {
		uint64_t start, end, skipped, interrupted;
	} windows[4];
};
