// Walking through records, and through the packets of each stream.
#include "input/inventory.h"

#include "packet/errata.h"

#define STEP_BYTES 65536

const char *inventory_type_name(uint32_t type, char buffer[16])
{
	const char *name = type ? record_type_name(type) : "DAMAGED";
	snprintf(buffer, 16, "TYPE_%u", type);
	return name ? name : buffer;
}

static bool is_wanted(const struct inventory *inventory)
{
	return !inventory->out || !ferror(inventory->out);
}

/** Skips towards the next PSB, and returns how many bytes that took. */
static size_t synchronise(struct inventory *inventory, struct packet_stream *stream,
			  const uint8_t *bytes, size_t size, bool is_last)
{
	const uint8_t *psb = packet_find_psb(bytes, size);
	size_t skipped = psb ? (size_t)(psb - bytes) : is_last ? size : size - MIN(size, PSB_BYTES);
	stream->synchronised = psb && (is_last || skipped + PSB_BYTES + 2 <= size);
	stream->offset += skipped;
	inventory->unsynchronised_bytes += skipped;
	return skipped;
}

/** Takes whole packets from @bytes, and returns how many bytes they were. */
static size_t take_packets(struct inventory *inventory, struct packet_stream *stream,
			   const uint8_t *bytes, size_t size, bool is_last)
{
	for (size_t at = 0;;) {
		struct packet packet;
		if (!stream->synchronised)
			at += synchronise(inventory, stream, bytes + at, size - at, is_last);
		if (!stream->synchronised ||
		    !packet_parse_in(&stream->context, bytes + at, size - at, &packet))
			return at;
		if (packet.type == PACKET_PSB || packet.ip_form != IP_SUPPRESSED)
			stream->last_ip = packet.type == PACKET_PSB || packet.type == PACKET_INVALID
						  ? 0
						  : ip_expand(stream->last_ip, packet.ip_form,
							      packet.payload);
		if (packet.type == PACKET_INVALID) {
			packet.size = 1;
			stream->synchronised = false;
		}
		inventory->packets[packet.type]++;
		if (inventory->on_packet)
			inventory->on_packet(inventory, stream, &packet, bytes + at);
		at += packet.size;
		stream->offset += packet.size;
	}
}

static struct packet_stream *find_stream(struct inventory *inventory, const struct record *record)
{
	const struct setup *setup = &inventory->source.setup;
	struct map_entry *entry = map_ensure(&inventory->streams, record->trace.stream);
	if (entry && !entry->pointer && (entry->pointer = malloc(sizeof(struct packet_stream))))
		*(struct packet_stream *)entry->pointer =
			(struct packet_stream){ record->trace.stream, record->tid,
						setup->per_cpu ? record->trace.cpu : NO_CPU,
						.context.errata =
							(uint8_t)cpu_errata(setup->pt.cpu) };
	return entry ? entry->pointer : NULL;
}

/** Makes the stream ready for bytes from @offset on. */
static void seek(const struct inventory *inventory, struct packet_stream *stream, uint64_t offset)
{
	uint64_t padding = stream->offset + stream->unparsed_count - offset;
	if (padding >= PADDING_BYTES || inventory->source.setup.may_overlap) {
		stream->synchronised = false;
		stream->unparsed_count = 0;
	}
	stream->unparsed_count -= MIN(stream->unparsed_count, padding);
	stream->offset = offset - stream->unparsed_count;
}

static int take_trace(struct inventory *inventory, const struct record *record,
		      struct ptsight_error *error)
{
	struct packet_stream *stream = find_stream(inventory, record);
	TRY_MEMORY(stream, error);
	seek(inventory, stream, record->trace.offset);
	stream->bytes += record->size;
	AUTO(open_frame) struct open_frame frame = { 0 };
	for (size_t done = 0, size; done < record->size && is_wanted(inventory); done += size) {
		uint8_t bytes[sizeof(stream->unparsed) + STEP_BYTES];
		size = MIN(record->size - done, STEP_BYTES);
		uint8_t *fresh = mempcpy(bytes, stream->unparsed, stream->unparsed_count);
		if (record->bytes)
			memcpy(fresh, record->bytes + done, size);
		else
			TRY(stored_read_packets(&record->trace.stored, &frame, done, fresh, size,
						error));
		size_t available = stream->unparsed_count + size;
		bool is_last = done + size == record->size && inventory->source.setup.may_overlap;
		size_t taken = take_packets(inventory, stream, bytes, available, is_last);
		stream->unparsed_count = available - taken;
		memcpy(stream->unparsed, bytes + taken, stream->unparsed_count);
	}
	return 0;
}

static int take_record(struct inventory *inventory, const struct raw_record *raw,
		       struct record *record, struct ptsight_error *error)
{
	if (inventory->on_record)
		inventory->on_record(inventory, raw, record);
	if (record && record->kind == RECORD_SAMPLE && record->size &&
	    inventory->source.setup.has_pt)
		reader_take_sampled_packets(&inventory->source.reader, raw, record);
	return record && record->kind == RECORD_TRACE ? take_trace(inventory, record, error) : 0;
}

static int list_perf(struct inventory *inventory, struct ptsight_error *error)
{
	struct reader *reader = &inventory->source.reader;
	struct raw_record raw;
	perf_file_rewind(&reader->file);
	for (int more;
	     is_wanted(inventory) && (more = perf_file_next(&reader->file, &raw, error));) {
		TRY(more);
		struct record record;
		enum parsed parsed = reader_parse(reader, &raw, &record);
		inventory->records[parsed == DAMAGED ? 0 : raw.header.type]++;
		TRY(take_record(inventory, &raw, parsed == PARSED ? &record : NULL, error));
	}
	return 0;
}

static int list_others(struct inventory *inventory, struct ptsight_error *error)
{
	struct record record;
	for (int more;
	     is_wanted(inventory) && (more = source_next(&inventory->source, &record, error));) {
		TRY(more);
		TRY(take_record(inventory, NULL, &record, error));
	}
	return 0;
}

int inventory_run(struct inventory *inventory, struct ptsight_error *error)
{
	struct source *source = &inventory->source;
	TRY_MEMORY(modules_init(&inventory->modules, inventory->input.symfs), error);
	input_use_default(&inventory->input);
	inventory->input.source.must_seek = true;
	TRY(source_open(source, &inventory->input.source, &inventory->modules, error));
	TRY((source->kind == FROM_PERF ? list_perf : list_others)(inventory, error));
	map_each(entry, &inventory->streams) {
		struct packet_stream *stream = entry->pointer;
		take_packets(inventory, stream, stream->unparsed, stream->unparsed_count, true);
	}
	return source->kind == FROM_RAW && !inventory->packets[PACKET_PSB]
		       ? source_fail_no_trace(source, error)
		       : 0;
}

void auto_inventory(struct inventory *inventory)
{
	map_fini_objects(&inventory->streams);
	modules_fini(&inventory->modules);
	source_close(&inventory->source);
	auto_input_options(&inventory->input);
}
