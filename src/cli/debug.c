// ptsight debug: a program under the software recorder, and a debugger that is connected to it.
#include <sys/personality.h>
#include <sys/wait.h>

#include "cli/debug/debugger.h"
#include "cli/run.h"
#include "debug/stub/listener.h"
#include "debug/stub/stub.h"
#include "record/proc.h"

#define STEP_MS 50
#define OWN_SIGINT_MS 100 // the terminal sends it to the program too, which may block or ignore it

enum {
	OPTION_LLDB = 0x300,
	OPTION_GDB,
	OPTION_COMMAND,
	OPTION_BATCH,
	OPTION_LISTEN,
};

static const struct option_row rows[] = {
	{ .text = "usage: ptsight debug [OPTION]... -- PROGRAM [ARGUMENT]...\n"
		  "\n"
		  "Runs a program under the software recorder, stopped at its start, and opens a\n"
		  "debugger on it that can show how the program got where it is: LLDB with\n"
		  "processor-trace, or GDB with record btrace pt.\n"
		  "\n" },
	{ "--lldb", OPTION_LLDB },
	{ "--gdb", OPTION_GDB, "Which debugger; by default LLDB, if it is installed" },
	{ "--command C", OPTION_COMMAND, "Run this debugger command first; may be repeated" },
	{ "--batch", OPTION_BATCH, "End after the last command, with status 0 if all succeeded" },
	{ "--listen PATH", OPTION_LISTEN, "Start no debugger, and wait for one at this socket" },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight debug --command 'processor-trace start all' --command continue -- "
		  "./crashes\n" },
	{ 0 },
};

struct debug {
	struct debugger debugger;
	const char *listen_path;
	struct shared_terminal terminal;
	bool is_debugger_stopped; // for touching the terminal while the program had it
	int debugger_status;
};

static volatile sig_atomic_t ending_signal, has_sigint;

static int take_option(void *context, int option, const char *value, struct ptsight_error *error)
{
	struct debug *debug = context;
	struct debugger *debugger = &debug->debugger;
	enum debugger_kind kind = option == OPTION_LLDB ? DEBUGGER_LLDB : DEBUGGER_GDB;
	debugger->is_batch |= option == OPTION_BATCH;
	if (option == OPTION_LISTEN)
		debug->listen_path = value;
	if (option == OPTION_COMMAND)
		return vector_push(&debugger->commands, value) ? 0 : fail_no_memory(error);
	if (option != OPTION_LLDB && option != OPTION_GDB)
		return 0;
	if (debugger->kind && debugger->kind != kind)
		return fail(error, EINVAL, "choose either --lldb or --gdb");
	debugger->kind = kind;
	return 0;
}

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

static void warn(void *context, const char *message)
{
	(void)context;
	say("%s", message);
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
	int fd = -1;
	while (fd < 0 && !ending_signal && follow_debugger(debug, false)) {
		fd = listener_accept(&listener, STEP_MS);
		ending_signal = has_sigint && debug->listen_path ? SIGINT : ending_signal;
	}
	auto_socket_listener(&listener);
	stub_connect(stub, fd);

	int status = fd >= 0;
	while (status > 0 && !ending_signal && follow_debugger(debug, false)) {
		if (has_sigint)
			stub_interrupt(stub, OWN_SIGINT_MS);
		has_sigint = false;
		status = stub_serve(stub, STEP_MS, error);
	}
	return MIN(status, 0);
}

static int run_debug(struct debug *debug, char **argv)
{
	struct ptsight_error error;
	if (!debug->listen_path && debugger_find(&debug->debugger, &error) < 0)
		return say_failure(&error);
	const struct stub_options stub_options = { { .argv = argv,
						     .code_cache_bytes = DEFAULT_CODE_CACHE_BYTES,
						     .prepare = prepare_program,
						     .warn = warn,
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

int command_debug(int argc, char **argv)
{
	struct debug debug = { 0 };
	const struct debugger *debugger = &debug.debugger;
	int status = parse_options(&(struct syntax){ rows, take_option }, &debug, argc, argv);
	if (status < 0 && optind == argc)
		status = say_usage(argv[0], "name a program, as in ptsight debug -- ./program");
	if (status < 0 && debug.listen_path &&
	    (debugger->kind || debugger->is_batch || debugger->commands.count))
		status = say_usage(argv[0],
				   "--listen starts no debugger, so leave out the other options");
	if (status < 0) {
		debug.terminal = terminal_open();
		status = run_debug(&debug, argv + optind);
		auto_shared_terminal(&debug.terminal);
	}
	vector_fini(&debug.debugger.commands);
	return status;
}
