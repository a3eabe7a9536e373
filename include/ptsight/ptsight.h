// What all of libptsight's headers share. docs/library.md is the manual.
//
// A function that can fail returns a negative errno value, and fills in @error. A handle is for one
// thread at a time, and different handles are independent. Strings may hold any bytes.
//
// Structs only grow at their end. The caller sets `size`, or for an array gives the size of an
// item, to the sizeof that it was compiled with. An option that is 0 or NULL has its default.
#ifndef PTSIGHT_PTSIGHT_H
#define PTSIGHT_PTSIGHT_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

/** In place of a figure that the trace does not hold. */
#define PTSIGHT_UNKNOWN UINT64_MAX

/** In place of the id of a thread, a process, a CPU or a function. */
#define PTSIGHT_NO_ID UINT32_MAX

/** Filled by a function that fails. It never grows. */
struct ptsight_error {
	int code;	    // a negative errno value
	char message[1020]; // what failed, where, and the remedy; may quote any bytes of a path
};

/** How to read a stored trace. NULL stands for all defaults. */
struct ptsight_trace_options {
	uint32_t size;	   // sizeof this struct as the caller compiled it
	uint32_t workers;  // the most threads that make a profile; 0: one for each usable CPU
	const char *symfs; // as --symfs: look for the recorded files under this folder
	uint32_t tid;	   // as --tid: only this thread
	uint32_t force;	   // as --force: if not 0, go on, with gaps, if a file has been rebuilt
};

/** Returns the library's version as "MAJOR.MINOR.PATCH". */
const char *ptsight_version(void);

#ifdef __cplusplus
}
#endif

#endif
