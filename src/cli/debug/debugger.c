// The debuggers' command lines. Neither goes on after a failed command and still tells of it in its
// status, so each gets some help with a batch.
#include "cli/debug/debugger.h"

#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "base/text.h"
#include "cli/cli.h"
#include "record/answer.h"
#include "record/launch.h"

#define NEWEST_LLDB 30
#define OLDEST_LLDB 14
#define LLDB_SCRIPT "ptsight_debug.py"

static bool find_lldb(char path[PATH_MAX])
{
	struct ptsight_error ignored;
	char name[16] = "lldb";
	for (int version = NEWEST_LLDB; child_find_program(name, path, &ignored) < 0; version--) {
		if (version < OLDEST_LLDB)
			return false;
		snprintf(name, sizeof(name), "lldb-%d", version);
	}
	return true;
}

static int find_scripts(char folder[PATH_MAX], struct ptsight_error *error)
{
	if (find_own_file(LLDB_SCRIPT, folder, error) < 0)
		return add_remedy(error, "--gdb works without it");
	*strrchr(folder, '/') = '\0';
	return 0;
}

/** The stub describes its registers, its libraries and the trace in XML. */
static int check_gdb(char *path, struct ptsight_error *error)
{
	char text[ANSWER_BYTES];
	return strstr(program_answer(path, "--configuration", text), "--without-expat")
		       ? fail(error, ENOTSUP,
			      "%s was built without expat, and so cannot read a remote target's "
			      "XML; put another on the PATH, such as your distribution's, or use "
			      "--lldb",
			      path)
		       : 0;
}

int debugger_find(struct debugger *debugger, struct ptsight_error *error)
{
	enum debugger_kind wanted = debugger->kind;
	if (wanted != DEBUGGER_GDB && find_lldb(debugger->path)) {
		debugger->kind = DEBUGGER_LLDB;
		return find_scripts(debugger->scripts, error);
	}
	debugger->kind = DEBUGGER_GDB;
	if (wanted != DEBUGGER_LLDB && child_find_program("gdb", debugger->path, error) == 0)
		return check_gdb(debugger->path, error);
	return fail(error, ENOENT, "%s not on the PATH; on Debian, install the package %s",
		    wanted == DEBUGGER_ANY   ? "lldb and gdb are"
		    : wanted == DEBUGGER_GDB ? "gdb is"
					     : "lldb is",
		    wanted == DEBUGGER_GDB ? "gdb" : "lldb-19");
}

/** Only the new process comes here, so nothing is freed, and a failure ends it. */
static PRINTF(3) void add(struct names *words, const char *option, const char *format, ...)
{
	char *word;
	va_list arguments;
	va_start(arguments, format);
	if (vasprintf(&word, format, arguments) < 0 ||
	    (option && !vector_push(&words->all, option)) || !vector_push(&words->all, word))
		_exit(EXIT_FAILED);
	va_end(arguments);
}

/** The script takes its orders from the environment, which needs no quoting for LLDB. */
static void prepare_lldb(const struct debugger *debugger, const char *socket_path,
			 struct names *words)
{
	char *orders;
	size_t size;
	FILE *out = open_memstream(&orders, &size);
	if (!out)
		_exit(EXIT_FAILED);
	fputs("[", out);
	vector_each(command, &debugger->commands) {
		fputs(command == debugger->commands.items ? "" : ", ", out);
		text_print_json(out, *command);
	}
	fputs("]", out);
	fclose(out);
	setenv("PTSIGHT_COMMANDS", orders, true);
	setenv("PTSIGHT_SCRIPTS", debugger->scripts, true);
	setenv("PTSIGHT_SOCKET", socket_path, true);
	add(words, debugger->is_batch ? "--batch" : NULL, "--source-quietly");
	add(words, "--one-line",
	    "script import os, runpy; runpy.run_path(os.environ['PTSIGHT_SCRIPTS'] + '/" LLDB_SCRIPT
	    "')['start'](lldb.debugger, %s)",
	    debugger->is_batch ? "True" : "False");
	add(words, NULL, "--");
}

/** Each command of a batch becomes one of our own, which counts it unless it fails. */
static void add_gdb_batch(const struct debugger *debugger, struct names *words)
{
	int fd = memfd_create("commands", 0);
	dprintf(fd, "set $ptsight_done = 0\n");
	add(words, "-x", "/proc/self/fd/%d", fd);
	for (size_t i = 0; i < debugger->commands.count; i++) {
		dprintf(fd, "define ptsight-%zu\n%s\nset $ptsight_done = $ptsight_done + 1\nend\n",
			i, debugger->commands.items[i]);
		add(words, "-ex", "ptsight-%zu", i);
	}
	add(words, "-ex", "with confirm off -- quit $ptsight_done != %zu",
	    debugger->commands.count);
}

static void prepare_gdb(const struct debugger *debugger, const char *socket_path,
			struct names *words)
{
	add(words, NULL, debugger->is_batch ? "-batch" : "-quiet");
	add(words, "-iex", "set sysroot /");
	add(words, "-iex", "set remote hardware-watchpoint-length-limit 32");
	add(words, "-iex", "set remotetimeout 60");
	add(words, "-ex", "target extended-remote %s", socket_path);
	if (debugger->is_batch)
		add_gdb_batch(debugger, words);
	else
		vector_each(command, &debugger->commands)
			add(words, "-ex", "%s", *command);
}

static _Noreturn void become(const struct debugger *debugger, const char *program,
			     const char *socket_path)
{
	struct names words = { 0 };
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	add(&words, NULL, "%s", debugger->path);
	(debugger->kind == DEBUGGER_LLDB ? prepare_lldb : prepare_gdb)(debugger, socket_path,
								       &words);
	add(&words, NULL, "%s", program);
	// In a batch, all input is the program's.
	int nothing = debugger->is_batch ? open("/dev/null", O_RDONLY | O_CLOEXEC) : -1;
	if (nothing >= 0)
		dup2(nothing, STDIN_FILENO);
	if (vector_push(&words.all, NULL))
		execv(debugger->path, (char **)words.all.items);
	say("cannot run %s: %s", debugger->path, strerror(errno));
	_exit(EXIT_FAILED);
}

int debugger_start(struct debugger *debugger, const char *program, const char *socket_path,
		   struct shared_terminal *terminal, struct ptsight_error *error)
{
	debugger->pid = fork();
	if (debugger->pid < 0)
		return fail_errno(error, "cannot start %s", debugger->path);
	terminal_add_debugger(terminal, debugger->pid ? debugger->pid : getpid());
	if (!debugger->pid)
		become(debugger, program, socket_path);
	return 0;
}
