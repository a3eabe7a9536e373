// The shared memory: its making, and the sleeping and waking on it.
#include "record/software/segment.h"

#include <string.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "record/proc.h"

#define MIN_SLOTS 8

int segment_open(struct shared_segment *segment, bool is_timed, struct ptsight_error *error)
{
	struct shared_memory memory = { SHMEM_HEADER_BYTES + is_timed * SHMEM_BOUNDS_BYTES,
					SLOT_BYTES, MIN_SLOTS, MAX_SLOTS };
	TRY(shared_memory_open(&memory, error));
	*segment = (struct shared_segment){ memory.start, memory.id, memory.count };
	segment->shmem->magic = SHMEM_MAGIC;
	segment->shmem->recorder_pid = (uint32_t)getpid();
	life_sign_hold(&segment->life, (uint32_t *)&segment->shmem->recorder_futex);
	return 0;
}

void segment_close(struct shared_segment *segment)
{
	if (!segment->shmem)
		return;
	segment->shmem->stopped = true;
	segment->shmem->closed = true;
	life_sign_drop(&segment->life);
	shmdt(segment->shmem);
	map_fini(&segment->bounds_by_mapping);
	segment->shmem = NULL;
}

void segment_admit(const struct shared_segment *segment, pid_t tid)
{
	uid_t user = proc_user(tid, geteuid());
	struct shmid_ds status;
	if (user == geteuid() || shmctl(segment->id, IPC_STAT, &status) < 0)
		return;
	status.shm_perm.uid = user;
	shmctl(segment->id, IPC_SET, &status);
}

bool segment_sleep(const struct shared_segment *segment, uint32_t rings, uint64_t timeout_ns)
{
	struct timespec timeout = { (time_t)(timeout_ns / NS_PER_SECOND),
				    (long)(timeout_ns % NS_PER_SECOND) };
	segment->shmem->recorder_asleep = true;
	long result = syscall(SYS_futex, &segment->shmem->doorbell, FUTEX_WAIT, rings, &timeout);
	segment->shmem->recorder_asleep = false;
	return result < 0 && errno == ETIMEDOUT;
}

void slot_wake(struct slot *slot)
{
	if (!slot->has_waiter || !atomic_exchange(&slot->has_waiter, false))
		return;
	_Atomic uint32_t *words[] = { &slot->chunks_read, &slot->note_tail, &slot->request };
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		syscall(SYS_futex, words[i], FUTEX_WAKE, 1);
}

void slot_answer(struct slot *slot, bool yes)
{
	slot->request = yes ? ANSWER_YES : ANSWER_NO;
	slot_wake(slot);
}

void slot_recycle(struct slot *slot)
{
	memset(&slot->time, 0, sizeof(slot->time));
	slot->log_head = 0;
	slot->note_head = slot->chunks_read = slot->note_tail = 0;
	slot->request = REQUEST_NONE;
	slot->is_process = false;
	slot->runtime = 0;
	slot->fatal = (struct fatal_signal){ 0 };
	slot->waypoint_count = slot->bounds = slot->halt.has_stayed = 0;
	slot->state = SLOT_FREE;
}
