// Playing the script: what the CPUs do while the recorder waits.
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/bytes.h"
#include "base/cleanup.h"
#include "double.h"

#define IDLE_TICKS 100000
#define MAX_IDLE_WAITS 1000

enum action {
	ACTION_EXEC,	// the program starts
	ACTION_RECORD,	// bytes: a header and a body of sideband
	ACTION_ENTER,	// the task starts a turn
	ACTION_LEAVE,	// it ends it
	ACTION_HAND_ON, // it ends it, and the event runs on for the next
	ACTION_PACKETS, // bytes
	ACTION_SAMPLE,	// bytes: an address, and branches unless it is a breakpoint's
	ACTION_YIELD,	// the recorder gets to run
	ACTION_IDLE,	// time passes, until the recorder has all of this CPU's packets
	ACTION_SIGNAL,	// the user asks for a snapshot
	ACTION_END,	// all tasks end; the program is waiting to read the pipe `gate`
	ACTION_LAG,	// only the thread that drains the rings gets to run
	ACTION_RACE,	// as a yield, but the next piece is played once an event is disabled
	ACTION_GUEST,	// a virtual machine runs, on a CPU that cannot trace meanwhile
};

struct step {
	uint32_t action;
	int32_t cpu;
	struct task task;
	uint64_t tsc, size;
};

static bool wants(const struct perf_event_attr *attr, uint32_t type)
{
	switch (type) {
	case PERF_RECORD_MMAP2:
		return attr->mmap2;
	case PERF_RECORD_COMM:
		return attr->comm;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		return attr->task || attr->mmap || attr->comm;
	default:
		return attr->context_switch;
	}
}

static void write_switch(struct event *event, const struct step *step, uint16_t misc)
{
	const struct task idle = { 0, 0 };
	if (!event->attr.context_switch || !is_on_now(event))
		return;
	if (event->tid < 0)
		write_record(event, PERF_RECORD_SWITCH_CPU_WIDE, misc, step->task, &idle,
			     sizeof(idle));
	else
		write_record(event, PERF_RECORD_SWITCH, misc, step->task, &idle, 0);
}

static void write_sample(struct event *event, const struct step *step, const uint8_t *bytes)
{
	const struct {
		uint64_t field, value;
	} fields[] = {
		{ PERF_SAMPLE_IDENTIFIER, (uint64_t)(event - world.events) },
		{ PERF_SAMPLE_IP, load_u64(bytes) },
		{ PERF_SAMPLE_TID, (uint64_t)step->task.tid << 32 | step->task.pid },
		{ PERF_SAMPLE_TIME, now_ns() },
		{ PERF_SAMPLE_CPU, (uint64_t)step->cpu },
		{ PERF_SAMPLE_PERIOD, event->attr.sample_period },
		{ PERF_SAMPLE_BRANCH_STACK, (step->size - 8) / sizeof(struct perf_branch_entry) },
	};
	uint64_t body[256];
	size_t count = 0;
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (event->attr.sample_type & fields[i].field)
			body[count++] = fields[i].value;
	memcpy(body + count, bytes + 8, step->size - 8);
	write_record(event, PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, step->task, body,
		     8 * count + step->size - 8);
}

static void act_on(struct event *event, const struct step *step, const uint8_t *bytes)
{
	struct perf_event_header header;
	switch (step->action) {
	case ACTION_RECORD:
		memcpy(&header, bytes, sizeof(header));
		if (event->is_enabled && wants(&event->attr, header.type))
			write_record(event, header.type, header.misc, step->task,
				     bytes + sizeof(header), step->size - sizeof(header));
		break;
	case ACTION_ENTER:
		write_switch(event, step, 0);
		break;
	case ACTION_LEAVE:
	case ACTION_HAND_ON:
		write_switch(event, step, PERF_RECORD_MISC_SWITCH_OUT);
		break;
	case ACTION_PACKETS:
		write_packets(event, bytes, step->size);
		break;
	case ACTION_GUEST:
		event->is_partial = event->is_running;
		break;
	case ACTION_SAMPLE:
		if (event->is_enabled &&
		    (event->attr.type == PERF_TYPE_BREAKPOINT
			     ? event->attr.bp_addr == load_u64(bytes)
			     : event->attr.sample_type & PERF_SAMPLE_BRANCH_STACK))
			write_sample(event, step, bytes);
		break;
	default:
		break;
	}
}

static bool owes_packets(int cpu)
{
	event_each(event) {
		if (event->is_pt && event->cpu == cpu &&
		    packets_tail(event->buffer) != event->buffer->written)
			return true;
	}
	return false;
}

static bool is_on(const struct event *event, int cpu)
{
	uint32_t tid = world.running[cpu].tid;
	return event->cpu == cpu || (event->cpu < 0 && tid && event->tid == (pid_t)tid);
}

/** Events are scheduled in before the records of the switch, and out after them. */
static void enter(const struct step *step)
{
	event_each(event) {
		if (event->is_pt && event->cpu == step->cpu && world.running[step->cpu].tid)
			swap_copies(event, step->task.tid);
	}
	world.running[step->cpu] = step->task;
	event_each(event) {
		if (is_on(event, step->cpu))
			schedule_in(event);
	}
}

/** Returns false if the recorder is to run before the next step. */
static bool take_step(const struct step *step, const uint8_t *bytes)
{
	world.tsc = MAX(world.tsc, step->tsc);
	if (step->action == ACTION_ENTER)
		enter(step);
	event_each(event) {
		if (step->action == ACTION_EXEC && event->attr.enable_on_exec)
			switch_copies(event, true);
		if (is_on(event, step->cpu))
			act_on(event, step, bytes);
	}
	event_each(event) {
		if (step->action == ACTION_END ||
		    (step->action == ACTION_LEAVE && is_on(event, step->cpu) && event->tid >= 0))
			schedule_out(event);
	}
	if (step->action == ACTION_LEAVE)
		world.running[step->cpu] = (struct task){ 0, 0 };
	if (step->action == ACTION_SIGNAL)
		raise(SIGUSR2);
	if (step->action == ACTION_END) {
		world.has_ended = true;
		fclose(open_in_machine("/gate", "we"));
	}
	world.lags = step->action == ACTION_LAG;
	world.races = step->action == ACTION_RACE;
	return step->action != ACTION_YIELD && step->action != ACTION_SIGNAL && !world.lags &&
	       !world.races;
}

bool play(void)
{
	static long position;
	static unsigned idle_waits;
	AUTO(file) FILE *script = open_in_machine("/script", "re");
	if (!script || fseek(script, position, SEEK_SET) < 0)
		return false;
	for (struct step step; fread(&step, sizeof(step), 1, script) == 1;) {
		if (step.action == ACTION_IDLE && owes_packets(step.cpu)) {
			if (++idle_waits > MAX_IDLE_WAITS)
				abort();
			world.tsc += IDLE_TICKS;
			return true;
		}
		AUTO(free) uint8_t *bytes = calloc(1, step.size + 8);
		if (!bytes || fread(bytes, 1, step.size, script) != step.size)
			abort();
		position = ftell(script);
		if (!take_step(&step, bytes))
			return true;
	}
	return false;
}
