// Helpers for the inputs that become a list of records.
#include <stdarg.h>
#include <sys/stat.h>

#include "base/io.h"
#include "input/source.h"
#include "symbol/packed.h"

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

static const struct file_part *find_packed(const struct source *source, const char *path)
{
	return pack_find(source->pack, (struct pack_key){ PACK_INPUT, path });
}

bool source_has_file(const struct source *source, const char *path)
{
	return source->pack ? find_packed(source, path) != NULL : access(path, F_OK) == 0;
}

int source_read_text(struct source *source, const char *path, size_t most, struct text_file *file,
		     struct ptsight_error *error)
{
	TRY(modules_read_text(source->modules, (struct pack_key){ PACK_INPUT, path }, path, most,
			      file, error));
	return vector_push(&source->files, path) ? 0 : fail_no_memory(error);
}

int measure_named_file(const char *path, size_t *size, struct ptsight_error *error)
{
	struct stat status;
	if (stat(path, &status) < 0 || access(path, R_OK) < 0)
		return fail_errno(error, "cannot open %s", path);
	*size = (size_t)status.st_size;
	return S_ISREG(status.st_mode) ? 0 : fail(error, EINVAL, "%s is not a regular file", path);
}

int source_open_file(struct source *source, const char *path, struct input *input,
		     struct ptsight_error *error)
{
	*input = (struct input){ .fd = -1 };
	if (input != &source->input && !vector_push(&source->files, path))
		return fail_no_memory(error);
	if (!source->pack)
		return input_open(input, path, error);
	const struct file_part *part = find_packed(source, path);
	return part ? input_open_part(input, part, source->pack->name, error)
		    : fail_not_packed(source->pack, path, error);
}

int source_list(struct source *source, struct record record, struct ptsight_error *error)
{
	bool lacks_path = record.kind == RECORD_MAP && !record.text;
	return !lacks_path && vector_push(&source->listed, record) ? 0 : fail_no_memory(error);
}

/** A ring that has not wrapped starts with padding or a PSB. */
static int list_ring(struct source *source, struct record record, struct ptsight_error *error)
{
	uint8_t head[4 * PSB_BYTES];
	size_t size = MIN(record.size, sizeof(head)), first = 0;
	TRY(stored_read(&record.trace.stored, 0, head, size, error));
	while (first < size && !head[first])
		first++;
	if (size - first >= PSB_BYTES &&
	    packet_find_psb(head + first, size - first) != head + first)
		TRY(source_list(
			source,
			(struct record){ RECORD_OMISSION, .omission = OMISSION_SNAPSHOT,
					 .text = "a ring of packets has wrapped, so what ran "
						 "earlier is not in it" },
			error));
	return source_list(source, record, error);
}

int source_list_packets(struct source *source, struct record record, const char *path,
			struct ptsight_error *error)
{
	TRY_MEMORY(path && vector_push(&source->files, path), error);
	record.kind = RECORD_TRACE;
	if (source->pack) {
		const struct file_part *part = find_packed(source, path);
		if (!part)
			return fail_not_packed(source->pack, path, error);
		record.size = part->size;
		record.trace.stored = (struct stored){ part->fd, NULL, part->offset };
		return list_ring(source, record, error);
	}
	TRY(measure_named_file(path, &record.size, error));
	record.trace.stored = (struct stored){ -1, path, 0 };
	return list_ring(source, record, error);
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
