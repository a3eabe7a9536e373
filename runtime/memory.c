// The system calls that change which memory is executable.
#include "syscalls.h"

#include <asm/stat.h>
#include <linux/personality.h>
#include <linux/shm.h>

#include "cache.h"
#include "extract.h"
#include "log.h"
#include "native.h"
#include "note.h"
#include "record/software/shared_code.h"
#include "regions.h"
#include "switch.h"

#define FILE_TYPE 0170000
#define REGULAR_FILE 0100000

static bool read_implies_exec;

static struct span span_of(uint64_t start, uint64_t size)
{
	return (struct span){ start, start + ALIGN_UP(size, PAGE_BYTES) };
}

/** Makes the call with the lock held, so that no translation sees memory and regions disagree. */
static long lock_and_call(const struct call *call)
{
	const uint64_t *a = call->arguments;
	process_lock();
	return SYS_PADDED(call->number, a[0], a[1], a[2], a[3], a[4], a[5], 0);
}

static void keep_off_the_cache(const struct call *call)
{
	process_lock();
	bool is_in_the_way = cache_is_in_the_way(call->arguments[0], call->arguments[1]);
	process_unlock();
	if (!is_in_the_way)
		return;
	log_retract_syscall(call->thread);
	native_refuse(call->thread, "a fixed address that holds the recorder's code cache");
}

/** The translator must read what the program runs, even where the CPU could forbid that. */
static int make_code_readable(uint64_t *protection)
{
	if (*protection & PROT_READ && read_implies_exec)
		*protection |= PROT_EXEC;
	if (*protection & PROT_EXEC)
		*protection |= PROT_READ;
	return (int)*protection;
}

/** Finds the path of @fd; false unless it is a file that a decoder could open by that path. */
static bool find_path(int fd, char path[MAX_NOTE_PAYLOAD], struct stat *status)
{
	if (sys(fstat, fd, status) < 0 || (status->st_mode & FILE_TYPE) != REGULAR_FILE ||
	    status->st_nlink == 0)
		return false;
	struct message link = { 0 };
	message_add(&link, "/proc/thread-self/fd/");
	message_add_number(&link, (uint64_t)fd, 10);
	long length = sys(readlink, link.text, path, MAX_NOTE_PAYLOAD - 1);
	if (length <= 0)
		return false;
	path[length] = '\0';
	return true;
}

static uint64_t key_of(const struct stat *status, uint64_t offset, struct span span)
{
	return shared_code_key((struct file_stamp){ status->st_dev, status->st_ino,
						    (uint64_t)status->st_size, status->st_ctime,
						    status->st_ctime_nsec, offset,
						    span.end - span.start },
			       clock_date_seconds());
}

long call_mmap(struct call *call)
{
	int protection = make_code_readable(&call->arguments[2]);
	uint64_t flags = call->arguments[3];
	if (!(protection & PROT_EXEC) && !(flags & MAP_FIXED))
		return gated_syscall(call->number, call->arguments);
	if (flags & MAP_FIXED)
		keep_off_the_cache(call);

	long result = lock_and_call(call);
	struct span span = span_of((uint64_t)result, call->arguments[1]);
	if (!syscall_failed(result) && protection & PROT_EXEC) {
		char path[MAX_NOTE_PAYLOAD];
		struct stat status = { 0 };
		bool is_file = (flags & (MAP_TYPE | MAP_ANONYMOUS)) == MAP_PRIVATE &&
			       find_path((int)call->arguments[4], path, &status);
		regions_map(span, is_file ? path : NULL, call->arguments[5],
			    protection & PROT_WRITE);
		if (is_file && !(protection & PROT_WRITE))
			extract_adopt(span, key_of(&status, call->arguments[5], span));
	} else if (!syscall_failed(result)) {
		regions_unmap(span);
	}
	process_unlock();
	// The recorder must look at the file before the program can replace it.
	if (protection & PROT_EXEC && !(flags & MAP_ANONYMOUS))
		note_wait();
	return result;
}

long call_mprotect(struct call *call)
{
	int protection = make_code_readable(&call->arguments[2]);
	keep_off_the_cache(call);
	long result = lock_and_call(call);
	struct span span = span_of(call->arguments[0], call->arguments[1]);
	if (protection & PROT_GROWSDOWN)
		span.start -= MIN(span.start, EXECUTABLE_STACK_BYTES);
	if (result == 0)
		regions_protect(span, protection);
	process_unlock();
	return result;
}

long call_munmap(struct call *call)
{
	keep_off_the_cache(call);
	long result = lock_and_call(call);
	if (result == 0)
		regions_unmap(span_of(call->arguments[0], call->arguments[1]));
	process_unlock();
	return result;
}

long call_mremap(struct call *call)
{
	long result = lock_and_call(call);
	if (!syscall_failed(result)) {
		const struct region *region = region_at(call->arguments[0]);
		bool executable = region && region->executable,
		     writable = region && region->writable;
		struct span moved = span_of((uint64_t)result, call->arguments[2]);
		regions_unmap(span_of(call->arguments[0], call->arguments[1]));
		if (executable)
			regions_map(moved, NULL, 0, writable);
		else
			regions_unmap(moved);
	}
	process_unlock();
	return result;
}

long call_shmat(struct call *call)
{
	struct shmid64_ds status = { 0 };
	long result = lock_and_call(call);
	if (!syscall_failed(result) && sys(shmctl, call->arguments[0], IPC_STAT, &status) == 0) {
		struct span span = span_of((uint64_t)result, status.shm_segsz);
		if (call->arguments[2] & SHM_EXEC)
			regions_map(span, NULL, 0, !(call->arguments[2] & SHM_RDONLY));
		else
			regions_unmap(span);
	}
	process_unlock();
	return result;
}

void memory_read_personality(void)
{
	read_implies_exec = sys(personality, UINT32_MAX) & READ_IMPLIES_EXEC;
}

long call_personality(struct call *call)
{
	long result = gated_syscall(call->number, call->arguments);
	memory_read_personality();
	return result;
}
