// The runtime's entries in a thread's branch log. Translated code writes all the others.
#pragma once

#include "packet/hint.h"
#include "thread.h"

/** Starts the log of the calling thread in @slot, or an unread one if that is null. */
void log_open(struct thread *thread, struct slot *slot);

/** Hands the whole log, and the slot, over to the recorder. */
void log_close(struct thread *thread);

/** Notes that the program runs from thread.pc, unless the log already says so. */
void log_resume(struct thread *thread);

/** Notes that the program stops before the instruction at thread.pc. */
void log_interrupt(struct thread *thread);

/** Notes that the program runs the system call or trap at thread.pc. */
void log_syscall(struct thread *thread);

/** Says when the call of the last entry, a log_syscall(), starts. */
void log_date_syscall(struct thread *thread, uint64_t start_ns);

/** Adds one of the entries about a system call, which leave the held calls alone. */
void log_syscall_words(struct thread *thread, enum log_kind kind, uint64_t what, uint64_t first,
		       uint64_t second);

/** Notes that the program runs the return or indirect jump at thread.pc. */
void log_branch(struct thread *thread, enum log_kind kind, uint64_t target);

/** Moves the held calls to the log. Each later return to them comes to the dispatcher. */
void log_held_calls(struct thread *thread);

/** Takes back the log_syscall() that came last. */
void log_retract_syscall(struct thread *thread);

void log_hint(struct thread *thread, enum hint_kind kind, uint64_t value);

/** While the log is paused, all that the thread writes goes unread. */
void log_set_paused(struct thread *thread, bool paused);

/** Returns how far @cursor, which is in the thread's chunk, is from the start of its log. */
uint64_t log_position(const struct thread *thread, const uint8_t *cursor);

/** Lets the recorder read all that was logged. */
void log_publish(struct thread *thread);

/** Wipes what an interrupted instruction wrote beyond the cursor. */
void log_wipe_unfinished(struct thread *thread);

/** Tells whether the longest entry would not fit at @cursor. */
bool log_is_nearly_full(const struct thread *thread, const uint8_t *cursor);

/** Tells whether a fault at @address means that the chunk, or the stack of calls, is full. */
bool log_is_guard(const struct thread *thread, uint64_t address);
