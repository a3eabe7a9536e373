// The part of record and top that looks after the program.
#include "cli/run.h"

#include <fcntl.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/io.h"
#include "cli/job.h"

// A signal to the whole process group reaches the program by itself, within this time.
#define SIGNAL_GRACE_NS (50 * NS_PER_MS)

static volatile sig_atomic_t interruption;
static volatile struct {
	sig_atomic_t number;
	sig_atomic_t from_terminal;
	uint64_t time_ns;
} to_forward;
static volatile sig_atomic_t snapshot_wanted;
static bool sigchld_was_ignored;

static void on_interruption(int number, siginfo_t *info, void *context)
{
	(void)context;
	interruption = number;
	to_forward.from_terminal = info->si_code == SI_KERNEL && number != SIGHUP;
	to_forward.time_ns = monotonic_ns();
	to_forward.number = number;
}

static void on_snapshot_wanted(int number, siginfo_t *info, void *context)
{
	(void)number, (void)info, (void)context;
	snapshot_wanted = true;
}

static void on_nothing(int number, siginfo_t *info, void *context)
{
	(void)number, (void)info, (void)context;
}

/** The program gets the defaults back at exec, and inherits what was ignored. */
static bool catch_unless_ignored(int number, void (*handler)(int, siginfo_t *, void *))
{
	struct sigaction action;
	if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
		return false;
	action = (struct sigaction){ .sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_RESTART };
	return sigaction(number, &action, NULL) == 0;
}

void run_catch_signals(void)
{
	const int stopping[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT };
	for (size_t i = 0; i < ARRAY_SIZE(stopping); i++)
		catch_unless_ignored(stopping[i], on_interruption);
	catch_unless_ignored(SIGPIPE, on_nothing);
	catch_unless_ignored(SIGXFSZ, on_nothing);
	// A handler ends the recorder's sleep. If the signal were ignored, the status would be
	// lost.
	if (!catch_unless_ignored(SIGCHLD, on_nothing)) {
		sigchld_was_ignored = true;
		signal(SIGCHLD, SIG_DFL);
	}
}

int run_interruption(void)
{
	return interruption;
}

void run_signal(const struct run *run, int number)
{
	recorder_signal(run->recorder, number, run->signals_to_group);
}

static void forward_signal(const struct run *run)
{
	int number = to_forward.number;
	if (!number ||
	    (!run->signals_to_group && monotonic_ns() < to_forward.time_ns + SIGNAL_GRACE_NS))
		return;
	to_forward.number = 0;
	recorder_signal(run->recorder, 0, false); // there is no more waiting for its children
	if (run->signals_to_group ||
	    (!to_forward.from_terminal &&
	     !recorder_saw_signal(run->recorder, number, to_forward.time_ns - SIGNAL_GRACE_NS)))
		run_signal(run, number);
}

static void warn(const struct run *run, const char *message)
{
	if (run->options.warn)
		run->options.warn(run->options.context, message);
	else
		say("%s", message);
}

static int take_record(void *context, const struct record *record, struct ptsight_error *error)
{
	struct run *run = context;
	int status = run->writer ? writer_add(run->writer, record, error) : 0;
	if (status < 0 && record->kind == RECORD_HEADER)
		return add_remedy(error, "free some space, or choose another file");
	if (status < 0) {
		run->writing_stopped = true;
		error_append(
			error,
			"%s stopped, and the program runs on; the trace so far is readable; %s",
			run->live.take ? "saving" : "recording",
			status == -EFBIG ? "for more, raise --max-size (or ulimit -f)"
					 : "for more, free some space or write to another disk");
		warn(run, error->message);
	}
	return run->live.take ? sink_take(&run->live, record, error) : 0;
}

/** Wraps the command's own hooks. */
static void prepare_program(void *context)
{
	const struct run *run = context;
	if (sigchld_was_ignored)
		signal(SIGCHLD, SIG_IGN);
	if (run->options.prepare)
		run->options.prepare(run->options.context);
}

static void pass_warning(void *context, const char *message)
{
	warn(context, message);
}

static int start_recording(struct run *run, struct ptsight_error *error)
{
	// The program is loaded first, so that a mistake in its name costs nobody an old trace.
	if (run->path && writer_open(run->path, run->max_bytes, &run->writer, error) < 0)
		return add_remedy(error, "%s",
				  error->code == -ENOSPC ? "free some space, or choose another file"
							 : "choose another file");
	return recorder_start(run->recorder, (struct sink){ take_record, run }, error);
}

/** Without a trace file to lie beside, the copy of the kernel lasts only for the run. */
static const char *choose_kernel_folder(struct run *run)
{
	char *folder = run->kernel_folder;
	snprintf(folder, PATH_MAX, "%s" KERNEL_FOLDER_SUFFIX, run->path ? run->path : "");
	if (!run->path)
		snprintf(folder, PATH_MAX, "%s/ptsight-XXXXXX", temporary_folder());
	if (!run->path && !mkdtemp(folder))
		*folder = '\0';
	return *folder ? folder : NULL;
}

static void remove_kernel_folder(const struct run *run)
{
	AUTO(fd)
	int folder = !run->path && *run->kernel_folder
			     ? open(run->kernel_folder, O_PATH | O_CLOEXEC)
			     : -1;
	if (folder < 0)
		return;
	unlinkat(folder, "kcore", 0);
	unlinkat(folder, "kallsyms", 0);
	rmdir(run->kernel_folder);
}

int run_failure_status(int code)
{
	if (code == -ENOENT)
		return EXIT_NOT_FOUND;
	return code == -EACCES || code == -ENOEXEC ? EXIT_NOT_EXECUTABLE : EXIT_FAILED;
}

int run_start(struct run *run, struct ptsight_error *error)
{
	struct recorder_options options = run->options;
	options.prepare = prepare_program;
	options.warn = pass_warning;
	options.context = run;
	options.is_live = run->live.take != NULL;
	options.kernel_folder = options.with_kernel ? choose_kernel_folder(run) : NULL;

	run_catch_signals();
	if (options.snapshot_bytes)
		catch_unless_ignored(SIGUSR2, on_snapshot_wanted);
	if (!options.argv) // a shell's background job ignores it, and it is the way to end
		sigaction(SIGINT,
			  &(struct sigaction){ .sa_sigaction = on_interruption,
					       .sa_flags = SA_SIGINFO | SA_RESTART },
			  NULL);
	if (!run->signals_to_group)
		catch_unless_ignored(SIGTSTP, on_nothing); // Ctrl-Z is for the program to act on
	int status = recorder_open(&options, &run->recorder, error);
	if (status == 0 && start_recording(run, error) == 0) {
		run->deadline_ns =
			run->duration_ns ? monotonic_ns() + run->duration_ns : UINT64_MAX;
		return 0;
	}

	struct ptsight_error ignored;
	if (run->writer)
		writer_close(TAKE(run->writer), &ignored);
	if (run->recorder)
		recorder_close(TAKE(run->recorder));
	remove_kernel_folder(run);
	return run_failure_status(status);
}

static void note_failure(struct run *run, struct ptsight_error *error)
{
	run->failed = true;
	error_append(error, "recording stopped, and the program runs on");
	warn(run, error->message);
}

static void stop(struct run *run, enum end_reason reason)
{
	struct ptsight_error error;
	run->deadline_ns = UINT64_MAX;
	if (recorder_stop(run->recorder, reason, &error) < 0)
		note_failure(run, &error);
}

void run_stop(struct run *run)
{
	stop(run, run->options.argv ? END_STOPPED : END_AS_ASKED);
}

static void take_wanted_snapshot(struct run *run)
{
	struct ptsight_error error;
	if (!snapshot_wanted)
		return;
	snapshot_wanted = false;
	if (recorder_snapshot(run->recorder, &error) < 0)
		note_failure(run, &error);
}

bool run_step(struct run *run, unsigned timeout_ms)
{
	struct ptsight_error error;
	int status = recorder_poll(run->recorder, timeout_ms, &error);
	if (status < 0)
		note_failure(run, &error);
	if (status == 0)
		return false;
	if (run->writing_stopped && !run->live.take)
		run_stop(run);
	take_wanted_snapshot(run);
	if (monotonic_ns() >= run->deadline_ns || (interruption && !run->options.argv))
		stop(run, END_AS_ASKED);
	forward_signal(run);
	pid_t stopped = recorder_take_stop(run->recorder);
	if (stopped && !run->signals_to_group)
		job_stop_with(stopped);
	return true;
}

const char *run_outcome(const struct run *run, char *buffer, size_t size)
{
	int status = recorder_wait_status(run->recorder);
	if (!run->options.argv && !status)
		snprintf(buffer, size,
			 recorder_program_ended(run->recorder) ? "has ended" : "runs on");
	else if (!WIFSIGNALED(status))
		snprintf(buffer, size, "exited with status %d", WEXITSTATUS(status));
	else if (WTERMSIG(status) == SIGINT)
		snprintf(buffer, size, "was interrupted (SIGINT)");
	else
		snprintf(buffer, size, "was killed by signal %d (%s)", WTERMSIG(status),
			 strsignal(WTERMSIG(status)));
	return buffer;
}

int run_finish(struct run *run)
{
	char outcome[128];
	int status = recorder_wait_status(run->recorder);
	if (run->options.pid)
		say("process %d %s", run->options.pid, run_outcome(run, outcome, sizeof(outcome)));
	else if (run->options.argv && (WIFSIGNALED(status) || interruption))
		say("%s%s %s", interruption && !WIFSIGNALED(status) ? "interrupted; " : "",
		    run->options.argv[0], run_outcome(run, outcome, sizeof(outcome)));
	recorder_close(TAKE(run->recorder));
	remove_kernel_folder(run);

	struct ptsight_error error;
	uint64_t bytes = run->writer ? writer_size(run->writer) : 0;
	if (run->writer && writer_close(TAKE(run->writer), &error) < 0)
		return say_failure(&error);
	if (run->path)
		say("wrote %s (%s)", run->path, SIZE_TEXT(bytes));
	if (run->failed)
		return EXIT_FAILED;
	return WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}
