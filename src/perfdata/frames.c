// Level 1 keeps up with the recorder, and packets repeat too much for higher ones to gain a lot.
#include "perfdata/frames.h"

#include <zstd.h>

#include "base/cleanup.h"

#define LEVEL 1
#define NO_PACKET 0x05

uint8_t *frame_make(const uint8_t *packets, size_t size, size_t *frame_size)
{
	size_t room = ZSTD_compressBound(size);
	AUTO(free) uint8_t *frame = size <= MAX_FRAME_BYTES ? malloc(room) : NULL;
	ZSTD_CCtx *context = frame ? ZSTD_createCCtx() : NULL;
	if (!context)
		return NULL;
	ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, LEVEL);
	ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, true);
	*frame_size = ZSTD_compress2(context, frame, room, packets, size);
	ZSTD_freeCCtx(context);
	return ZSTD_isError(*frame_size) ? NULL : TAKE(frame);
}

bool frame_open(struct open_frame *open, size_t size)
{
	ZSTD_DCtx *context = vector_reserve(&open->packets, size) ? ZSTD_createDCtx() : NULL;
	if (!context)
		return false;
	open->packets.count = size;
	size_t used = ZSTD_findFrameCompressedSize(open->frame.items, open->frame.count);
	if (ZSTD_isError(used) || ZSTD_decompressDCtx(context, open->packets.items, size,
						      open->frame.items, used) != size)
		memset(open->packets.items, NO_PACKET, size);
	ZSTD_freeDCtx(context);
	return true;
}

void auto_open_frame(struct open_frame *open)
{
	vector_fini(&open->frame);
	vector_fini(&open->packets);
}
