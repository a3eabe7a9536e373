// ptsight import: turns a simulator's log into a trace.
#include <libgen.h>
#include <limits.h>

#include "base/text.h"
#include "cli/output.h"
#include "input/gem5/event.h"
#include "input/gem5/gem5.h"
#include "input/gem5/m5ops.h"
#include "input/gem5/simulation.h"
#include "perfdata/kernel_folder.h"
#include "perfdata/writer.h"

struct request {
	struct gem5_options gem5;
	VECTOR(const char *) elf_paths;
	char program_path[PATH_MAX], log_path[PATH_MAX]; // copies that can be cut
	const char *path;
	char kernel_folder[2 * PATH_MAX];
};

static void auto_request(struct request *request)
{
	vector_fini(&request->elf_paths);
}

/** Returns the path in @value, which may be followed by a base. */
static const char *take_program(struct request *request, const char *value)
{
	snprintf(request->program_path, sizeof(request->program_path), "%s", value);
	char *colon = strrchr(request->program_path, ':'), *end = NULL;
	uint64_t bias = colon ? strtoull(colon + 1, &end, 0) : 0;
	bool has_base = colon && end > colon + 1 && !*end && access(value, F_OK) < 0;
	request->gem5.elf_bias = has_base ? bias : 0;
	if (has_base)
		*colon = '\0';
	return request->program_path;
}

static int take_elf(void *field, const char *value, struct ptsight_error *error)
{
	struct request *request = field;
	const char *path = request->elf_paths.count ? value : take_program(request, value);
	TRY_MEMORY(vector_push(&request->elf_paths, path), error);
	request->gem5.elf_paths = request->elf_paths.items;
	request->gem5.elf_count = request->elf_paths.count;
	return 0;
}

#define OPTIONS struct request
static const struct option_row rows[] = {
	{ .text = "usage: ptsight import gem5 --log FILE [--elf FILE]... [OPTION]...\n"
		  "\n"
		  "Turns the log of a gem5 run into a trace, with the simulator's cycles and\n"
		  "mispredicts. Run gem5 with\n"
		  "  " GEM5_FLAGS "\n"
		  "or, for the events of tracepoints, with\n"
		  "  " GEM5_TRACEPOINT_FLAGS "\n"
		  "or with both. Add Vma for a program's libraries, and Faults for a full system.\n"
		  "\n" },
	{ "--log FILE", TEXT(gem5.log_path), "The log, plain or gzip; - is stdin" },
	{ "--elf FILE[:BASE]", CALL_WITH_ALL(take_elf),
	  "The program that gem5 ran, and how far it moved it;\n"
	  "then again for each further core's program,\n"
	  "and each library that has tracepoints" },
	{ "--symfs FOLDER", TEXT(gem5.symfs),
	  "What the simulated machine had at /, for its files" },
	{ "--vmlinux FILE", TEXT(gem5.kernel_symbols), "A full system's kernel, for its symbols" },
	{ "--kallsyms FILE", TEXT(gem5.kernel_symbols),
	  "Or its System.map, or a copy of /proc/kallsyms" },
	{ "--payloads FOLDER", TEXT(gem5.payload_folder),
	  "Where the events' files are; by default with the log" },
	{ "-o, --output FILE", CALL(path, take_trace_path),
	  "Default " DEFAULT_TRACE "; an older one is kept as FILE.old" },
	{ "--period TICKS", COUNT(gem5.period_ticks, 1, MAX_PERIOD_TICKS),
	  "Of the cores' clock; by default it is found from the log" },
	{ "--start-tick TICK", COUNT(gem5.start_tick, 0, INT64_MAX),
	  "Count cycles from here (0, or where a late log starts)" },
	{ "--partial", FLAG(gem5.allows_cut), "Import a log that is cut, as far as it goes" },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight import gem5 --log m5out/trace.log.gz --elf ./program && ptsight "
		  "report\n" },
	{ 0 },
};

/** gem5 writes the log and the payload files to one folder. */
static const char *folder_of_log(struct request *request)
{
	snprintf(request->log_path, sizeof(request->log_path), "%s", request->gem5.log_path);
	return dirname(request->log_path);
}

static void give_warning(const char *message)
{
	say("%s", message);
}

static int take_record(void *writer, const struct record *record, struct ptsight_error *error)
{
	return writer_add(writer, record, error);
}

static int write_trace(const struct request *request, const struct temp_file *temp,
		       struct gem5_result *result, struct ptsight_error *error)
{
	struct writer *writer;
	TRY(writer_open(temp, UINT64_MAX, &writer, error));
	int status =
		gem5_import(&request->gem5, (struct sink){ take_record, writer }, result, error);
	struct ptsight_error ignored;
	int closed = writer_close(writer, status < 0 ? &ignored : error);
	return status < 0 ? status : closed;
}

/** The kernel's folder lies beside the temporary file until that is published. */
static int publish(const struct request *request, struct temp_file *temp,
		   struct ptsight_error *error)
{
	const char *draft = FORMATTED("%s", *temp->path ? temp->path : request->path);
	TRY(output_publish(temp, error));
	if (*temp->kept)
		kernel_folder_move(request->path, temp->kept);
	if (strcmp(draft, request->path) != 0)
		kernel_folder_move(draft, request->path);
	return 0;
}

static int import_to_file(struct request *request, struct gem5_result *result,
			  struct ptsight_error *error)
{
	AUTO(temp_file) struct temp_file temp = { 0 };
	vector_each(path, &request->elf_paths)
		TRY(output_spare(request->path, *path, error));
	TRY(output_spare(request->path, request->gem5.log_path, error));
	if (request->gem5.kernel_symbols)
		TRY(output_spare(request->path, request->gem5.kernel_symbols, error));
	TRY(writer_open_temp_file(&temp, request->path, error));
	output_guard(&temp);
	snprintf(request->kernel_folder, sizeof(request->kernel_folder), "%s" KERNEL_FOLDER_SUFFIX,
		 *temp.path ? temp.path : request->path);
	request->gem5.kernel_folder = request->kernel_folder;
	int status = write_trace(request, &temp, result, error) ?: publish(request, &temp, error);
	if (status < 0)
		kernel_folder_remove(request->kernel_folder);
	return status;
}

static void say_result(const struct request *request, const struct gem5_result *result)
{
	char events[COUNT_TEXT_BYTES + sizeof(" events")];
	snprintf(events, sizeof(events), "%s event%s", COUNT_TEXT(result->events),
		 plural(result->events));
	if (!result->cores) {
		say("wrote %s: %s", request->path, events);
		return;
	}
	say("wrote %s: %u core%s at %.4g GHz (%lu ticks a cycle%s), %s%s%s", request->path,
	    result->cores, plural(result->cores), TICKS_PER_NS / (double)result->period_ticks,
	    result->period_ticks, request->gem5.period_ticks ? "" : ", found from the log",
	    result->predicting_cores ? "with mispredicts"
				     : "without mispredicts, which need a predictor and Branch",
	    result->events ? "; " : "", result->events ? events : "");
	if (result->has_kernel)
		say("it has %s instructions; gem5's statistics also count %s m5op%s and %s "
		    "interrupt%s as such",
		    COUNT_TEXT(result->instructions), COUNT_TEXT(result->m5ops),
		    plural(result->m5ops), COUNT_TEXT(result->interrupts),
		    plural(result->interrupts));
}

static int command_import(struct command_line *line, struct ptsight_error *error)
{
	AUTO(request)
	struct request request = { .gem5 = { .symfs = "", .warn = give_warning },
				   .path = DEFAULT_TRACE };
	TRY(parse_options(line, &request, error));
	if (!*line->words || strcmp(*line->words++, "gem5") != 0)
		return misuse(error, "name the kind of log, which can only be gem5");
	TRY(parse_options(line, &request, error));
	if (*line->words)
		return misuse(error, "unexpected '%s'; name the log with --log", *line->words);
	if (!request.gem5.log_path)
		return misuse(error, "name gem5's log with --log, and its program with --elf");
	if (!request.gem5.payload_folder)
		request.gem5.payload_folder = folder_of_log(&request);

	struct gem5_result result = { 0 };
	TRY(import_to_file(&request, &result, error));
	say_result(&request, &result);
	return EXIT_OK;
}

const struct command import_command = { "import", "Turn the log of a gem5 run into a trace", rows,
					command_import };
