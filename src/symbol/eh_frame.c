// The extents of functions from .eh_frame, which survives stripping. libdw splits the section into
// entries, and leaves their addresses encoded.
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

#include "base/bytes.h"
#include "base/cursor.h"
#include "base/map.h"
#include "symbol/symbols.h"

#define FORMAT_MASK 0x0f
#define APPLICATION_MASK 0x70

static uint64_t read_encoded(struct cursor *cursor, unsigned encoding)
{
	switch (encoding & FORMAT_MASK) {
	case DW_EH_PE_uleb128:
		return cursor_uleb128(cursor);
	case DW_EH_PE_sleb128:
		return (uint64_t)cursor_sleb128(cursor);
	case DW_EH_PE_udata2:
		return cursor_number(cursor, 2);
	case DW_EH_PE_sdata2:
		return sign_extend(cursor_number(cursor, 2), 16);
	case DW_EH_PE_udata4:
		return cursor_u32(cursor);
	case DW_EH_PE_sdata4:
		return sign_extend(cursor_u32(cursor), 32);
	default:
		return cursor_u64(cursor);
	}
}

/** Returns how the entries of @cie encode their addresses, plus SIGNAL_FRAME if it says so. */
#define SIGNAL_FRAME 0x100u
static unsigned address_encoding(const Dwarf_CIE *cie, bool is_32_bit)
{
	struct cursor data = cursor_of(cie->augmentation_data, cie->augmentation_data_size);
	unsigned encoding = is_32_bit ? DW_EH_PE_udata4 : DW_EH_PE_absptr;
	for (const char *letter = cie->augmentation; *letter; letter++) {
		if (*letter == 'R')
			encoding = (unsigned)cursor_number(&data, 1);
		else if (*letter == 'L')
			cursor_number(&data, 1);
		else if (*letter == 'P')
			read_encoded(&data, (unsigned)cursor_number(&data, 1));
	}
	return encoding | (strchr(cie->augmentation, 'S') ? SIGNAL_FRAME : 0);
}

static bool add_entry(struct symbols *symbols, const Dwarf_FDE *fde, unsigned encoding,
		      uint64_t field_vaddr)
{
	struct cursor cursor = cursor_of(fde->start, (size_t)(fde->end - fde->start));
	uint64_t start = read_encoded(&cursor, encoding);
	if ((encoding & APPLICATION_MASK) == DW_EH_PE_pcrel)
		start += field_vaddr;
	uint64_t end = start + read_encoded(&cursor, encoding);

	// Unwinders look one byte back, so the entry of a signal's restorer starts that much early.
	if (encoding & SIGNAL_FRAME && start % 2)
		start++;
	return cursor.overrun || end <= start ||
	       vector_push(&symbols->all, (struct symbol){ start, end, .source = SOURCE_UNWIND });
}

bool symbols_add_unwind(struct symbols *symbols, const struct image *image)
{
	Elf_Scn *section = image_section(image, ".eh_frame");
	Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
	GElf_Shdr header;
	if (!data || !data->d_buf || !gelf_getshdr(section, &header))
		return true;

	AUTO(map) struct map encodings = { 0 };
	Dwarf_CFI_Entry entry;
	for (Dwarf_Off at = 0, next;
	     dwarf_next_cfi(image->bytes, data, true, at, &next, &entry) == 0; at = next) {
		if (dwarf_cfi_cie_p(&entry)) {
			if (!map_count(&encodings, at,
				       address_encoding(&entry.cie,
							image->bytes[EI_CLASS] == ELFCLASS32)))
				return false;
			continue;
		}
		const struct map_entry *encoding = map_find(&encodings, entry.fde.CIE_pointer);
		uint64_t vaddr =
			header.sh_addr + (uint64_t)(entry.fde.start - (uint8_t *)data->d_buf);
		if (encoding && !add_entry(symbols, &entry.fde, (unsigned)encoding->number, vaddr))
			return false;
	}
	return true;
}
