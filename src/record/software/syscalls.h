// One thread's system calls, from its log to records.
#pragma once

#include "event/syscall/stored.h"
#include "perfdata/record.h"
#include "record/software/protocol.h"

/** All zeros is an empty one. */
struct syscall_log {
	bool failed; // memory ran out

	struct stored_syscall call; // the latest; it is under way if it has a start
	VECTOR(uint8_t) captured[SYSCALL_ARGUMENTS];

	VECTOR(uint8_t) bytes; // of the records that are to be sent
	VECTOR(size_t) ends;   // of those that are full
	struct syscall_base base;
};

/** Takes a LOG_ARGUMENTS, LOG_CAPTURED or LOG_RESULT. */
void syscall_log_take(struct syscall_log *log, enum log_kind kind, uint64_t what, uint64_t first,
		      uint64_t second);

/** Ends the call that is under way, if any. If it @has_replaced its program, it returned 0 now. */
void syscall_log_finish(struct syscall_log *log, bool has_replaced);

/** Sends the calls that have ended, in records like @record. */
int syscall_log_flush(struct syscall_log *log, struct record record, const struct sink *sink,
		      struct ptsight_error *error);

void syscall_log_fini(struct syscall_log *log);
