// A debugger's watchpoints, cut into the aligned pieces that the CPU can watch.
#include "debug/stub/parts.h"
#include "record/software/payload.h"
#include "record/software/watchpoints.h"

#define WATCHES_WRITES '2'
#define WATCHES_READS '3'

static uint64_t read_value(const struct run *run, struct watchpoint place)
{
	uint64_t value = 0;
	memory_read(run->memory, place.vaddr, &value, place.size);
	return value;
}

bool publish_watches(struct run *run)
{
	struct watchpoint places[MAX_WATCHPOINTS] = { 0 };
	bool is_published = true;
	if (!run->has_watched)
		return true;
	for (unsigned i = 0; i < MAX_WATCHPOINTS; i++) {
		struct watch *watch = &run->watches[i];
		places[i] = watch->users ? watch->place : places[i];
		watch->value = read_value(run, places[i]);
	}
	memcpy(debuggee_settings(run->recorder)->watchpoints, places, sizeof(places));
	vector_each(thread, &run->threads.all)
		is_published &= watchpoints_load(thread->tid, places);
	return is_published;
}

/** Returns the one that has @place, or else with @may_add a free one; or NULL. */
static struct watch *find_watch(struct watch watches[MAX_WATCHPOINTS], struct watchpoint place,
				bool may_add)
{
	struct watch *unused = NULL;
	for (struct watch *watch = watches; watch < watches + MAX_WATCHPOINTS; watch++) {
		if (watch->users && memcmp(&watch->place, &place, sizeof(place)) == 0)
			return watch;
		unused = unused || watch->users ? unused : watch;
	}
	return may_add ? unused : NULL;
}

/** Changes nothing unless all pieces have room. */
static bool change_watches(struct run *run, struct request *request, bool adds)
{
	struct watch watches[MAX_WATCHPOINTS];
	char type = *request->at;
	uint64_t vaddr, size;
	memcpy(watches, run->watches, sizeof(watches));
	request->at += type != '\0';
	if (!request_skip(request, ",") || !request_pair(request, &vaddr, &size))
		return false;
	for (uint32_t piece; size; vaddr += piece, size -= piece) {
		for (piece = sizeof(uint64_t); piece > size || vaddr % piece;)
			piece /= 2;
		struct watchpoint place = { vaddr, piece, type != WATCHES_WRITES };
		struct watch *watch = find_watch(watches, place, adds);
		if (!watch)
			return false;
		*watch = (struct watch){ place, adds ? watch->users + 1 : watch->users - 1, type,
					 watch->value };
	}
	memcpy(run->watches, watches, sizeof(watches));
	return true;
}

bool insert_watchpoint(struct stub *stub, struct request *request, struct reply *reply)
{
	struct run *run = &stub->run;
	struct request again = *request;
	if (*request->at < WATCHES_WRITES || *request->at > '4')
		return true; // which says that there is no such kind
	if (!change_watches(run, request, true))
		return false;
	run->has_watched = true;
	reply_text(reply, "OK");
	if (publish_watches(run))
		return true;
	change_watches(run, &again, false);
	return false;
}

bool remove_watchpoint(struct stub *stub, struct request *request, struct reply *reply)
{
	change_watches(&stub->run, request, false);
	reply_text(reply, "OK");
	return true;
}

void put_watch(const struct run *run, const struct halted_thread *thread, struct reply *reply)
{
	// The status register tells nothing of the kernel's writes, nor after the code of a call.
	unsigned hits = watchpoints_find_hits(thread->tid), best = 0;
	const struct watch *found = NULL;
	for (unsigned i = 0; i < MAX_WATCHPOINTS; i++) {
		const struct watch *watch = &run->watches[i];
		unsigned score = !watch->users
					 ? 0
					 : 1 + (read_value(run, watch->place) != watch->value) +
						   2 * (hits >> i & 1);
		found = score > best ? watch : found;
		best = MAX(best, score);
	}
	if (found)
		reply_format(reply, "%s:%lx;",
			     found->type == WATCHES_WRITES  ? "watch"
			     : found->type == WATCHES_READS ? "rwatch"
							    : "awatch",
			     found->place.vaddr);
}
