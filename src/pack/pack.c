// Opening a pack: it is expanded into one temporary file, in which its members then lie.
#include "pack/pack.h"

#include <zstd.h>
#include <zstd_errors.h>

#include "base/bytes.h"
#include "base/io.h"
#include "base/text_file.h"
#include "pack/manifest.h"
#include "pack/tar.h"

#define STEP_BYTES (1ul << 20)
#define OPENING_BYTES (2 * TAR_BLOCK_BYTES) // the first member
#define MAX_MANIFEST_VALUES (16ul * MAX_PACK_FILES)
#define CUT_SHORT "it is cut short"

DEFINE_AUTO(ZSTD_DCtx_s, ZSTD_freeDCtx)

bool pack_recognises(const struct input *input)
{
	return input_available(input) >= 4 && load_u32(input_bytes(input)) == ZSTD_MAGICNUMBER;
}

static bool is_first_member(const uint8_t *block, struct tar_member *member)
{
	return tar_read_header(block, member) && strcmp(member->name, PACK_FIRST_MEMBER) == 0;
}

bool pack_is_at(const char *path)
{
	struct ptsight_error ignored;
	struct input input;
	struct tar_member member;
	uint8_t block[TAR_BLOCK_BYTES] = { 0 };
	AUTO(ZSTD_DCtx_s) ZSTD_DCtx *stream = ZSTD_createDCtx();
	if (input_open(&input, path, &ignored) == 0 && stream &&
	    input_fill(&input, INPUT_BUFFER_BYTES, &ignored) == 0)
		ZSTD_decompressStream(
			stream, &(ZSTD_outBuffer){ block, sizeof(block) },
			&(ZSTD_inBuffer){ input_bytes(&input), input_available(&input) });
	input_close(&input);
	return is_first_member(block, &member);
}

int pack_fail_damaged(const struct pack *pack, const char *what, struct ptsight_error *error)
{
	return fail(error, EINVAL, "the pack %s is damaged: %s; copy it again, or make it anew",
		    pack->name, what);
}

static int fail_no_pack(const struct pack *pack, struct ptsight_error *error)
{
	return fail(error, EINVAL,
		    "%s is compressed with zstd, but is not a pack, or is damaged at its start; "
		    "if it is a trace, use zstd -dc FILE | ptsight report -i -",
		    pack->name);
}

/** This much is the same in every version. */
static int read_opening(struct pack *pack, const uint8_t *bytes, struct ptsight_error *error)
{
	struct tar_member member;
	char text[16] = "", *end;
	if (!is_first_member(bytes, &member))
		return fail_no_pack(pack, error);
	memcpy(text, bytes + TAR_BLOCK_BYTES, MIN(member.size, sizeof(text) - 1));
	pack->version = strtoull(text, &end, 10);
	if (!pack->version || *text == '-' || *end != '\n')
		return pack_fail_damaged(pack, "it has no version", error);
	if (pack->version > PACK_VERSION)
		return fail(error, ENOTSUP,
			    "the pack %s has format version %lu, and this ptsight reads up to %d; "
			    "upgrade it",
			    pack->name, pack->version, PACK_VERSION);
	return 0;
}

/** Takes the next expanded @bytes, which make @size in all, from @packed_size compressed ones. */
static int keep(struct pack *pack, const ZSTD_outBuffer *bytes, uint64_t size, uint64_t packed_size,
		struct ptsight_error *error)
{
	if (size > PACK_ALLOWANCE_BYTES + MAX_PACK_RATIO * packed_size)
		return fail(error, EFBIG,
			    "the pack %s expands to more than %d times its size, which none from "
			    "ptsight pack does; make it anew",
			    pack->name, MAX_PACK_RATIO);
	if (pack->fd < 0)
		pack->fd = open_temporary();
	if (pack->fd >= 0 && write_fully(pack->fd, bytes->dst, bytes->pos))
		return 0;
	error_set_errno(error, "cannot expand the pack %s in %s", pack->name, temporary_folder());
	return add_remedy(error, "set TMPDIR to a folder with room");
}

static int fail_zstd(const struct pack *pack, size_t code, struct ptsight_error *error)
{
	ZSTD_ErrorCode kind = ZSTD_getErrorCode(code);
	return kind == ZSTD_error_memory_allocation
		       ? fail_no_memory(error)
		       : pack_fail_damaged(pack,
					   kind == ZSTD_error_checksum_wrong
						   ? "its checksum is wrong"
						   : "it cannot be decompressed",
					   error);
}

/** Stores the @size of the archive. */
static int expand(struct pack *pack, struct input *input, uint64_t *size,
		  struct ptsight_error *error)
{
	AUTO(ZSTD_DCtx_s) ZSTD_DCtx *stream = ZSTD_createDCtx();
	AUTO(free) uint8_t *buffer = malloc(STEP_BYTES);
	TRY_MEMORY(stream && buffer, error);
	ZSTD_outBuffer out = { buffer, OPENING_BYTES };
	for (size_t frame_left = 0;;) {
		TRY(input_fill(input, 1, error));
		ZSTD_inBuffer in = { input_bytes(input), input_available(input) };
		if (!in.size && !frame_left)
			return pack->version ? 0 : fail_no_pack(pack, error);
		size_t before = out.pos;
		frame_left = ZSTD_decompressStream(stream, &out, &in);
		input_consume(input, in.pos);
		if (ZSTD_isError(frame_left))
			return fail_zstd(pack, frame_left, error);
		if (!in.size && out.pos == before && frame_left)
			return pack_fail_damaged(pack, CUT_SHORT, error);
		if (!pack->version && out.pos < OPENING_BYTES)
			continue;
		if (!pack->version)
			TRY(read_opening(pack, buffer, error));
		TRY(keep(pack, &out, *size += out.pos, input->offset, error));
		out = (ZSTD_outBuffer){ buffer, STEP_BYTES };
	}
}

/** Lists the members up to the manifest, as manifest_read() wants them, and stores its place. */
static int list_members(const struct pack *pack, uint64_t size, json_t *members,
			struct file_part *manifest, struct ptsight_error *error)
{
	for (uint64_t at = 0, count = 0; count < MAX_PACK_FILES + 2; count++) {
		uint8_t block[TAR_BLOCK_BYTES];
		struct tar_member member;
		if (at + sizeof(block) > size)
			return pack_fail_damaged(pack, CUT_SHORT, error);
		if (pread(pack->fd, block, sizeof(block), (off_t)at) != sizeof(block))
			return fail_errno(error, "cannot read the expanded pack %s", pack->name);
		if (!tar_read_header(block, &member))
			return pack_fail_damaged(pack,
						 "it lacks its manifest, or has more than "
						 "plain files",
						 error);
		at += sizeof(block);
		if (member.size > size - at)
			return pack_fail_damaged(pack, CUT_SHORT, error);
		*manifest = (struct file_part){ pack->fd, at, member.size };
		if (strcmp(member.name, PACK_MANIFEST) == 0)
			return 0;
		if (json_object_set_new_nocheck(
			    members, member.name,
			    json_pack("[II]", (json_int_t)at, (json_int_t)member.size)) < 0)
			return fail_no_memory(error);
		at += ALIGN_UP(member.size, TAR_BLOCK_BYTES);
	}
	return fail(error, EFBIG, "the pack %s has more than %d files, which is the limit",
		    pack->name, MAX_PACK_FILES);
}

/** Parsed, a value takes far more memory than its text. This counts them, or more. */
static size_t count_values(const char *text)
{
	size_t count = 0;
	for (; (text = strpbrk(text, ",[{")); text++)
		count++;
	return count;
}

static int read_archive(struct pack *pack, uint64_t size, struct ptsight_error *error)
{
	AUTO(json) json_t *members = json_object();
	AUTO(text_file) struct text_file text = { 0 };
	struct file_part part = { 0 };
	TRY(list_members(pack, size, members, &part, error));
	if (text_file_read_part(&text, &part, "its manifest", MAX_MANIFEST_BYTES, error) < 0)
		return add_context(error, "cannot read the pack %s", pack->name);
	if (count_values(text.next) > MAX_MANIFEST_VALUES)
		return pack_fail_damaged(pack, "its manifest has too many values", error);
	AUTO(json) json_t *manifest = json_loads(text.next, 0, NULL);
	return manifest ? manifest_read(pack, manifest, members, error)
			: pack_fail_damaged(pack, "its manifest is not JSON", error);
}

int pack_open(struct input *input, struct pack **out, struct ptsight_error *error)
{
	AUTO(pack) struct pack *pack = calloc(1, sizeof(*pack));
	TRY_MEMORY(pack, error);
	pack->fd = -1;
	pack->holders = 1;
	TRY_MEMORY(pack->name = arena_copy(&pack->strings, input->name, strlen(input->name)),
		   error);
	uint64_t size = 0;
	TRY(expand(pack, input, &size, error));
	TRY(read_archive(pack, size, error));
	*out = TAKE(pack);
	return 0;
}

struct pack *pack_hold(struct pack *pack)
{
	if (pack)
		pack->holders++;
	return pack;
}

void pack_release(struct pack *pack)
{
	if (--pack->holders)
		return;
	auto_fd(&pack->fd);
	vector_fini(&pack->recipe.maps);
	vector_fini(&pack->files);
	arena_fini(&pack->strings);
	free(pack);
}

static int compare_texts(const char *one, const char *other)
{
	return strcmp(one ? one : "", other ? other : "");
}

int pack_compare_files(const void *one, const void *other)
{
	const struct pack_key *a = &((const struct pack_file *)one)->key,
			      *b = &((const struct pack_file *)other)->key;
	return COMPARE(a->role, b->role) ?: compare_texts(a->path, b->path) ?: compare_texts(a->id, b->id);
}

const struct file_part *pack_find(const struct pack *pack, struct pack_key key)
{
	const struct pack_file wanted = { key };
	const struct pack_file *file =
		pack->files.count ? bsearch(&wanted, pack->files.items, pack->files.count,
					    sizeof(wanted), pack_compare_files)
				  : NULL;
	return file ? &file->part : NULL;
}
