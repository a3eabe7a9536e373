// Reading saved reports into a summary, which is then shown and compared as any other.
#include "result/saved_profiles.h"

#include <sys/stat.h>

#include "base/text.h"
#include "base/text_file.h"
#include "result/completeness_json.h"
#include "result/conditions_json.h"
#include "result/merged_functions.h"

#define MAX_PROFILE_BYTES (1ul << 30)

struct sum {
	struct summary *summary; // its rows are by function until the end
	struct merged_functions functions;
	struct map edges, files;
	size_t count;

	// Of the profile at hand.
	struct map ids; // ours, by its own
	bool is_damaged;
};

static void auto_sum(struct sum *sum)
{
	merged_functions_fini(&sum->functions);
	map_fini(&sum->edges);
	map_fini(&sum->files);
	map_fini(&sum->ids);
}

static bool has(const json_t *object, const char *key)
{
	return json_is_integer(json_object_get(object, key));
}

/** A figure that may be null is then 0. */
static uint64_t count_of(struct sum *sum, const json_t *object, const char *key, bool may_be_null)
{
	json_int_t count = json_integer_value(json_object_get(object, key));
	sum->is_damaged |= count < 0 || (!may_be_null && !has(object, key));
	return (uint64_t)count;
}

/** Ticks are nanoseconds here. */
static spent_t spent_of(struct sum *sum, const json_t *object, const char *cycles,
			const char *time_ns)
{
	return (spent_t){ count_of(sum, object, cycles, true),
			  count_of(sum, object, time_ns, true) };
}

static struct times times_of(struct sum *sum, const json_t *object, const char *cpu_ns,
			     const char *kernel_ns, const char *wait_ns)
{
	return (struct times){ count_of(sum, object, cpu_ns, true),
			       count_of(sum, object, kernel_ns, true),
			       count_of(sum, object, wait_ns, true) };
}

static struct time_totals time_totals_of(struct sum *sum, const json_t *object)
{
	struct time_totals totals = { times_of(sum, object, "cpu_ns", "kernel_ns", "wait_ns"),
				      count_of(sum, object, "recorder_ns", true),
				      count_of(sum, object, "descheduled_ns", true),
				      count_of(sum, object, "time_samples", true),
				      (uint64_t)json_integer_value(
					      json_object_get(object, "unsampled_ns")) };
	totals.user_samples -= MIN(totals.user_samples, totals.own.kernel_ns / SAMPLE_PERIOD_NS);
	return totals;
}

/** These return false without memory, or if the profile is damaged. */
static bool add_symbols(struct sum *sum, const json_t *symbols, uint64_t *instructions)
{
	for (size_t i = 0; i < json_array_size(symbols); i++) {
		const json_t *symbol = json_array_get(symbols, i);
		uint32_t id = merged_function(&sum->functions, symbol, &sum->is_damaged);
		struct map_entry *entry =
			id ? map_ensure(&sum->ids, count_of(sum, symbol, "id", false)) : NULL;
		if (!entry || !vector_extend(&sum->summary->rows, (size_t)id + 1))
			return false;
		entry->number = id;
		struct row *row = &sum->summary->rows.items[id];
		row->function = id;
		row->calls += count_of(sum, symbol, "calls", false);
		row->self += count_of(sum, symbol, "self_instructions", false);
		row->total += count_of(sum, symbol, "total_instructions", false);
		row->self_spent += spent_of(sum, symbol, "self_cycles", "self_time_ns");
		row->total_spent += spent_of(sum, symbol, "total_cycles", "total_time_ns");
		times_add(&row->self_time,
			  times_of(sum, symbol, "self_cpu_ns", "self_kernel_ns", "self_wait_ns"));
		times_add(&row->total_time,
			  times_of(sum, symbol, "total_cpu_ns", "", "total_wait_ns"));
		*instructions += count_of(sum, symbol, "self_instructions", false);
	}
	return true;
}

/** Returns our function for the profile's id at @key, or FUNCTION_NONE. */
static uint32_t function_of(struct sum *sum, const json_t *object, const char *key)
{
	return (uint32_t)map_number(&sum->ids, count_of(sum, object, key, true));
}

static bool add_edges(struct sum *sum, const json_t *edges)
{
	for (size_t i = 0; i < json_array_size(edges); i++) {
		const json_t *edge = json_array_get(edges, i);
		uint32_t caller = function_of(sum, edge, "caller_id"),
			 callee = function_of(sum, edge, "callee_id");
		if (caller && callee &&
		    !map_count(&sum->edges, key_of_pair(caller, callee),
			       count_of(sum, edge, "calls", false)))
			return false;
	}
	return true;
}

/** A lock with a name is the same in every run, whatever its address. */
static bool add_lock(struct sum *sum, const struct wait_row *wait, const json_t *lock)
{
	struct wait_place place = { wait->call, wait->cause };
	const char *name = text_of(lock, "name"), *address = text_of(lock, "address");
	place.pid = (uint32_t)count_of(sum, lock, "pid", false);
	place.lock = address ? strtoull(address, NULL, 16) : 0;
	struct lock_row row = { place,
				NULL,
				function_of(sum, lock, "released_by_id"),
				count_of(sum, lock, "wait_ns", false),
				count_of(sum, lock, "count", false),
				wait->is_idle };
	if (!name)
		return waits_add_lock(&sum->summary->waits, row);
	uint64_t key = hash_text(0, name, strlen(name));
	struct map_entry *kept = map_ensure(&sum->summary->store->tables.lock_names, key);
	if (!kept || (!kept->pointer && !(kept->pointer = strdup(name))))
		return false;
	row.name = kept->pointer;
	return waits_add_lock(&sum->summary->waits, row);
}

static bool add_waits(struct sum *sum, const json_t *waits)
{
	for (size_t i = 0; i < json_array_size(waits); i++) {
		const json_t *wait = json_array_get(waits, i),
			     *locks = json_object_get(wait, "locks");
		struct wait_row row = { { function_of(sum, wait, "function_id"),
					  function_of(sum, wait, "callee_id") },
					wait_cause_of(text_of(wait, "syscall")),
					json_is_true(json_object_get(wait, "idle")),
					count_of(sum, wait, "wait_ns", false),
					count_of(sum, wait, "count", false),
					count_of(sum, wait, "threads", false) };
		if (!row.call.function)
			continue;
		if (!waits_add_row(&sum->summary->waits, row))
			return false;
		for (size_t k = 0; k < json_array_size(locks); k++)
			if (!add_lock(sum, &row, json_array_get(locks, k)))
				return false;
	}
	return true;
}

static struct task_name name_of(struct sum *sum, const json_t *task)
{
	struct task_name name = {
		has(task, "pid") ? (uint32_t)count_of(sum, task, "pid", false) : NO_THREAD,
		has(task, "tid") ? (uint32_t)count_of(sum, task, "tid", false) : NO_THREAD
	};
	snprintf(name.name, sizeof(name.name), "%s",
		 text_of(task, "name") ? text_of(task, "name") : "");
	return name;
}

static bool add_tasks(struct sum *sum, const json_t *threads, const json_t *processes)
{
	for (size_t i = 0; i < json_array_size(threads); i++) {
		const json_t *task = json_array_get(threads, i);
		struct thread_summary thread = { name_of(sum, task),
						 count_of(sum, task, "instructions", false),
						 count_of(sum, task, "calls", false),
						 spent_of(sum, task, "cycles", "time_ns"),
						 .time = time_totals_of(sum, task) };
		if (!vector_push(&sum->summary->threads, thread))
			return false;
	}
	for (size_t i = 0; i < json_array_size(processes); i++) {
		const json_t *task = json_array_get(processes, i);
		struct process_summary process = { name_of(sum, task),
						   count_of(sum, task, "instructions", false),
						   count_of(sum, task, "calls", false),
						   count_of(sum, task, "threads", false),
						   time_totals_of(sum, task).own };
		if (!vector_push(&sum->summary->processes, process))
			return false;
	}
	return true;
}

/** Cycles and times add up only if every run has them, and from the same source. */
static bool add_totals(struct sum *sum, const json_t *profile, const json_t *totals)
{
	struct summary *summary = sum->summary;
	const char *backend = text_of(profile, "backend");
	if (!sum->count++ && backend && !(summary->facts.backend = strdup(backend)))
		return false;
	bool is_alike = backend && summary->facts.backend
				? strcmp(backend, summary->facts.backend) == 0
				: backend == summary->facts.backend;
	if (!is_alike)
		free(TAKE(summary->facts.backend));
	summary->facts.has_cycles &= is_alike && has(totals, "cycles");
	summary->facts.has_fine_time &= is_alike && has(totals, "time_ns");
	summary->has_cpu_time &= has(totals, "cpu_ns");
	summary->has_waits &= has(totals, "wait_ns");
	struct time_totals time = time_totals_of(sum, totals);
	time_totals_add_scaled(&summary->time, &time, 1);
	struct completeness completeness;
	completeness_read_json(&completeness, profile);
	completeness_join(&summary->completeness, &completeness, sum->count == 1);
	summary->instructions += count_of(sum, totals, "instructions", false);
	summary->calls += count_of(sum, totals, "calls", false);
	summary->spent += spent_of(sum, totals, "cycles", "time_ns");
	summary->facts.trace_bytes += count_of(sum, totals, "trace_bytes", false);
	for (size_t kind = 0; kind < GAP_KINDS; kind++) {
		uint64_t gaps =
			count_of(sum, json_object_get(profile, "gaps"), gap_key(kind), false);
		summary->gaps[kind] += gaps;
		summary->gap_count += gaps;
	}
	return true;
}

static int check_new(struct sum *sum, const char *path, struct ptsight_error *error)
{
	struct stat status;
	if (stat(path, &status) < 0)
		return fail_errno(error, "cannot open %s", path);
	uint64_t key = hash_mix(status.st_dev, status.st_ino);
	const char *earlier = map_get(&sum->files, key);
	if (earlier)
		return fail(error, EINVAL, "%s and %s are the same file; leave one out", earlier,
			    path);
	return map_put(&sum->files, key, (void *)path) ? 0 : fail_no_memory(error);
}

/** Stores the report at @path, which messages call @name. */
static int load_profile(const char *path, const char *name, json_t **profile,
			struct ptsight_error *error)
{
	AUTO(text_file) struct text_file file = { 0 };
	TRY(text_file_read(&file, path, MAX_PROFILE_BYTES, error));
	json_error_t problem;
	if (!(*profile = json_loads(file.next, 0, &problem)))
		return fail(error, EINVAL,
			    "%s is no whole profile, as line %d is not valid JSON: %s; make one "
			    "with report --json",
			    name, problem.line, problem.text);
	if (!json_object_get(*profile, "symbols") ||
	    !has(json_object_get(*profile, "totals"), "threads") ||
	    json_integer_value(json_object_get(*profile, "format")) != JSON_FORMAT)
		return fail(
			error, EINVAL,
			"%s is JSON, but no profile as report --json writes it; make one with that",
			name);
	return 0;
}

static int add_profile(struct sum *sum, const json_t *profile, const char *name,
		       struct ptsight_error *error)
{
	const json_t *totals = json_object_get(profile, "totals"),
		     *symbols = json_object_get(profile, "symbols");
	if (has(totals, "samples"))
		return fail(error, EINVAL, "%s is a profile of samples, which %s", name,
			    sum->files.count ? "do not add up with counts; leave it out"
					     : "cannot be read back; name its trace");

	uint64_t instructions = 0;
	map_fini(&sum->ids);
	bool is_added = add_totals(sum, profile, totals) &&
			add_symbols(sum, symbols, &instructions) &&
			add_edges(sum, json_object_get(profile, "edges")) &&
			add_waits(sum, json_object_get(profile, "waits")) &&
			add_tasks(sum, json_object_get(profile, "threads"),
				  json_object_get(profile, "processes"));
	if (sum->is_damaged)
		return fail(error, EINVAL,
			    "the profile %s is damaged; make it again with report --json", name);
	if (is_added && instructions != count_of(sum, totals, "instructions", false))
		return fail(error, EINVAL,
			    "the profile %s lacks some of its functions; make it again without "
			    "--symbol and --module",
			    name);
	return is_added ? 0 : fail_no_memory(error);
}

static bool conclude(struct sum *sum)
{
	struct summary *summary = sum->summary;
	size_t count = 0;
	vector_each(row, &summary->rows)
		if (row->function) {
			row->self_spent[SPENT_CYCLES] *= summary->facts.has_cycles;
			row->self_time.cpu_ns *= summary->has_cpu_time;
			summary->rows.items[count++] = *row;
		}
	summary->rows.count = count;
	waits_put_in_order(&summary->waits, summary->modules);
	summary->waits.rows.count *= summary->has_waits;
	return summary_put_in_order(summary, &sum->edges);
}

static void warn_of_rest(const json_t *profile, const char *name, bool has_tree,
			 const struct warning_sink *warnings)
{
	if (json_array_size(json_object_get(profile, "watches")) ||
	    (json_object_get(profile, "tree") && !has_tree))
		send_warning(warnings, "the watches %sof %s are left out",
			     has_tree ? "" : "and the tree ", name);
}

/** What only some runs have is known until one without it comes. */
static bool begin(struct sum *sum, struct summary *summary, struct ranking ranking)
{
	struct saved_store *store = calloc(1, sizeof(*store));
	*summary = (struct summary){
		.store = store,
		.origin.is_saved = true,
		.setup = { .is_ordered = true, .has_pt = true, .clock.multiplier = 1 },
		.facts = { .has_cycles = true, .has_fine_time = true },
		.ranking = ranking,
		.seconds = -1,
		.has_cpu_time = true,
		.has_waits = true
	};
	if (!store)
		return false;
	summary->modules = &store->modules;
	summary->tables = &store->tables;
	*sum = (struct sum){ summary, { &store->modules, json_object(), json_object() } };
	return modules_init(&store->modules, "");
}

int saved_profiles_add_up(struct summary *summary, const struct names *paths,
			  struct ranking ranking, const struct warning_sink *warnings,
			  struct ptsight_error *error)
{
	AUTO(sum) struct sum sum = { 0 };
	TRY_MEMORY(begin(&sum, summary, ranking), error);
	vector_each(path, &paths->all) {
		AUTO(json) json_t *profile = NULL;
		TRY(check_new(&sum, *path, error));
		TRY(load_profile(*path, *path, &profile, error));
		TRY(add_profile(&sum, profile, *path, error));
		warn_of_rest(profile, *path, false, warnings);
	}
	return conclude(&sum) && asprintf(&summary->facts.command, "the sum of %zu profile%s",
					  sum.count, plural(sum.count)) >= 0
		       ? 0
		       : fail_no_memory(error);
}

int saved_profile_read(struct summary *summary, const char *path, const char *name,
		       const enum tree_roots *roots, struct ranking ranking,
		       const struct warning_sink *warnings, struct ptsight_error *error)
{
	AUTO(sum) struct sum sum = { 0 };
	AUTO(json) json_t *profile = NULL;
	TRY_MEMORY(begin(&sum, summary, ranking), error);
	TRY(load_profile(path, name, &profile, error));
	TRY(add_profile(&sum, profile, name, error));
	const char *command = text_of(profile, "command");
	const json_t *seconds = json_object_get(json_object_get(profile, "totals"), "seconds");
	summary->facts.conditions = conditions_read_json(profile);
	summary->shows_scripts = json_is_true(json_object_get(profile, "script_view"));
	summary->origin.mostly_waits = json_is_true(json_object_get(profile, "mostly_waiting"));
	summary->seconds = json_is_number(seconds) ? json_number_value(seconds) : -1;
	if (!conclude(&sum) || (command && !(summary->facts.command = strdup(command))) ||
	    (roots && !saved_tree_read(summary, profile, *roots)))
		return fail_no_memory(error);
	warn_of_rest(profile, name, summary_has_tree(summary), warnings);
	return 0;
}
