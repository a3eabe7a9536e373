// The segment costs address space, not memory, but the program may be short of that too.
#include "record/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/thread.h"

#define PULSE_PERIOD_NS (200 * NS_PER_MS)
#define PULSE_STACK_BYTES (128ul << 10)

static size_t bytes_of(const struct shared_memory *memory)
{
	return memory->head_bytes + memory->count * memory->part_bytes;
}

/** Nobody can change its size, which would make the recorder fault. */
static bool open_file(struct shared_memory *memory)
{
	struct rlimit limit;
	struct stat status;
	if (getrlimit(RLIMIT_FSIZE, &limit) < 0 || limit.rlim_cur < bytes_of(memory))
		return false;
	AUTO(fd) int fd = memfd_create(SHARED_FILE_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (fd < 0 || ftruncate(fd, (off_t)bytes_of(memory)) < 0 || fstat(fd, &status) < 0 ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0)
		return false;
	memory->start = mmap(NULL, bytes_of(memory), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory->start == MAP_FAILED)
		return false;
	memory->id = (int)status.st_ino;
	memory->fd = take_fd(&fd);
	return true;
}

void shared_memory_close(const struct shared_memory *memory)
{
	munmap(memory->start, bytes_of(memory));
	if (memory->may_be_file)
		close(memory->fd);
}

int shared_memory_open(struct shared_memory *memory, struct ptsight_error *error)
{
	struct rlimit limit;
	while (getrlimit(RLIMIT_AS, &limit) == 0 && memory->count > memory->least &&
	       bytes_of(memory) > limit.rlim_cur / 8)
		memory->count /= 2;
	if ((memory->may_be_file = memory->may_be_file && open_file(memory)))
		return 0;
	while ((memory->id = shmget(IPC_PRIVATE, bytes_of(memory), SHM_NORESERVE | 0600)) < 0 &&
	       memory->count > memory->least)
		memory->count /= 2;
	void *start = memory->id < 0 ? NULL : shmat(memory->id, NULL, 0);
	if (!start || (intptr_t)start == -1) {
		error_set_errno(error, "cannot make shared memory for the recorder");
		shmctl(memory->id, IPC_RMID, NULL);
		return add_remedy(error, "check ulimit -v, and the sysctls kernel.shmmax, "
					 "kernel.shmall and kernel.shmmni");
	}
	// Linux lets others attach to a removed segment for as long as anybody has it.
	shmctl(memory->id, IPC_RMID, NULL);
	memory->start = start;
	return 0;
}

/** A pthread mutex would keep its list pointers in memory that the program can write to. */
void life_sign_hold(struct life_sign *sign, uint32_t *word)
{
	size_t size;
	*word = (uint32_t)gettid();
	sign->entry.next = &sign->head.list;
	sign->head = (struct robust_list_head){
		.list.next = &sign->entry,
		.futex_offset = (long)((uintptr_t)word - (uintptr_t)&sign->entry),
	};
	syscall(SYS_get_robust_list, 0, &sign->previous_head, &size);
	syscall(SYS_set_robust_list, &sign->head, sizeof(sign->head));
}

static void *beat(void *context)
{
	struct life_sign *sign = context;
	for (uint32_t count = 1;; count += 2) {
		__atomic_store_n(sign->pulse, count, __ATOMIC_RELAXED);
		uint64_t next_ns = monotonic_ns() + PULSE_PERIOD_NS;
		struct timespec next = { (time_t)(next_ns / NS_PER_SECOND),
					 (long)(next_ns % NS_PER_SECOND) };
		if (sem_clockwait(&sign->ending, CLOCK_MONOTONIC, &next) == 0)
			return NULL;
	}
}

void life_sign_beat(struct life_sign *sign, uint32_t *pulse)
{
	sem_init(&sign->ending, false, 0);
	sign->pulse = pulse;
	*pulse = 1;
	if (thread_start(&sign->thread, beat, sign, PULSE_STACK_BYTES))
		return;
	sign->pulse = NULL;
	*pulse = 0;
}

void life_sign_drop(struct life_sign *sign)
{
	if (sign->pulse) {
		sem_post(&sign->ending);
		pthread_join(sign->thread, NULL);
		sign->pulse = NULL;
	}
	syscall(SYS_set_robust_list, sign->previous_head, sizeof(sign->head));
}
