// The registry of modules and functions.
#include "symbol/module.h"

#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "symbol/debug_file.h"
#include "symbol/demangle.h"
#include "symbol/jit.h"
#include "symbol/lines.h"
#include "symbol/packed.h"
#include "symbol/scripts.h"
#include "symbol/short_name.h"
#include "symbol/split_dwarf.h"

#define MAX_LIST_BYTES (1ul << 30)

bool modules_init(struct modules *modules, const char *symfs)
{
	static const char *const names[FIRST_REAL_FUNCTION] = { "[none]", "[unknown]", "[signal]",
								"[...]",  "[kernel]",  "[idle]" };
	*modules = (struct modules){ .symfs = symfs ? symfs : "" };
	for (size_t i = 0; i < FIRST_REAL_FUNCTION; i++)
		if (!vector_push(&modules->functions, (struct function){ .symbol = names[i] }))
			return false;
	return true;
}

static void module_free(struct module *module)
{
	lines_close(module->lines);
	map_fini(&module->function_ids);
	map_fini(&module->jit_symbols);
	symbols_fini(&module->symbols);
	auto_image(&module->supplement);
	auto_image(&module->debug);
	auto_image(&module->unpacked);
	auto_image(&module->package);
	auto_image(&module->image);
	free(module->symbol_path);
	free(module->found_path);
	free(module->path);
	free(module);
}
DEFINE_AUTO(module, module_free)

void modules_fini(struct modules *modules)
{
	vector_each(function, &modules->functions) {
		free(function->name);
		free(function->short_name);
	}
	vector_each(module, &modules->all)
		module_free(*module);
	vector_fini(&modules->functions);
	vector_fini(&modules->all);
	if (modules->pack)
		pack_release(TAKE(modules->pack));
	map_fini(&modules->by_path);
	jit_fini(modules);
}

static uint64_t hash_path(const char *path)
{
	return hash_text(0, path, strlen(path));
}

struct module *modules_add(struct modules *modules, const char *path, struct image *image)
{
	AUTO(module) struct module *module = calloc(1, sizeof(*module));
	if (!module) {
		auto_image(&image);
		return NULL;
	}
	module->id = (uint32_t)modules->all.count;
	module->image = image;
	module->path = strdup(path);
	struct map_entry *latest = map_ensure(&modules->by_path, hash_path(path));
	if (!module->path || !latest || !vector_push(&modules->all, module))
		return NULL;
	module->homonym = latest->pointer;
	latest->pointer = module;
	module->name = path_basename(module->path);
	return TAKE(module);
}

struct module *modules_get_file(struct modules *modules, const char *path,
				const struct identity *identity)
{
	for (struct module *known = map_get(&modules->by_path, hash_path(path)); known;
	     known = known->homonym)
		if (strcmp(known->path, path) == 0 && identities_equal(&known->identity, identity))
			return known;

	struct module *module = modules_add(modules, path, NULL);
	if (!module)
		return NULL;
	module->identity = *identity;
	module_find_file(modules, module);
	return module;
}

int module_read_list(const struct modules *modules, const struct module *module,
		     struct text_file *file, struct ptsight_error *error)
{
	*file = (struct text_file){ 0 };
	return modules_read_text(modules, MODULE_KEY(module, PACK_KALLSYMS), module->symbol_path,
				 MAX_LIST_BYTES, file, error);
}

/** A list that cannot be read has no names. */
static bool load_list(const struct modules *modules, struct module *module)
{
	struct ptsight_error error;
	AUTO(text_file) struct text_file file;
	return module_read_list(modules, module, &file, &error) != -ENOMEM &&
	       symbols_add_kallsyms(&module->symbols, &file) && symbols_finish(&module->symbols);
}

static struct image *find_debug_file(const struct modules *modules, const struct module *module)
{
	struct image *debug;
	if (modules->pack)
		return packed_image(modules->pack, MODULE_KEY(module, PACK_DEBUG));
	if (module->symbol_path &&
	    image_open(module->symbol_path, &debug, &(struct ptsight_error){ 0 }) == 0)
		return debug;
	return debug_file_open(module->image, module_file_path(module), modules->symfs);
}

bool module_load_symbols(const struct modules *modules, struct module *module)
{
	if (module->has_symbols || (!module->image && !module->is_kallsyms))
		return true;
	module->has_symbols = true;
	if (module->is_kallsyms)
		return load_list(modules, module);
	module->debug = module->debug ?: find_debug_file(modules, module);
	module->unpacked = module->debug ? NULL : debug_file_unpack(module->image);
	return symbols_add_elf(&module->symbols, module->image,
			       module->debug ?: module->unpacked) &&
	       symbols_finish(&module->symbols);
}

bool module_load_debug_files(const struct modules *modules, struct module *module)
{
	if (!module_load_symbols(modules, module))
		return false;
	const struct image *dwarf = module_dwarf(module);
	struct supplement_link link;
	char id[KEY_ID_BYTES];
	if (!module->supplement && dwarf && supplement_link_read(dwarf, &link))
		module->supplement =
			modules->pack
				? packed_image(modules->pack, supplement_key(&link.identity, id))
				: supplement_open(&link, module_file_path(module), modules->symfs);
	return true;
}

/** A pack has judged its sources as it was made. */
static uint64_t built_ns(const struct modules *modules, const struct module *module)
{
	struct stat status;
	return !modules->pack && stat(module_file_path(module), &status) == 0
		       ? ns_of(status.st_mtim)
		       : 0;
}

struct lines *module_lines(const struct modules *modules, struct module *module)
{
	if (!module->lines && module_load_debug_files(modules, module))
		module->lines = lines_open(
			module_dwarf(module), module->supplement, built_ns(modules, module),
			(struct split_finder){ split_dwarf_find, modules, module });
	return module->lines;
}

const uint8_t *module_decode(const struct module *module, uint64_t vaddr, struct x86_insn *insn)
{
	const struct image *image = module ? module->image : NULL;
	if (!image || (image->elf && image->machine != EM_X86_64 && image->machine != EM_386))
		return NULL;
	size_t size;
	const uint8_t *bytes = image_bytes_at(image, vaddr, &size);
	enum x86_mode mode = image->machine == EM_386 ? X86_MODE_32 : X86_MODE_64;
	return bytes && x86_decode_in(mode, bytes, size, insn) == X86_DECODED ? bytes : NULL;
}

const char *module_build_id(const struct module *module, char text[2 * MAX_BUILD_ID_BYTES + 1])
{
	const struct image *image = module->image;
	size_t size = image ? MIN(image->build_id_size, MAX_BUILD_ID_BYTES)
			    : module->identity.build_id_size;
	if (size)
		build_id_format(image ? image->build_id : module->identity.build_id, size, text);
	return size ? text : NULL;
}

/** A retpoline calls ahead to code that replaces or drops the return address, and returns. */
static bool is_retpoline(const struct image *image, uint64_t vaddr)
{
	const size_t longest = 48;
	size_t size;
	const uint8_t *bytes = image ? image_bytes_at(image, vaddr, &size) : NULL;
	if (!bytes)
		return false;
	size = MIN(size, longest);

	struct x86_insn call, edit, ret;
	if (x86_decode(bytes, size, &call) != X86_DECODED || call.class != X86_CALL)
		return false;
	uint64_t at = x86_target(&call, 0);
	return at < size && x86_decode(bytes + at, size - at, &edit) == X86_DECODED &&
	       (edit.opcode == 0x89 || edit.opcode == 0x8d) && x86_has_sib(&edit) &&
	       edit.sib == 0x24 && // mov or lea, on the stack pointer alone
	       x86_decode(bytes + at + edit.length, size - at - edit.length, &ret) == X86_DECODED &&
	       ret.class == X86_RETURN;
}

static bool add_function(struct modules *modules, struct module *module, uint64_t entry,
			 const struct symbol *symbol)
{
	struct function function = { .module = module, .vaddr = entry };
	if (symbol) {
		function.symbol = symbol->name;
		function.switches_threads = (int64_t)entry < 0 && symbol->name &&
					    strcmp(symbol->name, "__switch_to") == 0;
		function.is_resolver = symbol->is_resolver;
		function.is_script =
			module->jit_pid && symbol->name && is_script_name(symbol->name);
		function.is_stub =
			symbol->source == SOURCE_PLT || is_retpoline(module->image, entry);
	}
	return map_count(&module->function_ids, entry, modules->functions.count) &&
	       vector_push(&modules->functions, function);
}

/** Unnamed code is one function from the last known one, or from @floor, to the next. */
static bool find_function(struct modules *modules, struct module *module, uint64_t vaddr,
			  uint64_t floor, struct extent *extent)
{
	struct range range = symbols_find(&module->symbols, vaddr);
	if (module->jit_pid) {
		range.symbol = module_jit_symbol(module, vaddr);
	} else if (!range.symbol) {
		if (!module_load_symbols(modules, module))
			return false;
		range = symbols_find(&module->symbols, vaddr);
	}
	if (!range.symbol)
		range.start = MAX(range.start, floor);

	uint64_t entry = range.symbol ? range.symbol->start : range.start;
	if (!map_find(&module->function_ids, entry) &&
	    !add_function(modules, module, entry, range.symbol))
		return false;
	uint32_t id = (uint32_t)map_find(&module->function_ids, entry)->number;
	*extent = (struct extent){ id, range.start, range.end };
	return true;
}

bool module_locate(struct modules *modules, struct module *module, uint64_t offset,
		   uint64_t mapped_before, uint64_t *vaddr, struct extent *extent)
{
	const struct segment *segment =
		module->image ? image_segment_at_offset(module->image, offset) : NULL;
	*vaddr = module->image ? image_vaddr(module->image, offset) : offset;
	return find_function(modules, module, *vaddr,
			     segment ? segment->vaddr : *vaddr - mapped_before, extent);
}

uint32_t module_function_at(struct modules *modules, struct module *module, uint64_t vaddr)
{
	struct extent extent;
	if (!map_find(&module->function_ids, vaddr))
		find_function(modules, module, vaddr, vaddr, &extent);
	const struct map_entry *entry = map_find(&module->function_ids, vaddr);
	return entry && entry->number < modules->functions.count ? (uint32_t)entry->number
								 : FUNCTION_NONE;
}

static char *make_name(const struct function *function)
{
	char *name = NULL;
	if (!function->symbol)
		return asprintf(&name, "%s+0x%lx", function->module->name, function->vaddr) < 0
			       ? NULL
			       : name;
	AUTO(free) char *plain = demangle(function->symbol);
	if (!plain || !function->is_resolver)
		return TAKE(plain);
	return asprintf(&name, "%s@resolver", plain) < 0 ? NULL : name;
}

const char *function_name(const struct modules *modules, uint32_t id)
{
	struct function *function = &modules->functions.items[id];
	if (!function->name)
		function->name = function->is_script && modules->hides_tiers
					 ? script_name_without_tier(function->symbol)
					 : make_name(function);
	return function->name ? function->name : function->symbol ? function->symbol : "?";
}

bool modules_shorten_names(struct modules *modules, const uint32_t *ids, size_t count)
{
	AUTO(free) const char **names = calloc(count + 1, sizeof(*names));
	AUTO(free) char **shorts = calloc(count + 1, sizeof(*shorts));
	if (!names || !shorts)
		return false;
	for (size_t i = 0; i < count; i++)
		names[i] = name_to_shorten(function_name(modules, ids[i]),
					   function_module_name(modules, ids[i]));
	bool whole = names_shorten(names, count, shorts);
	for (size_t i = 0; i < count; i++) {
		free(modules->functions.items[ids[i]].short_name);
		modules->functions.items[ids[i]].short_name = shorts[i];
	}
	return whole;
}

uint32_t modules_add_task(struct modules *modules, const char *name)
{
	char *copy = strdup(name);
	if (copy &&
	    vector_push(&modules->functions, (struct function){ .name = copy, .is_task = true }))
		return (uint32_t)modules->functions.count - 1;
	free(copy);
	return FUNCTION_NONE;
}

int compare_functions(const struct modules *modules, uint32_t one, uint32_t other)
{
	const struct function *a = &modules->functions.items[one],
			      *b = &modules->functions.items[other];
	if (a->is_task || b->is_task)
		return COMPARE(a->is_task, b->is_task) ?: strverscmp(a->name, b->name);
	if (!a->module || !b->module)
		return COMPARE(one, other);
	int order = a->module != b->module ? strcmp(a->module->path, b->module->path)
					   : COMPARE(a->vaddr, b->vaddr);
	return order ?: COMPARE(a->module->id, b->module->id);
}

const char *function_module_name(const struct modules *modules, uint32_t id)
{
	const struct module *module = modules->functions.items[id].module;
	return module ? module->name
	       : id == FUNCTION_SIGNAL || id == FUNCTION_KERNEL || id == FUNCTION_IDLE
		       ? "[kernel]"
		       : "[unknown]";
}
