// Queries on DWARF through libdw.
#include "symbol/lines.h"

#include <gelf.h>

#include "symbol/symbols.h"
#include "symbol/unit.h"

#define COMPRESS_ZSTD 2
#define MAX_ORIGIN_HOPS 16
// How libdw marks that it has looked for a supplement in vain. With NULL it would go and look.
#define NO_SUPPLEMENT ((Dwarf *)-1)

static bool add_scope(struct scopes *scopes, Dwarf_Die *die)
{
	Dwarf_Addr base, start, end;
	// Code that the linker dropped is left at address 0.
	for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		if (start && start < end &&
		    !vector_push(&scopes->all, (struct scope){ start, end, *die }))
			return false;
	return true;
}

static struct scope *find_scope(const struct scopes *scopes, uint64_t vaddr)
{
	size_t after = vector_upper_bound(&scopes->all, start, vaddr);
	return after && vaddr < scopes->all.items[after - 1].end ? &scopes->all.items[after - 1]
								 : NULL;
}

static const char *explain_failure(const struct image *image)
{
	Elf_Scn *section = image_section(image, ".debug_info");
	GElf_Chdr header;
	if (!section && image_is_go(image))
		return "Go has left out its DWARF, as it does for go test, go run and -ldflags=-w; "
		       "record what go test -c or go build makes";
	if (!section)
		return NULL;
	if (gelf_getchdr(section, &header) && header.ch_type == COMPRESS_ZSTD)
		return "its debug sections are compressed with zstd, which this libdw cannot read; "
		       "use objcopy --decompress-debug-sections";
	return "its debug sections are damaged; rebuild it";
}

static Dwarf *begin_dwarf(const struct image *image, Dwarf *supplement)
{
	Dwarf *dwarf = image && image->elf ? dwarf_begin_elf(image->elf, DWARF_C_READ, NULL) : NULL;
	if (dwarf)
		dwarf_setalt(dwarf, supplement ? supplement : NO_SUPPLEMENT);
	return dwarf;
}

static bool list_units(struct lines *lines)
{
	Dwarf_Die die;
	for (Dwarf_CU *unit = NULL; lines->dwarf && dwarf_get_units(lines->dwarf, unit, &unit, NULL,
								    NULL, &die, NULL) == 0;) {
		size_t before = lines->units.all.count;
		if (!add_scope(&lines->units, &die) ||
		    (lines->units.all.count > before && !vector_push(&lines->distinct_units, die)))
			return false;
	}
	vector_sort_by(&lines->units.all, start);
	return true;
}

/** libdw has decompressed it in place. */
static struct cursor find_line_section(const struct image *image)
{
	return image_section_bytes(image, image_section(image, ".debug_line") ? ".debug_line"
									      : ".zdebug_line");
}

struct lines *lines_open(const struct image *image, const struct image *supplement,
			 uint64_t built_ns, struct split_finder finder)
{
	struct lines *lines = calloc(1, sizeof(*lines));
	if (!lines || !image || !image->elf)
		return lines;
	lines->supplement = begin_dwarf(supplement, NULL);
	lines->dwarf = begin_dwarf(image, lines->supplement);
	lines->line_section = find_line_section(image);
	lines->built_ns = built_ns;
	lines->finder = finder;
	// Its releases differ in which of the two libdw reads.
	lines->strings = elf_getdata(image_section(image, ".debug_str"), NULL);
	lines->raw_strings = elf_rawdata(image_section(image, ".debug_str"), NULL);
	if (!list_units(lines)) {
		lines_close(lines);
		return NULL;
	}
	lines->problem = lines->units.all.count ? NULL : explain_failure(image);
	return lines;
}

void lines_close(struct lines *lines)
{
	if (!lines)
		return;
	map_each(entry, &lines->read_units) {
		struct unit *unit = entry->pointer;
		line_table_fini(&unit->table);
		vector_fini(&unit->functions.all);
	}
	map_fini_objects(&lines->read_units);
	vector_fini(&lines->units.all);
	vector_fini(&lines->distinct_units);
	dwarf_end(lines->dwarf);
	dwarf_end(lines->supplement);
	if (lines->own_strings) {
		free(lines->strings->d_buf);
		lines->strings->d_buf = lines->raw_strings->d_buf = lines->own_strings;
	}
	free(lines);
}

const char *lines_problem(const struct lines *lines)
{
	return lines->problem;
}

/** Code that the linker has dropped, or has kept from another unit, still has its rows. */
static bool owns(const void *context, uint64_t vaddr)
{
	const struct unit *unit = context;
	const struct scope *owner = find_scope(&unit->lines->units, vaddr);
	return owner && owner->die.addr == unit->die.addr;
}

struct unit *unit_read(struct lines *lines, Dwarf_Die *die)
{
	struct unit *unit =
		map_ensure_object(&lines->read_units, (uintptr_t)die->addr, sizeof(*unit));
	if (!unit || unit->lines)
		return unit;
	Dwarf_Attribute attribute;
	Dwarf_Word offset;
	*unit = (struct unit){ lines, *die,
			       dwarf_formstring(dwarf_attr(die, DW_AT_comp_dir, &attribute)) };
	struct cursor section = lines->line_section;
	if (dwarf_getsrcfiles(die, &unit->files, NULL) != 0)
		unit->files = NULL;
	if (dwarf_formudata(dwarf_attr(die, DW_AT_stmt_list, &attribute), &offset) != 0 ||
	    offset >= section.left)
		return unit;
	cursor_take(&section, offset);
	return line_table_read(&unit->table, section, owns, unit) ? unit : NULL;
}

struct unit *unit_at(struct lines *lines, uint64_t vaddr)
{
	struct scope *scope = find_scope(&lines->units, vaddr);
	return scope ? unit_read(lines, &scope->die) : NULL;
}

struct source_place unit_place(struct unit *unit, uint64_t file, unsigned line)
{
	const struct line_table *table = &unit->table;
	return (struct source_place){ unit->folder,
				      dwarf_filesrc(unit->files, file, NULL, NULL),
				      line,
				      { file < table->checksums.count ? table->checksums.items[file]
								      : NULL,
					unit->lines->built_ns, unit, file } };
}

bool lines_list_files(struct lines *lines, struct source_paths *paths)
{
	vector_each(die, &lines->distinct_units) {
		struct unit *unit = unit_read(lines, die);
		struct source_place place;
		if (!unit)
			return false;
		for (size_t i = 0; (place = unit_place(unit, i, 0)).file; i++)
			if (!vector_push(&paths->all, place))
				return false;
	}
	return true;
}

/** Adds the functions below @parent, wherever namespaces, types and other functions nest them. */
static bool add_functions(struct scopes *functions, Dwarf_Die *parent, unsigned depth)
{
	Dwarf_Die die;
	for (int end = dwarf_child(parent, &die); end == 0 && depth < MAX_NESTING;
	     end = dwarf_siblingof(&die, &die))
		if ((dwarf_tag(&die) == DW_TAG_subprogram && !add_scope(functions, &die)) ||
		    !add_functions(functions, &die, depth + 1))
			return false;
	return true;
}

const struct scopes *unit_functions(struct unit *unit)
{
	if (!unit->has_functions) {
		unit->has_functions = true;
		Dwarf_Die entries = unit_find_entries(unit);
		add_functions(&unit->functions, &entries, 0);
		vector_sort_by(&unit->functions.all, start);
	}
	return &unit->functions;
}

struct scope *unit_function_at(struct unit *unit, uint64_t vaddr)
{
	return find_scope(unit_functions(unit), vaddr);
}

/** Finds the inlined call directly inside @parent, or in a block of it, that holds @vaddr. */
static bool find_inlined(Dwarf_Die *parent, uint64_t vaddr, unsigned depth, Dwarf_Die *found)
{
	Dwarf_Die die;
	for (int end = dwarf_child(parent, &die); end == 0 && depth < MAX_NESTING;
	     end = dwarf_siblingof(&die, &die)) {
		int tag = dwarf_tag(&die);
		if (tag == DW_TAG_inlined_subroutine && dwarf_haspc(&die, vaddr) > 0) {
			*found = die;
			return true;
		}
		if (tag == DW_TAG_lexical_block && find_inlined(&die, vaddr, depth + 1, found))
			return true;
	}
	return false;
}

/** Stores the function at @vaddr and the calls inlined into it, outermost first. */
static size_t find_chain(struct unit *unit, uint64_t vaddr, Dwarf_Die chain[MAX_INLINE_DEPTH])
{
	const struct scope *function = unit_function_at(unit, vaddr);
	if (!function)
		return 0;
	chain[0] = function->die;
	size_t count = 1;
	while (count < MAX_INLINE_DEPTH && find_inlined(&chain[count - 1], vaddr, 0, &chain[count]))
		count++;
	return count;
}

Dwarf_Attribute *die_attribute(Dwarf_Die *die, unsigned name, Dwarf_Attribute *attribute)
{
	Dwarf_Die origin = *die;
	for (unsigned hops = 0; hops < MAX_ORIGIN_HOPS; hops++) {
		if (dwarf_attr(&origin, name, attribute))
			return attribute;
		if (!dwarf_attr(&origin, DW_AT_abstract_origin, attribute) &&
		    !dwarf_attr(&origin, DW_AT_specification, attribute))
			break;
		// libdw looks for a reference of DWARF 5's form in the wrong file.
		if (attribute->form == DW_FORM_ref_sup4)
			attribute->form = DW_FORM_GNU_ref_alt;
		if (!dwarf_formref_die(attribute, &origin))
			break;
	}
	return NULL;
}

const char *die_name(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(die_attribute(die, DW_AT_linkage_name, &attribute)
					?: die_attribute(die, DW_AT_name, &attribute));
}

/** Returns where @inlined was called from. */
static struct source_place find_call_site(struct unit *unit, Dwarf_Die *inlined)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file = UINT64_MAX, line = 0;
	dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file);
	dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line);
	return unit_place(unit, file, (unsigned)line);
}

static struct source_frame frame_of_place(struct source_place place)
{
	return (struct source_frame){ NULL, place.file, place.line, place.folder, place.stamp };
}

size_t lines_frames(struct lines *lines, uint64_t vaddr,
		    struct source_frame frames[MAX_INLINE_DEPTH])
{
	struct unit *unit = unit_at(lines, vaddr);
	if (!unit)
		return 0;
	Dwarf_Die chain[MAX_INLINE_DEPTH];
	size_t count = find_chain(unit, vaddr, chain);
	const struct table_row *row = line_table_find(&unit->table, vaddr);
	frames[0] =
		frame_of_place(unit_place(unit, row ? row->file : UINT64_MAX, row ? row->line : 0));
	for (size_t i = 0; i < count; i++) {
		if (i > 0)
			frames[i] = frame_of_place(find_call_site(unit, &chain[count - i]));
		frames[i].function = die_name(&chain[count - 1 - i]);
	}
	return count ? count : row != NULL;
}

bool lines_are_empty(const struct lines *lines)
{
	return !lines->units.all.count;
}

static bool place_of_row(struct unit *unit, const struct table_row *row, struct source_place *place)
{
	if (!row || row->is_end || !row->line || row->line > INT32_MAX)
		return false;
	*place = unit_place(unit, row->file, row->line);
	return place->file != NULL;
}

bool lines_place(struct lines *lines, uint64_t vaddr, struct source_place *place)
{
	struct unit *unit = unit_at(lines, vaddr);
	return unit && place_of_row(unit, line_table_find(&unit->table, vaddr), place);
}

static bool each_row_of(struct unit *unit, bool (*take)(void *context, const struct line_row *row),
			void *context)
{
	struct line_row last = { 0 };
	vector_each(raw, &unit->table.rows) {
		struct line_row row = { raw->vaddr, .is_statement = raw->is_statement };
		if (!place_of_row(unit, raw, &row.place) || !owns(unit, row.start))
			continue;
		row.end = MIN(raw[1].vaddr, find_scope(&unit->lines->units, row.start)->end);
		row.is_statement |= last.is_statement && last.place.file == row.place.file &&
				    last.place.line == row.place.line;
		if (!take(context, &row))
			return false;
		last = row;
	}
	return true;
}

bool lines_each_row(struct lines *lines, bool (*take)(void *context, const struct line_row *row),
		    void *context)
{
	vector_each(die, &lines->distinct_units) {
		struct unit *unit = unit_read(lines, die);
		if (!unit || !each_row_of(unit, take, context))
			return false;
	}
	return true;
}

/** Tells whether one path is the other, or its end from some folder on. */
static bool paths_agree(const char *path, const char *file)
{
	if (file[0] == '/' && path[0] != '/') // DWARF 4 leaves the build folder out
		return paths_agree(file, strncmp(path, "./", 2) == 0 ? path + 2 : path);
	size_t length = strlen(path), wanted = strlen(file);
	return length >= wanted && strcmp(path + length - wanted, file) == 0 &&
	       (length == wanted || path[length - wanted - 1] == '/');
}

static bool find_in_unit(struct unit *unit, const char *file, unsigned line,
			 struct addresses *found)
{
	AUTO(map) struct map served = { 0 };
	vector_each(row, &unit->table.rows) {
		struct source_place place;
		if (row->line != line || !row->is_statement || !place_of_row(unit, row, &place) ||
		    !paths_agree(place.file, file) || !owns(unit, row->vaddr))
			continue;

		// Rows come by address, so the first of each scope is the lowest.
		Dwarf_Die chain[MAX_INLINE_DEPTH];
		size_t depth = find_chain(unit, row->vaddr, chain);
		uint64_t scope = depth ? dwarf_dieoffset(&chain[depth - 1]) : 0;
		if (!map_find(&served, scope) &&
		    (!map_add(&served, scope) || !vector_push(&found->vaddrs, row->vaddr)))
			return false;
	}
	return true;
}

bool lines_find(struct lines *lines, const char *file, unsigned line, struct addresses *found)
{
	vector_each(die, &lines->distinct_units) {
		struct unit *unit = unit_read(lines, die);
		if (!unit || !find_in_unit(unit, file, line, found))
			return false;
	}
	return true;
}
