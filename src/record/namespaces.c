// Reading namespaces from /proc.
#include "record/namespaces.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/text.h"
#include "record/proc.h"

#define MAX_DEPTH 33
#define MAX_NEWER_TASKS 32768 // that the whole machine may have started since

bool namespace_is_ours(pid_t tid, const char *kind)
{
	struct stat ours, theirs;
	return stat(FORMATTED("/proc/self/ns/%s", kind), &ours) < 0 ||
	       stat(FORMATTED("/proc/%d/ns/%s", tid, kind), &theirs) < 0 ||
	       ours.st_ino == theirs.st_ino;
}

bool namespaces_nest(pid_t tid)
{
	// The link for children leads nowhere until the first of them exists.
	return !namespace_is_ours(tid, "pid_for_children") ||
	       !namespace_is_ours(tid, "time_for_children") ||
	       access(FORMATTED("/proc/%d/ns/pid_for_children", tid), F_OK) != 0;
}

/** Stores the ids of @tid, from the caller's namespace inwards, and returns how many. */
static size_t list_ids(pid_t tid, pid_t ids[MAX_DEPTH])
{
	char line[PROC_LINE_BYTES], *end;
	size_t count = 0;
	for (const char *at = proc_status_field(tid, "NSpid", line);
	     at && count < MAX_DEPTH && (ids[count] = (pid_t)strtol(at, &end, 10)) > 0; at = end)
		count++;
	return count;
}

pid_t namespace_own_id(pid_t tid)
{
	pid_t ids[MAX_DEPTH];
	size_t count = list_ids(tid, ids);
	return count ? ids[count - 1] : tid;
}

pid_t namespace_id_for(pid_t child, pid_t parent)
{
	pid_t ids[MAX_DEPTH];
	size_t depth = list_ids(parent, ids);
	return depth && list_ids(child, ids) >= depth ? ids[depth - 1] : 0;
}

static pid_t read_last_number(const char *path)
{
	char text[PROC_LINE_BYTES];
	AUTO(file) FILE *file = fopen(path, "re");
	return file && fgets(text, sizeof(text), file)
		       ? (pid_t)strtol(strrchr(text, ' ') ?: text, NULL, 10)
		       : 0;
}

static bool is_child(pid_t tid, pid_t parent, bool is_thread)
{
	int64_t process = status_number(tid, "Tgid"), its_parent = status_number(tid, "PPid");
	if (is_thread || process != tid)
		return is_thread && process == parent;
	// The second is by CLONE_PARENT.
	return its_parent == parent || its_parent == status_number(parent, "PPid");
}

pid_t namespace_find_child(pid_t parent, pid_t own_id, bool is_thread,
			   bool (*is_known)(const void *context, pid_t tid), const void *context)
{
	// Ids are given out in a circle, so it is a few before the latest.
	pid_t tid = read_last_number("/proc/loadavg"), ids[MAX_DEPTH];
	for (int tries = 0; tries < MAX_NEWER_TASKS; tries++, tid--) {
		tid = tid > 0 ? tid : read_last_number("/proc/sys/kernel/pid_max");
		size_t count = list_ids(tid, ids);
		if (count && ids[count - 1] == own_id && is_child(tid, parent, is_thread) &&
		    !is_known(context, tid))
			return tid;
	}
	return 0;
}

static int64_t clock_offset_ns(pid_t tid)
{
	char line[PROC_LINE_BYTES], *end;
	AUTO(file) FILE *file = proc_open(tid, "timens_offsets");
	if (!file || !fgets(line, sizeof(line), file) || !starts_with(line, "monotonic"))
		return 0;
	int64_t seconds = strtoll(line + strlen("monotonic"), &end, 10);
	return seconds * (int64_t)NS_PER_SECOND + strtoll(end, NULL, 10);
}

int64_t namespace_clock_offset_ns(pid_t tid)
{
	return clock_offset_ns(tid) - clock_offset_ns(getpid());
}
