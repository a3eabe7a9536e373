// ptsight view: the page of a trace, in the browser.
#include <fcntl.h>
#include <spawn.h>

#include "base/io.h"
#include "base/text.h"
#include "cli/export.h"
#include "cli/session_options.h"

struct viewing {
	struct session session;
	const char *path;
	struct names operands;
};

static void auto_viewing(struct viewing *viewing)
{
	auto_session(&viewing->session);
	vector_fini(&viewing->operands.all);
}

#define OPTIONS struct viewing
static const struct option_row rows[] = {
	{ .text = "usage: ptsight view [OPTION]... [FILE]\n"
		  "\n"
		  "Makes the page of a trace, a pack or a saved profile, by default " DEFAULT_TRACE
		  ",\n"
		  "with its flame graph, functions and source. Prints the page's path, and opens "
		  "it\n"
		  "with $BROWSER, or on a desktop with xdg-open.\n"
		  "\n" },
	{ "-o, --output PATH", TEXT(path), "Where the page goes (FILE.html, in this folder)" },
	{ "--symbol NAME", TEXTS(session.display.symbols.all),
	  "Only this function, and the stacks through it" },
	{ "--module NAME", TEXTS(session.display.modules.all), "Likewise, this module" },
	{ "--native", FLAG(session.is_native), NATIVE_HELP },
	{ GROUP(session, selection_rows) },
	{ "--time FROM,TO", CALL(session.window, take_window),
	  "Only between these seconds; +FROM,+TO count from the start" },
	{ "--max-contexts N", COUNT(session.profile_options.max_contexts, 2, INT32_MAX),
	  "Call stacks to tell apart (2097152)" },
	{ .text = "\n" },
	{ GROUP(session.input, input_rows) },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight record -- make && ptsight view\n" },
	{ 0 },
};

static const char *variable(const char *name)
{
	const char *value = getenv(name);
	return value && *value ? value : NULL;
}

/** The browser gets a session of its own and none of our streams, as it outlives the command. */
static void open_in_browser(const char *path)
{
	const char *browser = variable("BROWSER");
	if (!browser && !variable("DISPLAY") && !variable("WAYLAND_DISPLAY")) {
		say("there is no display and no $BROWSER; copy that one file to a machine with a "
		    "browser");
		return;
	}
	char *arguments[] = { (char *)(browser ?: "xdg-open"), (char *)path, NULL };
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	posix_spawn_file_actions_init(&actions);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
		posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
	int problem = posix_spawnp(NULL, *arguments, &actions, &attributes, arguments, environ);
	posix_spawn_file_actions_destroy(&actions);
	posix_spawnattr_destroy(&attributes);
	if (problem)
		say("cannot run %s: %s; open the page yourself, or set $BROWSER to a program",
		    *arguments, strerror(problem));
}

static int command_view(struct command_line *line, struct ptsight_error *error)
{
	AUTO(viewing) struct viewing viewing = { command_session() };
	struct input_options *input = &viewing.session.input;
	TRY(parse_operands(line, &viewing, &viewing.operands, error));
	if (viewing.operands.all.count + (input->source.path != NULL) > 1)
		return misuse(error, "name one trace; ptsight diff --format html compares two");
	if (viewing.path && (!*viewing.path || strcmp(viewing.path, "-") == 0))
		return misuse(error, "the page cannot go to standard output; name a path");
	vector_each(path, &viewing.operands.all)
		input->source.path = *path;
	input_use_default(input);

	// It stays out of /tmp, which a browser in a sandbox does not share.
	const char *name = path_basename(input->source.path ?: "-");
	const char *path =
		viewing.path ?: FORMATTED("%s.html", *name && *name != '-' ? name : "ptsight");
	TRY(export_check_path(input, path, error));
	TRY(export_summary(&viewing.session, &html_exporter, path, error));
	AUTO(free) char *whole_path = realpath(path, NULL);
	if (!whole_path)
		return fail_errno(error, "cannot find %s", path);
	print_line(stdout, "%s", whole_path);
	TRY(finish_output(stdout, error));
	open_in_browser(whole_path);
	return 0;
}

const struct command view_command = { "view",
				      "Open a trace's flame graph and source in the browser", rows,
				      command_view };
