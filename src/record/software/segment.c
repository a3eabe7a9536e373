// The shared memory: its making, and the sleeping and waking on it.
#include "record/software/segment.h"

#include <string.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "record/namespaces.h"
#include "record/proc.h"
#include "record/software/status.h"

#define MIN_SLOTS 8

/** Returns a copy of the descriptor @fd of the process @pid, or -1. It needs Linux 5.6. */
static int copy_descriptor(pid_t pid, int fd)
{
	AUTO(fd) int process = (int)syscall(SYS_pidfd_open, pid, 0);
	return process < 0 ? -1 : (int)syscall(SYS_pidfd_getfd, process, fd, 0);
}

int segment_open(struct shared_segment *segment, pid_t pid, bool is_timed,
		 struct ptsight_error *error)
{
	struct shared_memory memory = { SHMEM_HEADER_BYTES + is_timed * SHMEM_BOUNDS_BYTES,
					SLOT_BYTES, MIN_SLOTS, MAX_SLOTS };
	// Only the main thread's descriptors can be copied.
	memory.may_be_file =
		copy_descriptor(pid, -1) < 0 && errno == EBADF && !thread_has_ended(pid);
	TRY(shared_memory_open(&memory, error));
	*segment = (struct shared_segment){ memory.start, memory, memory.count };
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
	shared_memory_close(&segment->memory);
	map_fini(&segment->bounds_by_mapping);
	segment->shmem = NULL;
}

void segment_admit(const struct shared_segment *segment, pid_t tid)
{
	uid_t user = proc_user(tid, geteuid());
	struct shmid_ds status;
	if (segment->memory.may_be_file || user == geteuid() ||
	    shmctl(segment->memory.id, IPC_STAT, &status) < 0)
		return;
	status.shm_perm.uid = user;
	shmctl(segment->memory.id, IPC_SET, &status);
}

bool segment_send(const struct shared_segment *segment, pid_t pid, int fd)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = { 0 };
	struct msghdr message = {
		.msg_iov = &(struct iovec){ "", 1 }, 1, control, sizeof(control)
	};
	*CMSG_FIRSTHDR(&message) =
		(struct cmsghdr){ CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS };
	memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &segment->memory.fd, sizeof(int));
	AUTO(fd) int socket = copy_descriptor(pid, fd);
	return socket >= 0 && sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

int segment_check_reach(const struct shared_segment *segment, pid_t tid,
			struct ptsight_error *error)
{
	if (segment->memory.may_be_file || namespace_is_ours(tid, "ipc"))
		return 0;
	return fail(
		error, ENOTSUP,
		"it is in another IPC namespace, which takes pidfd_getfd (Linux 5.6; in Docker, "
		"--cap-add SYS_PTRACE) and no ulimit -f; or run ptsight in there");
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
		syscall(SYS_futex, words[i], FUTEX_WAKE, INT32_MAX);
}

void slot_answer(struct slot *slot, bool yes)
{
	slot->request = yes ? ANSWER_YES : ANSWER_NO;
	slot_wake(slot);
}

void slot_recycle(struct slot *slot)
{
	memset(&slot->time, 0, sizeof(slot->time));
	memset(&slot->slowness, 0, sizeof(slot->slowness));
	slot->log_head = 0;
	slot->note_head = slot->chunks_read = slot->note_tail = 0;
	slot->request = REQUEST_NONE;
	slot->is_process = false;
	slot->lacks_file = false;
	slot->runtime = 0;
	slot->fatal = (struct fatal_signal){ 0 };
	slot->waypoint_count = slot->bounds = slot->halt.has_stayed = 0;
	slot->state = SLOT_FREE;
}
