// Extracts: translations that the processes of a run share. See record/software/shared_code.h.
//
// An extract is a zone that takes no more code. It lies at a fixed distance from its file, so that
// its code can name the file's addresses relative to itself; for a file at a low address, which
// never moves, it lies anywhere. All callers hold the lock.
#pragma once

#include "translation.h"

/** Takes note of a mapping with a shared_code_key(), and puts its extract in the cache. */
void extract_adopt(struct span span, uint64_t key);

/** Takes note of a translation that was made for the dispatcher. */
void extract_note_translation(uint64_t pc, enum entry entry);

/** The code in @span is no longer what was mapped there. */
void extract_forget(struct span span);

/** The process is a fork, and would only offer what its parent has. */
void extract_abstain(void);

/** Offers the extracts that would now pay. The process is about to exit, and its cache is lost. */
void extract_donate(struct thread *thread);
