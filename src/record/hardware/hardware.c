// The hardware recorder's life: its start, its loop and its end.
#include "record/hardware/hardware.h"

#include <sys/wait.h>

#include "record/hardware/kernel_code.h"
#include "record/hardware/refusal.h"
#include "record/hardware/self_test.h"
#include "record/hardware/state.h"

// SIGCHLD ends a wait, unless it comes just before; this is the most that then passes.
#define EXPECTANT_MS 2u

/** Lets every thread go on unrecorded. */
static void let_go(struct hardware *hard)
{
	hard->recording = hard->tracing = false;
	drainer_stop(&hard->drainer);
	breakpoints_close(&hard->breakpoints);
	events_close(&hard->events);
	hold_end(&hard->hold, hard->recorder);
}

static void warn_of_full_rings(const struct hardware *hard)
{
	const struct plan *plan = &hard->plan;
	uint64_t cuts = 0;
	for (size_t i = 0; i < hard->lane_count; i++)
		cuts += hard->lanes[i].stream.cut_count;
	if (!cuts && !hard->has_lost_records)
		return;
	struct ptsight_error problem;
	error_set(&problem, -ENOBUFS,
		  "the trace has gaps where the kernel's rings of %zu KiB were full (cuts in the "
		  "packets: %lu, lost records: %lu or more); raise --buffer, or %s",
		  plan->ring_bytes >> 10, cuts, hard->lost_records,
		  plan->setup.has_pt ? "trace less, with --no-cycles or --filter" : "--period");
	if (plan->ring_bytes < plan->wanted_bytes)
		refusal_add_lock_limit(plan_wanted_lock_bytes(plan), &problem);
	recorder_warn(hard->recorder, problem.message);
}

/** Stores the losses that leave no gap among the packets. */
static int omit_losses(const struct hardware *hard, struct ptsight_error *error)
{
	struct recorder *recorder = hard->recorder;
	if (hard->has_holes)
		TRY(recorder_omit(recorder, OMISSION_OTHER,
				  "the kernel stopped tracing at times, as older CPUs must while a "
				  "virtual machine runs, so the snapshots may have holes",
				  error));
	const char *missed = FORMATTED(
		"%s%lu of the %lu calls of the --start function were followed by --stop before "
		"tracing was on; for stretches that short use --filter, or --backend soft",
		hard->has_lost_hits ? "at least " : "", hard->missed_starts, hard->starts);
	if (hard->missed_starts)
		TRY(recorder_omit(recorder, OMISSION_OTHER, missed, error));
	if (hard->has_lost_hits)
		TRY(recorder_omit(recorder, OMISSION_OTHER,
				  "the marked functions were called so often that some calls went "
				  "unnoticed; mark rarer ones",
				  error));
	return 0;
}

static int send_last_records(struct hardware *hard, enum end_reason reason,
			     struct ptsight_error *error)
{
	drain_switch(hard, false); // which publishes the last packets
	TRY(hard->plan.setup.is_snapshot ? drain_snapshot(hard, error) : drain_rings(hard, error));
	TRY(drain_last_losses(hard, error));
	warn_of_full_rings(hard);
	TRY(omit_losses(hard, error));
	// No record says which thread a signal struck, so it is known only if there was just one.
	if (!hard->has_threads && !hard->has_lost_records)
		hard->recorder->only_tid = (uint32_t)hard->recorder->pid;
	return recorder_send_end(hard->recorder, reason, drain_now_ns(hard), error);
}

static int finish(struct hardware *hard, enum end_reason reason, struct ptsight_error *error)
{
	int status = hard->recording ? send_last_records(hard, reason, error) : 0;
	let_go(hard);
	return status;
}

static bool has_descendants(struct hardware *hard)
{
	return !hard->plan.setup.system_wide && !events_have_ended(&hard->events);
}

static int hardware_stop(struct recorder *recorder, enum end_reason reason,
			 struct ptsight_error *error)
{
	struct hardware *hard = recorder->backend;
	if (recorder->ended)
		reason = has_descendants(hard) ? END_CHILDREN_LEFT : END_WHOLE;
	return finish(hard, reason, error);
}

static int hardware_snapshot(struct recorder *recorder, struct ptsight_error *error)
{
	struct hardware *hard = recorder->backend;
	int status =
		hard->recording && hard->plan.setup.is_snapshot ? drain_snapshot(hard, error) : 0;
	if (status < 0)
		let_go(hard);
	return status;
}

static int hold_child(struct hardware *hard, struct ptsight_error *error)
{
	struct recorder *recorder = hard->recorder;
	if (!recorder->options.argv || !marks_any(&recorder->marks) ||
	    hold_begin(&hard->hold, recorder->pid))
		return 0;
	return recorder_omit(recorder, OMISSION_OTHER,
			     "ptrace is refused, so the program cannot wait for its breakpoints, "
			     "and early calls may go unnoticed; see ptsight doctor",
			     error);
}

static uint64_t read_clock(const void *hard)
{
	return drain_now_ns(hard);
}

static int hardware_start(struct recorder *recorder, struct ptsight_error *error)
{
	struct hardware *hard = recorder->backend;
	const struct recorder_options *options = &recorder->options;
	TRY(recorder_send_begin(recorder, backend_name(hard->backend), &hard->plan.setup, error));
	if (recorder->rings.segment)
		TRY(event_rings_start(&recorder->rings, (struct trace_clock){ read_clock, hard },
				      true, error));
	if (hard->may_lack_threads)
		TRY(recorder_omit(
			recorder, OMISSION_OTHER,
			"the process keeps starting threads, so one that started just now "
			"may not be traced; -a traces them all",
			error));
	if (options->with_kernel)
		TRY(kernel_code_send(recorder, drain_now_ns(hard), error));

	hard->tracing = hard->plan.events.lead.enable_on_exec;
	hard->traced_until_ns = hard->tracing ? UINT64_MAX : 0;
	TRY(drainer_start(&hard->drainer, &hard->events, hard->tracing, error));

	// Sideband is on before /proc is read, so that no mapping falls between the two.
	uint64_t start_ns = drain_now_ns(hard);
	if (!hard->plan.events.sideband.enable_on_exec)
		events_enable_sideband(&hard->events);
	hard->started = !options->argv; // what a child has mapped so far is ours, and has no marks
	TRY(target_describe(hard, start_ns, error));
	TRY(breakpoints_update(&hard->breakpoints, recorder, error));
	TRY(hold_child(hard, error));

	hard->started = hard->recording = true;
	if (!hard->tracing && !options->marks[MARK_START])
		drain_switch(hard, true);
	if (options->argv)
		child_release(&hard->child);
	return 0;
}

static void follow_bounds(struct hardware *hard, const struct hits *hits)
{
	uint64_t starts = hits->counts[MARK_START];
	if (!starts && !hits->counts[MARK_STOP])
		return;
	bool wanted = hits->latest_ns[MARK_START] > hits->latest_ns[MARK_STOP];
	hard->starts += starts;
	if (!hard->tracing && hits->counts[MARK_STOP])
		hard->missed_starts += starts - wanted;
	if (wanted != hard->tracing)
		drain_switch(hard, wanted);
}

static int serve_hits(struct hardware *hard, struct ptsight_error *error)
{
	struct hits hits = breakpoints_take_hits(&hard->breakpoints, hard->scratch);
	hard->has_lost_hits |= hits.are_incomplete;
	follow_bounds(hard, &hits);
	if (!hits.counts[MARK_TRIGGER])
		return 0;
	hard->triggers += hits.counts[MARK_TRIGGER];
	if (hard->triggers >= hard->recorder->options.trigger_limit)
		return finish(hard, END_AS_ASKED, error);
	return drain_snapshot(hard, error);
}

static int record_once(struct hardware *hard, struct ptsight_error *error)
{
	TRY(serve_hits(hard, error));
	if (!hard->recording)
		return 0;
	TRY(drain_rings(hard, error));
	TRY(breakpoints_update(&hard->breakpoints, hard->recorder, error));
	hold_resume(&hard->hold);
	return 0;
}

static void check_program(struct hardware *hard)
{
	struct recorder *recorder = hard->recorder;
	if (recorder->ended || !recorder->pid)
		return;
	if (!recorder->options.argv) {
		recorder->ended = proc_is_dead(recorder->pid);
		return;
	}
	if (hard->hold.pid)
		hold_check(&hard->hold, recorder);
	else
		recorder_check_program(recorder);

	// Some reasons why a program cannot be run show only at its exec.
	struct ptsight_error problem;
	if (recorder->ended &&
	    child_check_exec(&hard->child, recorder->options.argv[0], &problem) < 0) {
		recorder_warn(recorder, problem.message);
		recorder->wait_status = W_EXITCODE(problem.code == -ENOENT ? 127 : 126, 0);
	}
}

/** Tells whether the program, which has ended, has left children that are worth waiting for. */
static bool lingers(struct hardware *hard)
{
	return recorder_may_linger(hard->recorder) && has_descendants(hard);
}

static int wait_for_news(struct hardware *hard, unsigned timeout_ms, struct ptsight_error *error)
{
	bool expects_child = hard->hold.pid || drainer_has_seen_end(&hard->drainer);
	return events_wait(&hard->breakpoints.rings, drainer_news_fd(&hard->drainer),
			   expects_child ? MIN(timeout_ms, EXPECTANT_MS) : timeout_ms)
		       ? 0
		       : fail_no_memory(error);
}

static int hardware_poll(struct recorder *recorder, unsigned timeout_ms,
			 struct ptsight_error *error)
{
	struct hardware *hard = recorder->backend;
	if (!hard->recording && (recorder->ended || !recorder->options.argv))
		return 0;
	int status = wait_for_news(hard, timeout_ms, error);
	bool was_running = !recorder->ended;
	check_program(hard);
	if (status == 0 && hard->recording)
		status = record_once(hard, error);
	// Children that linger would overwrite what led to the program's end.
	if (status == 0 && was_running && recorder->ended && lingers(hard))
		status = hardware_snapshot(recorder, error);
	if (status < 0) {
		let_go(hard);
		return status;
	}
	return recorder->ended && !lingers(hard) ? hardware_stop(recorder, END_WHOLE, error) : 1;
}

static void hardware_close(struct recorder *recorder)
{
	struct hardware *hard = recorder->backend;
	let_go(hard);
	child_close(&hard->child, hard->started);
	for (size_t i = 0; i < hard->lane_count; i++) {
		packet_stream_fini(&hard->lanes[i].stream);
		vector_fini(&hard->lanes[i].turns.all);
	}
	free(hard->lanes);
	map_fini(&hard->family);
	execs_fini(&hard->execs);
	auto_plan(&hard->plan);
	free(hard);
}

static void describe_choice(const struct plan *plan, char *text, size_t size)
{
	if (plan->setup.has_pt)
		snprintf(text, size,
			 "using Intel PT (pt), %s cycle counts and %zu KiB for each CPU",
			 plan->setup.pt.control & CONTROL_CYC ? "with" : "without",
			 plan->ring_bytes >> 10);
	else
		snprintf(text, size, "using branch stacks (lbr), sampled every %lu %s",
			 plan->setup.sampling.period,
			 plan->counts_branches ? "taken branches" : "cycles");
}

static void warn_of_small_rings(const struct hardware *hard)
{
	const struct plan *plan = &hard->plan;
	const struct recorder_options *options = &hard->recorder->options;
	if (plan->ring_bytes >= MAX(options->snapshot_bytes, options->buffer_bytes))
		return;
	struct ptsight_error problem;
	error_set(&problem, -ENOBUFS, "each CPU's ring has %zu KiB instead of %zu",
		  plan->ring_bytes >> 10, plan->wanted_bytes >> 10);
	refusal_add_lock_limit(plan_wanted_lock_bytes(plan), &problem);
	recorder_warn(hard->recorder, problem.message);
}

static int open_hardware(struct recorder *recorder, enum backend backend,
			 struct ptsight_error *error)
{
	static const struct recorder_operations operations = {
		.start = hardware_start,
		.poll = hardware_poll,
		.snapshot = hardware_snapshot,
		.stop = hardware_stop,
		.close = hardware_close,
	};
	struct hardware *hard = calloc(1, sizeof(*hard));
	TRY_MEMORY(hard, error);
	hard->recorder = recorder;
	hard->backend = backend;
	recorder->backend = hard;
	recorder->operations = &operations;
	TRY(target_open(hard, error));

	hard->lanes = calloc(hard->events.channels.count, sizeof(*hard->lanes));
	TRY_MEMORY(hard->lanes, error);
	vector_each(channel, &hard->events.channels) {
		uint32_t index = (uint32_t)hard->lane_count++;
		hard->lanes[index].stream = (struct packet_stream){ index, (uint32_t)channel->cpu,
								    NO_THREAD, NO_THREAD };
	}
	describe_choice(&hard->plan, recorder->choice, sizeof(recorder->choice));
	return 0;
}

int hardware_open(struct recorder *recorder, enum backend backend, struct ptsight_error *error)
{
	TRY(open_hardware(recorder, backend, error));
	warn_of_small_rings(recorder->backend);
	return 0;
}

int hardware_open_if_fit(struct recorder *recorder, struct ptsight_error *error)
{
	// First, since the rings may leave no room for its own.
	TRY(self_test_run(recorder->options.count_taken, error));
	TRY(open_hardware(recorder, BACKEND_PT, error));
	const struct hardware *hard = recorder->backend;
	return plan_check_rings(&hard->plan, error);
}
