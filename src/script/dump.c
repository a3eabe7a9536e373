// A line for each record, event and packet.
#include "script/dump.h"

#include "base/json_writer.h"
#include "base/text.h"
#include "event/catalogue.h"
#include "event/payload.h"
#include "packet/hint.h"

static void print_sample(FILE *out, const struct record *record)
{
	fprintf(out, " ip 0x%lx period %lu", record->sample.ip, record->sample.period);
	if (record->size)
		fprintf(out, " with %zu bytes of trace", record->size);
	for (size_t i = 0; i < record->sample.branch_count; i++) {
		struct perf_branch_entry entry;
		memcpy(&entry, record->sample.branches + i * sizeof(entry), sizeof(entry));
		fprintf(out, "\n    %016llx -> %016llx%s%s%s", entry.from, entry.to,
			entry.mispred	  ? " mispredicted"
			: entry.predicted ? " predicted"
					  : "",
			entry.in_tx ? " in-transaction" : "", entry.abort ? " abort" : "");
		if (entry.cycles)
			fprintf(out, " %u cycles", (unsigned)entry.cycles);
	}
}

static void print_event(FILE *out, const struct event_walk *walk)
{
	static const char *const own_ids[] = { [PTSIGHT_ID_DEFINITION] = "definition",
					       [PTSIGHT_ID_LOST] = "lost",
					       [PTSIGHT_ID_NAME] = "name",
					       [PTSIGHT_ID_FILE] = "file" };
	const struct stored_event *event = &walk->event;
	fprintf(out, "\n  %lu %d/%d", event->time, (int)event->pid, (int)event->tid);
	if (event->cpu != NO_EVENT_CPU)
		fprintf(out, " cpu %u", event->cpu);
	if (event->id && event->id < ARRAY_SIZE(own_ids))
		fprintf(out, " %s", own_ids[event->id]);
	else
		fprintf(out, " event 0x%08x", event->id);
	if (event->id == PTSIGHT_ID_DEFINITION)
		fprintf(out, " 0x%08x", ptsight_id_of((const char *)walk->payload, event->size));
	if (event->id != PTSIGHT_ID_DEFINITION && event->id != PTSIGHT_ID_NAME) {
		for (size_t i = 0; i < event->size; i++)
			fprintf(out, "%s%02x", i % 8 ? "" : " ", walk->payload[i]);
		return;
	}
	char text[FIELD_TEXT_BYTES];
	field_text(&(struct field_value){ walk->payload, event->size }, text);
	for (char *at = text; (at = strchr(at, '\t'));)
		*at = ' ';
	putc(' ', out);
	text_print(out, text);
}

static void print_events(FILE *out, const struct record *record, bool with_each)
{
	fprintf(out, " stream %u size 0x%zx, %u tick%s a nanosecond", record->events.stream,
		record->size, record->events.ticks_per_ns, plural(record->events.ticks_per_ns));
	struct event_walk walk = event_walk_of(record);
	while (event_walk_next(&walk))
		if (with_each)
			print_event(out, &walk);
	if (walk.rest.overrun)
		fputs("\n  the rest is damaged", out);
}

static void print_details(FILE *out, const struct record *record)
{
	if (record->kind == RECORD_MAP || record->kind == RECORD_CHANGING ||
	    record->kind == RECORD_JIT_NAME)
		fprintf(out, " 0x%lx-0x%lx offset 0x%lx", record->map.start,
			record->map.start + record->map.size, record->map.file_offset);
	else if (record->kind == RECORD_CODE)
		fprintf(out, " 0x%lx", record->map.start);
	else if (record->kind == RECORD_FORK)
		fprintf(out, " of %d/%d", (int)record->parent.pid, (int)record->parent.tid);
	else if (record->kind == RECORD_SWITCH)
		fprintf(out, " %s cpu %d", record->turn.ends ? "leaves" : "enters",
			(int)record->turn.cpu);
	else if (record->kind == RECORD_SPACE)
		fprintf(out, " cr3 0x%lx", record->cr3);
	else if (record->kind == RECORD_TRACE)
		fprintf(out, " stream %u offset 0x%lx size 0x%zx", record->trace.stream,
			record->trace.offset, record->size);
	else if (record->kind == RECORD_LOST && record->loss.kind == LOSS_TRUNCATED)
		fprintf(out, " truncated at offset 0x%lx", record->loss.offset);
	else if (record->kind == RECORD_LOST && record->loss.kind == LOSS_SIDEBAND)
		fprintf(out, " %lu records", record->loss.count);
	else if (record->kind == RECORD_OMISSION)
		fprintf(out, " %s", omission_key(record->omission));
	else if (record->kind == RECORD_CRASH)
		fprintf(out, " signal %d", record->crash.signal);
	else if (record->kind == RECORD_SAMPLE)
		print_sample(out, record);
}

static void print_record(struct inventory *inventory, const struct raw_record *raw,
			 const struct record *record)
{
	FILE *out = inventory->out;
	static const char *const kinds[RECORD_END + 1] = {
		[RECORD_COMMAND] = "command",
		[RECORD_EXEC] = "exec",
		[RECORD_NAME] = "name",
		[RECORD_SHARE] = "shares",
		[RECORD_MAP] = "map",
		[RECORD_CHANGING] = "changing",
		[RECORD_EVENTS] = "events",
		[RECORD_CODE] = "code",
		[RECORD_IMAGE] = "image",
		[RECORD_TRACE] = "packets",
		[RECORD_LOST] = "lost",
		[RECORD_SWITCH] = "switch",
		[RECORD_SPACE] = "process",
		[RECORD_END] = "end",
		[RECORD_OMISSION] = "omission",
		[RECORD_CRASH] = "crash",
		[RECORD_JIT_NAME] = "jit name",
		[RECORD_SYSCALLS] = "system calls",
		[RECORD_CONDITIONS] = "conditions",
	};
	char name[16];
	if (!raw && (!kinds[record->kind] ||
		     (inventory->source.kind == FROM_RAW && record->kind == RECORD_TRACE)))
		return;
	if (raw)
		fprintf(out, "%08lx %s", raw->offset, inventory_type_name(raw->header.type, name));
	if (record && kinds[record->kind])
		fprintf(out, "%s%s", raw ? " " : "", kinds[record->kind]);
	if (record && (record->pid || record->tid))
		fprintf(out, " %d/%d", (int)record->pid, (int)record->tid);
	if (record && record->time_ns)
		fprintf(out, " at %lu.%09lu", record->time_ns / NS_PER_SECOND,
			record->time_ns % NS_PER_SECOND);
	if (record)
		print_details(out, record);
	if (record && record->kind == RECORD_EVENTS)
		print_events(out, record, inventory->on_packet);
	if (record && record->text && record->kind != RECORD_CODE &&
	    record->kind != RECORD_EVENTS && record->kind != RECORD_SYSCALLS &&
	    record->kind != RECORD_IMAGE && *record->text) {
		putc(' ', out);
		text_print(out, record->text);
	}
	putc('\n', out);
}

static void print_modes(FILE *out, const struct packet *packet)
{
	uint64_t bits = packet->payload;
	if (packet->type == PACKET_MODE_TSX)
		fputs(bits & MODE_TSX_ABORT    ? " abort"
		      : bits & MODE_TSX_INSIDE ? " inside"
					       : " outside",
		      out);
	else
		fprintf(out, " %d-bit%s",
			bits & MODE_EXEC_64_BIT	  ? 64
			: bits & MODE_EXEC_32_BIT ? 32
						  : 16,
			bits & MODE_EXEC_INTERRUPTS ? ", interrupts on" : "");
}

static void print_payload(FILE *out, const struct packet_stream *stream,
			  const struct packet *packet, const uint8_t *bytes)
{
	uint64_t payload = packet->payload;
	switch (packet->type) {
	case PACKET_TNT:
		putc(' ', out);
		for (int bit = 62 - __builtin_clzll(payload); bit >= 0; bit--)
			putchar(payload >> bit & 1 ? 'T' : 'N');
		break;
	case PACKET_TIP ... PACKET_FUP:
		if (packet->ip_form != IP_SUPPRESSED)
			fprintf(out, " 0x%lx", stream->last_ip);
		break;
	case PACKET_MODE_EXEC:
	case PACKET_MODE_TSX:
		print_modes(out, packet);
		break;
	case PACKET_CYC:
	case PACKET_CBR:
		fprintf(out, " %lu", packet->type == PACKET_CBR ? payload & 0xff : payload);
		break;
	case PACKET_TMA:
		fprintf(out, " ctc 0x%lx, fc 0x%lx", payload & 0xffff, payload >> 24 & 0x1ff);
		break;
	case PACKET_PIP:
		fprintf(out, " 0x%lx%s", payload >> 1 << 5, payload & 1 ? ", in a guest" : "");
		break;
	case PACKET_VMCS:
		fprintf(out, " 0x%lx", payload << 12);
		break;
	case PACKET_EVD:
	case PACKET_BIP:
		fprintf(out, " %u: 0x%lx",
			packet->type == PACKET_EVD ? bytes[2] & 0x3f : bytes[0] >> 3, payload);
		break;
	case PACKET_CFE:
		fprintf(out, " type %lu, vector %lu", payload & 0x1f, payload >> 8);
		break;
	case PACKET_INVALID:
		fprintf(out, " 0x%02x; skipping to the next psb", bytes[0]);
		break;
	default:
		if (packet->type == PACKET_MNT && payload_is_hint(payload))
			fprintf(out, " hint %d: 0x%lx", hint_kind(payload), hint_value(payload));
		else if (packet->type == PACKET_MTC ||
			 (packet->size > 2 && packet->type > PACKET_OVF))
			fprintf(out, " 0x%lx", payload);
	}
}

static void print_packet(struct inventory *inventory, const struct packet_stream *stream,
			 const struct packet *packet, const uint8_t *bytes)
{
	FILE *out = inventory->out;
	if (packet->type == PACKET_PAD && !((const struct dump *)inventory->context)->with_pad)
		return;
	fprintf(out, "  %08lx  %s", stream->offset, packet_name(packet->type));
	print_payload(out, stream, packet, bytes);
	bool says_fup = packet->binds_fup && packet->type != PACKET_MODE_EXEC &&
			packet->type != PACKET_MODE_TSX;
	fprintf(out, "%s\n", says_fup ? ", at the next fup" : "");
}

static void put_stats(struct json_writer *json, const struct inventory *inventory)
{
	char name[16];
	json_begin_object(json, NULL);
	json_begin_object(json, "packets");
	for (enum packet_type type = 0; type < PACKET_TYPES; type++)
		json_put_count(json, packet_name(type), true, inventory->packets[type]);
	json_end_object(json);
	json_begin_object(json, "records");
	for (uint32_t type = 0; type <= MAX_RECORD_TYPE; type++)
		if (inventory->records[type] || record_type_name(type))
			json_put_count(json, inventory_type_name(type, name), true,
				       inventory->records[type]);
	json_end_object(json);
	json_put_count(json, "unsynchronised_bytes", true, inventory->unsynchronised_bytes);
	json_end_document(json);
}

static void print_stats(FILE *out, const struct inventory *inventory)
{
	char name[16];
	fputs("Packets\n", out);
	for (enum packet_type type = 0; type < PACKET_TYPES; type++)
		if (inventory->packets[type])
			fprintf(out, "%15s  %s\n", COUNT_TEXT(inventory->packets[type]),
				packet_name(type));
	fputs("Records\n", out);
	for (uint32_t type = 0; type <= MAX_RECORD_TYPE; type++)
		if (inventory->records[type])
			fprintf(out, "%15s  %s\n", COUNT_TEXT(inventory->records[type]),
				inventory_type_name(type, name));
	if (inventory->unsynchronised_bytes)
		fprintf(out, "%s bytes came before a psb, and were skipped\n",
			COUNT_TEXT(inventory->unsynchronised_bytes));
}

int dump_print(FILE *out, struct dump *dump, struct ptsight_error *error)
{
	struct inventory *inventory = &dump->inventory;
	inventory->context = dump;
	inventory->out = out;
	inventory->on_record = dump->stats ? NULL : print_record;
	inventory->on_packet = dump->stats || dump->without_packets ? NULL : print_packet;
	TRY(inventory_run(inventory, error));
	if (dump->stats && inventory->json)
		put_stats(&(struct json_writer){ out }, inventory);
	else if (dump->stats)
		print_stats(out, inventory);
	return 0;
}
