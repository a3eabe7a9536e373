// Helpers for the inputs that become a list of records.
#include <stdarg.h>
#include <sys/stat.h>

#include "base/io.h"
#include "trace/source.h"

const char *source_format(struct source *source, const char *format, ...)
{
	char text[2 * PATH_MAX];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	return arena_copy(&source->strings, text, strlen(text));
}

const char *source_path_beside(struct source *source, const char *from, const char *path)
{
	int folder = *path == '/' ? 0 : (int)(path_basename(from) - from);
	return source_format(source, "%.*s%s", folder, from, path);
}

int source_list(struct source *source, struct record record, struct ptsight_error *error)
{
	bool lacks_path = record.kind == RECORD_MAP && !record.text;
	return !lacks_path && vector_push(&source->listed, record) ? 0 : fail_no_memory(error);
}

int source_list_packets(struct source *source, struct record record, const char *path,
			struct ptsight_error *error)
{
	struct stat status;
	if (!path)
		return fail_no_memory(error);
	if (stat(path, &status) < 0 || access(path, R_OK) < 0)
		return fail_errno(error, "cannot open %s", path);
	if (!S_ISREG(status.st_mode))
		return fail(error, EINVAL, "%s is not a regular file", path);
	record.kind = RECORD_TRACE;
	record.size = (size_t)status.st_size;
	record.trace.stored = (struct stored){ -1, path, 0 };
	return source_list(source, record, error);
}

int source_list_segments(struct source *source, struct record map, const struct image *image,
			 struct ptsight_error *error)
{
	uint64_t shift = map.map.start - linked_base(image);
	vector_each(segment, &image->segments) {
		if (!segment->executable || !segment->size)
			continue;
		map.map.start = segment->vaddr + shift;
		map.map.size = segment->size;
		map.map.file_offset = segment->file_offset;
		if (map.map.start + map.map.size < map.map.start)
			return fail(error, EINVAL, "%s does not fit at 0x%lx; check the address",
				    map.text, map.map.start);
		TRY(source_list(source, map, error));
	}
	return 0;
}
