// The simulated program's code. A log has neither bytes nor lengths, so they come from its file.
#pragma once

#include "image/image.h"
#include "input/gem5/sites.h"
#include "x86/insn.h"

#define GUEST_CACHE_ENTRIES 16384

/** Classes beside those of enum x86_class. */
enum guest_class {
	GUEST_OUTSIDE = X86_FAR + 1, // of the file's code
	GUEST_PSEUDO,		     // an m5op, which no trace decoder knows
	GUEST_INVALID,
};

struct guest_insn {
	uint64_t vaddr;
	int32_t displacement;
	uint8_t length; // 0 in a free entry of the cache
	uint8_t class;
};

struct guest {
	const char *path;
	struct image *image;	  // with its tracepoints patched
	struct identity identity; // of the file
	struct sites sites;
	uint64_t bias; // what the simulator added to the file's addresses
	struct guest_insn *cache;
};

/** Always call guest_close(). */
int guest_open(struct guest *guest, const char *path, uint64_t bias, struct ptsight_error *error);
void guest_close(struct guest *guest);

struct guest_insn guest_decode(const struct guest *guest, uint64_t vaddr);

static inline struct guest_insn guest_insn_at(struct guest *guest, uint64_t vaddr)
{
	struct guest_insn *entry = &guest->cache[vaddr % GUEST_CACHE_ENTRIES];
	if (unlikely(entry->vaddr != vaddr || !entry->length))
		*entry = guest_decode(guest, vaddr);
	return *entry;
}

static inline bool guest_is_branch(struct guest_insn insn)
{
	return insn.class != X86_PLAIN && insn.class < X86_FAR;
}

static inline uint64_t guest_next(struct guest_insn insn)
{
	return insn.vaddr + insn.length;
}

static inline uint64_t guest_target(struct guest_insn insn)
{
	return guest_next(insn) + (uint64_t)(int64_t)insn.displacement;
}
