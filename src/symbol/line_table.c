// The header and the state machine of a line number program.
#include "symbol/line_table.h"

#include <dwarf.h>

#include "base/cleanup.h"
#include "base/macros.h"

#define DWARF64_MARK UINT32_MAX
#define MAX_OPCODE 255

struct program {
	size_t offset_bytes;
	uint8_t instruction_bytes, line_range, opcode_base;
	int8_t line_base;
	bool is_statement;	       // at the start of a sequence
	const uint8_t *operand_counts; // of the standard opcodes, from 1
	struct cursor code;
};

/** Some rows in the order of the program. */
struct sequence {
	uint64_t start, end;
	size_t first, count;
};

struct sequences {
	VECTOR(struct sequence) all;
	VECTOR(struct table_row) rows;
};

static void auto_sequences(struct sequences *sequences)
{
	vector_fini(&sequences->all);
	vector_fini(&sequences->rows);
}

static struct cursor take_part(struct cursor *cursor, uint64_t size)
{
	const uint8_t *bytes = cursor_take(cursor, size);
	return (struct cursor){ bytes, bytes ? size : 0, !bytes };
}

static void skip_form(struct cursor *header, uint64_t form, size_t offset_bytes)
{
	static const uint8_t sizes[] = { [DW_FORM_data1] = 1,
					 [DW_FORM_data2] = 2,
					 [DW_FORM_data4] = 4,
					 [DW_FORM_data8] = 8,
					 [DW_FORM_data16] = MD5_BYTES };
	if (form == DW_FORM_string)
		cursor_string(header);
	else if (form == DW_FORM_udata)
		cursor_uleb128(header);
	else if (form == DW_FORM_block)
		cursor_take(header, cursor_uleb128(header));
	else if (form == DW_FORM_line_strp || form == DW_FORM_strp || form == DW_FORM_strp_sup)
		cursor_take(header, offset_bytes);
	else
		cursor_take(header,
			    form < ARRAY_SIZE(sizes) && sizes[form] ? sizes[form] : SIZE_MAX);
}

/** Reads version 5's list of folders, or of files, whose checksums go to @table if not NULL. */
static bool read_entries(struct cursor *header, size_t offset_bytes, struct line_table *table)
{
	uint64_t field_count = cursor_number(header, 1);
	const struct cursor format = *header;
	for (uint64_t i = 0; i < 2 * field_count; i++)
		cursor_uleb128(header);
	for (uint64_t left = cursor_uleb128(header); left && field_count && !header->overrun;
	     left--) {
		struct cursor fields = format;
		const uint8_t *checksum = NULL;
		for (uint64_t i = 0; i < field_count; i++) {
			uint64_t content = cursor_uleb128(&fields), form = cursor_uleb128(&fields);
			if (content == DW_LNCT_MD5 && form == DW_FORM_data16)
				checksum = cursor_take(header, MD5_BYTES);
			else
				skip_form(header, form, offset_bytes);
		}
		if (table && !vector_push(&table->checksums, checksum))
			return false;
	}
	return true;
}

/** Leaves the program's code empty if the header is damaged. Returns false without memory. */
static bool read_header(struct cursor section, struct program *program, struct line_table *table)
{
	uint64_t length = cursor_u32(&section);
	program->offset_bytes = length == DWARF64_MARK ? 8 : 4;
	struct cursor unit =
		take_part(&section, length == DWARF64_MARK ? cursor_u64(&section) : length);
	uint64_t version = cursor_number(&unit, 2);
	cursor_take(&unit, version >= 5 ? 2 : 0); // the sizes of an address and of a segment
	struct cursor header = take_part(&unit, cursor_number(&unit, program->offset_bytes));
	program->instruction_bytes = (uint8_t)cursor_number(&header, 1);
	cursor_take(&header, version >= 4); // operations to an instruction, for VLIW machines
	program->is_statement = cursor_number(&header, 1);
	program->line_base = (int8_t)cursor_number(&header, 1);
	program->line_range = (uint8_t)cursor_number(&header, 1);
	program->opcode_base = (uint8_t)cursor_number(&header, 1);
	program->operand_counts = cursor_take(&header, (size_t)program->opcode_base - 1);
	if (header.overrun || !program->line_range || version < 2 || version > 5)
		return true;
	program->code = unit;
	return version < 5 || (read_entries(&header, program->offset_bytes, NULL) &&
			       read_entries(&header, program->offset_bytes, table));
}

static void advance(const struct program *program, struct table_row *state, uint64_t instructions)
{
	state->vaddr += instructions * program->instruction_bytes;
}

/** Runs an extended opcode, and tells whether it makes a row. */
static bool run_extended(struct program *program, struct table_row *state)
{
	struct cursor operation = take_part(&program->code, cursor_uleb128(&program->code));
	uint64_t opcode = cursor_number(&operation, 1);
	if (opcode == DW_LNE_set_address)
		state->vaddr = cursor_number(&operation, MIN(operation.left, sizeof(uint64_t)));
	state->is_end = opcode == DW_LNE_end_sequence;
	return state->is_end;
}

/** Runs the next opcode, and tells whether it makes a row. */
static bool run_opcode(struct program *program, struct table_row *state)
{
	struct cursor *code = &program->code;
	unsigned opcode = (unsigned)cursor_number(code, 1);
	if (opcode >= program->opcode_base) {
		opcode -= program->opcode_base;
		advance(program, state, opcode / program->line_range);
		state->line += (uint32_t)program->line_base + opcode % program->line_range;
		return true;
	}
	switch (opcode) {
	case 0:
		return run_extended(program, state);
	case DW_LNS_copy:
		return true;
	case DW_LNS_advance_pc:
		advance(program, state, cursor_uleb128(code));
		break;
	case DW_LNS_advance_line:
		state->line += (uint32_t)cursor_sleb128(code);
		break;
	case DW_LNS_set_file:
		state->file = (uint32_t)cursor_uleb128(code);
		break;
	case DW_LNS_negate_stmt:
		state->is_statement = !state->is_statement;
		break;
	case DW_LNS_set_prologue_end:
		state->ends_prologue = true;
		break;
	case DW_LNS_const_add_pc:
		advance(program, state, (MAX_OPCODE - program->opcode_base) / program->line_range);
		break;
	case DW_LNS_fixed_advance_pc:
		state->vaddr += cursor_number(code, 2);
		break;
	default:
		for (unsigned i = 0; i < program->operand_counts[opcode - 1]; i++)
			cursor_uleb128(code);
	}
	return false;
}

/** Adds the program's next sequence, unless it is dead or damaged. */
static bool run_sequence(struct program *program, struct sequences *sequences,
			 bool (*is_live)(const void *context, uint64_t vaddr), const void *context)
{
	struct table_row state = { .file = 1, .line = 1, .is_statement = program->is_statement };
	size_t first = sequences->rows.count;
	bool is_ordered = true;
	while (program->code.left && !state.is_end) {
		if (!run_opcode(program, &state))
			continue;
		is_ordered &= sequences->rows.count == first ||
			      vector_last(&sequences->rows)->vaddr <= state.vaddr;
		if (!vector_push(&sequences->rows, state))
			return false;
		state.ends_prologue = false;
	}
	uint64_t start = state.is_end ? sequences->rows.items[first].vaddr : 0;
	if (state.is_end && is_ordered && start < state.vaddr && is_live(context, start))
		return vector_push(&sequences->all,
				   (struct sequence){ start, state.vaddr, first,
						      sequences->rows.count - first });
	sequences->rows.count = first;
	return true;
}

static int compare_sequences(const void *one, const void *other)
{
	const struct sequence *a = one, *b = other;
	return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->first, b->first);
}

bool line_table_read(struct line_table *table, struct cursor section,
		     bool (*is_live)(const void *context, uint64_t vaddr), const void *context)
{
	struct program program = { 0 };
	AUTO(sequences) struct sequences sequences = { 0 };
	if (!read_header(section, &program, table))
		return false;
	while (program.code.left)
		if (!run_sequence(&program, &sequences, is_live, context))
			return false;
	vector_sort(&sequences.all, compare_sequences);
	if (sequences.rows.count && !vector_reserve(&table->rows, sequences.rows.count))
		return false;

	// Where the linker has folded two functions into one, the first keeps the code.
	uint64_t covered = 0;
	vector_each(sequence, &sequences.all) {
		if (sequence->start < covered)
			continue;
		memcpy(table->rows.items + table->rows.count,
		       sequences.rows.items + sequence->first,
		       sequence->count * sizeof(struct table_row));
		table->rows.count += sequence->count;
		covered = sequence->end;
	}
	return true;
}

const struct table_row *line_table_find(const struct line_table *table, uint64_t vaddr)
{
	size_t after = vector_upper_bound(&table->rows, vaddr, vaddr);
	return after && !table->rows.items[after - 1].is_end ? &table->rows.items[after - 1] : NULL;
}

void line_table_fini(struct line_table *table)
{
	vector_fini(&table->rows);
	vector_fini(&table->checksums);
}
