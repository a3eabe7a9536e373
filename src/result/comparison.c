// Matching by name: first the modules, then the functions in each, then the compiler's clones.
#include "result/comparison.h"

#include "symbol/near.h"
#include "symbol/short_name.h"

#define MAX_VOTERS 16 // a name that more modules have says nothing about any of them

/** Stores a copy of @text, which may be NULL; false without memory. */
static bool keep(struct comparison *comparison, const char **copy, const char *text)
{
	*copy = text ? arena_copy(&comparison->strings, text, strlen(text)) : NULL;
	return *copy || !text;
}

static struct identity build_of(const struct module *module)
{
	return !module					  ? (struct identity){ 0 }
	       : module->image && module->image->build_id ? image_identity(module->image)
							  : module->identity;
}

/** The reader of saved profiles puts @ and the start of its ID after a second build's name. */
static size_t plain_length(const char *name, const struct identity *build)
{
	char id[2 * MAX_BUILD_ID_BYTES + 1];
	build_id_format(build->build_id, MIN(build->build_id_size, 4), id);
	const char *at = strrchr(name, '@');
	return at && strcmp(at + 1, id) == 0 ? (size_t)(at - name) : strlen(name);
}

/** Returns the module called @name, a new one if need be, or NULL without memory. */
static struct compared_module *note_module(struct comparison *comparison, int side,
					   const char *name, const struct module *own)
{
	const struct identity build = build_of(own);
	if (!(name = arena_copy(&comparison->strings, name, plain_length(name, &build))))
		return NULL;
	struct compared_module *found = NULL;
	vector_each(module, &comparison->modules)
		if (strcmp(module->names[module->names[BEFORE] ? BEFORE : AFTER], name) == 0)
			found = module;
	const struct compared_module fresh = { .joined = (uint32_t)comparison->modules.count };
	if (!found && !vector_push(&comparison->modules, fresh))
		return NULL;
	found = found ? found : vector_last(&comparison->modules);
	found->has_many_builds |=
		found->names[side] && !identities_equal(&found->builds[side], &build);
	found->builds[side] = build;
	found->names[side] = name;
	return keep(comparison, &found->paths[side], own ? own->path : NULL) ? found : NULL;
}

/** A saved profile does not say which functions had no symbol, but their names show it. */
static const char *offset_in_name(const struct function *function, const char *name)
{
	char end[32];
	size_t size = (size_t)snprintf(end, sizeof(end), "+0x%lx", function->vaddr);
	const char *at = name + strlen(name) - MIN(size, strlen(name));
	return function->module && strcmp(at, end) == 0 ? at : NULL;
}

/** @indexes leads from the run's own modules to those of the comparison, counted from 1. */
static bool take_row(struct comparison *comparison, int side, const struct summary *summary,
		     const struct row *row, struct map *indexes)
{
	const struct modules *modules = summary->modules;
	const struct function *function = &modules->functions.items[row->function];
	const char *module_name = function_module_name(modules, row->function);
	struct map_entry *index = map_ensure(indexes, (uintptr_t)module_name);
	if (!index)
		return false;
	const struct compared_module *module =
		index->number ? &comparison->modules.items[index->number - 1]
			      : note_module(comparison, side, module_name, function->module);
	if (!module)
		return false;
	index->number = module->joined + 1;

	struct compared taken = { .module = module->joined };
	taken.as[side].module = module->names[side];
	const char *name = function_name(modules, row->function);
	taken.as[side].name = name = arena_copy(&comparison->strings, name, strlen(name));
	if (!name || !keep(comparison, &taken.as[side].symbol, function->symbol))
		return false;
	const char *offset = offset_in_name(function, name);
	taken.is_unnamed = offset != NULL;
	taken.key = offset ? offset : name;
	taken.calls.of[side] = row->calls;
	taken.self.of[side] = row->self;
	taken.total.of[side] = row->total;
	taken.self_weight.of[side] = row_weight(summary, row);
	taken.total_weight.of[side] = row_total_weight(summary, row);
	taken.self_time[side] = row->self_time;
	taken.total_time[side] = row->total_time;
	comparison->modules.items[taken.module].named_count += !offset;
	return vector_push(&comparison->functions, taken);
}

bool comparison_take(struct comparison *comparison, int side, const struct summary *summary)
{
	AUTO(map) struct map indexes = { 0 };
	comparison->instructions.of[side] = summary->instructions;
	comparison->calls.of[side] = summary->calls;
	comparison->weight.of[side] = summary_weight(summary);
	comparison->time[side] = summary->time.own;
	comparison->lacks_cpu_time |= !summary->has_cpu_time;
	comparison->lacks_waits |= !summary->has_waits;
	comparison->weights[side] = summary->weight;
	comparison->is_sampled |= weight_is_sampled(summary);
	comparison->sample_ns = MAX(comparison->sample_ns, summary_sample_ns(summary));
	comparison->order = summary->ranking.order;
	vector_each(row, &summary->rows)
		if (!take_row(comparison, side, summary, row, &indexes))
			return false;
	return true;
}

static int compare_keys(const void *one, const void *other)
{
	return strcmp(((const struct compared *)one)->key, ((const struct compared *)other)->key);
}

static bool is_only_in(const struct compared_module *module, int side)
{
	return !module->names[!side];
}

/** Counts, for each pair of modules that only one run has, the names that both have. */
static bool vote(struct comparison *comparison, struct map *votes)
{
	const struct compared_module *modules = comparison->modules.items;
	vector_sort(&comparison->functions, compare_keys);
	const struct compared *all = comparison->functions.items;
	for (size_t first = 0, end = 0; first < comparison->functions.count; first = end) {
		while (end < comparison->functions.count && !compare_keys(&all[first], &all[end]))
			end++;
		for (size_t a = first; a < end && end - first <= MAX_VOTERS; a++)
			for (size_t b = first; b < end && !all[a].is_unnamed; b++)
				if (is_only_in(&modules[all[a].module], BEFORE) &&
				    is_only_in(&modules[all[b].module], AFTER) &&
				    !map_count(votes, key_of_pair(all[a].module, all[b].module), 1))
					return false;
	}
	return true;
}

static int compare_votes(const void *one, const void *other)
{
	const struct map_entry *a = one, *b = other;
	return a->number != b->number ? COMPARE(b->number, a->number) : COMPARE(a->key, b->key);
}

/** A program is often built under another name, and a library's name has its version. */
static bool join_renamed_modules(struct comparison *comparison)
{
	AUTO(map) struct map votes = { 0 };
	AUTO(vector) VECTOR(struct map_entry) ranking = { 0 };
	if (!vote(comparison, &votes))
		return false;
	map_each(entry, &votes)
		if (!vector_push(&ranking, *entry))
			return false;
	vector_sort(&ranking, compare_votes);
	vector_each(entry, &ranking) {
		struct compared_module *before = &comparison->modules.items[entry->key >> 32];
		struct compared_module *after = &comparison->modules.items[(uint32_t)entry->key];
		if (!is_only_in(before, BEFORE) || after->joined != (uint32_t)entry->key ||
		    2 * entry->number <= MIN(before->named_count, after->named_count))
			continue;
		before->names[AFTER] = after->names[AFTER];
		before->paths[AFTER] = after->paths[AFTER];
		before->builds[AFTER] = after->builds[AFTER];
		before->has_many_builds |= after->has_many_builds;
		after->joined = before->joined;
	}
	return true;
}

/** In another build an address is another function. */
static void place(const struct comparison *comparison, struct compared *function)
{
	function->module = comparison->modules.items[function->module].joined;
	const struct compared_module *module = &comparison->modules.items[function->module];
	if (!function->is_unnamed ||
	    (module->builds[BEFORE].build_id_size && !module->has_many_builds &&
	     identities_equal(&module->builds[BEFORE], &module->builds[AFTER])))
		return;
	function->key = function->as[function->as[AFTER].name ? AFTER : BEFORE].name =
		UNNAMED_FUNCTIONS;
	function->lacks_total = true;
	function->total = function->total_weight = (struct change){ 0 };
}

static int compare_places(const void *one, const void *other)
{
	const struct compared *a = one, *b = other;
	return a->module != b->module ? COMPARE(a->module, b->module) : compare_keys(a, b);
}

static void absorb(struct compared *function, const struct compared *other)
{
	for (int side = 0; side < SIDES; side++) {
		if (!function->as[side].name)
			function->as[side] = other->as[side];
		times_add(&function->self_time[side], other->self_time[side]);
		times_add(&function->total_time[side], other->total_time[side]);
	}
	change_add(&function->self_weight, other->self_weight);
	change_add(&function->total_weight, other->total_weight);
	change_add(&function->calls, other->calls);
	change_add(&function->self, other->self);
	change_add(&function->total, other->total);
}

/** Joins the functions that have one key; with @only_pairs, just two that each run has one of. */
static void join_functions(struct comparison *comparison, bool only_pairs)
{
	vector_sort(&comparison->functions, compare_places);
	struct compared *all = comparison->functions.items;
	size_t count = 0;
	for (size_t first = 0, end = 0; first < comparison->functions.count; first = end) {
		while (end < comparison->functions.count && !compare_places(&all[first], &all[end]))
			end++;
		size_t alone[SIDES] = { 0 };
		for (size_t i = first; i < end; i++)
			for (int side = 0; side < SIDES; side++)
				alone[side] += !all[i].as[!side].name;
		bool joins = !only_pairs || (alone[BEFORE] == 1 && alone[AFTER] == 1);
		struct compared *joined = NULL;
		for (size_t i = first; i < end; i++) {
			bool takes_part =
				joins && !(all[i].as[BEFORE].name && all[i].as[AFTER].name);
			if (takes_part && joined) {
				absorb(joined, &all[i]);
				continue;
			}
			all[count++] = all[i];
			joined = takes_part ? &all[count - 1] : joined;
		}
	}
	comparison->functions.count = count;
}

/** Compilers number their clones of a function anew in each build. */
static bool cut_clone_suffix(struct comparison *comparison, struct compared *function)
{
	static const char *const marks[] = { " [clone ",   ".constprop.", ".isra.",  ".part.",
					     ".lto_priv.", ".llvm.",	  ".__uniq." };
	size_t whole = strlen(function->key), length = whole;
	for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
		const char *at = strstr(function->key, marks[i]);
		length = at ? MIN(length, (size_t)(at - function->key)) : length;
	}
	return length == whole ||
	       (function->key = arena_copy(&comparison->strings, function->key, length));
}

static int compare_changes(const void *one, const void *other, void *context)
{
	const struct comparison *comparison = context;
	const struct compared *a = one, *b = other;
	int order = 0;
	if (comparison->order == SORT_TOTAL)
		order = COMPARE(change_size(b->total_weight), change_size(a->total_weight));
	else if (comparison->order == SORT_CALLS)
		order = COMPARE(change_size(b->calls), change_size(a->calls));
	else if (comparison->order == SORT_NAME)
		order = strcmp(compared_alias(a)->name, compared_alias(b)->name);
	return order ?: COMPARE(change_size(b->self_weight), change_size(a->self_weight)) ?: COMPARE(change_size(b->self), change_size(a->self)) ?: COMPARE(change_size(b->total), change_size(a->total)) ?: COMPARE(change_size(b->calls), change_size(a->calls)) ?: COMPARE(b->self.of[AFTER], a->self.of[AFTER]) ?: strcmp(compared_alias(a)->name, compared_alias(b)->name) ?: COMPARE(a->module, b->module);
}

static void weigh_instructions(struct comparison *comparison)
{
	comparison->weights[BEFORE] = comparison->weights[AFTER] = WEIGHT_INSTRUCTIONS;
	comparison->is_sampled = false;
	comparison->weight = comparison->instructions;
	vector_each(function, &comparison->functions) {
		function->self_weight = function->self;
		function->total_weight = function->total;
	}
}

bool comparison_match(struct comparison *comparison)
{
	if (!join_renamed_modules(comparison))
		return false;
	vector_each(function, &comparison->functions)
		place(comparison, function);
	join_functions(comparison, false);
	vector_each(function, &comparison->functions)
		if (!cut_clone_suffix(comparison, function))
			return false;
	join_functions(comparison, true);
	if (comparison->weights[BEFORE] != comparison->weights[AFTER])
		weigh_instructions(comparison);
	vector_sort_with(&comparison->functions, compare_changes, comparison);
	return true;
}

/** The variance of a count of samples is the count, and three deviations are rarely chance. */
static bool is_beyond_chance(struct change change, const struct times *times, double sample_ns)
{
	double size = (double)change_size(change) / sample_ns;
	double variance = ((double)times[BEFORE].cpu_ns + (double)times[AFTER].cpu_ns) / sample_ns;
	return size * size > 9 * variance && size > 5;
}

bool compared_weight_has_changed(const struct comparison *comparison,
				 const struct compared *function)
{
	if (!comparison->is_sampled)
		return change_size(function->self_weight) || change_size(function->total_weight);
	double sample_ns = (double)comparison->sample_ns;
	return is_beyond_chance(function->self_weight, function->self_time, sample_ns) ||
	       is_beyond_chance(function->total_weight, function->total_time, sample_ns);
}

bool compared_is_named(const struct compared *function, const char *typed)
{
	for (const struct alias *as = function->as; as < function->as + SIDES; as++)
		if ((as->name && name_matches(as->name, typed)) ||
		    (as->symbol && strcmp(as->symbol, typed) == 0))
			return true;
	return false;
}

bool compared_is_in(const struct comparison *comparison, const struct compared *function,
		    const char *typed)
{
	const struct compared_module *module = &comparison->modules.items[function->module];
	for (int side = 0; side < SIDES; side++)
		if ((module->names[side] && strcmp(module->names[side], typed) == 0) ||
		    (module->paths[side] && strcmp(module->paths[side], typed) == 0))
			return true;
	return false;
}

bool comparison_shorten_names(struct comparison *comparison)
{
	size_t count = comparison->functions.count;
	struct compared *all = comparison->functions.items;
	AUTO(free) const char **names = calloc(count + 1, sizeof(*names));
	AUTO(free) char **shorts = calloc(count + 1, sizeof(*shorts));
	if (!names || !shorts)
		return false;
	for (size_t i = 0; i < count; i++)
		names[i] = name_to_shorten(compared_alias(&all[i])->name,
					   compared_alias(&all[i])->module);
	bool whole = names_shorten(names, count, shorts);
	for (size_t i = 0; i < count; i++) {
		whole = whole && keep(comparison, &all[i].short_name, shorts[i]);
		free(shorts[i]);
	}
	return whole;
}

void auto_comparison(struct comparison *comparison)
{
	vector_fini(&comparison->functions);
	vector_fini(&comparison->modules);
	arena_fini(&comparison->strings);
}
