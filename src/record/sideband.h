// The records that go beside the packets, as far as all back ends make them alike.
#pragma once

#include "base/map.h"
#include "perfdata/record.h"

struct sideband {
	struct sink sink;
	uint64_t start_ns;	// of the recording, as a date
	uint64_t start_tick_ns; // the same by the clock that files have, which lags
	bool vdso_sent;
	struct map identities; // of the files seen so far, by a hash of their status
};

/** The setup of a recording that has no packets. */
extern const struct setup only_events;

void sideband_fini(struct sideband *sideband);

/** Sends the header and the command: @argv, or else that of @pid, or else that all is traced. */
int sideband_begin(struct sideband *sideband, const char *backend, const struct setup *setup,
		   char *const *argv, pid_t pid, struct ptsight_error *error);

/** Tells of a thread of @pid: its start unless it is the first, and its @name unless NULL. */
int sideband_send_thread(const struct sink *sink, uint32_t pid, uint32_t tid, uint64_t time_ns,
			 const char *name, struct ptsight_error *error);

/** Sends a whole file, for the RECORD_MAP that is to follow. */
int sideband_send_image(const struct sink *sink, const uint8_t *bytes, size_t size,
			struct ptsight_error *error);

/**
 * Makes @record, whose ids, time and range are set, the RECORD_MAP of @path, and sends it, after
 * the file itself if that may not last. An empty path is anonymous memory.
 */
int sideband_send_map(struct sideband *sideband, struct record *record, const char *path,
		      struct ptsight_error *error);

/** Likewise for a file that is read at @source, and that is kept too unless @path has its like. */
int sideband_send_file(struct sideband *sideband, struct record *record, const char *path,
		       const char *source, struct ptsight_error *error);
