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

static bool try_supplied(const struct modules *modules, struct module *module)
{
	for (const char *const *path = modules->supplied; path && *path; path++)
		if ((module->identity.build_id_size ||
		     !strcmp(path_basename(*path), module->name)) &&
		    module_try_file(module, "%s", *path))
			return true;
	return false;
}

/** These places are worth a look only where a build ID can confirm the find. */
static bool try_by_build_id(const struct modules *modules, struct module *module)
{
	char cached[PATH_MAX];
	if (build_id_cache_path(&module->identity, NULL, cached, sizeof(cached)) &&
	    (module_try_file(module, "%s/elf", cached) ||
	     module_try_file(module, "%s/vdso", cached) || module_try_file(module, "%s", cached)))
		return true;
	return module->identity.build_id_size && modules->trace_folder &&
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

void module_find_file(const struct modules *modules, struct module *module)
{
	const char *symfs = modules->symfs, *path = module->path;
	if (modules->pack) {
		module_try_packed(modules->pack, module, PACK_CODE);
		return;
	}
	module->is_supplied = try_supplied(modules, module);
	module->problem.code = 0;
	if (module->is_supplied ||
	    (*symfs && (module_try_file(module, "%s%s", symfs, path) ||
			module_try_file(module, "%s/%s", symfs, module->name))) ||
	    (*path != '[' && module_try_file(module, "%s", path)))
		return;

	// What went wrong in the expected place is what the user needs to hear.
	struct ptsight_error problem = module->problem;
	if (*path == '[')
		error_set(&problem, -ENOENT, "the trace does not hold the code of %s", path);
	if (!try_by_build_id(modules, module) && !try_own_vdso(modules, module))
		module->problem = problem;
}
