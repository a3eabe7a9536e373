// Filling a ptsight_error. Each macro yields the negative code, to be returned.
#pragma once

#include <errno.h>
#include <ptsight/ptsight.h>

#include "base/macros.h"

PRINTF(3) void error_set(struct ptsight_error *error, int code, const char *format, ...);
PRINTF(2) void error_prepend(struct ptsight_error *error, const char *format, ...);
PRINTF(2) void error_append(struct ptsight_error *error, const char *format, ...);
PRINTF(2) void error_set_errno(struct ptsight_error *error, const char *format, ...);

static inline int error_code(const struct ptsight_error *error)
{
	return error->code < 0 ? error->code : -EIO;
}

#define fail(error, code, ...) (error_set(error, -(code), __VA_ARGS__), error_code(error))

/** As fail(), with errno as the code and its text after the message. */
#define fail_errno(error, ...) (error_set_errno(error, __VA_ARGS__), error_code(error))

#define fail_no_memory(error) fail(error, ENOMEM, "out of memory")

/** Puts "context: " before the message of an error that is already set. */
#define add_context(error, ...) (error_prepend(error, __VA_ARGS__), error_code(error))

/** Puts "; remedy" after the message of an error that is already set. */
#define add_remedy(error, ...) (error_append(error, __VA_ARGS__), error_code(error))

/** Returns from the calling function if @call fails. */
#define TRY(call)                       \
	do {                            \
		int status_ = (call);   \
		if (status_ < 0)        \
			return status_; \
	} while (0)

/** Returns from the calling function unless @success, which only a lack of memory makes false. */
#define TRY_MEMORY(success, error)                    \
	do {                                          \
		if (!(success))                       \
			return fail_no_memory(error); \
	} while (0)
