// The passes over a perf.data file, and the meaning of the records that are not the kernel's.
#include "perfdata/reader.h"

#include "base/text.h"
#include "perfdata/format.h"

int reader_init(struct reader *reader, struct input *input, bool must_seek,
		struct ptsight_error *error)
{
	*reader = (struct reader){ .setup.is_ordered = reader_is_ordered(input) };
	reader->streams = reader->setup.is_ordered && !must_seek;
	if (!reader->streams)
		TRY(input_make_seekable(input, error));
	TRY(perf_file_init(&reader->file, input, error));
	TRY(reader_find_setup(reader, error));
	if (reader->version > FORMAT_VERSION)
		return fail(
			error, ENOTSUP,
			"%s has format version %lu, and this ptsight reads up to %d; upgrade it",
			input->name, reader->version, FORMAT_VERSION);
	return 0;
}

void reader_fini(struct reader *reader)
{
	perf_file_fini(&reader->file);
	auto_open_frame(&reader->frame);
}

static enum parsed parse_own(struct cursor *body, struct record *record)
{
	struct own_body own;
	if (!cursor_read(body, &own, sizeof(own)) || own.size >= body->left || body->at[own.size])
		return DAMAGED;
	*record = (struct record){ .pid = own.pid,
				   .tid = own.tid,
				   .time_ns = own.time_ns,
				   .text = (const char *)body->at,
				   .bytes = body->at,
				   .size = own.size };
	uint64_t subtype = own.subtype - OWN_SUBTYPE_BASE;
	switch (subtype) {
	case OWN_HEADER:
		return SKIPPED;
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
	case OWN_JIT_NAME:
		record->kind = subtype == OWN_CODE	 ? RECORD_CODE
			       : subtype == OWN_CHANGING ? RECORD_CHANGING
							 : RECORD_JIT_NAME;
		record->map.start = own.values[0];
		record->map.size = own.values[1];
		break;
	case OWN_IMAGE:
		record->kind = RECORD_IMAGE;
		record->piece.offset = own.values[0];
		record->piece.whole_size = own.values[1];
		break;
	case OWN_EVENTS:
	case OWN_SYSCALLS:
		record->kind = subtype == OWN_EVENTS ? RECORD_EVENTS : RECORD_SYSCALLS;
		record->events.stream = (uint32_t)own.values[0];
		record->events.ticks_per_ns = (uint32_t)own.values[1];
		break;
	case OWN_CONDITIONS:
		record->kind = RECORD_CONDITIONS;
		record->conditions =
			(struct conditions){ true,
					     own.values[0] & CONDITION_REPEATABLE,
					     own.values[0] & CONDITION_RANDOM_ADDRESSES,
					     (uint32_t)(own.values[0] >> 32),
					     (uint32_t)(own.values[1] >> 32),
					     (uint32_t)own.values[1] };
		break;
	case OWN_OMISSION:
		record->kind = RECORD_OMISSION;
		record->omission = own.values[0] <= LAST_STORED_OMISSION
					   ? (enum omission)own.values[0]
					   : OMISSION_OTHER;
		break;
	case OWN_CRASH:
		record->kind = RECORD_CRASH;
		record->crash.signal = (uint8_t)own.values[0];
		record->crash.is_of_program = own.values[0] & CRASH_OF_PROGRAM;
		record->crash.has_address = own.values[0] & CRASH_HAS_ADDRESS;
		record->crash.address = own.values[1];
		break;
	case OWN_END:
		record->kind = RECORD_END;
		record->end.reason = own.values[0] <= END_AS_ASKED ? (enum end_reason)own.values[0]
								   : END_STOPPED;
		record->end.has_status = own.values[1] & END_HAS_STATUS;
		record->end.wait_status = (uint16_t)own.values[1];
		break;
	default:
		// A later version may add kinds that can be done without; others raise the version.
		return own.subtype >> 32 == OWN_SUBTYPE_BASE >> 32 ? SKIPPED : DAMAGED;
	}
	return PARSED;
}

static void parse_auxtrace(const struct reader *reader, const struct raw_record *raw,
			   struct record *record)
{
	const struct input *input = reader->file.input;
	struct auxtrace_record auxtrace;
	memcpy(&auxtrace, raw->bytes, sizeof(auxtrace));
	uint64_t start = raw->offset + raw->header.size;
	*record = (struct record){ RECORD_TRACE, auxtrace.tid, auxtrace.tid,
				   .size = input->is_seekable
						   ? MIN(auxtrace.size, input->size - start)
						   : auxtrace.size,
				   .trace = { auxtrace.stream,
					      auxtrace.offset,
					      auxtrace.reference,
					      auxtrace.cpu,
					      { input->fd, NULL, input->base + start } } };
	if (!reader->setup.is_compressed)
		return;
	record->trace.stored.frame_size = (uint32_t)MIN(record->size, 2 * MAX_FRAME_BYTES);
	record->size = record->trace.stored.size =
		record->size ? MIN(auxtrace.packet_bytes, MAX_FRAME_BYTES) : 0;
}

/** perf names the build IDs of the files that it needs at the end, and not with each mapping. */
static void identify(const struct perf_facts *facts, struct record *map)
{
	bool is_kernel = starts_with(map->text, KERNEL_PATH);
	const struct identity *identity =
		facts_identity_of(facts, is_kernel ? KERNEL_PATH : map->text);
	if (identity && !map->map.identity.build_id_size)
		map->map.identity = *identity;
}

enum parsed reader_parse(const struct reader *reader, const struct raw_record *raw,
			 struct record *record)
{
	const struct perf_file *file = &reader->file;
	uint32_t type = raw->header.type;
	if (!type)
		return DAMAGED;
	if (type == PERF_RECORD_AUXTRACE) {
		parse_auxtrace(reader, raw, record);
		return reader->setup.has_pt ? PARSED : SKIPPED;
	}
	struct cursor body = raw_record_body(raw);
	if (type >= USER_RECORD_ATTR)
		return type == PERF_RECORD_EVENT_UPDATE && file->is_own ? parse_own(&body, record)
									: SKIPPED;

	enum parsed parsed =
		parse_kernel_record(facts_attr_of(&file->facts, raw->bytes), raw->bytes, record);
	if (parsed == PARSED && record->kind == RECORD_MAP && !file->is_own)
		identify(&file->facts, record);
	if (parsed == PARSED && record->kind == RECORD_LOST && reader->setup.is_ordered)
		*record = (struct record){ RECORD_LOST, .text = LOST_TEXT };
	return parsed;
}

void reader_take_sampled_packets(const struct reader *reader, const struct raw_record *raw,
				 struct record *record)
{
	uint32_t cpu = record->sample.cpu;
	record->kind = RECORD_TRACE;
	record->trace = (__typeof__(record->trace)){
		.stream = reader->setup.per_cpu && cpu != NO_CPU ? cpu : record->tid,
		.cpu = cpu,
		.stored = { reader->file.input->fd, NULL,
			    reader->file.input->base + raw->offset +
				    (uint64_t)(record->bytes - raw->bytes) },
	};
	if (!raw->was_compressed)
		record->bytes = NULL;
}

static int next_trace_bytes(struct reader *reader, struct record *record,
			    struct ptsight_error *error)
{
	struct input *input = reader->file.input;
	TRY(input_fill(input, 1, error));
	*record = reader->trace;
	record->bytes = input_bytes(input);
	record->size = MIN(reader->trace_left, input_available(input));
	input_consume(input, record->size);
	reader->trace.trace.offset += record->size;
	reader->trace_left = record->size ? reader->trace_left - record->size : 0;
	return record->size > 0;
}

/** Reads the frame of @record, which comes next in the input, and gives the record its packets. */
static int read_frame(struct reader *reader, struct record *record, struct ptsight_error *error)
{
	struct input *input = reader->file.input;
	struct open_frame *open = &reader->frame;
	open->frame.count = 0;
	for (size_t size = 1; size; input_consume(input, size)) {
		TRY(input_fill(input, 1, error));
		size = MIN(record->trace.stored.frame_size - open->frame.count,
			   input_available(input));
		TRY_MEMORY(vector_append(&open->frame, input_bytes(input), size), error);
	}
	TRY_MEMORY(frame_open(open, record->size), error);
	record->bytes = open->packets.items;
	return 1;
}

static int next_sideband(struct reader *reader, struct record *record, struct ptsight_error *error)
{
	while (!reader->trace_left) {
		struct raw_record raw;
		int more = perf_file_next(&reader->file, &raw, error);
		if (more <= 0)
			return more;
		enum parsed parsed = reader_parse(reader, &raw, record);
		if (parsed == DAMAGED)
			*record = (struct record){ RECORD_LOST, .text = "the file is damaged" };
		if (parsed == SKIPPED ||
		    (record->kind == RECORD_JIT_NAME && reader->has_read_names) ||
		    (record->kind == RECORD_SAMPLE && !(record->size && reader->setup.has_pt)))
			continue;
		if (record->kind == RECORD_SAMPLE)
			reader_take_sampled_packets(reader, &raw, record);
		if (record->kind != RECORD_TRACE || !reader->streams)
			return 1;
		if (record->trace.stored.size)
			return read_frame(reader, record, error);
		reader->trace = *record;
		reader->trace_left = record->size;
	}
	return next_trace_bytes(reader, record, error);
}

static int next_sample(struct reader *reader, struct record *record, struct ptsight_error *error)
{
	for (;;) {
		struct raw_record raw;
		int more = perf_file_next(&reader->file, &raw, error);
		if (more <= 0)
			return more;
		// Each CPU's ring is read once a round, so no later sample is older than the last
		// round.
		if (raw.header.type == PERF_RECORD_FINISHED_ROUND) {
			*record = (struct record){ RECORD_ROUND, .time_ns = reader->last_round_ns };
			reader->last_round_ns = reader->latest_sample_ns;
			return 1;
		}
		if (raw.header.type == PERF_RECORD_SAMPLE &&
		    reader_parse(reader, &raw, record) == PARSED && record->sample.branch_count) {
			reader->latest_sample_ns = MAX(reader->latest_sample_ns, record->time_ns);
			return 1;
		}
	}
}

/** A name may come long after its code has run, so all are read before the first packet. */
static int next_name(struct reader *reader, struct record *record, struct ptsight_error *error)
{
	struct raw_record raw;
	for (int more; (more = perf_file_next(&reader->file, &raw, error));) {
		TRY(more);
		if (raw.header.type == PERF_RECORD_EVENT_UPDATE &&
		    reader_parse(reader, &raw, record) == PARSED && record->kind == RECORD_JIT_NAME)
			return 1;
	}
	perf_file_rewind(&reader->file);
	reader->has_read_names = true;
	reader->pass = PASS_SIDEBAND;
	return reader_next(reader, record, error);
}

int reader_next(struct reader *reader, struct record *record, struct ptsight_error *error)
{
	const char *command = reader->file.facts.command;
	if (reader->pass == PASS_HEADER) {
		reader->pass = command && !reader->file.is_own ? PASS_COMMAND : PASS_SIDEBAND;
		if (reader->file.is_own && reader->file.names_offset) {
			perf_file_seek(&reader->file, reader->file.names_offset);
			reader->pass = PASS_NAMES;
		}
		*record = (struct record){ RECORD_HEADER, .text = reader->backend,
					   .setup = &reader->setup };
		return 1;
	}
	if (reader->pass == PASS_NAMES)
		return next_name(reader, record, error);
	if (reader->pass == PASS_COMMAND) {
		reader->pass = PASS_SIDEBAND;
		*record = (struct record){ RECORD_COMMAND, .text = command };
		return 1;
	}
	if (reader->pass != PASS_SIDEBAND)
		return reader->pass == PASS_SAMPLES ? next_sample(reader, record, error) : 0;

	int more = next_sideband(reader, record, error);
	if (more || reader->streams)
		return more;
	// A full trace says all that branch stacks beside it could.
	bool wants_samples = reader->setup.sampling.branch_sample_type && !reader->setup.has_pt;
	reader->pass = wants_samples ? PASS_SAMPLES : PASS_DONE;
	perf_file_rewind(&reader->file);
	*record = (struct record){ RECORD_ROUND, .time_ns = UINT64_MAX };
	return 1;
}
