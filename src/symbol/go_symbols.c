// The table of functions that a Go program keeps for its own tracebacks, even when it is stripped.
// Its layout is pcHeader and _func in Go's runtime/symtab.go.
#include <gelf.h>
#include <string.h>

#include "base/bytes.h"
#include "symbol/symbols.h"

#define MAGIC_1_16 0xfffffffa
#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define HEAD_REST "\0\0\1\10" // padding, and the sizes of an instruction and of a pointer

static bool is_magic(uint32_t word)
{
	return word == MAGIC_1_16 || word == MAGIC_1_18 || word == MAGIC_1_20;
}

/** With cgo, the system's linker has merged its section with others. */
static struct cursor find_table(const struct image *image)
{
	static const char *const names[] = { ".gopclntab", ".data.rel.ro.gopclntab",
					     ".data.rel.ro" };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		for (struct cursor rest = image_section_bytes(image, names[i]); rest.left > 16;
		     cursor_take(&rest, 8))
			if (is_magic(load_u32(rest.at)) && memcmp(rest.at + 4, HEAD_REST, 4) == 0)
				return rest;
	return cursor_of(NULL, 0);
}

static struct cursor at_offset(struct cursor table, uint64_t offset)
{
	cursor_take(&table, offset);
	return table;
}

/** Reads the start of the code at @field, which in a position-independent file may be left to
 * ld.so. */
static uint64_t find_text(const struct image *image, const uint8_t *field)
{
	uint64_t vaddr = image_vaddr(image, (uint64_t)(field - image->bytes));
	const char *const names[] = { ".rela.dyn", ".rela" };
	for (size_t i = 0; !load_u64(field) && i < ARRAY_SIZE(names); i++)
		for (struct cursor rest = image_section_bytes(image, names[i]);
		     rest.left >= sizeof(Elf64_Rela); cursor_take(&rest, sizeof(Elf64_Rela)))
			if (load_u64(rest.at) == vaddr)
				return load_u64(rest.at + offsetof(Elf64_Rela, r_addend));
	GElf_Shdr text;
	return load_u64(field)
		       ?: gelf_getshdr(image_section(image, ".text"), &text) ? text.sh_addr
									     : 0;
}

bool image_is_go(const struct image *image)
{
	return image_section(image, ".go.buildinfo") || image_section(image, ".gopclntab");
}

bool symbols_add_go(struct symbols *symbols, const struct image *image)
{
	const struct cursor table = image_is_go(image) ? find_table(image) : cursor_of(NULL, 0);
	struct cursor head = table;
	bool has_offsets = (uint32_t)cursor_u64(&head) != MAGIC_1_16;
	size_t word = has_offsets ? 4 : 8;
	uint64_t count = cursor_u64(&head);
	cursor_u64(&head); // of the files
	const uint8_t *field = has_offsets ? cursor_take(&head, 8) : NULL;
	uint64_t text = field ? find_text(image, field) : 0;
	const struct cursor names = at_offset(table, cursor_u64(&head));
	cursor_take(&head, 3 * sizeof(uint64_t)); // where the units, files and lines are
	const struct cursor functions = at_offset(table, cursor_u64(&head));

	struct cursor list = functions;
	for (uint64_t start = cursor_number(&list, word), end; count-- && !head.overrun;
	     start = end) {
		struct cursor function = at_offset(functions, cursor_number(&list, word) + word);
		struct cursor name = at_offset(names, cursor_u32(&function));
		end = cursor_number(&list, word);
		struct symbol symbol = { text + start, text + end, cursor_string(&name),
					 .source = SOURCE_SIZED, .binding = STB_GLOBAL };
		if (list.overrun || function.overrun || name.overrun || end < start)
			break;
		if (*symbol.name && !vector_push(&symbols->all, symbol))
			return false;
	}
	return true;
}
