// Names by page and by time, and the perf map of a trace that holds no names.
#include "symbol/jit.h"

#include <assert.h>
#include <elf.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "symbol/packed.h"

#define MAX_MAP_BYTES (1ul << 30)
#define MAX_PAGES 64	      // a longer name is not listed under each of its pages
#define LONG_NAMES UINT64_MAX // but under this one
#define MAX_MAP_DISTANCE_NS (3600 * NS_PER_SECOND)

struct name_list {
	VECTOR(struct jit_name) all; // by time, and then as they came
};

struct jit_table {
	struct map pages;		 // a name_list for each
	struct map counts;		 // of the functions that have started at each address
	VECTOR(struct module *) modules; // the Nth has the Nth of those
	struct changes changes;
};

bool jit_parse_line(const char *line, struct jit_name *name)
{
	uint64_t size;
	if (!read_hex_word(&line, &name->start) || !read_hex_word(&line, &size))
		return false;
	name->end = name->start + size;
	name->text = line;
	return *line && name->end > name->start;
}

/** Gives @name its function: the last one that started there if it is the same, or a new one. */
static int add_function(struct modules *modules, struct jit_table *table, uint32_t pid,
			struct jit_name *name)
{
	size_t count = map_number(&table->counts, name->start);
	if (count == table->modules.count) {
		struct module *module = modules_add(modules, JIT_PATH, NULL);
		if (!module || !vector_push(&table->modules, module))
			return -ENOMEM;
		module->jit_pid = pid;
	}
	assert(table->modules.items);
	const struct symbol *last =
		count ? module_jit_symbol(table->modules.items[count - 1], name->start) : NULL;
	if (last && strcmp(last->name, name->text) == 0) {
		name->module = table->modules.items[count - 1];
		name->text = last->name;
		return 0;
	}
	struct symbols *symbols = &(name->module = table->modules.items[count])->symbols;
	name->text = arena_copy(&modules->jit_texts, name->text, strlen(name->text));
	return name->text && map_count(&table->counts, name->start, 1) &&
			       map_count(&name->module->jit_symbols, name->start,
					 symbols->all.count) &&
			       vector_push(&symbols->all,
					   (struct symbol){ name->start, name->end, name->text,
							    .source = SOURCE_SIZED,
							    .binding = STB_GLOBAL })
		       ? 1
		       : -ENOMEM;
}

static bool list_name(struct jit_table *table, uint64_t page, const struct jit_name *name)
{
	struct name_list *list = map_ensure_object(&table->pages, page, sizeof(*list));
	return list && vector_insert(&list->all,
				     vector_upper_bound(&list->all, time_ns, name->time_ns), *name);
}

int jit_add(struct modules *modules, uint32_t pid, struct jit_name *name)
{
	struct jit_table *table = map_ensure_object(&modules->jit_tables, pid, sizeof(*table));
	int is_new = table ? add_function(modules, table, pid, name) : -ENOMEM;
	TRY(is_new);
	uint64_t first = name->start / PAGE_BYTES, last = (name->end - 1) / PAGE_BYTES;
	bool is_long = last - first >= MAX_PAGES;
	for (uint64_t page = first; page <= (is_long ? first : last); page++)
		if (!list_name(table, is_long ? LONG_NAMES : page, name))
			return -ENOMEM;
	return changes_add(&table->changes,
			   (struct range_change){ name->time_ns, name->start, name->end })
		       ? is_new
		       : -ENOMEM;
}

/** Tells whether @name has the query's address, and keeps the query's range to one side of it. */
static bool holds(const struct jit_name *name, struct jit_query *query)
{
	bool is_within = query->vaddr >= name->start && query->vaddr < name->end;
	if (is_within || name->end <= query->vaddr)
		query->start = MAX(query->start, is_within ? name->start : name->end);
	if (is_within || name->start > query->vaddr)
		query->end = MIN(query->end, is_within ? name->end : name->start);
	return is_within;
}

/** Stores the two lists that may have a name for @query, and keeps it to what they tell of. */
static void find_lists(const struct jit_table *table, struct jit_query *query,
		       const struct name_list *lists[2])
{
	static const struct name_list none;
	uint64_t page = ALIGN_DOWN(query->vaddr, PAGE_BYTES);
	query->start = MAX(query->start, page);
	query->end = page + MIN(query->end - page, PAGE_BYTES);
	lists[0] = map_get(&table->pages, page / PAGE_BYTES) ?: &none;
	lists[1] = map_get(&table->pages, LONG_NAMES) ?: &none;
}

const struct jit_name *jit_find_latest(const struct jit_table *table, struct jit_query *query,
				       uint64_t from_ns, uint64_t until_ns)
{
	const struct name_list *lists[2];
	const struct jit_name *best = NULL;
	find_lists(table, query, lists);
	for (size_t k = 0; k < ARRAY_SIZE(lists); k++) {
		for (size_t i = vector_upper_bound(&lists[k]->all, time_ns, until_ns); i--;) {
			const struct jit_name *name = &lists[k]->all.items[i];
			if ((name->time_ns && name->time_ns < from_ns) || !holds(name, query))
				continue;
			best = !best || name->time_ns > best->time_ns ? name : best;
			break;
		}
	}
	return best;
}

const struct jit_name *jit_find_next(const struct jit_table *table, struct jit_query *query,
				     uint64_t time_ns)
{
	const struct name_list *lists[2];
	const struct jit_name *best = NULL;
	find_lists(table, query, lists);
	for (size_t k = 0; k < ARRAY_SIZE(lists) && !best; k++) {
		const struct name_list *list = lists[k];
		for (size_t i = vector_upper_bound(&list->all, time_ns, time_ns);
		     i < list->all.count && (!best || list->all.items[i].time_ns == best->time_ns);
		     i++) {
			const struct jit_name *name = &list->all.items[i];
			if (!holds(name, query))
				continue;
			if (best && best->text != name->text)
				return NULL;
			best = name;
		}
	}
	return best;
}

const struct changes *jit_changes(const struct jit_table *table)
{
	static const struct changes none;
	return table ? &table->changes : &none;
}

uint64_t jit_epoch(const struct jit_table *table, uint64_t time_ns)
{
	return hash_mix(table->changes.by_time.count,
			vector_upper_bound(&table->changes.by_time, time_ns, time_ns));
}

/** Anybody can write to /tmp, and ids are used again. */
static int check_map(const struct modules *modules, const char *path, struct ptsight_error *error)
{
	struct stat map, trace;
	if (lstat(path, &map) < 0 || !modules->trace_path || stat(modules->trace_path, &trace) < 0)
		return fail_errno(error, "cannot open %s", path);
	uint64_t map_ns = ns_of(map.st_mtim), trace_ns = ns_of(trace.st_mtim);
	const char *flaw = !S_ISREG(map.st_mode) ? "is no regular file"
			   : map.st_uid != trace.st_uid && map.st_uid != geteuid()
				   ? "is another user's"
			   : MAX(map_ns, trace_ns) - MIN(map_ns, trace_ns) > MAX_MAP_DISTANCE_NS
				   ? "was not written within an hour of the trace"
				   : NULL;
	return flaw ? fail(error, EPERM,
			   "generated code has no names, as %s %s; if it is that run's, give "
			   "--symfs /",
			   path, flaw)
		    : 0;
}

int jit_read_map(const struct modules *modules, struct module *module, bool with_tmp,
		 struct text_file *file, struct ptsight_error *error)
{
	char path[PATH_MAX];
	struct stat status;
	*file = (struct text_file){ 0 };
	snprintf(path, sizeof(path), "%s/tmp/perf-%u.map", modules->symfs, module->jit_pid);
	bool is_supplied = *modules->symfs && stat(path, &status) == 0 && S_ISREG(status.st_mode);
	if (!modules->pack && !is_supplied) {
		snprintf(path, sizeof(path), "/tmp/perf-%u.map", module->jit_pid);
		if (!with_tmp)
			return fail(error, ENOENT, "the trace holds the names of its own run");
		TRY(check_map(modules, path, error));
	}
	TRY(modules_read_text(modules, MODULE_KEY(module, PACK_PERF_MAP), path, MAX_MAP_BYTES, file,
			      error));
	if (!modules->pack && !module->symbol_path && !(module->symbol_path = strdup(path)))
		return fail_no_memory(error);
	module->place = is_supplied ? PLACE_UNDER_SYMFS : PLACE_OWN_PATH;
	return 0;
}

void jit_fini(struct modules *modules)
{
	map_each(entry, &modules->jit_tables) {
		struct jit_table *table = entry->pointer;
		map_each(page, &table->pages)
			vector_fini(&((struct name_list *)page->pointer)->all);
		map_fini_objects(&table->pages);
		map_fini(&table->counts);
		vector_fini(&table->modules);
		changes_fini(&table->changes);
	}
	map_fini_objects(&modules->jit_tables);
	arena_fini(&modules->jit_texts);
}
