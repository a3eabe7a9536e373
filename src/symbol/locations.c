// Only the expressions that compilers give to parameters near the entry are understood.
#include "symbol/locations.h"

#include "x86/emit.h"

#define DWARF_XMM0 17
#define XMM_REGISTERS 16

const uint8_t argument_registers[ARGUMENT_REGISTERS] = { RDI, RSI, RDX, RCX, R8, R9 };

struct expression {
	Dwarf_Attribute *attribute;
	const Dwarf_Op *ops;
	size_t count;
};

static uint8_t base_of(uint64_t dwarf_register)
{
	static const uint8_t first[] = { RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP };
	if (dwarf_register < X86_REGISTERS)
		return dwarf_register < sizeof(first) ? first[dwarf_register]
						      : (uint8_t)dwarf_register;
	return dwarf_register - DWARF_XMM0 < XMM_REGISTERS
		       ? (uint8_t)(dwarf_register - DWARF_XMM0 + BASE_XMM0)
		       : BASE_UNKNOWN;
}

static bool is_register(const Dwarf_Op *op)
{
	return (op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31) || op->atom == DW_OP_regx;
}

static struct location register_of(const Dwarf_Op *op)
{
	return (struct location){ base_of(
		op->atom == DW_OP_regx ? op->number : op->atom - (unsigned)DW_OP_reg0) };
}

static bool find_expression(Dwarf_Attribute *attribute, uint64_t vaddr, struct expression *found)
{
	Dwarf_Op *ops;
	if (!attribute || dwarf_getlocation_addr(attribute, vaddr, &ops, &found->count, 1) != 1)
		return false;
	found->attribute = attribute;
	found->ops = ops;
	return found->count;
}

static struct location find_frame_base(const struct viewpoint *view)
{
	Dwarf_Attribute attribute;
	struct expression base;
	if (!find_expression(dwarf_attr(view->function, DW_AT_frame_base, &attribute), view->vaddr,
			     &base) ||
	    base.count != 1)
		return UNKNOWN_LOCATION;
	return base.ops->atom == DW_OP_call_frame_cfa ? (struct location){ BASE_FRAME }
	       : is_register(base.ops)		      ? register_of(base.ops)
						      : UNKNOWN_LOCATION;
}

static bool read_constant(const Dwarf_Op *op, uint64_t *value)
{
	bool is_literal = op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31;
	*value = is_literal ? op->atom - (unsigned)DW_OP_lit0 : op->number;
	return is_literal || (op->atom >= DW_OP_const1u && op->atom <= DW_OP_consts);
}

/** Returns what the first operation pushes. */
static struct location evaluate_first(const struct viewpoint *view, struct expression expression)
{
	const Dwarf_Op *op = expression.ops;
	Dwarf_Attribute inner;
	struct expression entry;
	uint64_t constant;
	if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
		return (struct location){ base_of(op->atom - (unsigned)DW_OP_breg0),
					  .offset = (int64_t)op->number };
	if (op->atom == DW_OP_fbreg)
		return (struct location){ find_frame_base(view).base,
					  .offset = (int64_t)op->number };
	if (op->atom == DW_OP_call_frame_cfa)
		return (struct location){ BASE_FRAME };
	if (op->atom == DW_OP_addr)
		return (struct location){ BASE_PC, .offset = (int64_t)(op->number - view->vaddr) };
	if (read_constant(op, &constant))
		return (struct location){ BASE_ZERO, .offset = (int64_t)constant };
	bool is_entry_value = op->atom == DW_OP_entry_value || op->atom == DW_OP_GNU_entry_value;
	if (is_entry_value && view->is_entry &&
	    dwarf_getlocation_attr(expression.attribute, op, &inner) == 0 &&
	    find_expression(&inner, view->vaddr, &entry) && entry.count == 1 &&
	    is_register(entry.ops))
		return register_of(entry.ops);
	return UNKNOWN_LOCATION;
}

static struct location from_bytes(Dwarf_Block block, uint64_t offset, unsigned size)
{
	struct location location = { BASE_ZERO };
	if (offset + size > block.length)
		return UNKNOWN_LOCATION;
	memcpy(&location.offset, block.data + offset, size);
	return location;
}

/** Tells whether @count operations at @ops leave the low @size bytes of a value as they are. */
static bool only_narrow(const Dwarf_Op *ops, size_t count, unsigned size)
{
	uint64_t mask, all = UINT64_MAX >> (64 - 8 * size);
	for (size_t i = 0; i < count; i++) {
		if (ops[i].atom == DW_OP_convert || ops[i].atom == DW_OP_GNU_convert)
			continue;
		// A bool is masked with 1, though the ABI has its whole byte right.
		if (i + 1 == count || !read_constant(&ops[i], &mask) ||
		    ops[++i].atom != DW_OP_and ||
		    ((mask & all) != all && !(mask == 1 && size == 1)))
			return false;
	}
	return true;
}

/** Takes an expression without pieces. */
static struct location evaluate(const struct viewpoint *view, struct expression expression,
				uint64_t offset, unsigned size)
{
	const Dwarf_Op *ops = expression.ops;
	Dwarf_Block block;
	if (!expression.count)
		return UNKNOWN_LOCATION;
	if (expression.count == 1 && is_register(ops))
		return offset ? UNKNOWN_LOCATION : register_of(ops);
	if (ops->atom == DW_OP_implicit_value &&
	    dwarf_getlocation_implicit_value(expression.attribute, ops, &block) == 0)
		return from_bytes(block, offset, size);
	struct location location = evaluate_first(view, expression);
	if (expression.count == 1)
		return (struct location){ location.base, true, location.offset + (int64_t)offset };
	return !offset && ops[expression.count - 1].atom == DW_OP_stack_value &&
			       only_narrow(ops + 1, expression.count - 2, size)
		       ? location
		       : UNKNOWN_LOCATION;
}

static struct location evaluate_piece(const struct viewpoint *view, struct expression whole,
				      uint64_t offset, unsigned size)
{
	struct expression piece = { whole.attribute, whole.ops, 0 };
	for (const Dwarf_Op *op = whole.ops; op < whole.ops + whole.count; op++) {
		if (op->atom != DW_OP_piece) {
			piece.count++;
			continue;
		}
		if (offset < op->number)
			return offset + size <= op->number ? evaluate(view, piece, offset, size)
							   : UNKNOWN_LOCATION;
		offset -= op->number;
		piece = (struct expression){ whole.attribute, op + 1, 0 };
	}
	return evaluate(view, piece, offset, size);
}

static struct location find_constant(Dwarf_Die *parameter, uint64_t offset, unsigned size)
{
	Dwarf_Attribute storage, *attribute = dwarf_attr(parameter, DW_AT_const_value, &storage);
	Dwarf_Block block;
	Dwarf_Word value;
	if (attribute && dwarf_formblock(attribute, &block) == 0)
		return from_bytes(block, offset, size);
	return attribute && !offset && dwarf_formudata(attribute, &value) == 0
		       ? (struct location){ BASE_ZERO, .offset = (int64_t)value }
		       : UNKNOWN_LOCATION;
}

/** One location for a whole function ignores its prologue, which has yet to put the value there. */
static bool holds_at_entry(struct location location, bool is_for_whole_function)
{
	if (location.base == BASE_FRAME)
		return location.offset >= 0;
	if (location.base > BASE_FRAME)
		return true;
	if (location.is_in_memory)
		return false;
	return !is_for_whole_function ||
	       memchr(argument_registers, location.base, ARGUMENT_REGISTERS) ||
	       (unsigned)location.base - BASE_XMM0 < FLOAT_ARGUMENT_REGISTERS;
}

struct location location_find(struct viewpoint *view, Dwarf_Die *parameter, uint64_t offset,
			      unsigned size)
{
	Dwarf_Attribute storage, *attribute = dwarf_attr(parameter, DW_AT_location, &storage);
	struct expression expression;
	Dwarf_Block block;
	if (!attribute)
		return find_constant(parameter, offset, size);
	if (!find_expression(attribute, view->vaddr, &expression)) {
		view->is_too_early = true;
		return UNKNOWN_LOCATION;
	}
	struct location location = evaluate_piece(view, expression, offset, size);
	if (!view->is_entry || holds_at_entry(location, dwarf_formblock(attribute, &block) == 0))
		return location;
	view->is_too_early = true;
	return UNKNOWN_LOCATION;
}
