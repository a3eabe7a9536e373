// exec. The kernel does all of it, so it fails and succeeds as ever; the recorder watches through
// ptrace for just that long, and puts a new runtime into the new program.
#include "syscalls.h"

#include <asm/stat.h>
#include <linux/fcntl.h>

#include "confine.h"
#include "native.h"
#include "note.h"
#include "repeatable.h"
#include "shmem.h"
#include "signals.h"
#include "switch.h"

#define SET_USER_ID 04000
#define SET_GROUP_ID 02000

/** Tells whether running the file raises privileges, which the kernel denies under ptrace. */
static bool is_privileged(const struct stat *status, const char *path)
{
	long user = sys(geteuid, 0);
	if (status->st_mode & SET_USER_ID && status->st_uid != user)
		return true;
	if (status->st_mode & SET_GROUP_ID && status->st_gid != sys(getegid, 0))
		return true;
	return user != 0 && sys(getxattr, path, "security.capability", 0, 0) > 0;
}

/** Has the recorder follow the exec, if that can and may succeed. */
static bool invite_recorder(const struct call *call)
{
	bool relative = call->number == __NR_execveat;
	const char *path = (const char *)call->arguments[relative];
	struct slot *slot = call->thread->slot;
	struct stat status = { 0 };
	if (!slot || !shmem_is_recording())
		return false;
	long found = sys(newfstatat, relative ? (int)call->arguments[0] : AT_FDCWD, path, &status,
			 relative ? call->arguments[4] & (AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW) : 0);
	if (found < 0 && found != -EPERM) // which is a filter's, and tells nothing of the file
		return false;
	if (!found && is_privileged(&status, path)) {
		note_untraced(path, " is set-user-ID, set-group-ID or has capabilities, so it runs "
				    "untraced; record as its owner to trace it");
		return false;
	}
	const char *need = confine_find_need_of_exec(call->thread);
	if (need) {
		struct message why = { 0 };
		message_add(&why,
			    " runs untraced, as a seccomp filter leaves the recorder without ");
		message_add(&why, need);
		note_untraced(path, why.text);
		return false;
	}
	slot->legacy = (struct legacy){ .filters = boot_parameters.legacy.filters,
					call->thread->filter_set,
					clock_lacks_tsc,
					repeatable_next_word() };
	limits_hand_over(&slot->legacy.limits);
	return shmem_ask(slot, REQUEST_ATTACH);
}

long call_exec(struct call *call)
{
	bool followed = invite_recorder(call);
	// The new program takes over the main thread's id, and has no handler for its samples.
	bool takes_id = call->thread->tid != call->thread->pid;
	if (takes_id)
		gate_hold_all(true);
	time_finish(call->thread);
	signals_show_kernel(call->thread, true);
	long result = gated_syscall(call->number, call->arguments);
	signals_show_kernel(call->thread, false);
	if (takes_id)
		gate_hold_all(false);
	if (followed)
		shmem_ask(call->thread->slot, REQUEST_DETACH);
	limits_tighten();
	return result;
}
