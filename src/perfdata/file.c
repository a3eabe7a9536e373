// The container of perf.data: tools/perf/Documentation/perf.data-file-format.txt in Linux.
#include "perfdata/file.h"

#include <zstd.h>

#include "base/bytes.h"
#include "perfdata/format.h"

#define PIPE_HEADER_BYTES 16
#define MAX_SECTION_BYTES (256ul << 20)
#define MAX_TAIL_BYTES (1ul << 36)
#define MIN_ATTR_BYTES 64
#define UNPACKED_ALLOWANCE_BYTES (64ul << 20)
#define MAX_UNPACKED_RATIO \
	1000 // beyond that; every record has its time, so real ones are far below

/** All compressed records are pieces of one zstd stream, whose records lie across the seams. */
struct unpacker {
	ZSTD_DStream *stream;
	ZSTD_inBuffer packed; // within the input's buffer
	uint64_t offset;      // of the record that it is from
	uint64_t all_bytes;   // that it has given so far
	bool is_drained;
	size_t start, end;
	uint8_t bytes[4 * LARGEST_RECORD_BYTES];
};

bool perf_file_recognises(const struct input *input)
{
	return input_available(input) >= 8 && (memcmp(input_bytes(input), PERF_MAGIC, 8) == 0 ||
					       memcmp(input_bytes(input), SWAPPED_MAGIC, 8) == 0);
}

/** Returns a copy of a section, or NULL if it lies beyond the file, or a pipe's first bytes. */
static uint8_t *read_section(const struct input *input, struct file_section section)
{
	uint64_t size = input->is_seekable ? input->size : input_available(input);
	if (section.offset > size || section.size > MIN(size - section.offset, MAX_SECTION_BYTES))
		return NULL;
	AUTO(free) uint8_t *bytes = malloc(section.size + 1);
	if (bytes && !input->is_seekable)
		memcpy(bytes, input_bytes(input) + section.offset, section.size);
	else if (bytes &&
		 input_read_at(input, bytes, section.size, section.offset) != (ssize_t)section.size)
		return NULL;
	return TAKE(bytes);
}

static int fail_head(const struct perf_file *file, struct ptsight_error *error)
{
	return fail(error, EINVAL, "%s is cut or damaged before its first record; record again",
		    file->input->name);
}

static int read_events(struct perf_file *file, const struct file_header *header,
		       struct ptsight_error *error)
{
	AUTO(free) uint8_t *bytes = read_section(file->input, header->attrs);
	if (!bytes || header->attr_size < MIN_ATTR_BYTES + sizeof(struct file_section))
		return fail_head(file, error);
	struct cursor attrs = cursor_of(bytes, header->attrs.size);
	size_t attr_bytes = header->attr_size - sizeof(struct file_section);
	// The events' lists of ids do not overlap, so together they fit the file.
	uint64_t id_bytes_left = MAX(file->input->size, INPUT_BUFFER_BYTES);
	while (attrs.left >= header->attr_size) {
		struct cursor attr = cursor_of(cursor_take(&attrs, attr_bytes), attr_bytes);
		struct file_section section = { 0 };
		cursor_read(&attrs, &section, sizeof(section));
		AUTO(free) uint8_t *ids = read_section(file->input, section);
		if (ids && __builtin_sub_overflow(id_bytes_left, section.size, &id_bytes_left))
			return fail_head(file, error);
		TRY_MEMORY(
			facts_add_event(&file->facts, attr, cursor_of(ids, ids ? section.size : 0)),
			error);
	}
	return 0;
}

/** Features only add to what the records say, so one that is missing is no error. */
static bool read_features(struct perf_file *file, const struct file_header *header)
{
	struct file_section entry = { file->data_end, sizeof(entry) };
	for (uint64_t feature = 0; feature < 64; feature++) {
		if (!(header->features[0] >> feature & 1))
			continue;
		AUTO(free) struct file_section *section = (void *)read_section(file->input, entry);
		AUTO(free) uint8_t *body = section ? read_section(file->input, *section) : NULL;
		if (body &&
		    !facts_add_feature(&file->facts, feature, cursor_of(body, section->size)))
			return false;
		entry.offset += sizeof(entry);
	}
	return true;
}

int perf_file_init(struct perf_file *file, struct input *input, struct ptsight_error *error)
{
	*file = (struct perf_file){ .input = input, .data_end = UINT64_MAX };
	TRY(input_fill(input, INPUT_BUFFER_BYTES, error));
	struct file_header header = { 0 };
	memcpy(&header, input_bytes(input), MIN(input_available(input), sizeof(header)));
	if (memcmp(header.magic, SWAPPED_MAGIC, 8) == 0)
		return fail(error, ENOTSUP,
			    "%s is from a big-endian machine; read it with perf itself",
			    input->name);
	file->is_pipe = header.size == PIPE_HEADER_BYTES;
	file->next_offset = file->data_start =
		file->is_pipe ? PIPE_HEADER_BYTES : header.data.offset;
	if (file->is_pipe)
		return 0;

	uint64_t size = input->is_seekable ? input->size : input_available(input);
	if (header.size < offsetof(struct file_header, features) || header.size > sizeof(header) ||
	    header.data.offset < header.size || header.data.offset >= size)
		return fail_head(file, error);
	TRY(read_events(file, &header, error));
	if (input->is_seekable && header.event_types.offset > header.data.offset &&
	    header.event_types.offset < size)
		file->names_offset = header.event_types.offset;
	if (!header.data.size || header.data.size > UINT64_MAX - header.data.offset)
		return 0; // the recorder was killed
	file->data_end = header.data.offset + header.data.size;
	bool has_features = header.size == sizeof(header) && input->is_seekable;
	return !has_features || read_features(file, &header) ? 0 : fail_no_memory(error);
}

static void drop_unpacker(struct perf_file *file)
{
	if (file->unpacker)
		ZSTD_freeDStream(file->unpacker->stream);
	free(TAKE(file->unpacker));
}

void perf_file_fini(struct perf_file *file)
{
	drop_unpacker(file);
	facts_fini(&file->facts);
}

void perf_file_seek(struct perf_file *file, uint64_t offset)
{
	drop_unpacker(file);
	file->next_offset = offset;
}

void perf_file_rewind(struct perf_file *file)
{
	perf_file_seek(file, file->data_start);
}

const char *record_type_name(uint32_t type)
{
	static const char *const kernel[] = {
		NULL,
		"MMAP",
		"LOST",
		"COMM",
		"EXIT",
		"THROTTLE",
		"UNTHROTTLE",
		"FORK",
		"READ",
		"SAMPLE",
		"MMAP2",
		"AUX",
		"ITRACE_START",
		"LOST_SAMPLES",
		"SWITCH",
		"SWITCH_CPU_WIDE",
		"NAMESPACES",
		"KSYMBOL",
		"BPF_EVENT",
		"CGROUP",
		"TEXT_POKE",
		"AUX_OUTPUT_HW_ID",
		"CALLCHAIN_DEFERRED",
	};
	static const char *const user[] = {
		"ATTR",		"EVENT_TYPE",	 "TRACING_DATA", "BUILD_ID",	   "FINISHED_ROUND",
		"ID_INDEX",	"AUXTRACE_INFO", "AUXTRACE",	 "AUXTRACE_ERROR", "THREAD_MAP",
		"CPU_MAP",	"STAT_CONFIG",	 "STAT",	 "STAT_ROUND",	   "EVENT_UPDATE",
		"TIME_CONV",	"FEATURE",	 "COMPRESSED",	 "FINISHED_INIT",  "COMPRESSED2",
		"BPF_METADATA",
	};
	return type < ARRAY_SIZE(kernel)		    ? kernel[type]
	       : type - USER_RECORD_ATTR < ARRAY_SIZE(user) ? user[type - USER_RECORD_ATTR]
							    : NULL;
}

/** Fills in @record from the @size bytes at `bytes`, unless they cannot start one. */
static bool frame(struct raw_record *record, size_t size, bool is_strict)
{
	struct perf_event_header *header = &record->header;
	memcpy(header, record->bytes, sizeof(*header));
	if (!header->type || header->type > MAX_RECORD_TYPE || header->size < sizeof(*header) ||
	    header->size > size ||
	    (is_strict && (header->size % 8 || !record_type_name(header->type))))
		return false;
	if (header->type == PERF_RECORD_AUXTRACE) {
		if (header->size < sizeof(struct auxtrace_record))
			return false;
		record->tail_bytes =
			load_u64(record->bytes + offsetof(struct auxtrace_record, size));
	} else if (header->type == USER_RECORD_TRACING_DATA &&
		   header->size >= sizeof(*header) + 4) {
		record->tail_bytes = load_u32(record->bytes + sizeof(*header));
	}
	return record->tail_bytes < MAX_TAIL_BYTES && !(is_strict && record->tail_bytes % 8);
}

static int start_unpacking(struct perf_file *file, const struct raw_record *record,
			   struct ptsight_error *error)
{
	if (!file->unpacker && (!(file->unpacker = calloc(1, sizeof(*file->unpacker))) ||
				!(file->unpacker->stream = ZSTD_createDStream())))
		return fail_no_memory(error);
	struct cursor body = raw_record_body(record);
	uint64_t size =
		record->header.type == USER_RECORD_COMPRESSED2 ? cursor_u64(&body) : body.left;
	file->unpacker->packed = (ZSTD_inBuffer){ body.at, MIN(size, body.left), 0 };
	file->unpacker->offset = record->offset;
	file->unpacker->is_drained = false;
	return 0;
}

/** Returns true with a record, or with a report of damage. */
static bool next_unpacked(struct unpacker *unpacker, struct raw_record *record)
{
	for (;;) {
		size_t size = unpacker->end - unpacker->start;
		*record = (struct raw_record){ .bytes = unpacker->bytes + unpacker->start,
					       .offset = unpacker->offset,
					       .was_compressed = true };
		if (size >= sizeof(record->header) &&
		    load_u16(record->bytes + offsetof(struct perf_event_header, size)) <= size) {
			if (!frame(record, size, false) || record->tail_bytes)
				break;
			unpacker->start += record->header.size;
			return true;
		}
		if (unpacker->is_drained)
			return false;
		memmove(unpacker->bytes, record->bytes, size);
		ZSTD_outBuffer out = { unpacker->bytes, sizeof(unpacker->bytes), size };
		if (ZSTD_isError(ZSTD_decompressStream(unpacker->stream, &out, &unpacker->packed)))
			break;
		unpacker->all_bytes += out.pos - size;
		unpacker->start = 0;
		unpacker->end = out.pos;
		unpacker->is_drained =
			unpacker->packed.pos == unpacker->packed.size && out.pos < out.size;
	}
	ZSTD_DCtx_reset(unpacker->stream, ZSTD_reset_session_only);
	unpacker->start = unpacker->end = 0;
	unpacker->is_drained = true;
	*record = (struct raw_record){ .offset = unpacker->offset };
	return true;
}

/** After damage it looks for a record at every eighth byte, and reports the damage first. */
static int next_in_file(struct perf_file *file, struct raw_record *record,
			struct ptsight_error *error)
{
	struct input *input = file->input;
	uint64_t first = file->next_offset;
	for (;; file->next_offset += 8) {
		TRY(input_seek(input, file->next_offset, error));
		TRY(input_fill(input, sizeof(record->header), error));
		if (input_available(input) >= sizeof(record->header))
			TRY(input_fill(input,
				       load_u16(input_bytes(input) +
						offsetof(struct perf_event_header, size)),
				       error));
		size_t size = MIN(input_available(input),
				  file->data_end - MIN(input->offset, file->data_end));
		if (size < sizeof(record->header)) {
			file->is_cut |= size || file->next_offset != first ||
					input->offset != first ||
					(file->data_end != UINT64_MAX && first < file->data_end);
			return 0;
		}
		*record =
			(struct raw_record){ .bytes = input_bytes(input), .offset = input->offset };
		if (frame(record, size, file->is_own || file->next_offset != first))
			break;
	}
	if (file->next_offset != first) {
		*record = (struct raw_record){ .offset = first };
		return 1;
	}
	input_consume(input, record->header.size);
	file->next_offset = input->offset + record->tail_bytes;
	return 1;
}

int perf_file_next(struct perf_file *file, struct raw_record *record, struct ptsight_error *error)
{
	if (file->unpacker &&
	    file->unpacker->all_bytes >
		    UNPACKED_ALLOWANCE_BYTES + MAX_UNPACKED_RATIO * file->next_offset)
		return fail(error, EFBIG,
			    "%s expands to more than %d times its size, so it is damaged; record "
			    "again, or without perf record -z",
			    file->input->name, MAX_UNPACKED_RATIO);
	if (file->unpacker && next_unpacked(file->unpacker, record))
		return 1;
	int status = next_in_file(file, record, error);
	if (status > 0 && (record->header.type == USER_RECORD_COMPRESSED ||
			   record->header.type == USER_RECORD_COMPRESSED2))
		TRY(start_unpacking(file, record, error));
	return status;
}
