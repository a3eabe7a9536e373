// An lcov tracefile: the lines, functions and conditional branches of each source file, from DWARF
// and the code, with how often each ran.
#include "base/text.h"
#include "render/export/choice.h"
#include "render/export/executed.h"
#include "render/export/sources.h"

#define SIGNATURE \
	"# creator: ptsight\n" // so that gcov's coverage is not taken for an earlier export

enum fact_kind {
	FACT_FUNCTION,
	FACT_BRANCH,
	FACT_LINE,
	FACT_KINDS,
};

struct fact {
	struct position position;
	uint8_t kind;
	uint32_t module; // its place in the choice
	uint64_t vaddr;	 // of a branch; for a line, of the function that has this copy of it
	uint64_t count;	 // of a branch, how often it was not taken
	union {
		const char *symbol;
		uint64_t taken;
	};
	bool is_left_out; // of a branch that never ran
};

struct lcov {
	const struct summary *summary;
	bool is_partial; // so code without a count may have run, and is left out
	struct sources sources;
	VECTOR(struct fact) facts;
	struct coverage {
		uint64_t found, hit;
	} lines; // of all files

	// Of the module at hand.
	struct module *module;
	uint32_t module_number;
	struct executed_list executed;
};

static void auto_lcov(struct lcov *lcov)
{
	auto_sources(&lcov->sources);
	vector_fini(&lcov->facts);
	vector_fini(&lcov->executed.all);
}

static struct executed executed_at(const struct lcov *lcov, uint64_t vaddr)
{
	size_t after = vector_upper_bound(&lcov->executed.all, vaddr, vaddr);
	return after && lcov->executed.all.items[after - 1].vaddr == vaddr
		       ? lcov->executed.all.items[after - 1]
		       : (struct executed){ 0 };
}

static bool add_line(struct lcov *lcov, struct position position, uint64_t vaddr, uint64_t count)
{
	struct range range = symbols_find(&lcov->module->symbols, vaddr);
	struct fact fact = { position, FACT_LINE, lcov->module_number,
			     range.symbol ? range.symbol->start : range.start, count };
	return vector_push(&lcov->facts, fact);
}

static bool add_row(void *context, const struct line_row *row)
{
	struct lcov *lcov = context;
	struct position position = sources_add(&lcov->sources, &row->place);
	uint64_t most = executed_at(lcov, row->start).count;
	bool has_branch = false;
	struct x86_insn insn;
	for (uint64_t at = row->start; at < row->end && module_decode(lcov->module, at, &insn);
	     at += insn.length) {
		struct executed own = executed_at(lcov, at);
		most = MAX(most, own.count);
		if (insn.class != X86_CONDITIONAL)
			continue;
		has_branch = true;
		uint64_t not_taken = own.count - own.taken;
		if (lcov->summary->gap_count) // which may have hidden the way that it went
			not_taken = MIN(not_taken, executed_at(lcov, at + insn.length).count);
		if (!vector_push(&lcov->facts,
				 (struct fact){ position, FACT_BRANCH, lcov->module_number, at,
						not_taken, .taken = own.taken }))
			return false;
	}
	// lcov takes no branch on a line without a count.
	return (!row->is_statement && !has_branch) || add_line(lcov, position, row->start, most);
}

static bool add_functions(struct lcov *lcov)
{
	AUTO(map) struct map calls = { 0 };
	vector_each(row, &lcov->summary->rows) {
		const struct function *function =
			&lcov->summary->modules->functions.items[row->function];
		if (function->module == lcov->module &&
		    !map_count(&calls, function->vaddr, row->calls))
			return false;
	}
	vector_each(range, &lcov->module->symbols.ranges) {
		if (!range->symbol->name || range->start != range->symbol->start)
			continue;
		struct position position =
			sources_declaration(&lcov->sources, lcov->module, range->start);
		uint64_t count = map_number(&calls, range->start);
		if (position.file &&
		    (!vector_push(&lcov->facts,
				  (struct fact){ position, FACT_FUNCTION, .count = count,
						 .symbol = range->symbol->name }) ||
		     !add_line(lcov, position, range->start, count)))
			return false;
	}
	return true;
}

static bool add_inlined(void *context, const struct inlined_copy *copy)
{
	struct lcov *lcov = context;
	struct position position = sources_add(&lcov->sources, &copy->place);
	uint64_t count = executed_at(lcov, copy->entry).count;
	return vector_push(&lcov->facts, (struct fact){ position, FACT_FUNCTION, .count = count,
							.symbol = copy->name }) &&
	       add_line(lcov, position, copy->entry, count);
}

static int compare_positions(const void *one, const void *other)
{
	const struct fact *a = one, *b = other;
	return COMPARE(a->position.file, b->position.file)
		       ?: COMPARE(a->position.line, b->position.line);
}

/**
 * Optimised code can run a line of a function without its entry, and a line without any of its
 * branches. lcov 2 refuses both; it takes a function to reach up to the next one.
 */
static void settle_contradictions(struct lcov *lcov)
{
	struct fact *first = lcov->facts.items, *end = first + lcov->facts.count;
	qsort(first, lcov->facts.count, sizeof(*first), compare_positions);
	uint64_t next_count =
		0; // of the first line from here on that ran, before the next function
	for (struct fact *start = end; end > first; end = start) {
		uint64_t most[FACT_KINDS] = { 0 };
		bool has_function = false;
		if (end <= vector_last(&lcov->facts) && end->position.file != end[-1].position.file)
			next_count = 0;
		for (; start > first && !compare_positions(start - 1, end - 1); start--) {
			const struct fact *at = start - 1;
			uint64_t count = at->count + (at->kind == FACT_BRANCH ? at->taken : 0);
			most[at->kind] = MAX(most[at->kind], count);
			has_function |= at->kind == FACT_FUNCTION;
		}
		next_count = most[FACT_LINE] ?: next_count;
		for (struct fact *at = start; at < end; at++) {
			if (at->kind == FACT_FUNCTION && !most[FACT_FUNCTION])
				at->count = most[FACT_FUNCTION] = next_count;
			at->is_left_out = most[FACT_LINE] && !most[FACT_BRANCH];
		}
		next_count = has_function ? 0 : next_count;
	}
}

static int compare_facts(const void *one, const void *other, void *sources)
{
	const struct fact *a = one, *b = other;
	if (a->position.file != b->position.file)
		return strcmp(sources_path(sources, a->position.file),
			      sources_path(sources, b->position.file));
	int order = a->kind != b->kind	       ? COMPARE(a->kind, b->kind)
		    : a->kind == FACT_FUNCTION ? strcmp(a->symbol, b->symbol)
					       : 0;
	return order ?: COMPARE(a->position.line, b->position.line) ?: COMPARE(a->module, b->module) ?: COMPARE(a->vaddr, b->vaddr);
}

static void tally(struct coverage *coverage, uint64_t count)
{
	coverage->found++;
	coverage->hit += count > 0;
}

/** A comma would end the name. */
static void put_symbol(FILE *out, const char *key, uint64_t number, const char *symbol)
{
	fprintf(out, "%s:%lu,", key, number);
	AUTO(free) char *copy = strchr(symbol, ',') ? strdup(symbol) : NULL;
	for (char *at = copy; at && (at = strchr(at, ','));)
		*at = ';';
	print_line(out, "%s", copy ? copy : symbol);
}

/** The copies of a static function of a header have one name, and are one function. */
static struct coverage put_functions(const struct lcov *lcov, FILE *out, const struct fact *at,
				     const struct fact *end)
{
	struct coverage coverage = { 0 };
	while (at < end) {
		const struct fact *first = at;
		uint64_t calls = 0;
		for (; at < end && strcmp(at->symbol, first->symbol) == 0; at++)
			calls += at->count;
		if (!calls && lcov->is_partial)
			continue;
		put_symbol(out, "FN", first->position.line, first->symbol);
		put_symbol(out, "FNDA", calls, first->symbol);
		tally(&coverage, calls);
	}
	return coverage;
}

static struct coverage put_branches(const struct lcov *lcov, FILE *out, const struct fact *first,
				    const struct fact *end)
{
	struct coverage coverage = { 0 };
	unsigned block = 0;
	for (const struct fact *at = first; at < end; at++) {
		block = at > first && at[-1].position.line == at->position.line ? block + 1 : 0;
		for (unsigned way = 0; way < 2; way++) {
			uint64_t count = way ? at->taken : at->count;
			if (!count && (lcov->is_partial || at->is_left_out))
				continue;
			fprintf(out, "BRDA:%u,%u,%u,", at->position.line, block, way);
			fprintf(out, at->count || at->taken ? "%lu\n" : "-\n", count);
			tally(&coverage, count);
		}
	}
	return coverage;
}

/** A line counts as its busiest instruction does, in each function that has a copy of it. */
static struct coverage put_lines(const struct lcov *lcov, FILE *out, const struct fact *at,
				 const struct fact *end)
{
	struct coverage coverage = { 0 };
	while (at < end) {
		uint32_t line = at->position.line;
		uint64_t sum = 0;
		while (at < end && at->position.line == line) {
			const struct fact *copy = at;
			uint64_t most = 0;
			for (; at < end && at->position.line == line &&
			       at->module == copy->module && at->vaddr == copy->vaddr;
			     at++)
				most = MAX(most, at->count);
			sum += most;
		}
		if (!sum && lcov->is_partial)
			continue;
		fprintf(out, "DA:%u,%lu\n", line, sum);
		tally(&coverage, sum);
	}
	return coverage;
}

/** Returns the end of the facts of the file of @at, or @at itself if any has a count. */
static const struct fact *skip_unseen_file(const struct lcov *lcov, const struct fact *at)
{
	const struct fact *end = at;
	for (; end <= vector_last(&lcov->facts) && end->position.file == at->position.file; end++)
		if (end->kind == FACT_LINE && end->count)
			return at;
	return end;
}

/** Writes the record of the file of the fact @at, and returns the first fact of the next. */
static const struct fact *put_record(struct lcov *lcov, FILE *out, const struct fact *at)
{
	static const struct {
		const char *key;
		struct coverage (*put)(const struct lcov *lcov, FILE *out, const struct fact *first,
				       const struct fact *end);
	} sections[FACT_KINDS] = { { "FN", put_functions },
				   { "BR", put_branches },
				   { "L", put_lines } };
	const struct fact *next = lcov->is_partial ? skip_unseen_file(lcov, at) : at;
	if (next != at)
		return next;
	uint32_t file = at->position.file;
	print_line(out, "SF:%s", sources_path(&lcov->sources, file));
	struct coverage coverage;
	for (size_t kind = 0; kind < FACT_KINDS; kind++) {
		const struct fact *first = at;
		while (at <= vector_last(&lcov->facts) && at->position.file == file &&
		       at->kind == kind)
			at++;
		coverage = sections[kind].put(lcov, out, first, at);
		fprintf(out, "%sF:%lu\n%sH:%lu\n", sections[kind].key, coverage.found,
			sections[kind].key, coverage.hit);
	}
	fputs("end_of_record\n", out);
	lcov->lines.found += coverage.found;
	lcov->lines.hit += coverage.hit;
	return at;
}

static void put_comment(void *out, const char *line)
{
	print_line(out, "# %s", line);
}

struct doubts {
	FILE *out;
	const struct warning_sink *user;
};

/** genhtml will show a source file as it is then. */
static void put_doubt(void *context, const char *line)
{
	const struct doubts *doubts = context;
	put_comment(doubts->out, line);
	send_warning(doubts->user, "%s", line);
}

static int write_lcov(struct export_job *job, struct ptsight_error *error)
{
	AUTO(vector) struct choice choice = { 0 };
	AUTO(lcov) struct lcov lcov = { job->summary, .sources = { job->summary->modules } };
	lcov.is_partial = completeness_set(&job->summary->completeness) & LOSSY_OMISSIONS &
			  ~OMISSION_SET(OMISSION_SPINS);
	TRY(choice_make(&choice, job, true, error));
	fprintf(job->out, "TN:%s\n" SIGNATURE, lcov.is_partial ? "partial" : "");
	const struct warning_sink comments = { put_comment, job->out };
	export_send_caveats(job, &comments);
	if (lcov.is_partial)
		send_warning(&comments,
			     "only what is known to have run is listed, as the rest may have too");
	lcov.sources.doubts =
		&(struct warning_sink){ put_doubt,
					&(struct doubts){ job->out, job->display->warnings } };
	vector_each(module, &choice.modules) {
		lcov.module = *module;
		lcov.module_number++;
		if (!executed_in_module(&lcov.executed, job->summary, *module) ||
		    !lines_each_row((*module)->lines, add_row, &lcov) || !add_functions(&lcov) ||
		    !lines_each_inlined((*module)->lines, add_inlined, &lcov) ||
		    lcov.sources.failed)
			return fail_no_memory(error);
	}
	char names[128];
	choice_names(&choice, names, sizeof(names));
	if (!lcov.facts.count)
		return fail(error, ENODATA, "the line tables of %s are empty; rebuild with -g",
			    names);
	settle_contradictions(&lcov);
	qsort_r(lcov.facts.items, lcov.facts.count, sizeof(struct fact), compare_facts,
		&lcov.sources);

	for (const struct fact *at = lcov.facts.items; at <= vector_last(&lcov.facts);)
		at = put_record(&lcov, job->out, at);
	if (lcov.is_partial)
		snprintf(job->remark, sizeof(job->remark),
			 "%s lines are known to have run in %s, and the others are left out",
			 COUNT_TEXT(lcov.lines.hit), names);
	else
		snprintf(job->remark, sizeof(job->remark), "%s of %s lines ran in %s",
			 COUNT_TEXT(lcov.lines.hit), COUNT_TEXT(lcov.lines.found), names);
	return 0;
}

static bool is_lcov(const char *path)
{
	return FILE_STARTS_WITH(path, "TN:\n" SIGNATURE) ||
	       FILE_STARTS_WITH(path, "TN:partial\n" SIGNATURE);
}

const struct exporter lcov_exporter = { "lcov", .has_instructions = true, .write = write_lcov,
					.takes_modules = true, .is_at = is_lcov };
