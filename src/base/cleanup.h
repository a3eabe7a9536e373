// Scope cleanup: a variable marked AUTO(kind) is released when its scope ends, unless TAKE() moved
// it out first.
#pragma once

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define AUTO(kind) __attribute__((cleanup(auto_##kind)))

#define TAKE(pointer)                           \
	({                                      \
		__auto_type taken_ = (pointer); \
		(pointer) = NULL;               \
		taken_;                         \
	})

/** As TAKE(), for a descriptor. */
static inline int take_fd(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}

/** Makes AUTO(kind) call @release on a non-null `struct kind *`. */
#define DEFINE_AUTO(kind, release)                            \
	static inline void auto_##kind(struct kind **pointer) \
	{                                                     \
		if (*pointer)                                 \
			release(*pointer);                    \
	}

/** Makes AUTO(kind) call @fini on a `struct kind` itself. */
#define DEFINE_AUTO_FINI(kind, fini)                        \
	static inline void auto_##kind(struct kind *object) \
	{                                                   \
		fini(object);                               \
	}

static inline void auto_free(void *pointer)
{
	free(*(void **)pointer);
}

static inline void auto_fd(const int *fd)
{
	if (*fd >= 0)
		close(*fd);
}

static inline void auto_dir(DIR **folder)
{
	if (*folder)
		closedir(*folder);
}

static inline void auto_file(FILE **file)
{
	if (*file)
		fclose(*file);
}
