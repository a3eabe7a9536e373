// The Callgrind format, version 1: each function's own cost by instruction and line, and the cost
// of its calls.
#include "base/text.h"
#include "render/export/contexts.h"
#include "render/export/executed.h"
#include "render/export/export.h"
#include "render/export/sources.h"

#define SIGNATURE "# callgrind format\nversion: 1\ncreator: ptsight"

#define ROOT 0 // the number of the caller of all outermost frames

/** All calls from one function to another, which are numbers of the roster. */
struct call {
	uint32_t caller, callee;
	uint64_t count;
	struct cost cost; // but for those during which the callee was already running
};

struct callgrind {
	FILE *out;
	const struct summary *summary;
	struct roster roster;
	struct sources sources;
	struct executed_list executed;
	VECTOR(struct call) calls;
	struct map call_indexes; // plus one
	struct map declared;	 // the names that have been spelt out, by their letter and number
	uint32_t file;		 // of the next line of costs
	bool failed;		 // memory ran out
};

static void auto_callgrind(struct callgrind *callgrind)
{
	auto_roster(&callgrind->roster);
	auto_sources(&callgrind->sources);
	vector_fini(&callgrind->executed.all);
	vector_fini(&callgrind->calls);
	map_fini(&callgrind->call_indexes);
	map_fini(&callgrind->declared);
}

static bool add_call(struct callgrind *callgrind, struct call call)
{
	struct call *known =
		map_item(&callgrind->call_indexes, key_of_pair(call.caller, call.callee),
			 &callgrind->calls, (struct call){ call.caller, call.callee });
	if (!known)
		return false;
	known->count += call.count;
	cost_add(&known->cost, call.cost);
	return true;
}

/** What a function had in contexts beyond the limit is known, but not under whom. */
static bool add_omitted_calls(struct callgrind *callgrind)
{
	const struct roster *roster = &callgrind->roster;
	AUTO(free) struct call *told = calloc(roster->rows.count + 1, sizeof(*told));
	if (!told)
		return false;
	vector_each(call, &callgrind->calls) {
		told[call->callee].count += call->count;
		cost_add(&told[call->callee].cost, call->cost);
	}
	uint32_t omitted = roster_number(roster, FUNCTION_OMITTED);
	vector_each(row, &callgrind->summary->rows) {
		uint32_t callee = roster_number(roster, row->function);
		struct call rest = { omitted, callee, row->calls - told[callee].count,
				     row_total_cost(row) };
		cost_add_scaled(&rest.cost, told[callee].cost, UINT64_MAX);
		if ((rest.count || cost_has_metrics(&rest.cost)) && !add_call(callgrind, rest))
			return false;
	}
	return true;
}

static int compare_calls(const void *one, const void *other)
{
	const struct call *a = one, *b = other;
	return COMPARE(key_of_pair(a->caller, a->callee), key_of_pair(b->caller, b->callee));
}

/** Also stores the cost of what ran without any frame. */
static bool gather_calls(struct callgrind *callgrind, const struct tree *tree,
			 struct cost *frameless)
{
	AUTO(vector) struct contexts contexts = { 0 };
	if (!contexts_make(&contexts, tree, &callgrind->roster))
		return false;
	const struct context *all = contexts.all.items;
	*frameless = all->self;
	for (size_t i = 1; i < contexts.all.count; i++)
		if (!add_call(callgrind, (struct call){ all[all[i].parent].function,
							all[i].function, all[i].calls,
							all[i].is_recursive ? (struct cost){ 0 }
									    : all[i].total }))
			return false;
	if (tree_has_overflowed(tree) && !add_omitted_calls(callgrind))
		return false;
	vector_sort(&callgrind->calls, compare_calls);
	return true;
}

/** Prints KEY=(NUMBER), and the first time also what that stands for. */
static void put_name(struct callgrind *callgrind, const char *key, char kind, uint32_t number,
		     const char *name)
{
	struct map_entry *declared = map_ensure(&callgrind->declared, key_of_pair(kind, number));
	callgrind->failed |= !declared;
	fprintf(callgrind->out, "%s=(%u)", key, number + 1);
	if (declared && !declared->number++) {
		putc(' ', callgrind->out);
		text_print(callgrind->out, name && *name ? name : "???");
	}
	putc('\n', callgrind->out);
}

static void put_file(struct callgrind *callgrind, const char *key, uint32_t file)
{
	put_name(callgrind, key, 's', file, sources_path(&callgrind->sources, file));
}

static uint32_t id_of(const struct callgrind *callgrind, uint32_t number)
{
	return number == ROOT ? FUNCTION_NONE : callgrind->roster.rows.items[number - 1].function;
}

static const struct function *function_of(const struct callgrind *callgrind, uint32_t number)
{
	return &callgrind->summary->modules->functions.items[id_of(callgrind, number)];
}

/** Names a function, or with @is_callee the target of a call. Returns where it is declared. */
static struct position put_function(struct callgrind *callgrind, uint32_t number, bool is_callee)
{
	const struct function *function = function_of(callgrind, number);
	struct module *module = function->module;
	struct position position =
		sources_declaration(&callgrind->sources, module, function->vaddr);
	put_name(callgrind, is_callee ? "cob" : "ob", 'o', module ? module->id + 1 : 0,
		 module ? module->path : NULL);
	// callgrind_annotate shortens paths under the current folder, but not those of callees.
	if (!is_callee || position.file != callgrind->file)
		put_file(callgrind, is_callee ? "cfi" : "fl", position.file);
	put_name(callgrind, is_callee ? "cfn" : "fn", 'f', number,
		 number == ROOT
			 ? "[root]"
			 : function_name(callgrind->summary->modules, id_of(callgrind, number)));
	return position;
}

static void enter_file(struct callgrind *callgrind, uint32_t file, uint32_t own_file)
{
	if (file != callgrind->file)
		put_file(callgrind, file == own_file ? "fe" : "fi", file);
	callgrind->file = file;
}

/** Ends the line with the figures. Readers take those that are missing at the end for 0. */
static void put_metrics(FILE *out, const struct summary *summary, const struct cost *cost, bool all)
{
	enum metric last = METRICS - 1;
	while (!all && last && !cost_metric(cost, last))
		last--;
	for (enum metric metric = 0; metric <= last; metric++)
		if (summary_has_metric(summary, metric))
			fprintf(out, " %lu", cost_metric(cost, metric));
	putc('\n', out);
}

static void put_cost(const struct callgrind *callgrind, uint64_t vaddr, uint32_t line,
		     struct cost cost)
{
	fprintf(callgrind->out, "0x%lx %u", vaddr, line);
	put_metrics(callgrind->out, callgrind->summary, &cost, false);
}

/** One function's side of the work. */
struct body {
	const struct executed *first, *end;
	struct module *module;
	uint32_t file;
	struct map sites; // from the target of direct branches to the only one, or else NULL
};

static void auto_body(struct body *body)
{
	map_fini(&body->sites);
}

static void note_site(struct callgrind *callgrind, struct body *body, const struct executed *at)
{
	struct x86_insn insn;
	if (!module_decode(body->module, at->vaddr, &insn) ||
	    (insn.class != X86_CALL && insn.class != X86_JUMP))
		return;
	uint64_t target = x86_target(&insn, at->vaddr);
	callgrind->failed |=
		!map_put(&body->sites, target, map_find(&body->sites, target) ? NULL : (void *)at);
}

/** The rest of @self has no address: the cycles, and the stubs that led to the function. */
static void put_own_costs(struct callgrind *callgrind, struct body *body, struct cost self)
{
	struct cost placed = { 0 };
	for (const struct executed *at = body->first; at < body->end; at++)
		cost_add(&placed, (struct cost){ at->count, .time = at->time });
	if (placed.instructions >
	    self.instructions) // a stub, whose targets have been charged with it
		body->first = body->end;
	else
		cost_add_scaled(&self, placed, UINT64_MAX);
	if (cost_has_metrics(&self))
		put_cost(callgrind, 0, 0, self);
	for (const struct executed *at = body->first; at < body->end; at++) {
		struct position position =
			sources_locate(&callgrind->sources, body->module, at->vaddr);
		enter_file(callgrind, position.file ? position.file : body->file, body->file);
		put_cost(callgrind, at->vaddr, position.line,
			 (struct cost){ at->count, .time = at->time });
		note_site(callgrind, body, at);
	}
}

static void put_call(struct callgrind *callgrind, const struct body *body, const struct call *call)
{
	// The tree does not tell sites apart, so a call has one only if that made all of them.
	const struct function *callee = function_of(callgrind, call->callee);
	const struct executed *site =
		callee->module == body->module ? map_get(&body->sites, callee->vaddr) : NULL;
	uint64_t vaddr = site && site->count == call->count ? site->vaddr : 0;
	struct position from = vaddr ? sources_locate(&callgrind->sources, body->module, vaddr)
				     : (struct position){ 0 };
	// Readers take code from another file for a function of its own, which has no callers.
	enter_file(callgrind, body->file, body->file);
	struct position to = put_function(callgrind, call->callee, true);

	// After calls=0, callgrind_annotate would take the cost for the caller's own.
	fprintf(callgrind->out, "calls=%lu 0x%lx %u\n", MAX(call->count, 1), callee->vaddr,
		to.line);
	put_cost(callgrind, vaddr, from.file == body->file ? from.line : 0, call->cost);
}

static void put_functions(struct callgrind *callgrind, struct cost frameless)
{
	size_t next_call = 0;
	const struct executed *next = callgrind->executed.all.items,
			      *end = next + callgrind->executed.all.count;
	for (uint32_t number = ROOT; number <= callgrind->roster.rows.count; number++) {
		struct cost self = number == ROOT
					   ? frameless
					   : row_cost(&callgrind->roster.rows.items[number - 1]);
		const struct executed *first = next;
		while (next < end && next->function == id_of(callgrind, number))
			next++;
		size_t first_call = next_call;
		while (next_call < callgrind->calls.count &&
		       callgrind->calls.items[next_call].caller == number)
			next_call++;
		if (!cost_has_metrics(&self) && first_call == next_call)
			continue;

		putc('\n', callgrind->out);
		callgrind->file = put_function(callgrind, number, false).file;
		AUTO(body)
		struct body body = { first, next, function_of(callgrind, number)->module,
				     callgrind->file };
		put_own_costs(callgrind, &body, self);
		for (size_t i = first_call; i < next_call; i++)
			put_call(callgrind, &body, &callgrind->calls.items[i]);
		enter_file(callgrind, body.file, body.file);
	}
}

static void put_totals(FILE *out, const char *key, const struct summary *summary)
{
	struct cost cost = summary_cost(summary);
	fprintf(out, "%s:", key);
	put_metrics(out, summary, &cost, true);
}

static void put_caveat(void *out, const char *line)
{
	print_line(out, "desc: Incomplete: %s", line);
}

static void put_header(FILE *out, const struct export_job *job)
{
	static const char *const events[METRICS] = { "Ir", "Cycles", "CpuNs", "WaitNs" };
	const struct summary *summary = job->summary;
	fprintf(out, SIGNATURE " %s\n", ptsight_version());
	if (summary->facts.command && *summary->facts.command)
		print_line(out, "cmd: %s", summary->facts.command);
	export_send_caveats(job, &(struct warning_sink){ put_caveat, out });
	if (tree_has_overflowed(&job->summary->tables->tree))
		fputs("desc: Callers: " OVERFLOW_CAVEAT "\n", out);
	if (summary->facts.has_cycles && time_source(job->summary))
		fprintf(out, "desc: Source of cycles: %s\n", time_source(job->summary));
	if (summary_has_metric(job->summary, METRIC_CPU_NS))
		fputs("desc: Time: " CPU_TIME_CAVEAT "\n", out);
	fputs("positions: instr line\nevents:", out);
	for (enum metric metric = 0; metric < METRICS; metric++)
		if (summary_has_metric(job->summary, metric))
			fprintf(out, " %s", events[metric]);
	putc('\n', out);
	put_totals(out, "summary", job->summary);
}

static int write_callgrind(struct export_job *job, struct ptsight_error *error)
{
	AUTO(callgrind)
	struct callgrind callgrind = { job->out, job->summary,
				       .sources.modules = job->summary->modules };
	struct cost frameless;
	TRY_MEMORY(
		roster_make(&callgrind.roster, job->summary) &&
			gather_calls(&callgrind, &job->summary->tables->tree, &frameless) &&
			executed_by_function(&callgrind.executed, job->summary, &callgrind.roster),
		error);
	put_header(job->out, job);
	put_functions(&callgrind, frameless);
	put_totals(job->out, "\ntotals", job->summary);
	return callgrind.failed || callgrind.sources.failed ? fail_no_memory(error) : 0;
}

static bool is_callgrind(const char *path)
{
	return FILE_STARTS_WITH(path, SIGNATURE);
}

const struct exporter callgrind_exporter = { "callgrind", .has_contexts = true,
					     .has_instructions = true, .write = write_callgrind,
					     .is_at = is_callgrind };
