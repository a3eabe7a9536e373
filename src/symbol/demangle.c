// libiberty's demanglers, through the entry points that neither allocate nor exit.
#include "symbol/demangle.h"

#include <libiberty/demangle.h>

#include "base/vector.h"

struct text {
	VECTOR(char) chars;
	bool failed;
};

static void append(const char *piece, size_t size, void *context)
{
	struct text *text = context;
	text->failed |= !vector_reserve(&text->chars, text->chars.count + size + 1);
	if (text->failed)
		return;
	memcpy(text->chars.items + text->chars.count, piece, size);
	text->chars.count += size;
	text->chars.items[text->chars.count] = '\0';
}

char *demangle(const char *name)
{
	// Rust's older mangling is valid C++ too, so Rust goes first.
	int (*const demanglers[])(const char *, int, demangle_callbackref,
				  void *) = { rust_demangle_callback, cplus_demangle_v3_callback };
	for (int i = 0; i < 2 && name[0] == '_' && (name[1] == 'Z' || name[1] == 'R'); i++) {
		struct text text = { 0 };
		if (demanglers[i](name, DMGL_PARAMS | DMGL_ANSI, append, &text) && !text.failed &&
		    text.chars.count)
			return text.chars.items;
		vector_fini(&text.chars);
	}
	return strdup(name);
}
