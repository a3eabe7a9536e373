// The lines of a gem5 log.
#include "input/gem5/log.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>

#include "base/cleanup.h"
#include "base/text_file.h"

#define BUFFER_BYTES (256u << 10)
#define ZLIB_BUFFER_BYTES (64u << 10) // zlib fills a larger request without a copy

int gem5_log_open(struct gem5_log *log, const char *path, struct ptsight_error *error)
{
	bool standard = strcmp(path, "-") == 0;
	*log = (struct gem5_log){ .name = standard ? "standard input" : path };
	AUTO(fd)
	int fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			  : open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return fail_errno(error, "cannot open %s", log->name);
	if (isatty(fd))
		return fail(error, ENOTTY, "%s is a terminal, not a log", log->name);
	log->buffer = malloc(BUFFER_BYTES + 1);
	log->file = log->buffer ? gzdopen(fd, "rb") : NULL;
	TRY_MEMORY(log->file, error);
	fd = -1; // NOLINT(clang-analyzer-deadcode.DeadStores): its cleanup reads it
	gzbuffer(log->file, ZLIB_BUFFER_BYTES);
	return 0;
}

void gem5_log_close(struct gem5_log *log)
{
	if (log->file)
		gzclose(log->file);
	free(log->buffer);
	*log = (struct gem5_log){ 0 };
}

static int refill(struct gem5_log *log, struct ptsight_error *error)
{
	// Of a line that fills the buffer, only the start can matter.
	size_t kept = MIN(log->end - log->start, BUFFER_BYTES / 2);
	memmove(log->buffer, log->buffer + log->start, kept);
	int got = gzread(log->file, log->buffer + kept, (unsigned)(BUFFER_BYTES - kept));
	int code;
	gzerror(log->file, &code);
	if (code == Z_ERRNO)
		return fail_errno(error, "cannot read %s", log->name);
	if (code == Z_MEM_ERROR)
		return fail_no_memory(error);
	if (got < 0)
		return fail(error, EBADMSG, "%s:%lu: the gzip data is damaged after this line",
			    log->name, log->line_number);
	log->start = 0;
	log->end = kept + (size_t)got;
	log->is_drained = got == 0;
	log->lacks_trailer |= code == Z_BUF_ERROR;
	return 0;
}

/** Stores the next line, with a NUL in place of its newline, or NULL at the end. */
static int next_line(struct gem5_log *log, char **line, struct ptsight_error *error)
{
	char *end;
	while (unlikely(!(end = memchr(log->buffer + log->start, '\n', log->end - log->start)))) {
		if (!log->is_drained) {
			TRY(refill(log, error));
		} else if (log->start == log->end) {
			*line = NULL;
			return 0;
		} else {
			log->buffer[log->end++] = '\n';
			const char *last = log->buffer + log->start;
			log->lacks_newline = isdigit((unsigned char)last[strspn(last, " ")]);
		}
	}
	*end = '\0';
	*line = log->buffer + log->start;
	log->start = (size_t)(end + 1 - log->buffer);
	if (unlikely(log->line_number++ == 0))
		*line += text_start(*line, (size_t)(end - *line)) - *line;
	return 0;
}

static bool split(char *text, struct gem5_line *line)
{
	const char *at = text;
	while (*at == ' ')
		at++;
	if (!scan_decimal(&at, &line->tick) || !scan_word(&at, ": "))
		return false;
	char *colon = strchr(at, ':');
	if (!colon || colon[1] != ' ')
		return false;
	*colon = '\0';
	line->object = at;
	line->object_length = (size_t)(colon - at);
	line->message = colon + 2;
	return true;
}

int gem5_log_read(struct gem5_log *log, struct gem5_line *line, struct ptsight_error *error)
{
	for (char *text = NULL;;) {
		TRY(next_line(log, &text, error));
		if (!text || split(text, line))
			return text != NULL;
	}
}
