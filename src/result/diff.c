// The gate of --fail-above. It passes only on figures that are known.
#include "result/diff.h"

#include "base/text.h"
#include "result/noise.h"

#define MAX_FLAW_BYTES 320

/** Fails with @flaw, which is followed by its @remedy, unless the user has allowed for it. */
static int refuse(const struct diff *diff, const char *flaw, const char *remedy,
		  struct ptsight_error *doubt)
{
	if (!diff->gate.allows_gaps)
		return fail(doubt, ENODATA, "%s%s, or judge it as it is with --allow-gaps", flaw,
			    remedy);
	send_warning(diff->warnings, "%s, and is judged as it is", flaw);
	return 0;
}

/** Fails, with the reason, if the counts of a run may not be all that it did. */
static int check_run(const struct diff *diff, int side, struct ptsight_error *doubt)
{
	if (!diff->comparison.instructions.of[side])
		return fail(doubt, ENODATA, "%c has no instructions; record it again",
			    SIDE_LETTERS[side]);

	// A choice of threads or time is fair if it was made in both.
	const struct completeness *own = &diff->runs[side].completeness;
	unsigned shared = completeness_set(&diff->runs[!side].completeness) & CHOSEN_OMISSIONS;
	char list[OMISSION_LIST_BYTES], flaw[MAX_FLAW_BYTES];
	if (!*completeness_list(own, ~shared, list))
		return 0;
	snprintf(flaw, sizeof(flaw),
		 own->omissions[OMISSION_GAPS].count && !strchr(list, ',') ? "%c has %s"
									   : "%c is partial (%s)",
		 SIDE_LETTERS[side], list);
	return refuse(diff, flaw, ", so more may have run than it shows; record it whole", doubt);
}

/** A run without an ending on record may have had any status, but is taken not to have crashed. */
static bool ended_alike(const struct completeness *a, const struct completeness *b)
{
	if (a->ending.signal != b->ending.signal)
		return false;
	return !a->ending.is_known || !b->ending.is_known ||
	       (a->ending.status == b->ending.status && a->failed_runs == b->failed_runs);
}

/** Fails if one run may have done less than the other by failing. */
static int check_endings(const struct diff *diff, struct ptsight_error *doubt)
{
	const struct completeness *a = &diff->runs[BEFORE].completeness,
				  *b = &diff->runs[AFTER].completeness;
	char flaw[MAX_FLAW_BYTES];
	if (a->failed_runs != b->failed_runs && MAX(a->failed_runs, b->failed_runs) > 1)
		snprintf(flaw, sizeof(flaw), "%s of the runs in A failed, while B has %s",
			 COUNT_TEXT(a->failed_runs), COUNT_TEXT(b->failed_runs));
	else if (!ended_alike(a, b))
		snprintf(flaw, sizeof(flaw), "A %s, while B %s", ENDING_TEXT(&a->ending),
			 ENDING_TEXT(&b->ending));
	else if (a->child_crashes != b->child_crashes)
		snprintf(flaw, sizeof(flaw), "%s of the children of A crashed, while B has %s",
			 COUNT_TEXT(a->child_crashes), COUNT_TEXT(b->child_crashes));
	else
		return 0;
	return refuse(diff, flaw, "; record runs that end alike", doubt);
}

/** What ran on one side alone has been renamed or inlined, for all that the counts can tell. */
static bool add_check(struct gate *gate, struct check check)
{
	for (int side = 0; side < SIDES && check.kind != CHECK_FUNCTION; side++)
		if (!check.instructions.of[side] && !gate->doubt.code)
			error_set(&gate->doubt, -ENODATA,
				  "%c has no count for '%s'; if it has been renamed or inlined, "
				  "choose "
				  "another %s",
				  SIDE_LETTERS[side], check.name,
				  check.kind == CHECK_MODULE ? "module" : "function");
	struct change sure = check.instructions;
	sure.of[AFTER] -= MIN(sure.of[AFTER], gate->allows_gaps ? 0 : check.noise);
	check.verdict = change_percent(check.instructions) <= check.limit ? VERDICT_PASS
			: change_percent(sure) <= check.limit		  ? VERDICT_UNKNOWN
									  : VERDICT_FAIL;
	return (check.kind == CHECK_FUNCTION && check.verdict == VERDICT_PASS) ||
	       vector_push(&gate->checks, check);
}

/** Returns the noise in @module, or for NULL in all. */
static uint64_t noise_in(const struct diff *diff, const char *module)
{
	struct noise noise = noise_find(diff);
	struct noise_sum sum = { 0 };
	vector_each(function, &diff->comparison.functions)
		if (!module || compared_is_in(&diff->comparison, function, module))
			noise_add(&sum, &noise, &diff->comparison, function);
	return noise_total(&noise, sum);
}

static bool check_named(struct diff *diff, enum check_kind kind, const char *name)
{
	struct check check = { kind, name, .limit = diff->gate.limit,
			       noise_in(diff, kind == CHECK_MODULE ? name : NULL) };
	vector_each(function, &diff->comparison.functions)
		if (kind == CHECK_MODULE && compared_is_in(&diff->comparison, function, name))
			change_add(&check.instructions, function->self);
		else if (kind == CHECK_TOTAL && compared_is_named(function, name) &&
			 diff_has_module_of(diff, function))
			change_add(&check.instructions, function->total);
	return add_check(&diff->gate, check);
}

static bool check_sums(struct diff *diff)
{
	const struct names *names = diff->symbols.all.count ? &diff->symbols : &diff->modules;
	vector_each(name, &names->all)
		if (!check_named(diff, diff->symbols.all.count ? CHECK_TOTAL : CHECK_MODULE, *name))
			return false;
	return names->all.count ||
	       add_check(&diff->gate,
			 (struct check){ CHECK_RUN, .instructions = diff->comparison.instructions,
					 .limit = diff->gate.limit, noise_in(diff, NULL) });
}

static bool check_functions(struct diff *diff)
{
	struct gate *gate = &diff->gate;
	struct change shown = { 0 };
	struct noise noise = noise_find(diff);
	vector_each(function, &diff->comparison.functions) {
		if (!diff_shows(diff, function))
			continue;
		change_add(&shown, function->self);
		const struct alias *alias = compared_alias(function);
		struct noise_sum sum = { 0 };
		noise_add(&sum, &noise, &diff->comparison, function);
		// A function that the user has named counts however small it is.
		bool counts =
			diff->symbols.all.count ||
			percent(change_size(function->self),
				diff->comparison.instructions.of[BEFORE]) >= gate->min_percent;
		if (counts &&
		    !add_check(gate, (struct check){ CHECK_FUNCTION, alias->name, alias->module,
						     function->self, gate->function_limit,
						     noise_total(&noise, sum) }))
			return false;
	}
	if (!shown.of[AFTER] && !gate->doubt.code)
		error_set(&gate->doubt, -ENODATA,
			  "none of the chosen functions ran in B; if they have been renamed or "
			  "inlined, choose others");
	return true;
}

/** One check that fails for sure decides. */
static void weigh_checks(struct diff *diff)
{
	struct gate *gate = &diff->gate;
	const struct check *doubted = NULL;
	vector_each(check, &gate->checks) {
		gate->verdict = check->verdict == VERDICT_FAIL ? VERDICT_FAIL : gate->verdict;
		doubted = doubted ?: check->verdict == VERDICT_UNKNOWN ? check : NULL;
	}
	if (!doubted || gate->verdict == VERDICT_FAIL)
		return;
	struct noise noise = noise_find(diff);
	gate->verdict = VERDICT_UNKNOWN;
	error_set(&gate->doubt, -ENODATA, "%s, and the growth could come from that; %s",
		  noise.cause, noise.remedy);
}

int diff_judge(struct diff *diff, struct ptsight_error *error)
{
	struct gate *gate = &diff->gate;
	bool has_counts = check_run(diff, BEFORE, &gate->doubt) == 0 &&
			  check_run(diff, AFTER, &gate->doubt) == 0 &&
			  check_endings(diff, &gate->doubt) == 0;
	if (has_counts && ((gate->limit >= 0 && !check_sums(diff)) ||
			   (gate->function_limit >= 0 && !check_functions(diff))))
		return fail_no_memory(error);
	if (gate->doubt.code) {
		gate->verdict = VERDICT_UNKNOWN;
		gate->checks.count = 0;
	}
	weigh_checks(diff);
	return 0;
}

bool diff_has_module_of(const struct diff *diff, const struct compared *function)
{
	vector_each(name, &diff->modules.all)
		if (compared_is_in(&diff->comparison, function, *name))
			return true;
	return !diff->modules.all.count;
}

bool diff_shows(const struct diff *diff, const struct compared *function)
{
	bool is_named = !diff->symbols.all.count;
	vector_each(name, &diff->symbols.all)
		is_named |= compared_is_named(function, *name);
	return is_named && diff_has_module_of(diff, function);
}

void auto_diff(struct diff *diff)
{
	for (int side = 0; side < SIDES; side++) {
		free(diff->runs[side].command);
		free(diff->runs[side].backend);
		free(diff->runs[side].page_figures);
	}
	vector_fini(&diff->gate.checks);
	auto_comparison(&diff->comparison);
	map_fini(&diff->found_ids);
}
