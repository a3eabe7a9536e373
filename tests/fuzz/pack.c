// Making a pack, with its checksums right, of what the fuzzer has written.
#include <zstd.h>

#include "base/cleanup.h"
#include "fuzz.h"
#include "image/image.h"
#include "pack/tar.h"

static void put_member(FILE *archive, const uint8_t *at, const uint8_t *end)
{
	static const uint8_t zeros[TAR_BLOCK_BYTES];
	const uint8_t *name_end = memchr(at, '\n', (size_t)(end - at)) ?: end;
	struct tar_member member = { .size = (size_t)(end - name_end) - (name_end < end) };
	memcpy(member.name, at, MIN((size_t)(name_end - at), TAR_NAME_BYTES));
	uint8_t header[TAR_BLOCK_BYTES];
	tar_write_header(header, &member);
	fwrite(header, 1, sizeof(header), archive);
	fwrite(end - member.size, 1, member.size, archive);
	fwrite(zeros, 1, -member.size % TAR_BLOCK_BYTES, archive);
}

static void put_members(FILE *archive, const uint8_t *at, const uint8_t *end)
{
	while (at < end) {
		const uint8_t *stop =
			memmem(at, (size_t)(end - at), FILE_BREAK, strlen(FILE_BREAK));
		put_member(archive, at, stop ? stop : end);
		at = stop ? stop + strlen(FILE_BREAK) : end;
	}
}

void make_pack(const char *path, bool lists_members)
{
	struct ptsight_error error;
	AUTO(image) struct image *given = NULL;
	if (image_open(path, &given, &error) < 0)
		return;
	AUTO(free) char *bytes = NULL;
	size_t size;
	FILE *archive = open_memstream(&bytes, &size);
	if (lists_members)
		put_members(archive, given->bytes, given->bytes + given->size);
	else
		fwrite(given->bytes, 1, given->size, archive);
	fclose(archive);

	AUTO(free) void *packed = malloc(ZSTD_compressBound(size));
	size = ZSTD_compress(packed, ZSTD_compressBound(size), bytes, size, -1);
	AUTO(file) FILE *out = fopen(path, "we");
	if (!out || fwrite(packed, 1, size, out) != size)
		found("cannot write %s: %m", path);
}
