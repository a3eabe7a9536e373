// Settling overlapping claims on addresses: aliases, labels, nested symbols and cold parts.
#include "symbol/symbols.h"

#include <elf.h>

#include "base/map.h"

static int binding_rank(const struct symbol *symbol)
{
	return symbol->binding == STB_LOCAL ? 2 : symbol->binding == STB_WEAK;
}

/** Puts the alias that should name a function first. */
static int compare_aliases(const struct symbol *a, const struct symbol *b)
{
	if (a->source != b->source || !a->name || !b->name)
		return COMPARE(a->source, b->source);
	return COMPARE(a->is_resolver, b->is_resolver) ?: COMPARE(strspn(a->name, "_"), strspn(b->name, "_")) ?: COMPARE(binding_rank(a), binding_rank(b)) ?: COMPARE(strlen(a->name), strlen(b->name)) ?: strcmp(a->name, b->name);
}

static int compare_symbols(const void *one, const void *other)
{
	const struct symbol *a = one, *b = other;
	return a->start != b->start ? COMPARE(a->start, b->start) : compare_aliases(a, b);
}

static bool add_range(struct symbols *symbols, uint64_t start, uint64_t end,
		      const struct symbol *symbol)
{
	return start >= end || vector_push(&symbols->ranges, (struct range){ start, end, symbol });
}

/** Ends the last range at @vaddr; where it ended early, the sized symbol around it goes on. */
static bool close_ranges(struct symbols *symbols, const struct symbol *outer, uint64_t vaddr)
{
	if (!symbols->ranges.count)
		return true;
	struct range *last = vector_last(&symbols->ranges);
	last->end = MIN(last->end, vaddr);
	return !outer || add_range(symbols, last->end, MIN(outer->end, vaddr), outer);
}

static bool make_ranges(struct symbols *symbols)
{
	const struct symbol *outer = NULL; // the sized symbol that reaches furthest so far
	const struct symbol *previous = NULL;
	vector_each(symbol, &symbols->all) {
		bool is_alias = previous && previous->start == symbol->start;
		bool is_inside = outer && symbol->start < outer->end;
		previous = symbol;
		if (is_alias ||
		    (is_inside && (symbol->source > SOURCE_SIZED || outer->source == SOURCE_PLT)))
			continue;
		if (!close_ranges(symbols, outer, symbol->start) ||
		    !add_range(symbols, symbol->start, symbol->end, symbol))
			return false;
		if (symbol->source <= SOURCE_SIZED && (!outer || symbol->end > outer->end))
			outer = symbol;
	}
	return close_ranges(symbols, outer, UINT64_MAX);
}

size_t symbol_hot_length(const char *name)
{
	for (const char *at = name; (at = strstr(at, ".cold")); at++) {
		const char *rest = at + strlen(".cold");
		if (at != name && rest[strspn(rest, ".0123456789")] == '\0')
			return (size_t)(at - name);
	}
	return strlen(name);
}

static bool index_names(const struct symbols *symbols, struct map *names)
{
	vector_each(symbol, &symbols->all)
		if (symbol->name &&
		    !map_put(names, hash_text(symbol->file, symbol->name, strlen(symbol->name)),
			     symbol))
			return false;
	return true;
}

/** Gives each cold part to the function of its name: the one in its own file, or a global one. */
static bool fold_cold_parts(struct symbols *symbols)
{
	AUTO(map) struct map names = { 0 };
	vector_each(range, &symbols->ranges) {
		const struct symbol *part = range->symbol;
		size_t length = part->name ? symbol_hot_length(part->name) : 0;
		if (!part->name || !part->name[length])
			continue;
		if (!names.count && !index_names(symbols, &names))
			return false;
		const struct symbol *whole =
			map_get(&names, hash_text(part->file, part->name, length));
		whole = whole ? whole : map_get(&names, hash_text(0, part->name, length));
		if (whole && strncmp(whole->name, part->name, length) == 0 &&
		    symbols_find(symbols, whole->start).symbol)
			range->symbol = symbols_find(symbols, whole->start).symbol;
	}
	return true;
}

/** A call passes through several sections of the PLT, and they are all one stub. */
static void join_plt(struct symbols *symbols)
{
	const struct symbol *first = NULL;
	vector_each(range, &symbols->ranges)
		if (range->symbol->source == SOURCE_PLT)
			range->symbol = first = first ? first : range->symbol;
}

bool symbols_finish(struct symbols *symbols)
{
	symbols->ranges.count = 0;
	vector_sort(&symbols->all, compare_symbols);
	if (!make_ranges(symbols))
		return false;
	join_plt(symbols);
	return fold_cold_parts(symbols);
}

struct range symbols_find(const struct symbols *symbols, uint64_t vaddr)
{
	size_t after = vector_upper_bound(&symbols->ranges, start, vaddr);
	const struct range *ranges = symbols->ranges.items;
	if (after && vaddr < ranges[after - 1].end)
		return ranges[after - 1];
	return (struct range){ after ? ranges[after - 1].end : 0,
			       after < symbols->ranges.count ? ranges[after].start : UINT64_MAX,
			       NULL };
}

void symbols_fini(struct symbols *symbols)
{
	vector_fini(&symbols->all);
	vector_fini(&symbols->ranges);
	arena_fini(&symbols->names);
}
