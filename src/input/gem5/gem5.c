// Sharing a log's lines out among its cores, finding their clock, and judging how the log ends.
#include "input/gem5/gem5.h"

#include <gelf.h>

#include "base/text.h"
#include "input/gem5/flow.h"
#include "input/gem5/simulation.h"
#include "input/gem5/tracepoints.h"

#define MAX_CORES 4096
#define MIN_FOUND_PERIOD_TICKS 100 // less is the common divisor of several clocks

struct core {
	char *name;
	size_t name_length;
	struct gem5_flow flow;
	struct simulated_thread thread;
	uint64_t log_tick; // how far the log had come at its last instruction
};

struct import {
	const struct gem5_options *options;
	struct gem5_log log;
	struct guest guest;
	struct simulation simulation; // it has begun once it has a period
	VECTOR(struct core) cores;
	size_t last_core;
	struct m5ops m5ops;
	struct tracepoints tracepoints;

	uint64_t tick;	       // the greatest so far
	uint64_t tick_divisor; // of all so far
	uint64_t first_line_number, first_vaddr, first_tick;
	uint64_t start_tick; // from which cycles count
	bool starts_late;
	bool last_line_is_whole; // although it has no newline
};

static void auto_import(struct import *import)
{
	vector_each(core, &import->cores) {
		free(core->name);
		gem5_flow_fini(&core->flow);
		vector_fini(&core->thread.packer.packets);
	}
	vector_fini(&import->cores);
	m5ops_fini(&import->m5ops);
	tracepoints_fini(&import->tracepoints);
	guest_close(&import->guest);
	gem5_log_close(&import->log);
}

static int name_line(const struct import *import, struct ptsight_error *error)
{
	return add_context(error, "%s:%lu", import->log.name, import->log.line_number);
}

/** Only Exec lines need the program's code. */
static int open_program(struct import *import, struct ptsight_error *error)
{
	const struct gem5_options *options = import->options;
	if (!options->elf_count)
		return fail(error, EINVAL, "Exec lines need their program; name it with --elf");
	return import->guest.image ? 0
				   : guest_open(&import->guest, options->elf_paths[0],
						options->elf_bias, error);
}

/** A dynamically linked program starts in its loader. */
static bool is_start(const struct guest *guest, uint64_t vaddr)
{
	GElf_Ehdr header;
	return !gelf_getehdr(guest->image->elf, &header) || vaddr == header.e_entry + guest->bias ||
	       guest_decode(guest, vaddr).class == GUEST_OUTSIDE;
}

/** Takes the log's first instruction. What came before it in a run is not known. */
static void note_start(struct import *import, const struct gem5_event *event)
{
	import->starts_late = !is_start(&import->guest, event->vaddr);
	import->start_tick = import->options->start_tick ?: import->starts_late ? event->tick : 0;
}

static struct core *find_core(struct import *import, const struct gem5_event *event,
			      struct ptsight_error *error)
{
	// Cores mostly take turns, or keep the turn.
	for (size_t i = 0, count = import->cores.count; i < count; i++) {
		struct core *core = &import->cores.items[import->last_core];
		if (core->name_length == event->core_length &&
		    memcmp(core->name, event->core, event->core_length) == 0)
			return core;
		import->last_core = import->last_core + 1 < count ? import->last_core + 1 : 0;
	}
	if (import->cores.count == MAX_CORES) {
		error_set(error, -E2BIG, "the log has more than %d cores", MAX_CORES);
		return NULL;
	}
	if (open_program(import, error) < 0)
		return NULL;
	struct core core = { strndup(event->core, event->core_length), event->core_length,
			     .flow = { &import->guest } };
	if (core.name && vector_push(&import->cores, core))
		return vector_last(&import->cores);
	free(core.name);
	error_set(error, -ENOMEM, "out of memory");
	return NULL;
}

/** A core acts only on the edges of its clock, so the period divides every tick. */
static int note_tick(struct import *import, uint64_t tick, struct ptsight_error *error)
{
	import->tick = MAX(import->tick, tick);
	uint64_t divisor = import->tick_divisor;
	if (import->options->period_ticks || likely(divisor && tick % divisor == 0))
		return 0;
	if (import->simulation.period_ticks)
		return fail(error, EBADMSG,
			    "tick %lu is off the clock of %lu ticks that the log had so far; give "
			    "the cores' period with --period",
			    tick, divisor);
	while (tick) {
		uint64_t rest = divisor % tick;
		divisor = tick;
		tick = rest;
	}
	import->tick_divisor = divisor;
	return 0;
}

static int begin(struct import *import, struct ptsight_error *error)
{
	uint64_t period = import->options->period_ticks;
	if (!period) {
		period = import->tick_divisor;
		if (period < MIN_FOUND_PERIOD_TICKS || period > MAX_PERIOD_TICKS)
			return fail(error, EBADMSG,
				    "the ticks of %s show no one clock; give the cores' period "
				    "with --period",
				    import->log.name);
	}
	import->simulation.period_ticks = period;
	return simulation_begin(&import->simulation, "gem5", &import->guest, error);
}

/** Threads are numbered as their cores appear, whichever is the first to have packets. */
static int start_threads(struct import *import, struct ptsight_error *error)
{
	if (!import->simulation.period_ticks)
		TRY(begin(import, error));
	vector_each(core, &import->cores)
		if (!core->thread.tid && core->flow.instructions)
			TRY(simulation_start_thread(&import->simulation, &core->thread, core->name,
						    error));
	return 0;
}

static int drain(struct import *import, struct core *core, struct ptsight_error *error)
{
	struct gem5_flow *flow = &core->flow;
	size_t count = gem5_flow_settle(flow);
	TRY(start_threads(import, error));
	core->thread.packer.knows_predictions = flow->predictor != PREDICTOR_NONE;
	TRY(simulation_add_steps(&import->simulation, &core->thread, flow->steps.items, count,
				 error));
	gem5_flow_drop(flow, count);
	return 0;
}

static int take_event(struct import *import, const struct gem5_event *event,
		      struct ptsight_error *error)
{
	if (event->thread)
		error_set(error, -ENOTSUP, "a core with several threads (SMT) cannot be imported");
	struct core *core = event->thread ? NULL : find_core(import, event, error);
	if (core && unlikely(!core->flow.instructions)) {
		if (!import->first_line_number)
			note_start(import, event);
		core->flow.start_tick = import->start_tick;
		core->flow.may_have_idled = import->first_line_number != 0;
	}
	if (!core || note_tick(import, event->tick, error) < 0 ||
	    gem5_flow_take(&core->flow, event, import->log.line_number, error) < 0)
		return name_line(import, error);

	if (core->flow.last_line_number == import->log.line_number) {
		core->log_tick = import->tick;
		if (unlikely(!import->first_line_number)) {
			import->first_line_number = import->log.line_number;
			import->first_vaddr = event->vaddr;
			import->first_tick = event->tick;
		}
		if (unlikely(import->m5ops.waiting.count) && event->is_m5op)
			TRY(m5ops_claim(&import->m5ops, (uint16_t)(core - import->cores.items),
					&core->flow.event_tick, error));
	}
	return unlikely(core->flow.steps.count >= FLOW_WINDOW_STEPS) ? drain(import, core, error)
								     : 0;
}

static int take_other_line(struct import *import, const struct gem5_line *line,
			   struct ptsight_error *error)
{
	struct m5op m5op;
	if (!m5op_parse(line, &m5op))
		return 0;
	m5op.line_number = import->log.line_number;
	import->last_line_is_whole = import->log.lacks_newline;
	return m5ops_add(&import->m5ops, m5op, import->first_line_number, error) < 0
		       ? name_line(import, error)
		       : 0;
}

static int read_log(struct import *import, struct ptsight_error *error)
{
	struct gem5_line line;
	struct gem5_event event;
	int status;
	while ((status = gem5_log_read(&import->log, &line, error)) > 0) {
		if (!gem5_event_parse(&line, &event)) {
			TRY(take_other_line(import, &line, error));
			continue;
		}
		// A part of an Exec line fails to parse; that of another may have a wrong address.
		if (unlikely(import->log.lacks_newline)) {
			if (event.kind != GEM5_INSTRUCTION)
				continue;
			import->last_line_is_whole = true;
		}
		TRY(take_event(import, &event, error));
	}
	return status;
}

/** A program ends by a system call or an m5op, after which no time passes. */
static bool has_exited(const struct import *import)
{
	vector_each(core, &import->cores) {
		uint8_t class = core->flow.last.class;
		if ((class == X86_FAR || class == GUEST_PSEUDO) && core->log_tick == import->tick)
			return true;
	}
	return false;
}

/** Adds up the counts of all cores. */
static struct gem5_flow sum_flows(const struct import *import)
{
	struct gem5_flow sum = { 0 };
	vector_each(core, &import->cores) {
		const struct gem5_flow *flow = &core->flow;
		sum.instructions += flow->instructions;
		sum.outside += flow->outside;
		sum.pseudo += flow->pseudo;
		sum.system_calls += flow->system_calls;
		if (flow->predictor == PREDICTOR_UNSEEN || flow->predictor == PREDICTOR_NONE)
			sum.shared_ticks += flow->shared_ticks;
	}
	return sum;
}

static int fail_cut(const struct gem5_log *log, const char *flags, struct ptsight_error *error)
{
	return fail(
		error, EBADMSG,
		"%s:%lu: the log is cut here; give --partial to import what there is, or let gem5 "
		"finish, with %s",
		log->name, log->line_number, flags);
}

static int check_log(const struct import *import, struct ptsight_error *error)
{
	const struct gem5_log *log = &import->log;
	struct gem5_flow sum = sum_flows(import);
	bool is_cut = log->lacks_trailer ||
		      (log->lacks_newline && !(import->last_line_is_whole && has_exited(import)));
	if (sum.instructions == sum.system_calls)
		return fail(error, EBADMSG,
			    "%s:%lu: the log ends without the Exec lines of a program; run gem5 "
			    "with " GEM5_FLAGS ", or for tracepoints with " GEM5_TRACEPOINT_FLAGS,
			    log->name, log->line_number);
	if (sum.instructions == sum.outside)
		return fail(error, EBADMSG,
			    "%s:%lu: the log does not match %s, which has no code at 0x%lx or any "
			    "later address; give --elf the file that gem5 ran, with :BASE if it "
			    "was moved",
			    log->name, import->first_line_number, import->guest.path,
			    import->first_vaddr);
	return is_cut && !import->options->allows_cut ? fail_cut(log, GEM5_FLAGS, error) : 0;
}

static void give_warnings(const struct import *import, bool is_whole)
{
	struct gem5_flow sum = sum_flows(import);
	if (!is_whole)
		gem5_warn(import->options,
			  "%s:%lu: the log ends before the program does: it is cut, or gem5 was "
			  "stopped or lacked one of " GEM5_FLAGS,
			  import->log.name, import->log.line_number);
	if (import->starts_late && !import->options->start_tick)
		gem5_warn(import->options,
			  "%s:%lu: the log starts in mid-run, so cycles count from its first "
			  "instruction, as with --start-tick %lu",
			  import->log.name, import->first_line_number, import->first_tick);
	if (sum.outside)
		gem5_warn(import->options, "left out the instructions that are not in %s: %s of %s",
			  import->guest.path, COUNT_TEXT(sum.outside),
			  COUNT_TEXT(sum.instructions));
	if (sum.pseudo > import->m5ops.count)
		gem5_warn(import->options,
			  "left out the m5ops, which trace decoders do not know: %s",
			  COUNT_TEXT(sum.pseudo - import->m5ops.count));
	if (sum.shared_ticks > sum.instructions / 8)
		gem5_warn(import->options,
			  "instructions share ticks, as on O3, where these are the ticks of "
			  "fetches; for those of commits, run gem5 with " GEM5_FLAGS);
}

static int send_events(struct import *import, bool *is_whole, struct ptsight_error *error)
{
	if (!import->m5ops.count)
		return 0;
	AUTO(vector) VECTOR(uint32_t) tids = { 0 };
	vector_each(core, &import->cores)
		TRY_MEMORY(vector_push(&tids, core->thread.tid), error);
	const struct tracepoint_run run = { import->log.name, &import->m5ops, tids.items };
	return tracepoints_send(&import->tracepoints, &run, import->simulation.sink, is_whole,
				error);
}

static int send_end(struct import *import, bool is_whole, struct ptsight_error *error)
{
	struct record end = { RECORD_END, .end.reason = is_whole ? END_WHOLE : END_STOPPED };
	return sink_take(&import->simulation.sink, &end, error);
}

static int finish_without_flow(struct import *import, struct ptsight_error *error)
{
	const struct gem5_options *options = import->options;
	const struct gem5_log *log = &import->log;
	bool is_whole = !log->lacks_trailer && (!log->lacks_newline || import->last_line_is_whole);
	if (!is_whole && !options->allows_cut)
		return fail_cut(log, GEM5_TRACEPOINT_FLAGS, error);
	TRY(simulation_begin_without_flow(&import->simulation, "gem5",
					  options->elf_count ? options->elf_paths[0] : NULL,
					  error));
	TRY(send_events(import, &is_whole, error));
	if (!import->tracepoints.events)
		return fail(error, EBADMSG,
			    "%s has neither Exec lines nor an event of a known tracepoint; check "
			    "--elf, and that gem5's CPU has its default name or the program "
			    "PTSIGHT_EVENTS=gem5",
			    log->name);
	return send_end(import, is_whole, error);
}

static int finish(struct import *import, struct gem5_result *result, struct ptsight_error *error)
{
	TRY(check_log(import, error));
	bool is_whole = has_exited(import) && !import->log.lacks_trailer;
	vector_each(core, &import->cores) {
		if (!core->flow.instructions)
			continue;
		if (gem5_flow_finish(&core->flow, error) < 0)
			return name_line(import, error);
		TRY(drain(import, core, error));
		result->cores++;
		result->predicting_cores += core->thread.packer.knows_predictions;
	}
	give_warnings(import, is_whole);
	const struct record late = { RECORD_OMISSION, .omission = OMISSION_ATTACHED,
				     .text = "the simulator's log starts in mid-run" };
	if (import->starts_late)
		TRY(sink_take(&import->simulation.sink, &late, error));
	TRY(send_events(import, &is_whole, error));
	vector_each(core, &import->cores)
		if (core->thread.tid)
			TRY(simulation_end_thread(&import->simulation, &core->thread, error));
	result->period_ticks = import->simulation.period_ticks;
	return send_end(import, is_whole, error);
}

int gem5_import(const struct gem5_options *options, struct sink sink, struct gem5_result *result,
		struct ptsight_error *error)
{
	AUTO(import) struct import import = { options, .simulation.sink = sink };
	*result = (struct gem5_result){ 0 };
	TRY(tracepoints_init(&import.tracepoints, options, error));
	TRY(gem5_log_open(&import.log, options->log_path, error));
	TRY(read_log(&import, error));
	TRY(import.m5ops.count && !import.first_line_number ? finish_without_flow(&import, error)
							    : finish(&import, result, error));
	result->events = import.tracepoints.events;
	return 0;
}
