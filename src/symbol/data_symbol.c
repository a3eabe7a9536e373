// Few variables are ever asked for, so the symbol tables are searched as they lie.
#include "symbol/data_symbol.h"

#include <gelf.h>

#include "symbol/demangle.h"

bool module_holds(const struct module *module, uint64_t vaddr)
{
	Elf *elf = module->image ? module->image->elf : NULL;
	GElf_Phdr header;
	for (int i = 0; elf && gelf_getphdr(elf, i, &header); i++)
		if (header.p_type == PT_LOAD && vaddr - header.p_vaddr < header.p_memsz)
			return true;
	return false;
}

/** Returns the name of the variable that holds @vaddr, or NULL, and stores the offset into it. */
static const char *find_variable(const struct image *image, uint64_t vaddr, uint64_t *offset)
{
	Elf *elf = image ? image->elf : NULL;
	for (Elf_Scn *section = NULL; elf && (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		GElf_Sym entry;
		bool is_table = gelf_getshdr(section, &header) &&
				(header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM);
		Elf_Data *data = is_table ? elf_getdata(section, NULL) : NULL;
		for (int i = 0; data && gelf_getsym(data, i, &entry); i++) {
			*offset = vaddr - entry.st_value;
			if (ELF64_ST_TYPE(entry.st_info) == STT_OBJECT && *offset < entry.st_size)
				return elf_strptr(elf, header.sh_link, entry.st_name);
		}
	}
	return NULL;
}

char *module_variable_name(const struct modules *modules, struct module *module, uint64_t vaddr)
{
	if (!module_load_symbols(modules, module))
		return NULL;
	uint64_t offset;
	const char *symbol = find_variable(module->image, vaddr, &offset);
	symbol = symbol ? symbol : find_variable(module->debug, vaddr, &offset);
	AUTO(free) char *readable = symbol ? demangle(symbol) : NULL;
	char *name;
	int length = !readable ? asprintf(&name, "%s+0x%lx", module->name, vaddr)
		     : offset  ? asprintf(&name, "%s+0x%lx", readable, offset)
			       : asprintf(&name, "%s", readable);
	return length < 0 ? NULL : name;
}
