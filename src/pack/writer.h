// Writing a pack, front to back.
#pragma once

#include <zstd.h>

#include "base/json.h"
#include "base/progress.h"
#include "pack/pack.h"

/** All zeros is closed. */
struct pack_writer {
	uint64_t counts[PACK_ROLES];
	uint64_t bytes, packed_bytes;

	FILE *out;
	const char *name; // of that
	const struct progress_sink *progress;
	ZSTD_CCtx *stream;
	uint64_t frame_start; // in `bytes`
	json_t *entries;
	json_t *keys; // that have been added
};

int pack_writer_open(struct pack_writer *writer, FILE *out, const char *name,
		     const struct progress_sink *progress, struct ptsight_error *error);

/** These add a file, unless there is one with that @key already. @input must be able to seek. */
int pack_writer_add(struct pack_writer *writer, struct pack_key key, const void *bytes, size_t size,
		    struct ptsight_error *error);
int pack_writer_add_input(struct pack_writer *writer, struct pack_key key, struct input *input,
			  struct ptsight_error *error);

/** Writes the manifest and the end. */
int pack_writer_finish(struct pack_writer *writer, const struct pack_recipe *recipe,
		       struct ptsight_error *error);

void auto_pack_writer(struct pack_writer *writer);
