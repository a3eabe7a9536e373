// Telling the recorder when a JIT writes to /tmp/perf-PID.map, which itself has no times.
#include "syscalls.h"

#include <asm/stat.h>
#include <linux/fcntl.h>

#include "note.h"
#include "switch.h"

int perf_map_fd = -1;
bool perf_map_is_unread;
static _Atomic uint64_t perf_map_bytes;

static bool is_perf_map(const struct thread *thread, const char *path)
{
	struct message expected = { 0 };
	char found[32];
	message_add(&expected, "/tmp/perf-");
	message_add_number(&expected, thread->pid, 10);
	message_add(&expected, ".map");
	return copy_checked(found, path, expected.length + 1) &&
	       memcmp(found, expected.text, expected.length + 1) == 0;
}

static void note_size(uint64_t size, bool is_opened)
{
	note_send((struct note){ NOTE_PERF_MAP, .time_ns = clock_next_ns(),
				 .perf_map = { size, is_opened } },
		  "", 0);
	perf_map_is_unread = true;
}

void perf_map_protect(const struct call *call)
{
	const uint64_t *arguments = call->arguments + (call->number == __NR_openat);
	bool opens = call->number == __NR_openat || call->number == __NR_open;
	if (opens ? arguments[1] & O_TRUNC && is_perf_map(call->thread, (const char *)arguments[0])
		  : call->number == __NR_ftruncate && (int)arguments[0] == perf_map_fd) {
		note_wait();
		perf_map_is_unread = false;
	}
}

void perf_map_note_rename(const struct call *call)
{
	const char *path = (const char *)call->arguments[call->number == __NR_rename ? 1 : 3];
	struct stat status = { 0 };
	if (!is_perf_map(call->thread, path) || sys(stat, path, &status) < 0)
		return;
	note_size(0, true);
	note_size((uint64_t)status.st_size, false);
	note_wait();
}

void perf_map_note_open(const struct call *call, int fd)
{
	const uint64_t *arguments = call->arguments + (call->number == __NR_openat);
	struct stat status = { 0 };
	if ((arguments[1] & O_ACCMODE) == O_RDONLY ||
	    !is_perf_map(call->thread, (const char *)arguments[0]) ||
	    (!(arguments[1] & O_TRUNC) && sys(fstat, fd, &status) < 0))
		return;
	perf_map_fd = fd;
	perf_map_bytes = (uint64_t)status.st_size;
	note_size((uint64_t)status.st_size, true);
	note_wait(); // so that the recorder has the file, even if it is removed at once
}

void perf_map_note_use(const struct call *call, long result)
{
	if (call->number == __NR_close)
		perf_map_fd = -1;
	else if (call->number == __NR_ftruncate) {
		perf_map_bytes = call->arguments[1];
		note_size(call->arguments[1], true);
	} else if (call->number == __NR_write || call->number == __NR_writev)
		note_size(atomic_fetch_add(&perf_map_bytes, (uint64_t)result) + (uint64_t)result,
			  false);
}
