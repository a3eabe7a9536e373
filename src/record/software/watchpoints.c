// The registers are those of the Intel SDM, volume 3, section 18.2.
#include "record/software/watchpoints.h"

#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <unistd.h>

#include "record/software/tracee.h"

#define STATUS_REGISTER 6
#define CONTROL_REGISTER 7
#define ON_WRITE 1
#define ON_ACCESS 3

static size_t place_of(unsigned number)
{
	return offsetof(struct user, u_debugreg) + number * sizeof(uint64_t);
}

static bool set_register(pid_t tid, unsigned number, uint64_t value)
{
	return ptrace(PTRACE_POKEUSER, tid, place_of(number), value) == 0;
}

bool watchpoints_load(pid_t tid, const struct watchpoint watchpoints[MAX_WATCHPOINTS])
{
	static const uint8_t lengths[] = { [1] = 0, [2] = 1, [4] = 3, [8] = 2 };
	uint64_t control = 0;
	bool is_set =
		set_register(tid, CONTROL_REGISTER, 0) && set_register(tid, STATUS_REGISTER, 0);
	for (unsigned i = 0; i < MAX_WATCHPOINTS && is_set; i++) {
		struct watchpoint watchpoint = watchpoints[i];
		if (!watchpoint.size || watchpoint.size >= sizeof(lengths))
			continue;
		// The kernel checks an address against the length that the register had last.
		uint64_t condition = (watchpoint.takes_reads ? ON_ACCESS : ON_WRITE) |
				     lengths[watchpoint.size] << 2;
		control |= condition << (16 + 4 * i) | 1u << 2 * i;
		is_set = set_register(tid, i, 0) && set_register(tid, CONTROL_REGISTER, control) &&
			 set_register(tid, i, watchpoint.vaddr);
	}
	return is_set;
}

unsigned watchpoints_find_hits(pid_t tid)
{
	long status = ptrace(PTRACE_PEEKUSER, tid, place_of(STATUS_REGISTER), 0);
	return status == -1 ? 0 : (unsigned)status % (1u << MAX_WATCHPOINTS);
}

bool watchpoints_load_new(pid_t tid, const struct watchpoint watchpoints[MAX_WATCHPOINTS])
{
	int status;
	if (ptrace(PTRACE_SEIZE, tid, 0, 0) < 0 || ptrace(PTRACE_INTERRUPT, tid, 0, 0) < 0 ||
	    TEMP_FAILURE_RETRY(waitpid(tid, &status, __WALL)) < 0 || !WIFSTOPPED(status))
		return false;
	bool is_loaded = watchpoints_load(tid, watchpoints);
	if (ptrace(PTRACE_DETACH, tid, 0, stop_signal(status)) <
	    0) // it was killed, and is ours to reap
		waitpid(tid, &status, __WALL);
	return is_loaded;
}
