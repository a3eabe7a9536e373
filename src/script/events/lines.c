// One line for each event: in ftrace's manner, or as a JSON object.
#include "base/text.h"
#include "script/events/events.h"

#define NAME_COLUMNS 16
#define TID_COLUMNS 7
#define MAX_SHOWN_BYTES 32 // of a payload that cannot be decoded, in text

static void put_padded(struct output *output, uint64_t number, size_t digits)
{
	char *start = output_take(output, digits);
	for (size_t at = digits; start && at--; number /= 10)
		start[at] = (char)('0' + number % 10);
}

static void put_payload(struct output *output, const uint8_t *bytes, size_t size)
{
	char *at = output_take(output, 2 * size);
	for (size_t i = 0; at && i < 2 * size; i++)
		at[i] = "0123456789abcdef"[bytes[i / 2] >> (i % 2 ? 0 : 4) & 0xf];
}

static void put_thread(struct output *output, const struct merged_event *event)
{
	uint32_t tid = event->stored.tid;
	const char *name = !tid ? "<idle>" : event->thread_name ? event->thread_name : "<...>";
	size_t size = strlen(name), columns = size;
	for (size_t i = 0; i < size; i++) {
		if (name[i] < ' ' || name[i] > '~') {
			columns = text_columns(name);
			break;
		}
	}
	put_spaces(output, NAME_COLUMNS - MIN(columns, NAME_COLUMNS));
	put_escaped(output, name, size, false);
	put_string(output, "-");
	size_t start = output->text.count;
	if (tid == NO_THREAD)
		put_string(output, "?");
	else
		put_decimal(output, tid, 0);
	put_spaces(output, 1 + TID_COLUMNS - MIN(output->text.count - start, TID_COLUMNS));
}

static void put_heading(struct output *output, const struct catalogue *catalogue,
			const struct merged_event *event)
{
	uint16_t cpu = event->stored.cpu;
	put_thread(output, event);
	if (cpu != NO_EVENT_CPU) {
		put_string(output, "[");
		put_padded(output, cpu, cpu < 1000 ? 3 : 5);
		put_string(output, "] ");
	} else if (catalogue->has_cpus) {
		put_string(output, "[---] ");
	}
	put_decimal(output, event->time.ns / NS_PER_SECOND, 5);
	put_string(output, ".");
	put_padded(output, event->time.ns % NS_PER_SECOND, 9);
	if (catalogue->has_fine_time)
		put_padded(output, event->time.ps, 3);
	put_string(output, ": ");
}

static void put_text(struct output *output, const struct merged_event *event)
{
	const struct definition *definition = event->definition;
	uint16_t size = event->stored.size;
	if (event->state == EVENT_DECODED && definition->kind == EVENT_SYSCALL) {
		put_as_call(output, event);
		return;
	}
	if (definition) {
		put_escaped(output, definition->name, strlen(definition->name), false);
		put_string(output, definition->kind == EVENT_BEGIN ? ": begin"
				   : definition->kind == EVENT_END ? ": end"
								   : ":");
	}
	if (event->state == EVENT_DECODED) {
		put_fields(output, event, false);
	} else if (event->state == EVENT_LOST) {
		put_format(output, "[LOST %lu EVENT%s: %s]", event->loss.count,
			   event->loss.count == 1 ? "" : "S", loss_cause_name(event->loss.cause));
	} else {
		if (definition)
			put_string(output, " [DAMAGED PAYLOAD]");
		else
			put_format(output, "[UNKNOWN EVENT 0x%08x]", event->stored.id);
		put_format(output, " size=%u bytes=", size);
		put_payload(output, event->payload, MIN(size, MAX_SHOWN_BYTES));
		put_string(output, size > MAX_SHOWN_BYTES ? ".." : "");
	}
}

static ALWAYS_INLINE void put_id(struct output *output, const char *key, uint32_t id, uint32_t none)
{
	put_string(output, key);
	if (id == none)
		put_string(output, "null");
	else
		put_decimal(output, id, 0);
}

static void put_json_heading(struct output *output, const struct catalogue *catalogue,
			     const struct merged_event *event)
{
	put_string(output, "{\"time\": ");
	put_decimal(output, event->time.ns, 0);
	if (catalogue->has_fine_time) {
		put_string(output, ", \"tick\": ");
		put_decimal(output, event->stored.time, 0);
	}
	put_id(output, ", \"cpu\": ", event->stored.cpu, NO_EVENT_CPU);
	put_id(output, ", \"pid\": ", event->stored.pid, NO_THREAD);
	put_id(output, ", \"tid\": ", event->stored.tid, NO_THREAD);
	put_string(output, ", \"comm\": ");
	if (event->thread_name)
		put_escaped(output, event->thread_name, strlen(event->thread_name), true);
	else
		put_string(output, "null");
}

static void put_json(struct output *output, const struct merged_event *event)
{
	const struct definition *definition = event->definition;
	put_string(output, ", \"kind\": \"");
	put_string(output, event->state == EVENT_DECODED ? event_kind_name(definition->kind)
			   : event->state == EVENT_LOST	 ? "lost"
			   : definition			 ? "damaged"
							 : "unknown");
	put_string(output, "\", \"name\": ");
	if (definition)
		put_escaped(output, definition->name, strlen(definition->name), true);
	else
		put_string(output, event->state == EVENT_LOST ? "\"[lost]\"" : "\"[unknown]\"");
	put_string(output, ", \"args\": ");
	if (event->state == EVENT_DECODED) {
		put_fields(output, event, true);
	} else if (event->state == EVENT_LOST) {
		put_format(output, "{\"count\": %lu, \"cause\": \"%s\"}", event->loss.count,
			   loss_cause_name(event->loss.cause));
	} else {
		put_format(output, "{\"id\": \"0x%08x\", \"bytes\": \"", event->stored.id);
		put_payload(output, event->payload, event->stored.size);
		put_string(output, "\"}");
	}
}

void put_event_line(struct output *output, const struct catalogue *catalogue,
		    const struct merged_event *event, bool json)
{
	(json ? put_json_heading : put_heading)(output, catalogue, event);
	(json ? put_json : put_text)(output, event);
}

static int put_lines(struct events_command *command, struct output *output,
		     struct ptsight_error *error)
{
	struct event_input *input = &command->input;
	const struct catalogue *catalogue = &input->merge.catalogue;
	bool json = input->session.display.json;
	uint64_t left = input->session.display.limit ? input->session.display.limit : UINT64_MAX;
	while (left && !output->error) {
		struct merged_event event;
		int more = event_filter_next(&input->filter, &input->merge, &event, error);
		if (more <= 0)
			return more;
		left -= event.state != EVENT_LOST;
		command->has_matched |= event.state != EVENT_LOST;
		put_event_line(output, catalogue, &event, json);
		if (command->view == VIEW_STACKS)
			TRY(stacks_put(command, output, &event, error));
		put_string(output, json ? "}\n" : "\n");
		output_end_event(output, event.time.ns);
	}
	return 0;
}

int print_event_lines(FILE *out, struct events_command *command, struct ptsight_error *error)
{
	struct output output = { out };
	int status = put_lines(command, &output, error);
	output_flush(&output);
	output_fini(&output);
	errno = output.error;
	return status == 0 && errno ? fail_errno(error, "cannot write the output") : status;
}
