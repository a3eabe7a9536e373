// The trace file's life: its limits, and a header that never claims more than has
// been written. perf hangs on a data size that lies past the end, and crashes on a feature bit
// whose section is missing, so each is set only after what it describes.
#include "perfdata/writer.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/bytes.h"
#include "base/io.h"
#include "base/map.h"
#include "perfdata/frames.h"
#include "perfdata/serialise.h"

#define CLOSING_BYTES 1024	      // the end marker and the features, less their lists
#define MAX_DISK_RESERVE (64ul << 20) // left free for the program and everybody else
#define DISK_CHECK_BYTES (16ul << 20)
#define MAX_PENDING_BYTES (64ul << 10)

struct writer {
	int fd; // the temporary file's, as is the path
	const char *path;
	uint64_t max_bytes;
	uint64_t size;	       // written and counted in the header
	uint64_t data_offset;  // 0 until the head has been written
	uint64_t checked_size; // the disk has room for the file to grow to this
	bool ended;	       // it takes no more records
	bool ends_with_round, has_names;
	struct setup setup; // without its filter
	struct bytes pending;
	struct features features;
	struct map known_build_ids;
};

static void writer_free(struct writer *writer)
{
	vector_fini(&writer->pending.data);
	vector_fini(&writer->features.build_ids.data);
	vector_fini(&writer->features.index.data);
	map_fini(&writer->known_build_ids);
	free(writer);
}

static bool is_trace(const char *path)
{
	return FILE_STARTS_WITH(path, PERF_MAGIC);
}

int writer_open_temp_file(struct temp_file *temp, const char *name, struct ptsight_error *error)
{
	static const struct output_kind traces = { "trace", is_trace, .keeps_earlier = true,
						   .keeps_others = true, .is_read_early = true };
	// The header is written again as the file grows, and nothing else may write in between.
	struct stat status;
	bool exists = stat(name, &status) == 0;
	bool is_shared = exists && S_ISREG(status.st_mode) &&
			 (is_same_file(name, "/dev/stdout") || is_same_file(name, "/dev/stderr"));
	if (is_shared)
		return fail(error, EINVAL, "%s takes the standard output or error too", name);
	if (!exists || !S_ISFIFO(status.st_mode))
		TRY(temp_file_open(temp, name, &traces, error));
	if (!temp->file || lseek(temp->fd, 0, SEEK_SET) < 0)
		return fail(error, ESPIPE, "%s is a pipe or a terminal, and a trace needs a file",
			    name);
	return 0;
}

static bool patch_header(const struct writer *writer, size_t place, uint64_t value)
{
	return pwrite(writer->fd, &value, sizeof(value), (off_t)place) == sizeof(value);
}

/** Writes what is pending and then @tail. If that fails, the file is as it was. */
static int append(struct writer *writer, const void *tail, size_t tail_size,
		  struct ptsight_error *error)
{
	static const uint8_t padding[8];
	size_t pending = writer->pending.data.count;
	writer->pending.data.count = 0;
	if (writer->pending.failed)
		return fail_no_memory(error);
	if (write_fully(writer->fd, writer->pending.data.items, pending) &&
	    write_fully(writer->fd, tail, tail_size) &&
	    write_fully(writer->fd, padding, -tail_size % 8)) {
		writer->size += pending + ALIGN_UP(tail_size, 8);
		return 0;
	}
	int status = fail_errno(error, "cannot write %s", writer->path);
	if (ftruncate(writer->fd, (off_t)writer->size) == 0)
		lseek(writer->fd, 0, SEEK_END);
	return status;
}

static int append_data(struct writer *writer, const void *tail, size_t tail_size,
		       struct ptsight_error *error)
{
	TRY(append(writer, tail, tail_size, error));
	if (!patch_header(writer, offsetof(struct file_header, data.size),
			  writer->size - writer->data_offset))
		return fail_errno(error, "cannot write %s", writer->path);
	return 0;
}

int writer_open(const struct temp_file *temp, uint64_t max_bytes, struct writer **out,
		struct ptsight_error *error)
{
	TRY_MEMORY(*out = malloc(sizeof(**out)), error);
	**out = (struct writer){ .fd = temp->fd, .path = temp->name, .max_bytes = max_bytes };
	return 0;
}

static int write_head(struct writer *writer, const struct setup *setup, struct ptsight_error *error)
{
	writer->setup = *setup;
	writer->setup.filter = NULL;
	serialise_head(&writer->pending, setup);
	TRY(append(writer, NULL, 0, error));
	writer->data_offset = writer->size;
	return 0;
}

static bool disk_has_room(struct writer *writer, uint64_t size)
{
	struct statvfs disk;
	if (size <= writer->checked_size || fstatvfs(writer->fd, &disk) < 0 || !disk.f_blocks)
		return true;
	uint64_t available = disk.f_bavail * disk.f_frsize;
	uint64_t reserve = MIN(MAX_DISK_RESERVE, disk.f_blocks * disk.f_frsize / 16);
	uint64_t room = available > reserve ? available - reserve : 0;
	writer->checked_size = writer->size + MIN(room / 2, DISK_CHECK_BYTES);
	return size - writer->size <= room;
}

static uint64_t size_when_closed(const struct writer *writer)
{
	return writer->size + writer->pending.data.count + writer->features.build_ids.data.count +
	       writer->features.index.data.count + CLOSING_BYTES;
}

static void note_build_id(struct writer *writer, const struct record *record)
{
	uint64_t key = hash_text(load_u64(record->map.identity.build_id), record->text,
				 strlen(record->text));
	if (record->map.identity.build_id_size && !map_find(&writer->known_build_ids, key) &&
	    map_add(&writer->known_build_ids, key))
		serialise_build_id(&writer->features, record);
}

/** Adds @record if it fits; otherwise fails with the limit that it met. */
static int add_within_limits(struct writer *writer, const struct record *record,
			     struct ptsight_error *error)
{
	size_t before = writer->pending.data.count;
	bool is_frame = record->kind == RECORD_TRACE && writer->setup.is_compressed;
	size_t tail = is_frame			     ? record->trace.frame_size
		      : record->kind == RECORD_TRACE ? record->size
						     : 0;
	serialise_record(&writer->pending, &writer->setup, record);
	if (record->kind == RECORD_MAP)
		note_build_id(writer, record);

	uint64_t size = size_when_closed(writer) + tail;
	bool exempt = record->kind == RECORD_END || record->kind == RECORD_HEADER;
	if (!exempt && (size > writer->max_bytes || !disk_has_room(writer, size))) {
		writer->pending.data.count = before;
		if (size > writer->max_bytes)
			return fail(error, EFBIG, "%s has reached its size limit", writer->path);
		return fail(error, ENOSPC, "the disk that holds %s is nearly full", writer->path);
	}
	if (record->kind == RECORD_JIT_NAME && !writer->has_names)
		writer->has_names = patch_header(writer, offsetof(struct file_header, event_types),
						 writer->size + before);
	if (!tail && !exempt && writer->pending.data.count <= MAX_PENDING_BYTES)
		return 0;
	uint64_t offset = writer->size + before;
	TRY(append_data(writer, is_frame ? record->trace.frame : record->bytes, tail, error));
	// With an index, perf has a CPU's later packets at hand when it comes to their switches.
	if (tail && writer->setup.per_cpu)
		serialise_index(&writer->features, record, offset);
	return 0;
}

static int add_in_frames(struct writer *writer, const struct record *record,
			 struct ptsight_error *error)
{
	struct record piece = *record;
	for (size_t done = 0; done < record->size; done += piece.size) {
		piece.size = MIN(record->size - done, FRAME_BYTES);
		piece.trace.offset = record->trace.offset + done;
		AUTO(free)
		uint8_t *frame =
			frame_make(record->bytes + done, piece.size, &piece.trace.frame_size);
		TRY_MEMORY(piece.trace.frame = frame, error);
		TRY(add_within_limits(writer, &piece, error));
	}
	return 0;
}

int writer_add(struct writer *writer, const struct record *record, struct ptsight_error *error)
{
	bool is_round = record->kind == RECORD_ROUND;
	if (writer->ended || (is_round && (writer->ends_with_round || !writer->setup.per_cpu)))
		return 0;
	writer->ends_with_round = is_round;
	if (record->kind == RECORD_HEADER && write_head(writer, record->setup, error) < 0) {
		writer->ended = true;
		return error_code(error);
	}
	int status =
		record->kind == RECORD_TRACE && writer->setup.is_compressed && !record->trace.frame
			? add_in_frames(writer, record, error)
			: add_within_limits(writer, record, error);
	writer->ended = status < 0 || record->kind == RECORD_END;
	if (status < 0) {
		struct ptsight_error ignored; // a file without the marker reads as cut short too
		struct record end = { RECORD_END, .end.reason = status == -EFBIG ? END_SIZE_LIMIT
										 : END_DISK_FULL };
		add_within_limits(writer, &end, &ignored);
	}
	return status;
}

uint64_t writer_size(const struct writer *writer)
{
	return writer->size;
}

static int complete(struct writer *writer, struct ptsight_error *error)
{
	if (!writer->data_offset)
		return 0;
	TRY(append_data(writer, NULL, 0, error));

	// The features only add to what the records say, so the trace is whole without them.
	struct ptsight_error ignored;
	uint64_t features = serialise_features(&writer->pending, writer->size, &writer->setup,
					       &writer->features);
	if (append(writer, NULL, 0, &ignored) == 0)
		patch_header(writer, offsetof(struct file_header, features), features);
	return 0;
}

int writer_close(struct writer *writer, struct ptsight_error *error)
{
	int status = complete(writer, error);
	writer_free(writer);
	return status;
}
