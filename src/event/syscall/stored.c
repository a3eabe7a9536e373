// Every number is in LEB128.
#include "event/syscall/stored.h"

#include "base/macros.h"

#define HAS_RESULT 8
#define CAPTURED_SHIFT 4

static ALWAYS_INLINE uint8_t *put_number(uint8_t *out, uint64_t number)
{
	for (; number >= 0x80; number >>= 7)
		*out++ = (uint8_t)(number | 0x80);
	*out = (uint8_t)number;
	return out + 1;
}

uint8_t *syscall_store(uint8_t *out, struct syscall_base *base, const struct stored_syscall *call)
{
	out = put_number(out, call->number);
	out = put_number(out, call->count | (call->has_result ? HAS_RESULT : 0) |
				      call->captured << CAPTURED_SHIFT);
	out = put_number(out, call->start_ns - base->start_ns);
	base->start_ns = call->start_ns;
	for (unsigned i = 0; i < call->count; i++) {
		out = put_number(out, call->arguments[i] ^ base->arguments[i]);
		base->arguments[i] = call->arguments[i];
	}
	if (call->has_result) {
		out = put_number(out, (uint64_t)call->result << 1 ^ (uint64_t)(call->result >> 63));
		out = put_number(out, call->duration_ns);
	}
	for (unsigned rest = call->captured; rest; rest &= rest - 1) {
		struct captured_bytes capture = call->captures[__builtin_ctz(rest)];
		out = mempcpy(put_number(out, capture.size), capture.bytes, capture.size);
	}
	return out;
}

bool syscall_load(struct cursor *rest, struct syscall_base *base, struct stored_syscall *call)
{
	if (!rest->left)
		return false;
	call->number = (uint32_t)cursor_uleb128(rest);
	uint64_t contents = cursor_uleb128(rest);
	call->count = contents % HAS_RESULT;
	call->has_result = contents & HAS_RESULT;
	call->captured = (unsigned)(contents >> CAPTURED_SHIFT);
	call->start_ns = base->start_ns += cursor_uleb128(rest);
	rest->overrun |= call->count > SYSCALL_ARGUMENTS || call->captured >> call->count ||
			 call->start_ns >= INT64_MAX;
	if (rest->overrun)
		return false;
	for (unsigned i = 0; i < call->count; i++)
		call->arguments[i] = base->arguments[i] ^= cursor_uleb128(rest);
	uint64_t folded = call->has_result ? cursor_uleb128(rest) : 0;
	call->result = (int64_t)(folded >> 1 ^ -(folded & 1));
	call->duration_ns = call->has_result ? cursor_uleb128(rest) : 0;
	for (unsigned left = call->captured; left; left &= left - 1) {
		struct captured_bytes *capture = &call->captures[__builtin_ctz(left)];
		capture->size = cursor_uleb128(rest);
		capture->bytes = cursor_take(rest, capture->size);
		rest->overrun |= capture->size > MAX_CAPTURED_BYTES;
	}
	return !rest->overrun;
}
