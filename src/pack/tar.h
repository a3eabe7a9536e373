// The headers of a tar archive, as far as a pack has them: plain files with short names.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define TAR_BLOCK_BYTES 512ul
#define TAR_NAME_BYTES 100

struct tar_member {
	char name[TAR_NAME_BYTES + 1];
	uint64_t size;
};

void tar_write_header(uint8_t block[TAR_BLOCK_BYTES], const struct tar_member *member);

/** Returns false unless @block is the header of a plain file. */
bool tar_read_header(const uint8_t block[TAR_BLOCK_BYTES], struct tar_member *member);
