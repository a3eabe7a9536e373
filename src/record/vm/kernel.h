// The guest's kernel, and the modules that are built for it.
#pragma once

#include "record/vm/work.h"

#define OWN_MODULE "kernel/ptsight.ko" // in the work folder

struct kernel {
	char image[PATH_MAX], headers[PATH_MAX];
};

/** Takes the files that the user has named; for NULL, the newest that are installed. */
int kernel_find(struct kernel *kernel, const char *image, const char *headers,
		struct ptsight_error *error);

/** Makes OWN_MODULE, or takes it from the user's cache. */
int kernel_build_own_module(const struct kernel *kernel, const struct work *work,
			    struct ptsight_error *error);

/** After that, builds the user's module of one C file, @source, and stores the result's @path. */
int kernel_build_module(const struct kernel *kernel, const struct work *work, const char *source,
			char path[PATH_MAX], struct ptsight_error *error);
