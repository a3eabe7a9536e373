// The packets name addresses, and in another build those make no sense.
#include "flow/fit.h"

#include "flow/listener.h"

// Hand-written code and damaged packets leave such marks too, but few among much code that fits.
// Another build has one within a few blocks of most addresses at which the flow enters it, and a
// build that differs only in part has many.
#define MAX_BLOCKS_PER_STRAY 100
#define MAX_BLOCKS_PER_MISMATCH 30
#define MAX_BLOCKS_OF_A_GUESS 10 // with one mismatch, for a file that merely has the right name
#define MANY_STRAYS 8
#define MAX_BLOCKS_PER_STRAY_OF_MANY 1000

struct start {
	uint32_t module, block;
	uint64_t vaddr; // as the module numbers it
};

static int compare_starts(const void *one, const void *other)
{
	const struct start *a = one, *b = other;
	return a->module != b->module ? COMPARE(a->module, b->module) : COMPARE(a->vaddr, b->vaddr);
}

/** Marks the blocks that an indirect call or a PLT entry leads to. */
static bool find_callees(const struct graph *graph, struct map *callees)
{
	vector_each(link, &graph->links) {
		const struct block_detail *from = &graph->details.items[link->from];
		bool is_call = from->branch & BRANCH_CALL ||
			       (from->block->flags & BLOCK_STUB &&
				from->module != graph->details.items[link->to].module);
		if (is_call && !map_ensure(callees, link->to))
			return false;
	}
	return true;
}

/** Decodes on from @sweep, an earlier instruction of the module or 0, to the block at @vaddr. */
static bool is_astray(const struct module *module, uint64_t vaddr, bool is_called, uint64_t *sweep)
{
	const struct range range = symbols_find(&module->symbols, vaddr); // may be a cold part
	const struct symbol *symbol = range.symbol;
	if (!symbol || symbol->source == SOURCE_LABEL || symbol->source == SOURCE_PLT)
		return false;
	struct x86_insn insn;
	for (*sweep = MAX(*sweep, range.start); *sweep < vaddr; *sweep += insn.length)
		if (!module_decode(module, *sweep, &insn))
			return false;
	return *sweep != vaddr || (is_called && vaddr != symbol->start);
}

bool fits_measure(struct fits *fits, const struct graph *graph)
{
	const struct modules *modules = graph->modules;
	AUTO(vector) VECTOR(struct start) starts = { 0 };
	AUTO(map) struct map callees = { 0 };
	for (uint32_t i = 1; i < graph->details.count; i++) {
		const struct block_detail *detail = &graph->details.items[i];
		const struct module *module = modules->all.items[detail->module];
		if (!module_is_unverified(module) || detail->block->flags & BLOCK_CHANGING)
			continue;
		// The kernel patches itself all over.
		struct start start = { module->id, i, image_vaddr(module->image, detail->start) };
		if (!is_kernel_address(start.vaddr) && !vector_push(&starts, start))
			return false;
	}
	if (!vector_extend(&fits->by_module, modules->all.count) || !find_callees(graph, &callees))
		return false;
	vector_sort(&starts, compare_starts);
	uint64_t sweep = 0;
	vector_each(start, &starts) {
		struct fit *fit = &fits->by_module.items[start->module];
		fit->is_guess = module_is_guess(modules->all.items[start->module]);
		sweep = fit->reached++ ? sweep : 0;
		fit->astray += is_astray(modules->all.items[start->module], start->vaddr,
					 map_find(&callees, start->block), &sweep);
		fit->mismatched += map_find(&graph->mismatches, start->block) != NULL;
	}
	return true;
}

uint64_t fit_refutes(struct fit fit)
{
	uint64_t most =
		fit.astray < MANY_STRAYS ? MAX_BLOCKS_PER_STRAY : MAX_BLOCKS_PER_STRAY_OF_MANY;
	uint64_t allowed = fit.mismatched > 1
				   ? fit.mismatched * MAX_BLOCKS_PER_MISMATCH
				   : fit.mismatched * fit.is_guess * MAX_BLOCKS_OF_A_GUESS;
	bool is_refuted = fit.reached < MAX(fit.astray * most, allowed);
	return is_refuted ? 1 + fit.reached / (fit.astray + fit.mismatched) : 0;
}
