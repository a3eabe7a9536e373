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
static volatile uint64_t interruption_ns;
static volatile struct {
	sig_atomic_t is_due, from_terminal, sender;
	uint64_t time_ns;
} to_forward[NSIG];
static volatile sig_atomic_t has_any_to_forward;
static volatile sig_atomic_t snapshot_wanted;
static bool sigchld_was_ignored;

static void on_program_signal(int number, siginfo_t *info, void *context)
{
	(void)context;
	to_forward[number].from_terminal = info->si_code == SI_KERNEL && number != SIGHUP;
	to_forward[number].sender = info->si_pid;
	to_forward[number].time_ns = monotonic_ns();
	has_any_to_forward = to_forward[number].is_due = true;
}

static void on_interruption(int number, siginfo_t *info, void *context)
{
	interruption = number;
	interruption_ns = monotonic_ns();
	on_program_signal(number, info, context);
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

/** A signal to the process group, which the program has had too, looks like one to ptsight. */
static void forward_signal(const struct run *run, int number)
{
	bool from_terminal = to_forward[number].from_terminal && !run->signals_to_group;
	if (number == interruption)
		recorder_signal(run->recorder, 0,
				false); // there is no more waiting for its children
	// What the program sends to its parent, such as a word that it is ready, is not for itself.
	if (recorder_program_ended(run->recorder) ||
	    to_forward[number].sender == recorder_program_pid(run->recorder))
		return;
	if (from_terminal)
		job_pass_on(recorder_program_pid(run->recorder), number);
	else if (run->signals_to_group ||
		 !recorder_saw_signal(run->recorder, number,
				      to_forward[number].time_ns - SIGNAL_GRACE_NS))
		run_signal(run, number);
}

static void forward_signals(const struct run *run)
{
	if (!has_any_to_forward || !run->options.argv)
		return;
	has_any_to_forward = false;
	for (int number = 1; number < NSIG; number++) {
		if (!to_forward[number].is_due)
			continue;
		if (!run->signals_to_group &&
		    monotonic_ns() < to_forward[number].time_ns + SIGNAL_GRACE_NS) {
			has_any_to_forward = true;
			continue;
		}
		to_forward[number].is_due = false;
		forward_signal(run, number);
	}
}

/** Any of these would end ptsight, and is meant for the program. Without one, it ends the
 * recording. */
static void catch_other_signals(const struct run *run)
{
	const int others[] = { SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGIO, SIGPWR, SIGSTKFLT };
	void (*handler)(int, siginfo_t *, void *) =
		run->options.argv ? on_program_signal : on_interruption;
	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		catch_unless_ignored(others[i], handler);
	for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
		catch_unless_ignored(number, handler);
	if (run->signals_to_group)
		return;
	catch_unless_ignored(SIGTSTP, on_program_signal); // Ctrl-Z is for the program to act on
	if (run->options.argv)
		catch_unless_ignored(SIGWINCH, on_program_signal);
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
	catch_other_signals(run);
	if (run->options.snapshot_bytes)
		catch_unless_ignored(SIGUSR2, on_snapshot_wanted);
	if (!run->options.argv) // a shell's background job ignores it, and it is the way to end
		sigaction(SIGINT,
			  &(struct sigaction){ .sa_sigaction = on_interruption,
					       .sa_flags = SA_SIGINFO | SA_RESTART },
			  NULL);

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
	forward_signals(run);
	int stop = recorder_take_stop(run->recorder);
	if (stop && !run->signals_to_group)
		job_stop_with(recorder_program_pid(run->recorder), stop);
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
		bool is_insistent = interruption_ns > start_ns + SIGNAL_GRACE_NS;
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
	job_take_terminal_back();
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
