// ptsight debug: a program under the software recorder, and a debugger that is connected to it.
#include <sys/personality.h>
#include <sys/wait.h>

#include "cli/debug/debugger.h"
#include "cli/run.h"
#include "cli/syntax.h"
#include "debug/stub/listener.h"
#include "debug/stub/stub.h"
#include "record/proc.h"

#define STEP_MS 50
#define OWN_SIGINT_MS 100 // the terminal sends it to the program too, which may block or ignore it

#define ONE_DEBUGGER "choose either --lldb or --gdb"

struct debug {
	struct debugger debugger;
	const char *listen_path;
	struct shared_terminal terminal;
	bool is_debugger_stopped; // for touching the terminal while the program had it
	int debugger_status;
};

#define OPTIONS struct debug
static const struct option_row rows[] = {
	{ .text = "usage: ptsight debug [OPTION]... -- PROGRAM [ARGUMENT]...\n"
		  "\n"
		  "Runs a program under the software recorder, stopped at its start, and opens a\n"
		  "debugger on it that can show how the program got where it is: LLDB with\n"
		  "processor-trace, or GDB with record btrace pt.\n"
		  "\n" },
	{ "--lldb", ONE_OF(debugger.kind, DEBUGGER_LLDB, ONE_DEBUGGER) },
	{ "--gdb", ONE_OF(debugger.kind, DEBUGGER_GDB, ONE_DEBUGGER),
	  "Which debugger; by default LLDB, if it is installed" },
	{ "--command C", TEXTS(debugger.commands),
	  "Run this debugger command first; may be repeated" },
	{ "--batch", FLAG(debugger.is_batch),
	  "End after the last command, with status 0 if all succeeded" },
	{ "--listen PATH", TEXT(listen_path),
	  "Start no debugger, and wait for one at this socket" },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight debug --command 'processor-trace start all' --command continue -- "
		  "./crashes\n" },
	{ 0 },
};

static volatile sig_atomic_t ending_signal, has_sigint;

static void on_signal(int number)
{
	has_sigint |= number == SIGINT;
	if (number == SIGTERM || number == SIGHUP)
		ending_signal = number;
}

/** A handler, unlike SIG_IGN, does not outlast an exec. It also ends our sleep. */
static void catch_signals(void)
{
	const int numbers[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGPIPE, SIGCHLD };
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
		if (signal(numbers[i], on_signal) == SIG_IGN && numbers[i] != SIGCHLD &&
		    numbers[i] != SIGINT)
			signal(numbers[i], SIG_IGN);
}

/** As debuggers do, so that addresses are the same in each run. */
static void prepare_program(void *context)
{
	(void)context;
	personality((unsigned)personality(UINT32_MAX) | ADDR_NO_RANDOMIZE);
}

static void on_running(void *context, bool is_running)
{
	terminal_give(&((struct debug *)context)->terminal, !is_running);
}

/** Returns false once the debugger has ended. At Ctrl-Z the whole job stops with it. */
static bool follow_debugger(struct debug *debug, bool waits)
{
	struct shared_terminal *terminal = &debug->terminal;
	pid_t pid = debug->debugger.pid;
	int status;
	if (pid && waitpid(pid, &status, WUNTRACED | (waits ? 0 : WNOHANG)) > 0) {
		if (!WIFSTOPPED(status)) {
			debug->debugger_status = status;
			debug->debugger.pid = 0;
			return false;
		}
		debug->is_debugger_stopped = terminal->debugger && WSTOPSIG(status) != SIGSTOP;
		if (terminal->is_debuggers && WSTOPSIG(status) == SIGTSTP) {
			terminal_give(terminal, false);
			raise(SIGSTOP);
			terminal_give(terminal, true);
		}
	}
	if (debug->is_debugger_stopped && terminal->is_debuggers) {
		debug->is_debugger_stopped = false;
		kill(-pid, SIGCONT);
	}
	return true;
}

/** Returns the connection, or -1 if none will come. */
static int await_debugger(struct debug *debug, const struct socket_listener *listener)
{
	int fd = -1;
	while (fd < 0 && !ending_signal && follow_debugger(debug, false)) {
		fd = listener_accept(listener, STEP_MS);
		ending_signal = has_sigint && debug->listen_path ? SIGINT : ending_signal;
		has_sigint = false;
	}
	return fd;
}

static int serve_connection(struct debug *debug, struct stub *stub, int fd,
			    struct ptsight_error *error)
{
	int status = 1;
	stub_connect(stub, fd);
	while (status > 0 && !ending_signal && follow_debugger(debug, false)) {
		if (has_sigint)
			stub_interrupt(stub, OWN_SIGINT_MS);
		has_sigint = false;
		status = stub_serve(stub, STEP_MS, error);
	}
	stub_disconnect(stub);
	return status;
}

static int serve(struct debug *debug, struct stub *stub, struct ptsight_error *error)
{
	char program[PATH_MAX];
	AUTO(socket_listener) struct socket_listener listener;
	TRY(listener_open(&listener, debug->listen_path, error));
	if (debug->listen_path)
		say("process %d waits for a debugger at %s", stub_program(stub),
		    debug->listen_path);
	else
		TRY(debugger_start(&debug->debugger, proc_program(stub_program(stub), program),
				   listener.address.sun_path, &debug->terminal, error));
	// Only LLDB comes again, for each of its runs.
	bool comes_again = !debug->listen_path && debug->debugger.kind == DEBUGGER_LLDB;
	do {
		int fd = await_debugger(debug, &listener);
		if (!comes_again)
			auto_socket_listener(&listener);
		if (fd < 0)
			return 0;
		TRY(serve_connection(debug, stub, fd, error));
	} while (comes_again && debug->debugger.pid);
	return 0;
}

static int run_debug(struct debug *debug, char **argv)
{
	struct ptsight_error error;
	if (!debug->listen_path && debugger_find(&debug->debugger, &error) < 0)
		return say_failure(&error);
	const struct stub_options stub_options = { { .argv = argv,
						     .code_cache_bytes = DEFAULT_CODE_CACHE_BYTES,
						     .prepare = prepare_program,
						     .warn = stderr_warnings.take,
						     .context = debug },
						   on_running };
	struct stub *stub;
	catch_signals();
	int status = stub_open(&stub_options, &stub, &error);
	if (status < 0) {
		say_failure(&error);
		return run_failure_status(status);
	}
	status = serve(debug, stub, &error);
	stub_close(stub);
	if (status < 0)
		say_failure(&error);

	// The debugger may go on without the program.
	for (bool is_told = false; debug->debugger.pid; follow_debugger(debug, false)) {
		if (ending_signal)
			kill(debug->debugger.pid, is_told ? SIGKILL : SIGTERM);
		is_told = ending_signal;
		usleep(is_told ? 1000000 : STEP_MS * 1000);
	}
	if (ending_signal)
		return EXIT_SIGNAL_BASE + ending_signal;
	if (WIFSIGNALED(debug->debugger_status))
		say("the debugger was killed by signal %d, so the program has been ended",
		    WTERMSIG(debug->debugger_status));
	return status < 0 || debug->debugger_status ? EXIT_FAILED : EXIT_OK;
}

static int command_debug(struct command_line *line, struct ptsight_error *error)
{
	struct debug debug = { 0 };
	int status = parse_options(line, &debug, error);
	if (status == 0 && !*line->words)
		status = misuse(error, "name a program, as in ptsight debug -- ./program");
	if (status == 0 && debug.listen_path && count_given(line, NULL) > 1)
		status = misuse(error,
				"--listen starts no debugger, so leave out the other options");
	if (status == 0) {
		debug.terminal = terminal_open();
		status = run_debug(&debug, line->words);
		auto_shared_terminal(&debug.terminal);
	}
	vector_fini(&debug.debugger.commands);
	return status;
}

const struct command debug_command = { "debug",
				       "Open LLDB or GDB on a program, with its trace at hand",
				       rows, command_debug };
