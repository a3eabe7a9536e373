// Where a value is while a function runs. Freestanding.
#pragma once

#include <stdbool.h>
#include <stdint.h>

/** Below these are the registers, as the instruction set numbers them. */
enum location_base {
	BASE_XMM0 = 16,
	BASE_FRAME = 32, // the stack pointer before the call
	BASE_PC,
	BASE_ZERO,
	BASE_UNKNOWN,
};

/** The value is base + offset, or is in memory there. */
struct location {
	uint8_t base;
	bool is_in_memory;
	int64_t offset;
};
