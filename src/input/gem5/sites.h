// The tracepoints of an ELF file: their definitions, and what their code becomes in gem5.
#pragma once

#include <ptsight/tracepoint_format.h>

#include "image/image.h"

#define GUARD_BYTES 8

struct site {
	uint64_t vaddr;	  // as the file numbers its addresses
	uint64_t target;  // of an event's guard; otherwise 0
	const char *text; // the definition, in the image
	size_t size;
	uint64_t file_offset;
};

static inline size_t site_bytes(const struct site *site)
{
	return site->target ? GUARD_BYTES : PTSIGHT_SITE_BYTES;
}

struct sites {
	VECTOR(struct site) all;
};

static inline void auto_sites(struct sites *sites)
{
	vector_fini(&sites->all);
}

int sites_read(struct sites *sites, const struct image *image, struct ptsight_error *error);

/** Changes the code in @image as the program does when it starts, which its log does not show. */
int sites_patch(const struct sites *sites, struct image *image, struct ptsight_error *error);
