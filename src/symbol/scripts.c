// The forms are those of each runtime's perf map.
#include "symbol/scripts.h"

#include <fnmatch.h>
#include <stdlib.h>

#include "base/text.h"

/** As in "JS:*slow /app/main.js:3:14". Returns what follows the kind and the tier, or NULL. */
static const char *skip_v8_prefix(const char *name)
{
	static const char *const kinds[] = {
		"JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"
	};
	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++)
		if (scan_word(&name, kinds[i]))
			return name + strspn(name, "~^+*'");
	return NULL;
}

/** As in "void [app] Shop.Cart::Add(int32)[OptimizedTier1]". */
static bool is_dotnet_name(const char *name)
{
	return fnmatch("* \\[*] *::*(*)*", name, 0) == 0;
}

bool is_script_name(const char *name)
{
	// Java's are as "int Shop.add(int)", and its stubs have no class.
	return skip_v8_prefix(name) || starts_with(name, "py::") || is_dotnet_name(name) ||
	       fnmatch("?* ?*.?*(*)", name, 0) == 0;
}

char *script_name_without_tier(const char *name)
{
	const char *rest = skip_v8_prefix(name);
	char *plain;
	if (rest)
		return asprintf(&plain, "%s%s", *rest == ' ' ? "(anonymous)" : "", rest) < 0
			       ? NULL
			       : plain;
	return is_dotnet_name(name) ? strndup(name, (size_t)(strrchr(name, ')') + 1 - name))
				    : strdup(name);
}

const char *runtime_of_file(const char *name)
{
	static const char *const runtimes[][2] = {
		{ "python[0-9]*", "Python" }, { "libpython*.so*", "Python" },
		{ "node", "Node" },	      { "nodejs", "Node" },
		{ "libnode.so*", "Node" },    { "libjvm.so", "the JVM" },
		{ "libcoreclr.so", ".NET" },  { "libclrjit.so", ".NET" },
	};
	for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++)
		if (fnmatch(runtimes[i][0], name, 0) == 0)
			return runtimes[i][1];
	return NULL;
}
