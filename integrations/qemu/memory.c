// Before version 4 the interface cannot read the guest's memory, so we find it in QEMU's own.
#include "memory.h"

#include <stdatomic.h>

#define NOT_IN_RAM UINT64_MAX
#define END_OF_HOLE (4ul << 30) // a PC has devices below this, and the rest of its RAM above

static bool is_system, has_hole;

// What to add to a place on each side of the hole, once a greeting has told.
static struct side {
	_Atomic uintptr_t base;
	atomic_bool is_known;
} sides[2];

void memory_init(bool emulates_system, bool with_hole)
{
	is_system = emulates_system;
	has_hole = emulates_system && with_hole;
}

static uint64_t place_of(uint32_t access, uint64_t vaddr)
{
	if (!is_system)
		return vaddr;
	const struct guest_location *location = qemu_plugin_get_hwaddr(access, vaddr);
	return location && !qemu_plugin_hwaddr_is_io(location)
		       ? qemu_plugin_hwaddr_phys_addr(location)
		       : NOT_IN_RAM;
}

static struct side *side_of(uint64_t place)
{
	return &sides[has_hole && place >= END_OF_HOLE];
}

void memory_greet(uint32_t access, uint64_t vaddr, const void *host_address)
{
	uint64_t place = place_of(access, vaddr);
	if (place == NOT_IN_RAM || !host_address)
		return;
	side_of(place)->base = (uintptr_t)host_address - place;
	side_of(place)->is_known = true;
}

const uint8_t *memory_read(uint32_t access, uint64_t vaddr, size_t size)
{
	static __thread struct byte_array *array;
	uint64_t place = place_of(access, vaddr);
	if (place == NOT_IN_RAM)
		return NULL;
	if (is_system && qemu_plugin_read_memory_vaddr && g_byte_array_new) {
		array = array ?: g_byte_array_new();
		return qemu_plugin_read_memory_vaddr(vaddr, array, size) ? array->bytes : NULL;
	}
	return side_of(place)->is_known ? (const uint8_t *)(side_of(place)->base + place) : NULL;
}
