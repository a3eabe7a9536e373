// ptsight dump: the records and packets of a trace, as they are.
#include "base/text.h"
#include "cli/input_options.h"
#include "event/catalogue.h"
#include "event/payload.h"
#include "input/inventory.h"
#include "packet/hint.h"

enum {
	OPTION_STATS = 0x300,
	OPTION_JSON,
	OPTION_NO_PACKETS,
	OPTION_PAD,
};

static const struct option_row rows[] = {
	{ .text = "usage: ptsight dump [OPTION]...\n"
		  "\n"
		  "Lists the records, Intel PT packets and tracepoint events of a trace. It needs "
		  "no code.\n"
		  "\n" },
	{ "--stats", OPTION_STATS, "Only count each kind" },
	{ "--json", OPTION_JSON, "With --stats: as JSON" },
	{ "--no-packets", OPTION_NO_PACKETS, "Only the records, without their packets or events" },
	{ "--pad", OPTION_PAD, "PAD packets too" },
	{ .text = "\n" },
	{ .group = input_rows },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight dump --stats -i perf.data\n" },
	{ 0 },
};

struct dump {
	struct inventory *inventory;
	bool stats, without_packets, with_pad;
};

static int take_option(void *context, int option, const char *value, struct ptsight_error *error)
{
	struct dump *dump = context;
	dump->stats |= option == OPTION_STATS;
	dump->inventory->json |= option == OPTION_JSON;
	dump->without_packets |= option == OPTION_NO_PACKETS;
	dump->with_pad |= option == OPTION_PAD;
	return is_input_option(option)
		       ? input_take_option(&dump->inventory->input, option, value, error)
		       : 0;
}

static void print_sample(const struct record *record)
{
	printf(" ip 0x%lx period %lu", record->sample.ip, record->sample.period);
	if (record->size)
		printf(" with %zu bytes of trace", record->size);
	for (size_t i = 0; i < record->sample.branch_count; i++) {
		struct perf_branch_entry entry;
		memcpy(&entry, record->sample.branches + i * sizeof(entry), sizeof(entry));
		printf("\n    %016llx -> %016llx%s%s%s", entry.from, entry.to,
		       entry.mispred	 ? " mispredicted"
		       : entry.predicted ? " predicted"
					 : "",
		       entry.in_tx ? " in-transaction" : "", entry.abort ? " abort" : "");
		if (entry.cycles)
			printf(" %u cycles", (unsigned)entry.cycles);
	}
}

static void print_event(const struct event_walk *walk)
{
	static const char *const own_ids[] = { [PTSIGHT_ID_DEFINITION] = "definition",
					       [PTSIGHT_ID_LOST] = "lost",
					       [PTSIGHT_ID_NAME] = "name",
					       [PTSIGHT_ID_FILE] = "file" };
	const struct stored_event *event = &walk->event;
	printf("\n  %lu %d/%d", event->time, (int)event->pid, (int)event->tid);
	if (event->cpu != NO_EVENT_CPU)
		printf(" cpu %u", event->cpu);
	if (event->id && event->id < ARRAY_SIZE(own_ids))
		printf(" %s", own_ids[event->id]);
	else
		printf(" event 0x%08x", event->id);
	if (event->id == PTSIGHT_ID_DEFINITION)
		printf(" 0x%08x", ptsight_id_of((const char *)walk->payload, event->size));
	if (event->id != PTSIGHT_ID_DEFINITION && event->id != PTSIGHT_ID_NAME) {
		for (size_t i = 0; i < event->size; i++)
			printf("%s%02x", i % 8 ? "" : " ", walk->payload[i]);
		return;
	}
	char text[FIELD_TEXT_BYTES];
	field_text(&(struct field_value){ walk->payload, event->size }, text);
	for (char *at = text; (at = strchr(at, '\t'));)
		*at = ' ';
	putchar(' ');
	text_print(stdout, text);
}

static void print_events(const struct record *record, bool with_each)
{
	printf(" stream %u size 0x%zx, %u tick%s a nanosecond", record->events.stream, record->size,
	       record->events.ticks_per_ns, plural(record->events.ticks_per_ns));
	struct event_walk walk = event_walk_of(record);
	while (event_walk_next(&walk))
		if (with_each)
			print_event(&walk);
	if (walk.rest.overrun)
		fputs("\n  the rest is damaged", stdout);
}

static void print_details(const struct record *record)
{
	if (record->kind == RECORD_MAP || record->kind == RECORD_CHANGING ||
	    record->kind == RECORD_JIT_NAME)
		printf(" 0x%lx-0x%lx offset 0x%lx", record->map.start,
		       record->map.start + record->map.size, record->map.file_offset);
	else if (record->kind == RECORD_CODE)
		printf(" 0x%lx", record->map.start);
	else if (record->kind == RECORD_FORK)
		printf(" of %d/%d", (int)record->parent.pid, (int)record->parent.tid);
	else if (record->kind == RECORD_SWITCH)
		printf(" %s cpu %d", record->turn.ends ? "leaves" : "enters",
		       (int)record->turn.cpu);
	else if (record->kind == RECORD_SPACE)
		printf(" cr3 0x%lx", record->cr3);
	else if (record->kind == RECORD_TRACE)
		printf(" stream %u offset 0x%lx size 0x%zx", record->trace.stream,
		       record->trace.offset, record->size);
	else if (record->kind == RECORD_LOST && record->loss.kind == LOSS_TRUNCATED)
		printf(" truncated at offset 0x%lx", record->loss.offset);
	else if (record->kind == RECORD_LOST && record->loss.kind == LOSS_SIDEBAND)
		printf(" %lu records", record->loss.count);
	else if (record->kind == RECORD_OMISSION)
		printf(" %s", omission_key(record->omission));
	else if (record->kind == RECORD_CRASH)
		printf(" signal %d", record->crash.signal);
	else if (record->kind == RECORD_SAMPLE)
		print_sample(record);
}

static void print_record(struct inventory *inventory, const struct raw_record *raw,
			 const struct record *record)
{
	static const char *const kinds[RECORD_END + 1] = {
		[RECORD_COMMAND] = "command",	[RECORD_EXEC] = "exec",
		[RECORD_NAME] = "name",		[RECORD_SHARE] = "shares",
		[RECORD_MAP] = "map",		[RECORD_CHANGING] = "changing",
		[RECORD_EVENTS] = "events",	[RECORD_CODE] = "code",
		[RECORD_IMAGE] = "image",	[RECORD_TRACE] = "packets",
		[RECORD_LOST] = "lost",		[RECORD_SWITCH] = "switch",
		[RECORD_SPACE] = "process",	[RECORD_END] = "end",
		[RECORD_OMISSION] = "omission", [RECORD_CRASH] = "crash",
		[RECORD_JIT_NAME] = "jit name",
	};
	char name[16];
	if (!raw && (!kinds[record->kind] ||
		     (inventory->source.kind == FROM_RAW && record->kind == RECORD_TRACE)))
		return;
	if (raw)
		printf("%08lx %s", raw->offset, inventory_type_name(raw->header.type, name));
	if (record && kinds[record->kind])
		printf("%s%s", raw ? " " : "", kinds[record->kind]);
	if (record && (record->pid || record->tid))
		printf(" %d/%d", (int)record->pid, (int)record->tid);
	if (record && record->time_ns)
		printf(" at %lu.%09lu", record->time_ns / NS_PER_SECOND,
		       record->time_ns % NS_PER_SECOND);
	if (record)
		print_details(record);
	if (record && record->kind == RECORD_EVENTS)
		print_events(record, inventory->on_packet);
	if (record && record->text && record->kind != RECORD_CODE &&
	    record->kind != RECORD_EVENTS && record->kind != RECORD_IMAGE && *record->text) {
		putchar(' ');
		text_print(stdout, record->text);
	}
	putchar('\n');
}

static void print_modes(const struct packet *packet)
{
	uint64_t bits = packet->payload;
	if (packet->type == PACKET_MODE_TSX)
		fputs(bits & MODE_TSX_ABORT    ? " abort"
		      : bits & MODE_TSX_INSIDE ? " inside"
					       : " outside",
		      stdout);
	else
		printf(" %d-bit%s",
		       bits & MODE_EXEC_64_BIT	 ? 64
		       : bits & MODE_EXEC_32_BIT ? 32
						 : 16,
		       bits & MODE_EXEC_INTERRUPTS ? ", interrupts on" : "");
}

static void print_payload(const struct packet_stream *stream, const struct packet *packet,
			  const uint8_t *bytes)
{
	uint64_t payload = packet->payload;
	switch (packet->type) {
	case PACKET_TNT:
		putchar(' ');
		for (int bit = 62 - __builtin_clzll(payload); bit >= 0; bit--)
			putchar(payload >> bit & 1 ? 'T' : 'N');
		break;
	case PACKET_TIP ... PACKET_FUP:
		if (packet->ip_form != IP_SUPPRESSED)
			printf(" 0x%lx", stream->last_ip);
		break;
	case PACKET_MODE_EXEC:
	case PACKET_MODE_TSX:
		print_modes(packet);
		break;
	case PACKET_CYC:
	case PACKET_CBR:
		printf(" %lu", packet->type == PACKET_CBR ? payload & 0xff : payload);
		break;
	case PACKET_TMA:
		printf(" ctc 0x%lx, fc 0x%lx", payload & 0xffff, payload >> 24 & 0x1ff);
		break;
	case PACKET_PIP:
		printf(" 0x%lx%s", payload >> 1 << 5, payload & 1 ? ", in a guest" : "");
		break;
	case PACKET_VMCS:
		printf(" 0x%lx", payload << 12);
		break;
	case PACKET_EVD:
	case PACKET_BIP:
		printf(" %u: 0x%lx", packet->type == PACKET_EVD ? bytes[2] & 0x3f : bytes[0] >> 3,
		       payload);
		break;
	case PACKET_CFE:
		printf(" type %lu, vector %lu", payload & 0x1f, payload >> 8);
		break;
	case PACKET_INVALID:
		printf(" 0x%02x; skipping to the next psb", bytes[0]);
		break;
	default:
		if (packet->type == PACKET_MNT && payload_is_hint(payload))
			printf(" hint %d: 0x%lx", hint_kind(payload), hint_value(payload));
		else if (packet->type == PACKET_MTC ||
			 (packet->size > 2 && packet->type > PACKET_OVF))
			printf(" 0x%lx", payload);
	}
}

static void print_packet(struct inventory *inventory, const struct packet_stream *stream,
			 const struct packet *packet, const uint8_t *bytes)
{
	if (packet->type == PACKET_PAD && !((const struct dump *)inventory->context)->with_pad)
		return;
	printf("  %08lx  %s", stream->offset, packet_name(packet->type));
	print_payload(stream, packet, bytes);
	bool says_fup = packet->binds_fup && packet->type != PACKET_MODE_EXEC &&
			packet->type != PACKET_MODE_TSX;
	puts(says_fup ? ", at the next fup" : "");
}

static void print_stats(const struct inventory *inventory)
{
	char name[16];
	const char *between = "";
	fputs(inventory->json ? "{\"packets\": {" : "Packets\n", stdout);
	for (enum packet_type type = 0; type < PACKET_TYPES; type++)
		if (inventory->json)
			printf("%s\"%s\": %lu", type ? ", " : "", packet_name(type),
			       inventory->packets[type]);
		else if (inventory->packets[type])
			printf("%15s  %s\n", COUNT_TEXT(inventory->packets[type]),
			       packet_name(type));

	fputs(inventory->json ? "}, \"records\": {" : "Records\n", stdout);
	for (uint32_t type = 0; type <= MAX_RECORD_TYPE; type++) {
		if (inventory->json && (inventory->records[type] || record_type_name(type))) {
			printf("%s\"%s\": %lu", between, inventory_type_name(type, name),
			       inventory->records[type]);
			between = ", ";
		} else if (inventory->records[type]) {
			printf("%15s  %s\n", COUNT_TEXT(inventory->records[type]),
			       inventory_type_name(type, name));
		}
	}
	if (inventory->json)
		printf("}, \"unsynchronised_bytes\": %lu}\n", inventory->unsynchronised_bytes);
	else if (inventory->unsynchronised_bytes)
		printf("%s bytes came before a psb, and were skipped\n",
		       COUNT_TEXT(inventory->unsynchronised_bytes));
}

int command_dump(int argc, char **argv)
{
	AUTO(inventory) struct inventory inventory = INVENTORY_DEFAULTS;
	struct dump dump = { &inventory };
	int status = parse_options(&(struct syntax){ rows, take_option }, &dump, argc, argv);
	if (status >= 0)
		return status;
	if (optind < argc)
		return say_usage(argv[0], "unexpected '%s'; name a trace with -i", argv[optind]);
	if (inventory.json && !dump.stats)
		return say_usage(argv[0], "--json needs --stats");

	inventory.context = &dump;
	inventory.out = stdout;
	inventory.on_record = dump.stats ? NULL : print_record;
	inventory.on_packet = dump.stats || dump.without_packets ? NULL : print_packet;
	struct ptsight_error error;
	if (inventory_run(&inventory, &error) < 0)
		return say_failure(&error);
	if (dump.stats)
		print_stats(&inventory);
	if (inventory.source.reader.file.is_cut)
		say("%s is cut short", inventory.source.name);
	return finish_output(stdout, &error) < 0 ? say_failure(&error) : EXIT_OK;
}
