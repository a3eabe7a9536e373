// A summary as public structs. What is known of each figure is as in render/report/json.c.
#include <ptsight/profile.h>

#include "api/reading.h"
#include "api/warnings.h"
#include "base/sized.h"
#include "session/parallel/division.h"

struct ptsight_profile {
	struct reading reading;
	struct summary summary;
	struct map ids; // by function
	char warnings[WARNINGS_BYTES];
	char partial[OMISSION_LIST_BYTES];
};

DEFINE_AUTO(ptsight_profile, ptsight_profile_close)

static void list_omissions(const struct completeness *completeness, char text[OMISSION_LIST_BYTES])
{
	for (enum omission kind = 0; kind < OMISSIONS; kind++)
		if (completeness->omissions[kind].count)
			snprintf(text + strlen(text), OMISSION_LIST_BYTES - strlen(text), "%s%s",
				 *text ? "," : "", omission_key(kind));
}

int ptsight_profile_open(const char *path, const struct ptsight_trace_options *options,
			 struct ptsight_profile **out, struct ptsight_error *error)
{
	AUTO(ptsight_profile) struct ptsight_profile *profile = calloc(1, sizeof(*profile));
	TRY_MEMORY(profile, error);
	struct session *session = &profile->reading.session;
	struct summary *summary = &profile->summary;
	TRY(reading_init(&profile->reading, path, options, error));
	session->shares_work = true;
	TRY(session_open(session, error));
	TRY(session_read_with_pool(session, summary, error));
	TRY(session_check(session, summary, error));
	summary_explain(summary, &(struct warning_sink){ keep_warning, profile->warnings });
	list_omissions(&summary->completeness, profile->partial);
	for (size_t i = 0; i < summary->rows.count; i++)
		TRY_MEMORY(map_count(&profile->ids, summary->rows.items[i].function, i + 1), error);
	*out = TAKE(profile);
	return 0;
}

void ptsight_profile_close(struct ptsight_profile *profile)
{
	if (!profile)
		return;
	map_fini(&profile->ids);
	summary_fini(&profile->summary);
	reading_fini(&profile->reading);
	free(profile);
}

static uint64_t instructions_of(const struct summary *summary, uint64_t count)
{
	return figure_if(knows_instructions(summary, count), count);
}

static uint64_t cycles_of(const struct summary *summary, spent_t spent)
{
	return figure_if(summary->facts.has_cycles, spent[SPENT_CYCLES]);
}

static uint64_t time_of(const struct summary *summary, spent_t spent)
{
	return figure_if(summary->facts.has_fine_time, summary_spent_ns(summary, spent));
}

int ptsight_profile_get_totals(struct ptsight_profile *profile, struct ptsight_totals *totals,
			       struct ptsight_error *error)
{
	const struct summary *summary = &profile->summary;
	TRY(sized_check(totals->size, offsetof(struct ptsight_totals, cpu_ns), "ptsight_totals",
			error));
	const struct ending *ending = &summary->completeness.ending;
	struct ptsight_totals own = {
		.size = totals->size,
		.functions = (uint32_t)summary->rows.count,
		.threads = (uint32_t)summary->threads.count,
		.lower_bounds = summary_has_lower_bounds(summary),
		.instructions = instructions_of(summary, summary->instructions),
		.calls = figure_if(summary_knows_calls(summary), summary->calls),
		.cycles = cycles_of(summary, summary->spent),
		.time_ns = time_of(summary, summary->spent),
		.elapsed_ns = figure_if(summary->seconds >= 0,
					summary->facts.last_time_ns - summary->facts.first_time_ns),
		.gaps = summary->gap_count,
		.backend = summary->facts.backend,
		.command = summary->facts.command,
		.time_source = time_source(summary),
		.overhead_of = weight_key(summary->weight),
		.warnings = profile->warnings,
		.cpu_ns = figure_if(summary->has_cpu_time, summary->time.own.cpu_ns),
		.kernel_ns = figure_if(summary->has_cpu_time, summary->time.own.kernel_ns),
		.wait_ns = figure_if(summary->has_waits, summary->time.own.wait_ns),
		.recorder_ns = figure_if(summary->has_cpu_time, summary->time.recorder_ns),
		.time_samples = figure_if(summary->has_cpu_time, summary_time_samples(summary)),
		.waits = summary->waits.rows.count,
		.partial = profile->partial,
		.exit_status =
			figure_if(ending->is_known && !ending->signal, (uint64_t)ending->status),
		.signal = figure_if(ending->is_known, (uint64_t)ending->signal),
		.fault_address = figure_if(ending->has_address, ending->address),
		.child_crashes = summary->completeness.child_crashes,
	};
	sized_put(totals, own.size, 0, &own, sizeof(own));
	return 0;
}

static int check_id(const struct ptsight_profile *profile, uint32_t id, uint32_t least,
		    struct ptsight_error *error)
{
	if (id >= least && id <= profile->summary.rows.count)
		return 0;
	return fail(error, ERANGE, "no function has the id %u; the profile has %zu, counted from 1",
		    id, profile->summary.rows.count);
}

int ptsight_profile_get_function(struct ptsight_profile *profile, uint32_t id,
				 struct ptsight_function *function, struct ptsight_error *error)
{
	const struct summary *summary = &profile->summary;
	TRY(sized_check(function->size, offsetof(struct ptsight_function, self_cpu_ns),
			"ptsight_function", error));
	TRY(check_id(profile, id, 1, error));
	const struct row *row = &summary->rows.items[id - 1];
	const struct function *known = &summary->modules->functions.items[row->function];
	bool has_totals = !summary_is_sampled(summary);
	struct ptsight_function own = {
		.size = function->size,
		.id = id,
		.name = function_name(summary->modules, row->function),
		.module = function_module_name(summary->modules, row->function),
		.address = figure_if(known->module, known->vaddr),
		.overhead = overhead(summary, row),
		.calls = figure_if(row_knows_calls(summary, row), row->calls),
		.self_instructions = instructions_of(summary, row->self),
		.total_instructions = figure_if(has_totals, row->total),
		.self_cycles = cycles_of(summary, row->self_spent),
		.total_cycles = figure_if(has_totals, cycles_of(summary, row->total_spent)),
		.self_time_ns = time_of(summary, row->self_spent),
		.total_time_ns = figure_if(has_totals, time_of(summary, row->total_spent)),
		.self_cpu_ns = figure_if(summary->has_cpu_time, row->self_time.cpu_ns),
		.total_cpu_ns = figure_if(summary->has_cpu_time, row->total_time.cpu_ns),
		.self_kernel_ns = figure_if(summary->has_cpu_time, row->self_time.kernel_ns),
		.self_wait_ns = figure_if(summary->has_waits, row->self_time.wait_ns),
		.total_wait_ns = figure_if(summary->has_waits, row->total_time.wait_ns),
	};
	sized_put(function, own.size, 0, &own, sizeof(own));
	return 0;
}

static uint32_t id_of(const struct ptsight_profile *profile, uint32_t function)
{
	const struct map_entry *entry = map_find(&profile->ids, function);
	return entry ? (uint32_t)entry->number : PTSIGHT_NO_ID;
}

int ptsight_profile_get_wait(struct ptsight_profile *profile, uint64_t index,
			     struct ptsight_wait *wait, struct ptsight_error *error)
{
	const struct waits *waits = &profile->summary.waits;
	TRY(sized_check(wait->size, sizeof(*wait), "ptsight_wait", error));
	if (index >= waits->rows.count)
		return fail(error, ERANGE,
			    "no wait has the index %lu; the profile has %zu, counted from 0", index,
			    waits->rows.count);
	const struct wait_row *row = &waits->rows.items[index];
	const struct lock_row *lock = row->lock_count ? &waits->locks.items[row->first_lock] : NULL;
	const char *cause = wait_cause_name(row->cause, (char[WAIT_CAUSE_BYTES]){ 0 });
	struct ptsight_wait own = {
		.size = wait->size,
		.idle = row->is_idle,
		.function_id = id_of(profile, row->call.function),
		.callee_id = id_of(profile, row->call.callee),
		.wait_ns = row->ns,
		.count = row->count,
		.threads = row->threads,
		.lock_address = lock ? lock->place.lock : PTSIGHT_UNKNOWN,
		.lock_name = lock ? lock->name : NULL,
		.released_by_id = id_of(profile, lock ? lock->releaser : FUNCTION_NONE),
	};
	snprintf(own.syscall, sizeof(own.syscall), "%s", cause ? cause : "");
	sized_put(wait, own.size, 0, &own, sizeof(own));
	return 0;
}

static bool has_id(const struct summary *summary, uint32_t function, uint32_t id)
{
	return id == PTSIGHT_ANY_FUNCTION || summary->rows.items[id - 1].function == function;
}

ssize_t ptsight_profile_get_edges(struct ptsight_profile *profile, uint32_t caller_id,
				  uint32_t callee_id, struct ptsight_edge *edges, size_t edge_size,
				  size_t capacity, struct ptsight_error *error)
{
	const struct summary *summary = &profile->summary;
	TRY(sized_check(edge_size, sizeof(*edges), "ptsight_edge", error));
	TRY(check_id(profile, caller_id, PTSIGHT_ANY_FUNCTION, error));
	TRY(check_id(profile, callee_id, PTSIGHT_ANY_FUNCTION, error));
	size_t count = 0;
	vector_each(edge, &summary->edges.all) {
		if (!has_id(summary, edge->caller, caller_id) ||
		    !has_id(summary, edge->callee, callee_id) || count++ >= capacity)
			continue;
		struct ptsight_edge own = { id_of(profile, edge->caller),
					    id_of(profile, edge->callee),
					    function_name(summary->modules, edge->caller),
					    function_name(summary->modules, edge->callee),
					    edge->count };
		sized_put(edges, edge_size, count - 1, &own, sizeof(own));
	}
	return (ssize_t)count;
}
