// Leaving neither half an output behind, nor one in place of an input.
#include "cli/output.h"

#include <signal.h>
#include <sys/stat.h>

#include "session/session.h"
#include "symbol/source_file.h"

static char temp_file_path[sizeof(((struct temp_file *)NULL)->path)];

static void remove_temp_file(int number)
{
	unlink(temp_file_path);
	signal(number, SIG_DFL);
	raise(number);
}

static void catch_unless_ignored(int number, void (*handler)(int))
{
	if (signal(number, handler) == SIG_IGN)
		signal(number, SIG_IGN);
}

void output_catch_endings(void (*handler)(int))
{
	static const int endings[] = { SIGHUP, SIGINT, SIGTERM };
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++)
		catch_unless_ignored(endings[i], handler);
	signal(SIGXFSZ, SIG_IGN); // so that the write fails, and says why
}

void output_guard(const struct temp_file *temp)
{
	memcpy(temp_file_path, temp->path, sizeof(temp_file_path));
	output_catch_endings(remove_temp_file);
	catch_unless_ignored(SIGPIPE, remove_temp_file);
}

static int spare_named(const char *name, const struct input_options *input,
		       struct ptsight_error *error)
{
	const struct source_options *source = &input->source;
	bool is_stdin = source->path && strcmp(source->path, "-") == 0;
	TRY(output_spare(name, is_stdin ? "/dev/stdin" : source->path, error));
	TRY(output_spare(name, source->sideband, error));
	vector_each(code, &source->code)
		TRY(output_spare(name, code->path, error));
	return 0;
}

int output_open(struct temp_file *temp, const char *name, const struct output_kind *kind,
		const struct input_options *input, struct ptsight_error *error)
{
	TRY(spare_named(name, input, error));
	if (temp_file_open(temp, name, kind, error) < 0)
		return error_code(error) == -EISDIR ? add_remedy(error, "name a file in it")
						    : error_code(error);
	output_guard(temp);
	return 0;
}

static int spare_sources(const char *name, const struct modules *modules,
			 struct ptsight_error *error)
{
	AUTO(vector) struct source_paths paths = { 0 };
	vector_each(module, &modules->all) {
		struct lines *lines = (*module)->needed ? module_lines(modules, *module) : NULL;
		if (lines && !lines_list_files(lines, &paths))
			return fail_no_memory(error);
	}
	vector_each(place, &paths.all) {
		AUTO(free) char *path = source_whole_path(place);
		TRY(output_spare(name, path, error));
	}
	return 0;
}

int output_spare_session(const struct temp_file *temp, const struct session *session,
			 struct ptsight_error *error)
{
	// Line tables are slow to read, and an earlier output is nobody's input.
	struct stat status;
	if (stat(temp->name, &status) < 0 || !status.st_size || temp->kind->is_at(temp->name))
		return 0;
	const struct source *source = &session->source;
	TRY(output_spare(temp->name, source->path, error));
	TRY(output_spare(temp->name, source->sideband, error));
	vector_each(path, &source->files)
		TRY(output_spare(temp->name, *path, error));
	if (!session->trace)
		return 0;
	vector_each(module, &session->trace->modules.all) {
		TRY(output_spare(temp->name, (*module)->found_path, error));
		TRY(output_spare(temp->name, (*module)->symbol_path, error));
	}
	return spare_sources(temp->name, &session->trace->modules, error);
}

int output_publish(struct temp_file *temp, struct ptsight_error *error)
{
	TRY(temp_file_publish(temp, error));
	temp_file_warn_kept(temp, &stderr_warnings);
	return 0;
}
