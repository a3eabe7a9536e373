// Formatting of error messages.
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 2, 0))) static void append_list(struct ptsight_error *error,
							      const char *format, va_list arguments)
{
	size_t used = strlen(error->message);
	vsnprintf(error->message + used, sizeof(error->message) - used, format, arguments);
}

static void append(struct ptsight_error *error, const char *text)
{
	size_t used = strlen(error->message);
	size_t size = MIN(strlen(text), sizeof(error->message) - used - 1);
	memcpy(error->message + used, text, size);
	error->message[used + size] = '\0';
}

#define APPEND_ARGUMENTS(error, format)                \
	do {                                           \
		va_list arguments;                     \
		va_start(arguments, format);           \
		append_list(error, format, arguments); \
		va_end(arguments);                     \
	} while (0)

void error_set(struct ptsight_error *error, int code, const char *format, ...)
{
	*error = (struct ptsight_error){ .code = code };
	APPEND_ARGUMENTS(error, format);
}

void error_set_errno(struct ptsight_error *error, const char *format, ...)
{
	*error = (struct ptsight_error){ .code = -errno };
	APPEND_ARGUMENTS(error, format);
	append(error, ": ");
	append(error, strerror(-error->code));
}

void error_prepend(struct ptsight_error *error, const char *format, ...)
{
	struct ptsight_error cause = *error;
	error->message[0] = '\0';
	APPEND_ARGUMENTS(error, format);
	append(error, ": ");
	append(error, cause.message);
}

void error_append(struct ptsight_error *error, const char *format, ...)
{
	append(error, "; ");
	APPEND_ARGUMENTS(error, format);
}
