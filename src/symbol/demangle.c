// libiberty's demanglers, and what they leave undone.
#include "symbol/demangle.h"

#if __has_include(<libiberty/demangle.h>)
#include <libiberty/demangle.h>
#else
#include <demangle.h> // as Fedora has it
#endif
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#undef ARRAY_SIZE // libiberty defines it too
#include "base/cleanup.h"
#include "base/text.h"
#include "base/thread.h"

#define OPTIONS (DMGL_PARAMS | DMGL_ANSI)
#define FORTRAN_JOINT "_MOD_"

// The C++ demangler keeps its tables on the stack, and for that reason refuses a longer name.
#define SHORT_NAME_BYTES 1024
#define STACK_BYTES_PER_BYTE 1024
#define MAX_NAME_BYTES (1ul << 20)

static void *demangle_without_limit(void *name)
{
	return cplus_demangle_v3(name, OPTIONS | DMGL_NO_RECURSE_LIMIT);
}

/** It prints nothing that nests a thousand deep, as so many arguments do. The name is enough. */
static char *demangle_head(const char *name)
{
	const char *at = name + strlen("_Z");
	bool is_nested = *at == 'N';
	at += strspn(at, "NKL");
	at += starts_with(at, "St") ? 2 : 0;
	char *end;
	for (size_t length; (length = strtoul(at, &end, 10)) && length <= strnlen(end, length);)
		at = end + length;
	AUTO(free) char *head = NULL;
	if (asprintf(&head, "%.*s%s", (int)(at - name), name, is_nested ? "E" : "") < 0)
		return head = NULL;
	AUTO(free) char *plain = cplus_demangle_v3(head, DMGL_ANSI);
	char *whole;
	return plain && asprintf(&whole, "%s%s", plain, *at == 'I' ? "<...>" : "(...)") > 0 ? whole
											    : NULL;
}

static char *demangle_cxx(const char *name)
{
	size_t length = strlen(name);
	if (length <= SHORT_NAME_BYTES)
		return cplus_demangle_v3(name, OPTIONS);
	pthread_t thread;
	void *readable = NULL;
	if (length <= MAX_NAME_BYTES &&
	    thread_start(&thread, demangle_without_limit, (void *)name,
			 (length + 4 * SHORT_NAME_BYTES) * STACK_BYTES_PER_BYTE))
		pthread_join(thread, &readable);
	return readable ?: demangle_head(name);
}

static char *put_utf8(char *out, unsigned long code)
{
	int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
	*out++ = (char)(more ? 0xff80u >> more | code >> 6 * more : code);
	while (more--)
		*out++ = (char)(0x80 | (code >> 6 * more & 0x3f));
	return out;
}

/** libiberty gives up on the rest of a part of the path at an escape beyond ASCII. */
static char *unescape_rust(char *name)
{
	static const char *const escapes[] = { "$SP$@", "$BP$*", "$RF$&", "$LT$<",
					       "$GT$>", "$LP$(", "$RP$)", "$C$," };
	char *out = name ? strchr(name, '$') : NULL, *end;
	for (const char *at = out; at && (*out = *at);) {
		unsigned long code = starts_with(at, "$u") ? strtoul(at + 2, &end, 16) : 0;
		size_t i = 0;
		while (i < ARRAY_SIZE(escapes) &&
		       strncmp(at, escapes[i], strlen(escapes[i]) - 1) != 0)
			i++;
		if (code && code <= 0x10ffff && *end == '$') {
			out = put_utf8(out, code);
			at = end + 1;
		} else if (i < ARRAY_SIZE(escapes)) {
			at += strlen(escapes[i]) - 1;
			*out++ = escapes[i][strlen(escapes[i]) - 1];
		} else if (starts_with(at, "..")) {
			out = mempcpy(out, "::", 2);
			at += 2;
		} else {
			out++, at++;
		}
	}
	return name;
}

/** As GDB writes it. gfortran has names in lower case, so the joint cannot be part of one. */
static char *demangle_fortran(const char *name)
{
	const char *module = name + 2, *joint = strstr(module, FORTRAN_JOINT);
	char *readable;
	if (!joint || joint == module ||
	    strcspn(module, "ABCDEFGHIJKLMNOPQRSTUVWXYZ") != (size_t)(joint + 1 - module))
		return NULL;
	return asprintf(&readable, "%.*s::%s", (int)(joint - module), module,
			joint + strlen(FORTRAN_JOINT)) < 0
		       ? NULL
		       : readable;
}

// The D demangler allocates through these two. libiberty's own would end the process.
static _Thread_local jmp_buf on_lack_of_memory;

void *xrealloc(void *old, size_t size)
{
	void *resized = realloc(old, size ?: 1);
	if (!resized)
		longjmp(on_lack_of_memory, 1);
	return resized;
}

void *xmalloc(size_t size)
{
	return xrealloc(NULL, size);
}

static char *try_dlang_demangle(const char *name)
{
	if (setjmp(on_lack_of_memory))
		return NULL;
	return dlang_demangle(name, OPTIONS);
}

/** It would not take the suffix of a clone. */
static char *demangle_d(const char *name)
{
	size_t length = strcspn(name, ".");
	AUTO(free) char *whole = length <= MAX_NAME_BYTES / 64 ? strndup(name, length) : NULL;
	AUTO(free) char *plain = whole ? try_dlang_demangle(whole) : NULL;
	char *readable;
	return plain && asprintf(&readable, "%s%s", plain, name + length) > 0 ? readable : NULL;
}

char *demangle(const char *name)
{
	char *readable = NULL;
	if (starts_with(name, "_Z")) // Rust's older mangling is valid C++ too, so Rust goes first
		readable = unescape_rust(rust_demangle(name, OPTIONS)) ?: demangle_cxx(name);
	else if (starts_with(name, "_R"))
		readable = rust_demangle(name, OPTIONS);
	else if (starts_with(name, "_D"))
		readable = demangle_d(name);
	else if (starts_with(name, "__"))
		readable = demangle_fortran(name);
	if (readable && *readable)
		return readable;
	free(readable);
	return strdup(name);
}
