// Finding the payload files among the others in gem5's output folder.
#include "input/gem5/payloads.h"

#include <dirent.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "base/bytes.h"
#include "base/text.h"

#define NAME_PATTERN PTSIGHT_GEM5_FILE_PREFIX "*.bin"
#define POINT_PATTERN PTSIGHT_GEM5_FILE_PREFIX "*" PTSIGHT_GEM5_POINT_SUFFIX

static void payload_file_free(struct payload_file *file)
{
	auto_image(&file->image);
	free(file->path);
	free(file);
}
DEFINE_AUTO(payload_file, payload_file_free)

static int add_file(struct payloads *payloads, const char *folder, const char *name,
		    bool allows_cut, struct ptsight_error *error)
{
	AUTO(payload_file) struct payload_file *file = calloc(1, sizeof(*file));
	char *path;
	if (!file || asprintf(&path, "%s/%s", folder, name) < 0)
		return fail_no_memory(error);
	file->path = path;
	struct stat status;
	if (stat(path, &status) < 0)
		return fail_errno(error, "cannot open %s", path);
	if (status.st_size < (off_t)PAYLOAD_HEAD_BYTES)
		return allows_cut ? 0
				  : fail(error, EBADMSG,
					 "%s is cut within its first record; give --partial to "
					 "import what there is",
					 path);
	file->modified = status.st_mtime;
	TRY(image_open(path, &file->image, error));

	struct ptsight_record head;
	struct cursor cursor = cursor_of(file->image->bytes, file->image->size);
	const uint8_t *address = payload_read(&cursor, &head);
	if (!address || head.id != PTSIGHT_ID_FILE || head.size < sizeof(uint64_t))
		return fail(error, EBADMSG, "%s is not a payload file; move it away", path);
	file->stamp = head.stamp;
	file->tells_of_forks = head.cpu == PTSIGHT_FILE_TELLS_OF_FORKS;
	struct map_entry *entry = map_ensure(&payloads->files, load_u64(address));
	TRY_MEMORY(entry, error);
	// gem5 does not empty its folder, so one of two with the same address is an earlier run's.
	struct payload_file *rival = entry->pointer;
	if (!rival || rival->modified < file->modified) {
		entry->pointer = file;
		file = rival; // NOLINT(clang-analyzer-deadcode.DeadStores): its cleanup reads it
	}
	return 0;
}

static int add_point(struct payloads *payloads, const char *path, struct ptsight_error *error)
{
	TRY_MEMORY(vector_push(&payloads->points, NULL), error);
	return image_open(path, vector_last(&payloads->points), error);
}

int payloads_open(struct payloads *payloads, const char *folder, bool allows_cut,
		  struct ptsight_error *error)
{
	AUTO(dir) DIR *entries = opendir(folder);
	if (!entries)
		return fail_errno(error, "cannot look for payload files in %s", folder);
	for (const struct dirent *entry; (entry = readdir(entries));)
		if (fnmatch(NAME_PATTERN, entry->d_name, 0) == 0)
			TRY(add_file(payloads, folder, entry->d_name, allows_cut, error));
		else if (fnmatch(POINT_PATTERN, entry->d_name, 0) == 0)
			TRY(add_point(payloads, FORMATTED("%s/%s", folder, entry->d_name), error));
	return 0;
}

void payloads_close(struct payloads *payloads)
{
	map_each(entry, &payloads->files)
		payload_file_free(entry->pointer);
	map_fini(&payloads->files);
	vector_each(image, &payloads->points)
		auto_image(image);
	vector_fini(&payloads->points);
}
