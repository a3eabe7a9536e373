// What a process's code is and has been: the sideband that its rings are decoded with.
#pragma once

#include "base/vector.h"
#include "perfdata/record.h"

/** The copy of a file that came in RECORD_IMAGEs. */
struct kept_file {
	char *path;
	struct identity identity;
	VECTOR(uint8_t) bytes;
};

/** All zeros is an empty journal. */
struct journal {
	VECTOR(struct record *) records; // each with its text or bytes after it
	VECTOR(struct kept_file) files;
	struct kept_file next_file;
	uint64_t record_bytes, file_bytes;
};

static inline uint64_t journal_bytes(const struct journal *journal)
{
	return journal->record_bytes + journal->file_bytes;
}

// Functions that return false have run out of memory.

/** Keeps a copy of a RECORD_EXEC, RECORD_MAP, RECORD_CHANGING or RECORD_CODE. */
bool journal_add(struct journal *journal, const struct record *record);

/**
 * Looks for files in every record, whichever process it is of: a recorder sends each file only
 * once, before the first mapping that any process makes of it.
 */
bool journal_collect_file(struct journal *journal, const struct record *record);

/** Returns the latest RECORD_MAP of the present program that holds @vaddr, or NULL. */
const struct record *journal_find_map(const struct journal *journal, uint64_t vaddr);

/** Drops what had been replaced by @time_ns, and the oldest files that nothing maps. */
bool journal_compact(struct journal *journal, uint64_t time_ns);

/** Sends the records, with each file before its first mapping. */
int journal_send(const struct journal *journal, const struct sink *sink,
		 struct ptsight_error *error);

/** Drops the records, and keeps the files. */
void journal_clear(struct journal *journal);
void journal_fini(struct journal *journal);
