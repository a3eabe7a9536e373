// Where a parameter is at one address, from its DWARF expression (DWARF 5, section 2.6).
#pragma once

#include "symbol/parameters.h"
#include "symbol/unit.h"

#define UNKNOWN_LOCATION ((struct location){ BASE_UNKNOWN })
#define ARGUMENT_REGISTERS 6
#define FLOAT_ARGUMENT_REGISTERS 8

/** Those of the System V ABI, for integers. */
extern const uint8_t argument_registers[ARGUMENT_REGISTERS];

struct viewpoint {
	Dwarf_Die *function;
	uint64_t vaddr;
	bool is_entry;
	bool is_too_early; // is set once a location is found to hold only after the prologue
};

/** Returns the location of the @size bytes at @offset within @parameter. */
struct location location_find(struct viewpoint *view, Dwarf_Die *parameter, uint64_t offset,
			      unsigned size);
