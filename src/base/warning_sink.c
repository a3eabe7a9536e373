// Formatting of warnings.
#include "base/warning_sink.h"

#include <stdarg.h>
#include <stdio.h>

#define MAX_LINE_BYTES 2048

void send_warning(const struct warning_sink *warnings, const char *format, ...)
{
	if (!warnings)
		return;
	char line[MAX_LINE_BYTES];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(line, sizeof(line), format, arguments);
	va_end(arguments);
	warnings->take(warnings->context, line);
}
