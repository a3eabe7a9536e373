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
	if (sys(prctl, PR_GET_NAME, name) == 0)
		note_send((struct note){ .kind = NOTE_NAME, .time_ns = clock_now_ns() }, name,
			  strlen(name));
}

void note_text(const char *text)
{
	note_send((struct note){ .kind = NOTE_PROBLEM }, text, strlen(text));
}

void note_untraced(const char *who, const char *why)
{
	struct message message = { 0 };
	message_add(&message, who);
	message_add(&message, why);
	note_send((struct note){ .kind = NOTE_UNTRACED }, message.text, message.length);
}

void note_hand_back(uint64_t pc, const char *why)
{
	note_send((struct note){ NOTE_HAND_BACK, .range.start = pc }, why, strlen(why));
}
