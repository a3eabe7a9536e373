// ptsight pack: a trace and every file that it needs, as one file.
#include "base/text.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/session_options.h"
#include "input/packing.h"
#include "session/parallel/division.h"

struct packing {
	struct session session;
	const char *path;
	bool with_sources;
};

static void auto_packing(struct packing *packing)
{
	auto_session(&packing->session);
}

#define OPTIONS struct packing
static const struct option_row rows[] = {
	{ .text = "usage: ptsight pack -o FILE [OPTION]...\n"
		  "\n"
		  "Puts a trace, its programs and libraries, and their symbols and debug "
		  "information into\n"
		  "one compressed file. Every command reads that with -i, on any machine.\n"
		  "\n" },
	{ "-o, --output FILE", TEXT(path), "Where it goes; - is standard output" },
	{ "--sources", FLAG(with_sources), "Add the source files too, for annotate and exports" },
	{ .text = "\n" },
	{ GROUP(session.input, input_rows) },
	{ .text = "\n"
		  "Example:\n"
		  "  ptsight pack -o run.pack && ptsight report -i run.pack\n" },
	{ 0 },
};

/** Only decoding tells which files are needed. Leaves @summary empty for tracepoints alone. */
static int read_input(struct session *session, struct summary *summary, struct ptsight_error *error)
{
	session->shares_work = true;
	session->input.source.must_seek = session->input.source.notes_will_do = true;
	int status = session_open(session, error);
	if (status == 0)
		status = session_read_with_pool(session, summary, error);
	if (status == -ENODATA && session->source.reader.file.is_own &&
	    (!source_has_flow(&session->source) || session->trace->facts.has_events))
		return 0;
	return status < 0 ? status : session_check(session, summary, error);
}

static int write_pack(struct packing *packing, FILE *out, const char *name,
		      struct pack_writer *writer, struct ptsight_error *error)
{
	int status = pack_writer_open(writer, out, name, &progress_bar, error);
	status = status < 0 ? status
			    : source_pack(&packing->session.source, packing->with_sources, writer,
					  error);
	progress_end(&progress_bar);
	return status;
}

static void tell_content(const struct packing *packing, const struct pack_writer *writer)
{
	const uint64_t *counts = writer->counts;
	uint64_t binaries = counts[PACK_CODE] + counts[PACK_KCORE];
	uint64_t symbols = counts[PACK_DEBUG] + counts[PACK_SUPPLEMENT] + counts[PACK_SPLIT] +
			   counts[PACK_PERF_MAP] + counts[PACK_KALLSYMS];
	say("wrote %s (%s, from %s): the trace, %s binar%s, %s symbol file%s and %s source file%s",
	    writer->name, SIZE_TEXT(writer->packed_bytes), SIZE_TEXT(writer->bytes),
	    COUNT_TEXT(binaries), binaries == 1 ? "y" : "ies", COUNT_TEXT(symbols), plural(symbols),
	    COUNT_TEXT(counts[PACK_SOURCE]), plural(counts[PACK_SOURCE]));
	if (packing->with_sources && !counts[PACK_SOURCE])
		say("no source file was found; build with -g, and pack where the program was "
		    "built");
}

static int run_pack(struct packing *packing, struct ptsight_error *error)
{
	struct session *session = &packing->session;
	AUTO(summary) struct summary summary = { 0 };
	AUTO(temp_file) struct temp_file temp = { 0 };
	AUTO(pack_writer) struct pack_writer writer = { 0 };
	static const struct output_kind packs = { "pack", pack_is_at };
	if (strcmp(packing->path, "-") != 0)
		TRY(output_open(&temp, packing->path, &packs, &session->input, error));
	TRY(read_input(session, &summary, error));
	TRY(write_pack(packing, temp.file ? temp.file : stdout,
		       temp.file ? packing->path : "standard output", &writer, error));
	TRY(temp.file ? temp_file_publish(&temp, error) : finish_output(stdout, error));
	tell_content(packing, &writer);
	if (summary.modules)
		session_warn(session, &summary);
	return 0;
}

static int command_pack(struct command_line *line, struct ptsight_error *error)
{
	AUTO(packing) struct packing packing = { command_session() };
	TRY(parse_options(line, &packing, error));
	if (!packing.path || !*packing.path)
		return misuse(error, "name the pack, as in -o run.pack");
	if (strcmp(packing.path, "-") == 0 && isatty(STDOUT_FILENO))
		return misuse(error, "a pack is no text, so name its file with -o");
	input_use_default(&packing.session.input);
	return run_pack(&packing, error);
}

const struct command pack_command = { "pack",
				      "Put a trace and every file that it needs into one file",
				      rows, command_pack,
				      "name the pack with -o, and the trace with -i" };
