// The filters of functions.
#include "render/display.h"

#include "symbol/near.h"

bool function_is_in_module(const struct modules *modules, uint32_t function, const char *typed)
{
	const struct module *module = modules->functions.items[function].module;
	return module ? module_is_named(module, typed)
		      : strcmp(function_module_name(modules, function), typed) == 0;
}

static bool passes(const struct names *names, name_test *test, const struct modules *modules,
		   uint32_t function)
{
	vector_each(name, &names->all)
		if (test(modules, function, *name))
			return true;
	return !names->all.count;
}

bool display_shows(const struct display *display, const struct modules *modules, uint32_t function)
{
	return passes(&display->modules, function_is_in_module, modules, function) &&
	       passes(&display->symbols, function_is_named, modules, function);
}
