// Paths, addresses and flags are decoded only now, so a later release shows more of an old trace.
#include "event/syscall/expand.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/un.h>

#include "base/syscall_names.h"
#include "event/event.h"
#include "event/syscall/signature.h"
#include "event/syscall/stored.h"

#define MAX_ERRNO 4095

struct known_syscall {
	uint32_t id;
	struct syscall_signature signature;
};

size_t syscall_define(uint32_t number, char text[SYSCALL_DEFINITION_BYTES])
{
	static const char *const types[] = {
		[PARAMETER_INT] = "i32",
		[PARAMETER_LONG] = "i64",
		[PARAMETER_POINTER] = "x64",
		[PARAMETER_BITS] = "x32",
		[PARAMETER_TEXT] = "str?",
		[PARAMETER_CONSTANT] = "x64?",
		[PARAMETER_DIRFD] = "i32?",
		[PARAMETER_MODE] = "u32?",
		[PARAMETER_CREATION_MODE] = "u32?",
		[PARAMETER_ADDRESS] = "str?",
		[PARAMETER_PAIR] = "i32[]",
	};
	struct syscall_signature signature = syscall_signature(number);
	char *at = text;
	at += syscall_name(number) ? sprintf(at, "syscall\t%s\t\t", syscall_name(number))
				   : sprintf(at, "syscall\tsyscall_%u\t\t", number);
	for (unsigned i = 0; i < signature.count; i++) {
		const struct syscall_parameter *parameter = &signature.parameters[i];
		at += sprintf(at, "%.*s:%s ", parameter->name_size, parameter->name,
			      types[parameter->kind]);
	}
	return (size_t)(stpcpy(at, "result:i64? error:i32? duration_ns:u64?") - text);
}

static void put_local_address(struct payload_builder *out, struct captured_bytes address)
{
	char path[MAX_ADDRESS_BYTES] = "";
	size_t size = address.size - offsetof(struct sockaddr_un, sun_path);
	memcpy(path, address.bytes + offsetof(struct sockaddr_un, sun_path), size);
	// As ss shows an abstract name.
	for (size_t i = 0, end = *path ? 0 : size; i < end; i++)
		path[i] = path[i] ?: '@';
	payload_add_text(out, path, sizeof(path));
}

static void put_address(struct payload_builder *out, struct captured_bytes address)
{
	union {
		struct sockaddr_storage any;
		struct sockaddr_in four;
		struct sockaddr_in6 six;
	} known = { 0 };
	char host[INET6_ADDRSTRLEN], text[CONSTANTS_TEXT_BYTES];
	address.size = MIN(address.size, MAX_ADDRESS_BYTES);
	memcpy(&known, address.bytes, address.size);
	sa_family_t family = known.any.ss_family;
	if (family == AF_UNIX && address.size >= sizeof(family)) {
		put_local_address(out, address);
		return;
	}
	if (family == AF_INET && address.size >= offsetof(struct sockaddr_in, sin_zero))
		sprintf(text, "%s:%u", inet_ntop(family, &known.four.sin_addr, host, sizeof(host)),
			ntohs(known.four.sin_port));
	else if (family == AF_INET6 && address.size >= offsetof(struct sockaddr_in6, sin6_scope_id))
		sprintf(text, "[%s]:%u",
			inet_ntop(family, &known.six.sin6_addr, host, sizeof(host)),
			ntohs(known.six.sin6_port));
	else
		constants_text(constants_named("family", strlen("family")), family, text);
	payload_add_text(out, text, sizeof(text));
}

/** Puts an argument whose register points at what matters. */
static void put_captured(struct payload_builder *out, const struct syscall_parameter *parameter,
			 const struct stored_syscall *call, unsigned index)
{
	char text[CONSTANTS_TEXT_BYTES];
	bool is_there = call->captured >> index & 1;
	struct captured_bytes capture =
		is_there ? call->captures[index] : (struct captured_bytes){ 0 };
	if (parameter->kind == PARAMETER_PAIR) {
		uint32_t count = capture.size == 2 * sizeof(int32_t) ? 2 : 0;
		payload_add(out, &count, sizeof(count));
		payload_add(out, capture.bytes, count * sizeof(int32_t));
	} else if (capture.size && parameter->kind == PARAMETER_TEXT) {
		payload_add_text(out, (const char *)capture.bytes, capture.size);
	} else if (capture.size && parameter->kind == PARAMETER_ADDRESS) {
		put_address(out, capture);
	} else if (capture.size == sizeof(uint64_t)) {
		payload_add_text(
			out, constants_text(parameter->constants, load_u64(capture.bytes), text),
			sizeof(text));
	} else if (call->arguments[index] && parameter->capture < CAPTURE_RECIPIENT) {
		payload_add_number(out, call->arguments[index], sizeof(uint64_t));
	} else {
		payload_add_null(out);
	}
}

static bool makes_file(uint64_t flags)
{
	return flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE;
}

static void put_argument(struct payload_builder *out, const struct syscall_parameter *parameter,
			 const struct stored_syscall *call, unsigned index)
{
	char text[CONSTANTS_TEXT_BYTES];
	uint64_t value = call->arguments[index];
	switch (parameter->kind) {
	case PARAMETER_CONSTANT:
		payload_add_text(out, constants_text(parameter->constants, (uint32_t)value, text),
				 sizeof(text));
		break;
	case PARAMETER_DIRFD:
		if ((int)value == AT_FDCWD)
			payload_add_text(out, "AT_FDCWD", sizeof("AT_FDCWD"));
		else
			payload_add_number(out, value, sizeof(int32_t));
		break;
	case PARAMETER_MODE:
	case PARAMETER_CREATION_MODE:
		if (parameter->kind == PARAMETER_MODE || makes_file(call->arguments[index - 1]))
			payload_add_text(out, text,
					 (size_t)sprintf(text, "%#03o", (uint16_t)value));
		else
			payload_add_null(out);
		break;
	default:
		payload_add(out, &value,
			    parameter->kind == PARAMETER_INT || parameter->kind == PARAMETER_BITS
				    ? sizeof(int32_t)
				    : sizeof(value));
	}
}

/** As the C library has it. A call that the kernel starts again has an error, and no result. */
static void put_outcome(struct payload_builder *out, const struct stored_syscall *call)
{
	int error = call->result < 0 && call->result >= -MAX_ERRNO ? (int)-call->result : 0;
	const char *name = error ? errno_name(error) : NULL;
	if (!call->has_result || (name && starts_with(name, "ERESTART")))
		payload_add_null(out);
	else
		payload_add_number(out, (uint64_t)(error ? -1 : call->result), sizeof(int64_t));
	if (name)
		payload_add_text(out, name, strlen(name));
	else if (error)
		payload_add_number(out, (uint64_t)error, sizeof(int32_t));
	else
		payload_add_null(out);
	if (call->has_result)
		payload_add_number(out, call->duration_ns, sizeof(uint64_t));
	else
		payload_add_null(out);
}

static const struct known_syscall *find_known(struct syscall_expander *expander, uint32_t number)
{
	char text[SYSCALL_DEFINITION_BYTES];
	struct known_syscall *known = map_ensure_object(&expander->known, number, sizeof(*known));
	if (known && !known->id)
		*known = (struct known_syscall){ ptsight_id_of(text, syscall_define(number, text)),
						 syscall_signature(number) };
	return known;
}

bool syscalls_expand(struct syscall_expander *expander, const struct record *record,
		     struct payload_builder *events)
{
	struct cursor rest = cursor_of(record->bytes, record->size);
	struct syscall_base base = { 0 };
	struct stored_syscall call = { 0 };
	while (syscall_load(&rest, &base, &call)) {
		if (call.start_ns < record->time_ns)
			continue;
		const struct known_syscall *known = find_known(expander, call.number);
		if (!known)
			return false;
		size_t start = events->bytes.count;
		struct stored_event event = { known->id,   0,		NO_EVENT_CPU,
					      record->pid, record->tid, call.start_ns };
		payload_add(events, &event, sizeof(event));
		for (unsigned i = 0; i < known->signature.count; i++) {
			const struct syscall_parameter *parameter = &known->signature.parameters[i];
			(parameter->capture ? put_captured : put_argument)(events, parameter, &call,
									   i);
		}
		put_outcome(events, &call);
		size_t size = events->bytes.count - start - sizeof(event);
		payload_add(events, &(uint64_t){ 0 }, -size % sizeof(uint64_t));
		if (events->failed)
			return false;
		event.size = (uint16_t)size;
		memcpy(events->bytes.items + start, &event, sizeof(event));
	}
	return true;
}
