// The ring of notes, and the messages that travel in it.
#include "note.h"

#include <linux/prctl.h>

#include "shmem.h"

static void copy_to_ring(uint8_t *ring, uint32_t position, const void *bytes, size_t size)
{
	size_t at = position % NOTE_RING_BYTES;
	size_t first = MIN(size, NOTE_RING_BYTES - at);
	memcpy(ring + at, bytes, first);
	memcpy(ring, (const uint8_t *)bytes + first, size - first);
}

/** Returns where a note with @size bytes of payload ends, if it starts at @head. */
static uint32_t note_end(uint32_t head, size_t size)
{
	return head + (uint32_t)(sizeof(struct note) + ALIGN_UP(size, 8));
}

bool note_has_room(size_t size)
{
	const struct slot *slot = thread_current()->slot;
	return note_end(slot->note_head, size) - slot->note_tail <= NOTE_RING_BYTES;
}

void note_send(struct note note, const void *payload, size_t size)
{
	struct thread *thread = thread_current();
	struct slot *slot = thread->slot;
	if (!slot)
		return;

	uint32_t head = slot->note_head;
	uint32_t end = note_end(head, size);
	for (uint32_t tail; end - (tail = slot->note_tail) > NOTE_RING_BYTES;)
		if (!shmem_wait(slot, &slot->note_tail, tail))
			return;

	note.payload_size = (uint32_t)size;
	copy_to_ring(thread->slot_memory, head, &note, sizeof(note));
	copy_to_ring(thread->slot_memory, head + (uint32_t)sizeof(note), payload, size);
	slot->note_head = end;
}

void note_wait(void)
{
	struct slot *slot = thread_current()->slot;
	for (uint32_t tail; slot && (tail = slot->note_tail) != slot->note_head;)
		if (!shmem_wait(slot, &slot->note_tail, tail))
			return;
}

void note_name(void)
{
	char name[17] = "";
	sys(prctl, PR_GET_NAME, name);
	note_send((struct note){ .kind = NOTE_NAME, .time_ns = clock_now_ns() }, name,
		  strlen(name));
}

static void note_message(enum note_kind kind, const struct message *message)
{
	if (shmem_is_recording() && thread_current()->slot) {
		note_send((struct note){ .kind = kind }, message->text, message->length);
		return;
	}
	struct message line = { 0 };
	message_add(&line, "ptsight: ");
	message_add(&line, message->text);
	message_add(&line, "\n");
	sys(write, 2, line.text, line.length);
}

void note_untraced(const char *who, const char *why)
{
	struct message message = { 0 };
	message_add(&message, who);
	message_add(&message, why);
	note_message(NOTE_UNTRACED, &message);
}

void note_text(const char *text)
{
	struct message message = { 0 };
	message_add(&message, text);
	note_message(NOTE_PROBLEM, &message);
}

void stop_program(const char *reason)
{
	struct message message = { 0 };
	message_add(&message, "stopped the program: ");
	message_add(&message, reason);
	note_message(NOTE_PROBLEM, &message);
	for (;;)
		sys(kill, sys(getpid, 0), SIGKILL);
}

static void describe_refusal(struct message *message, uint64_t pc, const char *what)
{
	message_add(message, "at 0x");
	message_add_number(message, pc, 16);
	message_add(message, " it uses ");
	message_add(message, what);
	message_add(message, ", which the software recorder cannot follow");
}

void stop_at(uint64_t pc, const char *what)
{
	struct message message = { 0 };
	describe_refusal(&message, pc, what);
	message_add(&message, "; run it untraced");
	stop_program(message.text);
}

void note_refusal(uint64_t pc, const char *what)
{
	struct message message = { 0 };
	message_add(&message, "the process runs on unrecorded: ");
	describe_refusal(&message, pc, what);
	note_message(NOTE_PROBLEM, &message);
}
