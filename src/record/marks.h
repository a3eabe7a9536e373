// The functions that --trigger, --start, --stop and --args name, found in each file as it is
// mapped.
#pragma once

#include "record/recorder.h"
#include "symbol/module.h"

struct marks {
	struct marked_name {
		enum mark_kind kind;
		const char *name;
		bool is_found;
	} names[MARK_KINDS + MAX_PROBED];
	size_t count;
	struct modules modules;
};

struct mark {
	enum mark_kind kind;
	uint64_t vaddr;	  // in the process
	const char *name; // as typed
	struct module *module;
	uint64_t module_vaddr;
};

struct mark_list {
	VECTOR(struct mark) all;
};

/** Returns false without memory. */
bool marks_init(struct marks *marks, const struct recorder_options *options);
void marks_fini(struct marks *marks);

static inline bool marks_any(const struct marks *marks)
{
	return marks->count;
}

/** Tells where the file of the RECORD_MAP @map can be read. Returns false without memory. */
bool marks_supply(struct marks *marks, const struct record *map, const char *source);

/** Adds the marked instructions within @map, a RECORD_MAP, to @list; false without memory. */
bool marks_find(struct marks *marks, const struct record *map, struct mark_list *list);

/** Fails, with names that are near, if the function of name @index was in no file so far. */
int marks_check(const struct marks *marks, size_t index, struct ptsight_error *error);
