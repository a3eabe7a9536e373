// Decoding the flow just ahead of the events, and printing their call stacks.
#include "render/report/print.h"
#include "script/events/events.h"

#define NAME_BYTES 4096

int stacks_open(struct events_command *command, struct ptsight_error *error)
{
	struct event_input *input = &command->input;
	struct event_stacks *stacks = &command->stacks;
	struct session *session = &input->session;
	if (!source_has_flow(&input->source))
		return fail(error, ENODATA,
			    "%s has no flow, and so no call stacks; record with --backend soft",
			    input->source.name);

	event_input_share_with_session(input);
	session->window = (struct time_window){ 0 }; // a stack depends on all that came before
	stacks->places.has_syscalls = input->merge.catalogue.wants_syscalls;
	event_places_choose(&stacks->places, session);
	return session_open(session, error);
}

static void put_name(struct output *output, const char *before, const char *name, bool json)
{
	put_string(output, before);
	if (name)
		put_escaped(output, name, strlen(name), json);
	else
		put_string(output, "null");
}

static void put_frame(struct output *output, struct modules *modules,
		      const struct event_frame *frame, bool json)
{
	char line[NAME_BYTES], described[NAME_BYTES];
	const char *name = function_name(modules, frame->function);
	const char *module = modules->functions.items[frame->function].module
				     ? function_module_name(modules, frame->function)
				     : NULL;
	struct code_point cause = frame->point;
	cause.module_vaddr -= frame->is_after;
	bool has_line =
		frame->has_point && describe_source_line(modules, &cause, line, sizeof(line));
	if (json) {
		put_name(output, "{\"name\": ", name, true);
		put_name(output, ", \"module\": ", module, true);
		put_string(output, frame->has_point ? ", \"address\": " : ", \"address\": null");
		if (frame->has_point)
			put_hex(output, frame->point.vaddr, true);
		put_name(output, ", \"srcline\": ", has_line ? line : NULL, true);
		put_string(output, "}");
		return;
	}
	if (frame->has_point)
		name = describe_point(modules, &frame->point, described, sizeof(described));
	put_name(output, "\n => ", name, false);
	if (module) {
		put_name(output, " (", module, false);
		put_string(output, ")");
	}
	if (has_line)
		put_name(output, " ", line, false);
}

/** Makes the text of each frame that is new, once. */
static int label_frames(struct events_command *command, struct ptsight_error *error)
{
	struct event_stacks *stacks = &command->stacks;
	struct session *session = &command->input.session;
	while (stacks->label_ends.count < stacks->places.frames.count) {
		put_frame(&stacks->labels, &session->trace->modules,
			  &stacks->places.frames.items[stacks->label_ends.count],
			  session->display.json);
		if (stacks->labels.error ||
		    !vector_push(&stacks->label_ends, stacks->labels.text.count))
			return fail_no_memory(error);
	}
	return 0;
}

static void put_place(struct output *output, const struct event_stacks *stacks,
		      const struct event_place *place, bool json)
{
	put_string(output, json ? ", \"instructions\": " : "\n after ");
	put_decimal(output, place->instructions, 0);
	put_string(output, json ? ", \"stack\": [" : " instructions of the thread");
	for (uint32_t i = 0; i < place->depth; i++) {
		uint32_t frame = place->frames[i];
		size_t start = frame ? stacks->label_ends.items[frame - 1] : 0;
		put_string(output, json && i ? ", " : "");
		put_bytes(output, stacks->labels.text.items + start,
			  stacks->label_ends.items[frame] - start);
	}
	if (json) {
		put_string(output, "], \"omitted_frames\": ");
		put_decimal(output, place->omitted, 0);
	} else if (place->omitted) {
		put_format(output, "\n => [%s more]", COUNT_TEXT(place->omitted));
	}
}

int stacks_put(struct events_command *command, struct output *output,
	       const struct merged_event *event, struct ptsight_error *error)
{
	bool json = command->input.session.display.json, is_loss = event->state == EVENT_LOST;
	const struct event_place *place = NULL;
	TRY(event_places_find(&command->stacks.places, &command->input.session, event, &place,
			      error));
	TRY(label_frames(command, error));
	command->stacks.unplaced += !place && !is_loss;
	if (place)
		put_place(output, &command->stacks, place, json);
	else if (json)
		put_string(output,
			   ", \"instructions\": null, \"stack\": null, \"omitted_frames\": null");
	else if (!is_loss)
		put_string(output, "\n => [not in the flow]");
	return 0;
}

int stacks_warn(struct events_command *command, struct ptsight_error *error)
{
	struct session *session = &command->input.session;
	uint64_t unplaced = command->stacks.unplaced;
	AUTO(summary) struct summary summary = { 0 };
	TRY(session_summarise(session, NULL, &summary, error));
	session_warn(session, &summary);
	const char *backend = session->source.reader.backend;
	if (unplaced)
		send_warning(session->display.warnings, "%s event%s no stack: %s",
			     COUNT_TEXT(unplaced), unplaced == 1 ? " has" : "s have",
			     strcmp(backend, "soft") == 0
				     ? "that part of the flow was not kept, or could not be decoded"
			     : strcmp(backend, "gem5") == 0 ? "gem5 logged no Exec lines there"
							    : "the flow does not mark their "
							      "places; record with --backend soft");
	return 0;
}

void stacks_fini(struct event_stacks *stacks)
{
	event_places_fini(&stacks->places);
	output_fini(&stacks->labels);
	vector_fini(&stacks->label_ends);
}
