// The runtime's side of the memory that it shares with the recorder.
#pragma once

#include "thread.h"

/** Maps the segment. Returns false if it is out of reach. */
bool shmem_attach(const struct boot *boot);

struct slot *shmem_slot(uint32_t index);
const uint64_t *shmem_bounds_at(uint32_t index); // see shmem_bounds()
struct shared_file *shmem_file(uint32_t index);
uint32_t shmem_count_extract(void); // returns how many were begun before
struct debugging *shmem_debugging(void);

/** Returns the size of the segment. */
uint64_t shmem_bytes(void);

/** Tells whether the recorder is alive and still reads. */
bool shmem_is_recording(void);

bool shmem_recorder_lives(void);

/** Tells whether the recording has ended because the recorder was stopped. */
bool shmem_is_deserted(void);
uint32_t shmem_recorder_pid(void);
struct shmem_time *shmem_time(void);
const struct probe *shmem_probe(uint32_t index);
uint32_t shmem_syscall_shape(uint32_t number);

/** Tells whether tracing is off by the user's wish. */
bool shmem_is_paused(void);
void shmem_set_paused(bool paused);

/** Some traced process has a way to write to the memory of others. */
void shmem_note_intruder(void);
bool shmem_has_intruder(void);

/** Waits a while for the recorder to give ORDER_LEAVE; false if it does not. */
bool shmem_await_leaving(void);

/** Returns a slot for a new thread, or null if all are taken or nobody records. */
struct slot *shmem_claim_slot(void);

uint8_t *shmem_slot_memory(const struct slot *slot);
void shmem_start_slot(struct slot *slot, uint32_t pid, uint32_t tid);

/** Lets the recorder know that the program has had a signal, and needs no copy of it. */
void shmem_note_signal(int number);

/** Wakes the recorder if it sleeps. */
void shmem_ring(void);

/** Has it start a round when it next wakes. */
void shmem_leave_word(void);

/** Waits until the recorder moves @word of @slot on from @seen; false if it never will. */
bool shmem_wait(struct slot *slot, _Atomic uint32_t *word, uint32_t seen);

/** Makes a request of the recorder, and tells whether it was granted. */
bool shmem_ask(struct slot *slot, enum slot_request request);
