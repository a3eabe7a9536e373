// Points as built-in code has them, which need nothing of ptsight.ko. The header's initcall
// becomes this module's.
#include <linux/module.h>

#undef MODULE
#include <ptsight/tracepoint_kernel.h>
#define MODULE

static int poke(const char *value, const struct kernel_param *parameter)
{
	PTSIGHT_POINT(built_in, -3, 4ul);
	return 0;
}

module_param_call(poke, poke, NULL, NULL, 0200);
MODULE_LICENSE("Dual MIT/GPL");
