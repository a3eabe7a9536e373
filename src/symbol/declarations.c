// Where DWARF says that functions are named in their sources.
#include <ctype.h>

#include "symbol/unit.h"

#define MAX_CHECKED_NAMES 32

static bool read_number(Dwarf_Die *die, unsigned name, Dwarf_Attribute *attribute,
			Dwarf_Word *value)
{
	return dwarf_formudata(die_attribute(die, name, attribute), value) == 0;
}

/** @function is among the entries of @unit, though its declaration may be another unit's. */
static bool find_declaration(struct unit *unit, Dwarf_Die *function, struct source_place *place)
{
	// dwarf_decl_file() refuses file 0, which is Clang's main file in DWARF 5.
	Dwarf_Attribute attribute;
	Dwarf_Word file, line;
	Dwarf_Half version;
	Dwarf_Die owner;
	uint8_t type;
	if (!read_number(function, DW_AT_decl_line, &attribute, &line) || !line ||
	    line > INT32_MAX || !read_number(function, DW_AT_decl_file, &attribute, &file) ||
	    dwarf_cu_info(attribute.cu, &version, &type, &owner, NULL, NULL, NULL, NULL) != 0 ||
	    (!file && version < 5))
		return false;
	// The files of a split unit are those of its skeleton.
	if (type != DW_UT_split_compile && !(unit = unit_read(unit->lines, &owner)))
		return false;
	*place = unit_place(unit, file, (unsigned)line);
	return place->file != NULL;
}

bool lines_declaration(struct lines *lines, uint64_t vaddr, struct source_place *place)
{
	struct unit *unit = unit_at(lines, vaddr);
	struct scope *function = unit ? unit_function_at(unit, vaddr) : NULL;
	return function && find_declaration(unit, &function->die, place);
}

static uint64_t entry_of(Dwarf_Die *die)
{
	Dwarf_Addr base, start = 0, end;
	if (dwarf_entrypc(die, &start) != 0)
		dwarf_ranges(die, 0, &base, &start, &end);
	return start;
}

static bool each_copy_in(struct unit *unit, Dwarf_Die *parent, unsigned depth,
			 bool (*take)(void *context, const struct inlined_copy *copy),
			 void *context)
{
	Dwarf_Die die;
	for (int end = dwarf_child(parent, &die); end == 0 && depth < MAX_NESTING;
	     end = dwarf_siblingof(&die, &die)) {
		int tag = dwarf_tag(&die);
		struct inlined_copy copy;
		if (tag == DW_TAG_inlined_subroutine && (copy.name = die_name(&die)) &&
		    (copy.entry = entry_of(&die)) && find_declaration(unit, &die, &copy.place) &&
		    !take(context, &copy))
			return false;
		if ((tag == DW_TAG_inlined_subroutine || tag == DW_TAG_lexical_block) &&
		    !each_copy_in(unit, &die, depth + 1, take, context))
			return false;
	}
	return true;
}

bool lines_each_inlined(struct lines *lines,
			bool (*take)(void *context, const struct inlined_copy *copy), void *context)
{
	AUTO(map) struct map seen = { 0 }; // a function may have several ranges
	vector_each(die, &lines->distinct_units) {
		struct unit *unit = unit_read(lines, die);
		if (!unit)
			return false;
		vector_each(function, &unit_functions(unit)->all)
			if (unit_at(lines, function->start) == unit &&
			    !map_find(&seen, (uintptr_t)function->die.addr) &&
			    (!map_add(&seen, (uintptr_t)function->die.addr) ||
			     !each_copy_in(unit, &function->die, 0, take, context)))
				return false;
	}
	return true;
}

static bool is_name_letter(char letter)
{
	return isalnum((unsigned char)letter) || letter == '_';
}

/** Tells whether @name is not on its @line of @text, but starts at its @column of another. */
static bool has_moved(const char *text, const char *name, unsigned line, size_t column)
{
	bool is_elsewhere = false;
	size_t length = strlen(name);
	for (unsigned number = 1; *text; number++) {
		size_t size = (size_t)(strchrnul(text, '\n') - text);
		if (number == line && memmem(text, size, name, length))
			return false;
		const char *at = text + column - 1;
		is_elsewhere |= column - 1 + length <= size && memcmp(at, name, length) == 0 &&
				!is_name_letter(at[length]) &&
				(at == text || !is_name_letter(at[-1]));
		text += size + (text[size] != '\0');
	}
	return is_elsewhere;
}

bool lines_have_moved(const struct source_stamp *stamp, const char *text)
{
	const struct scopes *functions = stamp->unit ? unit_functions(stamp->unit) : NULL;
	// An edit moves what follows it, and compilers mostly keep the order of the source.
	for (size_t i = functions ? functions->all.count : 0, left = MAX_CHECKED_NAMES;
	     i-- && left;) {
		Dwarf_Die *die = &functions->all.items[i].die;
		const char *name = dwarf_diename(die);
		struct source_place place;
		int column;
		if (!name || dwarf_hasattr_integrate(die, DW_AT_artificial) ||
		    dwarf_decl_column(die, &column) != 0 || column <= 0 ||
		    !find_declaration(stamp->unit, die, &place) ||
		    place.stamp.unit != stamp->unit ||
		    strcmp(place.file, unit_place(stamp->unit, stamp->file, 0).file) != 0)
			continue;
		if (has_moved(text, name, place.line, (size_t)column))
			return true;
		left--;
	}
	return false;
}
