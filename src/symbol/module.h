// Modules, the files and other sources of the traced code, and the functions in them.
#pragma once

#include "base/map.h"
#include "symbol/symbols.h"
#include "x86/insn.h"

#define JIT_PATH "[jit]"

/** Functions that every trace has. */
enum {
	FUNCTION_NONE,	  // the caller of an outermost function
	FUNCTION_UNKNOWN, // an address without code
	FUNCTION_SIGNAL,  // stands between interrupted code and its signal handler
	FUNCTION_OMITTED, // stands for frames that are left out
	FUNCTION_KERNEL,  // stands between any code and the kernel entry that it causes or suffers
	FUNCTION_IDLE,	  // has the cycles of a simulated core from before its thread started
	FIRST_REAL_FUNCTION,
};

struct function {
	struct module *module; // NULL before FIRST_REAL_FUNCTION, and for a task
	uint64_t vaddr;	       // of its entry, as the module numbers its addresses
	const char *symbol;    // mangled, or NULL
	char *name;	       // see function_name()
	char *short_name;      // see function_short_name()
	bool is_resolver;
	bool switches_threads; // in the kernel
	bool is_script;	       // see scripts.h
	bool is_stub;	       // a PLT or a retpoline: it only passes a call on
	bool is_task;	       // it stands for a program or a thread, at the root of a tree
};

/** Where a recorded file is looked for, in order. */
enum file_place {
	PLACE_SUPPLIED,
	PLACE_UNDER_SYMFS,
	PLACE_IN_SYMFS,
	PLACE_OWN_PATH, // from here on, the user has had no say
	PLACE_CACHE,
	PLACE_TRACE_FOLDER,
	PLACE_OWN_VDSO,
	FILE_PLACES,
};

struct module {
	uint32_t id;
	char *path;		// as recorded
	const char *name;	// for people
	struct module *homonym; // the latest before it whose path has the same hash
	char *found_path;
	enum file_place place; // of that file
	bool is_kept;	       // the trace itself holds it
	char *symbol_path;     // another file with its symbols, or NULL
	bool is_kallsyms;      // that file is a list of the kernel's
	struct identity identity;
	uint32_t jit_pid; // if it stands for the anonymous code of that process

	struct image *image;	      // NULL for anonymous code, or if there is a problem
	struct ptsight_error problem; // ESTALE if the file is another build
	bool needed;		      // the trace has reached it

	// Loaded on first use.
	bool has_symbols;
	struct image *debug;
	struct image *unpacked;	  // its MiniDebugInfo, if it has no debug file
	struct image *package;	  // of its split DWARF; see split_dwarf.h
	struct image *supplement; // the DWARF that dwz has moved out of that, or out of `image`
	struct symbols symbols;
	struct map jit_symbols;	 // of generated code, the index of each symbol by its start
	struct map function_ids; // by the address of the entry
	struct lines *lines;
};

struct modules {
	struct pack *pack; // if not NULL, every file comes from there, and none from this machine
	// Where to look for a file, besides its recorded path and perf's build-ID cache.
	const char *symfs;	     // "" for none
	const char *const *supplied; // files that the user has named, up to a NULL; or NULL
	const char *trace_folder;    // or NULL
	const char *trace_path;	     // likewise
	char *const *misfits;	     // the paths of files that are known not to have run
	size_t misfit_count;
	bool is_other_host;  // the trace is known to be from another machine
	bool is_same_kernel; // the trace is from the kernel that runs now, so its vdso is ours
	VECTOR(struct module *) all;
	struct map by_path;		   // the latest for each hash
	VECTOR(struct function) functions; // by id
	struct map jit_tables;		   // by pid; see jit.h
	struct arena jit_texts;
	bool hides_tiers; // in the names of scripts' functions
};

/** The part of a function around some address. */
struct extent {
	uint32_t function;
	uint64_t start, end;
};

bool modules_init(struct modules *modules, const char *symfs);
void modules_fini(struct modules *modules);

/**
 * Returns the module of the file that was recorded as @path, or NULL without memory. If that file
 * cannot be had, the module has no image and says why.
 */
struct module *modules_get_file(struct modules *modules, const char *path,
				const struct identity *identity);

/** Gives @module its file, or else says in its `problem` why not. */
void module_find_file(const struct modules *modules, struct module *module);

/**
 * Takes a new module's first mapping, of @size bytes. An unverified file that the user has not
 * chosen and that would not be mapped so is another build: it is dropped, and the search goes on.
 */
void module_check_layout(const struct modules *modules, struct module *module, uint64_t file_offset,
			 uint64_t size);

static inline const char *module_file_path(const struct module *module)
{
	return module->found_path ? module->found_path : module->path;
}

/** Tells whether the module has an ELF file that the trace has no means to tell from another. */
static inline bool module_is_unverified(const struct module *module)
{
	return module->image && module->image->segments.count && !module->identity.build_id_size &&
	       !module->identity.code_hash && !module->is_kept;
}

/** Tells whether that file has been found by its name alone, with no help from the user. */
static inline bool module_is_guess(const struct module *module)
{
	return module_is_unverified(module) && module->place >= PLACE_OWN_PATH;
}

/** Gives @module the file at the formatted path, if that is the recorded one. */
PRINTF(2) bool module_try_file(struct module *module, const char *format, ...);

/** Writes where perf's build-ID cache keeps what has @identity; false if there is no such place. */
bool build_id_cache_path(const struct identity *identity, const char *kind, char *path,
			 size_t size);

/** Adds a module called @path that takes over @image, which may be NULL. */
struct module *modules_add(struct modules *modules, const char *path, struct image *image);

/** Reads the kernel's list of names, as text_file_read() does. */
int module_read_list(const struct modules *modules, const struct module *module,
		     struct text_file *file, struct ptsight_error *error);

/** Returns the symbol of generated code that starts at @vaddr, or NULL. */
static inline const struct symbol *module_jit_symbol(const struct module *module, uint64_t vaddr)
{
	const struct map_entry *entry = map_find(&module->jit_symbols, vaddr);
	return entry ? &module->symbols.all.items[entry->number] : NULL;
}

/** Loads the module's symbols if that has not happened; false without memory. */
bool module_load_symbols(const struct modules *modules, struct module *module);

/** Loads them and the supplement, likewise. Reading the lines changes the images in memory. */
bool module_load_debug_files(const struct modules *modules, struct module *module);

/** Returns the image that has the module's DWARF if any does, once its symbols are loaded. */
static inline const struct image *module_dwarf(const struct module *module)
{
	return module->debug ? module->debug : module->image;
}

/** Returns the module's line tables, loaded now if need be, or NULL without memory. */
struct lines *module_lines(const struct modules *modules, struct module *module);

/** Decodes the instruction at @vaddr of a module's file, and returns its bytes, or NULL. */
const uint8_t *module_decode(const struct module *module, uint64_t vaddr, struct x86_insn *insn);

/** Writes the module's build ID in hex, and returns @text, or NULL if it has none. */
const char *module_build_id(const struct module *module, char text[2 * MAX_BUILD_ID_BYTES + 1]);

/** Tells whether the user means this module by @typed. */
static inline bool module_is_named(const struct module *module, const char *typed)
{
	return strcmp(module->name, typed) == 0 || strcmp(module->path, typed) == 0;
}

/**
 * Finds the function at the file @offset, a new one if need be, and the @vaddr that the module
 * gives that place; false without memory. Its mapping starts @mapped_before bytes earlier.
 */
bool module_locate(struct modules *modules, struct module *module, uint64_t offset,
		   uint64_t mapped_before, uint64_t *vaddr, struct extent *extent);

/** Returns the function whose entry is at @vaddr, a new one if need be, or FUNCTION_NONE. */
uint32_t module_function_at(struct modules *modules, struct module *module, uint64_t vaddr);

/** Returns the demangled name, or MODULE+0xSTART. It may hold any bytes. */
const char *function_name(const struct modules *modules, uint32_t id);

/** Returns the name for people, which is the whole one until modules_shorten_names() has run. */
static inline const char *function_short_name(const struct modules *modules, uint32_t id)
{
	return modules->functions.items[id].short_name ?: function_name(modules, id);
}

/** Returns what to give names_shorten(). Generated code has its place in its name, to be kept. */
static inline const char *name_to_shorten(const char *name, const char *module_name)
{
	return strcmp(module_name, JIT_PATH) == 0 ? "" : name;
}

/** Gives the @count functions of @ids short names that tell them apart; false without memory. */
bool modules_shorten_names(struct modules *modules, const uint32_t *ids, size_t count);

/** Adds a function that has `is_task` and no module, or returns FUNCTION_NONE without memory. */
uint32_t modules_add_task(struct modules *modules, const char *name);

/** Orders functions by what they are, since their ids depend on the order of decoding. */
int compare_functions(const struct modules *modules, uint32_t one, uint32_t other);

/** Returns the name of the function's module. */
const char *function_module_name(const struct modules *modules, uint32_t id);

/** Without its file or a name, a function only stands for some of a module's addresses. */
static inline bool function_start_is_known(const struct function *function)
{
	return function->module && (function->symbol || function->module->image);
}

/** Returns the lines of the file that has @function, or NULL if it is in none or without memory. */
static inline struct lines *function_lines(const struct modules *modules, uint32_t function)
{
	struct module *module = modules->functions.items[function].module;
	return module && module->image ? module_lines(modules, module) : NULL;
}
