// Reading the words of table.c.
#include "event/syscall/signature.h"

#include "base/text.h"

static void take_type(struct syscall_parameter *parameter, const char *type, size_t size)
{
	static const struct {
		const char *name;
		enum parameter_kind kind;
		enum capture capture;
	} kinds[] = {
		{ "dirfd", PARAMETER_DIRFD },
		{ "mode", PARAMETER_MODE },
		{ "creation", PARAMETER_CREATION_MODE },
		{ "address", PARAMETER_ADDRESS, CAPTURE_ADDRESS },
		{ "recipient", PARAMETER_ADDRESS, CAPTURE_RECIPIENT },
		{ "peer", PARAMETER_ADDRESS, CAPTURE_PEER },
		{ "sender", PARAMETER_ADDRESS, CAPTURE_SENDER },
		{ "pair", PARAMETER_PAIR, CAPTURE_PAIR },
	};
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (strncmp(kinds[i].name, type, size) == 0 && !kinds[i].name[size]) {
			parameter->kind = kinds[i].kind;
			parameter->capture = kinds[i].capture;
			return;
		}
	}
	parameter->constants = constants_named(type, size);
	parameter->kind = parameter->constants ? PARAMETER_CONSTANT : PARAMETER_BITS;
}

struct syscall_signature syscall_signature(uint32_t number)
{
	struct syscall_signature signature = { 0 };
	const char *at = number < KNOWN_SYSCALLS ? syscall_parameters[number] : NULL;
	for (at = at ?: "*arg0 *arg1 *arg2 *arg3 *arg4 *arg5"; *at; at += *at == ' ') {
		struct syscall_parameter *parameter = &signature.parameters[signature.count++];
		parameter->kind = scan_word(&at, "*")	? PARAMETER_POINTER
				  : scan_word(&at, "#") ? PARAMETER_LONG
				  : scan_word(&at, "%") ? PARAMETER_BITS
				  : scan_word(&at, "$") ? PARAMETER_TEXT
							: PARAMETER_INT;
		parameter->capture = scan_word(&at, "&")		 ? CAPTURE_WORD
				     : parameter->kind == PARAMETER_TEXT ? CAPTURE_TEXT
									 : CAPTURE_NONE;
		parameter->name = at;
		at += parameter->name_size = (int)strcspn(at, "= ");
		if (scan_word(&at, "="))
			take_type(parameter, at, strcspn(at, " "));
		at += strcspn(at, " ");
	}
	return signature;
}

uint32_t syscall_shape(uint32_t number)
{
	struct syscall_signature signature = syscall_signature(number);
	uint32_t shape = signature.count;
	for (unsigned i = 0; i < signature.count; i++)
		shape |= signature.parameters[i].capture << SHAPE_BITS * (i + 1);
	return shape;
}
