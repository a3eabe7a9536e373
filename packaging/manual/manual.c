// A step of the build: makes man pages and completions of the commands' own tables.
//
// usage: write-manual TEMPLATES FOLDER
#include "cli/commands.h"

#include <limits.h>

#include "base/cleanup.h"
#include "writers.h"

struct outlines {
	VECTOR(struct outline) all;
};

static const struct template
{
	const char *name;
	void (*write)(FILE * out, const struct outline *outline);
}
all_templates[] = {
	{ "ptsight.1", write_man_row },
	{ "ptsight.bash", write_bash },
	{ "ptsight.zsh", write_zsh },
	{ "ptsight.fish", write_fish },
};

static void auto_outlines(struct outlines *outlines)
{
	vector_each(outline, &outlines->all)
		outline_fini(outline);
	vector_fini(&outlines->all);
}

/** Copies the template, but for its line @COMMANDS@ and the word @VERSION@. */
static int fill_in(const struct template *template, const struct outlines *outlines,
		   const char *templates, const char *folder, struct ptsight_error *error)
{
	char from[PATH_MAX], to[PATH_MAX];
	snprintf(from, sizeof(from), "%s/%s.in", templates, template->name);
	snprintf(to, sizeof(to), "%s/%s", folder, template->name);
	AUTO(file) FILE *in = fopen(from, "re");
	if (!in)
		return fail_errno(error, "cannot read %s", from);
	AUTO(file) FILE *out = fopen(to, "we");
	if (!out)
		return fail_errno(error, "cannot create %s", to);

	AUTO(free) char *line = NULL;
	for (size_t size = 0; getline(&line, &size, in) > 0;) {
		const char *version = strstr(line, "@VERSION@");
		if (strcmp(line, "@COMMANDS@\n") == 0)
			vector_each(outline, &outlines->all)
				template->write(out, outline);
		else if (version)
			fprintf(out, "%.*s%s%s", (int)(version - line), line, ptsight_version(),
				version + strlen("@VERSION@"));
		else
			fputs(line, out);
	}
	return ferror(in) ? fail_errno(error, "cannot read %s", from) : finish_output(out, error);
}

static int write_page(const struct outline *outline, const char *folder,
		      struct ptsight_error *error)
{
	char path[PATH_MAX];
	snprintf(path, sizeof(path), "%s/ptsight-%s.1", folder, outline->command->name);
	AUTO(file) FILE *out = fopen(path, "we");
	if (!out)
		return fail_errno(error, "cannot create %s", path);
	write_man_page(out, outline);
	return finish_output(out, error);
}

static int write_all(const char *templates, const char *folder, struct ptsight_error *error)
{
	static const struct command *const commands[] = { COMMANDS(POINT_AT_COMMAND) };
	const size_t count = ARRAY_SIZE(commands);
	AUTO(outlines) struct outlines outlines = { 0 };
	TRY_MEMORY(vector_extend(&outlines.all, count), error);
	for (size_t i = 0; i < count; i++) {
		TRY(outline_init(&outlines.all.items[i], commands[i], error));
		TRY(write_page(&outlines.all.items[i], folder, error));
	}
	for (size_t i = 0; i < ARRAY_SIZE(all_templates); i++)
		TRY(fill_in(&all_templates[i], &outlines, templates, folder, error));
	return 0;
}

int main(int argc, char **argv)
{
	struct ptsight_error error;
	int status = argc == 3 ? write_all(argv[1], argv[2], &error)
			       : misuse(&error, "usage: write-manual TEMPLATES FOLDER");
	return status < 0 ? say_failure(&error) : EXIT_OK;
}
