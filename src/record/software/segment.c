// A System V segment, because it needs no descriptor in the program and ignores file size limits.
#include "record/software/segment.h"

#include <stdio.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MIN_SLOTS 8

static size_t segment_bytes(uint32_t slots)
{
	return SESSION_HEADER_BYTES + slots * SLOT_BYTES;
}

/** The segment costs address space, not memory, but the program may be short of that too. */
static uint32_t affordable_slots(void)
{
	struct rlimit limit;
	uint32_t slots = MAX_SLOTS;
	while (getrlimit(RLIMIT_AS, &limit) == 0 && slots > MIN_SLOTS &&
	       segment_bytes(slots) > limit.rlim_cur / 8)
		slots /= 2;
	return slots;
}

/** A pthread mutex would keep its list pointers in memory that the program can write to. */
static void hold_liveness_futex(struct shared_segment *segment)
{
	_Atomic uint32_t *word = &segment->session->recorder_futex;
	size_t size;
	*word = (uint32_t)gettid();
	segment->robust_entry.next = &segment->robust_head.list;
	segment->robust_head = (struct robust_list_head){
		.list.next = &segment->robust_entry,
		.futex_offset = (long)((uintptr_t)word - (uintptr_t)&segment->robust_entry),
	};
	syscall(SYS_get_robust_list, 0, &segment->previous_head, &size);
	syscall(SYS_set_robust_list, &segment->robust_head, sizeof(segment->robust_head));
}

int segment_open(struct shared_segment *segment, struct ptsight_error *error)
{
	uint32_t slots = affordable_slots();
	int id;
	while ((id = shmget(IPC_PRIVATE, segment_bytes(slots), SHM_NORESERVE | 0600)) < 0 &&
	       slots > MIN_SLOTS)
		slots /= 2;
	void *memory = id < 0 ? NULL : shmat(id, NULL, 0);
	if (!memory || (intptr_t)memory == -1) {
		error_set_errno(error, "cannot make shared memory for the recorder");
		shmctl(id, IPC_RMID, NULL);
		return add_remedy(error, "check ulimit -v, and the sysctls kernel.shmmax, "
					 "kernel.shmall and kernel.shmmni");
	}
	// Linux lets others attach to a removed segment for as long as anybody has it.
	shmctl(id, IPC_RMID, NULL);

	*segment = (struct shared_segment){ memory, id, slots };
	segment->session->magic = SESSION_MAGIC;
	hold_liveness_futex(segment);
	return 0;
}

void segment_close(struct shared_segment *segment)
{
	if (!segment->session)
		return;
	segment->session->stopped = true;
	segment->session->closed = true;
	syscall(SYS_set_robust_list, segment->previous_head, sizeof(segment->robust_head));
	shmdt(segment->session);
	segment->session = NULL;
}

static uid_t user_of(pid_t tid)
{
	char path[64];
	struct stat status;
	snprintf(path, sizeof(path), "/proc/%d", tid);
	return stat(path, &status) == 0 ? status.st_uid : geteuid();
}

void segment_admit(const struct shared_segment *segment, pid_t tid)
{
	uid_t user = user_of(tid);
	struct shmid_ds status;
	if (user == geteuid() || shmctl(segment->id, IPC_STAT, &status) < 0)
		return;
	status.shm_perm.uid = user;
	shmctl(segment->id, IPC_SET, &status);
}

void segment_sleep(const struct shared_segment *segment, uint32_t rings, unsigned timeout_us)
{
	struct timespec timeout = { timeout_us / 1000000, timeout_us % 1000000 * 1000L };
	segment->session->recorder_asleep = true;
	syscall(SYS_futex, &segment->session->doorbell, FUTEX_WAIT, rings, &timeout);
	segment->session->recorder_asleep = false;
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
	slot->log_head = 0;
	slot->note_head = slot->chunks_read = slot->note_tail = 0;
	slot->request = REQUEST_NONE;
	slot->is_process = false;
	slot->runtime = slot->fatal_signal = 0;
	slot->waypoint_count = slot->halt.has_stayed = 0;
	slot->state = SLOT_FREE;
}
