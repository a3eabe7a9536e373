// A shared library is told by its path. Code that is linked or inlined into the program, such as a
// language's standard library, can only be told by its names.
#include "profile/own_code.h"

#include "base/text.h"

#define MAX_LIBRARY_FRAMES 64

/** Each says more of a wait than the one before. */
enum owner {
	OWNER_LANGUAGE = 1, // its standard library
	OWNER_SYSTEM,
	OWNER_PROGRAM,
};

static bool starts_with_any(const char *text, const char *const *starts, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (starts_with(text, starts[i]))
			return true;
	return false;
}

static enum owner module_owner(const struct module *module)
{
	static const char *const folders[] = { "/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/" };
	static const char *const names[] = { "libc.so", "libc-2",    "libpthread", "ld-linux",
					     "ld-musl", "libstdc++", "libc++",	   "libgcc_s",
					     "libgomp", "libomp" };
	if (*module->path == '[' || starts_with_any(module->name, names, ARRAY_SIZE(names)))
		return OWNER_LANGUAGE;
	return starts_with_any(module->path, folders, ARRAY_SIZE(folders)) &&
			       strstr(module->name, ".so")
		       ? OWNER_SYSTEM
		       : OWNER_PROGRAM;
}

/** The functions of the C library that wait, for a program that is linked statically. */
static bool is_c_library_name(const char *name)
{
	static const char names[] =
		" accept accept4 clock_nanosleep connect epoll_pwait epoll_wait fdatasync fflush "
		"fgets flock fprintf fputs fread fsync fwrite getchar getdelim getline "
		"nanosleep new_do_write open pause poll ppoll pread printf pselect puts pwrite "
		"read readv recv recvfrom recvmsg select send sendmsg sendto sigsuspend "
		"sigtimedwait sigwait sleep syscall system usleep wait wait4 waitid waitpid "
		"write writev ";
	size_t length = strlen(name);
	for (const char *at = names; length && (at = strstr(at + 1, name));)
		if (at[-1] == ' ' && at[length] == ' ')
			return true;
	return false;
}

/** Skips the return type that the name of an instance of a template starts with. */
static const char *qualified_name(const char *name)
{
	const char *start = name;
	int depth = 0;
	for (const char *at = name; *at && (*at != '(' || depth); at++) {
		depth += (*at == '<') - (*at == '>');
		start = *at == ' ' && !depth ? at + 1 : start;
	}
	return start + (*start == '<'); // as in Rust's <std::fs::File as std::io::Read>::read
}

static enum owner function_owner(const struct modules *modules, uint32_t id)
{
	static const char *const starts[] = { "__",	  "_IO_",     "pthread_", "sem_",
					      "futex_",	  "std::",    "core::",	  "&std::",
					      "runtime.", "runtime/", "syscall.", "internal/",
					      "sync." };
	const struct module *module = modules->functions.items[id].module;
	const char *name = function_name(modules, id);
	if (!module || starts_with_any(qualified_name(name), starts, ARRAY_SIZE(starts)) ||
	    is_c_library_name(name))
		return OWNER_LANGUAGE;
	return module_owner(module);
}

struct own_call find_own_call(const struct sampled_stack *sampled, const struct modules *modules,
			      struct map *verdicts)
{
	const struct sampled_frame *top = vector_last(&sampled->frames);
	struct own_call call = { top->function, FUNCTION_NONE };
	uint64_t best = OWNER_LANGUAGE;
	for (size_t i = 0;
	     i < MIN(sampled->frames.count, MAX_LIBRARY_FRAMES) && best != OWNER_PROGRAM; i++) {
		uint32_t function = (top - i)->function;
		uint64_t owner = map_number(verdicts, function);
		// Without memory to keep it, it is worked out again.
		if (!owner)
			map_count(verdicts, function, owner = function_owner(modules, function));
		if (owner > best)
			call = (struct own_call){ function,
						  i ? (top - i + 1)->function : FUNCTION_NONE };
		best = MAX(best, owner);
	}
	return call;
}
