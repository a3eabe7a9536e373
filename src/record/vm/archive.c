// The kernel's Documentation/driver-api/early-userspace/buffer-format.rst has the format.
#include "record/vm/archive.h"

#include <dirent.h>
#include <limits.h>
#include <sys/stat.h>

#include "image/image.h"

#define MAX_ARCHIVE_BYTES (1ul << 30) // QEMU loads it below 3 GiB, beside the kernel

int archive_open(struct archive *archive, const char *path, struct ptsight_error *error)
{
	*archive = (struct archive){ path, fopen(path, "we") };
	return archive->file ? 0 : fail_errno(error, "cannot create %s", path);
}

void auto_archive(struct archive *archive)
{
	auto_file(&archive->file);
	map_fini(&archive->names);
}

/** Writes @bytes, and pads the archive to four. */
static void put(struct archive *archive, const void *bytes, size_t size)
{
	if (size)
		fwrite(bytes, 1, size, archive->file);
	for (archive->size += size; archive->size % 4; archive->size++)
		fputc('\0', archive->file);
}

static uint64_t name_key(const char *name)
{
	return hash_text(1, name, strlen(name));
}

int archive_add(struct archive *archive, const char *name, uint32_t mode, const void *bytes,
		size_t size, struct ptsight_error *error)
{
	if (map_find(&archive->names, name_key(name)))
		return 0;
	TRY_MEMORY(map_add(&archive->names, name_key(name)), error);
	if (archive->size + size > MAX_ARCHIVE_BYTES)
		return fail(error, EFBIG, "with %s the guest's files exceed 1 GiB; give it fewer",
			    name);
	// The inode, mode, owner, group, links, time, size, two devices, name's size and checksum.
	const size_t words[] = { 0, mode, 0, 0, 1, 0, size, 0, 0, 0, 0, strlen(name) + 1, 0 };
	archive->size += (size_t)fprintf(archive->file, "070701");
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		archive->size += (size_t)fprintf(archive->file, "%08zx", words[i]);
	put(archive, name, strlen(name) + 1);
	put(archive, bytes, size);
	return ferror(archive->file) ? fail_errno(error, "cannot write %s", archive->path) : 0;
}

int archive_finish(struct archive *archive, struct ptsight_error *error)
{
	TRY(archive_add(archive, "TRAILER!!!", 0, NULL, 0, error));
	return fflush(archive->file) == 0 ? 0 : fail_errno(error, "cannot write %s", archive->path);
}

int archive_add_file(struct archive *archive, const char *name, const char *path,
		     struct ptsight_error *error)
{
	struct stat status;
	if (stat(path, &status) < 0)
		return fail_errno(error, "cannot read %s", path);
	if (!status.st_size && S_ISREG(status.st_mode))
		return archive_add(archive, name, status.st_mode, NULL, 0, error);
	AUTO(image) struct image *image = NULL;
	TRY(image_open(path, &image, error));
	return archive_add(archive, name, status.st_mode, image->bytes, image->size, error);
}

static int add_link(struct archive *archive, const char *path, struct ptsight_error *error)
{
	char target[PATH_MAX];
	ssize_t size = readlink(path, target, sizeof(target));
	if (size < 0)
		return fail_errno(error, "cannot read %s", path);
	return archive_add(archive, path, S_IFLNK | 0777, target, (size_t)size, error);
}

static int add_contents(struct archive *archive, const char *path, struct ptsight_error *error);

/** Adds @path, whose folder has no link in its name. A device or a socket is left out. */
static int add_entry(struct archive *archive, const char *path, bool with_contents,
		     struct ptsight_error *error)
{
	struct stat status;
	if (lstat(path, &status) < 0)
		return fail_errno(error, "cannot read %s", path);
	if (S_ISLNK(status.st_mode))
		return add_link(archive, path, error);
	if (!S_ISDIR(status.st_mode))
		return S_ISREG(status.st_mode) ? archive_add_file(archive, path, path, error) : 0;
	TRY(archive_add(archive, path, status.st_mode, NULL, 0, error));
	return with_contents ? add_contents(archive, path, error) : 0;
}

static int add_contents(struct archive *archive, const char *path, struct ptsight_error *error)
{
	AUTO(dir) DIR *folder = opendir(path);
	if (!folder)
		return fail_errno(error, "cannot read %s", path);
	for (const struct dirent *entry; (entry = readdir(folder));) {
		AUTO(free) char *inner = NULL;
		if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
			continue;
		if (asprintf(&inner, "%s/%s", path, entry->d_name) < 0)
			return fail_no_memory(error);
		TRY(add_entry(archive, inner, true, error));
	}
	return 0;
}

/** Follows @path from the folder @place, as the kernel would, and leaves @place where it ends. */
static int walk(struct archive *archive, char place[PATH_MAX], const char *path,
		struct ptsight_error *error)
{
	if (*path == '/')
		*place = '\0';
	for (size_t length; *path; path += length + (path[length] == '/')) {
		length = strcspn(path, "/");
		size_t end = strlen(place);
		if (length == 2 && end && strncmp(path, "..", 2) == 0)
			*strrchr(place, '/') = '\0';
		if (length <= 2 && strspn(path, ".") == length)
			continue;
		snprintf(place + end, PATH_MAX - end, "/%.*s", (int)length, path);
		TRY(add_entry(archive, place, false, error));
		char target[PATH_MAX] = "";
		if (readlink(place, target, sizeof(target) - 1) < 0)
			continue;
		place[end] = '\0';
		TRY(walk(archive, place, target, error));
	}
	return 0;
}

int archive_mirror(struct archive *archive, const char *path, bool with_contents,
		   struct ptsight_error *error)
{
	char place[PATH_MAX] = "", here[PATH_MAX];
	struct stat status;
	// This also rules out a circle of links.
	if (stat(path, &status) < 0 || (*path != '/' && !getcwd(here, sizeof(here))))
		return fail_errno(error, "cannot read %s", path);
	if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
		return fail(error, EINVAL, "%s is neither a file nor a folder", path);
	if (*path != '/')
		TRY(walk(archive, place, here, error));
	TRY(walk(archive, place, path, error));
	if (!with_contents || !S_ISDIR(status.st_mode))
		return 0;
	return *place ? add_contents(archive, place, error)
		      : fail(error, EINVAL, "the guest cannot have all of /; name less");
}
