// Buffered reading.
#include "base/input.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cleanup.h"
#include "base/io.h"

int input_open(struct input *input, const char *path, struct ptsight_error *error)
{
	bool standard = strcmp(path, "-") == 0;
	*input = (struct input){ .name = standard ? "standard input" : path,
				 .read_ahead = INPUT_BUFFER_BYTES };
	input->fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			     : open(path, O_RDONLY | O_CLOEXEC);
	if (input->fd < 0)
		return fail_errno(error, "cannot open %s", input->name);
	if (isatty(input->fd))
		return fail(error, ENOTTY, "%s is a terminal, not a trace", input->name);
	struct stat status;
	input->is_seekable = fstat(input->fd, &status) == 0 && S_ISREG(status.st_mode) &&
			     lseek(input->fd, 0, SEEK_CUR) == 0;
	input->size = input->is_seekable ? (uint64_t)status.st_size : 0;
	input->buffer = malloc(INPUT_BUFFER_BYTES);
	return input->buffer ? 0 : fail_no_memory(error);
}

int input_open_part(struct input *input, const struct file_part *part, const char *name,
		    struct ptsight_error *error)
{
	*input = (struct input){ .fd = fcntl(part->fd, F_DUPFD_CLOEXEC, 0),
				 .name = name,
				 .base = part->offset,
				 .is_seekable = true,
				 .size = part->size,
				 .read_ahead = INPUT_BUFFER_BYTES };
	if (input->fd < 0)
		return fail_errno(error, "cannot open %s", name);
	input->buffer = malloc(INPUT_BUFFER_BYTES);
	return input->buffer ? 0 : fail_no_memory(error);
}

ssize_t input_read_at(const struct input *input, void *bytes, size_t size, uint64_t offset)
{
	size_t left = offset < input->size ? input->size - offset : 0;
	return pread(input->fd, bytes, input->base ? MIN(size, left) : size,
		     (off_t)(input->base + offset));
}

void input_close(struct input *input)
{
	if (input->fd >= 0)
		close(input->fd);
	free(input->buffer);
	*input = (struct input){ .fd = -1 };
}

int input_fill(struct input *input, size_t wanted, struct ptsight_error *error)
{
	size_t available = input_available(input);
	if (available >= wanted)
		return 0;
	memmove(input->buffer, input_bytes(input), available);
	input->start = 0;
	input->end = available;
	size_t size = MIN(MAX(wanted, input->read_ahead), INPUT_BUFFER_BYTES - available);
	input->read_ahead = MIN(2 * input->read_ahead, INPUT_BUFFER_BYTES);
	uint8_t *room = input->buffer + available;
	ssize_t got = input->base ? input_read_at(input, room, size, input->offset + available)
				  : read_fully(input->fd, room, size);
	if (got < 0)
		return fail_errno(error, "cannot read %s", input->name);
	input->end += (size_t)got;
	return 0;
}

int input_make_seekable(struct input *input, struct ptsight_error *error)
{
	if (input->is_seekable)
		return 0;
	AUTO(fd) int copy = open_temporary();
	bool written = copy >= 0;
	for (size_t size = 1; written && size; input_consume(input, size)) {
		TRY(input_fill(input, 1, error));
		size = input_available(input);
		written = write_fully(copy, input_bytes(input), size);
	}
	if (!written || dup3(copy, input->fd, O_CLOEXEC) < 0) {
		error_set_errno(error, "cannot keep a copy of %s in %s", input->name,
				temporary_folder());
		return add_remedy(error, "set TMPDIR to a folder with room, or give a file");
	}
	input->is_seekable = true;
	input->size = input->offset;
	return input_seek(input, 0, error);
}

int input_seek(struct input *input, uint64_t offset, struct ptsight_error *error)
{
	if (input->is_seekable && offset - input->offset > input_available(input)) {
		input->start = input->end = 0;
		input->read_ahead = PAGE_BYTES;
		input->offset = MIN(offset, input->size);
		if (!input->base && lseek(input->fd, (off_t)input->offset, SEEK_SET) < 0)
			return fail_errno(error, "cannot read %s", input->name);
		return 0;
	}
	for (size_t size = 1; size && input->offset < offset; input_consume(input, size)) {
		TRY(input_fill(input, 1, error));
		size = MIN(input_available(input), offset - input->offset);
	}
	return 0;
}
