// The functions that --trigger, --start and --stop name, found in each file as it is mapped.
#pragma once

#include "record/recorder.h"
#include "symbol/module.h"

struct marks {
	const char *names[MARK_KINDS];
	bool found[MARK_KINDS];
	struct modules modules;
};

struct mark {
	enum mark_kind kind;
	uint64_t vaddr; // in the process
};

struct mark_list {
	VECTOR(struct mark) all;
};

/** Returns false without memory. */
bool marks_init(struct marks *marks, const char *const names[MARK_KINDS]);
void marks_fini(struct marks *marks);

bool marks_any(const struct marks *marks);

/** Tells where the file of the RECORD_MAP @map can be read, if not at its path; false without
 * memory. */
bool marks_supply(struct marks *marks, const struct record *map, const char *source);

/** Adds the marked instructions within @map, a RECORD_MAP, to @list; false without memory. */
bool marks_find(struct marks *marks, const struct record *map, struct mark_list *list);

/** Fails, with names that are near, if the function of @kind was in no file so far. */
int marks_check(const struct marks *marks, enum mark_kind kind, struct ptsight_error *error);
