// The part of record and top that looks after the program.
#include "cli/run.h"

#include <sys/wait.h>

#include "base/clock.h"
#include "cli/job.h"
#include "cli/spool.h"
#include "script/flow/script.h"
#include "trace/taken.h"

// A signal to the whole process group reaches the program by itself, within this time.
#define SIGNAL_GRACE_NS (50 * NS_PER_MS)

// After a signal that no user can repeat, a reader gets this long to take the last of the output.
#define OUTPUT_GRACE_NS (2 * NS_PER_SECOND)
#define OUTPUT_CHECK_US 200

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

static void restore_sigchld(void)
{
	if (sigchld_was_ignored)
		signal(SIGCHLD, SIG_IGN);
}

int run_failure_status(int code)
{
	if (code == -ENOENT)
		return EXIT_NOT_FOUND;
	return code == -EACCES || code == -ENOEXEC ? EXIT_NOT_EXECUTABLE : EXIT_FAILED;
}

int run_start(struct run *run, struct ptsight_error *error)
{
	run->options.warn = run->options.warn ? run->options.warn : stderr_warnings.take;
	run->options.count_taken = count_taken_branches;
	run->prepare_first = restore_sigchld;
	run_catch_signals();
	if (run->options.snapshot_bytes)
		catch_unless_ignored(SIGUSR2, on_snapshot_wanted);
	if (!run->options.argv) // a shell's background job ignores it, and it is the way to end
		sigaction(SIGINT,
			  &(struct sigaction){ .sa_sigaction = on_interruption,
					       .sa_flags = SA_SIGINFO | SA_RESTART },
			  NULL);
	if (!run->signals_to_group)
		catch_unless_ignored(SIGTSTP, on_nothing); // Ctrl-Z is for the program to act on
	bool cannot_run;
	int status = run_launch(run, &cannot_run, error);
	if (status == 0)
		spool_open();
	return status == 0 ? 0 : cannot_run ? run_failure_status(status) : EXIT_FAILED;
}

bool run_step(struct run *run, unsigned timeout_ms)
{
	if (!run_poll(run, timeout_ms))
		return false;
	if (snapshot_wanted) {
		snapshot_wanted = false;
		run_snapshot(run);
	}
	if (interruption && !run->options.argv)
		run_stop_for(run, END_AS_ASKED);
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

void run_await_output(struct run *run)
{
	uint64_t start_ns = monotonic_ns();
	while (spool_is_busy()) {
		uint64_t waited_ns = monotonic_ns() - start_ns;
		// A quick second signal is the first one again, on its way to the whole group.
		bool is_insistent = to_forward.time_ns > start_ns + SIGNAL_GRACE_NS;
		if (is_insistent ||
		    (interruption && interruption != SIGINT && waited_ns > OUTPUT_GRACE_NS)) {
			run_complete(run, &(struct ptsight_error){ 0 });
			_exit(EXIT_SIGNAL_BASE + interruption);
		}
		usleep(MIN(OUTPUT_CHECK_US + waited_ns / NS_PER_MS * 10, 20000));
	}
}

/** Prints the last calls of thread @tid in the trace at @path, or for 0 of any, on stderr. */
static void show_last_calls(const char *path, uint32_t tid)
{
	const uint64_t count = 16;
	struct ptsight_error error;
	AUTO(session) struct session session = SESSION_DEFAULTS; // its warnings have been given
	struct script script = { &session, .itrace.errors = true, .compact = true };
	session.input.source.path = path;
	if (tid && !vector_push(&session.selection.tids, tid))
		return;
	say(tid ? "the last calls of thread %u (ptsight script --calls --last N shows more):"
		: "the last calls (ptsight script --calls --last N shows more):",
	    tid);
	if (script_run(&script, count, stderr, &error) < 0)
		say_failure(&error);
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
	uint32_t crashed_tid;
	enum backend backend = run->options.backend;
	bool shows_calls = recorder_has_crash(run->recorder, &crashed_tid) && run->path &&
			   !run->failure.code && !run->writing_stopped && backend < BACKEND_LBR;
	struct ptsight_error error;
	bool is_complete = run_complete(run, &error) == 0;
	if (!is_complete)
		say_failure(&error);
	else if (run->path)
		say("wrote %s (%s)", run->path, SIZE_TEXT(run->written_bytes));
	run_await_output(run);
	spool_close();
	if (!is_complete)
		return EXIT_FAILED;
	if (shows_calls)
		show_last_calls(run->path, crashed_tid);
	if (run->failure.code)
		return EXIT_FAILED;
	return WIFSIGNALED(status) ? EXIT_SIGNAL_BASE + WTERMSIG(status) : WEXITSTATUS(status);
}
