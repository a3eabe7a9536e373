// The assembly routines of switch.S.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct native_state;
struct thread;
struct ucontext;

#pragma GCC visibility push(hidden)

/** Where exit stubs go: saves the program's registers and calls dispatch(). */
void cache_leave(void);

/** Likewise, from the middle of the code that branches.c makes for each of these. */
void cache_leave_at_call(void);
void cache_leave_at_return(void);
void cache_leave_at_jump(void);

/** Where an indirect branch goes when its target, in RAX, has no translation. */
void cache_miss(void);

/** Calls dispatch() on a fresh stack. The program's state is already in the thread. */
_Noreturn void dispatch_again(void);

/** Loads the program's registers and jumps to thread.destination, unless a signal waits or
 * the recorder has given an order. */
_Noreturn void cache_enter(void);
extern const uint8_t cache_enter_end[];

/** Makes a system call for the program, with the same exceptions. See GATE_SKIPPED. */
long gated_syscall(long number, const uint64_t arguments[6]);
extern const uint8_t gate_window[], gate_done[], gate_skipped[], gate_rewound[];

/** Likewise `int $0x80`, with the program's registers. It never returns GATE_REWOUND. */
long gated_legacy_syscall(void);
extern const uint8_t legacy_gate_window[], legacy_gate_done[];

/** Makes a call of the clone family. The child runs spawn_child() on the stack of @child. */
long clone_syscall(long number, const uint64_t arguments[6], struct thread *child);

/** Gives the thread's memory up for reuse, and ends the thread. */
_Noreturn void exit_thread(long status);

/** Has the kernel load @context: registers, vector state, signal mask and signal stack. */
_Noreturn void load_context(const struct ucontext *context);

/** Copies to or from the program's memory; false if that faulted. */
bool copy_checked(void *to, const void *from, size_t size);
extern const uint8_t copy_access[], copy_failed[];

/** Faults, so that the kernel builds a signal frame. */
_Noreturn void fault_on_purpose(void);

/** See runtime_header. */
extern const uint8_t runtime_start[], kick[];
void checkpoint(const struct native_state *state);

/** Loads the registers of @state, and jumps to the program's own code. */
_Noreturn void load_native(const struct native_state *state);

/** Where the kernel enters signal_handler(), and where that returns to. */
void signal_entry(int number);
void signal_restorer(void);

#pragma GCC visibility pop
