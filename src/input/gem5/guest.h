// The simulated machine's code. A log has neither bytes nor lengths, so they come from files.
#pragma once

#include "flow/listener.h"
#include "input/gem5/gem5.h"
#include "input/gem5/sites.h"
#include "x86/insn.h"

#define GUEST_CACHE_ENTRIES 16384

/** Classes beside those of enum x86_class. */
enum guest_class {
	GUEST_OUTSIDE = X86_FAR + 1, // of the code that is at hand
	GUEST_PSEUDO,		     // an m5op, which no trace decoder knows
	GUEST_HALT,
	GUEST_INVALID,
};

struct guest_insn {
	uint64_t vaddr;
	int32_t displacement;
	uint8_t length;
	uint8_t class;
};

struct guest_file {
	char *name;		  // as the user or the log gave it
	char *path;		  // for the trace
	struct image *image;	  // with its tracepoints patched; NULL if the file was not found
	struct identity identity; // before that
	struct sites sites;
	uint64_t size;
	uint64_t missed; // instructions that ran in it, if it was not found
};

struct guest_mapping {
	uint64_t start, end, file_offset;
	uint64_t tick;
	struct guest_file *file; // NULL for anonymous memory
};

/** All zeros is an empty one. */
struct guest_space {
	VECTOR(struct guest_mapping) mappings; // the later cover the earlier
	uint64_t stamp;			       // differs wherever those do
};

struct cached_insn {
	struct guest_insn insn;
	uint64_t stamp;
};

struct guest {
	const struct gem5_options *options;
	VECTOR(struct guest_file *) files;
	struct guest_space kernel;
	uint64_t stamps;
	struct cached_insn *cache;
};

/** Always call guest_fini(). */
int guest_init(struct guest *guest, const struct gem5_options *options,
	       struct ptsight_error *error);
void guest_fini(struct guest *guest);

/** Stores the file at @path on this machine, which must be an ELF file. */
int guest_open_file(struct guest *guest, const char *path, struct guest_file **file,
		    struct ptsight_error *error);

/**
 * Stores the file that the simulated machine has at @path: one of --elf, or that under --symfs.
 * It must have @size, unless that is 0. Without one, the result has no image.
 */
int guest_find_file(struct guest *guest, const char *path, uint64_t size, struct guest_file **file,
		    struct ptsight_error *error);

/** Stores a file that is called @name and has no path. Takes @image over. */
int guest_add_image(struct guest *guest, const char *name, struct image *image,
		    struct guest_file **out, struct ptsight_error *error);

/** Returns 1, or 0 if @space has that code there already. */
int guest_map(struct guest *guest, struct guest_space *space, struct guest_mapping mapping,
	      struct ptsight_error *error);

/** Returns what @space or the kernel has at @vaddr; or NULL. */
const struct guest_mapping *guest_mapping_at(const struct guest *guest,
					     const struct guest_space *space, uint64_t vaddr);

struct guest_insn guest_decode(const struct guest *guest, const struct guest_space *space,
			       uint64_t vaddr);

static inline struct guest_insn guest_insn_at(struct guest *guest, const struct guest_space *space,
					      uint64_t vaddr)
{
	struct cached_insn *entry = &guest->cache[vaddr % GUEST_CACHE_ENTRIES];
	uint64_t stamp = is_kernel_address(vaddr) ? guest->kernel.stamp : space->stamp;
	if (unlikely(entry->insn.vaddr != vaddr || entry->stamp != stamp || !entry->insn.length))
		*entry = (struct cached_insn){ guest_decode(guest, space, vaddr), stamp };
	return entry->insn;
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
