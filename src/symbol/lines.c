// Queries on DWARF through libdw.
#include "symbol/lines.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

#include "base/map.h"

#define COMPRESS_ZSTD 2
#define MAX_NESTING 256
// How libdw marks that it has looked for a supplement in vain. With NULL it would go and look.
#define NO_SUPPLEMENT ((Dwarf *)-1)

/** Addresses and the entry that describes them. */
struct scope {
	uint64_t start, end;
	Dwarf_Die die;
};

struct scopes {
	VECTOR(struct scope) all; // by address
};

struct lines {
	Dwarf *dwarf, *supplement;
	const char *problem;
	// libdw finds units only through .debug_aranges, which Clang leaves out.
	struct scopes units;
	VECTOR(Dwarf_Die) distinct_units; // each once, though it may have many ranges
	struct map functions;		  // of each unit that was asked about, by its offset
};

static int compare_scopes(const void *one, const void *other)
{
	return COMPARE(((const struct scope *)one)->start, ((const struct scope *)other)->start);
}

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
	vector_sort(&lines->units.all, compare_scopes);
	return true;
}

struct lines *lines_open(const struct image *image, const struct image *supplement)
{
	struct lines *lines = calloc(1, sizeof(*lines));
	if (!lines || !image || !image->elf)
		return lines;
	lines->supplement = begin_dwarf(supplement, NULL);
	lines->dwarf = begin_dwarf(image, lines->supplement);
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
	map_each(entry, &lines->functions) {
		vector_fini(&((struct scopes *)entry->pointer)->all);
		free(entry->pointer);
	}
	map_fini(&lines->functions);
	vector_fini(&lines->units.all);
	vector_fini(&lines->distinct_units);
	dwarf_end(lines->dwarf);
	dwarf_end(lines->supplement);
	free(lines);
}

const char *lines_problem(const struct lines *lines)
{
	return lines->problem;
}

static const char *folder_of(Dwarf_Die *unit)
{
	Dwarf_Attribute attribute;
	return dwarf_formstring(dwarf_attr(unit, DW_AT_comp_dir, &attribute));
}

bool lines_list_files(struct lines *lines, struct source_paths *paths)
{
	vector_each(unit, &lines->distinct_units) {
		Dwarf_Files *files;
		size_t count = 0;
		dwarf_getsrcfiles(unit, &files, &count);
		for (size_t i = 0; i < count; i++) {
			const char *path = dwarf_filesrc(files, i, NULL, NULL);
			if (path && !vector_push(&paths->all,
						 (struct source_place){ folder_of(unit), path }))
				return false;
		}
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

static const struct scopes *functions_of(struct lines *lines, Dwarf_Die *unit)
{
	struct scopes *functions = map_get(&lines->functions, dwarf_dieoffset(unit));
	if (functions)
		return functions;
	functions = calloc(1, sizeof(*functions));
	if (!functions || !map_put(&lines->functions, dwarf_dieoffset(unit), functions)) {
		free(functions);
		return NULL;
	}
	bool whole = add_functions(functions, unit, 0);
	vector_sort(&functions->all, compare_scopes);
	return whole ? functions : NULL;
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
static size_t find_chain(struct lines *lines, Dwarf_Die *unit, uint64_t vaddr,
			 Dwarf_Die chain[MAX_INLINE_DEPTH])
{
	const struct scopes *functions = functions_of(lines, unit);
	const struct scope *function = functions ? find_scope(functions, vaddr) : NULL;
	if (!function)
		return 0;
	chain[0] = function->die;
	size_t count = 1;
	while (count < MAX_INLINE_DEPTH && find_inlined(&chain[count - 1], vaddr, 0, &chain[count]))
		count++;
	return count;
}

static const char *name_of(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	const char *name =
		dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));
	return name ? name : dwarf_diename(die);
}

/** Stores where @inlined was called from. */
static void find_call_site(Dwarf_Die *unit, Dwarf_Die *inlined, struct source_frame *frame)
{
	Dwarf_Attribute attribute;
	Dwarf_Word file = 0, line = 0;
	Dwarf_Files *files;
	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) == 0 &&
	    dwarf_getsrcfiles(unit, &files, NULL) == 0)
		frame->file = dwarf_filesrc(files, file, NULL, NULL);
	dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), &line);
	frame->line = (unsigned)line;
}

size_t lines_frames(struct lines *lines, uint64_t vaddr,
		    struct source_frame frames[MAX_INLINE_DEPTH])
{
	struct scope *unit = find_scope(&lines->units, vaddr);
	if (!unit)
		return 0;
	Dwarf_Die chain[MAX_INLINE_DEPTH];
	size_t count = find_chain(lines, &unit->die, vaddr, chain);
	Dwarf_Line *row = dwarf_getsrc_die(&unit->die, vaddr);
	int line = 0;
	dwarf_lineno(row, &line);
	const char *folder = folder_of(&unit->die);
	frames[0] = (struct source_frame){ NULL, dwarf_linesrc(row, NULL, NULL), (unsigned)line,
					   folder };

	for (size_t i = 0; i < count; i++) {
		if (i > 0) {
			frames[i] = (struct source_frame){ .folder = folder };
			find_call_site(&unit->die, &chain[count - i], &frames[i]);
		}
		frames[i].function = name_of(&chain[count - 1 - i]);
	}
	return count ? count : row != NULL;
}

bool lines_are_empty(const struct lines *lines)
{
	return !lines->units.all.count;
}

static bool place_of_row(Dwarf_Line *row, const char *folder, struct source_place *place)
{
	int line = 0;
	dwarf_lineno(row, &line);
	*place = (struct source_place){ folder, dwarf_linesrc(row, NULL, NULL), (unsigned)line };
	return place->file && line > 0;
}

bool lines_place(struct lines *lines, uint64_t vaddr, struct source_place *place)
{
	struct scope *unit = find_scope(&lines->units, vaddr);
	return unit &&
	       place_of_row(dwarf_getsrc_die(&unit->die, vaddr), folder_of(&unit->die), place);
}

bool lines_declaration(struct lines *lines, uint64_t vaddr, struct source_place *place)
{
	struct scope *unit = find_scope(&lines->units, vaddr);
	const struct scopes *functions = unit ? functions_of(lines, &unit->die) : NULL;
	struct scope *function = functions ? find_scope(functions, vaddr) : NULL;

	// dwarf_decl_file() refuses file 0, which is Clang's main file in DWARF 5.
	Dwarf_Attribute attribute;
	Dwarf_Word file;
	Dwarf_Half version;
	Dwarf_Die owner;
	Dwarf_Files *files;
	int line;
	if (!function || dwarf_decl_line(&function->die, &line) != 0 || line <= 0 ||
	    dwarf_formudata(dwarf_attr_integrate(&function->die, DW_AT_decl_file, &attribute),
			    &file) != 0 ||
	    !dwarf_cu_die(attribute.cu, &owner, &version, NULL, NULL, NULL, NULL, NULL) ||
	    (!file && version < 5) || dwarf_getsrcfiles(&owner, &files, NULL) != 0)
		return false;
	*place = (struct source_place){ folder_of(&owner), dwarf_filesrc(files, file, NULL, NULL),
					(unsigned)line };
	return place->file != NULL;
}

/** Code that the linker has dropped, or has kept from another unit, still has its rows. */
static bool owns(const struct lines *lines, const Dwarf_Die *unit, uint64_t vaddr)
{
	const struct scope *owner = find_scope(&lines->units, vaddr);
	return owner && owner->die.addr == unit->addr;
}

static bool each_row_of(const struct lines *lines, Dwarf_Die *unit,
			bool (*take)(void *context, const struct line_row *row), void *context)
{
	const char *folder = folder_of(unit);
	Dwarf_Lines *rows;
	size_t count = 0;
	dwarf_getsrclines(unit, &rows, &count);
	struct line_row last = { 0 };
	for (size_t i = 0; i + 1 < count; i++) {
		Dwarf_Line *raw = dwarf_onesrcline(rows, i);
		struct line_row row = { 0 };
		bool is_end = true;
		if (dwarf_lineendsequence(raw, &is_end) != 0 || is_end ||
		    dwarf_linebeginstatement(raw, &row.is_statement) != 0 ||
		    dwarf_lineaddr(raw, &row.start) != 0 ||
		    dwarf_lineaddr(dwarf_onesrcline(rows, i + 1), &row.end) != 0 ||
		    !place_of_row(raw, folder, &row.place) || !owns(lines, unit, row.start))
			continue;
		row.end = MIN(row.end, find_scope(&lines->units, row.start)->end);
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
	vector_each(unit, &lines->distinct_units)
		if (!each_row_of(lines, unit, take, context))
			return false;
	return true;
}

/** Tells whether one path is the other, or its end from some folder on. */
static bool paths_agree(const char *path, const char *file)
{
	if (!path)
		return false;
	if (file[0] == '/' && path[0] != '/') // DWARF 4 leaves the build folder out
		return paths_agree(file, strncmp(path, "./", 2) == 0 ? path + 2 : path);
	size_t length = strlen(path), wanted = strlen(file);
	return length >= wanted && strcmp(path + length - wanted, file) == 0 &&
	       (length == wanted || path[length - wanted - 1] == '/');
}

static bool starts_statement(Dwarf_Line *row, const char *file, unsigned line)
{
	int number;
	bool statement, end;
	return dwarf_lineno(row, &number) == 0 && (unsigned)number == line &&
	       dwarf_linebeginstatement(row, &statement) == 0 && statement &&
	       dwarf_lineendsequence(row, &end) == 0 && !end &&
	       paths_agree(dwarf_linesrc(row, NULL, NULL), file);
}

static bool find_in_unit(struct lines *lines, Dwarf_Die *unit, const char *file, unsigned line,
			 struct addresses *found)
{
	AUTO(map) struct map served = { 0 };
	Dwarf_Lines *rows;
	size_t count = 0;
	dwarf_getsrclines(unit, &rows, &count);
	for (size_t i = 0; i < count; i++) {
		Dwarf_Line *row = dwarf_onesrcline(rows, i);
		Dwarf_Addr vaddr;
		if (!starts_statement(row, file, line) || dwarf_lineaddr(row, &vaddr) != 0 ||
		    !find_scope(&lines->units, vaddr))
			continue;

		// Rows come by address, so the first of each scope is the lowest.
		Dwarf_Die chain[MAX_INLINE_DEPTH];
		size_t depth = find_chain(lines, unit, vaddr, chain);
		uint64_t scope = depth ? dwarf_dieoffset(&chain[depth - 1]) : 0;
		if (!map_find(&served, scope) &&
		    (!map_add(&served, scope) || !vector_push(&found->vaddrs, vaddr)))
			return false;
	}
	return true;
}

bool lines_find(struct lines *lines, const char *file, unsigned line, struct addresses *found)
{
	vector_each(unit, &lines->distinct_units)
		if (!find_in_unit(lines, unit, file, line, found))
			return false;
	return true;
}
