// Matching names, and seeing through ifuncs and the PLT.
#include "symbol/lookup.h"

#include <gelf.h>

#include "base/bytes.h"
#include "symbol/demangle.h"

bool symbol_has_name(const struct symbol *symbol, const char *typed)
{
	if (!symbol->name || symbol->source == SOURCE_PLT)
		return false;
	if (strcmp(symbol->name, typed) == 0)
		return true;
	AUTO(free) char *readable = symbol->name[0] == '_' ? demangle(symbol->name) : NULL;
	return name_matches(readable ?: symbol->name, typed) &&
	       !symbol->name[symbol_hot_length(symbol->name)];
}

bool symbol_add_entries(const struct module *module, const struct symbol *symbol,
			struct addresses *found)
{
	if (!symbol->is_resolver)
		return vector_push(&found->vaddrs, symbol->start);

	// Calls of an ifunc go straight to one of the functions whose addresses its resolver takes.
	struct x86_insn insn;
	const uint8_t *bytes;
	for (uint64_t at = symbol->start;
	     at < symbol->end && (bytes = module_decode(module, at, &insn)); at += insn.length) {
		uint64_t taken = insn.rip_relative ? x86_target(&insn, at)
				 : insn.immediate_size == 4 && insn.class == X86_PLAIN
					 ? load_u32(bytes + insn.length - 4)
					 : 0;
		const struct symbol *picked = symbols_find(&module->symbols, taken).symbol;
		if (picked && picked->start == taken && !vector_push(&found->vaddrs, taken))
			return false;
	}
	return true;
}

void near_consider_symbols(struct near_names *near, const struct modules *modules)
{
	vector_each(module, &modules->all) {
		vector_each(symbol, &(*module)->symbols.all) {
			AUTO(free) char *name = symbol->name ? demangle(symbol->name) : NULL;
			if (name)
				near_consider(near, name);
		}
	}
}

/** The slot of a module's own ifunc has no symbol, but only the address of its @resolver. */
static const char *ifunc_name(const struct module *module, uint64_t resolver)
{
	vector_each(symbol, &module->symbols.all)
		if (symbol->start == resolver && symbol->is_resolver)
			return symbol->name;
	return NULL;
}

static const char *relocated_name(const struct module *module, const char *section_name,
				  uint64_t slot)
{
	const struct image *image = module->image;
	Elf_Scn *section = image_section(image, section_name), *symbols;
	Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	GElf_Shdr header, symbols_header;
	GElf_Rela entry;
	GElf_Sym symbol;
	for (int i = 0; data && gelf_getrela(data, i, &entry); i++) {
		if (entry.r_offset != slot)
			continue;
		if (GELF_R_TYPE(entry.r_info) == R_X86_64_IRELATIVE)
			return ifunc_name(module, (uint64_t)entry.r_addend);
		if (gelf_getshdr(section, &header) &&
		    gelf_getshdr(symbols = elf_getscn(image->elf, header.sh_link),
				 &symbols_header) &&
		    gelf_getsym(elf_getdata(symbols, NULL), (int)GELF_R_SYM(entry.r_info), &symbol))
			return elf_strptr(image->elf, symbols_header.sh_link, symbol.st_name);
	}
	return NULL;
}

const char *module_plt_name(const struct module *module, uint64_t vaddr)
{
	// The entry jumps through its slot, perhaps after an endbr64.
	struct x86_insn insn;
	if (module_decode(module, vaddr, &insn) && insn.class == X86_PLAIN)
		vaddr += insn.length;
	if (!module_decode(module, vaddr, &insn) || insn.class != X86_JUMP_INDIRECT ||
	    !insn.rip_relative)
		return NULL;
	const char *name = relocated_name(module, ".rela.plt", x86_target(&insn, vaddr));
	name = name ? name : relocated_name(module, ".rela.dyn", x86_target(&insn, vaddr));
	return name && *name ? name : NULL;
}
