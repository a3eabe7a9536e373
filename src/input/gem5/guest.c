// Finding the simulated machine's files, and decoding their instructions.
#include "input/gem5/guest.h"

#include <elf.h>
#include <sys/stat.h>

#include "input/gem5/m5ops.h"

#define OPCODE_HLT 0xf4
#define MWAIT "\x0f\x01\xc9"

int guest_init(struct guest *guest, const struct gem5_options *options, struct ptsight_error *error)
{
	*guest = (struct guest){ options,
				 .cache = calloc(GUEST_CACHE_ENTRIES, sizeof(*guest->cache)) };
	return guest->cache ? 0 : fail_no_memory(error);
}

void guest_fini(struct guest *guest)
{
	vector_each(each, &guest->files) {
		struct guest_file *file = *each;
		auto_image(&file->image);
		auto_sites(&file->sites);
		free(file->name);
		free(file->path);
		free(file);
	}
	vector_fini(&guest->files);
	vector_fini(&guest->kernel.mappings);
	free(guest->cache);
}

static struct guest_file *add_file(struct guest *guest, const char *name)
{
	struct guest_file *file = calloc(1, sizeof(*file));
	if (!file || !vector_push(&guest->files, file)) {
		free(file);
		return NULL;
	}
	file->name = strdup(name);
	return file->name ? file : NULL;
}

int guest_add_image(struct guest *guest, const char *name, struct image *image,
		    struct guest_file **out, struct ptsight_error *error)
{
	struct guest_file *file = *out = add_file(guest, name);
	if (!file) {
		image_close(image);
		return fail_no_memory(error);
	}
	file->image = image;
	file->identity = image_identity(image);
	return 0;
}

static bool is_program(const struct image *image)
{
	return image->elf && image->machine == EM_X86_64;
}

/** Takes @image over, which is of the file at @path. */
static int add_program(struct guest *guest, const char *name, const char *path, struct image *image,
		       struct guest_file **out, struct ptsight_error *error)
{
	TRY(guest_add_image(guest, name, image, out, error));
	struct guest_file *file = *out;
	if (!(file->path = realpath(path, NULL)))
		return fail_errno(error, "cannot find %s", path);
	if (sites_read(&file->sites, image, error) < 0 ||
	    sites_patch(&file->sites, image, error) < 0)
		return add_context(error, "%s", path);
	return 0;
}

int guest_open_file(struct guest *guest, const char *path, struct guest_file **file,
		    struct ptsight_error *error)
{
	AUTO(image) struct image *image = NULL;
	TRY(image_open(path, &image, error));
	if (!is_program(image))
		return fail(error, ENOEXEC, "%s is not an x86-64 ELF file", path);
	return add_program(guest, path, path, TAKE(image), file, error);
}

static struct image *try_program(const char *path, uint64_t size)
{
	struct stat status;
	AUTO(image) struct image *image = NULL;
	return stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
			       (!size || (uint64_t)status.st_size == size) &&
			       image_open(path, &image, &(struct ptsight_error){ 0 }) == 0 &&
			       is_program(image)
		       ? TAKE(image)
		       : NULL;
}

int guest_find_file(struct guest *guest, const char *path, uint64_t size, struct guest_file **file,
		    struct ptsight_error *error)
{
	vector_each(known, &guest->files) {
		*file = *known;
		if ((*file)->size == size && strcmp((*file)->name, path) == 0)
			return 0;
	}
	const struct gem5_options *options = guest->options;
	const char *under_symfs = FORMATTED("%s%s", *path == '/' ? options->symfs : "", path);
	const char *place = NULL;
	struct image *image = NULL;
	for (size_t i = 0; !image && i <= options->elf_count; i++) {
		place = i < options->elf_count ? options->elf_paths[i] : under_symfs;
		if (strcmp(path_basename(place), path_basename(path)) == 0)
			image = try_program(place, size);
	}
	if (image)
		TRY(add_program(guest, path, place, image, file, error));
	else
		TRY_MEMORY(*file = add_file(guest, path), error);
	(*file)->size = size;
	return 0;
}

static bool has_same_code(const struct guest_space *space, const struct guest_mapping *wanted)
{
	for (size_t i = space->mappings.count; i--;) {
		const struct guest_mapping *known = &space->mappings.items[i];
		if (known->start < wanted->end && wanted->start < known->end)
			return known->file == wanted->file && known->start <= wanted->start &&
			       wanted->end <= known->end &&
			       (!known->file || known->start - known->file_offset ==
							wanted->start - wanted->file_offset);
	}
	return !wanted->file;
}

int guest_map(struct guest *guest, struct guest_space *space, struct guest_mapping mapping,
	      struct ptsight_error *error)
{
	if (mapping.end <= mapping.start || has_same_code(space, &mapping))
		return 0;
	space->stamp = ++guest->stamps;
	return vector_push(&space->mappings, mapping) ? 1 : fail_no_memory(error);
}

const struct guest_mapping *guest_mapping_at(const struct guest *guest,
					     const struct guest_space *space, uint64_t vaddr)
{
	space = is_kernel_address(vaddr) ? &guest->kernel : space;
	for (size_t i = space->mappings.count; i--;) {
		const struct guest_mapping *mapping = &space->mappings.items[i];
		if (vaddr >= mapping->start && vaddr < mapping->end)
			return mapping;
	}
	return NULL;
}

struct guest_insn guest_decode(const struct guest *guest, const struct guest_space *space,
			       uint64_t vaddr)
{
	const struct guest_mapping *mapping = guest_mapping_at(guest, space, vaddr);
	const struct image *image = mapping && mapping->file ? mapping->file->image : NULL;
	uint64_t offset = image ? vaddr - mapping->start + mapping->file_offset : 0;
	if (!image || offset >= image->size)
		return (struct guest_insn){ vaddr, .class = GUEST_OUTSIDE };

	const uint8_t *bytes = image->bytes + offset;
	size_t size = image->size - offset;
	struct x86_insn insn;
	if (size >= M5OP_BYTES && memcmp(bytes, M5OP_OPCODE, strlen(M5OP_OPCODE)) == 0)
		return (struct guest_insn){ vaddr, .length = M5OP_BYTES, .class = GUEST_PSEUDO };
	if (x86_decode_in(X86_MODE_64, bytes, size, &insn) != X86_DECODED)
		return (struct guest_insn){ vaddr, .class = GUEST_INVALID };
	bool halts = *bytes == OPCODE_HLT ||
		     (insn.length == strlen(MWAIT) && memcmp(bytes, MWAIT, insn.length) == 0);
	return (struct guest_insn){ vaddr, insn.displacement, insn.length,
				    halts ? GUEST_HALT : insn.class };
}
