// Huge pages, which spare large tables most of their page faults and TLB misses.
#pragma once

#include <stdint.h>
#include <sys/mman.h>

#include "base/macros.h"

/** Asks for them if @size is worth it. Any memory will do, and a refusal does no harm. */
static inline void prefer_huge_pages(void *memory, size_t size)
{
	size_t before = (uintptr_t)memory % PAGE_BYTES;
	if (size >= HUGE_PAGE_BYTES)
		madvise((uint8_t *)memory - before, before + size, MADV_HUGEPAGE);
}
