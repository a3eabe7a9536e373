// An SQLite database of the profile. Scripts depend on the schema: add to it, and never change or
// remove. docs/export.md describes it.
#include <sqlite3.h>

#include "base/text.h"
#include "render/export/contexts.h"
#include "render/export/executed.h"
#include "render/export/export.h"
#include "render/export/sources.h"

#define MAX_COLUMNS 32

// The file is a temporary file until it is whole, so it needs no journal. Its application is
// "ptsi".
static const char schema[] =
	"PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA temp_store = MEMORY;\n"
	"PRAGMA application_id = 0x70747369; PRAGMA user_version = 1;\n"
	"BEGIN;\n"
	"CREATE TABLE trace (command TEXT, backend TEXT, time_source TEXT, instructions INTEGER,\n"
	"  calls INTEGER, cycles INTEGER, time_ns INTEGER, samples INTEGER, gaps INTEGER,\n"
	"  lower_bounds INTEGER, contexts_joined INTEGER, cpu_ns INTEGER, kernel_ns INTEGER,\n"
	"  wait_ns INTEGER, recorder_ns INTEGER, time_samples INTEGER, whole INTEGER,\n"
	"  exit_status INTEGER, signal INTEGER, fault_address INTEGER, child_crashes INTEGER);\n"
	"CREATE TABLE omissions (kind TEXT PRIMARY KEY, count INTEGER, reason TEXT);\n"
	"CREATE TABLE caveats (text TEXT);\n"
	"CREATE TABLE gaps (kind TEXT PRIMARY KEY, count INTEGER);\n"
	"CREATE TABLE threads (id INTEGER PRIMARY KEY, pid INTEGER, tid INTEGER, name TEXT,\n"
	"  instructions INTEGER, calls INTEGER, cycles INTEGER, time_ns INTEGER,\n"
	"  cpu_ns INTEGER, kernel_ns INTEGER, wait_ns INTEGER);\n"
	"CREATE TABLE modules (id INTEGER PRIMARY KEY, name TEXT, path TEXT, build_id TEXT);\n"
	"CREATE TABLE files (id INTEGER PRIMARY KEY, path TEXT);\n"
	"CREATE TABLE functions (id INTEGER PRIMARY KEY, name TEXT, symbol TEXT,\n"
	"  module_id INTEGER REFERENCES modules, address INTEGER,\n"
	"  file_id INTEGER REFERENCES files, line INTEGER, calls INTEGER,\n"
	"  self_instructions INTEGER, total_instructions INTEGER, self_cycles INTEGER,\n"
	"  self_time_ns INTEGER, total_cycles INTEGER, total_time_ns INTEGER,\n"
	"  sampled_branches INTEGER,\n"
	"  self_cpu_ns INTEGER, self_kernel_ns INTEGER, self_wait_ns INTEGER,\n"
	"  total_cpu_ns INTEGER, total_wait_ns INTEGER);\n"
	"CREATE TABLE edges (caller_id INTEGER REFERENCES functions,\n"
	"  callee_id INTEGER REFERENCES functions, calls INTEGER,\n"
	"  PRIMARY KEY (caller_id, callee_id)) WITHOUT ROWID;\n"
	"CREATE TABLE contexts (id INTEGER PRIMARY KEY, parent_id INTEGER REFERENCES contexts,\n"
	"  function_id INTEGER REFERENCES functions, depth INTEGER, is_recursive INTEGER,\n"
	"  calls INTEGER, self_instructions INTEGER, total_instructions INTEGER,\n"
	"  self_cycles INTEGER, total_cycles INTEGER,\n"
	"  self_cpu_ns INTEGER, self_kernel_ns INTEGER, self_wait_ns INTEGER,\n"
	"  total_cpu_ns INTEGER, total_wait_ns INTEGER);\n"
	"CREATE TABLE instructions (function_id INTEGER REFERENCES functions, address INTEGER,\n"
	"  file_id INTEGER REFERENCES files, line INTEGER, count INTEGER, taken INTEGER,\n"
	"  cpu_ns INTEGER, wait_ns INTEGER, PRIMARY KEY (function_id, address)) WITHOUT ROWID;\n"
	"CREATE TABLE waits (id INTEGER PRIMARY KEY, function_id INTEGER REFERENCES functions,\n"
	"  callee_id INTEGER REFERENCES functions, syscall TEXT, wait_ns INTEGER, count INTEGER,\n"
	"  threads INTEGER, is_idle INTEGER);\n"
	"CREATE TABLE locks (wait_id INTEGER REFERENCES waits, name TEXT, pid INTEGER,\n"
	"  address INTEGER, wait_ns INTEGER, count INTEGER,\n"
	"  released_by_id INTEGER REFERENCES functions);\n";

struct database {
	const struct export_job *job;
	const struct summary *summary;
	struct roster roster;
	struct sources sources;

	sqlite3 *handle;
	sqlite3_stmt *insert; // into the table at hand
	int column;	      // of the row at hand, that have their values
	int status;	      // the first that was not SQLITE_OK
	int system_error;     // errno at that time
};

static void auto_database(struct database *database)
{
	sqlite3_finalize(database->insert);
	sqlite3_close(database->handle);
	auto_roster(&database->roster);
	auto_sources(&database->sources);
}

static void check(struct database *database, int status)
{
	if (database->status || status == SQLITE_OK || status == SQLITE_DONE)
		return;
	database->status = status;
	database->system_error = errno;
}

static void execute(struct database *database, const char *statements)
{
	if (!database->status)
		check(database, sqlite3_exec(database->handle, statements, NULL, NULL, NULL));
}

static void begin_table(struct database *database, const char *name, int columns)
{
	char text[64 + 2 * MAX_COLUMNS];
	int length = sprintf(text, "INSERT INTO %s VALUES (?", name);
	while (--columns)
		length += sprintf(text + length, ",?");
	sprintf(text + length, ")");
	sqlite3_finalize(TAKE(database->insert));
	if (!database->status)
		check(database,
		      sqlite3_prepare_v2(database->handle, text, -1, &database->insert, NULL));
}

static void end_row(struct database *database)
{
	database->column = 0;
	if (database->status)
		return;
	check(database, sqlite3_step(database->insert));
	sqlite3_reset(database->insert);
	sqlite3_clear_bindings(database->insert);
}

/** Puts the next value of the row. From 2^63 on, as in the kernel's addresses, it is negative. */
static void put_bits(struct database *database, bool is_known, uint64_t bits)
{
	database->column++;
	if (is_known && !database->status)
		check(database,
		      sqlite3_bind_int64(database->insert, database->column, (sqlite3_int64)bits));
}

/** Only a damaged trace has a count that would be negative. */
static void put_count(struct database *database, bool is_known, uint64_t count)
{
	put_bits(database, is_known && count <= INT64_MAX, count);
}

/** Puts NULL for 0. */
static void put_id(struct database *database, uint64_t id)
{
	put_bits(database, id != 0, id);
}

static void put_text(struct database *database, const char *text)
{
	database->column++;
	if (!text || database->status)
		return;
	size_t size = (strlen(text) + 2) * MAX_ESCAPE_BYTES;
	char *safe = malloc(size);
	check(database, safe ? sqlite3_bind_text64(database->insert, database->column, safe,
						   text_escape(safe, size, text), free, SQLITE_UTF8)
			     : SQLITE_NOMEM);
}

static void put_instructions(struct database *database, uint64_t count)
{
	put_count(database, knows_instructions(database->summary, count), count);
}

static void put_spent(struct database *database, bool is_known, spent_t spent)
{
	const struct summary *summary = database->summary;
	put_count(database, is_known && summary->facts.has_cycles, spent[SPENT_CYCLES]);
	put_count(database, is_known && summary->facts.has_fine_time,
		  summary_spent_ns(summary, spent));
}

static void put_times(struct database *database, struct times time, bool with_kernel)
{
	const struct summary *summary = database->summary;
	put_count(database, summary->has_cpu_time, time.cpu_ns);
	if (with_kernel)
		put_count(database, summary->has_cpu_time, time.kernel_ns);
	put_count(database, summary->has_waits, time.wait_ns);
}

static void put_position(struct database *database, struct position position)
{
	put_id(database, position.file);
	put_id(database, position.line);
}

static void put_caveat(void *database, const char *line)
{
	put_text(database, line);
	end_row(database);
}

static void put_omissions(struct database *database)
{
	const struct completeness *completeness = &database->summary->completeness;
	begin_table(database, "omissions", 3);
	for (enum omission kind = 0; kind < OMISSIONS; kind++) {
		if (!completeness->omissions[kind].count)
			continue;
		put_text(database, omission_key(kind));
		put_count(database, true, completeness->omissions[kind].count);
		put_text(database, completeness_reason(completeness, kind));
		end_row(database);
	}
	begin_table(database, "caveats", 1);
	export_send_caveats(database->job, &(struct warning_sink){ put_caveat, database });
}

static void put_totals(struct database *database)
{
	const struct summary *summary = database->summary;
	begin_table(database, "trace", 21);
	put_text(database, summary->facts.command);
	put_text(database, summary->facts.backend);
	put_text(database, time_source(summary));
	put_instructions(database, summary->instructions);
	put_count(database, summary_knows_calls(summary), summary->calls);
	put_spent(database, true, summary->spent);
	put_count(database, summary_is_sampled(summary), summary->samples);
	put_count(database, true, summary->gap_count);
	put_count(database, true, summary_has_lower_bounds(summary));
	put_count(database, true, tree_has_overflowed(&database->job->summary->tables->tree));
	put_times(database, summary->time.own, true);
	put_count(database, summary->has_cpu_time, summary->time.recorder_ns);
	put_count(database, summary->has_cpu_time, summary_time_samples(summary));
	const struct ending *ending = &summary->completeness.ending;
	put_count(database, true, !completeness_set(&summary->completeness));
	put_count(database, ending->is_known && !ending->signal, (uint64_t)ending->status);
	put_count(database, ending->signal, (uint64_t)ending->signal);
	put_count(database, ending->has_address, ending->address);
	put_count(database, true, summary->completeness.child_crashes);
	end_row(database);
	put_omissions(database);

	begin_table(database, "gaps", 2);
	for (size_t kind = 0; kind < GAP_KINDS; kind++) {
		put_text(database, gap_key(kind));
		put_count(database, true, summary->gaps[kind]);
		end_row(database);
	}
}

static void put_threads(struct database *database)
{
	const struct summary *summary = database->summary;
	bool knows_calls = summary_knows_calls(summary);
	begin_table(database, "threads", 11);
	vector_each(thread, &summary->threads) {
		put_id(database, (uint64_t)(thread - summary->threads.items) + 1);
		put_count(database, thread->thread.pid != NO_THREAD, thread->thread.pid);
		put_count(database, thread->thread.tid != NO_THREAD, thread->thread.tid);
		put_text(database, *thread->thread.name ? thread->thread.name : NULL);
		put_instructions(database, thread->instructions);
		put_count(database, knows_calls, thread->calls);
		put_spent(database, true, thread->spent);
		put_times(database, thread->time.own, true);
		end_row(database);
	}
}

static void put_modules(struct database *database)
{
	begin_table(database, "modules", 4);
	vector_each(module, &database->summary->modules->all) {
		char build_id[2 * MAX_BUILD_ID_BYTES + 1];
		put_id(database, (*module)->id + 1);
		put_text(database, (*module)->name);
		put_text(database, (*module)->path);
		put_text(database, module_build_id(*module, build_id));
		end_row(database);
	}
}

static void put_functions(struct database *database)
{
	const struct summary *summary = database->summary;
	bool is_sampled = summary_is_sampled(summary);
	begin_table(database, "functions", 20);
	vector_each(row, &database->roster.rows) {
		const struct function *function = &summary->modules->functions.items[row->function];
		struct module *module = function->module;
		put_id(database, roster_number(&database->roster, row->function));
		put_text(database, function_name(summary->modules, row->function));
		put_text(database, module ? function->symbol : NULL);
		put_id(database, module ? module->id + 1 : 0);
		put_bits(database, module != NULL, function->vaddr);
		put_position(database,
			     sources_declaration(&database->sources, module, function->vaddr));
		put_count(database, row_knows_calls(summary, row), row->calls);
		put_instructions(database, row->self);
		put_count(database, !is_sampled, row->total);
		put_spent(database, true, row->self_spent);
		put_spent(database, !is_sampled, row->total_spent);
		put_count(database, is_sampled, row->branches);
		put_times(database, row->self_time, true);
		put_times(database, row->total_time, false);
		end_row(database);
	}
}

static void put_edges(struct database *database)
{
	begin_table(database, "edges", 3);
	vector_each(edge, &database->summary->edges.all) {
		put_id(database, roster_number(&database->roster, edge->caller));
		put_id(database, roster_number(&database->roster, edge->callee));
		put_count(database, true, edge->count);
		end_row(database);
	}
}

static void put_contexts(struct database *database)
{
	bool has_cycles = database->summary->facts.has_cycles;
	AUTO(vector) struct contexts contexts = { 0 };
	if (database->summary->tables->tree.nodes &&
	    !contexts_make(&contexts, &database->job->summary->tables->tree, &database->roster))
		check(database, SQLITE_NOMEM);
	begin_table(database, "contexts", 15);
	for (size_t i = 1; i < contexts.all.count && !database->status; i++) {
		const struct context *context = &contexts.all.items[i];
		put_id(database, i);
		put_id(database, context->parent);
		put_id(database, context->function);
		put_count(database, true, context->depth);
		put_count(database, true, context->is_recursive);
		put_count(database, true, context->calls);
		put_count(database, true, context->self.instructions);
		put_count(database, true, context->total.instructions);
		put_count(database, has_cycles, context->self.spent[SPENT_CYCLES]);
		put_count(database, has_cycles, context->total.spent[SPENT_CYCLES]);
		put_times(database, context->self.time, true);
		put_times(database, context->total.time, false);
		end_row(database);
	}
}

static void put_executed(struct database *database)
{
	AUTO(vector) struct executed_list executed = { 0 };
	if (!executed_by_function(&executed, database->job->summary, &database->roster))
		check(database, SQLITE_NOMEM);
	begin_table(database, "instructions", 8);
	for (size_t i = 0; i < executed.all.count && !database->status; i++) {
		const struct executed *at = &executed.all.items[i];
		struct module *module =
			database->summary->modules->functions.items[at->function].module;
		struct x86_insn insn;
		put_id(database, roster_number(&database->roster, at->function));
		put_bits(database, true, at->vaddr);
		put_position(database, sources_locate(&database->sources, module, at->vaddr));
		put_count(database, true, at->count);
		put_count(database,
			  at->taken || (module_decode(module, at->vaddr, &insn) &&
					insn.class == X86_CONDITIONAL),
			  at->taken);
		put_count(database, database->summary->has_cpu_time, at->time.cpu_ns);
		put_count(database, database->summary->has_cpu_time, at->time.wait_ns);
		end_row(database);
	}
}

static void put_waits(struct database *database)
{
	const struct waits *waits = &database->summary->waits;
	begin_table(database, "waits", 8);
	vector_each(row, &waits->rows) {
		put_id(database, (uint64_t)(row - waits->rows.items) + 1);
		put_id(database, roster_number(&database->roster, row->call.function));
		put_id(database, roster_number(&database->roster, row->call.callee));
		put_text(database, wait_cause_name(row->cause, (char[WAIT_CAUSE_BYTES]){ 0 }));
		put_count(database, true, row->ns);
		put_count(database, true, row->count);
		put_count(database, true, row->threads);
		put_count(database, true, row->is_idle);
		end_row(database);
	}

	begin_table(database, "locks", 7);
	vector_each(row, &waits->rows) {
		for (size_t i = 0; i < row->lock_count; i++) {
			const struct lock_row *lock = &waits->locks.items[row->first_lock + i];
			put_id(database, (uint64_t)(row - waits->rows.items) + 1);
			put_text(database, lock->name);
			put_count(database, true, lock->place.pid);
			put_bits(database, true, lock->place.lock);
			put_count(database, true, lock->ns);
			put_count(database, true, lock->count);
			put_id(database, roster_number(&database->roster, lock->releaser));
			end_row(database);
		}
	}
}

static void put_files(struct database *database)
{
	if (database->sources.failed)
		check(database, SQLITE_NOMEM);
	begin_table(database, "files", 2);
	for (uint32_t file = 1; file <= database->sources.paths.count; file++) {
		put_id(database, file);
		put_text(database, sources_path(&database->sources, file));
		end_row(database);
	}
}

static int explain(const struct database *database, struct ptsight_error *error)
{
	if (database->status == SQLITE_NOMEM)
		return fail_no_memory(error);
	errno = database->system_error;
	return database->status == SQLITE_IOERR && errno
		       ? fail_errno(error, "cannot write %s", database->job->path)
		       : fail(error, EIO, "cannot write %s: %s", database->job->path,
			      sqlite3_errstr(database->status));
}

static int write_sqlite(struct export_job *job, struct ptsight_error *error)
{
	if (!job->file_path)
		return fail(error, ESPIPE,
			    "a database must be a file, and %s is not; name another with -o",
			    job->path);
	AUTO(database)
	struct database database = { job, job->summary, .sources.modules = job->summary->modules };
	// SQLite takes a path that starts with "file:" for a URI.
	AUTO(free) char *path = realpath(job->file_path, NULL);
	if (!path)
		return fail_errno(error, "cannot write %s", job->path);
	TRY_MEMORY(roster_make(&database.roster, job->summary), error);
	check(&database, sqlite3_open_v2(path, &database.handle,
					 SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL));
	execute(&database, schema);
	put_totals(&database);
	put_threads(&database);
	put_modules(&database);
	put_functions(&database);
	put_edges(&database);
	put_contexts(&database);
	put_executed(&database);
	put_waits(&database);
	put_files(&database);
	execute(&database, "COMMIT");
	return database.status ? explain(&database, error) : 0;
}

static bool is_sqlite(const char *path)
{
	const uint64_t application_id_offset = 68;
	return file_has_at(path, application_id_offset, "ptsi", strlen("ptsi"));
}

const struct exporter sqlite_exporter = { "sqlite",
					  .has_contexts = true,
					  .has_instructions = true,
					  .write = write_sqlite,
					  .takes_samples = true,
					  .takes_rows = true,
					  .is_at = is_sqlite };
