// Recording a command, as `ptsight record` does.
#ifndef PTSIGHT_RECORD_H
#define PTSIGHT_RECORD_H

#include <ptsight/ptsight.h>

#ifdef __cplusplus
extern "C" {
#endif

/** NULL stands for all defaults. */
struct ptsight_record_options {
	uint32_t size;	     // sizeof this struct as the caller compiled it
	uint32_t timing;     // as --timing: if not 0, read the clock at each call and return
	const char *backend; // as --backend: "auto", "pt", "lbr", "soft" or "events"
	uint64_t max_bytes;  // as --max-size: stop writing there; the program runs on
};

struct ptsight_recording {
	uint32_t size;	     // sizeof this struct as the caller compiled it
	int wait_status;     // the program's, for WIFEXITED() and its like
	char warnings[4096]; // lines about what was not recorded, and why; usually empty
};

/**
 * Runs @argv, which ends with NULL and is looked for in PATH, with its threads and children, and
 * writes its trace to @path. A file that is there becomes PATH.old. Once the program has ended,
 * however it did, this fills in @recording and returns 0.
 *
 * As with system(), the caller has one more child meanwhile, and the program inherits the
 * environment, the descriptors, the signal mask and the ignored signals. Nothing of the caller's
 * own changes: see docs/library.md.
 */
int ptsight_trace_record(const char *path, const char *const *argv,
			 const struct ptsight_record_options *options,
			 struct ptsight_recording *recording, struct ptsight_error *error);

#ifdef __cplusplus
}
#endif

#endif
