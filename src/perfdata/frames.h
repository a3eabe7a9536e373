// Compressed packets: those of each AUXTRACE record are one zstd frame, which can be read alone.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/vector.h"

#define FRAME_BYTES (1ul << 20) // of packets, that are worth gathering for one
#define MAX_FRAME_BYTES (4ul << 20)

/** Returns a frame of @size @packets, for free(), and stores its @frame_size; or NULL. */
uint8_t *frame_make(const uint8_t *packets, size_t size, size_t *frame_size);

/** The last frame that a reader has opened. All zeros is none. */
struct open_frame {
	uint64_t offset; // in the file
	VECTOR(uint8_t) frame, packets;
};

/**
 * Turns `frame`, which may have padding, into @size `packets`; false without memory. A damaged
 * frame gives bytes that are no packets, so that it becomes a gap as other damage does.
 */
bool frame_open(struct open_frame *open, size_t size);

void auto_open_frame(struct open_frame *open);
