// Copying an extract from a process to a sealed file.
#include "record/software/extracts.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "record/namespaces.h"
#include "record/proc.h"
#include "record/software/payload.h"
#include "record/software/status.h"

#define MAX_ALL_BYTES (256ul << 20)
#define MAX_OPEN_FILES 256 // so that the recorder keeps descriptors for its other work
#define PIECE_BYTES (16 * PAGE_BYTES)

uint64_t extracts_key(const struct stat *status, uint64_t offset, uint64_t size)
{
	return shared_code_key(
		(struct file_stamp){ status->st_dev, status->st_ino, (uint64_t)status->st_size,
				     (uint64_t)status->st_ctim.tv_sec,
				     (uint64_t)status->st_ctim.tv_nsec, offset, size },
		(uint64_t)time(NULL));
}

/** Leaves holes for what is all zeros. Returns how many bytes it wrote, or 0 on a failure. */
static uint64_t copy(int memory, struct donation donation, int file)
{
	static const uint8_t zeros[PIECE_BYTES];
	uint8_t piece[PIECE_BYTES];
	uint64_t written = 0;
	for (uint64_t at = 0; at < donation.size; at += PIECE_BYTES) {
		size_t size = MIN(donation.size - at, PIECE_BYTES);
		if (!memory_read(memory, donation.start + at, piece, size))
			return 0;
		if (memcmp(piece, zeros, size) == 0)
			continue;
		if (!memory_write(file, at, piece, size))
			return 0;
		written += size;
	}
	return written;
}

bool extracts_trust(pid_t tid)
{
	return proc_user(tid, geteuid() + 1) == geteuid() && namespace_is_ours(tid, "user") &&
	       namespace_is_ours(tid, "mnt") && namespace_is_ours(tid, "pid");
}

bool extracts_take(struct extracts *extracts, struct shmem *shmem, const struct slot *slot,
		   pid_t tid)
{
	struct donation donation = slot->donation;
	if (donation.file >= SHARED_FILES || donation.size > MAX_EXTRACT_BYTES ||
	    extracts->all_bytes > MAX_ALL_BYTES || !extracts_trust(tid) || status_is_confined(tid))
		return false;
	AUTO(fd) int memory = memory_open(tid);
	AUTO(fd) int file = memfd_create("ptsight", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	uint64_t bytes =
		file >= 0 && file < MAX_OPEN_FILES && ftruncate(file, (off_t)donation.size) == 0
			? copy(memory, donation, file)
			: 0;
	if (!bytes || fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) < 0)
		return false;

	// A number never comes to mean another file, as a process may be about to open it.
	int *kept = &extracts->fds[donation.file];
	int fd = *kept ? dup3(file, *kept, O_CLOEXEC) : fcntl(file, F_DUPFD_CLOEXEC, 1);
	if (fd < 0)
		return false;
	shmem->files[donation.file].fd = *kept = fd;
	extracts->all_bytes += bytes - extracts->bytes[donation.file];
	extracts->bytes[donation.file] = bytes;
	return true;
}

void extracts_fini(struct extracts *extracts)
{
	for (size_t i = 0; i < SHARED_FILES; i++)
		if (extracts->fds[i])
			close(extracts->fds[i]);
}
