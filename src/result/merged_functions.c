// A function is known by its module's build ID and its address there.
#include "result/merged_functions.h"

#include <stdio.h>

/** Returns the number at @key, which becomes @next if there is none yet; -1 without memory. */
static json_int_t number_at(json_t *numbers, const char *key, size_t next)
{
	const json_t *known = json_object_get(numbers, key);
	return known ? json_integer_value(known)
	       : json_object_set_new(numbers, key, json_integer((json_int_t)next)) == 0
		       ? (json_int_t)next
		       : -1;
}

static struct module *find_module(struct merged_functions *merged, const char *name,
				  const char *build_id)
{
	struct modules *modules = merged->modules;
	AUTO(free) char *key = NULL;
	json_int_t id = asprintf(&key, "%c%s", build_id ? '#' : '/', build_id ? build_id : name) < 0
				? -1
				: number_at(merged->module_ids, key, modules->all.count);
	if (id < (json_int_t)modules->all.count)
		return id < 0 ? NULL : modules->all.items[id];

	// Builds of one name are told apart by the start of the later one's ID.
	bool has_namesake = false;
	vector_each(other, &modules->all)
		has_namesake |= strcmp((*other)->name, name) == 0;
	AUTO(free) char *path = NULL;
	struct module *module = asprintf(&path, "%s%s%.8s", name, has_namesake ? "@" : "",
					 has_namesake && build_id ? build_id : "") < 0
					? NULL
					: modules_add(modules, path, NULL);
	struct identity *identity = module ? &module->identity : NULL;
	for (const char *at = build_id;
	     identity && at && at[0] && at[1] && identity->build_id_size < MAX_BUILD_ID_BYTES;
	     at += 2)
		identity->build_id[identity->build_id_size++] =
			(uint8_t)strtoul((char[]){ at[0], at[1], '\0' }, NULL, 16);
	return module;
}

static bool is_hex(const char *text)
{
	return *text && !text[strspn(text, "0123456789abcdef")];
}

/** Without a build ID an address means nothing in another run, so the name must do. */
uint32_t merged_function(struct merged_functions *merged, const json_t *symbol, bool *is_damaged)
{
	struct modules *modules = merged->modules;
	const char *name = text_of(symbol, "name"), *address = text_of(symbol, "address");
	const char *module_name = text_of(symbol, "module"),
		   *build_id = text_of(symbol, "build_id");
	for (uint32_t id = FUNCTION_NONE + 1; name && !address && id < FIRST_REAL_FUNCTION; id++)
		if (strcmp(name, function_name(modules, id)) == 0)
			return id;
	if (!name || !module_name || !address || strncmp(address, "0x", 2) != 0 ||
	    !is_hex(address + 2) || (build_id && !is_hex(build_id))) {
		*is_damaged = true;
		return FUNCTION_NONE;
	}
	struct module *module = find_module(merged, module_name, build_id);
	AUTO(free) char *key = NULL;
	json_int_t id =
		!module || asprintf(&key, "%u %s", module->id, build_id ? address : name) < 0
			? -1
			: number_at(merged->function_ids, key, modules->functions.count);
	if (id < (json_int_t)modules->functions.count)
		return id < 0 ? FUNCTION_NONE : (uint32_t)id;
	char *copy = strdup(name);
	if (copy &&
	    vector_push(&modules->functions,
			(struct function){ module, strtoull(address, NULL, 16), copy, copy }))
		return (uint32_t)id;
	free(copy);
	return FUNCTION_NONE;
}

void merged_functions_fini(struct merged_functions *merged)
{
	json_decref(merged->module_ids);
	json_decref(merged->function_ids);
}
