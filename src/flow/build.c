// Decoding instructions into blocks.
#include "flow/build.h"
#include "flow/changing.h"

#define MAX_BLOCK_INSTRUCTIONS 4096
#define MAX_FOLLOWED_JUMPS 4

/** Code to make a block from. All positions are in the block's own terms; see block_detail. */
struct source {
	const uint8_t *bytes; // of `start`
	uint64_t start;
	uint64_t floor, ceiling; // of the part of the function around `start`
	uint64_t limit;		 // of the bytes
	uint32_t module;
	uint32_t function;
	int32_t from_entry;
	uint64_t bias, file_bias; // of changing code, and of a file that it lies over
	bool is_split;
	uint8_t flags;
	uint8_t mode;
};

static const struct map_entry *find_watch(const struct graph *graph, const struct source *source,
					  uint64_t at)
{
	if (likely(!graph->watched.count))
		return NULL;
	const struct map_entry *entry = map_find(
		&graph->watched, block_key(source->module, at + source->bias - source->file_bias));
	if (!entry && source->flags & BLOCK_CHANGING)
		entry = map_find(&graph->watched, block_key(ANY_CHANGING_CODE, at + source->bias));
	return entry;
}

static bool decode_at(const struct source *source, uint64_t at, struct x86_insn *insn)
{
	return at < source->limit &&
	       x86_decode_in(source->mode, source->bytes + (int64_t)(at - source->start),
			     source->limit - at, insn) == X86_DECODED;
}

static unsigned far_flags(const struct x86_insn *insn)
{
	if (x86_enters_guest(insn))
		return BRANCH_CALL | BRANCH_VM_ENTRY;
	if (x86_is_escaped(insn, 0x01)) // vmcall, or the return from an event
		return insn->modrm == 0xc1 ? BRANCH_CALL | BRANCH_SYSTEM
					   : BRANCH_RETURN | BRANCH_INTERRUPT;
	switch (insn->opcode) {
	case 0x05: // syscall
	case 0x34: // sysenter
		return BRANCH_CALL | BRANCH_SYSTEM;
	case 0x07: // sysret
	case 0x35: // sysexit
		return BRANCH_RETURN | BRANCH_SYSTEM;
	case 0xca:
	case 0xcb:
		return BRANCH_RETURN;
	case 0xcf: // iret
		return BRANCH_RETURN | BRANCH_INTERRUPT;
	case 0x9a:
	case 0xea:
	case 0xff:
		return insn->opcode == 0x9a || (insn->modrm >> 3 & 7) == 3 ? BRANCH_CALL : 0;
	default:
		return BRANCH_CALL | BRANCH_INTERRUPT;
	}
}

static uint16_t branch_flags(const struct x86_insn *insn)
{
	static const uint16_t flags[] = {
		[X86_CONDITIONAL] = BRANCH | BRANCH_CONDITIONAL,
		[X86_JUMP] = BRANCH,
		[X86_CALL] = BRANCH | BRANCH_CALL,
		[X86_JUMP_INDIRECT] = BRANCH | BRANCH_INDIRECT,
		[X86_CALL_INDIRECT] = BRANCH | BRANCH_CALL | BRANCH_INDIRECT,
		[X86_RETURN] = BRANCH | BRANCH_RETURN,
	};
	return insn->class == X86_FAR ? (uint16_t)(BRANCH | far_flags(insn)) : flags[insn->class];
}

/** Decodes up to the first instruction that needs trace, or that another block must start with. */
static unsigned scan(const struct graph *graph, const struct source *source,
		     struct block_detail *detail)
{
	unsigned most = graph->single_instructions ? 1 : MAX_BLOCK_INSTRUCTIONS;
	unsigned jumps = source->flags & BLOCK_CHANGING ? 0 : MAX_FOLLOWED_JUMPS;
	unsigned count = 0;
	*detail = (struct block_detail){ .bytes = source->bytes,
					 .start = source->start,
					 .end = source->start,
					 .size = (uint32_t)MIN(source->limit - source->start,
							       UINT32_MAX),
					 .module = source->module,
					 .class = BLOCK_NO_CODE,
					 .mode = source->mode };
	struct x86_insn insn;
	for (uint64_t at = source->start; decode_at(source, at, &insn);) {
		detail->class = x86_is_call_to_next(&insn) ? X86_PLAIN
				: x86_writes_cr3(&insn)	   ? BLOCK_WRITES_CR3
							   : insn.class;
		detail->end = at + insn.length;
		detail->last_length = insn.length;
		detail->branch = branch_flags(&insn);
		detail->displacement = insn.class == X86_PLAIN ? 0 : insn.displacement;
		at = detail->end + (uint64_t)(int64_t)detail->displacement;
		bool goes_on = detail->class == X86_PLAIN || (detail->class == X86_JUMP && jumps--);
		goes_on &= !(detail->branch && graph->ends_at_branches);
		if (++count == most || !goes_on || at < source->floor || at >= source->ceiling ||
		    find_watch(graph, source, at))
			break;
	}
	return count;
}

static enum shortcut pick_shortcut(const struct block_detail *detail, const struct source *source)
{
	if (source->is_split || detail->end > UINT32_MAX)
		return SHORTCUT_NONE;
	switch (detail->class) {
	case X86_CONDITIONAL:
		return SHORTCUT_CONDITIONAL;
	case X86_CALL:
		return SHORTCUT_CALL;
	case X86_RETURN:
		return SHORTCUT_RETURN;
	case X86_JUMP_INDIRECT:
		return SHORTCUT_INDIRECT_JUMP;
	case X86_CALL_INDIRECT:
		return SHORTCUT_INDIRECT_CALL;
	case X86_PLAIN:
	case X86_JUMP:
		return SHORTCUT_GOTO; // until graph_connect() knows better
	default:
		return SHORTCUT_NONE;
	}
}

static struct block *add_block(struct graph *graph, const struct source *source,
			       struct block_detail detail, unsigned instructions)
{
	const struct map_entry *watch = find_watch(graph, source, source->start);

	detail.watch_site = watch ? (uint32_t)watch->number : 0;
	detail.from_entry = source->from_entry;
	graph_await_walks(graph);
	detail.block = arena_alloc(&graph->blocks, sizeof(struct block));
	if (!detail.block)
		return NULL;
	*detail.block = (struct block){
		.index = (uint32_t)graph->details.count,
		.function = source->function,
		.end = (uint32_t)detail.end,
		.instructions = (uint16_t)instructions,
		.shortcut =
			(uint8_t)(pick_shortcut(&detail, source) + (watch ? SHORTCUT_WATCHED : 0)),
		.flags = source->flags,
	};
	return vector_push(&graph->details, detail) ? detail.block : NULL;
}

bool build_missing_block(struct graph *graph)
{
	struct source source = { .function = FUNCTION_UNKNOWN };
	return add_block(graph, &source, (struct block_detail){ .class = BLOCK_NO_CODE }, 0) !=
	       NULL;
}

bool locate_function(struct graph *graph, const struct view *view, const struct mapping *mapping,
		     uint64_t vaddr, uint64_t *module_vaddr, struct extent *extent)
{
	struct modules *modules = graph->modules;
	struct jit_query query = { vaddr, 0, UINT64_MAX };
	if (modules->functions.count == modules->functions.capacity)
		graph_await_walks(graph); // one more would move them
	const struct jit_name *name =
		view && mapping->module->jit_pid
			? space_find_name(view->space, modules, view->time_ns, &query)
			: NULL;
	if (name) {
		*module_vaddr = vaddr;
		*extent = (struct extent){ module_function_at(modules, name->module, name->start),
					   query.start, query.end };
		return extent->function != FUNCTION_NONE;
	}
	if (!module_locate(modules, mapping->module, vaddr - mapping->bias, vaddr - mapping->start,
			   module_vaddr, extent))
		return false;
	extent->start = MAX(extent->start, query.start);
	extent->end = MIN(extent->end, query.end);
	return true;
}

/** Finds the function of @source, whose start is at @offset in @mapping, and bounds it by that. */
static bool find_function(struct graph *graph, const struct view *view,
			  const struct mapping *mapping, uint64_t offset, struct source *source)
{
	uint64_t vaddr, mapped_before = offset + mapping->bias - mapping->start;
	struct extent extent;
	if (!locate_function(graph, view, mapping, offset + mapping->bias, &vaddr, &extent))
		return false;

	const struct function *function = &graph->modules->functions.items[extent.function];
	source->module = function->module->id;
	source->function = extent.function;
	source->from_entry = (int32_t)(vaddr - function->vaddr);
	source->flags |=
		(function->vaddr == vaddr ? BLOCK_ENTRY : 0) | (function->is_stub ? BLOCK_STUB : 0);
	if (function->switches_threads && function->vaddr == vaddr)
		source->flags |= BLOCK_SWITCH;
	source->floor = source->start - MIN(vaddr - extent.start, mapped_before);
	source->ceiling = source->start + MIN(extent.end - vaddr, source->limit - source->start);
	return true;
}

struct block *build_file_block(struct graph *graph, enum x86_mode mode,
			       const struct mapping *mapping, uint64_t vaddr)
{
	const struct image *image = mapping->module->image;
	uint64_t offset = vaddr - mapping->bias;
	struct source source = { .bytes = image->bytes + offset,
				 .start = offset,
				 .mode = (uint8_t)mode,
				 .limit =
					 offset + MIN(image->size - offset, mapping->end - vaddr) };
	if (!find_function(graph, NULL, mapping, offset, &source))
		return NULL;
	struct block_detail detail;
	unsigned instructions = scan(graph, &source, &detail);
	return add_block(graph, &source, detail, instructions);
}

static uint64_t content_key(const struct source *source, size_t size)
{
	uint64_t hash = (source->bias + source->start) ^ (uint64_t)source->function << 40;
	for (size_t i = 0; i < size; i++)
		hash = hash_mix(hash, source->bytes[i]);
	return hash;
}

static bool is_same_code(const struct graph *graph, const struct block *block,
			 const struct source *source, const struct block_detail *detail)
{
	const struct block_detail *known = block_detail(graph, block);
	return block->function == source->function && known->start == detail->start &&
	       known->end == detail->end && known->mode == detail->mode &&
	       memcmp(known->bytes, source->bytes, detail->end - detail->start) == 0;
}

struct block *build_changing_block(struct graph *graph, const struct view *view,
				   const struct mapping *mapping, struct code_bytes code,
				   struct map *known)
{
	uint64_t bias = changing_bias(code.vaddr);
	struct source source = { .bytes = code.bytes,
				 .start = code.vaddr - bias,
				 .limit = code.vaddr - bias + code.size,
				 .bias = bias,
				 .file_bias = mapping->bias,
				 .is_split = code.is_split,
				 .flags = BLOCK_CHANGING,
				 .mode = code.is_split ? (uint8_t)view->mode : X86_MODE_64 };
	if (!find_function(graph, view, mapping, code.vaddr - mapping->bias, &source))
		return NULL;
	struct block_detail detail;
	unsigned instructions = scan(graph, &source, &detail);
	size_t size = detail.end - detail.start;
	uint64_t key = content_key(&source, size) + code.is_split;
	struct block *block = map_get(known, key);
	if (block && is_same_code(graph, block, &source, &detail))
		return block;

	detail.size = (uint32_t)size;
	detail.bytes = arena_copy(&graph->saved_code, source.bytes, size);
	block = detail.bytes ? add_block(graph, &source, detail, instructions) : NULL;
	return block && map_put(known, key, block) ? block : NULL;
}

bool block_is_in_place(struct graph *graph, const struct view *view, const struct mapping *mapping,
		       const struct block *block, uint64_t vaddr)
{
	struct extent extent;
	uint64_t module_vaddr;
	if (!locate_function(graph, view, mapping, vaddr, &module_vaddr, &extent))
		return false;
	const struct block_detail *detail = block_detail(graph, block);
	uint64_t entry = graph->modules->functions.items[extent.function].vaddr;
	return extent.function == block->function &&
	       (int32_t)(module_vaddr - entry) == detail->from_entry &&
	       extent.end - module_vaddr > detail->size - detail->last_length;
}
