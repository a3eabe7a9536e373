// The places where GDB looks for debug files, in its order.
#include "symbol/debug_file.h"

#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <zlib.h>

#include "base/cursor.h"
#include "base/io.h"
#include "base/text.h"

#define DEBUG_FOLDER "/usr/lib/debug"
#define LONGEST_BUILD_ID 64

struct wanted {
	const struct image *image;
	uint32_t crc; // from the debug link, for an image without a build ID
};

/** A supplement has that section too, with its own checksum. */
static bool read_standard_link(const struct image *image, bool of_supplement,
			       struct supplement_link *link)
{
	struct cursor rest = image_section_bytes(image, ".debug_sup");
	cursor_take(&rest, 2); // the version
	bool is_supplement = cursor_number(&rest, 1);
	*link = (struct supplement_link){ .path = cursor_string(&rest) };
	link->build_id_size = cursor_uleb128(&rest);
	link->build_id = cursor_take(&rest, link->build_id_size);
	return !rest.overrun && is_supplement == of_supplement;
}

static bool belongs(const struct wanted *wanted, const struct image *debug)
{
	const struct image *image = wanted->image;
	struct supplement_link own;
	if (!image->elf && read_standard_link(debug, true, &own))
		return own.build_id_size == image->build_id_size &&
		       memcmp(own.build_id, image->build_id, own.build_id_size) == 0;
	if (!image->build_id_size)
		return crc32_z(0, debug->bytes, debug->size) == wanted->crc;
	return debug->build_id_size == image->build_id_size &&
	       memcmp(debug->build_id, image->build_id, image->build_id_size) == 0 &&
	       (image_section(debug, ".symtab") || image_section(debug, ".debug_info") ||
		image_section(debug, ".debug_str"));
}

bool debug_file_belongs(const struct image *image, const struct image *debug)
{
	struct wanted wanted = { .image = image };
	return image->elf && debug->elf &&
	       (image->build_id_size || dwelf_elf_gnu_debuglink(image->elf, &wanted.crc)) &&
	       belongs(&wanted, debug);
}

static struct image *try_path(const struct wanted *wanted, const char *path)
{
	struct ptsight_error ignored;
	AUTO(image) struct image *debug = NULL;
	return image_open(path, &debug, &ignored) == 0 && belongs(wanted, debug) ? TAKE(debug)
										 : NULL;
}

static struct image *by_build_id(const struct wanted *wanted, const char *root)
{
	const struct image *image = wanted->image;
	char id[2 * LONGEST_BUILD_ID + 1];
	if (image->build_id_size < 2 || image->build_id_size > LONGEST_BUILD_ID)
		return NULL;
	build_id_format(image->build_id, image->build_id_size, id);
	return try_path(wanted,
			FORMATTED("%s" DEBUG_FOLDER "/.build-id/%.2s/%s.debug", root, id, id + 2));
}

static struct image *by_link(struct wanted *wanted, const char *path, const char *symfs)
{
	const char *name = dwelf_elf_gnu_debuglink(wanted->image->elf, &wanted->crc);
	if (!name)
		return NULL;

	int folder = (int)(path_basename(path) - path);
	int root = starts_with(path, symfs) ? (int)strlen(symfs) : 0;
	struct image *debug = try_path(wanted, FORMATTED("%.*s%s", folder, path, name));
	debug = debug ? debug : try_path(wanted, FORMATTED("%.*s.debug/%s", folder, path, name));
	return debug ? debug
		     : try_path(wanted, FORMATTED("%.*s" DEBUG_FOLDER "%.*s%s", root, path,
						  MAX(folder - root, 0), path + root, name));
}

static struct image *by_debuginfod(const struct wanted *wanted)
{
	const char *servers = getenv("DEBUGINFOD_URLS");
	if (!servers || !*servers || !wanted->image->build_id_size)
		return NULL;

	// The library brings in curl and TLS, which take longer to load than most reports to make.
	void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_NODELETE);
	if (!library)
		return NULL;
	void *(*begin)(void) = dlsym(library, "debuginfod_begin");
	int (*find)(void *, const uint8_t *, int, char **) =
		dlsym(library, "debuginfod_find_debuginfo");
	void (*end)(void *) = dlsym(library, "debuginfod_end");

	void *client = begin && find && end ? begin() : NULL;
	AUTO(free) char *path = NULL;
	AUTO(fd)
	int fd = client ? find(client, wanted->image->build_id, (int)wanted->image->build_id_size,
			       &path)
			: -1;
	if (client)
		end(client);
	dlclose(library);
	return fd >= 0 ? try_path(wanted, path) : NULL;
}

struct image *debug_file_under(const struct image *image, const char *path, const char *root)
{
	struct wanted wanted = { .image = image };
	if (!image->elf || image_section(image, ".debug_info"))
		return NULL;
	return by_build_id(&wanted, root) ?: by_link(&wanted, FORMATTED("%s%s", root, path), root);
}

struct image *debug_file_open(const struct image *image, const char *path, const char *symfs)
{
	struct wanted wanted = { .image = image };
	if (!image->elf || image_section(image, ".debug_info"))
		return NULL;
	struct image *debug = *symfs ? by_build_id(&wanted, symfs) : NULL;
	debug = debug ? debug : by_build_id(&wanted, "");
	debug = debug ? debug : by_link(&wanted, path, symfs);
	return debug ? debug : by_debuginfod(&wanted);
}

struct image *debug_file_unpack(const struct image *image)
{
	struct cursor packed = image_section_bytes(image, ".gnu_debugdata");
	AUTO(fd) int fd = packed.left ? bytes_as_file(packed.at, packed.left) : -1;
	Elf *elf = fd >= 0 ? dwelf_elf_begin(fd) : NULL; // which takes xz
	size_t size;
	const char *bytes = elf && elf_kind(elf) == ELF_K_ELF ? elf_rawfile(elf, &size) : NULL;
	struct image *unpacked = NULL;
	if (bytes)
		image_from_bytes(bytes, size, &unpacked, &(struct ptsight_error){ 0 });
	elf_end(elf);
	return unpacked;
}

bool supplement_link_read(const struct image *debug, struct supplement_link *link)
{
	struct cursor rest = image_section_bytes(debug, ".gnu_debugaltlink");
	*link = (struct supplement_link){ .path = cursor_string(&rest) };
	link->build_id = rest.at;
	link->build_id_size = rest.left;
	if ((!rest.left && !read_standard_link(debug, false, link)) || !link->build_id_size)
		return false;
	link->identity.build_id_size = (uint8_t)MIN(link->build_id_size, MAX_BUILD_ID_BYTES);
	memcpy(link->identity.build_id, link->build_id, link->identity.build_id_size);
	return true;
}

struct image *supplement_open(const struct supplement_link *link, const char *path,
			      const char *symfs)
{
	const struct image named = { .build_id = link->build_id,
				     .build_id_size = link->build_id_size };
	const struct wanted wanted = { .image = &named };
	int folder = *link->path == '/' ? 0 : (int)(path_basename(path) - path);
	struct image *found = *symfs ? by_build_id(&wanted, symfs) : NULL;
	found = found ? found : by_build_id(&wanted, "");
	found = found || !*symfs ? found : try_path(&wanted, FORMATTED("%s/%s", symfs, link->path));
	found = found ? found : try_path(&wanted, FORMATTED("%.*s%s", folder, path, link->path));
	return found ? found : by_debuginfod(&wanted);
}
