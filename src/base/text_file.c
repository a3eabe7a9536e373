// Whole text files in memory.
#include "base/text_file.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/io.h"
#include "base/vector.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define STEP_BYTES 65536

const char *text_start(const char *bytes, size_t size)
{
	size_t mark = strlen(BYTE_ORDER_MARK);
	return bytes + (size >= mark && memcmp(bytes, BYTE_ORDER_MARK, mark) == 0 ? mark : 0);
}

static int fail_too_large(const char *path, size_t most, struct ptsight_error *error)
{
	return fail(error, EFBIG, "%s is larger than %zu MiB", path, most >> 20);
}

/** Reads @part, or for NULL all that @fd gives. */
static int read_text(struct text_file *file, int fd, const struct file_part *part, const char *path,
		     size_t most, struct ptsight_error *error)
{
	struct stat status;
	if (part ? part->size > most : fstat(fd, &status) == 0 && (size_t)status.st_size > most)
		return fail_too_large(path, most, error);

	AUTO(vector) VECTOR(char) text = { 0 };
	for (ssize_t got = STEP_BYTES; got == STEP_BYTES; text.count += (size_t)got) {
		TRY_MEMORY(vector_reserve(&text, text.count + STEP_BYTES + 1), error);
		got = part ? pread(fd, text.items + text.count,
				   MIN(STEP_BYTES, part->size - text.count),
				   (off_t)(part->offset + text.count))
			   : read_fully(fd, text.items + text.count, STEP_BYTES);
		if (got < 0)
			return fail_errno(error, "cannot read %s", path);
		if (memchr(text.items + text.count, 0, (size_t)got))
			return fail(error, EILSEQ, "%s is not text, or is UTF-16; it must be UTF-8",
				    path);
		if (text.count + (size_t)got > most)
			return fail_too_large(path, most, error);
	}
	text.items[text.count] = '\0';
	file->size = text.count;
	file->text = TAKE(text.items);
	file->next = (char *)text_start(file->text, file->size);
	return 0;
}

int text_file_read(struct text_file *file, const char *path, size_t most,
		   struct ptsight_error *error)
{
	*file = (struct text_file){ 0 };
	AUTO(fd) int fd = open(path, O_RDONLY | O_CLOEXEC);
	return fd < 0 ? fail_errno(error, "cannot open %s", path)
		      : read_text(file, fd, NULL, path, most, error);
}

int text_file_read_part(struct text_file *file, const struct file_part *part, const char *name,
			size_t most, struct ptsight_error *error)
{
	*file = (struct text_file){ 0 };
	return read_text(file, part->fd, part, name, most, error);
}

char *text_file_indented_line(struct text_file *file)
{
	while (file->next && *file->next) {
		char *line = file->next, *end = line + strcspn(line, "\r\n");
		file->next = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
		file->line_number++;
		while (end > line && isspace((unsigned char)end[-1]))
			end--;
		*end = '\0';
		if (end > line)
			return line;
	}
	return NULL;
}

char *text_file_line(struct text_file *file)
{
	char *line = text_file_indented_line(file);
	return line ? line + strspn(line, " \t") : NULL;
}

void text_file_fini(struct text_file *file)
{
	free(TAKE(file->text));
}
