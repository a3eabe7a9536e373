// The program may have scribbled on the log, so each index and size from there is bounded.
#include "record/software/syscalls.h"

#include <asm/unistd.h>

#include "base/clock.h"

static size_t last_end(const struct syscall_log *log)
{
	return log->ends.count ? *vector_last(&log->ends) : 0;
}

static void store_call(struct syscall_log *log)
{
	struct stored_syscall *call = &log->call;
	size_t room = MAX_BARE_SYSCALL_BYTES;
	for (unsigned rest = call->captured; rest; rest &= rest - 1) {
		unsigned i = (unsigned)__builtin_ctz(rest);
		call->captures[i] =
			(struct captured_bytes){ log->captured[i].items, log->captured[i].count };
		room += call->captures[i].size;
	}
	log->failed |= !vector_reserve(&log->bytes, log->bytes.count + room);
	if (!log->failed)
		log->bytes.count = (size_t)(syscall_store(log->bytes.items + log->bytes.count,
							  &log->base, call) -
					    log->bytes.items);
	call->start_ns = 0;
	if (log->bytes.count - last_end(log) < SYSCALL_RECORD_BYTES)
		return;
	log->failed |= !vector_push(&log->ends, log->bytes.count);
	log->base = (struct syscall_base){ 0 };
}

static void take_arguments(struct syscall_log *log, uint64_t word, uint64_t first, uint64_t second)
{
	struct stored_syscall *call = &log->call;
	unsigned index = MIN((uint8_t)word, SYSCALL_ARGUMENTS - 2);
	if (!index) {
		syscall_log_finish(log, false);
		call->number = (uint32_t)(word >> 16);
		call->count = MIN((uint8_t)(word >> 8), SYSCALL_ARGUMENTS);
		call->captured = 0;
		call->has_result = false;
	}
	call->arguments[index] = first;
	call->arguments[index + 1] = second;
}

static void take_captured(struct syscall_log *log, uint64_t what, uint64_t first, uint64_t second)
{
	const uint64_t words[] = { first, second };
	unsigned index = (uint8_t)(what >> 8);
	if (index >= log->call.count)
		return;
	if (!(log->call.captured >> index & 1))
		log->captured[index].count = 0;
	size_t size = MIN(MIN((uint8_t)what, sizeof(words)),
			  MAX_CAPTURED_BYTES - log->captured[index].count);
	log->failed |= !vector_append(&log->captured[index], words, size);
	log->call.captured |= (log->captured[index].count != 0) << index;
}

void syscall_log_take(struct syscall_log *log, enum log_kind kind, uint64_t what, uint64_t first,
		      uint64_t second)
{
	if (kind == LOG_ARGUMENTS) {
		take_arguments(log, what, first, second);
	} else if (kind == LOG_CAPTURED) {
		take_captured(log, what, first, second);
	} else if (log->call.start_ns) {
		log->call.has_result = true;
		log->call.result = (int64_t)first;
		log->call.duration_ns = second;
		store_call(log);
	}
}

void syscall_log_finish(struct syscall_log *log, bool has_replaced)
{
	const struct stored_syscall *call = &log->call;
	if (call->start_ns && has_replaced &&
	    (call->number == __NR_execve || call->number == __NR_execveat))
		syscall_log_take(log, LOG_RESULT, 0, 0, monotonic_ns() - call->start_ns);
	else if (call->start_ns)
		store_call(log);
}

int syscall_log_flush(struct syscall_log *log, struct record record, const struct sink *sink,
		      struct ptsight_error *error)
{
	TRY_MEMORY(!log->failed && (log->bytes.count == last_end(log) ||
				    vector_push(&log->ends, log->bytes.count)),
		   error);
	size_t start = 0;
	vector_each(end, &log->ends) {
		record.bytes = log->bytes.items + start;
		record.size = *end - start;
		start = *end;
		TRY(sink_take(sink, &record, error));
	}
	log->bytes.count = log->ends.count = 0;
	log->base = (struct syscall_base){ 0 };
	return 0;
}

void syscall_log_fini(struct syscall_log *log)
{
	for (unsigned i = 0; i < SYSCALL_ARGUMENTS; i++)
		vector_fini(&log->captured[i]);
	vector_fini(&log->bytes);
	vector_fini(&log->ends);
}
