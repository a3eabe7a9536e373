// The system calls that change which memory is executable.
#include "syscalls.h"

#include <asm/stat.h>
#include <linux/personality.h>
#include <linux/shm.h>

#include "cache.h"
#include "confine.h"
#include "extract.h"
#include "keys.h"
#include "native.h"
#include "note.h"
#include "record/software/shared_code.h"
#include "regions.h"
#include "switch.h"

#define FILE_TYPE 0170000
#define REGULAR_FILE 0100000
#define ELF_MAGIC 0x464c457f
#define SEEK_HERE 1

bool memory_may_be_patched;

static bool read_implies_exec;

static struct span span_of(uint64_t start, uint64_t size)
{
	return (struct span){ start, start + ALIGN_UP(size, PAGE_BYTES) };
}

/** Makes the call with the lock held, so that no translation sees memory and regions disagree. */
static long lock_and_call(struct call *call)
{
	const long *a = (const long *)call->arguments;
	process_lock();
	call->result = raw_syscall(call->number, a[0], a[1], a[2], a[3], a[4], a[5]);
	call->has_result = true;
	return call->result;
}

/** The call is about to change what is in a range. */
static void make_way(const struct call *call, uint64_t start, uint64_t size)
{
	struct span span = { start, start + MIN(size, UINT64_MAX - start) };
	if (spans_overlap(span, boot_parameters.vdso)) {
		confine_require_clock(call);
		clock_leave_vdso();
	}
	process_lock();
	cache_give_way(span);
	bool is_in_the_way = system_is_in(span);
	process_unlock();
	if (is_in_the_way)
		call_hand_back(call,
			       "it claims addresses at which the recorder has its own memory");
}

/** Returns @result, unless it is a lack of memory that the runtime may have caused. */
static long check_room(const struct call *call, long result, uint64_t size)
{
	if (result == -ENOMEM && limits_may_refuse(size))
		call_hand_back(call, "it needs all of its limit on memory; raise ulimit -v or -d");
	return result;
}

/** Returns what the kernel makes of the protection that is asked for. */
static int real_protection(uint64_t protection)
{
	if ((protection & (PROT_READ | PROT_WRITE | PROT_EXEC)) == PROT_EXEC)
		keys_note(UNKNOWN_KEY);
	return (int)protection | (protection & PROT_READ && read_implies_exec ? PROT_EXEC : 0);
}

/** Tells whether the mapping's bytes are those of a file. JITs map other files shared, or unnamed.
 */
static bool maps_file(const struct call *call, struct stat *status)
{
	uint64_t flags = call->arguments[3], fd = call->arguments[4];
	uint32_t magic = 0;
	if (flags & MAP_ANONYMOUS || sys(fstat, fd, status) < 0 ||
	    (status->st_mode & FILE_TYPE) != REGULAR_FILE)
		return false;
	return ((flags & MAP_TYPE) == MAP_PRIVATE && status->st_nlink) ||
	       (sys(pread64, fd, &magic, sizeof(magic), 0) > 0 && magic == ELF_MAGIC);
}

/** The recorder needs this only if it may not look at the process's descriptors. */
static void find_path(int fd, char path[MAX_NOTE_PAYLOAD])
{
	struct message link = { 0 };
	message_add(&link, "/proc/thread-self/fd/");
	message_add_number(&link, (uint64_t)fd, 10);
	long length = sys(readlink, link.text, path, MAX_NOTE_PAYLOAD - 1);
	path[MAX(length, 0)] = '\0';
}

static uint64_t key_of(const struct stat *status, uint64_t offset, struct span span)
{
	return shared_code_key((struct file_stamp){ status->st_dev, status->st_ino,
						    (uint64_t)status->st_size, status->st_ctime,
						    status->st_ctime_nsec, offset,
						    span.end - span.start },
			       clock_date_seconds());
}

/** Releases the lock. */
static void add_file(const struct call *call, struct span span, const struct stat *status,
		     int protection)
{
	char path[MAX_NOTE_PAYLOAD];
	const uint64_t *arguments = call->arguments;
	struct mapped_file file = { path, (int)arguments[4], status->st_ino, arguments[5],
				    .is_shared = (arguments[3] & MAP_TYPE) != MAP_PRIVATE };
	find_path(file.fd, path);
	regions_map_file(span, &file, protection & PROT_WRITE);
	if (!(protection & PROT_WRITE) && !file.is_shared)
		extract_adopt(span, key_of(status, file.offset, span));
	process_unlock();

	// The recorder must look at the file before the program can close or replace it.
	struct slot *slot = call->thread->slot;
	note_wait();
	if (slot && atomic_exchange(&slot->lacks_file, false)) {
		process_lock();
		regions_note_patch(span.start);
		process_unlock();
	}
}

long call_mmap(struct call *call)
{
	int protection = real_protection(call->arguments[2]);
	uint64_t size = call->arguments[1], flags = call->arguments[3];
	if (!(protection & PROT_EXEC) && !(flags & MAP_FIXED))
		return check_room(call, gated_syscall(call->number, call->arguments), size);
	if (flags & MAP_FIXED)
		make_way(call, call->arguments[0], size);

	long result = lock_and_call(call);
	struct span span = span_of((uint64_t)result, size);
	struct stat status = { 0 };
	if (!syscall_failed(result) && protection & PROT_EXEC && maps_file(call, &status)) {
		add_file(call, span, &status, protection);
		return result;
	}
	if (!syscall_failed(result) && flags & MAP_ANONYMOUS) {
		regions_cover(span, protection);
	} else if (!syscall_failed(result)) {
		regions_unmap(span);
		regions_protect(span, protection);
	}
	process_unlock();
	return check_room(call, result, size);
}

long call_mprotect(struct call *call)
{
	int protection = real_protection(call->arguments[2]);
	make_way(call, call->arguments[0], call->arguments[1]);
	if (call->number == __NR_pkey_mprotect)
		keys_note(MAX((int)call->arguments[3], 0));
	long result = lock_and_call(call);
	struct span span = span_of(call->arguments[0], call->arguments[1]);
	if (protection & PROT_GROWSDOWN)
		span.start -= MIN(span.start, EXECUTABLE_STACK_BYTES);
	if (result == 0)
		regions_protect(span, protection);
	process_unlock();
	return check_room(call, result, call->arguments[1]);
}

long call_munmap(struct call *call)
{
	make_way(call, call->arguments[0], call->arguments[1]);
	long result = lock_and_call(call);
	struct span span = span_of(call->arguments[0], call->arguments[1]);
	// Some make room for huge pages in their text first, and map those in a second step.
	if (result == 0 && !((span.start | span.end) % HUGE_PAGE_BYTES) &&
	    regions_have_one_file(span))
		regions_cover(span, PROT_NONE);
	else if (result == 0)
		regions_unmap(span);
	process_unlock();
	return result;
}

long call_mremap(struct call *call)
{
	const uint64_t *arguments = call->arguments;
	make_way(call, arguments[0], arguments[1]);
	if (arguments[3] & MREMAP_FIXED)
		make_way(call, arguments[4], arguments[2]);
	long result = lock_and_call(call);
	if (!syscall_failed(result)) {
		const struct region *region = region_at(arguments[0]);
		int protection = region && region->executable
					 ? PROT_EXEC | (region->writable ? PROT_WRITE : 0)
					 : PROT_NONE;
		regions_unmap(span_of(arguments[0], arguments[1]));
		regions_cover(span_of((uint64_t)result, arguments[2]), protection);
	}
	process_unlock();
	return check_room(call, result, arguments[2]);
}

long call_brk(struct call *call)
{
	long result = gated_syscall(call->number, call->arguments);
	if (!syscall_failed(result) && (uint64_t)result < call->arguments[0])
		check_room(call, -ENOMEM, call->arguments[0] - (uint64_t)result);
	return result;
}

void memory_note_write(const struct call *call)
{
	const uint64_t *arguments = call->arguments;
	bool is_vector = call->number == __NR_writev || call->number == __NR_pwritev ||
			 call->number == __NR_pwritev2;
	bool has_offset = call->number != __NR_write && call->number != __NR_writev &&
			  arguments[3] != UINT64_MAX;
	if (!is_vector && call->number != __NR_write && call->number != __NR_pwrite64)
		return;
	// Taking any other file for that one only makes some code slower.
	uint64_t start =
		has_offset ? arguments[3] : (uint64_t)sys(lseek, arguments[0], 0, SEEK_HERE);
	process_lock();
	regions_note_patch(start);
	regions_note_patch(start + (is_vector || !arguments[2] ? 0 : arguments[2] - 1));
	process_unlock();
}

long call_shmat(struct call *call)
{
	struct shmid64_ds status = { 0 };
	long result = lock_and_call(call);
	if (!syscall_failed(result) && sys(shmctl, call->arguments[0], IPC_STAT, &status) == 0) {
		struct span span = span_of((uint64_t)result, status.shm_segsz);
		regions_unmap(span);
		if (call->arguments[2] & SHM_EXEC)
			regions_protect(span,
					PROT_EXEC |
						(call->arguments[2] & SHM_RDONLY ? 0 : PROT_WRITE));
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
