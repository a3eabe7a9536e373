// Joining a skeleton unit with its split one.
#include <dwarf.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "symbol/unit.h"

#define PATH_BYTES 32

static bool read_link(Dwarf_Die *die, struct split_link *link)
{
	Dwarf_Attribute attribute;
	uint8_t type;
	if (dwarf_cu_info(die->cu, NULL, &type, NULL, NULL, &link->id, NULL, NULL) != 0 ||
	    type != DW_UT_skeleton)
		return false;
	link->folder = dwarf_formstring(dwarf_attr(die, DW_AT_comp_dir, &attribute)) ?: ".";
	link->name = dwarf_formstring(dwarf_attr(die, DW_AT_dwo_name, &attribute)
					      ?: dwarf_attr(die, DW_AT_GNU_dwo_name, &attribute));
	return link->name != NULL;
}

bool lines_list_splits(struct lines *lines, struct split_links *links)
{
	struct split_link link;
	vector_each(die, &lines->distinct_units)
		if (read_link(die, &link) && !vector_push(&links->all, link))
			return false;
	return true;
}

/** Gives libdw a copy of the strings, with room for a longer one at any place. */
static bool copy_strings(struct lines *lines)
{
	if (lines->own_strings || !lines->strings || !lines->strings->d_buf ||
	    !lines->raw_strings || lines->raw_strings->d_buf != lines->strings->d_buf)
		return lines->own_strings != NULL;
	void *copy = calloc(1, lines->strings->d_size + PATH_BYTES);
	if (!copy)
		return false;
	lines->own_strings = lines->strings->d_buf;
	lines->strings->d_buf = lines->raw_strings->d_buf =
		memcpy(copy, lines->own_strings, lines->strings->d_size);
	return true;
}

/** libdw only opens the file that the skeleton names, so that name is swapped for a moment. */
Dwarf_Die unit_find_entries(struct unit *unit)
{
	struct lines *lines = unit->lines;
	struct split_link link;
	if (!read_link(&unit->die, &link) || !copy_strings(lines) ||
	    !read_link(&unit->die, &link) ||
	    (uintptr_t)link.name - (uintptr_t)lines->strings->d_buf >= lines->strings->d_size)
		return unit->die;
	AUTO(image)
	struct image *image =
		lines->finder.find(lines->finder.modules, lines->finder.module, &link);
	AUTO(fd) int fd = image ? bytes_as_file(image->bytes, image->size) : -1;
	if (fd < 0)
		return unit->die;

	char saved[PATH_BYTES];
	Dwarf_Die split = { 0 };
	memcpy(saved, link.name, PATH_BYTES);
	snprintf((char *)link.name, PATH_BYTES, "/proc/self/fd/%d", fd);
	dwarf_cu_info(unit->die.cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
	memcpy((char *)link.name, saved, PATH_BYTES);
	return split.addr ? split : unit->die;
}
