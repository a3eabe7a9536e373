// The files that tracepoints write through m5_write_file, each a series of ptsight_records.
#pragma once

#include <ptsight/tracepoint_format.h>
#include <time.h>

#include "base/cursor.h"
#include "base/map.h"
#include "image/image.h"

/** The size of the first record, which holds the address of the file's name. */
#define PAYLOAD_HEAD_BYTES (sizeof(struct ptsight_record) + sizeof(uint64_t))

struct payload_file {
	char *path;
	struct image *image;
	time_t modified;
	bool tells_of_forks;		   // each child of its process has a file too
	uint64_t stamp;			   // of its first record
	uint64_t logged_bytes, logged_end; // the sum of the log's writes, and the furthest
};

/** All zeros is none. */
struct payloads {
	struct map files; // by the address of their names, which is all that the log has
	VECTOR(struct image *) points; // the definitions of the kernel's, each in a file of its own
};

/** Opens those in @folder. One that is cut within its first record is an error, or passed over. */
int payloads_open(struct payloads *payloads, const char *folder, bool allows_cut,
		  struct ptsight_error *error);
void payloads_close(struct payloads *payloads);

/** Reads the next record and returns its payload, or NULL if either is cut. */
static inline const uint8_t *payload_read(struct cursor *cursor, struct ptsight_record *record)
{
	return cursor_read(cursor, record, sizeof(*record))
		       ? cursor_take(cursor, ALIGN_UP((size_t)record->size, 8))
		       : NULL;
}
