// Functions from an ELF file's symbol tables and PLT sections.
#include <gelf.h>

#include "symbol/symbols.h"

/** Returns where the executable section @index of @elf ends, or 0 if it is no such section. */
static uint64_t code_section_end(Elf *elf, size_t index)
{
	GElf_Shdr header;
	if (index == SHN_UNDEF || index >= SHN_LORESERVE ||
	    !gelf_getshdr(elf_getscn(elf, index), &header) || !(header.sh_flags & SHF_EXECINSTR))
		return 0;
	return header.sh_addr + header.sh_size;
}

static bool add_symbol(struct symbols *symbols, Elf *elf, const Elf64_Sym *entry, const char *name,
		       uint32_t file)
{
	uint64_t section_end = code_section_end(elf, entry->st_shndx);
	if (!name || !*name || entry->st_value >= section_end)
		return true;
	const char *version = strchr(name + 1, '@');
	if (version && !(name = arena_copy(&symbols->names, name, (size_t)(version - name))))
		return false;

	uint8_t binding = ELF64_ST_BIND(entry->st_info);
	uint64_t room = section_end - entry->st_value;
	return vector_push(&symbols->all,
			   (struct symbol){
				   .start = entry->st_value,
				   .end = entry->st_value +
					  (entry->st_size ? MIN(entry->st_size, room) : room),
				   .name = name,
				   .file = binding == STB_LOCAL ? file : 0,
				   .source = entry->st_size ? SOURCE_SIZED : SOURCE_LABEL,
				   .binding = binding,
				   .is_resolver = ELF64_ST_TYPE(entry->st_info) == STT_GNU_IFUNC,
			   });
}

static bool add_table(struct symbols *symbols, Elf *elf, Elf_Scn *section, size_t names)
{
	Elf_Data *data = elf_getdata(section, NULL);
	uint32_t files = 0, file = 0;
	GElf_Sym entry;
	for (int i = 0; data && gelf_getsym(data, i, &entry); i++) {
		int type = ELF64_ST_TYPE(entry.st_info);
		if (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE &&
		    type != STT_FILE)
			continue;
		const char *name = elf_strptr(elf, names, entry.st_name);
		// Globals that the linker made local follow a file without a name, or are hidden.
		if (type == STT_FILE)
			file = name && *name ? ++files : 0;
		else if (!add_symbol(symbols, elf, &entry, name,
				     ELF64_ST_VISIBILITY(entry.st_other) == STV_DEFAULT ? file : 0))
			return false;
	}
	return true;
}

static bool add_tables(struct symbols *symbols, const struct image *image)
{
	for (Elf_Scn *section = NULL; image->elf && (section = elf_nextscn(image->elf, section));) {
		GElf_Shdr header;
		if (gelf_getshdr(section, &header) &&
		    (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM) &&
		    !add_table(symbols, image->elf, section, header.sh_link))
			return false;
	}
	return true;
}

static bool add_plt(struct symbols *symbols, const struct image *image)
{
	static const char *const names[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		Elf_Scn *section = image_section(image, names[i]);
		GElf_Shdr header;
		if (section && gelf_getshdr(section, &header) && header.sh_size &&
		    !vector_push(&symbols->all,
				 (struct symbol){ header.sh_addr, header.sh_addr + header.sh_size,
						  "[plt]", .source = SOURCE_PLT }))
			return false;
	}
	return true;
}

bool symbols_add_elf(struct symbols *symbols, const struct image *image, const struct image *debug)
{
	bool is_stripped = !debug && !image_section(image, ".symtab");
	return (!is_stripped || symbols_add_go(symbols, image)) && add_tables(symbols, image) &&
	       (!debug || add_tables(symbols, debug)) && add_plt(symbols, image) &&
	       symbols_add_unwind(symbols, image);
}
