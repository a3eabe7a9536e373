// Prints the calls, returns, tracepoints and gaps of a trace, in the order of time.
//
//     cc library_events.c $(pkg-config --cflags --libs ptsight) -o library_events
//     ./library_events ptsight.data
#include <inttypes.h>
#include <ptsight/trace.h>
#include <stdio.h>

#define KINDS (PTSIGHT_KIND_CALL | PTSIGHT_KIND_RETURN | PTSIGHT_KIND_TRACEPOINT)
#define BATCH 256

static void print_place(const char *before, const struct ptsight_place *place)
{
	if (place->function)
		printf("%s%s%+" PRId64, before, place->function, place->function_offset);
	else if (place->vaddr != PTSIGHT_UNKNOWN)
		printf("%s0x%" PRIx64, before, place->vaddr);
	else
		printf("%s?", before);
}

static void print_field(const struct ptsight_field *field)
{
	printf(" %s=%s", field->name, field->type == PTSIGHT_VALUE_TEXT ? field->text : "");
	for (uint32_t i = 0; i < field->count; i++) {
		const char *comma = i ? "," : "";
		if (field->type == PTSIGHT_VALUE_SIGNED)
			printf("%s%" PRId64, comma, field->signeds[i]);
		else if (field->type == PTSIGHT_VALUE_UNSIGNED)
			printf("%s%" PRIu64, comma, field->unsigneds[i]);
		else if (field->type == PTSIGHT_VALUE_REAL)
			printf("%s%g", comma, field->reals[i]);
	}
}

static void print_event(const struct ptsight_event *event)
{
	if (event->tid == PTSIGHT_NO_ID)
		printf("%7s ", "?");
	else
		printf("%7" PRIu32 " ", event->tid);
	if (event->kind == PTSIGHT_KIND_GAP) {
		printf("gap    %s (%s)", event->name, event->reason);
	} else if (event->kind == PTSIGHT_KIND_TRACEPOINT) {
		printf("point  %s", event->name);
	} else {
		print_place(event->kind == PTSIGHT_KIND_CALL ? "call   " : "return ", &event->from);
		print_place(" -> ", &event->to);
	}
	for (uint32_t i = 0; i < event->field_count; i++)
		print_field(&event->fields[i]);
	putchar('\n');
}

int main(int argc, char *argv[])
{
	if (argc != 2) {
		fprintf(stderr, "usage: %s TRACE\n", argv[0]);
		return 2;
	}
	struct ptsight_error error;
	struct ptsight_trace *trace;
	if (ptsight_trace_open(argv[1], KINDS, NULL, &trace, &error) < 0) {
		fprintf(stderr, "%s\n", error.message);
		return 1;
	}
	struct ptsight_event events[BATCH];
	ssize_t count;
	while ((count = ptsight_trace_read(trace, events, sizeof(*events), BATCH, &error)) > 0)
		for (ssize_t i = 0; i < count; i++)
			print_event(&events[i]);
	if (count < 0)
		fprintf(stderr, "%s\n", error.message);
	ptsight_trace_close(trace);
	return count < 0;
}
