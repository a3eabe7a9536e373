// Attaching to the recorder's shared memory, and waiting for the recorder without ever hanging.
#include "shmem.h"

#include <linux/futex.h>
#include <linux/uio.h>

#include "native.h"
#include "timekeeping.h"

#define LIVENESS_CHECK_MS 50
#define SLOT_WAIT_TRIES 100
#define LEAVE_WAIT_TRIES 3000
#define RECEIVE_AT_ONCE 0x40 // MSG_DONTWAIT
#define TRY_US 10000

// A recorder is taken to be stopped once its pulse has stood still for this long, and for so many
// looks: after a stop of the whole job, much time has passed but no look has been taken.
#define STOPPED_AFTER_NS (900 * NS_PER_MS)
#define STOPPED_AFTER_LOOKS 10

// The segment is large. Far below the usual mappings, it pushes no library away from the cache.
#define SEGMENT_DISTANCE (128ul << 30)

static struct shmem *shmem;
static uint32_t slot_count;

uint64_t shmem_bytes(void)
{
	return SHMEM_HEADER_BYTES + slot_count * SLOT_BYTES +
	       boot_parameters.logs_times * SHMEM_BOUNDS_BYTES;
}

/** Returns the descriptor that waits in the first of @sockets, and closes those. */
static long receive_file(const int32_t sockets[2])
{
	struct {
		uint64_t length;
		int32_t level, type, fd, padding;
	} rights = { .fd = -1 };
	uint8_t byte;
	struct iovec piece = { &byte, 1 };
	struct message_header header = {
		.vector = (uint64_t)&piece, 1, (uint64_t)&rights, sizeof(rights)
	};
	sys(close, sockets[1]);
	sys(recvmsg, sockets[0], &header, RECEIVE_AT_ONCE);
	sys(close, sockets[0]);
	return rights.fd;
}

static long map_segment(const struct boot *boot, uint64_t near)
{
	if (!boot->has_sockets) {
		long address = sys(shmat, boot->segment_id, near, 0);
		return syscall_failed(address) ? sys(shmat, boot->segment_id, 0, 0) : address;
	}
	long fd = receive_file(boot->sockets);
	long address = sys(mmap, near, shmem_bytes(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	sys(close, fd);
	return address;
}

bool shmem_attach(const struct boot *boot)
{
	slot_count = boot->slot_count;
	long address =
		map_segment(boot, ALIGN_DOWN((uint64_t)&shmem, PAGE_BYTES) - SEGMENT_DISTANCE);
	if (syscall_failed(address))
		return false;
	shmem = (struct shmem *)address;
	sys(madvise, shmem, shmem_bytes(), MADV_DONTDUMP);
	system_note_mapping((uint64_t)shmem, shmem_bytes());
	return true;
}

const uint64_t *shmem_bounds_at(uint32_t index)
{
	return shmem_bounds(shmem, slot_count, index);
}

struct slot *shmem_slot(uint32_t index)
{
	return &shmem->slots[index];
}

struct shared_file *shmem_file(uint32_t index)
{
	return &shmem->files[index];
}

uint32_t shmem_count_extract(void)
{
	return shmem->extracts_made++;
}

struct debugging *shmem_debugging(void)
{
	return &shmem->debugging;
}

bool shmem_is_recording(void)
{
	return shmem && !shmem->stopped && shmem_recorder_lives();
}

bool shmem_recorder_lives(void)
{
	return !(shmem->recorder_futex & FUTEX_OWNER_DIED);
}

uint32_t shmem_recorder_pid(void)
{
	return shmem->recorder_pid;
}

struct shmem_time *shmem_time(void)
{
	return &shmem->time;
}

bool shmem_is_paused(void)
{
	return shmem->paused;
}

void shmem_set_paused(bool paused)
{
	shmem->paused = paused;
}

void shmem_note_intruder(void)
{
	shmem->has_intruder = true;
}

bool shmem_has_intruder(void)
{
	return shmem->has_intruder;
}

bool shmem_await_leaving(void)
{
	for (int try = 0; try < LEAVE_WAIT_TRIES && control.order != ORDER_LEAVE &&
			  !shmem->closed && shmem_recorder_lives();
	     try++)
		system_sleep(TRY_US);
	return control.order == ORDER_LEAVE;
}

/** All zeros before the first look. */
struct pulse_watch {
	uint32_t pulse, looks;
	uint64_t since_ns;
};

/** Ends the recording for all threads if the recorder is stopped: none may wait for it to go on. */
static void watch_pulse(struct pulse_watch *watch)
{
	uint32_t pulse = shmem->pulse;
	if (pulse != watch->pulse || !pulse)
		*watch = (struct pulse_watch){ pulse, 0, clock_now_ns() };
	else if (++watch->looks >= STOPPED_AFTER_LOOKS &&
		 clock_now_ns() - watch->since_ns >= STOPPED_AFTER_NS)
		shmem->stopped = shmem->deserted = true;
}

bool shmem_is_deserted(void)
{
	return shmem->deserted;
}

struct slot *shmem_claim_slot(void)
{
	struct pulse_watch watch = { 0 };
	// The slots of threads that have ended come free once the recorder has read them.
	for (int try = 0; try < SLOT_WAIT_TRIES && shmem_is_recording(); try++) {
		struct slot *slot = slot_claim(shmem, slot_count);
		if (slot)
			return slot;
		struct own_wait wait = time_begin_own_wait();
		shmem_ring();
		system_sleep(TRY_US);
		time_end_own_wait(wait);
		watch_pulse(&watch);
	}
	return NULL;
}

uint8_t *shmem_slot_memory(const struct slot *slot)
{
	return slot_memory(shmem, slot);
}

void shmem_start_slot(struct slot *slot, uint32_t pid, uint32_t tid)
{
	slot_start(shmem, slot, pid, tid);
}

void shmem_note_signal(int number)
{
	if ((unsigned)number <= SIGNAL_COUNT)
		shmem->handled_ns[number] = clock_now_ns();
}

void shmem_leave_word(void)
{
	shmem->doorbell++;
}

void shmem_ring(void)
{
	shmem_leave_word();
	if (atomic_exchange(&shmem->recorder_asleep, false))
		futex_wake(&shmem->doorbell);
}

bool shmem_wait(struct slot *slot, _Atomic uint32_t *word, uint32_t seen)
{
	for (struct pulse_watch watch = { 0 }; *word == seen;) {
		watch_pulse(&watch);
		if (!shmem_is_recording())
			return false;
		struct own_wait wait = time_begin_own_wait();
		slot->has_waiter = true;
		shmem_ring();
		futex_wait(word, seen, LIVENESS_CHECK_MS);
		time_end_own_wait(wait);
	}
	return true;
}

bool shmem_ask(struct slot *slot, enum slot_request request)
{
	slot->request = request;
	return shmem_wait(slot, &slot->request, request) && slot->request == ANSWER_YES;
}

uint32_t shmem_syscall_shape(uint32_t number)
{
	return number < KNOWN_SYSCALLS ? shmem->syscall_shapes[number] : SYSCALL_ARGUMENTS;
}

const struct probe *shmem_probe(uint32_t index)
{
	return &shmem->probes[index % MAX_PROBES];
}
