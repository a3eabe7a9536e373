// Each pointer may be bad. The kernel then says so, and nothing is captured.
#include "syscall_log.h"

#include "log.h"
#include "shmem.h"
#include "switch.h"

#define LOCAL_FAMILY 1 // AF_UNIX
#define ENTRY_BYTES (2 * sizeof(uint64_t))

static void log_bytes(struct thread *thread, unsigned argument, const uint8_t *bytes, size_t size)
{
	for (size_t at = 0; at < size; at += ENTRY_BYTES)
		log_syscall_words(thread, LOG_CAPTURED, argument << 8 | MIN(size - at, ENTRY_BYTES),
				  load_u64(bytes + at), load_u64(bytes + at + sizeof(uint64_t)));
}

static void log_text(struct thread *thread, unsigned argument, uint64_t vaddr)
{
	uint8_t text[MAX_CAPTURED_BYTES + ENTRY_BYTES];
	size_t size = copy_text_checked((char *)text, vaddr, MAX_CAPTURED_BYTES);
	log_bytes(thread, argument, text, size);
}

static void log_fixed(struct thread *thread, unsigned argument, uint64_t vaddr, size_t size)
{
	uint8_t bytes[MAX_ADDRESS_BYTES];
	if (copy_checked(bytes, (const void *)vaddr, size))
		log_bytes(thread, argument, bytes, size);
}

static void log_address(struct thread *thread, unsigned argument, uint64_t vaddr, uint32_t size)
{
	uint8_t bytes[MAX_ADDRESS_BYTES];
	size = MIN(size, MAX_ADDRESS_BYTES);
	if (!vaddr || size < sizeof(uint16_t) || !copy_checked(bytes, (const void *)vaddr, size))
		return;
	// What follows the path of a local socket is often left over from other data.
	if (load_u16(bytes) == LOCAL_FAMILY && size > sizeof(uint16_t) && bytes[sizeof(uint16_t)])
		for (uint32_t at = sizeof(uint16_t); at < size; at++)
			size = bytes[at] ? size : at;
	log_bytes(thread, argument, bytes, size);
}

/** Returns the size of the address of @argument, as it is now, and stores its @vaddr. */
static uint32_t find_address(const struct call *call, unsigned argument, enum capture capture,
			     uint64_t *vaddr)
{
	struct message_header header = { 0 };
	uint32_t size = 0;
	*vaddr = call->arguments[argument];
	uint64_t next = call->arguments[(argument + 1) % SYSCALL_ARGUMENTS];
	if (capture == CAPTURE_ADDRESS)
		return (uint32_t)next;
	if (capture == CAPTURE_PEER)
		return *vaddr && copy_checked(&size, (const void *)next, sizeof(size)) ? size : 0;
	if (!copy_checked(&header, (const void *)*vaddr, offsetof(struct message_header, vector)))
		return 0;
	*vaddr = header.name;
	return header.name_size;
}

static void capture_before(struct call *call, unsigned argument, enum capture capture)
{
	uint64_t vaddr = call->arguments[argument];
	if (capture == CAPTURE_TEXT) {
		log_text(call->thread, argument, vaddr);
	} else if (capture == CAPTURE_WORD) {
		log_fixed(call->thread, argument, vaddr, sizeof(uint64_t));
	} else if (capture != CAPTURE_PAIR) {
		call->address_room = find_address(call, argument, capture, &vaddr);
		if (capture < CAPTURE_PEER)
			log_address(call->thread, argument, vaddr, call->address_room);
	}
}

static void capture_after(const struct call *call, unsigned argument, enum capture capture)
{
	uint64_t vaddr = call->arguments[argument];
	if (capture == CAPTURE_PAIR) {
		log_fixed(call->thread, argument, vaddr, 2 * sizeof(int32_t));
		return;
	}
	// The kernel gives the whole size of an address that it has cut.
	uint32_t size = find_address(call, argument, capture, &vaddr);
	log_address(call->thread, argument, vaddr, MIN(size, call->address_room));
}

void syscall_log_arguments(struct call *call)
{
	uint32_t number = (uint32_t)call->number, shape = shmem_syscall_shape(number);
	unsigned count = MIN(shape & SHAPE_MASK, SYSCALL_ARGUMENTS), first = 0;
	do
		log_syscall_words(call->thread, LOG_ARGUMENTS, syscall_word(number, count, first),
				  call->arguments[first], call->arguments[first + 1]);
	while ((first += 2) < count);
	call->captures = shape >> SHAPE_BITS;
	for (unsigned i = 0, rest = call->captures; rest && i < count; i++, rest >>= SHAPE_BITS)
		if (rest & SHAPE_MASK && call->arguments[i])
			capture_before(call, i, rest & SHAPE_MASK);
}

void syscall_log_result(const struct call *call, long result)
{
	struct timekeeper *time = &call->thread->time;
	// The timekeeper's start moves on by each wait for the recorder.
	uint64_t start_ns = time->call_start_ns ?: call->start_ns;
	uint64_t end_ns = quick_clock_now_ns(&time->clock);
	for (unsigned i = 0, rest = call->captures; rest && i < SYSCALL_ARGUMENTS && result >= 0;
	     i++, rest >>= SHAPE_BITS)
		if ((rest & SHAPE_MASK) >= CAPTURE_PEER && call->arguments[i])
			capture_after(call, i, rest & SHAPE_MASK);
	log_syscall_words(call->thread, LOG_RESULT, 0, (uint64_t)result,
			  end_ns - MIN(start_ns, end_ns));
}
