// The public interface of libptsight.
#ifndef PTSIGHT_PTSIGHT_H
#define PTSIGHT_PTSIGHT_H

#ifdef __cplusplus
extern "C" {
#endif

/** Filled by a function that fails. */
struct ptsight_error {
	int code;	    // a negative errno value
	char message[1020]; // what failed, where, and the remedy; may quote any bytes of a path
};

/** Returns the library's version as "MAJOR.MINOR.PATCH". */
const char *ptsight_version(void);

#ifdef __cplusplus
}
#endif

#endif
