// The program's system calls. Most go straight to the kernel; the runtime steps in where one bears
// on executable memory, threads, signals or GS.
#pragma once

#include "thread.h"

struct call {
	struct thread *thread;
	long number;
	uint64_t arguments[6];
	uint64_t next_pc;

	// For syscall_log.c.
	uint64_t start_ns; // 0 if the call is not logged
	uint32_t captures, address_room;

	// For native_give_up(): the call has been made; and signals have been blocked.
	bool has_result, has_mask;
	long result;
	sigset_t mask;
};

static inline struct call call_at(struct thread *thread, unsigned length)
{
	const uint64_t *regs = thread->regs;
	return (struct call){
		.thread = thread,
		.number = (int)regs[RAX],
		.arguments = { regs[RDI], regs[RSI], regs[RDX], regs[R10], regs[R8], regs[R9] },
		.next_pc = thread->pc + length,
	};
}

/** Makes the system call of @length bytes at thread.pc, and moves the thread past it. */
void syscall_run(struct thread *thread, unsigned length);

/** Goes on with the call that a thread was in when it was joined. */
void syscall_continue(struct thread *thread);

/** Decides, as the kernel would before a handler, whether the call of thread.restart fails. */
void syscall_meet_handler(struct thread *thread, bool asks_for_restart);

/** Leaves @thread as the kernel would after @call returned @result. */
void syscall_finish(struct thread *thread, const struct call *call, long result);

/** Hands the process back for it to make @call natively. */
_Noreturn void call_hand_back(const struct call *call, const char *why);

// Each of these returns the call's result, GATE_SKIPPED or GATE_REWOUND.

// memory.c
long call_mmap(struct call *call);
long call_mprotect(struct call *call);
long call_munmap(struct call *call);
long call_mremap(struct call *call);
long call_shmat(struct call *call);

long call_personality(struct call *call);
long call_brk(struct call *call);
void memory_read_personality(void);

extern bool memory_may_be_patched; // it has opened some /proc/PID/mem, or the like

/** Before a call that may write to the process's own code through such a file. */
void memory_note_write(const struct call *call);

// limits.c
long call_limit(struct call *call);

void limits_inherit(const struct memory_limits *inherited);

/** Applies the program's limits, with just the room that the runtime needs. */
void limits_tighten(void);

/** Tells whether the runtime's share of a limit may be why the program has not got @size bytes. */
bool limits_may_refuse(uint64_t size);
bool limits_are_set(void);
/** Applies exactly the program's limits. */
void limits_restore(void);

/** Passes the limits to the runtime of the next program, and leaves it room to start. */
void limits_hand_over(struct memory_limits *next);

// spawn.c
long call_clone(struct call *call);
long call_exit(struct call *call);
long call_unshare(struct call *call);
_Noreturn void spawn_child(struct thread *thread);

// exec.c
long call_exec(struct call *call);

// signal_calls.c
long call_sigaction(struct call *call);
long call_sigprocmask(struct call *call);
long call_sigaltstack(struct call *call);
long call_with_wait_mask(struct call *call);

/** Takes any call that has succeeded, to tell the recorder of signals that are read from a
 * signalfd. */
void signals_watch_descriptors(const struct call *call, long result);

// signal_frame.c
long call_sigreturn(struct call *call);

// perf_map.c

extern int perf_map_fd; // while the program has it open for writing, or -1

extern bool perf_map_is_unread; // the recorder may not have read all that it has been told of

/** Before a call that would empty the perf map, waits for the recorder to have read it. */
void perf_map_protect(const struct call *call);

/** Take a call that has succeeded: a rename, an open that gave @fd, and any call on perf_map_fd. */
void perf_map_note_rename(const struct call *call);
void perf_map_note_open(const struct call *call, int fd);
void perf_map_note_use(const struct call *call, long result);
