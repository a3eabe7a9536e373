// The archive is cut into frames, so that padding between them can keep it within MAX_PACK_RATIO.
#include "pack/writer.h"

#include <ctype.h>

#include "base/io.h"
#include "base/text.h"
#include "pack/manifest.h"
#include "pack/tar.h"

#define FRAME_BYTES (PACK_ALLOWANCE_BYTES / 2)
#define WINDOW_BITS 23
#define STEP_BYTES (64ul << 10)
#define MAX_LABEL_BYTES 64

static const uint8_t zeros[2 * TAR_BLOCK_BYTES];

static int emit(struct pack_writer *writer, const void *bytes, size_t size,
		struct ptsight_error *error)
{
	writer->packed_bytes += size;
	return fwrite(bytes, 1, size, writer->out) == size
		       ? 0
		       : fail_errno(error, "cannot write %s", writer->name);
}

static int compress(struct pack_writer *writer, ZSTD_inBuffer in, ZSTD_EndDirective directive,
		    struct ptsight_error *error)
{
	for (size_t left = 1; directive == ZSTD_e_end ? left : in.pos < in.size;) {
		uint8_t bytes[STEP_BYTES];
		ZSTD_outBuffer out = { bytes, sizeof(bytes) };
		left = ZSTD_compressStream2(writer->stream, &out, &in, directive);
		if (ZSTD_isError(left))
			return fail(error, ENOMEM, "cannot compress: %s", ZSTD_getErrorName(left));
		TRY(emit(writer, bytes, out.pos, error));
	}
	return 0;
}

/** The trace of a tight loop would shrink by more than a reader allows. */
static int end_frame(struct pack_writer *writer, struct ptsight_error *error)
{
	TRY(compress(writer, (ZSTD_inBuffer){ 0 }, ZSTD_e_end, error));
	writer->frame_start = writer->bytes;
	while (writer->packed_bytes * MAX_PACK_RATIO < writer->bytes) {
		const uint32_t skippable[] = { ZSTD_MAGIC_SKIPPABLE_START, sizeof(zeros) };
		TRY(emit(writer, skippable, sizeof(skippable), error));
		TRY(emit(writer, zeros, sizeof(zeros), error));
	}
	return 0;
}

static int put(struct pack_writer *writer, const void *bytes, size_t size,
	       struct ptsight_error *error)
{
	for (size_t done = 0, step; done < size; done += step) {
		if (writer->bytes - writer->frame_start == FRAME_BYTES)
			TRY(end_frame(writer, error));
		step = MIN(MIN(size - done, STEP_BYTES),
			   FRAME_BYTES - (writer->bytes - writer->frame_start));
		TRY(compress(writer, (ZSTD_inBuffer){ (const uint8_t *)bytes + done, step },
			     ZSTD_e_continue, error));
		writer->bytes += step;
	}
	return 0;
}

/** Pads the member before it. */
static int put_header(struct pack_writer *writer, const struct tar_member *member,
		      struct ptsight_error *error)
{
	uint8_t block[TAR_BLOCK_BYTES];
	tar_write_header(block, member);
	TRY(put(writer, zeros, -writer->bytes % TAR_BLOCK_BYTES, error));
	return put(writer, block, sizeof(block), error);
}

static int put_text(struct pack_writer *writer, struct tar_member member, const char *text,
		    struct ptsight_error *error)
{
	member.size = strlen(text) + 1;
	TRY(put_header(writer, &member, error));
	TRY(put(writer, text, strlen(text), error));
	return put(writer, "\n", 1, error);
}

int pack_writer_open(struct pack_writer *writer, FILE *out, const char *name,
		     const struct progress_sink *progress, struct ptsight_error *error)
{
	*writer = (struct pack_writer){ .out = out,
					.name = name,
					.progress = progress,
					.stream = ZSTD_createCCtx(),
					.entries = json_array(),
					.keys = json_object() };
	TRY_MEMORY(writer->stream && writer->entries && writer->keys, error);
	ZSTD_CCtx_setParameter(writer->stream, ZSTD_c_checksumFlag, 1);
	ZSTD_CCtx_setParameter(writer->stream, ZSTD_c_windowLog, WINDOW_BITS);
	return put_text(writer, (struct tar_member){ PACK_FIRST_MEMBER },
			FORMATTED("%d", PACK_VERSION), error);
}

/** The name is only for people who look inside, and leads nowhere else if they extract it. */
static void name_member(struct tar_member *member, size_t number, struct pack_key key)
{
	const char *label = key.path ? path_basename(key.path) : key.id ? key.id : "";
	int start = snprintf(member->name, sizeof(member->name), "%zu-", number);
	snprintf(member->name + start, sizeof(member->name) - (size_t)start, "%.*s%s%s",
		 MAX_LABEL_BYTES, label, key.role > PACK_CODE && *label ? "." : "",
		 key.role > PACK_CODE ? pack_role_name(key.role) : "");
	for (char *at = member->name + start; *at; at++)
		if (*at < 0 || (!isalnum(*at) && !strchr(".+-", *at)))
			*at = '_';
}

/** Returns 1 once the header is written, or 0 if the file is there already. */
static int begin_file(struct pack_writer *writer, struct pack_key key, uint64_t size,
		      struct ptsight_error *error)
{
	AUTO(free) char *text = NULL;
	if (asprintf(&text, "%d %s %s", key.role, key.id ? key.id : "", key.path ? key.path : "") <
	    0)
		return fail_no_memory(error);
	if (json_object_get(writer->keys, text))
		return 0;
	size_t count = json_array_size(writer->entries);
	if (count == MAX_PACK_FILES)
		return fail(error, EFBIG, "a pack holds up to %d files, and this one needs more",
			    MAX_PACK_FILES);
	struct tar_member member = { .size = size };
	name_member(&member, count + 1, key);
	if (json_object_set_new_nocheck(writer->keys, text, json_true()) < 0 ||
	    json_array_append_new(writer->entries, manifest_entry(key, member.name)) < 0)
		return fail_no_memory(error);
	writer->counts[key.role]++;
	TRY(put_header(writer, &member, error));
	return 1;
}

int pack_writer_add(struct pack_writer *writer, struct pack_key key, const void *bytes, size_t size,
		    struct ptsight_error *error)
{
	int is_new = begin_file(writer, key, size, error);
	return is_new > 0 ? put(writer, bytes, size, error) : is_new;
}

int pack_writer_add_input(struct pack_writer *writer, struct pack_key key, struct input *input,
			  struct ptsight_error *error)
{
	int is_new = begin_file(writer, key, input->size, error);
	if (is_new <= 0)
		return is_new;
	TRY(input_seek(input, 0, error));
	for (size_t size; input->offset < input->size; input_consume(input, size)) {
		TRY(input_fill(input, 1, error));
		if (!(size = MIN(input_available(input), input->size - input->offset)))
			return fail(error, EIO, "%s has been cut short while it was being read",
				    input->name);
		TRY(put(writer, input_bytes(input), size, error));
		progress_show(writer->progress, input->offset, input->size);
	}
	return 0;
}

int pack_writer_finish(struct pack_writer *writer, const struct pack_recipe *recipe,
		       struct ptsight_error *error)
{
	AUTO(free) char *manifest = manifest_write(recipe, writer->entries);
	TRY_MEMORY(manifest, error);
	if (strlen(manifest) >= MAX_MANIFEST_BYTES)
		return fail(error, EFBIG, "the list of a pack's files may have up to %lu MiB",
			    MAX_MANIFEST_BYTES >> 20);
	TRY(put_text(writer, (struct tar_member){ PACK_MANIFEST }, manifest, error));
	TRY(put(writer, zeros, -writer->bytes % TAR_BLOCK_BYTES, error));
	TRY(put(writer, zeros, sizeof(zeros), error));
	return compress(writer, (ZSTD_inBuffer){ 0 }, ZSTD_e_end, error);
}

void auto_pack_writer(struct pack_writer *writer)
{
	ZSTD_freeCCtx(writer->stream);
	json_decref(writer->entries);
	json_decref(writer->keys);
}
