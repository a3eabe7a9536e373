// CMake makes the table from <asm/unistd_64.h>.
#include "base/syscall_names.h"

#include <stddef.h>

#include "base/macros.h"

const char *syscall_name(uint32_t number)
{
	static const char *const names[] = {
#include "syscall_names.inc"
	};
	return number < ARRAY_SIZE(names) ? names[number] : NULL;
}
