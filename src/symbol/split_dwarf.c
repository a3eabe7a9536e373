// Finding a split unit. libdw reads no package before version 0.191, so a unit is taken out of one
// as a file of its own (DWARF 5, section 7.3.5).
#include "symbol/split_dwarf.h"

#include <elfutils/libdw.h>
#include <string.h>

#include "base/bytes.h"
#include "base/text.h"
#include "symbol/packed.h"

#define STRING_OFFSETS 6 // the number of that column in an index
#define MAX_COLUMNS 16
#define MAX_SECTIONS 8

/** The sections that libdw needs, by the numbers of their columns. Lines stay with the program. */
static const char *const column_names[] = { [1] = ".debug_info.dwo",
					    [3] = ".debug_abbrev.dwo",
					    [STRING_OFFSETS] = ".debug_str_offsets.dwo",
					    [8] = ".debug_rnglists.dwo" };

struct elf_writer {
	VECTOR(uint8_t) bytes;
	VECTOR(char) names;
	Elf64_Shdr sections[MAX_SECTIONS];
	uint16_t count;
	bool failed;
};

static void auto_elf_writer(struct elf_writer *writer)
{
	vector_fini(&writer->bytes);
	vector_fini(&writer->names);
}

/** Returns where in the file they are. */
static size_t append(struct elf_writer *writer, const void *bytes, size_t size)
{
	size_t at = writer->bytes.count;
	writer->failed |= !vector_extend(&writer->bytes, at + size);
	if (!writer->failed && size)
		memcpy(writer->bytes.items + at, bytes, size);
	return at;
}

/** Makes a section of all from @start on. */
static void end_section(struct elf_writer *writer, const char *name, size_t start)
{
	size_t at = writer->names.count;
	writer->failed |= writer->count == MAX_SECTIONS ||
			  !vector_extend(&writer->names, at + strlen(name) + 1);
	if (writer->failed)
		return;
	memcpy(writer->names.items + at, name, strlen(name));
	writer->sections[writer->count++] =
		(Elf64_Shdr){ (uint32_t)at, !start ? SHT_NULL : SHT_PROGBITS, .sh_offset = start,
			      start ? writer->bytes.count - start : 0 };
}

static struct image *finish(struct elf_writer *writer)
{
	const uint64_t padding = 0;
	end_section(writer, "", writer->bytes.count);
	Elf64_Shdr *names = &writer->sections[writer->count - 1];
	names->sh_type = SHT_STRTAB;
	names->sh_size = writer->names.count;
	append(writer, writer->names.items, writer->names.count);
	append(writer, &padding, -writer->bytes.count % sizeof(padding));
	Elf64_Ehdr header = { { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
				EV_CURRENT },
			      ET_REL,
			      EM_X86_64,
			      EV_CURRENT,
			      .e_shoff = writer->bytes.count,
			      .e_ehsize = sizeof(header),
			      .e_shentsize = sizeof(*names),
			      writer->count,
			      (uint16_t)(writer->count - 1) };
	append(writer, writer->sections, writer->count * sizeof(*names));
	struct image *image = NULL;
	if (!writer->failed)
		image_from_bytes(memcpy(writer->bytes.items, &header, sizeof(header)),
				 writer->bytes.count, &image, &(struct ptsight_error){ 0 });
	return image;
}

/** All units share the strings, so only those at the offsets from @at on are copied. */
static void add_strings(struct elf_writer *writer, const struct image *package, size_t at)
{
	const struct cursor all = image_section_bytes(package, ".debug_str.dwo");
	size_t start = writer->bytes.count;
	for (; at + sizeof(uint32_t) <= start && !writer->failed; at += sizeof(uint32_t)) {
		struct cursor rest = all;
		cursor_take(&rest, load_u32(writer->bytes.items + at));
		const char *text = cursor_string(&rest);
		store_u32(writer->bytes.items + at, (uint32_t)(writer->bytes.count - start));
		append(writer, text, strlen(text) + 1);
	}
	end_section(writer, ".debug_str.dwo", start);
}

/** Returns the row of the unit @id in the hash table at @index, from 1 on; or 0. */
static uint64_t find_row(struct cursor *index, uint64_t slots, uint64_t id)
{
	const uint8_t *ids = cursor_take(index, 8 * slots), *rows = cursor_take(index, 4 * slots);
	for (uint64_t tries = 0, at = id; !index->overrun && tries < slots;
	     tries++, at += id >> 32 | 1) {
		uint32_t row = load_u32(rows + 4 * (at % slots));
		if (!row || load_u64(ids + 8 * (at % slots)) == id)
			return row;
	}
	return 0;
}

static struct image *extract(const struct image *package, uint64_t id)
{
	struct cursor index = image_section_bytes(package, ".debug_cu_index");
	uint64_t version = (uint16_t)cursor_u32(&index), columns = cursor_u32(&index);
	uint64_t units = cursor_u32(&index), slots = cursor_u32(&index);
	uint64_t row = find_row(&index, slots, id), row_bytes = 4 * columns;
	const uint8_t *table =
		columns <= MAX_COLUMNS ? cursor_take(&index, (1 + 2 * units) * row_bytes) : NULL;
	if (!table || !row || row > units)
		return NULL;

	AUTO(elf_writer) struct elf_writer writer = { 0 };
	append(&writer, &(Elf64_Ehdr){ 0 }, sizeof(Elf64_Ehdr));
	end_section(&writer, "", 0);
	for (const uint8_t *column = table; column < table + row_bytes; column += 4) {
		uint32_t kind = load_u32(column),
			 size = load_u32(column + (units + row) * row_bytes);
		if (kind >= ARRAY_SIZE(column_names) || !column_names[kind] ||
		    (version < 5 && kind > STRING_OFFSETS))
			continue;
		struct cursor section = image_section_bytes(package, column_names[kind]);
		cursor_take(&section, load_u32(column + row * row_bytes));
		const uint8_t *bytes = cursor_take(&section, size);
		size_t start = append(&writer, bytes, bytes ? size : 0);
		end_section(&writer, column_names[kind], start);
		if (kind == STRING_OFFSETS)
			add_strings(&writer, package, start + (version < 5 ? 0 : 8));
	}
	return finish(&writer);
}

static struct image *open_file(const char *path)
{
	struct image *image = NULL;
	image_open(path, &image, &(struct ptsight_error){ 0 });
	return image;
}

/** It may be of a later build. libdw gets a copy, as it changes what it reads. */
static struct image *try_file(const char *path, uint64_t id)
{
	AUTO(image) struct image *image = open_file(path);
	AUTO(fd) int fd = image ? bytes_as_file(image->bytes, image->size) : -1;
	Dwarf *dwarf = fd >= 0 ? dwarf_begin(fd, DWARF_C_READ) : NULL;
	uint64_t found = ~id;
	for (Dwarf_CU *unit = NULL;
	     dwarf && found != id &&
	     dwarf_get_units(dwarf, unit, &unit, NULL, NULL, NULL, NULL) == 0;)
		dwarf_cu_info(unit, NULL, NULL, NULL, NULL, &found, NULL, NULL);
	dwarf_end(dwarf);
	return found == id ? TAKE(image) : NULL;
}

struct image *split_dwarf_find(const struct modules *modules, struct module *module,
			       const struct split_link *link)
{
	char id[KEY_ID_BYTES];
	if (modules->pack)
		return packed_image(modules->pack, split_key(link->id, id));
	const char *path = module_file_path(module),
		   *folder = *link->name == '/' ? "" : link->folder;
	int beside = (int)(path_basename(path) - path);
	module->package = module->package ?: open_file(FORMATTED("%s.dwp", path));
	module->package = module->package
				  ?: open_file(FORMATTED("%s/usr/lib/debug%s.dwp", modules->symfs,
							 module->path));

	struct image *found = module->package ? extract(module->package, link->id) : NULL;
	found = found ?: try_file(FORMATTED("%s/%s", folder, link->name), link->id);
	found = found
			?: try_file(FORMATTED("%s/%s/%s", modules->symfs, folder, link->name),
				    link->id);
	found = found ?: try_file(FORMATTED("%.*s%s", beside, path, link->name), link->id);
	return found
		       ?: try_file(FORMATTED("%.*s%s", beside, path, path_basename(link->name)),
				   link->id);
}
