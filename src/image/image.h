// A file of code: its bytes, and if it is an ELF file, its segments and identity.
#pragma once

#include <libelf.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/cleanup.h"
#include "base/cursor.h"
#include "base/error.h"
#include "base/io.h"
#include "base/vector.h"

#define MAX_BUILD_ID_BYTES 20
#define VDSO_PATH "[vdso]"

/** What tells one build of a file from another. All zeros: unknown. */
struct identity {
	uint8_t build_id[MAX_BUILD_ID_BYTES]; // the start of a longer one
	uint8_t build_id_size;
	uint64_t code_hash; // only for a file without a build ID
};

static inline bool identities_equal(const struct identity *a, const struct identity *b)
{
	return a->code_hash == b->code_hash &&
	       memcmp(a->build_id, b->build_id, MAX_BUILD_ID_BYTES) == 0;
}

struct segment {
	uint64_t vaddr;
	uint64_t file_offset;
	uint64_t size; // within the file
	bool executable;
};

struct image {
	const uint8_t *bytes;
	size_t size;
	Elf *elf;	  // NULL unless it is an ELF file
	uint16_t machine; // EM_*
	VECTOR(struct segment) segments;
	const uint8_t *build_id;
	size_t build_id_size;
};

int image_open(const char *path, struct image **out, struct ptsight_error *error);

/** Maps @part, which is called @name. */
int image_open_part(const struct file_part *part, const char *name, struct image **out,
		    struct ptsight_error *error);

/** Makes an image of a copy of @bytes. */
int image_from_bytes(const void *bytes, size_t size, struct image **out,
		     struct ptsight_error *error);

/** Returns a file in memory with the @size @bytes, for a library that reads only files; or -1. */
int bytes_as_file(const void *bytes, size_t size);

/** Returns the vdso of this process, which every 64-bit one on this kernel has, or NULL. */
const uint8_t *own_vdso(size_t *size);

void image_close(struct image *image);
DEFINE_AUTO(image, image_close)

struct identity image_identity(const struct image *image);

/** Tells whether @image is the file that had @recorded as its identity, as far as that is known. */
bool image_matches(const struct image *image, const struct identity *recorded);

/** Writes @size bytes of a build ID in hex to @text, which has room for 2 * @size + 1. */
void build_id_format(const uint8_t *build_id, size_t size, char *text);

/** Returns the segment that holds @file_offset or @vaddr, or NULL. */
const struct segment *image_segment_at_offset(const struct image *image, uint64_t file_offset);
const struct segment *image_segment_at_vaddr(const struct image *image, uint64_t vaddr);

/** Returns the first executable segment, or NULL. */
const struct segment *image_first_code(const struct image *image);

/** Returns the bytes at @vaddr and stores how many its segment has from there, or returns NULL. */
const uint8_t *image_bytes_at(const struct image *image, uint64_t vaddr, size_t *size);

/** Returns the address that the file itself gives to @file_offset; in a flat file, that offset. */
uint64_t image_vaddr(const struct image *image, uint64_t file_offset);

/** Returns the first section called @name, or NULL. */
Elf_Scn *image_section(const struct image *image, const char *name);

/** Returns the bytes of that, decompressed; none if there is no such section. */
struct cursor image_section_bytes(const struct image *image, const char *name);
