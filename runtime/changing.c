// Self-checking translations, and the copies of the program's code that the decoder gets.
#include "changing.h"

#include "note.h"
#include "regions.h"
#include "seals.h"
#include "switch.h"
#include "table.h"
#include "x86/emit_compute.h"

#define MAX_UNIT_BYTES 96

/** One translation. It is on the list of the line in which it starts. */
struct unit {
	struct unit *next;
	const struct exit_stub *stub; // behind its door when that is shut
	uint32_t offset;	      // in the line
	uint32_t size;
};

/** The bytes last sent to the recorder for one address. Every unit agrees with them. */
struct line {
	struct line *next;
	uint64_t vaddr;
	struct unit *units;
	uint8_t bytes[CODE_LINE_BYTES];
};

static struct table lines;
static struct line *all_lines;
static struct unit *free_units;
static struct pool pool;

void changing_emit_door(struct translation *t)
{
	cache_add(t->pc, t->code);
	mark(t, t->pc, 0);
	uint8_t *displacement = emit_patchable_branch(&t->code, X86_ALWAYS);
	patch_branch(displacement, cache_new_stub(t->zone, EXIT_REFRESH, t->pc,
						  (uint32_t)(displacement - t->zone->start)));
}

static void free_first_unit(struct unit **list)
{
	struct unit *unit = *list;
	*list = unit->next;
	unit->next = free_units;
	free_units = unit;
}

/** Drops the units of @line that hold a byte of @changed which is not that in @fresh, if given. */
static void drop_units(struct line *line, const struct line *changed, const uint8_t *fresh)
{
	for (struct unit **list = &line->units; *list;) {
		const struct unit *unit = *list;
		int64_t start = (int64_t)(line->vaddr + unit->offset - changed->vaddr);
		int64_t end = MIN(start + unit->size, (int64_t)CODE_LINE_BYTES);
		start = MAX(start, 0);
		if (start < end && (!fresh || memcmp(changed->bytes + start, fresh + start,
						     (size_t)(end - start)) != 0)) {
			cache_link(unit->stub, unit->stub->code);
			free_first_unit(list);
		} else {
			list = &(*list)->next;
		}
	}
}

static void drop_units_over(struct line *line, const uint8_t *fresh)
{
	struct line *before = table_find(&lines, line->vaddr - CODE_LINE_BYTES);
	if (before)
		drop_units(before, line, fresh);
	drop_units(line, line, fresh);
}

/** Returns the line at @vaddr, sent anew if its bytes from @start to @end are not @fresh ones. */
static struct line *publish_line(uint64_t vaddr, const uint8_t *fresh, size_t start, size_t end)
{
	struct line *line = table_find(&lines, vaddr);
	if (line && memcmp(line->bytes + start, fresh + start, end - start) == 0)
		return line;
	if (line) {
		drop_units_over(line, fresh);
	} else {
		line = pool_allocate(&pool, sizeof(*line));
		line->vaddr = vaddr;
		line->next = all_lines;
		all_lines = line;
		table_add(&lines, vaddr, line);
	}

	// The doors were shut before this time, so no thread that logs a later one runs old units.
	memcpy(line->bytes, fresh, CODE_LINE_BYTES);
	note_send((struct note){ NOTE_CODE, .time_ns = clock_next_ns(), .range.start = vaddr },
		  fresh, CODE_LINE_BYTES);
	cache_epoch++;
	return line;
}

static bool only_reads_memory(const struct x86_insn *insn)
{
	unsigned extension = insn->modrm >> 3 & 7;
	if (insn->map == X86_MAP_0F) {
		switch (insn->opcode) {
		case 0x10: // vector loads and arithmetic, prefetch, nop, cmov, movzx and movsx
		case 0x18 ... 0x1f:
		case 0x28:
		case 0x40 ... 0x6f:
		case 0xaf:
		case 0xb6 ... 0xb7:
		case 0xbe ... 0xbf:
			return true;
		default:
			return false;
		}
	}
	if (insn->map != X86_MAP_ONE_BYTE)
		return false;
	switch (insn->opcode) {
	case 0x00 ... 0x37: // arithmetic
		return insn->opcode & 2;
	case 0x80 ... 0x83:
		return extension == 7;
	case 0x38 ... 0x3b: // cmp, movsxd, test, mov and lea
	case 0x63:
	case 0x84 ... 0x85:
	case 0x8a ... 0x8b:
	case 0x8d:
		return true;
	default:
		return false;
	}
}

/** Tells whether @insn may overwrite the instructions that follow it. Stack slots never do. */
static bool may_write_code(const struct x86_insn *insn)
{
	if (!insn->modrm_offset) // moffs stores, movs and stos
		return insn->map == X86_MAP_ONE_BYTE && (insn->opcode & 0xf0) == 0xa0;
	return x86_has_memory_operand(insn) && x86_modrm_base(insn) != RSP &&
	       !only_reads_memory(insn);
}

/** Returns how many of @size bytes make one unit, and in @count how many instructions. */
static size_t measure_unit(const uint8_t *bytes, size_t size, unsigned *count)
{
	size_t used = 0;
	for (*count = 1;; ++*count) {
		struct x86_insn insn;
		if (x86_decode(bytes + used, size - used, &insn) != X86_DECODED)
			return MIN(used + X86_MAX_LENGTH, size);
		used += insn.length;
		if (insn.class != X86_PLAIN || may_write_code(&insn) || used == size ||
		    used + X86_MAX_LENGTH > MAX_UNIT_BYTES)
			return used;
	}
}

static void emit_check_end(struct translation *t)
{
	mark(t, t->pc, MARK_SPILLED(RAX) | MARK_SPILLED(RCX) | MARK_FLAGS_IN_AX);
	emit_flags_from_ax(&t->code);
	mark(t, t->pc, MARK_SPILLED(RAX) | MARK_SPILLED(RCX));
	unspill(t, RAX);
	unspill(t, RCX);
}

/** Emits a unit's check, which leaves by @stub, and returns where the unit starts. */
static uint8_t *emit_check(struct translation *t, const uint8_t *bytes, size_t size,
			   const struct exit_stub *stub, struct page *page)
{
	uint8_t *stale = t->code;
	emit_check_end(t);
	emit_jump(&t->code, stub);

	uint8_t *start = t->code;
	mark(t, t->pc, 0);
	spill(t, RAX);
	spill(t, RCX);
	mark(t, t->pc, MARK_SPILLED(RAX) | MARK_SPILLED(RCX));
	emit_flags_to_ax(&t->code);
	mark(t, t->pc, MARK_SPILLED(RAX) | MARK_SPILLED(RCX) | MARK_FLAGS_IN_AX);

	// The decoder takes the bytes as of the thread's last timestamp, which must not be older.
	emit_compare_gs_u32(&t->code, offsetof(struct thread, epoch), cache_epoch);
	patch_branch(emit_branch(&t->code, X86_BELOW), stale);

	if (page->state < PAGE_SEALED) {
		emit_move_constant(&t->code, RCX, (uint64_t)&page->countdown);
		emit_count_down(&t->code, RCX, 0);
		patch_branch(emit_branch(&t->code, X86_SIGN), stale);
	}
	emit_move_constant(&t->code, RCX, t->pc);
	size_t step = size < 4 ? 1 : 4;
	for (size_t next = 0; next < size; next += step) {
		size_t at = MIN(next, size - step);
		if (step == 1)
			emit_compare_u8(&t->code, RCX, (int32_t)at, bytes[at]);
		else
			emit_compare_u32(&t->code, RCX, (int32_t)at, load_u32(bytes + at));
		patch_branch(emit_branch(&t->code, X86_NOT_EQUAL), stale);
	}
	emit_check_end(t);
	return start;
}

static void add_unit(struct line *line, struct unit fields)
{
	struct unit *unit = free_units;
	if (unit)
		free_units = unit->next;
	else
		unit = pool_allocate(&pool, sizeof(*unit));
	*unit = fields;
	unit->next = line->units;
	line->units = unit;
}

static bool has_unit(const struct line *line, size_t offset)
{
	for (const struct unit *unit = line->units; unit; unit = unit->next)
		if (unit->offset == offset)
			return true;
	return false;
}

static bool read_line(uint64_t vaddr, uint8_t *bytes)
{
	const struct region *region = region_at(vaddr);
	return region && region->executable && region->changing &&
	       copy_checked(bytes, (const void *)vaddr, CODE_LINE_BYTES);
}

bool changing_read(uint64_t pc, struct unit_bytes *unit)
{
	uint64_t vaddr = ALIGN_DOWN(pc, CODE_LINE_BYTES);
	size_t offset = pc - vaddr;
	uint8_t *second = unit->lines + CODE_LINE_BYTES;
	if (!read_line(vaddr, unit->lines))
		return false;
	size_t available = CODE_LINE_BYTES - offset;
	if (available < MAX_UNIT_BYTES && read_line(vaddr + CODE_LINE_BYTES, second))
		available += CODE_LINE_BYTES;

	unit->size = measure_unit(unit->lines + offset, available, &unit->instructions);
	size_t end = offset + unit->size;
	unit->line = publish_line(vaddr, unit->lines, offset, MIN(end, CODE_LINE_BYTES));
	if (end > CODE_LINE_BYTES)
		publish_line(vaddr + CODE_LINE_BYTES, second, 0, end - CODE_LINE_BYTES);
	return true;
}

void changing_publish(uint64_t start, uint64_t end)
{
	uint8_t bytes[CODE_LINE_BYTES];
	for (uint64_t vaddr = start; vaddr < end && read_line(vaddr, bytes);
	     vaddr += CODE_LINE_BYTES)
		publish_line(vaddr, bytes, 0, CODE_LINE_BYTES);
}

static const uint8_t *translate_unit(const struct exit_stub *stub, struct unit_bytes *unit,
				     struct page *page)
{
	uint64_t pc = (uint64_t)stub->pc;
	struct translation t;
	uint32_t generation = cache_generation;
	translation_begin(&t, pc);
	if (generation != cache_generation)
		return NULL;

	const uint8_t *bytes = unit->lines + pc % CODE_LINE_BYTES;
	uint8_t *start = emit_check(&t, bytes, unit->size, stub, page);
	enum sequel sequel = SEQUEL_NEXT;
	while (unit->instructions-- && sequel == SEQUEL_NEXT)
		sequel = translate_instruction(&t, bytes + (t.pc - pc), unit->size - (t.pc - pc));
	if (sequel != SEQUEL_NONE)
		translate_jump_away(&t);
	translation_end(&t);
	return start;
}

bool changing_refresh(const struct exit_stub *stub)
{
	uint64_t pc = (uint64_t)stub->pc;
	size_t offset = pc % CODE_LINE_BYTES;
	struct unit_bytes unit;
	if (!changing_read(pc, &unit))
		return false;
	struct page *page = seals_visit(pc);
	if (page->state == PAGE_PROTECTED || page->state == PAGE_SEALED)
		changing_read(pc, &unit); // it may have been written to until just now
	if (has_unit(unit.line, offset))
		return true; // it was only the thread's epoch that was old, or the page's countdown

	uint32_t generation = cache_generation;
	const uint8_t *code = seals_translate(pc) ?: translate_unit(stub, &unit, page);
	if (generation != cache_generation)
		return true; // the door is gone; the dispatcher will make another
	add_unit(unit.line, (struct unit){ NULL, stub, (uint32_t)offset, (uint32_t)unit.size });
	cache_link(stub, code);
	return true;
}

void changing_drop(uint64_t start, uint64_t end)
{
	if ((end - start) / CODE_LINE_BYTES > lines.count) {
		for (struct line *line = all_lines; line; line = line->next)
			if (line->vaddr >= start && line->vaddr < end)
				drop_units_over(line, NULL);
		return;
	}
	for (uint64_t vaddr = start; vaddr < end; vaddr += CODE_LINE_BYTES) {
		struct line *line = table_find(&lines, vaddr);
		if (line)
			drop_units_over(line, NULL);
	}
}

void changing_forget_units(void)
{
	for (struct line *line = all_lines; line; line = line->next)
		while (line->units)
			free_first_unit(&line->units);
}
