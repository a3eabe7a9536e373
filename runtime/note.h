// Notes to the recorder, from the calling thread: all that is not control flow.
#pragma once

#include "record/software/protocol.h"
#include "system.h"

/** Sends @note with @size bytes of @payload. Nothing happens if the thread is not recorded. */
void note_send(struct note note, const void *payload, size_t size);

/** Tells whether note_send() would not wait, for a thread that is recorded. */
bool note_has_room(size_t size);

/** Waits until the recorder has acted on every note. */
void note_wait(void);

/** Sends the calling thread's name. */
void note_name(void);

/** Tells of something that is not recorded: to the recorder, or on stderr if that is gone. */
void note_text(const char *text);

/** Likewise of a process, @who, that runs untraced. */
void note_untraced(const char *who, const char *why);

/** Tells the user why the program cannot go on correctly, and kills it. */
_Noreturn void stop_program(const char *reason);

/** As stop_program(), for @what the program does at @pc. */
_Noreturn void stop_at(uint64_t pc, const char *what);

/** Tells the user that the recording ends because of @what the program does at @pc. */
void note_refusal(uint64_t pc, const char *what);
