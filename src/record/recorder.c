// Choosing a back end, and what all of them do alike.
#include <sys/wait.h>

#include "base/clock.h"
#include "perfdata/completeness.h"
#include "record/backend.h"
#include "record/environment.h"
#include "record/hardware/hardware.h"
#include "record/proc.h"

const char *backend_name(enum backend backend)
{
	static const char *const names[BACKENDS] = {
		"auto", "soft", "pt", "lbr", "events", "qemu"
	};
	return names[backend];
}

int backend_parse(const char *name, enum backend *backend, struct ptsight_error *error)
{
	for (*backend = 0; *backend < BACKENDS; ++*backend)
		if (strcmp(name, backend_name(*backend)) == 0)
			return 0;
	return fail(error, EINVAL,
		    "there is no back end '%s'; use auto, pt, lbr, soft, events or qemu", name);
}

#define MAX_UNREACHED 16
#define ANY_HARDWARE (1u << BACKEND_PT | 1u << BACKEND_LBR)

/** Returns an option that is given and that @backend cannot honour, and stores who can; or NULL. */
static const char *foreign_option(const struct recorder_options *options, enum backend backend,
				  enum backend *able)
{
	const struct {
		const char *name;
		bool is_given;
		unsigned backends;
	} all[] = {
		{ "--args", options->probed_count != 0, 1u << BACKEND_SOFT },
		{ "--slower-than", options->slow_ns != 0, 1u << BACKEND_SOFT },
		{ "--repeatable", options->is_repeatable, 1u << BACKEND_SOFT },
		{ "--no-hints", options->without_hints, 1u << BACKEND_SOFT },
		{ "--code-cache", options->code_cache_bytes != DEFAULT_CODE_CACHE_BYTES,
		  1u << BACKEND_SOFT },
		{ "--period", options->period != 0, 1u << BACKEND_LBR },
		{ "--filter", options->filter_count != 0, 1u << BACKEND_PT },
		{ "--pt-terms", options->pt_terms != NULL, 1u << BACKEND_PT },
		{ "--no-cycles", options->without_cycles, 1u << BACKEND_PT },
		{ "-a", options->system_wide, ANY_HARDWARE },
		{ "--no-user", options->without_user, ANY_HARDWARE },
		{ "--kernel", options->with_kernel, ANY_HARDWARE },
		{ "--buffer", options->buffer_bytes != 0, ANY_HARDWARE },
		{ options->marks[MARK_TRIGGER] ? "--trigger" : "--snapshot",
		  options->snapshot_bytes != 0, 1u << BACKEND_SOFT | 1u << BACKEND_PT },
	};
	for (size_t i = 0; i < ARRAY_SIZE(all); i++) {
		if (all[i].is_given && !(all[i].backends >> backend & 1)) {
			*able = (enum backend)__builtin_ctz(all[i].backends);
			return all[i].name;
		}
	}
	return NULL;
}

static int open_for_events(struct recorder *recorder, enum backend backend,
			   struct ptsight_error *error)
{
	const struct recorder_options *options = &recorder->options;
	if (!options->argv || options->is_live || options->with_timing ||
	    marks_any(&recorder->marks))
		return fail(error, EINVAL,
			    "the %s back end only starts a program and stores its tracepoints; "
			    "for top, -p, --timing, --start and --stop use --backend soft",
			    backend_name(backend));
	snprintf(recorder->choice, sizeof(recorder->choice), "keeping only tracepoints (%s)",
		 backend_name(backend));
	return backend == BACKEND_QEMU ? qemu_open(recorder, error) : native_open(recorder, error);
}

static int open_chosen(struct recorder *recorder, enum backend backend, struct ptsight_error *error)
{
	const struct recorder_options *options = &recorder->options;
	enum backend able;
	const char *option = foreign_option(options, backend, &able);
	if (option)
		return fail(error, EINVAL,
			    "%s does not work with the %s back end; leave it out, or use "
			    "--backend %s",
			    option, backend_name(backend), backend_name(able));
	if (marks_any(&recorder->marks) && !options->argv && !options->pid)
		return fail(error, EINVAL,
			    "--trigger, --start and --stop need a program or a process to look in");
	if (backend == BACKEND_EVENTS || backend == BACKEND_QEMU)
		return open_for_events(recorder, backend, error);
	return backend == BACKEND_SOFT ? software_open(recorder, error)
				       : hardware_open(recorder, backend, error);
}

static int open_software(struct recorder *recorder, const char *joint, const char *reason,
			 struct ptsight_error *error)
{
	snprintf(recorder->choice, sizeof(recorder->choice),
		 "using the software recorder (soft)%s%s", joint, reason);
	return open_chosen(recorder, BACKEND_SOFT, error);
}

static int open_best(struct recorder *recorder, struct ptsight_error *error)
{
	enum backend able;
	const char *option = foreign_option(&recorder->options, BACKEND_PT, &able);
	if (option)
		return open_software(recorder, ", for ", option, error);
	option = foreign_option(&recorder->options, BACKEND_SOFT, &able);
	int status = option ? open_chosen(recorder, BACKEND_PT, error)
			    : hardware_open_if_fit(recorder, error);
	if (status == -ENODEV && option)
		return add_remedy(error, "%s needs it, so leave that out; see ptsight doctor",
				  option);
	if (status == 0 || status == -ESRCH || option)
		return status;

	struct ptsight_error refusal = *error;
	if (recorder->operations)
		TAKE(recorder->operations)->close(recorder);
	recorder->pid = 0;
	return open_software(recorder, ": ", refusal.message, error);
}

static int open_backend(struct recorder *recorder, struct ptsight_error *error)
{
	enum backend backend = recorder->options.backend;
	if (backend == BACKEND_AUTO)
		return open_best(recorder, error);
	if (backend == BACKEND_SOFT)
		return open_software(recorder, ", as asked", "", error);
	int status = open_chosen(recorder, backend, error);
	return status == -ENODEV ? add_remedy(error, "--backend soft works without it") : status;
}

int recorder_open(const struct recorder_options *options, struct recorder **out,
		  struct ptsight_error *error)
{
	AUTO(recorder) struct recorder *recorder = calloc(1, sizeof(*recorder));
	TRY_MEMORY(recorder && marks_init(&recorder->marks, options), error);
	recorder->options = *options;
	TRY(options->is_repeatable ? environment_check_repeatable(error) : 0);
	TRY(open_backend(recorder, error));
	*out = TAKE(recorder);
	return 0;
}

const char *recorder_choice(const struct recorder *recorder)
{
	return recorder->choice;
}

int recorder_start(struct recorder *recorder, struct sink sink, struct ptsight_error *error)
{
	recorder->jit_files.next = sink;
	recorder->jit_files.removes_maps = recorder->options.names_scripts;
	recorder->sideband.sink = (struct sink){ jit_files_take, &recorder->jit_files };
	return recorder->operations->start(recorder, error);
}

static void prepare_for_events(void *context)
{
	const struct recorder *recorder = context;
	if (recorder->options.prepare)
		recorder->options.prepare(recorder->options.context);
	tracepoints_announce(recorder->rings.segment ? (uint32_t)recorder->rings.id
						     : PTSIGHT_LIMIT_QEMU);
}

int recorder_fork_for_events(struct recorder *recorder, char *const *argv, struct child *child,
			     struct ptsight_error *error)
{
	const struct recorder_options options = { .argv = argv,
						  .names_scripts = recorder->options.names_scripts,
						  .prepare = prepare_for_events,
						  .context = recorder };
	return child_fork(&options, child, error);
}

int recorder_drain_events(struct recorder *recorder, struct ptsight_error *error)
{
	int status = recorder->rings.segment
			     ? event_rings_drain(&recorder->rings, recorder->sideband.sink, error)
			     : 0;
	recorder->had_events = status > 0;
	if (status < 0)
		event_rings_close(&recorder->rings);
	return status;
}

static int send_omission(struct recorder *recorder, enum omission kind, const char *text,
			 struct ptsight_error *error)
{
	return sink_take(&recorder->sideband.sink,
			 &(struct record){ RECORD_OMISSION, .text = text, .omission = kind },
			 error);
}

int recorder_omit(struct recorder *recorder, enum omission kind, const char *text,
		  struct ptsight_error *error)
{
	recorder_warn(recorder, text);
	return send_omission(recorder, kind, text, error);
}

int recorder_send_begin(struct recorder *recorder, const char *backend, const struct setup *setup,
			struct ptsight_error *error)
{
	const struct recorder_options *options = &recorder->options;
	struct setup own = *setup;
	own.has_jit_names = true;
	own.names_scripts = options->names_scripts;
	TRY(sideband_begin(&recorder->sideband, backend, &own,
			   options->guest_argv ? options->guest_argv : options->argv, options->pid,
			   error));
	if (options->argv && !options->guest_argv)
		TRY(sink_take(&recorder->sideband.sink,
			      &(struct record){ RECORD_CONDITIONS,
						.conditions = environment_conditions(options) },
			      error));
	if (!options->argv || options->system_wide)
		TRY(send_omission(recorder, OMISSION_ATTACHED, "", error));
	if (options->marks[MARK_START] || options->marks[MARK_STOP])
		TRY(send_omission(recorder, OMISSION_PAUSED, "", error));
	return options->without_user
		       ? send_omission(recorder, OMISSION_OTHER,
				       "only the kernel was traced (--no-user)", error)
		       : 0;
}

int recorder_send_crash(struct recorder *recorder, struct record crash, struct ptsight_error *error)
{
	crash.crash.is_of_program = crash.pid == (uint32_t)recorder->pid;
	if (crash.crash.is_of_program || !recorder->has_crash)
		recorder->crashed_tid = crash.tid;
	TRY_MEMORY(map_set(&recorder->killed, crash.pid, 0), error);
	recorder->has_crash = true;
	recorder->has_program_crash |= crash.crash.is_of_program;
	return sink_take(&recorder->sideband.sink, &crash, error);
}

bool recorder_note_killed(struct recorder *recorder, uint32_t pid, int signal)
{
	// SIGPIPE, SIGTERM and their like end children in any ordinary run.
	bool counts = signal_is_crash(signal) || signal == SIGKILL || signal == SIGXCPU ||
		      signal == SIGXFSZ;
	return !counts || map_find(&recorder->killed, pid) ||
	       map_count(&recorder->killed, pid, (uint64_t)signal);
}

/** A child's own word of its crash has more, and may come after its parent's. */
static int send_killed(struct recorder *recorder, uint64_t time_ns, struct ptsight_error *error)
{
	map_each(entry, &recorder->killed) {
		struct record crash = { RECORD_CRASH, (uint32_t)entry->key, .time_ns = time_ns,
					.crash.signal = (int)entry->number };
		if (entry->number)
			TRY(sink_take(&recorder->sideband.sink, &crash, error));
	}
	return 0;
}

static int end_events(struct recorder *recorder, struct ptsight_error *error)
{
	TRY(recorder_drain_events(recorder, error));
	// The kernel holds only the first few, which is enough for the mark.
	for (uint32_t pid, count = 0;
	     count < MAX_UNREACHED && event_rings_take_unreached(&recorder->rings, &pid); count++) {
		const char *why = FORMATTED(
			"the tracepoints of process %u were not recorded, as it is set-user-ID, "
			"another user's or in another IPC namespace; run ptsight there",
			pid);
		TRY(recorder_omit(recorder, OMISSION_LOST_EVENTS, why, error));
	}
	const char *problem =
		recorder->rings.segment ? event_rings_problem(&recorder->rings) : NULL;
	event_rings_close(&recorder->rings);
	return problem ? recorder_omit(recorder, OMISSION_LOST_EVENTS, problem, error) : 0;
}

int recorder_poll(struct recorder *recorder, unsigned timeout_ms, struct ptsight_error *error)
{
	TRY(recorder_drain_events(recorder, error));
	if (!recorder->has_sent_end)
		TRY(jit_files_poll(&recorder->jit_files, error));
	// A thread waits while its ring is full, and wakes nobody.
	if (recorder->rings.readers.count)
		timeout_ms = MIN(timeout_ms, 2);
	return recorder->operations->poll(recorder, timeout_ms, error);
}

void recorder_keep_time(struct recorder *recorder)
{
	if (recorder->operations->keep_time)
		recorder->operations->keep_time(recorder);
}

int recorder_snapshot(struct recorder *recorder, struct ptsight_error *error)
{
	return recorder->operations->snapshot(recorder, error);
}

int recorder_stop(struct recorder *recorder, enum end_reason reason, struct ptsight_error *error)
{
	return recorder->operations->stop(recorder, reason, error);
}

bool recorder_saw_signal(const struct recorder *recorder, int number, uint64_t time_ns)
{
	char line[PROC_LINE_BYTES];
	const char *pending = proc_status_field(recorder->pid, "ShdPnd", line);
	return (pending && strtoull(pending, NULL, 16) >> (number - 1) & 1) ||
	       (recorder->operations->saw_signal &&
		recorder->operations->saw_signal(recorder, number, time_ns));
}

void recorder_note_death(struct recorder *recorder, pid_t pid, int status)
{
	if (pid == recorder->pid) {
		recorder->ended = true;
		recorder->wait_status = status;
	}
}

void recorder_check_program(struct recorder *recorder)
{
	int status;
	if (recorder->ended || waitpid(recorder->pid, &status, WNOHANG | WUNTRACED) <= 0)
		return;
	recorder->stop_signal = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
	if (!recorder->stop_signal)
		recorder_note_death(recorder, recorder->pid, status);
}

bool recorder_may_linger(struct recorder *recorder)
{
	if (!recorder->linger_end_ns)
		recorder->linger_end_ns = monotonic_ns() + recorder->options.linger_ns;
	return monotonic_ns() < recorder->linger_end_ns;
}

int recorder_send_end(struct recorder *recorder, enum end_reason reason, uint64_t time_ns,
		      struct ptsight_error *error)
{
	TRY(end_events(recorder, error));
	TRY(send_killed(recorder, time_ns, error));
	// Of a whole machine, it would be the emulator's status.
	bool has_status =
		recorder->ended && recorder->options.argv && !recorder->options.guest_argv;
	int status = recorder->wait_status;
	if (has_status && WIFSIGNALED(status) && signal_is_crash(WTERMSIG(status)) &&
	    !recorder->has_program_crash)
		TRY(recorder_send_crash(recorder,
					(struct record){ RECORD_CRASH, (uint32_t)recorder->pid,
							 recorder->only_tid, time_ns,
							 .crash.signal = WTERMSIG(status) },
					error));
	if (reason == END_CHILDREN_LEFT)
		recorder_warn(recorder,
			      "the program has left children running, and they are not "
			      "recorded any further; --linger SECONDS waits longer for them");
	struct ptsight_error problem;
	for (size_t i = 0; i < recorder->marks.count; i++)
		if (marks_check(&recorder->marks, i, &problem) < 0)
			recorder_warn(recorder, problem.message);
	recorder->has_sent_end = true;
	struct record end = { RECORD_END, .time_ns = time_ns,
			      .end = { reason, has_status, status } };
	return sink_take(&recorder->sideband.sink, &end, error);
}

pid_t recorder_program_pid(const struct recorder *recorder)
{
	return recorder->pid;
}

int recorder_take_stop(struct recorder *recorder)
{
	int number = recorder->stop_signal;
	recorder->stop_signal = 0;
	return number;
}

void recorder_signal(struct recorder *recorder, int number, bool to_group)
{
	if (recorder->ended)
		recorder->linger_end_ns = 1;
	else if (recorder->options.argv)
		kill(to_group ? -recorder->pid : recorder->pid, number);
}

bool recorder_program_ended(const struct recorder *recorder)
{
	return recorder->ended;
}

int recorder_wait_status(const struct recorder *recorder)
{
	return recorder->wait_status;
}

bool recorder_has_crash(const struct recorder *recorder, uint32_t *tid)
{
	*tid = recorder->crashed_tid;
	return recorder->has_crash;
}

void recorder_close(struct recorder *recorder)
{
	if (recorder->operations)
		recorder->operations->close(recorder);
	event_rings_close(&recorder->rings);
	sideband_fini(&recorder->sideband);
	jit_files_fini(&recorder->jit_files);
	marks_fini(&recorder->marks);
	map_fini(&recorder->killed);
	free(recorder);
}
