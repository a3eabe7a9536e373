// The messages, as gem5 v24 prints them:
//
//   system.cpu: [A0 ][T0 : ]0x4010d8[ @main+8]    : call ...
//   system.cpu: [A0 ][T0 : ]0x4010d8[ @main+8]. 2 :   CALL_NEAR_I : ...
//   system.cpu.branchPred: [tid:0] [squash sn:7] Mispredicted: CallDirect, PC:0x4010d8
//   system.cpu.branchPred: Commit branch: sn:7, PC:0x4010d8 CallDirect, pred:0, taken:1, ...
#include "input/gem5/event.h"

#include <ctype.h>
#include <string.h>

#define PREDICTOR ".branchPred"

/** A symbol may hold dots and digits too, but only a micro-op's number touches the separator. */
static const char *skip_symbol(const char *at)
{
	const char *end = strstr(at, " : ");
	if (!end)
		return at;
	const char *number = end;
	while (number > at && isdigit((unsigned char)number[-1]))
		number--;
	const char *dot = number - (number > at && number[-1] == ' ') - 1;
	return number < end && dot >= at && *dot == '.' ? dot : end;
}

static bool parse_exec(const char *at, struct gem5_event *event)
{
	uint64_t space;
	if (scan_word(&at, "A") && !(scan_decimal(&at, &space) && scan_word(&at, " ")))
		return false;
	if (scan_word(&at, "T") && !(scan_decimal(&at, &event->thread) && scan_word(&at, " : ")))
		return false;
	if (!scan_hex(&at, &event->vaddr))
		return false;
	if (scan_word(&at, " @"))
		at = skip_symbol(at);

	event->kind = scan_word(&at, ".") ? GEM5_MICRO_OP : GEM5_INSTRUCTION;
	while (*at == ' ')
		at++;
	if (event->kind == GEM5_MICRO_OP)
		return scan_decimal(&at, &event->number) && scan_word(&at, " : ");
	if (at[-1] != ' ' || !scan_word(&at, ": "))
		return false;
	event->is_m5op = scan_word(&at, "  gem5Op");
	return true;
}

static bool parse_branch(const char *at, struct gem5_event *event)
{
	if (scan_word(&at, "Commit branch: sn:")) {
		event->kind = GEM5_COMMITTED;
		return scan_decimal(&at, &event->number) && scan_word(&at, ", PC:") &&
		       scan_hex(&at, &event->vaddr);
	}
	event->kind = GEM5_MISPREDICTED;
	if (!scan_word(&at, "[tid:") || !scan_decimal(&at, &event->thread) ||
	    !scan_word(&at, "] [squash sn:") || !scan_decimal(&at, &event->number) ||
	    !scan_word(&at, "] Mispredicted: "))
		return false;
	at = strchrnul(at, ',');
	return scan_word(&at, ", PC:") && scan_hex(&at, &event->vaddr);
}

bool gem5_event_parse(const struct gem5_line *line, struct gem5_event *event)
{
	const size_t suffix = strlen(PREDICTOR), length = line->object_length;
	*event = (struct gem5_event){ .tick = line->tick,
				      .core = line->object,
				      .core_length = length };
	if (length <= suffix || memcmp(line->object + length - suffix, PREDICTOR, suffix) != 0)
		return parse_exec(line->message, event);
	event->core_length -= suffix;
	return parse_branch(line->message, event);
}
