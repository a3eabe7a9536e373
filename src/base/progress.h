// Reports of how far long work has got, for whoever can show them.
#pragma once

#include <stdint.h>

struct progress_sink {
	/** It must be cheap to call often. @all_bytes is 0 if that is not known. */
	void (*show)(uint64_t done_bytes, uint64_t all_bytes);
	/** The work is over, and other output may follow. */
	void (*end)(void);
};

// These two take NULL for a sink that shows nothing.

static inline void progress_show(const struct progress_sink *sink, uint64_t done_bytes,
				 uint64_t all_bytes)
{
	if (sink)
		sink->show(done_bytes, all_bytes);
}

static inline void progress_end(const struct progress_sink *sink)
{
	if (sink)
		sink->end();
}
