// Parsing watches, and finding their instructions in modules.
#include "profile/watch.h"

#include <ctype.h>

#include "symbol/lookup.h"

/** Reads all of @text as a number: hex after 0x, and otherwise decimal. */
static bool parse_number(const char *text, uint64_t *number, bool *is_hex)
{
	*is_hex = text[0] == '0' && tolower((unsigned char)text[1]) == 'x';
	const char *digits = text + (*is_hex ? 2 : 0);
	if (!*digits || digits[strspn(digits, *is_hex ? "0123456789abcdefABCDEF" : "0123456789")])
		return false;
	errno = 0;
	*number = strtoull(digits, NULL, *is_hex ? 16 : 10);
	return errno == 0;
}

int watches_add(struct watches *watches, const char *text, struct ptsight_error *error)
{
	struct watch watch = { .text = text, .form = WATCH_SYMBOL };
	const char *colon = strrchr(text, ':'), *plus = strrchr(text, '+');
	size_t length = strlen(text);
	bool is_hex;
	if (parse_number(text, &watch.number, &is_hex) && is_hex) {
		watch.form = WATCH_ADDRESS;
	} else if (colon && parse_number(colon + 1, &watch.number, &is_hex)) {
		watch.form = is_hex ? WATCH_OFFSET : WATCH_LINE;
		length = (size_t)(colon - text);
	} else if (plus && parse_number(plus + 1, &watch.number, &is_hex)) {
		length = (size_t)(plus - text);
	} else if (isdigit((unsigned char)text[0])) {
		length = 0;
	}
	if (!length)
		return fail(
			error, EINVAL,
			"cannot understand the watch '%s'; write SYMBOL, SYMBOL+0x1c, FILE.c:42, "
			"MODULE:0xOFFSET or 0xADDRESS",
			text);

	watch.name = strndup(text, length);
	if (watch.name && vector_push(&watches->all, watch))
		return 0;
	free(watch.name);
	return fail_no_memory(error);
}

void watches_fini(struct watches *watches)
{
	vector_each(watch, &watches->all) {
		free(watch->name);
		vector_fini(&watch->sites);
	}
	vector_fini(&watches->all);
	map_fini(&watches->searched);
}

/** One watch, as it is looked for in one module. */
struct search {
	struct watches *watches;
	struct watch *watch;
	struct graph *graph;
	struct module *module;
};

static bool add_site(const struct search *search, uint64_t key)
{
	struct map *watched = &search->graph->watched;
	if (!map_find(watched, key) && !map_count(watched, key, search->watches->site_count++))
		return false;
	uint32_t site = (uint32_t)map_find(watched, key)->number;
	vector_each(known, &search->watch->sites)
		if (*known == site)
			return true;
	return vector_push(&search->watch->sites, site);
}

/** Returns the start of the instruction that holds @vaddr, as far as its function tells. */
static uint64_t instruction_around(const struct module *module, uint64_t vaddr)
{
	struct range range = symbols_find(&module->symbols, vaddr);
	struct x86_insn insn;
	for (uint64_t at = range.start;
	     range.symbol && at < vaddr && module_decode(module, at, &insn); at += insn.length)
		if (at + insn.length > vaddr)
			return at;
	return vaddr;
}

/** Adds the site at @vaddr, as the module's file numbers it, if an instruction starts there. */
static bool add_file_site(const struct search *search, uint64_t vaddr)
{
	const struct module *module = search->module;
	struct ptsight_error *problem = &search->watch->problem;
	if (!module->image)
		return add_site(search, block_key(module->id, vaddr));
	if (!module->image->elf)
		return vaddr >= module->image->size ||
		       add_site(search, block_key(module->id, vaddr));

	const struct segment *segment = image_segment_at_vaddr(module->image, vaddr);
	if (!segment || !segment->executable) {
		error_set(problem, -ENOENT, "0x%lx is not in the code of %s", vaddr, module->name);
		return true;
	}
	uint64_t start = instruction_around(module, vaddr);
	if (start != vaddr) {
		error_set(
			problem, -ENOENT,
			"it is in the middle of an instruction; watch that instruction as %s:0x%lx",
			module->name, start);
		return true;
	}
	return add_site(search,
			block_key(module->id, vaddr - segment->vaddr + segment->file_offset));
}

static bool add_file_sites(const struct search *search, const struct addresses *found)
{
	vector_each(vaddr, &found->vaddrs)
		if (!add_file_site(search, *vaddr))
			return false;
	return true;
}

static bool is_module(const struct module *module, const char *name)
{
	return strcmp(module->name, name) == 0 || strcmp(module->path, name) == 0;
}

static bool find_offset(const struct search *search)
{
	// In a program that is not position-independent, the offset may count from its base.
	const struct image *image = search->module->image;
	uint64_t vaddr = search->watch->number;
	if (!image)
		return true;
	const struct segment *segment = image_segment_at_vaddr(image, vaddr);
	if (image->segments.count && (!segment || !segment->executable))
		vaddr += ALIGN_DOWN(image->segments.items[0].vaddr, PAGE_BYTES);
	return !is_module(search->module, search->watch->name) || add_file_site(search, vaddr);
}

static bool find_implementations(const struct search *search, const struct symbol *resolver)
{
	AUTO(vector) struct addresses found = { 0 };
	return symbol_add_entries(search->module, resolver, &found) &&
	       add_file_sites(search, &found);
}

/** Adds the site that the watch has in @symbol, if it names that. */
static bool find_in_symbol(const struct search *search, const struct symbol *symbol)
{
	struct watch *watch = search->watch;
	if (!symbol_has_name(symbol, watch->name))
		return true;
	if (symbol->is_resolver && !watch->number)
		return find_implementations(search, symbol);
	if (symbol->is_resolver)
		error_set(&watch->problem, -ENOENT,
			  "%s is an ifunc in %s; add the offset to the implementation that the "
			  "report lists",
			  watch->name, search->module->name);
	else if (watch->number >= symbol->end - symbol->start)
		error_set(&watch->problem, -ENOENT, "%s in %s is only 0x%lx bytes long",
			  watch->name, search->module->name, symbol->end - symbol->start);
	else
		return add_file_site(search, symbol->start + watch->number);
	return true;
}

static bool find_symbol(const struct search *search)
{
	// A report calls unnamed code MODULE+0xSTART.
	if (search->watch->number && !find_offset(search))
		return false;
	vector_each(symbol, &search->module->symbols.all)
		if (!find_in_symbol(search, symbol))
			return false;
	return true;
}

static bool find_line(const struct search *search)
{
	struct watch *watch = search->watch;
	struct lines *lines = module_lines(search->graph->modules, search->module);
	AUTO(vector) struct addresses found = { 0 };
	if (!lines ||
	    !lines_find(lines, watch->name, (unsigned)MIN(watch->number, UINT32_MAX), &found))
		return false;
	if (lines_problem(lines))
		error_set(&watch->problem, -ENOENT, "%s: %s", search->module->name,
			  lines_problem(lines));
	return add_file_sites(search, &found);
}

/** An address means the code that the first process to map anything there has at it. */
static bool find_address(const struct search *search, const struct mapping *mapping)
{
	uint64_t vaddr = search->watch->number;
	if (search->watch->sites.count || vaddr < mapping->start || vaddr >= mapping->end)
		return true;
	if (!search->module->image)
		return add_site(search, block_key(ANY_CHANGING_CODE, vaddr));
	return module_load_symbols(search->graph->modules, search->module) &&
	       add_file_site(search, image_vaddr(search->module->image, vaddr - mapping->bias));
}

static bool find_in_module(const struct search *search)
{
	if (!module_load_symbols(search->graph->modules, search->module))
		return false;
	if (search->watch->form == WATCH_LINE)
		return find_line(search);
	return search->watch->form == WATCH_OFFSET ? find_offset(search) : find_symbol(search);
}

bool watches_resolve(struct watches *watches, struct graph *graph, const struct mapping *mapping)
{
	struct module *module = mapping->module;
	bool is_new = module->image && !map_find(&watches->searched, module->id);
	if (is_new && !map_add(&watches->searched, module->id))
		return false;
	vector_each(watch, &watches->all) {
		struct search search = { watches, watch, graph, module };
		if (watch->form == WATCH_ADDRESS ? !find_address(&search, mapping)
						 : is_new && !find_in_module(&search))
			return false;
	}
	return true;
}

bool watches_resolve_name(struct watches *watches, struct graph *graph, const struct jit_name *name)
{
	const struct symbol *symbol = module_jit_symbol(name->module, name->start);
	vector_each(watch, &watches->all) {
		struct search search = { watches, watch, graph, name->module };
		// A JIT's name may end as a line or an offset does, as in "JS:*main app.js:1:14".
		if (strcmp(name->text, watch->text) == 0
			    ? !add_file_site(&search, name->start)
			    : watch->form == WATCH_SYMBOL && !find_in_symbol(&search, symbol))
			return false;
	}
	return true;
}

static void suggest_names(const struct watch *watch, struct modules *modules,
			  struct ptsight_error *error)
{
	struct near_names near = { .wanted = watch->name };
	if (watch->form == WATCH_SYMBOL)
		near_consider_symbols(&near, modules);
	else
		vector_each(module, &modules->all)
			near_consider(&near, (*module)->name);
	near_suggest(&near, error);
}

int watch_explain(const struct watch *watch, struct modules *modules, struct ptsight_error *error)
{
	static const char *const causes[] = {
		[WATCH_SYMBOL] = "no traced module has such a function",
		[WATCH_LINE] = "no traced module has code for that line; it needs a build with -g, "
			       "and a line that holds a statement",
		[WATCH_OFFSET] = "no such module was mapped",
		[WATCH_ADDRESS] = "no code was mapped there; addresses change from run to run, so "
				  "try MODULE:0xOFFSET",
	};
	error_set(error, -ENOENT, "unknown watch '%s': %s", watch->text,
		  watch->problem.code ? watch->problem.message : causes[watch->form]);
	if (!watch->problem.code && (watch->form == WATCH_SYMBOL || watch->form == WATCH_OFFSET))
		suggest_names(watch, modules, error);
	return error_code(error);
}
