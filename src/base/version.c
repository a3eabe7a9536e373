// The library's version, which the build supplies.
#include <ptsight/ptsight.h>

const char *ptsight_version(void)
{
	return PTSIGHT_VERSION;
}
