// The ways to a mapped file through /proc.
#include "record/mapped_file.h"

#include <dirent.h>
#include <string.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/text.h"
#include "image/image.h"

#define DELETED " (deleted)"
#define ANY_INODE 0

static bool try_source(struct mapped_file *file, uint64_t inode, const char *source)
{
	snprintf(file->source, sizeof(file->source), "%s", source);
	return stat(source, &file->status) == 0 && S_ISREG(file->status.st_mode) &&
	       (inode == ANY_INODE || file->status.st_ino == inode) && eaccess(source, R_OK) == 0;
}

/** The kernel gives a path from the process's root if it is in another mount namespace. */
static bool try_path(struct mapped_file *file, pid_t tid, uint64_t inode)
{
	return *file->path == '/' &&
	       (try_source(file, inode, FORMATTED("/proc/%d/root%s", tid, file->path)) ||
		try_source(file, inode, file->path));
}

static bool try_descriptors(struct mapped_file *file, pid_t tid, uint64_t inode)
{
	AUTO(dir) DIR *folder = opendir(FORMATTED("/proc/%d/fd", tid));
	for (const struct dirent *entry; folder && (entry = readdir(folder));) {
		char link[PATH_MAX] = "";
		if (readlinkat(dirfd(folder), entry->d_name, link, sizeof(link) - 1) > 0 &&
		    strcmp(link, file->path) == 0 &&
		    try_source(file, inode, FORMATTED("/proc/%d/fd/%s", tid, entry->d_name)))
			return true;
	}
	return false;
}

static bool drop_remark(struct mapped_file *file)
{
	size_t length = strlen(file->path);
	if (length > strlen(DELETED) &&
	    strcmp(file->path + length - strlen(DELETED), DELETED) == 0 &&
	    access(file->path, F_OK) < 0)
		file->path[length - strlen(DELETED)] = '\0';
	return *file->path == '/';
}

bool mapped_file_find(pid_t tid, const struct proc_maps *maps, struct mapped_file *file)
{
	char program[PATH_MAX];
	snprintf(file->path, sizeof(file->path), "%s", maps->path);
	// Only root may follow the links of map_files. A layered file system may show another
	// inode.
	return *maps->path == '/' &&
	       (try_path(file, tid, maps->inode) ||
		try_source(file, ANY_INODE,
			   FORMATTED("/proc/%d/map_files/%lx-%lx", tid, maps->start, maps->end)) ||
		(strcmp(proc_program(tid, program), maps->path) == 0 &&
		 try_source(file, ANY_INODE, FORMATTED("/proc/%d/exe", tid))) ||
		try_descriptors(file, tid, maps->inode) ||
		(!strstr(maps->path, DELETED) && try_path(file, tid, ANY_INODE))) &&
	       drop_remark(file);
}

bool mapped_file_of_fd(pid_t tid, int fd, uint64_t inode, const char *path,
		       struct mapped_file *file)
{
	const char *link = FORMATTED("/proc/%d/fd/%d", tid, fd);
	ssize_t length = readlink(link, file->path, sizeof(file->path) - 1);
	file->path[MAX(length, 0)] = '\0';
	if (length > 0 && try_source(file, inode, link))
		return drop_remark(file);
	snprintf(file->path, sizeof(file->path), "%s", path);
	return try_path(file, tid, inode);
}

bool mapped_file_has_copy(const struct mapped_file *file, uint64_t vaddr, uint64_t file_offset,
			  int memory, const struct proc_maps *copy, uint64_t *copy_offset)
{
	struct ptsight_error ignored;
	AUTO(image) struct image *image = NULL;
	if (image_open(file->source, &image, &ignored) < 0)
		return false;
	uint64_t bias = vaddr - image_vaddr(image, file_offset), start = copy->start - bias;
	vector_each(segment, &image->segments) {
		// The first whole page of the code that it has should be the file's.
		uint64_t at = ALIGN_UP(MAX(start, segment->vaddr), PAGE_BYTES);
		uint8_t page[PAGE_BYTES];
		if (!segment->executable || at - segment->vaddr >= segment->size ||
		    at + bias >= copy->end ||
		    start - segment->vaddr + segment->file_offset > image->size)
			continue;
		size_t size = MIN(segment->size - (at - segment->vaddr), PAGE_BYTES);
		*copy_offset = start - segment->vaddr + segment->file_offset;
		return pread(memory, page, size, (off_t)(at + bias)) == (ssize_t)size &&
		       memcmp(page, image->bytes + segment->file_offset + (at - segment->vaddr),
			      size) == 0;
	}
	return false;
}
