// Which CPUs have which errata.
#include "packet/errata.h"

static unsigned family_6_errata(unsigned model)
{
	switch (model) {
	case 0x3d: // Broadwell
	case 0x47:
	case 0x4f:
	case 0x56:
		return ERRATUM_BDM64;
	case 0x4e: // Skylake to Comet Lake, but not their servers
	case 0x5e:
	case 0x8e:
	case 0x9e:
	case 0xa5:
	case 0xa6:
		return ERRATUM_SKD007 | ERRATUM_SKD022;
	case 0x55: // servers, from Skylake to Granite Rapids
	case 0x6a:
	case 0x6c:
	case 0x8f:
	case 0xcf:
	case 0xad:
	case 0xae:
		return ERRATUM_SKD022 | ERRATUM_SKZ84;
	case 0x5c: // Atom
	case 0x5f:
	case 0x7a:
	case 0x86:
	case 0x96:
	case 0x9c:
	case 0xb6:
	case 0xaf:
	case 0xdd:
		return 0;
	default: // every Core since Cannon Lake
		return ERRATUM_SKD022;
	}
}

unsigned cpu_errata(struct cpu_model cpu)
{
	const unsigned diamond_rapids = 0x13;
	if (cpu.family <= 6)
		return cpu.family == 6 ? family_6_errata(cpu.model) : 0;
	return ERRATUM_SKD022 | (cpu.family == diamond_rapids ? ERRATUM_SKZ84 : 0);
}
