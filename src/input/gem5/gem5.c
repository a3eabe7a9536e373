// Sharing a log's lines out among its cores, finding their clock, and judging how the log ends.
#include "input/gem5/gem5.h"

#include "base/text.h"
#include "input/gem5/emulation.h"
#include "input/gem5/system.h"
#include "input/gem5/tracepoints.h"
#include "packet/hint.h"

#define MIN_FOUND_PERIOD_TICKS 100 // less is the common divisor of several clocks
#define FIRST_KERNEL_VADDR 0xffffffff80000000
#define VSYSCALL_VADDR 0xffffffffff600000

struct import {
	const struct gem5_options *options;
	struct gem5_log log;
	struct guest guest;
	struct cores cores;
	struct emulation emulation;
	struct system system; // in place of that, if it has notes
	struct m5ops m5ops;
	struct tracepoints tracepoints;

	uint64_t tick;	       // the greatest so far
	uint64_t tick_divisor; // of all so far
	uint64_t first_line_number, first_vaddr, first_tick;
	bool last_line_is_whole; // although it has no newline
};

static void auto_import(struct import *import)
{
	emulation_fini(&import->emulation);
	cores_fini(&import->cores);
	system_fini(&import->system);
	m5ops_fini(&import->m5ops);
	tracepoints_fini(&import->tracepoints);
	guest_fini(&import->guest);
	gem5_log_close(&import->log);
}

static int name_line(const struct import *import, struct ptsight_error *error)
{
	return add_context(error, "%s:%lu", import->log.name, import->log.line_number);
}

/** A core acts only on the edges of its clock, so the period divides every tick. */
static int note_tick(struct import *import, uint64_t tick, struct ptsight_error *error)
{
	import->tick = MAX(import->tick, tick);
	uint64_t divisor = import->tick_divisor;
	if (import->options->period_ticks || likely(divisor && tick % divisor == 0))
		return 0;
	if (import->cores.simulation.period_ticks)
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
	const struct guest_file *program = import->emulation.program;
	return simulation_begin(&import->cores.simulation, period,
				program ? program->name : "a full system in gem5", !program, error);
}

static int send_flow(struct import *import, struct ptsight_error *error)
{
	if (!import->cores.simulation.period_ticks)
		TRY(begin(import, error));
	return cores_send(&import->cores, error);
}

/** Returns 1 if the flow of @core is to take @event, or 0. */
static int prepare(struct import *import, struct core *core, const struct gem5_event *event,
		   struct ptsight_error *error)
{
	if (import->system.has_notes)
		return system_prepare(&import->system, core, event, error);
	if (unlikely(import->options->kernel_symbols)) {
		import->system.early += event->kind == GEM5_INSTRUCTION;
		return 0;
	}
	// The vsyscall page is up there in both modes.
	if (unlikely(event->vaddr >= FIRST_KERNEL_VADDR) && event->vaddr < VSYSCALL_VADDR)
		return fail(error, EINVAL,
			    "this is the log of a full system; give its kernel's symbols with "
			    "--vmlinux or --kallsyms");
	if (unlikely(!core->process || core->flow.last.class == X86_FAR))
		TRY(emulation_prepare(&import->emulation, core, event, error));
	return 1;
}

static bool may_be_event(const struct m5op *m5op)
{
	uint64_t head = m5op->arguments[SUM_ID];
	return is_kernels_sum(m5op)
		       ? !(head & PTSIGHT_HEAD_MORE) && head >> 32 >= PTSIGHT_FIRST_HASH
		       : m5op->function == M5OP_SUM || m5op->function == M5OP_WRITE_FILE;
}

static void claim_m5op(struct import *import, struct core *core)
{
	const uint16_t cpu = core->cpu ? core->cpu->number : NO_CORE;
	struct m5op *m5op = m5ops_claim(&import->m5ops, core->cpu ? cpu : core->number, cpu);
	if (m5op && core->occupant) {
		m5op->pid = core->occupant->pid;
		m5op->tid = core->occupant->tid;
	}
	if (m5op && may_be_event(m5op))
		core->flow.hint = hint_pack(HINT_EVENT, m5op->tick);
}

static int take_event(struct import *import, const struct gem5_event *event,
		      struct ptsight_error *error)
{
	if (event->thread)
		error_set(error, -ENOTSUP, "a core with several threads (SMT) cannot be imported");
	struct core *core = event->thread ? NULL : cores_find(&import->cores, event, error);
	int takes = core ? prepare(import, core, event, error) : -1;
	if (takes == 0)
		return 0;
	if (takes < 0 || note_tick(import, event->tick, error) < 0 ||
	    gem5_flow_take(&core->flow, event, import->log.line_number, error) < 0)
		return name_line(import, error);

	if (core->flow.last_line_number == import->log.line_number) {
		core->log_tick = import->tick;
		if (unlikely(!import->first_line_number)) {
			import->first_line_number = import->log.line_number;
			import->first_vaddr = event->vaddr;
			import->first_tick = event->tick;
		}
		if (unlikely(event->is_m5op))
			claim_m5op(import, core);
		if (unlikely(core->flow.last.class == X86_FAR) && core->process)
			TRY(emulation_take_call(&import->emulation, core, error));
	}
	return unlikely(core->flow.steps.count >= FLOW_WINDOW_STEPS) ? send_flow(import, error) : 0;
}

static int take_other_line(struct import *import, const struct gem5_line *line,
			   struct ptsight_error *error)
{
	struct system *system = &import->system;
	struct m5op m5op;
	if (!m5op_parse(line, &m5op))
		return system->has_notes
			       ? system_take_line(system, line, import->log.line_number, error)
			       : emulation_take_line(&import->emulation, line, error);
	m5op.line_number = import->log.line_number;
	import->last_line_is_whole = import->log.lacks_newline;
	if (!import->emulation.program)
		TRY(system_take_m5op(system, &m5op, error));
	return m5ops_add(&import->m5ops, m5op, system->is_in_window || import->emulation.program,
			 error);
}

static int read_log(struct import *import, struct ptsight_error *error)
{
	struct gem5_line line;
	struct gem5_event event;
	int status;
	while ((status = gem5_log_read(&import->log, &line, error)) > 0) {
		if (!gem5_event_parse(&line, &event)) {
			if (take_other_line(import, &line, error) < 0)
				return name_line(import, error);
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
	if (import->system.window)
		return !import->system.is_in_window || import->system.may_pause;
	vector_each(core, &import->cores.all) {
		uint8_t class = (*core)->flow.last.class;
		if ((class == X86_FAR || class == GUEST_PSEUDO) &&
		    (*core)->log_tick == import->tick)
			return true;
	}
	return false;
}

/** Adds up the counts of all cores. */
static struct gem5_flow sum_flows(const struct import *import)
{
	struct gem5_flow sum = { 0 };
	vector_each(core, &import->cores.all) {
		const struct gem5_flow *flow = &(*core)->flow;
		sum.instructions += flow->instructions;
		sum.outside += flow->outside;
		sum.pseudo += flow->pseudo;
		sum.system_calls += flow->system_calls;
		sum.interrupts += flow->interrupts;
		sum.misfits += flow->misfits;
		sum.first_misfit = sum.first_misfit ?: flow->first_misfit;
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
	if (!sum.instructions && import->system.early)
		return fail(
			error, EBADMSG,
			"%s does not have ptsight.ko's description of the system before its Exec "
			"lines end; load the module with flow=1 while gem5 logs, "
			"with " GEM5_SYSTEM_FLAGS,
			log->name);
	if (sum.instructions == sum.system_calls)
		return fail(error, EBADMSG,
			    "%s:%lu: the log ends without the Exec lines of a program; run gem5 "
			    "with " GEM5_FLAGS ", or for tracepoints with " GEM5_TRACEPOINT_FLAGS,
			    log->name, log->line_number);
	if (sum.instructions == sum.outside && import->emulation.program)
		return fail(error, EBADMSG,
			    "%s:%lu: the log does not match %s, which has no code at 0x%lx or any "
			    "later address; give --elf the file that gem5 ran, with :BASE if it "
			    "was moved",
			    log->name, import->first_line_number, import->emulation.program->name,
			    import->first_vaddr);
	return is_cut && !import->options->allows_cut ? fail_cut(log, GEM5_FLAGS, error) : 0;
}

static void warn_of_gaps(const struct import *import, const struct gem5_flow *sum)
{
	const struct gem5_options *options = import->options;
	const struct emulation *emulation = &import->emulation;
	uint64_t nowhere = sum->outside;
	vector_each(file, &import->guest.files) {
		if ((*file)->missed)
			gem5_warn(
				options,
				"left out %s instructions of %s, which is not here as gem5 ran it; "
				"give it with --elf, or the folder that was / with --symfs",
				COUNT_TEXT((*file)->missed), (*file)->name);
		nowhere -= MIN(nowhere, (*file)->missed);
	}
	if (nowhere)
		gem5_warn(options, "left out the instructions that are not in %s: %s of %s%s",
			  emulation->program ? emulation->program->name
					     : "a file or the kernel's copy",
			  COUNT_TEXT(nowhere), COUNT_TEXT(sum->instructions),
			  emulation->is_dynamic && !emulation->has_libraries
				  ? "; for its libraries, log the flag Vma too, from the start"
				  : "");
	if (sum->misfits)
		gem5_warn(
			options,
			"the kernel's code has changed since ptsight.ko copied it, first at 0x%lx, "
			"which leaves %s gap%s; choose events and load modules before flow=1",
			sum->first_misfit, COUNT_TEXT(sum->misfits), plural(sum->misfits));
	if (import->system.unplaced)
		gem5_warn(options,
			  "the log does not show which core's is which of the interrupts that came "
			  "together, which leaves %s gap%s",
			  COUNT_TEXT(import->system.unplaced), plural(import->system.unplaced));
}

static void give_warnings(const struct import *import, bool is_whole)
{
	struct gem5_flow sum = sum_flows(import);
	if (!is_whole)
		gem5_warn(import->options,
			  "%s:%lu: the log ends before the program does: it is cut, or gem5 was "
			  "stopped or lacked one of " GEM5_FLAGS,
			  import->log.name, import->log.line_number);
	if (import->emulation.starts_late && !import->options->start_tick)
		gem5_warn(import->options,
			  "%s:%lu: the log starts in mid-run, so cycles count from its first "
			  "instruction, as with --start-tick %lu",
			  import->log.name, import->first_line_number, import->first_tick);
	warn_of_gaps(import, &sum);
	if (sum.pseudo > import->m5ops.count && import->emulation.program)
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
	vector_each(file, &import->guest.files)
		TRY(tracepoints_define(&import->tracepoints, &(*file)->sites, error));
	const struct tracepoint_run run = { import->log.name, &import->m5ops,
					    import->emulation.program, import->system.window };
	return tracepoints_send(&import->tracepoints, &run, import->cores.simulation.sink, is_whole,
				error);
}

static int send_end(struct import *import, bool is_whole, struct ptsight_error *error)
{
	struct record end = { RECORD_END, .end.reason = is_whole ? END_WHOLE : END_STOPPED };
	return sink_take(&import->cores.simulation.sink, &end, error);
}

static int finish_without_flow(struct import *import, struct ptsight_error *error)
{
	const struct gem5_options *options = import->options;
	const struct gem5_log *log = &import->log;
	bool is_whole = !log->lacks_trailer && (!log->lacks_newline || import->last_line_is_whole);
	if (!is_whole && !options->allows_cut)
		return fail_cut(log, GEM5_TRACEPOINT_FLAGS, error);
	TRY(simulation_begin_without_flow(&import->cores.simulation,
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
	TRY(system_end_window(&import->system, error));
	vector_each(core, &import->cores.all)
		if (gem5_flow_finish(&(*core)->flow, error) < 0)
			return name_line(import, error);
	TRY(send_flow(import, error));
	give_warnings(import, is_whole);
	const struct record late = { RECORD_OMISSION, .omission = OMISSION_ATTACHED,
				     .text = import->system.window
						     ? "the simulator's log is of a part of the run"
						     : "the simulator's log starts in mid-run" };
	if (import->emulation.starts_late || import->system.window)
		TRY(sink_take(&import->cores.simulation.sink, &late, error));
	TRY(send_events(import, &is_whole, error));
	vector_each(each, &import->cores.all) {
		const struct core *core = *each;
		result->cores += core->flow.instructions > 0;
		result->predicting_cores += core->flow.predictor > PREDICTOR_NONE;
		if (core->thread && import->emulation.program)
			TRY(simulation_end_thread(&import->cores.simulation, core->thread, error));
	}
	const struct gem5_flow sum = sum_flows(import);
	result->period_ticks = import->cores.simulation.period_ticks;
	result->has_kernel = import->system.window;
	result->instructions = sum.instructions - sum.pseudo - sum.outside;
	result->m5ops = sum.pseudo;
	result->interrupts = sum.interrupts;
	return send_end(import, is_whole, error);
}

int gem5_import(const struct gem5_options *options, struct sink sink, struct gem5_result *result,
		struct ptsight_error *error)
{
	AUTO(import)
	struct import import = { options, .cores = { &import.guest, { sink } },
				 .emulation = { &import.cores },
				 .system = { &import.cores, .tasks = { &import.cores } } };
	*result = (struct gem5_result){ 0 };
	TRY(guest_init(&import.guest, options, error));
	TRY(tracepoints_init(&import.tracepoints, options, error));
	TRY(gem5_log_open(&import.log, options->log_path, error));
	TRY(read_log(&import, error));
	TRY(import.m5ops.count && !import.first_line_number && !import.system.early
		    ? finish_without_flow(&import, error)
		    : finish(&import, result, error));
	result->events = import.tracepoints.events;
	return 0;
}
