// The program's memory that is, or once was, executable. All callers hold the lock.
#pragma once

#include "system.h"

struct region {
	uint64_t start, end;
	uint32_t mapping; // the same in all pieces of one mmap
	bool executable;
	bool changing;	 // see changing.h; otherwise its bytes are those of its file
	bool translated; // the cache may hold superblocks from it
};

/** Returns the region that holds @vaddr, or null. Regions move at the next change. */
struct region *region_at(uint64_t vaddr);

/** Returns the extent of unchanging code around @region, from which superblocks are now made. */
struct span region_use_fixed(struct region *region);

/** Adds a region that the recorder already knows of. */
void regions_add_initial(struct span span, bool changing);

/** Takes note of a new executable mapping: of the file at @path, or anonymous if that is null. */
void regions_map(struct span span, const char *path, uint64_t file_offset, bool writable);

/** Takes note that a debugger has written to read-only memory at @vaddr. */
void regions_note_patch(uint64_t vaddr);

void regions_unmap(struct span span);
void regions_protect(struct span span, int protection);
