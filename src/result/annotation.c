// Gathering a function's instructions from the blocks that ran and from its file.
#include "result/annotation.h"

#include <elf.h>

#include "result/instruction_times.h"
#include "symbol/demangle.h"
#include "symbol/lines.h"
#include "symbol/lookup.h"
#include "x86/text.h"

struct gathering {
	struct annotation *annotation;
	const struct summary *summary;
	uint32_t id;
	const struct function *function;
	struct map indexes; // by address, plus one
};

static void auto_gathering(struct gathering *gathering)
{
	map_fini(&gathering->indexes);
}

static struct annotated *find(const struct gathering *gathering, uint64_t vaddr)
{
	const struct map_entry *entry = map_find(&gathering->indexes, vaddr);
	struct annotated *all = gathering->annotation->all.items;
	return entry && all ? &all[entry->number - 1] : NULL;
}

static bool add(struct gathering *gathering, struct annotated annotated)
{
	return map_item(&gathering->indexes, annotated.vaddr, &gathering->annotation->all,
			annotated);
}

/** Generated code that has changed is shown as it was last. */
static bool add_blocks(struct gathering *gathering)
{
	const struct graph *graph = gathering->summary->graph;
	for (size_t index = graph ? graph->details.count : 0; index--;) {
		const struct block *block = graph->details.items[index].block;
		if (block->function != gathering->id)
			continue;
		struct block_cursor cursor = block_first(graph, block);
		for (unsigned i = 0; i < block->instructions; i++) {
			size_t size;
			struct annotated annotated = {
				gathering->function->vaddr +
					(uint64_t)(int64_t)block_cursor_distance(&cursor),
				block_cursor_bytes(&cursor, &size), .mode = cursor.detail->mode
			};
			annotated.insn = block_advance(&cursor);
			if (!add(gathering, annotated))
				return false;
		}
	}
	return true;
}

/** Adds what never ran, as far as reading the function from its start can find it. */
static bool add_ranges(struct gathering *gathering)
{
	const struct module *module = gathering->function->module;
	const struct image *image = module ? module->image : NULL;
	if (!image || (image->machine != EM_X86_64 && image->machine != EM_386))
		return true;
	vector_each(range, &module->symbols.ranges) {
		struct annotated annotated = { range->start, .mode = image->machine == EM_386
									     ? X86_MODE_32
									     : X86_MODE_64 };
		size_t size;
		for (; range->symbol->start == gathering->function->vaddr &&
		       annotated.vaddr < range->end &&
		       (annotated.bytes = image_bytes_at(image, annotated.vaddr, &size)) &&
		       x86_decode_in(annotated.mode, annotated.bytes, size, &annotated.insn) ==
			       X86_DECODED;
		     annotated.vaddr += annotated.insn.length)
			if (!add(gathering, annotated))
				return false;
	}
	return true;
}

static bool add_counts(const struct gathering *gathering, const struct instruction_counts *running)
{
	const struct instruction_counts *ended = &gathering->summary->tables->instructions;
	AUTO(instruction_times) struct instruction_times times = { 0 };
	if (!instruction_times_make(&times, gathering->summary, gathering->id, running))
		return false;
	vector_each(annotated, &gathering->annotation->all) {
		uint64_t key = instruction_key(
			gathering->id, (int32_t)(annotated->vaddr - gathering->function->vaddr));
		annotated->count =
			map_number(&running->executed, key) + map_number(&ended->executed, key);
		annotated->taken =
			map_number(&running->taken, key) + map_number(&ended->taken, key);
		annotated->time = instruction_times_at(&times, key);
	}
	return true;
}

/** Only the branches that end a known stretch count as taken, so that the ratio holds. */
static void add_stretches(const struct gathering *gathering)
{
	const struct code_point *points = gathering->summary->tables->points.all.items;
	map_each(stretch, &gathering->summary->tables->stretch_runs) {
		const struct code_point *first = &points[stretch->key >> 32],
					*last = &points[(uint32_t)stretch->key];
		struct annotated *at = last->function == gathering->id
					       ? find(gathering, first->module_vaddr)
					       : NULL;
		for (; at && at->vaddr <= last->module_vaddr;
		     at = find(gathering, at->vaddr + at->insn.length)) {
			at->count += stretch->number;
			at->taken += at->vaddr == last->module_vaddr ? stretch->number : 0;
		}
	}
}

static void add_branches(const struct gathering *gathering)
{
	const struct code_point *points = gathering->summary->tables->points.all.items;
	vector_each(branch, &gathering->summary->branch_table->all) {
		const struct code_point *from = &points[branch->from];
		struct annotated *annotated = from->function == gathering->id
						      ? find(gathering, from->module_vaddr)
						      : NULL;
		if (annotated)
			branch_counts_merge(&annotated->branch, &branch->counts);
	}
}

bool annotation_make(struct annotation *annotation, const struct summary *summary,
		     uint32_t function)
{
	AUTO(gathering)
	struct gathering gathering = { annotation, summary, function,
				       &summary->modules->functions.items[function] };
	AUTO(instruction_counts) struct instruction_counts running = { 0 };
	annotation->all.count = 0;
	if (!add_blocks(&gathering) || !add_ranges(&gathering))
		return false;
	vector_each(counts, &summary->running)
		if (!counts_add_instructions(*counts, summary->graph, function, &running))
			return false;
	if (!add_counts(&gathering, &running))
		return false;
	add_stretches(&gathering);
	if (summary->branch_table)
		add_branches(&gathering);
	vector_sort_by(&annotation->all, vaddr);
	return true;
}

bool annotation_add_up_lines(struct annotation *annotation, struct modules *modules,
			     uint32_t function)
{
	struct lines *lines = function_lines(modules, function);
	AUTO(map) struct map cpu_ns = { 0 }, wait_ns = { 0 };
	for (int is_summed = 0; lines && is_summed < 2; is_summed++) {
		vector_each(annotated, &annotation->all) {
			struct source_frame frames[MAX_INLINE_DEPTH];
			if (!lines_frames(lines, annotated->vaddr, frames) || !frames->file)
				continue;
			uint64_t key = hash_text(0, frames->file, strlen(frames->file));
			key = hash_mix(key, frames->line);
			if (is_summed)
				annotated->line_time =
					(struct times){ map_number(&cpu_ns, key),
							.wait_ns = map_number(&wait_ns, key) };
			else if (!map_count(&cpu_ns, key, annotated->time.cpu_ns) ||
				 !map_count(&wait_ns, key, annotated->time.wait_ns))
				return false;
		}
	}
	return true;
}

const char *describe_instruction(struct modules *modules, uint32_t function,
				 const struct annotated *annotated, char *text, size_t size)
{
	const struct x86_insn *insn = &annotated->insn;
	struct module *module = modules->functions.items[function].module;
	char plain[X86_TEXT_BYTES];
	uint64_t target = x86_target(insn, annotated->vaddr);
	bool leads = insn->class == X86_CALL || insn->class == X86_JUMP;
	const struct symbol *symbol =
		leads && module ? symbols_find(&module->symbols, target).symbol : NULL;
	const char *name = symbol && symbol->source == SOURCE_PLT ? module_plt_name(module, target)
			   : symbol && symbol->start == target	  ? symbol->name
								  : NULL;
	AUTO(free) char *readable = name ? demangle(name) : NULL;
	snprintf(text, size, readable ? "%s <%s>" : "%s",
		 x86_text(annotated->mode, annotated->bytes, insn->length, annotated->vaddr, plain),
		 readable);
	return text;
}
