// Mapping a file of code, and reading its ELF headers.
#include "image/image.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/bytes.h"

static void read_build_id(struct image *image, Elf_Data *notes)
{
	GElf_Nhdr note;
	size_t name, description;
	for (size_t at = 0; notes && (at = gelf_getnote(notes, at, &note, &name, &description));) {
		const uint8_t *bytes = notes->d_buf;
		if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 &&
		    memcmp(bytes + name, "GNU", 4) == 0) {
			image->build_id = bytes + description;
			image->build_id_size = note.n_descsz;
		}
	}
}

static bool read_program_headers(struct image *image)
{
	GElf_Ehdr file;
	image->machine = gelf_getehdr(image->elf, &file) ? file.e_machine : EM_NONE;
	size_t count = 0;
	elf_getphdrnum(image->elf, &count);
	for (size_t i = 0; i < count; i++) {
		GElf_Phdr header;
		if (!gelf_getphdr(image->elf, (int)i, &header))
			break;
		if (header.p_offset > image->size)
			continue;
		size_t size = MIN(header.p_filesz, image->size - header.p_offset);
		if (header.p_type == PT_NOTE)
			read_build_id(image,
				      elf_getdata_rawchunk(image->elf, (int64_t)header.p_offset,
							   size, ELF_T_NHDR));
		if (header.p_type == PT_LOAD &&
		    !vector_push(&image->segments,
				 (struct segment){ header.p_vaddr, header.p_offset, size,
						   header.p_flags & PF_X }))
			return false;
	}

	Elf_Scn *section = image->build_id ? NULL : image_section(image, ".note.gnu.build-id");
	if (section)
		read_build_id(image, elf_getdata(section, NULL));
	return true;
}

/** A part of a file starts anywhere in its first page. */
static void unmap(const uint8_t *bytes, size_t size)
{
	size_t before = (uintptr_t)bytes % PAGE_BYTES;
	munmap((void *)(bytes - before), before + size);
}

/** Takes over the mapping at @bytes. */
static int image_new(void *bytes, size_t size, struct image **out, struct ptsight_error *error)
{
	AUTO(image) struct image *image = calloc(1, sizeof(*image));
	if (!image) {
		unmap(bytes, size);
		return fail_no_memory(error);
	}
	image->bytes = bytes;
	image->size = size;

	elf_version(EV_CURRENT);
	if (size > EI_NIDENT && memcmp(bytes, ELFMAG, SELFMAG) == 0)
		image->elf = elf_memory(bytes, size);
	if (image->elf && !read_program_headers(image))
		return fail_no_memory(error);
	*out = TAKE(image);
	return 0;
}

int image_open(const char *path, struct image **out, struct ptsight_error *error)
{
	struct stat status;
	AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (fd < 0 || fstat(fd, &status) < 0)
		return fail_errno(error, "cannot open %s", path);
	uint64_t size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
	return image_open_part(&(struct file_part){ fd, 0, size }, path, out, error);
}

int image_open_part(const struct file_part *part, const char *name, struct image **out,
		    struct ptsight_error *error)
{
	if (!part->size)
		return fail(error, ENOEXEC, "%s is empty or not a regular file", name);

	// libelf writes to the section headers when it decompresses, hence a private, writable map.
	size_t before = part->offset % PAGE_BYTES;
	uint8_t *bytes =
		mmap(NULL, before + part->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE,
		     part->fd, (off_t)(part->offset - before));
	if (bytes == MAP_FAILED)
		return fail_errno(error, "cannot map %s", name);
	return image_new(bytes + before, part->size, out, error);
}

int image_from_bytes(const void *bytes, size_t size, struct image **out,
		     struct ptsight_error *error)
{
	void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (copy == MAP_FAILED)
		return fail_no_memory(error);
	return image_new(memcpy(copy, bytes, size), size, out, error);
}

int bytes_as_file(const void *bytes, size_t size)
{
	int fd = memfd_create("image", MFD_CLOEXEC);
	if (fd < 0 || pwrite(fd, bytes, size, 0) == (ssize_t)size)
		return fd;
	close(fd);
	return -1;
}

const uint8_t *own_vdso(size_t *size)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	*size = header ? header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr) : 0;
	return (const uint8_t *)header;
}

void image_close(struct image *image)
{
	elf_end(image->elf);
	unmap(image->bytes, image->size);
	vector_fini(&image->segments);
	free(image);
}

/** This value is stored in traces: never change how it is made. */
static uint64_t hash_code(const struct image *image)
{
	uint64_t hash = 0;
	vector_each(segment, &image->segments) {
		// Stripping a file changes its header, which may share a segment with the code.
		size_t at = MAX(segment->file_offset, sizeof(Elf64_Ehdr));
		size_t end = segment->executable ? segment->file_offset + segment->size : 0;
		for (uint64_t word; at < end; at += 8) {
			word = 0;
			if (end - at >= 8)
				word = load_u64(image->bytes + at);
			else
				memcpy(&word, image->bytes + at, end - at);
			hash = (hash ^ hash >> 29 ^ word) * 0x9e3779b97f4a7c15u + 1;
		}
	}
	return hash;
}

struct identity image_identity(const struct image *image)
{
	struct identity identity = { .build_id_size =
					     MIN(image->build_id_size, MAX_BUILD_ID_BYTES) };
	if (identity.build_id_size)
		memcpy(identity.build_id, image->build_id, identity.build_id_size);
	else
		identity.code_hash = hash_code(image);
	return identity;
}

bool image_matches(const struct image *image, const struct identity *recorded)
{
	if (!recorded->build_id_size)
		return !recorded->code_hash || recorded->code_hash == hash_code(image);
	// Some recorders pad a short ID with zeros, so the sizes need not agree.
	return memcmp(image_identity(image).build_id, recorded->build_id, MAX_BUILD_ID_BYTES) == 0;
}

void build_id_format(const uint8_t *build_id, size_t size, char *text)
{
	for (size_t i = 0; i < size; i++) {
		*text++ = "0123456789abcdef"[build_id[i] >> 4];
		*text++ = "0123456789abcdef"[build_id[i] & 15];
	}
	*text = '\0';
}

const struct segment *image_segment_at_offset(const struct image *image, uint64_t file_offset)
{
	vector_each(segment, &image->segments)
		if (file_offset - segment->file_offset < segment->size)
			return segment;
	return NULL;
}

const struct segment *image_segment_at_vaddr(const struct image *image, uint64_t vaddr)
{
	vector_each(segment, &image->segments)
		if (vaddr - segment->vaddr < segment->size)
			return segment;
	return NULL;
}

const struct segment *image_first_code(const struct image *image)
{
	vector_each(segment, &image->segments)
		if (segment->executable)
			return segment;
	return NULL;
}

const uint8_t *image_bytes_at(const struct image *image, uint64_t vaddr, size_t *size)
{
	const struct segment *segment = image_segment_at_vaddr(image, vaddr);
	if (!segment)
		return NULL;
	*size = segment->size - (vaddr - segment->vaddr);
	return image->bytes + segment->file_offset + (vaddr - segment->vaddr);
}

uint64_t image_vaddr(const struct image *image, uint64_t file_offset)
{
	const struct segment *segment = image_segment_at_offset(image, file_offset);
	return segment ? segment->vaddr + (file_offset - segment->file_offset) : file_offset;
}

Elf_Scn *image_section(const struct image *image, const char *name)
{
	size_t names;
	if (!image->elf || elf_getshdrstrndx(image->elf, &names) < 0)
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
		GElf_Shdr header;
		const char *found = gelf_getshdr(section, &header)
					    ? elf_strptr(image->elf, names, header.sh_name)
					    : NULL;
		if (found && strcmp(found, name) == 0)
			return section;
	}
	return NULL;
}

struct cursor image_section_bytes(const struct image *image, const char *name)
{
	Elf_Scn *section = image_section(image, name);
	GElf_Shdr header;
	if (section && gelf_getshdr(section, &header) && header.sh_flags & SHF_COMPRESSED &&
	    elf_compress(section, 0, 0) < 0)
		section = NULL;
	const Elf_Data *data = section ? elf_getdata(section, NULL) : NULL;
	return data && data->d_buf ? cursor_of(data->d_buf, data->d_size) : cursor_of(NULL, 0);
}
