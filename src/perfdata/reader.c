// The perf.data reader, for the files that ptsight writes. Their sideband precedes the trace that
// needs it, so one pass is enough, and a pipe serves as well as a file.
#include "perfdata/reader.h"

#include "base/cursor.h"
#include "perfdata/format.h"

#define LARGEST_RECORD_BYTES 65536
#define MAX_AUXTRACE_BYTES (1ul << 32)
#define TRAILER_BYTES 24 // pid, tid, time and id

enum parsed {
	PARSED,
	SKIPPED,
	DAMAGED
};

bool reader_recognises(const struct input *input)
{
	return input_available(input) >= 8 && memcmp(input_bytes(input), PERF_MAGIC, 8) == 0;
}

static int fail_foreign(const struct reader *reader, struct ptsight_error *error)
{
	return fail(error, ENOTSUP,
		    "%s is a perf.data file that ptsight did not write, or its head is damaged; "
		    "this version reads its own recordings and raw PT",
		    reader->input->name);
}

int reader_init(struct reader *reader, struct input *input, struct ptsight_error *error)
{
	*reader = (struct reader){ .input = input };
	struct file_header header;
	TRY(input_fill(input, INPUT_BUFFER_BYTES, error));
	if (input_available(input) < sizeof(header))
		return fail(error, EINVAL, "%s ends within its header; record again", input->name);
	memcpy(&header, input_bytes(input), sizeof(header));
	if (header.size != sizeof(header) || header.data.offset < sizeof(header) ||
	    header.data.offset % 8 || header.data.offset > INPUT_BUFFER_BYTES)
		return fail_foreign(reader, error);
	if (header.data.offset >= input_available(input))
		return fail(error, EINVAL, "%s ends before its first record; record again",
			    input->name);
	input_consume(input, header.data.offset);
	reader->data_end = header.data.size ? header.data.offset + header.data.size : UINT64_MAX;
	return 0;
}

static bool read_struct(struct cursor *cursor, void *out, size_t size)
{
	const uint8_t *bytes = cursor_take(cursor, size);
	if (bytes)
		memcpy(out, bytes, size);
	return bytes != NULL;
}

static enum parsed parse_pt_info(struct reader *reader, struct cursor *body)
{
	uint64_t words[PT_INFO_WORDS];
	if (cursor_u64(body) != AUXTRACE_INTEL_PT || !read_struct(body, words, sizeof(words)))
		return DAMAGED;
	reader->has_pt = true;
	if (words[PT_INFO_HAS_TIME_ZERO] && words[PT_INFO_TIME_SHIFT] < 64)
		reader->setup.clock =
			(struct tsc_clock){ words[PT_INFO_TIME_ZERO], words[PT_INFO_TIME_MULT],
					    (uint32_t)words[PT_INFO_TIME_SHIFT] };
	return SKIPPED;
}

static enum parsed parse_map(struct cursor *body, uint16_t misc, struct record *record)
{
	struct mmap2_body map;
	if (!read_struct(body, &map, sizeof(map)))
		return DAMAGED;
	record->kind = RECORD_MAP;
	record->text = cursor_string(body);
	record->map.start = map.start;
	record->map.size = map.size;
	record->map.file_offset = map.file_offset;

	struct identity *identity = &record->map.identity;
	if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		identity->build_id_size = MIN(map.build_id_size, MAX_BUILD_ID_BYTES);
		memcpy(identity->build_id, map.build_id, identity->build_id_size);
	} else if (map.major == MAJOR_OF_CODE_HASH) {
		identity->code_hash = map.generation;
	}
	return map.start + map.size > map.start ? PARSED : DAMAGED;
}

static enum parsed parse_sideband(const struct perf_event_header *header, struct cursor *body,
				  struct record *record)
{
	if (body->left < TRAILER_BYTES)
		return DAMAGED;
	body->left -= TRAILER_BYTES;
	struct cursor trailer = cursor_of(body->at + body->left, TRAILER_BYTES);
	record->pid = cursor_u32(&trailer);
	record->tid = cursor_u32(&trailer);
	record->time_ns = cursor_u64(&trailer);

	struct task_body task = { 0 };
	switch (header->type) {
	case PERF_RECORD_MMAP2:
		return parse_map(body, header->misc, record);
	case PERF_RECORD_COMM:
		record->kind =
			header->misc & PERF_RECORD_MISC_COMM_EXEC ? RECORD_EXEC : RECORD_NAME;
		cursor_u64(body);
		record->text = cursor_string(body);
		return PARSED;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		read_struct(body, &task, sizeof(task));
		record->kind = header->type == PERF_RECORD_FORK ? RECORD_FORK : RECORD_EXIT;
		record->parent.pid = task.parent_pid;
		record->parent.tid = task.parent_tid;
		return PARSED;
	case PERF_RECORD_AUX:
		record->kind = RECORD_LOST;
		record->text = "the recorder lost part of the trace";
		return PARSED;
	default:
		return DAMAGED;
	}
}

static enum parsed parse_own(const struct reader *reader, struct cursor *body,
			     struct record *record, uint64_t *version)
{
	struct own_body own;
	if (!read_struct(body, &own, sizeof(own)) || own.size >= body->left || body->at[own.size])
		return DAMAGED;
	*record = (struct record){ .pid = own.pid,
				   .tid = own.tid,
				   .time_ns = own.time_ns,
				   .text = (const char *)body->at,
				   .bytes = body->at,
				   .size = own.size };
	switch (own.subtype - OWN_SUBTYPE_BASE) {
	case OWN_HEADER:
		record->kind = RECORD_HEADER;
		record->setup = &reader->setup;
		*version = own.values[0];
		break;
	case OWN_COMMAND:
		record->kind = RECORD_COMMAND;
		break;
	case OWN_SHARE:
		record->kind = RECORD_SHARE;
		record->parent.pid = (uint32_t)own.values[0];
		record->parent.tid = (uint32_t)own.values[1];
		break;
	case OWN_CHANGING:
	case OWN_CODE:
		record->kind =
			own.subtype == OWN_SUBTYPE_BASE + OWN_CODE ? RECORD_CODE : RECORD_CHANGING;
		record->map.start = own.values[0];
		record->map.size = own.values[1];
		break;
	case OWN_IMAGE:
		record->kind = RECORD_IMAGE;
		record->piece.offset = own.values[0];
		record->piece.whole_size = own.values[1];
		break;
	case OWN_END:
		record->kind = RECORD_END;
		record->end.reason = own.values[0] <= END_AS_ASKED ? (enum end_reason)own.values[0]
								   : END_STOPPED;
		break;
	default:
		// A later version may add kinds that can be done without; others raise the version.
		return own.subtype >> 32 == OWN_SUBTYPE_BASE >> 32 ? SKIPPED : DAMAGED;
	}
	return PARSED;
}

static bool is_auxtrace(const uint8_t *bytes, size_t size, struct auxtrace_record *auxtrace)
{
	if (size < sizeof(*auxtrace))
		return false;
	memcpy(auxtrace, bytes, sizeof(*auxtrace));
	return auxtrace->header.type == PERF_RECORD_AUXTRACE &&
	       auxtrace->header.size == sizeof(*auxtrace) && auxtrace->size % 8 == 0 &&
	       auxtrace->size < MAX_AUXTRACE_BYTES;
}

static size_t usable_bytes(const struct reader *reader)
{
	const struct input *input = reader->input;
	return MIN(input_available(input),
		   reader->data_end > input->offset ? reader->data_end - input->offset : 0);
}

/** Parses the record at the input's position, and stores its @size unless it is damaged. */
static enum parsed parse(struct reader *reader, struct record *record, size_t *size,
			 uint64_t *version)
{
	struct cursor body = cursor_of(input_bytes(reader->input), usable_bytes(reader));
	struct auxtrace_record auxtrace;
	struct perf_event_header header;
	*record = (struct record){ 0 };
	if (is_auxtrace(body.at, body.left, &auxtrace)) {
		*size = sizeof(auxtrace);
		reader->trace = (struct record){ RECORD_TRACE, .tid = auxtrace.tid,
						 .trace = { auxtrace.stream, auxtrace.offset,
							    auxtrace.reference } };
		reader->trace_left = auxtrace.size;
		return SKIPPED;
	}
	if (!read_struct(&body, &header, sizeof(header)) || header.size % 8 ||
	    header.size - sizeof(header) > body.left)
		return DAMAGED;
	*size = header.size;
	body.left = header.size - sizeof(header);

	enum parsed parsed;
	if (header.type == PERF_RECORD_AUXTRACE_INFO)
		parsed = parse_pt_info(reader, &body);
	else if (header.type == PERF_RECORD_EVENT_UPDATE)
		parsed = parse_own(reader, &body, record, version);
	else
		parsed = parse_sideband(&header, &body, record);
	return body.overrun ? DAMAGED : parsed;
}

static int next_trace_bytes(struct reader *reader, struct record *record,
			    struct ptsight_error *error)
{
	TRY(input_fill(reader->input, 1, error));
	*record = reader->trace;
	record->bytes = input_bytes(reader->input);
	record->size = MIN(reader->trace_left, usable_bytes(reader));
	input_consume(reader->input, record->size);
	reader->trace.trace.offset += record->size;
	reader->trace_left -= record->size;
	return record->size > 0;
}

static int check_header(const struct reader *reader, const struct record *record, uint64_t version,
			struct ptsight_error *error)
{
	if (record->kind != RECORD_HEADER || !reader->has_pt)
		return fail_foreign(reader, error);
	if (version > FORMAT_VERSION)
		return fail(
			error, ENOTSUP,
			"%s has format version %lu, and this ptsight reads up to %d; upgrade it",
			reader->input->name, version, FORMAT_VERSION);
	return 1;
}

int reader_next(struct reader *reader, struct record *record, struct ptsight_error *error)
{
	bool skipping = false;
	while (!reader->trace_left) {
		TRY(input_fill(reader->input, LARGEST_RECORD_BYTES, error));
		if (usable_bytes(reader) < sizeof(struct perf_event_header))
			return reader->header_sent ? 0 : fail_foreign(reader, error);

		size_t size = 0;
		uint64_t version = 0;
		enum parsed parsed = parse(reader, record, &size, &version);
		if (parsed == DAMAGED && !reader->header_sent)
			return fail_foreign(reader, error);
		if (parsed != DAMAGED && skipping) {
			// Here the records start again. This one is read anew after the news.
			reader->trace_left = 0;
			*record = (struct record){ RECORD_LOST, .text = "the file is damaged" };
			return 1;
		}
		skipping = parsed == DAMAGED;
		input_consume(reader->input, skipping ? 8 : size);
		if (parsed == PARSED && !reader->header_sent) {
			reader->header_sent = true;
			return check_header(reader, record, version, error);
		}
		if (parsed == PARSED)
			return 1;
	}
	return next_trace_bytes(reader, record, error);
}
