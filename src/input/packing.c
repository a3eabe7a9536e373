// Each file goes in under the key by which a reader of the pack will ask for it.
#include "input/packing.h"

#include "symbol/debug_file.h"
#include "symbol/jit.h"
#include "symbol/lines.h"
#include "symbol/packed.h"
#include "symbol/source_file.h"
#include "symbol/split_dwarf.h"

static int add_part(struct source *source, const char *path, struct pack_writer *writer,
		    struct ptsight_error *error)
{
	struct input input;
	int status = source_open_file(source, path, &input, error);
	if (status == 0 && !input.is_seekable)
		status = fail(error, ESPIPE, "%s cannot be read twice; save it in a file", path);
	if (status == 0)
		status = pack_writer_add_input(writer, (struct pack_key){ PACK_INPUT, path },
					       &input, error);
	input_close(&input);
	return status;
}

static int add_inputs(struct source *source, struct pack_writer *writer,
		      struct ptsight_error *error)
{
	if (source->kind == FROM_PERF || source->kind == FROM_RAW)
		TRY(pack_writer_add_input(writer, (struct pack_key){ PACK_INPUT, source->path },
					  &source->input, error));
	// Opening a file notes it once more.
	for (size_t i = 0, count = source->files.count; i < count; i++)
		TRY(add_part(source, source->files.items[i], writer, error));
	return 0;
}

static int add_image(struct pack_writer *writer, struct pack_key key, const struct image *image,
		     struct ptsight_error *error)
{
	return image ? pack_writer_add(writer, key, image->bytes, image->size, error) : 0;
}

/** This reads the lines, which changes the module's images. */
static int add_split_units(const struct modules *modules, struct module *module, struct map *added,
			   struct pack_writer *writer, struct ptsight_error *error)
{
	if (!module->needed || !module->image ||
	    !image_section(module_dwarf(module), ".debug_addr"))
		return 0;
	struct lines *lines = module_lines(modules, module);
	AUTO(vector) struct split_links links = { 0 };
	TRY_MEMORY(lines && lines_list_splits(lines, &links), error);
	vector_each(link, &links.all) {
		char id[KEY_ID_BYTES];
		AUTO(image)
		struct image *image =
			map_find(added, link->id) ? NULL : split_dwarf_find(modules, module, link);
		TRY_MEMORY(!image || map_add(added, link->id), error);
		TRY(add_image(writer, split_key(link->id, id), image, error));
	}
	return 0;
}

static int add_code(const struct modules *modules, struct module *module,
		    struct pack_writer *writer, struct ptsight_error *error)
{
	TRY_MEMORY(module_load_debug_files(modules, module), error);
	if (!module->is_kept)
		TRY(add_image(writer, MODULE_KEY(module, PACK_CODE), module->image, error));
	TRY(add_image(writer, MODULE_KEY(module, PACK_DEBUG), module->debug, error));
	struct supplement_link link;
	char id[KEY_ID_BYTES];
	return supplement_link_read(module_dwarf(module), &link)
		       ? add_image(writer, supplement_key(&link.identity, id), module->supplement,
				   error)
		       : 0;
}

/** Adds a list of names. That the kernel had one, even an empty one, makes a difference. */
static int add_list(const struct modules *modules, struct module *module, enum pack_role role,
		    struct pack_writer *writer, struct ptsight_error *error)
{
	AUTO(text_file) struct text_file file;
	TRY(role == PACK_PERF_MAP ? jit_read_map(modules, module, true, &file, error)
				  : module_read_list(modules, module, &file, error));
	return pack_writer_add(writer, MODULE_KEY(module, role), file.text, file.size, error);
}

static int add_modules(const struct modules *modules, struct pack_writer *writer,
		       struct ptsight_error *error)
{
	struct module *kernel = NULL; // earlier ones were tried, and did not fit
	vector_each(each, &modules->all) {
		struct module *module = *each;
		if (module->is_kallsyms)
			kernel = module;
		else if (module->jit_pid && module->has_symbols)
			TRY(add_list(modules, module, PACK_PERF_MAP, writer, error));
		else if (module->image)
			TRY(add_code(modules, module, writer, error));
	}
	AUTO(map) struct map added = { 0 };
	vector_each(module, &modules->all)
		TRY(add_split_units(modules, *module, &added, writer, error));
	if (!kernel)
		return 0;
	TRY(add_list(modules, kernel, PACK_KALLSYMS, writer, error));
	return add_image(writer, MODULE_KEY(kernel, PACK_KCORE), kernel->image, error);
}

/** A file that cannot be read, or has changed, is left out. Many units name the same headers, which
 * are @tried once.
 */
static int add_source(const struct modules *modules, const struct source_place *place,
		      struct map *tried, struct pack_writer *writer, struct ptsight_error *error)
{
	AUTO(free) char *path = source_whole_path(place);
	struct map_entry *entry = path ? map_ensure(tried, hash_text(0, path, strlen(path))) : NULL;
	TRY_MEMORY(entry, error);
	struct ptsight_error ignored;
	AUTO(text_file) struct text_file file = { 0 };
	int is_newer =
		entry->number++ ? -EEXIST : source_file_read(modules, place, &file, &ignored);
	if (is_newer < 0)
		return 0;
	return pack_writer_add(
		writer, (struct pack_key){ PACK_SOURCE, path, is_newer ? NEWER_SOURCE_ID : NULL },
		file.text, file.size, error);
}

static int add_sources(const struct modules *modules, struct pack_writer *writer,
		       struct ptsight_error *error)
{
	AUTO(vector) struct source_paths paths = { 0 };
	AUTO(map) struct map tried = { 0 };
	vector_each(module, &modules->all) {
		if (!(*module)->needed)
			continue;
		struct lines *lines = module_lines(modules, *module);
		TRY_MEMORY(lines && lines_list_files(lines, &paths), error);
	}
	vector_each(place, &paths.all)
		TRY(add_source(modules, place, &tried, writer, error));
	return 0;
}

static int finish(const struct source *source, struct pack_writer *writer,
		  struct ptsight_error *error)
{
	struct pack_recipe recipe = { source->path,
				      source->kind == FROM_SIMPLE_PT ? source->sideband : NULL,
				      source->setup.filter,
				      cpu_model_number(source->setup.pt.cpu) };
	bool is_whole = true;
	for (size_t i = 0; i < source->named_maps; i++) {
		const struct record *record = &source->listed.items[i];
		is_whole &=
			vector_push(&recipe.maps,
				    (struct pack_map){ record->text, record->map.start,
						       record->map.size, record->map.file_offset });
	}
	int status = is_whole ? pack_writer_finish(writer, &recipe, error) : fail_no_memory(error);
	vector_fini(&recipe.maps);
	return status;
}

int source_pack(struct source *source, bool with_sources, struct pack_writer *writer,
		struct ptsight_error *error)
{
	const struct modules *modules = source->modules;
	TRY(add_inputs(source, writer, error));
	TRY(add_modules(modules, writer, error));
	if (with_sources)
		TRY(add_sources(modules, writer, error));
	return finish(source, writer, error);
}
