// A pack: a trace and all the files that are needed to read it. docs/format.md has the layout.
//
// The paths in a pack are only names to look its files up by. None is ever opened.
#pragma once

#include "base/arena.h"
#include "base/cleanup.h"
#include "base/input.h"
#include "base/vector.h"

#define PACK_VERSION 1
#define PACK_FIRST_MEMBER "ptsight-pack" // holds the version
#define PACK_MANIFEST "manifest.json"	 // is the last

#define MAX_PACK_FILES 100000
#define MAX_MANIFEST_BYTES (64ul << 20)
// No start of a pack expands to more than the allowance and so many times its size.
#define MAX_PACK_RATIO 1000
#define PACK_ALLOWANCE_BYTES (64ul << 20)

/** What a file is for. */
enum pack_role {
	PACK_INPUT,	 // part of the trace itself, named by its path
	PACK_CODE,	 // named by its recorded path and identity
	PACK_DEBUG,	 // the debug file of that, named likewise
	PACK_SUPPLEMENT, // DWARF that debug files share, with its build ID as the id
	PACK_SPLIT,	 // a .dwo file, with its unit's id
	PACK_PERF_MAP,	 // with the pid as the id
	PACK_KCORE,
	PACK_KALLSYMS,
	PACK_SOURCE, // named by the path that DWARF gives
	PACK_ROLES,
};

/** NULL is the same as an empty string. */
struct pack_key {
	enum pack_role role;
	const char *path, *id;
};

struct pack_file {
	struct pack_key key;
	struct file_part part;
};

/** Code that the user placed. */
struct pack_map {
	const char *path;
	uint64_t start, size, file_offset;
};

/** How the trace was opened. */
struct pack_recipe {
	const char *trace, *sideband; // the paths of inputs; one may be NULL
	const char *filter;	      // or NULL
	uint64_t cpu;		      // family << 16 | model << 8 | stepping, or 0
	VECTOR(struct pack_map) maps;
};

/** It does not change once it is open, so threads may share it. */
struct pack {
	const char *name; // for messages
	uint64_t version;
	struct pack_recipe recipe;
	VECTOR(struct pack_file) files; // by key

	int fd; // of a temporary file without a name, which has the expanded archive
	_Atomic unsigned holders;
	struct arena strings;
};

/** Tells whether @input, whose first bytes are available, is compressed as a pack is. */
bool pack_recognises(const struct input *input);

/** Tells whether the regular file at @path starts as a pack of any version does. */
bool pack_is_at(const char *path);

/** Reads and checks all of @input. */
int pack_open(struct input *input, struct pack **out, struct ptsight_error *error);

/** Returns @pack, which may be NULL, and which then needs one more pack_release(). */
struct pack *pack_hold(struct pack *pack);
void pack_release(struct pack *pack);
DEFINE_AUTO(pack, pack_release)

/** Returns where the file is, or NULL. */
const struct file_part *pack_find(const struct pack *pack, struct pack_key key);

// For the files of this folder.

const char *pack_role_name(enum pack_role role);
int pack_compare_files(const void *one, const void *other);

/** Says that the pack is damaged, where @what is, and what to do. */
int pack_fail_damaged(const struct pack *pack, const char *what, struct ptsight_error *error);
