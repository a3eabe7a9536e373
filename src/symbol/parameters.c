// Values are taken at the entry where DWARF or the ABI says where they are. Otherwise they are
// taken where a debugger would stop: after the prologue has stored them.
#include "symbol/parameters.h"

#include "base/text.h"
#include "symbol/locations.h"
#include "x86/emit.h"

#define WORD_BYTES 8

/** Where the pointer and the length are in a VALUE_SLICE. */
struct slice_layout {
	uint64_t value, length;
};

/** The places that the System V ABI has handed out so far. */
struct convention {
	bool is_known; // all before was of a kind whose passing is understood
	unsigned integers, floats, stack_bytes;
};

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;
	return dwarf_formudata(die_attribute(die, name, &attribute), &value) == 0 ? value : 0;
}

/** Stores the type of @die, without typedefs and qualifiers. Returns false for void. */
static bool type_of(Dwarf_Die *die, Dwarf_Die *type)
{
	Dwarf_Attribute attribute;
	return dwarf_formref_die(die_attribute(die, DW_AT_type, &attribute), type) &&
	       dwarf_peel_type(type, type) == 0;
}

static bool find_member(Dwarf_Die *type, const char *name, Dwarf_Die *member)
{
	for (int end = dwarf_child(type, member); !end; end = dwarf_siblingof(member, member))
		if (dwarf_tag(member) == DW_TAG_member &&
		    strcmp(dwarf_diename(member) ?: "", name) == 0)
			return true;
	return false;
}

static bool find_slice(Dwarf_Die *type, struct slice_layout *layout)
{
	static const char *const slices[][3] = {
		{ "&str", "data_ptr", "length" },
		{ "basic_string_view<char,", "_M_str", "_M_len" },
		{ "string", "str", "len" },
	};
	Dwarf_Die value, length;
	for (size_t i = 0; i < ARRAY_SIZE(slices); i++) {
		if (!starts_with(dwarf_diename(type) ?: "", slices[i][0]) ||
		    dwarf_bytesize(type) != 2 * WORD_BYTES ||
		    !find_member(type, slices[i][1], &value) ||
		    !find_member(type, slices[i][2], &length))
			continue;
		*layout = (struct slice_layout){ number_of(&value, DW_AT_data_member_location),
						 number_of(&length, DW_AT_data_member_location) };
		return true;
	}
	return false;
}

static enum value_kind kind_of_pointer(Dwarf_Die *pointer)
{
	Dwarf_Die target, member;
	if (!type_of(pointer, &target))
		return VALUE_POINTER;
	if (dwarf_tag(pointer) == DW_TAG_pointer_type && dwarf_tag(&target) == DW_TAG_base_type)
		return strcmp(dwarf_diename(&target) ?: "", "char") == 0 &&
				       dwarf_bytesize(&target) == 1
			       ? VALUE_STRING
			       : VALUE_POINTER;
	// Clang only declares the class, and the one of before C++11 has other members.
	bool is_string =
		starts_with(dwarf_diename(&target) ?: "",
			    "basic_string<char, std::char_traits<char>, std::allocator<char>") &&
		(dwarf_hasattr(&target, DW_AT_declaration) ||
		 find_member(&target, "_M_string_length", &member));
	return is_string && dwarf_tag(pointer) != DW_TAG_pointer_type ? VALUE_STRING_REFERENCE
								      : VALUE_POINTER;
}

static enum value_kind kind_of_number(Dwarf_Word encoding, int size)
{
	if (size != 1 && size != 2 && size != 4 && size != WORD_BYTES)
		return VALUE_OTHER;
	switch (encoding) {
	case DW_ATE_float:
		return size >= (int)sizeof(float) ? VALUE_FLOAT : VALUE_OTHER;
	case DW_ATE_signed:
	case DW_ATE_signed_char:
		return VALUE_SIGNED;
	case DW_ATE_unsigned:
	case DW_ATE_unsigned_char:
	case DW_ATE_boolean:
	case DW_ATE_UTF:
		return VALUE_UNSIGNED;
	default:
		return VALUE_OTHER;
	}
}

static bool list_enumerators(Dwarf_Die *type, struct parameter *parameter)
{
	Dwarf_Die die;
	for (int end = dwarf_child(type, &die); !end; end = dwarf_siblingof(&die, &die))
		if (dwarf_tag(&die) == DW_TAG_enumerator && dwarf_diename(&die) &&
		    !vector_push(&parameter->enumerators,
				 (struct enumerator){ number_of(&die, DW_AT_const_value),
						      dwarf_diename(&die) }))
			return false;
	return true;
}

/** Sets all but the locations. Returns false without memory. */
static bool take_type(Dwarf_Die *die, struct parameter *parameter, struct slice_layout *layout)
{
	Dwarf_Die type, underlying;
	*parameter = (struct parameter){ dwarf_diename(die), VALUE_OTHER, WORD_BYTES,
					 UNKNOWN_LOCATION, UNKNOWN_LOCATION };
	*layout = (struct slice_layout){ 0 };
	int tag = type_of(die, &type) ? dwarf_tag(&type) : 0;
	if (tag == DW_TAG_pointer_type || tag == DW_TAG_reference_type ||
	    tag == DW_TAG_rvalue_reference_type) {
		parameter->kind = kind_of_pointer(&type);
	} else if (tag == DW_TAG_structure_type || tag == DW_TAG_class_type) {
		parameter->kind = find_slice(&type, layout) ? VALUE_SLICE : VALUE_OTHER;
	} else if (tag == DW_TAG_base_type || tag == DW_TAG_enumeration_type) {
		Dwarf_Die *number = tag != DW_TAG_base_type && type_of(&type, &underlying)
					    ? &underlying
					    : &type;
		parameter->kind = kind_of_number(number_of(number, DW_AT_encoding) ?: DW_ATE_signed,
						 dwarf_bytesize(&type));
		parameter->size = parameter->kind ? (unsigned)dwarf_bytesize(&type) : WORD_BYTES;
	}
	return tag != DW_TAG_enumeration_type || list_enumerators(&type, parameter);
}

static struct location next_by_convention(struct convention *convention, enum value_kind kind)
{
	convention->is_known &= kind != VALUE_OTHER && kind != VALUE_SLICE;
	if (!convention->is_known)
		return UNKNOWN_LOCATION;
	if (kind == VALUE_FLOAT && convention->floats < FLOAT_ARGUMENT_REGISTERS)
		return (struct location){ (uint8_t)(BASE_XMM0 + convention->floats++) };
	if (kind != VALUE_FLOAT && convention->integers < ARGUMENT_REGISTERS)
		return (struct location){ argument_registers[convention->integers++] };
	convention->stack_bytes += WORD_BYTES;
	return (struct location){ BASE_FRAME, true, convention->stack_bytes - WORD_BYTES };
}

static bool take_parameter(struct viewpoint *view, struct convention *convention, Dwarf_Die *die,
			   struct parameter *parameter)
{
	struct slice_layout layout;
	if (!take_type(die, parameter, &layout))
		return false;
	struct location usual = next_by_convention(convention, parameter->kind);
	struct viewpoint own = { view->function, view->vaddr, view->is_entry };
	if (parameter->kind != VALUE_OTHER)
		parameter->value = location_find(&own, die, layout.value, parameter->size);
	if (parameter->kind == VALUE_SLICE)
		parameter->length = location_find(&own, die, layout.length, WORD_BYTES);
	if (own.is_too_early && usual.base != BASE_UNKNOWN)
		parameter->value = usual;
	else
		view->is_too_early |= own.is_too_early;
	return true;
}

static bool take_parameters(struct viewpoint *view, struct convention *convention,
			    Dwarf_Die *parent, struct parameters *found)
{
	Dwarf_Die die;
	for (int end = dwarf_child(parent, &die); !end && found->count < MAX_PARAMETERS;
	     end = dwarf_siblingof(&die, &die)) {
		Dwarf_Attribute attribute;
		bool is_result = false; // as Go lists those
		dwarf_formflag(die_attribute(&die, DW_AT_variable_parameter, &attribute),
			       &is_result);
		if (dwarf_tag(&die) == DW_TAG_GNU_formal_parameter_pack &&
		    parent == view->function && !take_parameters(view, convention, &die, found))
			return false;
		if (dwarf_tag(&die) == DW_TAG_formal_parameter && !is_result &&
		    !take_parameter(view, convention, &die, &found->all[found->count++]))
			return false;
	}
	return true;
}

/** Returns the address that the compiler has marked, or else that of the function's second row. */
static uint64_t find_prologue_end(const struct line_table *table, uint64_t entry, uint64_t end)
{
	uint64_t second = 0;
	for (size_t i = vector_upper_bound(&table->rows, vaddr, entry - 1);
	     i < table->rows.count && table->rows.items[i].vaddr < end; i++) {
		const struct table_row *row = &table->rows.items[i];
		if (row->ends_prologue)
			return row->vaddr;
		second = second || row->vaddr == entry ? second : row->vaddr;
	}
	return second ?: entry;
}

static bool take_result(Dwarf_Die *function, struct parameters *found)
{
	Dwarf_Die type;
	struct slice_layout layout;
	struct parameter *result = &found->result;
	found->has_result = type_of(function, &type);
	if (!take_type(function, result, &layout))
		return false;
	// A function that only the compiler calls may have lost a result that nobody uses.
	if (result->kind == VALUE_OTHER ||
	    number_of(function, DW_AT_calling_convention) == DW_CC_nocall)
		return true;
	result->value = (struct location){ result->kind == VALUE_FLOAT ? BASE_XMM0
					   : layout.value	       ? RDX
								       : RAX };
	result->length = (struct location){ layout.value ? RAX : RDX };
	return true;
}

static bool follows_abi(struct unit *unit, Dwarf_Die *function, const struct parameters *found)
{
	Dwarf_Die entries = unit_find_entries(unit);
	int language = dwarf_srclang(&entries);
	return language != DW_LANG_Rust && language != DW_LANG_Go && language != DW_LANG_D &&
	       !dwarf_hasattr(function, DW_AT_abstract_origin) &&
	       number_of(function, DW_AT_calling_convention) <= DW_CC_normal &&
	       (!found->has_result || found->result.kind != VALUE_OTHER);
}

static void clear_parameters(struct parameters *parameters)
{
	for (unsigned i = 0; i < parameters->count; i++)
		vector_fini(&parameters->all[i].enumerators);
	parameters->count = 0;
}

/** An assembler, and a compiler that is asked only for lines, name functions and no types. */
static bool has_types(struct unit *unit)
{
	Dwarf_Die entries = unit_find_entries(unit), die;
	for (int end = dwarf_child(&entries, &die); !end; end = dwarf_siblingof(&die, &die))
		if (dwarf_tag(&die) == DW_TAG_base_type || dwarf_tag(&die) == DW_TAG_imported_unit)
			return true;
	return false;
}

static void *origin_of(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	Dwarf_Die origin;
	return dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &attribute), &origin)
		       ? origin.addr
		       : NULL;
}

static bool has_copy(Dwarf_Die *parent, const void *origin, unsigned depth)
{
	Dwarf_Die die;
	for (int end = dwarf_child(parent, &die); !end && depth < MAX_NESTING;
	     end = dwarf_siblingof(&die, &die))
		if ((dwarf_tag(&die) == DW_TAG_inlined_subroutine && origin_of(&die) == origin) ||
		    has_copy(&die, origin, depth + 1))
			return true;
	return false;
}

/** It looks only in the function's own unit, which is quick. */
static bool is_inlined(struct unit *unit, Dwarf_Die *function)
{
	const void *origin = origin_of(function);
	vector_each(other, &unit_functions(unit)->all)
		if (origin && origin_of(&other->die) != origin && has_copy(&other->die, origin, 0))
			return true;
	return false;
}

int parameters_find(struct lines *lines, uint64_t entry, uint64_t first_jump,
		    struct parameters *found)
{
	struct unit *unit = unit_at(lines, entry);
	struct scope *scope = unit ? unit_function_at(unit, entry) : NULL;
	*found = (struct parameters){ entry };
	if (!scope || scope->start != entry)
		return 0;
	Dwarf_Die *function = &scope->die;
	found->is_also_inlined = is_inlined(unit, function);
	struct viewpoint view = { function, entry, true };
	if (!take_result(function, found) ||
	    !take_parameters(&view, &(struct convention){ follows_abi(unit, function, found) },
			     function, found))
		return -1;
	uint64_t later =
		view.is_too_early ? find_prologue_end(&unit->table, entry, scope->end) : entry;
	if (later == entry || later > first_jump)
		return found->count || found->has_result || has_types(unit);
	clear_parameters(found);
	found->vaddr = later;
	return take_parameters(&(struct viewpoint){ function, later }, &(struct convention){ 0 },
			       function, found)
		       ? 1
		       : -1;
}

void parameters_assume(uint64_t entry, struct parameters *found)
{
	*found = (struct parameters){ entry, ARGUMENT_REGISTERS, .has_result = true,
				      .result = { NULL, VALUE_SIGNED, WORD_BYTES, { RAX } } };
	for (unsigned i = 0; i < ARGUMENT_REGISTERS; i++)
		found->all[i] = (struct parameter){
			NULL, VALUE_SIGNED, WORD_BYTES, { argument_registers[i] }
		};
}

void parameters_fini(struct parameters *parameters)
{
	clear_parameters(parameters);
	vector_fini(&parameters->result.enumerators);
}
