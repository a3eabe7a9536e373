// The kernel's code: from a copy of /proc/kcore, which has it as it ran, or else from a vmlinux.
#include <glob.h>
#include <limits.h>

#include "base/text.h"
#include "symbol/packed.h"
#include "trace/parts.h"

#define KERNEL_NAME "[kernel]"

static uint64_t symbol_address(const struct module *module, const char *name)
{
	vector_each(symbol, &module->symbols.all)
		if (symbol->name && strcmp(symbol->name, name) == 0)
			return symbol->start;
	return 0;
}

/** Maps the code segments of @module, @shift away from where its file has them. */
static bool map_segments(struct trace *trace, struct module *module, uint64_t shift)
{
	vector_each(segment, &module->image->segments) {
		uint64_t start = segment->vaddr + shift;
		struct mapping mapping = { start, start + segment->size, .module = module,
					   .bias = start - segment->file_offset };
		if (segment->executable && mapping.end > start &&
		    !code_map(trace, KERNEL_PID, mapping))
			return false;
	}
	return true;
}

/** Adds a module with the names in @folder/kallsyms; NULL without memory. */
static struct module *add_named(struct trace *trace, const char *folder)
{
	struct module *module = modules_add(&trace->modules, KERNEL_NAME, NULL);
	if (!module || asprintf(&module->symbol_path, "%s/kallsyms", folder) < 0)
		return NULL;
	module->is_kallsyms = true;
	return module_load_symbols(&trace->modules, module) ? module : NULL;
}

static int map_kcore(struct trace *trace, struct module *module, const char *folder,
		     struct ptsight_error *error)
{
	const struct pack *pack = trace->modules.pack;
	if (!(pack ? module_try_packed(pack, module, PACK_KCORE)
		   : module_try_file(module, "%s/kcore", folder))) {
		*error = module->problem;
		return add_remedy(error, "--kcore needs a folder with kcore and kallsyms, as perf "
					 "record --kcore makes");
	}
	trace->has_kcore = true;
	return map_segments(trace, module, 0) ? 0 : fail_no_memory(error);
}

int kernel_map_named(struct trace *trace, struct ptsight_error *error)
{
	const struct kernel_files *files = &trace->plan.kernel_files;
	if (files->vmlinux || !files->folder)
		return 0;
	struct module *module = add_named(trace, files->folder);
	return module ? map_kcore(trace, module, files->folder, error) : fail_no_memory(error);
}

/** perf's cache may hold a kcore for each boot, and the address of a symbol tells which it is. */
static int try_cached_kcore(struct trace *trace, const struct record *record, const char *anchor,
			    struct ptsight_error *error)
{
	char pattern[PATH_MAX];
	glob_t found;
	if (trace->modules.pack ||
	    !build_id_cache_path(&record->map.identity, "\\[kernel.kcore]", pattern,
				 sizeof(pattern) - 2) ||
	    glob(strcat(pattern, "/*"), GLOB_ONLYDIR, NULL, &found) != 0)
		return 0;
	int status = 0;
	for (size_t i = found.gl_pathc; i-- && status == 0 && !trace->has_kcore;) {
		struct module *module = add_named(trace, found.gl_pathv[i]);
		if (!module)
			status = fail_no_memory(error);
		else if (symbol_address(module, anchor) == record->map.file_offset)
			status = map_kcore(trace, module, found.gl_pathv[i], error);
	}
	globfree(&found);
	return status;
}

static bool find_vmlinux(const struct trace *trace, struct module *module)
{
	static const char *const places[][2] = {
		{ "/usr/lib/debug/boot/vmlinux-", "" },
		{ "/boot/vmlinux-", "" },
		{ "/usr/lib/debug/lib/modules/", "/vmlinux" },
		{ "/lib/modules/", "/build/vmlinux" },
	};
	const struct kernel_files *files = &trace->plan.kernel_files;
	char cached[PATH_MAX];
	if (trace->modules.pack)
		return module_try_packed(trace->modules.pack, module, PACK_CODE);
	if (files->vmlinux)
		return module_try_file(module, "%s", files->vmlinux);
	if (build_id_cache_path(&module->identity, NULL, cached, sizeof(cached)) &&
	    module_try_file(module, "%s/elf", cached))
		return true;
	for (size_t i = 0;
	     files->release && module->identity.build_id_size && i < ARRAY_SIZE(places); i++)
		if (module_try_file(module, "%s%s%s%s", trace->modules.symfs, places[i][0],
				    files->release, places[i][1]))
			return true;
	return false;
}

/** Returns how far the kernel ran from where @module has it, by the record's symbol. */
static uint64_t relocation(const struct module *module, const struct record *record,
			   const char *anchor)
{
	uint64_t linked = symbol_address(module, anchor);
	return linked && record->map.file_offset ? record->map.file_offset - linked : 0;
}

static int find_kernel(struct trace *trace, const struct record *record,
		       struct sideband_event *event, struct ptsight_error *error)
{
	const char *anchor = record->text + strlen(KERNEL_PATH);
	if (!trace->plan.kernel_files.vmlinux)
		TRY(try_cached_kcore(trace, record, anchor, error));
	if (trace->has_kcore)
		return 0;

	struct module *module = modules_add(&trace->modules, KERNEL_NAME, NULL);
	TRY_MEMORY(module, error);
	module->identity = record->map.identity;
	if (find_vmlinux(trace, module))
		return module_load_symbols(&trace->modules, module) &&
				       map_segments(trace, module,
						    relocation(module, record, anchor))
			       ? 0
			       : fail_no_memory(error);
	if (trace->plan.kernel_files.vmlinux) {
		*error = module->problem;
		return add_remedy(error,
				  "--vmlinux needs the uncompressed kernel that was recorded");
	}

	char cached[PATH_MAX] = "";
	const struct pack *pack = trace->modules.pack;
	bool may_have_names =
		pack ? pack_find(pack, MODULE_KEY(module, PACK_KALLSYMS)) != NULL
		     : build_id_cache_path(&module->identity, NULL, cached, sizeof(cached));
	if (may_have_names && !(module = add_named(trace, cached)))
		return fail_no_memory(error);
	error_set(&module->problem, -ENODATA,
		  "the kernel's code is missing; supply it with --kcore DIR or --vmlinux FILE");
	event->map.module = module;
	event->map.bias = relocation(module, record, anchor);
	return 1;
}

int kernel_find_module(struct trace *trace, const struct record *record,
		       struct sideband_event *event, struct ptsight_error *error)
{
	const char *fresh = TAKE(trace->plan.kernel_files.fresh_folder);
	if (fresh && *fresh && !trace->has_kcore && !trace->plan.kernel_files.vmlinux) {
		struct ptsight_error ignored; // the recorder has said why there is no copy
		struct module *module = add_named(trace, fresh);
		if (!module || map_kcore(trace, module, fresh, &ignored) == -ENOMEM)
			return fail_no_memory(error);
	}
	if (trace->has_kcore)
		return 0;
	if (starts_with(record->text, KERNEL_PATH))
		return find_kernel(trace, record, event, error);

	// A module's file has its code before relocation, with every call to the wrong place.
	event->map.module = modules_add(&trace->modules, record->text, NULL);
	TRY_MEMORY(event->map.module, error);
	event->map.bias = record->map.start;
	error_set(&event->map.module->problem, -ENODATA,
		  "the code of the kernel module %s is missing; supply it with --kcore DIR",
		  event->map.module->name);
	return 1;
}
