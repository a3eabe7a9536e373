// The files of a module as a pack has them: under which keys, and how they are opened.
#pragma once

#include "base/text_file.h"
#include "pack/pack.h"
#include "symbol/module.h"

#define KEY_ID_BYTES (2 * MAX_BUILD_ID_BYTES + 24)

/** Returns the key of the module's file for @role. It may point to @id. */
struct pack_key module_key(const struct module *module, enum pack_role role, char id[KEY_ID_BYTES]);

#define MODULE_KEY(module, role) module_key(module, role, (char[KEY_ID_BYTES]){ 0 })

/** Returns the key of the supplement @wanted, likewise. */
struct pack_key supplement_key(const struct identity *wanted, char id[KEY_ID_BYTES]);

struct pack_key split_key(uint64_t unit_id, char id[KEY_ID_BYTES]);

/** Returns the file that @pack has under @key, or NULL. */
struct image *packed_image(const struct pack *pack, struct pack_key key);

/** As module_try_file(), with the file that @pack has for @role. */
bool module_try_packed(const struct pack *pack, struct module *module, enum pack_role role);

/** Says that @pack lacks the file at @path. */
int fail_not_packed(const struct pack *pack, const char *path, struct ptsight_error *error);

/** As text_file_read() for @path; but for a trace in a pack, only its file under @key will do. */
int modules_read_text(const struct modules *modules, struct pack_key key, const char *path,
		      size_t most, struct text_file *file, struct ptsight_error *error);
