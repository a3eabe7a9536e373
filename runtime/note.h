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

/** Tells of something that is not recorded. */
void note_text(const char *text);

/** Likewise of a process, @who, that runs untraced. */
void note_untraced(const char *who, const char *why);

/** Tells the recorder @why the process runs on natively from @pc. */
void note_hand_back(uint64_t pc, const char *why);
