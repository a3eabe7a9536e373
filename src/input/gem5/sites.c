// The code here must agree with that of ptsight_patch_() in tracepoint_start.h.
#include "input/gem5/sites.h"

#include <gelf.h>

#include "base/cursor.h"
#include "base/text.h"
#include "input/gem5/m5ops.h"
#include "symbol/symbols.h"
#include "x86/emit.h"

#define SECTION "ptsight_sites"
#define EVENT_HANDLER "ptsight_enter_1"
#define PREFIX_FS 0x64
#define WORDS_OF_AN_EVENT 0xff

static bool is_marked(const struct image *image, const struct site *site)
{
	size_t size;
	const uint8_t *code = image_bytes_at(image, site->vaddr, &size);
	return code && size >= site_bytes(site) && load_u32(code) == PTSIGHT_SITE_MARK;
}

int sites_read(struct sites *sites, const struct image *image, struct ptsight_error *error)
{
	GElf_Shdr header;
	Elf_Scn *section = image_section(image, SECTION);
	if (!section || !gelf_getshdr(section, &header))
		return 0;
	size_t size = 0;
	const uint8_t *bytes = image_bytes_at(image, header.sh_addr, &size);
	if (!bytes || size < header.sh_size)
		return fail(error, ENOEXEC, "the file does not hold its section " SECTION);

	for (struct cursor cursor = cursor_of(bytes, header.sh_size); cursor.left;) {
		uint64_t vaddr = header.sh_addr + header.sh_size - cursor.left;
		int64_t code = (int32_t)cursor_u32(&cursor), target = (int32_t)cursor_u32(&cursor);
		struct site site = { vaddr + (uint64_t)code, target ? vaddr + (uint64_t)target : 0,
				     cursor_string(&cursor) };
		site.size = strlen(site.text);
		cursor_take(&cursor, ALIGN_UP(site.size + 1, 4) - (site.size + 1));
		if (cursor.overrun || !is_marked(image, &site))
			return fail(error, ENOEXEC,
				    "the tracepoint at 0x%lx in " SECTION " is damaged", vaddr);
		site.file_offset =
			(uint64_t)(image_bytes_at(image, site.vaddr, &size) - image->bytes);
		TRY_MEMORY(vector_push(&sites->all, site), error);
	}
	return 0;
}

static int find_handler(const struct image *image, uint64_t *vaddr, struct ptsight_error *error)
{
	struct symbols symbols = { 0 };
	bool is_read = symbols_add_elf(&symbols, image, NULL);
	vector_each(symbol, &symbols.all)
		if (symbol->name && strcmp(symbol->name, EVENT_HANDLER) == 0)
			*vaddr = symbol->start;
	symbols_fini(&symbols);
	TRY_MEMORY(is_read, error);
	return *vaddr ? 0
		      : fail(error, ENOEXEC,
			     "the flow through a PTSIGHT_EVENT needs the symbol " EVENT_HANDLER
			     "; give --elf the file as it was before it was stripped");
}

/** Emits a jump to @target that ends at @end_vaddr. */
static void emit_jump_between(uint8_t **code, uint64_t end_vaddr, uint64_t target)
{
	store_u32(emit_branch(code, X86_ALWAYS), (uint32_t)(target - end_vaddr));
}

/** With another C library the offset differs, which only a listing shows. */
static void emit_load_tid(uint8_t **code, unsigned reg)
{
	emit_u8(code, PREFIX_FS);
	emit_rex(code, false, reg, 0);
	emit_u8(code, 0x8b);
	emit_absolute(code, reg, PTSIGHT_GLIBC_TID_OFFSET);
}

static void emit_m5op(uint8_t **code, enum m5op_function function)
{
	emit_bytes(code, (const uint8_t *)M5OP_OPCODE, strlen(M5OP_OPCODE));
	emit_u8(code, function);
	emit_u8(code, 0);
}

static void emit_lea_ahead(uint8_t **code, unsigned reg, uint32_t distance)
{
	emit_rex(code, true, reg, 0);
	emit_u8(code, 0x8d);
	emit_u8(code, (reg & 7) << 3 | 5);
	emit_u32(code, distance);
}

static bool is_event(const struct site *site)
{
	return starts_with(site->text, "event");
}

static void emit_site(uint8_t *code, const struct site *site, uint64_t handler_vaddr)
{
	const unsigned jump_bytes = 5;
	if (site->target) {
		emit_jump_between(&code, site->vaddr + jump_bytes, site->target);
		return;
	}
	emit_u8(&code, 0xb8 | RDI);
	emit_u32(&code, ptsight_id_of(site->text, site->size));
	if (is_event(site)) {
		emit_lea_ahead(&code, R9, jump_bytes + 1);
		emit_jump_between(&code, site->vaddr + PTSIGHT_SITE_BYTES - 1, handler_vaddr);
		emit_u8(&code, WORDS_OF_AN_EVENT);
	} else {
		emit_load_tid(&code, R9);
		emit_m5op(&code, M5OP_SUM);
	}
}

int sites_patch(const struct sites *sites, struct image *image, struct ptsight_error *error)
{
	uint64_t handler_vaddr = 0;
	vector_each(site, &sites->all) {
		if (is_event(site) && !handler_vaddr)
			TRY(find_handler(image, &handler_vaddr, error));
		size_t size;
		// An image is a private and writable copy of its file.
		emit_site((uint8_t *)image_bytes_at(image, site->vaddr, &size), site,
			  handler_vaddr);
	}
	return 0;
}
