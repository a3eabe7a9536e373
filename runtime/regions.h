// The program's memory that is, or once was, executable. All callers hold the lock.
#pragma once

#include "record/software/handover.h"
#include "system.h"

struct region {
	uint64_t start, end;
	uint32_t mapping; // the same in all pieces of one mmap
	bool executable, writable;
	bool changing;		// see changing.h; otherwise its bytes are those of its file
	bool is_file;		// or has been: a copy in its place keeps its names
	bool is_covered;	// by anonymous memory, and the recorder does not know yet
	bool translated;	// the cache may hold superblocks from it
	const uint64_t *bounds; // see shmem_bounds(); or null
	uint64_t bounds_start;	// the address of their first bit
};

/** Returns the region that holds @vaddr, or null. Regions move at the next change. */
struct region *region_at(uint64_t vaddr);

/** Returns the extent of unchanging code around @region, from which superblocks are now made. */
struct span region_use_fixed(struct region *region);

/** Returns how far the function at @vaddr extends, if the recording is timed and that is known. */
struct margins regions_margins(uint64_t vaddr);

/** Tells whether a function is known to start or end at @vaddr. */
bool regions_has_bound(uint64_t vaddr);

/** Adds a region that the recorder already knows of. */
void regions_add_initial(const struct boot_region *initial);

struct mapped_file {
	const char *path; // or ""
	int fd;
	uint64_t inode, offset;
	bool is_shared;
};

/** Takes note of a new executable mapping of @file. */
void regions_map_file(struct span span, const struct mapped_file *file, bool writable);

/** Takes note of new anonymous memory. Where it replaces a file's code, it is taken for a copy. */
void regions_cover(struct span span, int protection);

/** Tells whether all of @span is the code of one mapping of a file. */
bool regions_have_one_file(struct span span);

/** Takes note that the code at @vaddr may not be its file's, although it is read-only. */
void regions_note_patch(uint64_t vaddr);

void regions_unmap(struct span span);
void regions_protect(struct span span, int protection);
