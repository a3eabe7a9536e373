// Decoding the simulated program's instructions.
#include "input/gem5/guest.h"

#include <elf.h>

#include "input/gem5/m5ops.h"

int guest_open(struct guest *guest, const char *path, uint64_t bias, struct ptsight_error *error)
{
	*guest = (struct guest){ .path = path, .bias = bias };
	TRY(image_open(path, &guest->image, error));
	if (!guest->image->elf || guest->image->machine != EM_X86_64)
		return fail(error, ENOEXEC, "%s is not an x86-64 ELF file", path);
	guest->identity = image_identity(guest->image);
	if (sites_read(&guest->sites, guest->image, error) < 0 ||
	    sites_patch(&guest->sites, guest->image, error) < 0)
		return add_context(error, "%s", path);
	guest->cache = calloc(GUEST_CACHE_ENTRIES, sizeof(*guest->cache));
	return guest->cache ? 0 : fail_no_memory(error);
}

void guest_close(struct guest *guest)
{
	auto_image(&guest->image);
	auto_sites(&guest->sites);
	free(guest->cache);
	*guest = (struct guest){ 0 };
}

struct guest_insn guest_decode(const struct guest *guest, uint64_t vaddr)
{
	const struct segment *segment = image_segment_at_vaddr(guest->image, vaddr - guest->bias);
	if (!segment || !segment->executable)
		return (struct guest_insn){ vaddr, .class = GUEST_OUTSIDE };

	size_t size;
	const uint8_t *bytes = image_bytes_at(guest->image, vaddr - guest->bias, &size);
	struct x86_insn insn;
	if (size >= M5OP_BYTES && memcmp(bytes, M5OP_OPCODE, strlen(M5OP_OPCODE)) == 0)
		return (struct guest_insn){ vaddr, .length = M5OP_BYTES, .class = GUEST_PSEUDO };
	if (x86_decode_in(X86_MODE_64, bytes, size, &insn) != X86_DECODED)
		return (struct guest_insn){ vaddr, .class = GUEST_INVALID };
	return (struct guest_insn){ vaddr, insn.displacement, insn.length, insn.class };
}
