// Paths are any bytes, and JSON is Unicode, so all but printable ASCII is written as %XX.
#include "pack/manifest.h"
#include "base/text.h"

#include <ctype.h>

static const char *const role_names[PACK_ROLES] = {
	[PACK_INPUT] = "input",		  [PACK_CODE] = "code",		[PACK_DEBUG] = "debug",
	[PACK_SUPPLEMENT] = "supplement", [PACK_PERF_MAP] = "perf-map", [PACK_KCORE] = "kcore",
	[PACK_KALLSYMS] = "kallsyms",	  [PACK_SOURCE] = "source",	[PACK_SPLIT] = "split",
};

const char *pack_role_name(enum pack_role role)
{
	return role_names[role];
}

/** Leaves out a @text that is NULL. These return false without memory. */
static bool set_text(json_t *object, const char *key, const char *text)
{
	AUTO(free) char *escaped = text ? malloc(3 * strlen(text) + 1) : NULL;
	if (!escaped)
		return !text;
	char *end = escaped;
	for (const uint8_t *at = (const uint8_t *)text; *at; at++)
		end += sprintf(end, *at < ' ' || *at > '~' || *at == '%' ? "%%%02X" : "%c", *at);
	return json_object_set_new(object, key, json_stringn(escaped, (size_t)(end - escaped))) ==
	       0;
}

/** An address may not fit a number of JSON's. */
static bool set_hex(json_t *object, const char *key, uint64_t number)
{
	return json_object_set_new(object, key, json_sprintf("0x%lx", number)) == 0;
}

json_t *manifest_entry(struct pack_key key, const char *member)
{
	AUTO(json) json_t *entry = json_object();
	return set_text(entry, "role", role_names[key.role]) && set_text(entry, "member", member) &&
			       set_text(entry, "path", key.path) && set_text(entry, "id", key.id)
		       ? TAKE(entry)
		       : NULL;
}

char *manifest_write(const struct pack_recipe *recipe, json_t *entries)
{
	AUTO(json) json_t *root = json_object();
	AUTO(json) json_t *maps = json_array();
	bool is_whole = set_text(root, "ptsight", ptsight_version()) &&
			set_text(root, "trace", recipe->trace) &&
			set_text(root, "sideband", recipe->sideband) &&
			set_text(root, "filter", recipe->filter) &&
			set_hex(root, "cpu", recipe->cpu) &&
			json_object_set(root, "maps", maps) == 0 &&
			json_object_set(root, "files", entries) == 0;
	vector_each(map, &recipe->maps) {
		AUTO(json) json_t *item = json_object();
		is_whole &= set_text(item, "path", map->path) &&
			    set_hex(item, "start", map->start) &&
			    set_hex(item, "size", map->size) &&
			    set_hex(item, "offset", map->file_offset) &&
			    json_array_append(maps, item) == 0;
	}
	return is_whole ? json_dumps(root, JSON_INDENT(1)) : NULL;
}

static int fail_key(const struct pack *pack, const char *key, struct ptsight_error *error)
{
	return pack_fail_damaged(pack, FORMATTED("a \"%s\" in its manifest is wrong", key), error);
}

/** Stores NULL if there is no such key. */
static int get_text(struct pack *pack, const json_t *object, const char *key, const char **text,
		    struct ptsight_error *error)
{
	const json_t *value = json_object_get(object, key);
	*text = NULL;
	if (!value)
		return 0;
	if (!json_is_string(value))
		return fail_key(pack, key, error);
	char *end = arena_copy(&pack->strings, json_string_value(value), json_string_length(value));
	TRY_MEMORY(*text = end, error);
	for (const char *at = end; *at; at++, end++) {
		*end = *at;
		if (*at != '%')
			continue;
		if (!isxdigit((uint8_t)at[1]) || !isxdigit((uint8_t)at[2]) ||
		    !(*end = (char)strtoul((char[]){ at[1], at[2], '\0' }, NULL, 16)))
			return fail_key(pack, key, error);
		at += 2;
	}
	*end = '\0';
	return 0;
}

static int get_hex(const struct pack *pack, const json_t *object, const char *key, uint64_t *number,
		   struct ptsight_error *error)
{
	const char *text = json_string_value(json_object_get(object, key));
	char *end = NULL;
	errno = 0;
	*number = text && strncmp(text, "0x", 2) == 0 ? strtoull(text, &end, 16) : 0;
	return !end || *end || errno ? fail_key(pack, key, error) : 0;
}

static int read_map(struct pack *pack, const json_t *item, struct ptsight_error *error)
{
	struct pack_map map;
	TRY(get_text(pack, item, "path", &map.path, error));
	TRY(get_hex(pack, item, "start", &map.start, error));
	TRY(get_hex(pack, item, "size", &map.size, error));
	TRY(get_hex(pack, item, "offset", &map.file_offset, error));
	if (!map.path || !map.size || map.start + map.size < map.start)
		return fail_key(pack, map.path ? "size" : "path", error);
	return vector_push(&pack->recipe.maps, map) ? 0 : fail_no_memory(error);
}

/** No two files share a member, so reading them all takes no more than the archive has. */
static int read_file(struct pack *pack, const json_t *entry, json_t *members,
		     struct ptsight_error *error)
{
	const char *role = json_string_value(json_object_get(entry, "role"));
	const char *member = json_string_value(json_object_get(entry, "member"));
	const json_t *place = member ? json_object_get(members, member) : NULL;
	if (!role || !place)
		return fail_key(pack, role ? "member" : "role", error);
	struct pack_file file = {
		.part = { pack->fd, (uint64_t)json_integer_value(json_array_get(place, 0)),
			  (uint64_t)json_integer_value(json_array_get(place, 1)) }
	};
	json_object_del(members, member);
	while (file.key.role < PACK_ROLES && strcmp(role, role_names[file.key.role]) != 0)
		file.key.role++;
	if (file.key.role == PACK_ROLES)
		return 0; // a later release may add files that can be done without
	TRY(get_text(pack, entry, "path", &file.key.path, error));
	TRY(get_text(pack, entry, "id", &file.key.id, error));
	return vector_push(&pack->files, file) ? 0 : fail_no_memory(error);
}

int manifest_read(struct pack *pack, const json_t *manifest, json_t *members,
		  struct ptsight_error *error)
{
	struct pack_recipe *recipe = &pack->recipe;
	const json_t *maps = json_object_get(manifest, "maps");
	const json_t *files = json_object_get(manifest, "files");
	if (!json_is_array(maps) || !json_is_array(files))
		return fail_key(pack, json_is_array(maps) ? "files" : "maps", error);
	TRY(get_text(pack, manifest, "trace", &recipe->trace, error));
	TRY(get_text(pack, manifest, "sideband", &recipe->sideband, error));
	TRY(get_text(pack, manifest, "filter", &recipe->filter, error));
	TRY(get_hex(pack, manifest, "cpu", &recipe->cpu, error));
	if (!recipe->trace && !recipe->sideband)
		return fail_key(pack, "trace", error);
	if (json_array_size(maps) > MAX_PACK_FILES)
		return fail_key(pack, "maps", error);
	for (size_t i = 0; i < json_array_size(maps); i++)
		TRY(read_map(pack, json_array_get(maps, i), error));
	for (size_t i = 0; i < json_array_size(files); i++)
		TRY(read_file(pack, json_array_get(files, i), members, error));
	vector_sort(&pack->files, pack_compare_files);
	return 0;
}
