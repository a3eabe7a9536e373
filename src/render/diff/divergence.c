// Where two runs part, as text or JSON.
#include "flow/graph.h"
#include "render/diff/view.h"
#include "result/completeness_json.h"

#define JSON_FORMAT 1
#define SHOWN_FRAMES 20
#define SHOWN_MODULES 5

static void print_site(FILE *out, const char *lead, const struct code_site *site)
{
	const char *address = FORMATTED("0x%lx", site->address);
	const char *place = site->srcline ?: site->address ? address : NULL;
	print_line(out, "%s%s%s%s%s%s%s", lead, site->function, place ? " at " : "", place ?: "",
		   site->module ? " (" : "", site->module ?: "", site->module ? ")" : "");
}

static bool has_outcome(const struct divergence *divergence, const struct continuation *way)
{
	return divergence->is_at_branch && way->branch.flags & BRANCH_CONDITIONAL;
}

static void print_way(FILE *out, const struct divergence *divergence, int side)
{
	const struct continuation *way = &divergence->sides[side];
	const struct branch_story *branch = &way->branch;
	if (!branch->is_found) {
		fprintf(out, "\n%c has no such thread, or it finished no branch in this code.\n",
			SIDE_LETTERS[side]);
		return;
	}
	fprintf(out, "\n%c, %s instructions into thread %u,\n", SIDE_LETTERS[side],
		COUNT_TEXT(branch->instructions), branch->tid);
	if (!way->next.function)
		fputs("  finished no further branch in this code\n", out);
	else
		print_site(out,
			   !has_outcome(divergence, way)      ? "  went on in "
			   : branch->flags & BRANCH_NOT_TAKEN ? "  fell through to "
							      : "  jumped to ",
			   &way->next);
	vector_each(call, &way->calls.all) {
		fputs(call == way->calls.all.items ? "  and then called " : ", ", out);
		text_print(out, call->function);
	}
	if (way->calls.all.count)
		fputs(way->calls.all.count == NEXT_CALLS ? ", ...\n" : "\n", out);
}

static void print_runs(FILE *out, const struct divergence *divergence)
{
	char text[OMISSION_LIST_BYTES];
	for (int side = 0; side < SIDES; side++) {
		const struct run_facts *run = &divergence->runs[side];
		const struct ending *ending = &run->completeness.ending;
		print_line(out, "%c: %s%s%s%s%s", SIDE_LETTERS[side], run->path,
			   run->command ? ", " : "", run->command ?: "",
			   ending->is_known ? "; " : "",
			   ending->is_known ? ENDING_TEXT(ending) : "");
		if (run_has_lower_bounds(run))
			print_line(out, "   partial (%s), which may be the cause of any difference",
				   completeness_list(&run->completeness, LOSSY_OMISSIONS, text));
	}
	for (size_t i = 0; i < MIN(divergence->modules.count, SHOWN_MODULES); i++) {
		fputs(i ? ", " : "Compared: ", out);
		text_print(out, divergence->modules.items[i]);
	}
	fputs(divergence->modules.count > SHOWN_MODULES ? ", ...\n\n" : "\n\n", out);
}

void divergence_print_text(FILE *out, const struct divergence *divergence)
{
	print_runs(out, divergence);
	const char *shared = COUNT_TEXT(divergence->shared_branches);
	if (!divergence->is_found) {
		fprintf(out, "The runs do not part: all %s branches there went the same way.\n",
			shared);
		return;
	}
	if (divergence->is_at_branch)
		fprintf(out, "After %s equal branches, the runs part at one in\n", shared);
	else if (divergence->shared_branches)
		fprintf(out,
			"The runs part outside that code, or by a fault or a signal. The last of "
			"%s\n"
			"equal branches is in\n",
			shared);
	else
		fputs("The runs part at the start of a thread or program, in\n", out);
	const struct code_sites *stack = divergence_stack(divergence);
	for (size_t i = 0; i < MIN(stack->all.count, SHOWN_FRAMES); i++)
		print_site(out, i ? "    from " : "  ", &stack->all.items[i]);
	if (stack->all.count > SHOWN_FRAMES)
		fputs("    ...\n", out);
	for (int side = 0; side < SIDES; side++)
		print_way(out, divergence, side);
}

static void put_site(struct json_writer *json, const char *name_key, const struct code_site *site)
{
	json_put_text(json, name_key, site->function);
	json_put_text(json, "module", site->module);
	json_put_address(json, "address", site->address, site->address);
	json_put_text(json, "srcline", site->srcline);
}

static void put_sites(struct json_writer *json, const char *key, const struct code_sites *sites)
{
	json_begin_list(json, key);
	vector_each(site, &sites->all) {
		json_begin_object(json, NULL);
		put_site(json, "name", site);
		json_end_object(json);
	}
	json_end_list(json);
}

static void put_way(struct json_writer *json, const char *key, const struct divergence *divergence,
		    const struct continuation *way)
{
	if (!way->branch.is_found) {
		json_put_null(json, key);
		return;
	}
	json_begin_object(json, key);
	json_put_count(json, "pid", way->branch.pid != NO_THREAD, way->branch.pid);
	json_put_count(json, "tid", way->branch.tid != NO_THREAD, way->branch.tid);
	json_put_count(json, "instructions", true, way->branch.instructions);
	json_put_format(json, "taken", has_outcome(divergence, way), "%s",
			way->branch.flags & BRANCH_NOT_TAKEN ? "false" : "true");
	put_site(json, "function", &way->next);
	put_sites(json, "calls", &way->calls);
	json_end_object(json);
}

void divergence_print_json(FILE *out, const struct divergence *divergence)
{
	static const char *const keys[SIDES] = { "a", "b" };
	struct json_writer *json = &(struct json_writer){ out };
	json_begin_object(json, NULL);
	json_put_count(json, "format", true, JSON_FORMAT);
	for (int side = 0; side < SIDES; side++) {
		json_begin_object(json, keys[side]);
		json_put_text(json, "file", divergence->runs[side].path);
		json_put_text(json, "command", divergence->runs[side].command);
		completeness_put_json(json, &divergence->runs[side].completeness);
		json_end_object(json);
	}
	json_begin_list(json, "modules");
	vector_each(name, &divergence->modules)
		json_put_text(json, NULL, *name);
	json_end_list(json);
	json_put_count(json, "equal_branches", true, divergence->shared_branches);
	if (divergence->is_found) {
		json_begin_object(json, "divergence");
		put_site(json, "function", divergence_stack(divergence)->all.items);
		json_put_flag(json, "at_branch", divergence->is_at_branch);
		put_sites(json, "stack", divergence_stack(divergence));
		for (int side = 0; side < SIDES; side++)
			put_way(json, keys[side], divergence, &divergence->sides[side]);
		json_end_object(json);
	} else {
		json_put_null(json, "divergence");
	}
	json_end_document(json);
}
