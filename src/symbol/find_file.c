// The places where a recorded file may be now.
#include <limits.h>
#include <stdarg.h>

#include "base/io.h"
#include "symbol/packed.h"

static int fail_rebuilt(struct module *module, const char *path, const struct image *image)
{
	char recorded[2 * MAX_BUILD_ID_BYTES + 1], found[2 * MAX_BUILD_ID_BYTES + 1];
	struct identity identity = image_identity(image);
	build_id_format(module->identity.build_id, module->identity.build_id_size, recorded);
	build_id_format(identity.build_id, identity.build_id_size, found);
	if (!*recorded)
		return fail(&module->problem, ESTALE,
			    "%s has been rebuilt since the recording (it has no build ID, and its "
			    "code differs)",
			    path);
	return fail(&module->problem, ESTALE,
		    "%s has been rebuilt since the recording (build ID %s, recorded %s)", path,
		    *found ? found : "none", recorded);
}

static bool try_image(struct module *module, const char *path, struct image *image)
{
	if (!image_matches(image, &module->identity)) {
		fail_rebuilt(module, path, image);
		image_close(image);
		return false;
	}
	module->problem.code = 0;
	module->image = image;
	module->found_path = strdup(path);
	return true;
}

bool module_try_file(struct module *module, const char *format, ...)
{
	char path[PATH_MAX];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(path, sizeof(path), format, arguments);
	va_end(arguments);

	struct image *image;
	struct ptsight_error problem;
	if (image_open(path, &image, &problem) == 0)
		return try_image(module, path, image);
	if (module->problem.code != -ESTALE)
		module->problem = problem;
	return false;
}

bool build_id_cache_path(const struct identity *identity, const char *kind, char *path, size_t size)
{
	const char *folder = getenv("PERF_BUILDID_DIR"), *home = getenv("HOME");
	char id[2 * MAX_BUILD_ID_BYTES + 1];
	if (identity->build_id_size < 2 || (!folder && !home))
		return false;
	build_id_format(identity->build_id, identity->build_id_size, id);
	int used = snprintf(path, size, folder ? "%s" : "%s/.debug", folder ? folder : home);
	if ((size_t)used >= size)
		return false;
	if (kind)
		snprintf(path + used, size - (size_t)used, "/%s/%s", kind, id);
	else
		snprintf(path + used, size - (size_t)used, "/.build-id/%.2s/%s", id, id + 2);
	return true;
}

static bool is_named_by_user(const struct modules *modules, const struct module *module)
{
	for (const char *const *path = modules->supplied; path && *path; path++)
		if (strcmp(*path, module->path) == 0)
			return true;
	return false;
}

static bool try_supplied(const struct modules *modules, struct module *module)
{
	if (is_named_by_user(modules, module) && module_try_file(module, "%s", module->path))
		return true;
	for (const char *const *path = modules->supplied; path && *path; path++)
		if ((module->identity.build_id_size ||
		     !strcmp(path_basename(*path), module->name)) &&
		    module_try_file(module, "%s", *path))
			return true;
	return false;
}

static bool try_under_symfs(const struct modules *modules, struct module *module)
{
	return *modules->symfs && module_try_file(module, "%s%s", modules->symfs, module->path);
}

static bool try_in_symfs(const struct modules *modules, struct module *module)
{
	return *modules->symfs && module_try_file(module, "%s/%s", modules->symfs, module->name);
}

static bool try_own_path(const struct modules *modules, struct module *module)
{
	(void)modules;
	if (*module->path != '[')
		return module_try_file(module, "%s", module->path);
	error_set(&module->problem, -ENOENT, "the trace does not hold the code of %s",
		  module->path);
	return false;
}

static bool try_cache(const struct modules *modules, struct module *module)
{
	(void)modules;
	char cached[PATH_MAX];
	return build_id_cache_path(&module->identity, NULL, cached, sizeof(cached)) &&
	       (module_try_file(module, "%s/elf", cached) ||
		module_try_file(module, "%s/vdso", cached) ||
		module_try_file(module, "%s", cached));
}

static bool try_trace_folder(const struct modules *modules, struct module *module)
{
	return modules->trace_folder &&
	       module_try_file(module, "%s/%s", modules->trace_folder, module->name);
}

static bool try_own_vdso(const struct modules *modules, struct module *module)
{
	struct ptsight_error ignored;
	struct image *image;
	size_t size;
	const uint8_t *bytes = own_vdso(&size);
	return bytes && strcmp(module->path, VDSO_PATH) == 0 &&
	       (module->identity.build_id_size || modules->is_same_kernel) &&
	       image_from_bytes(bytes, size, &image, &ignored) == 0 &&
	       try_image(module, VDSO_PATH, image);
}

static bool (*const finders[FILE_PLACES])(const struct modules *modules, struct module *module) = {
	[PLACE_SUPPLIED] = try_supplied, [PLACE_UNDER_SYMFS] = try_under_symfs,
	[PLACE_IN_SYMFS] = try_in_symfs, [PLACE_OWN_PATH] = try_own_path,
	[PLACE_CACHE] = try_cache,	 [PLACE_TRACE_FOLDER] = try_trace_folder,
	[PLACE_OWN_VDSO] = try_own_vdso,
};

static void drop_file(struct module *module, const char *evidence)
{
	error_set(&module->problem, -ESTALE,
		  "%s is not the file that was recorded (there is no build ID, and %s)",
		  module_file_path(module), evidence);
	image_close(TAKE(module->image));
	free(TAKE(module->found_path));
}

/** Drops the file that has just been found if it is a known misfit, and tells whether it stays. */
static bool keeps_file(const struct modules *modules, struct module *module)
{
	for (size_t i = 0; module_is_unverified(module) && i < modules->misfit_count; i++)
		if (strcmp(modules->misfits[i], module_file_path(module)) == 0)
			drop_file(module, "the packets do not fit its code");
	return module->image != NULL;
}

/** Goes on from the module's place. The user hears what went wrong up to the recorded path. */
static void search(const struct modules *modules, struct module *module)
{
	for (; module->place < FILE_PLACES; module->place++) {
		struct ptsight_error problem = module->problem;
		bool is_found = finders[module->place](modules, module);
		if (is_found && keeps_file(modules, module))
			return;
		if (!is_found &&
		    (module->place == PLACE_SUPPLIED || module->place > PLACE_OWN_PATH))
			module->problem = problem;
	}
}

void module_find_file(const struct modules *modules, struct module *module)
{
	if (!modules->pack)
		search(modules, module);
	else if (module_try_packed(modules->pack, module, PACK_CODE))
		keeps_file(modules, module);
}

static bool has_layout(const struct image *image, uint64_t file_offset, uint64_t mapped_bytes)
{
	vector_each(segment, &image->segments) {
		uint64_t start = ALIGN_DOWN(segment->file_offset, PAGE_BYTES);
		uint64_t size = ALIGN_UP(segment->file_offset + segment->size, PAGE_BYTES) - start;
		// A loader first maps the whole of a file whose first segment is its code.
		if (segment->executable && start == file_offset &&
		    (size == mapped_bytes || (!start && size < mapped_bytes)))
			return true;
	}
	return false;
}

void module_check_layout(const struct modules *modules, struct module *module, uint64_t file_offset,
			 uint64_t size)
{
	while (module_is_guess(module) && !has_layout(module->image, file_offset, size)) {
		drop_file(module, "its size differs");
		module->place++;
		search(modules, module);
	}
}
