// The Common Trace Format, version 1.8: metadata as text, and one stream of packets in which
// nothing is aligned.
#include <ctype.h>

#include "base/text.h"
#include "script/ctf/ctf.h"
#include "script/events/events.h"

#define PACKET_MAGIC 0xc1fc1fc1u
#define PACKET_BYTES (256u << 10) // after which the next one starts
#define IDENTIFIER_BYTES 96
#define MAX_TEXT_BYTES 2048 // of a string in the metadata

enum class_id {
	CLASS_LOST,
	CLASS_UNDECODED,
	FIRST_DEFINED_CLASS,
};

struct __attribute__((packed)) packet_head {
	uint32_t magic;
	uint64_t first_time, last_time;
	uint64_t content_bits, packet_bits;
	uint64_t discarded; // so far
};

struct ctf {
	const struct catalogue *catalogue;
	FILE *metadata, *stream;
	bool is_in_ps;
	struct packet_head head;
	VECTOR(uint8_t) events; // of the packet at hand
	struct output text;	// of one field
	bool failed;		// for want of memory
};

static const char prologue[] =
	"typealias floating_point { exp_dig = 8; mant_dig = 24; align = 8; } := f32;\n"
	"typealias floating_point { exp_dig = 11; mant_dig = 53; align = 8; } := f64;\n"
	"typealias integer { size = 64; align = 8; map = clock.trace_clock.value; } := time64;\n"
	"\n"
	"trace {\n"
	"\tmajor = 1;\n"
	"\tminor = 8;\n"
	"\tbyte_order = le;\n"
	"\tpacket.header := struct { x32 magic; };\n"
	"};\n"
	"\n"
	"stream {\n"
	"\tpacket.context := struct {\n"
	"\t\ttime64 timestamp_begin;\n"
	"\t\ttime64 timestamp_end;\n"
	"\t\tu64 content_size;\n"
	"\t\tu64 packet_size;\n"
	"\t\tu64 events_discarded;\n"
	"\t};\n"
	"\tevent.header := struct { u32 id; time64 timestamp; };\n";

/** A reader prints names as they are, so they are made safe for a terminal first. */
static void print_setting(FILE *out, const char *key, const char *text, const char *suffix)
{
	char safe[MAX_TEXT_BYTES];
	text_escape(safe, sizeof(safe), text);
	fprintf(out, "\t%s = \"", key);
	for (const char *at = safe; *at; at++)
		fprintf(out, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
	fprintf(out, "%s\";\n", suffix);
}

struct caveats {
	FILE *out;
	unsigned count;
};

static void print_caveat(void *context, const char *line)
{
	struct caveats *caveats = context;
	print_setting(caveats->out, FORMATTED("caveat_%u", ++caveats->count), line, "");
}

static void print_prologue(const struct ctf *ctf, const struct ctf_job *job)
{
	FILE *out = ctf->metadata;
	fputs(CTF_SIGNATURE "\nenv {\n", out);
	print_setting(out, "tracer_name", "ptsight", "");
	print_setting(out, "backend", job->input->source.reader.backend, "");
	print_setting(out, "time_source", event_time_source(job->input), "");
	if (ctf->catalogue->command)
		print_setting(out, "command", ctf->catalogue->command, "");
	struct completeness completeness =
		event_filter_completeness(&job->input->filter, ctf->catalogue);
	completeness_explain(&completeness,
			     &(struct warning_sink){ print_caveat, &(struct caveats){ out } });
	fprintf(out, "};\n\nclock {\n\tname = trace_clock;\n\tfreq = %lu;\n};\n\n",
		NS_PER_SECOND * (ctf->is_in_ps ? PS_PER_NS : 1));
	for (const char *letter = "iux"; *letter; letter++)
		for (unsigned bits = 8; bits <= 64; bits *= 2)
			fprintf(out,
				"typealias integer { size = %u; align = 8; signed = %s; base = %d; "
				"} := %c%u;\n",
				bits, *letter == 'i' ? "true" : "false", *letter == 'x' ? 16 : 10,
				*letter, bits);
	fprintf(out,
		"%s\tevent.context := struct { %si32 _pid; i32 _tid; string _procname; };\n};\n",
		prologue, ctf->catalogue->has_cpus ? "i32 _cpu_id; " : "");
	fprintf(out,
		"\nevent {\n\tid = %d;\n\tname = \"ptsight:lost\";\n"
		"\tfields := struct { u64 _count; string _cause; };\n};\n"
		"\nevent {\n\tid = %d;\n\tname = \"ptsight:undecoded\";\n"
		"\tfields := struct { x32 _id; u32 _size; x8 _bytes[_size]; };\n};\n",
		CLASS_LOST, CLASS_UNDECODED);
}

/** The names in one structure. A reader drops the underscore that each is written after. */
struct identifiers {
	size_t count;
	char all[3 + 2 * MAX_FIELDS][IDENTIFIER_BYTES];
};

/** Returns a new identifier that is as near to @name, between the other two, as it can be. */
static const char *add_identifier(struct identifiers *identifiers, const char *prefix,
				  const char *name, const char *suffix)
{
	char *made = identifiers->all[identifiers->count];
	int length = snprintf(made, IDENTIFIER_BYTES, "%s%.64s%s", prefix, name, suffix);
	for (char *at = made; *at; at++)
		if (!isascii(*at) || !isalnum(*at))
			*at = '_';
	for (size_t i = 0, number = identifiers->count; i < identifiers->count;) {
		if (strcmp(identifiers->all[i++], made) != 0)
			continue;
		snprintf(made + length, (size_t)(IDENTIFIER_BYTES - length), "_%zu", number++);
		i = 0;
	}
	identifiers->count++;
	return made;
}

static bool is_sequence(const struct event_field *field)
{
	return field->item != ITEM_CHARACTER && field->shape != SHAPE_SCALAR &&
	       !(field->shape == SHAPE_FIXED && field->count);
}

static void print_field(FILE *out, const struct event_field *field, struct identifiers *identifiers)
{
	const char *name = add_identifier(identifiers, "", field->name, "");
	if (field->item == ITEM_CHARACTER || field->varies) {
		fprintf(out, "\t\tstring _%s;\n", name);
		return;
	}
	const char *length = is_sequence(field)
				     ? add_identifier(identifiers, "_", field->name, "_length")
				     : NULL;
	if (length)
		fprintf(out, "\t\tu32 _%s;\n", length);
	fprintf(out, "\t\t%c%u _%s", *field->type, 8 * field->item_bytes, name);
	if (length)
		fprintf(out, "[_%s]", length);
	else if (field->shape == SHAPE_FIXED)
		fprintf(out, "[%u]", field->count);
	fputs(";\n", out);
}

static void print_class(FILE *out, const struct definition *definition)
{
	struct identifiers identifiers = {
		3, { "Bool", "Complex", "Imaginary" }
	}; // _Bool is a keyword
	fprintf(out, "\nevent {\n\tid = %u;\n", FIRST_DEFINED_CLASS + definition->index);
	print_setting(out, "name", definition->name,
		      definition->kind == EVENT_BEGIN ? "_begin"
		      : definition->kind == EVENT_END ? "_end"
						      : "");
	if (*definition->place)
		print_setting(out, "model.emf.uri", definition->place, "");
	fputs("\tfields := struct {\n", out);
	for (uint32_t i = 0; i < definition->field_count; i++)
		print_field(out, &definition->fields[i], &identifiers);
	fputs("\t};\n};\n", out);
}

static inline void put(struct ctf *ctf, const void *bytes, size_t size)
{
	ctf->failed |= !vector_append(&ctf->events, bytes, size);
}

static void put_u32(struct ctf *ctf, uint32_t number)
{
	put(ctf, &number, sizeof(number));
}

static void put_text(struct ctf *ctf, const char *text)
{
	put(ctf, text, strlen(text) + 1);
}

static void end_packet(struct ctf *ctf)
{
	struct packet_head *head = &ctf->head;
	head->content_bits = head->packet_bits = 8 * (sizeof(*head) + ctf->events.count);
	fwrite(head, sizeof(*head), 1, ctf->stream);
	if (ctf->events.count)
		fwrite(ctf->events.items, ctf->events.count, 1, ctf->stream);
	ctf->events.count = 0;
	head->first_time = head->last_time;
}

/** A field has one type here. */
static void put_as_text(struct ctf *ctf, const struct event_field *field,
			const struct field_value *value)
{
	struct output *text = &ctf->text;
	text->text.count = 0;
	if (value->form == FORM_DECLARED)
		put_value(text, field, value, false);
	else
		put_bytes(text, (const char *)value->bytes, value->count);
	put(ctf, text->text.items, text->text.count);
	put(ctf, "", 1);
	ctf->failed |= text->error != 0;
}

static void put_payload(struct ctf *ctf, const struct merged_event *event)
{
	if (event->state == EVENT_LOST) {
		put(ctf, &event->loss.count, sizeof(event->loss.count));
		put_text(ctf, loss_cause_name(event->loss.cause));
		return;
	}
	if (event->state != EVENT_DECODED) {
		put_u32(ctf, event->stored.id);
		put_u32(ctf, event->stored.size);
		put(ctf, event->payload, event->stored.size);
		return;
	}
	for (uint32_t i = 0; i < event->definition->field_count; i++) {
		const struct event_field *field = &event->definition->fields[i];
		const struct field_value *value = &event->values[i];
		if (field->varies) {
			put_as_text(ctf, field, value);
			continue;
		}
		if (is_sequence(field))
			put_u32(ctf, (uint32_t)value->count);
		put(ctf, value->bytes, value->count * field->item_bytes);
		put(ctf, "", field->item == ITEM_CHARACTER);
	}
}

static void put_event(struct ctf *ctf, const struct merged_event *event, bool is_first)
{
	// Readers give up where time goes back, as it may in a damaged trace.
	const struct stored_event *stored = &event->stored;
	uint64_t time =
		ctf->is_in_ps ? event->time.ns * PS_PER_NS + event->time.ps : event->time.ns;
	time = ctf->head.last_time = MAX(time, ctf->head.last_time);
	if (is_first)
		ctf->head.first_time = time;

	// A reader reports what the count of discarded events gains from one packet to the next.
	if (event->state == EVENT_LOST) {
		end_packet(ctf);
		ctf->head.discarded += MIN(event->loss.count, INT64_MAX - ctf->head.discarded);
	}
	put_u32(ctf, event->state == EVENT_DECODED ? FIRST_DEFINED_CLASS + event->definition->index
		     : event->state == EVENT_LOST  ? CLASS_LOST
						   : CLASS_UNDECODED);
	put(ctf, &time, sizeof(time));
	if (ctf->catalogue->has_cpus)
		put_u32(ctf, stored->cpu == NO_EVENT_CPU ? NO_CPU : stored->cpu);
	put_u32(ctf, stored->pid);
	put_u32(ctf, stored->tid);
	put_text(ctf, event->thread_name ? event->thread_name : "");
	put_payload(ctf, event);
	if (event->state == EVENT_LOST || ctf->events.count >= PACKET_BYTES)
		end_packet(ctf);
}

static int put_events(struct ctf *ctf, struct ctf_job *job, struct ptsight_error *error)
{
	for (bool is_first = true; !*job->is_cancelled && !ferror_unlocked(ctf->stream);
	     is_first = false) {
		struct merged_event event;
		int more =
			event_filter_next(&job->input->filter, &job->input->merge, &event, error);
		if (more <= 0)
			return more;
		put_event(ctf, &event, is_first);
		job->event_count += event.state != EVENT_LOST;
		if (ctf->failed)
			return fail_no_memory(error);
	}
	return 0;
}

int ctf_write(struct ctf_job *job, FILE *metadata, FILE *stream, struct ptsight_error *error)
{
	const struct catalogue *catalogue = &job->input->merge.catalogue;
	struct ctf ctf = { catalogue, metadata, stream,
			   catalogue->has_fine_time && catalogue->last_ns < INT64_MAX / PS_PER_NS,
			   .head.magic = PACKET_MAGIC };
	print_prologue(&ctf, job);
	vector_each(definition, &catalogue->definitions)
		if (definition_is_usable(*definition) &&
		    event_filter_has_name(&job->input->filter, *definition))
			print_class(ctf.metadata, *definition);
	int status = put_events(&ctf, job, error);
	end_packet(&ctf);
	vector_fini(&ctf.events);
	output_fini(&ctf.text);
	return status;
}
