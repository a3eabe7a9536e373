// Recognising sites as they are translated, and sending their events as notes.
#include "tracepoint.h"

#include <ptsight/tracepoint_format.h>

#include "log.h"
#include "native.h"
#include "note.h"
#include "switch.h"

#define MAX_PIECES 24

static uint64_t send(uint32_t id, const void *payload, size_t size)
{
	uint64_t time_ns = clock_next_ns();
	note_send((struct note){ NOTE_EVENT, .time_ns = time_ns, .event_id = id }, payload, size);
	return time_ns;
}

/** Returns the length of the text at @vaddr, or -1. */
static long read_text(uint64_t vaddr, char text[PTSIGHT_MAX_PAYLOAD_BYTES])
{
	size_t size = copy_text_checked(text, vaddr, PTSIGHT_MAX_PAYLOAD_BYTES);
	return size && !text[size - 1] ? (long)size - 1 : -1;
}

static enum exit_kind kind_of(const char *text, long size)
{
	if (size >= 5 && memcmp(text, "event", 5) == 0)
		return EXIT_EVENT;
	unsigned words = 0;
	while (size-- && text[size] != '\t')
		words += text[size] == ':';
	return EXIT_POINT + MIN(words, PTSIGHT_MAX_WORDS);
}

bool tracepoint_find(uint64_t pc, const uint8_t *bytes, enum exit_kind *kind, uint32_t *detail)
{
	struct ptsight_site site;
	char text[PTSIGHT_MAX_PAYLOAD_BYTES];
	uint64_t vaddr = pc + sign_extend(load_u32(bytes + 4), 32);
	if (load_u32(bytes) != PTSIGHT_SITE_MARK || boot_parameters.is_debugged ||
	    !copy_checked(&site, (const void *)vaddr, sizeof(site)) ||
	    vaddr + (uint64_t)site.code != pc)
		return false;
	if (site.target) {
		*kind = EXIT_GUARD;
		*detail = (uint32_t)(site.target - site.code);
		return true;
	}
	long size = read_text(vaddr + sizeof(site), text);
	if (size <= 0)
		return false;
	*kind = kind_of(text, size);
	*detail = ptsight_id_of(text, (uint64_t)size);
	send(PTSIGHT_ID_DEFINITION, text, (size_t)size);
	return true;
}

static uint64_t send_pieces(uint32_t id, const struct ptsight_piece *list, uint64_t count)
{
	const uint64_t loss[] = { PTSIGHT_LOST_TOO_LARGE, 1 };
	struct ptsight_piece pieces[MAX_PIECES];
	uint8_t payload[PTSIGHT_MAX_PAYLOAD_BYTES];
	size_t size = 0;
	bool is_whole = count <= MAX_PIECES && copy_checked(pieces, list, count * sizeof(*list));
	for (uint64_t i = 0; is_whole && i < count; size += pieces[i++].size)
		is_whole = pieces[i].size <= sizeof(payload) - size &&
			   copy_checked(payload + size, pieces[i].bytes, pieces[i].size);
	return is_whole ? send(id, payload, size) : send(PTSIGHT_ID_LOST, loss, sizeof(loss));
}

void tracepoint_run(struct thread *thread, const struct exit_stub *stub)
{
	const uint64_t *regs = thread->regs;
	const uint64_t words[] = { regs[RSI], regs[RDX], regs[RCX], regs[R8] };
	uint64_t pc = thread->pc;
	thread->pc += TRACEPOINT_MARK_BYTES;
	if (!thread->slot || thread->paused_log)
		return;
	log_interrupt(thread);
	if (stub->kind == EXIT_GUARD)
		thread->pc = pc + sign_extend(stub->detail, 32);
	else if (stub->kind == EXIT_EVENT)
		log_hint(thread, HINT_EVENT,
			 send_pieces(stub->detail, (const void *)words[0], words[1]));
	else
		log_hint(thread, HINT_EVENT,
			 send(stub->detail, words, (stub->kind - EXIT_POINT) * sizeof(*words)));
}
