// Reading what an instruction of the guest has just accessed.
#pragma once

#include "interface.h"

/** @with_hole says that QEMU tells the guest's physical addresses, and not offsets into its RAM. */
void memory_init(bool emulates_system, bool with_hole);

/** Takes note that the guest has accessed its own code at @vaddr, which is at @host_address. */
void memory_greet(uint32_t access, uint64_t vaddr, const void *host_address);

/** Returns @size bytes at @vaddr, within one page, until the thread's next call; or NULL. */
const uint8_t *memory_read(uint32_t access, uint64_t vaddr, size_t size);
