// What llvm-profgen calls an unsymbolized profile, of one binary: how often each range of addresses
// ran, and each branch was taken. Addresses count from the first page of its code.
#include "export/choice.h"
#include "export/executed.h"

#define OUTSIDE 1 // llvm-profgen's address for any source in another binary

/** A range with its last instruction, or a branch. */
struct pair {
	uint64_t from, to, count;
};

struct pairs {
	VECTOR(struct pair) all;
};

/** llvm-profgen adds ranges up by instruction, so any that give the true counts will do. */
static bool add_executed(struct pairs *ranges, const struct profile *profile,
			 const struct module *module)
{
	AUTO(vector) struct executed_list executed = { 0 };
	if (!executed_in_module(&executed, profile, module))
		return false;
	struct x86_insn insn;
	vector_each(at, &executed.all) {
		struct pair *last = ranges->all.count ? vector_last(&ranges->all) : NULL;
		if (last && last->count == at->count && at[-1].function == at->function &&
		    module_decode(module, last->to, &insn) && last->to + insn.length == at->vaddr)
			last->to = at->vaddr;
		else if (!vector_push(&ranges->all,
				      (struct pair){ at->vaddr, at->vaddr, at->count }))
			return false;
	}
	return true;
}

static uint64_t address_in(const struct profile *profile, const struct module *module,
			   uint32_t point)
{
	const struct code_point *at = &profile->branches.points.items[point];
	return profile->trace->modules.functions.items[at->function].module == module
		       ? at->module_vaddr
		       : OUTSIDE;
}

static bool add_stretches(struct pairs *ranges, const struct profile *profile,
			  const struct module *module)
{
	map_each(stretch, &profile->stretch_runs) {
		struct pair range = { address_in(profile, module, (uint32_t)(stretch->key >> 32)),
				      address_in(profile, module, (uint32_t)stretch->key),
				      stretch->number };
		if (range.from != OUTSIDE && range.to != OUTSIDE &&
		    !vector_push(&ranges->all, range))
			return false;
	}
	return true;
}

static bool add_branches(struct pairs *branches, const struct profile *profile,
			 const struct module *module)
{
	vector_each(branch, &profile->branches.all) {
		struct pair pair = { address_in(profile, module, branch->from),
				     address_in(profile, module, branch->to),
				     branch->counts.count };
		if (branch->is_taken && pair.to != OUTSIDE && !vector_push(&branches->all, pair))
			return false;
	}
	return true;
}

static int compare_pairs(const void *one, const void *other)
{
	const struct pair *a = one, *b = other;
	return a->from != b->from ? COMPARE(a->from, b->from) : COMPARE(a->to, b->to);
}

/** Processes that map the binary at different addresses each have pairs of their own. */
static void put_pairs(FILE *out, struct pairs *pairs, const char *sign, uint64_t base)
{
	vector_sort(&pairs->all, compare_pairs);
	size_t count = 0;
	vector_each(pair, &pairs->all) {
		if (count && compare_pairs(pair, &pairs->all.items[count - 1]) == 0)
			pairs->all.items[count - 1].count += pair->count;
		else
			pairs->all.items[count++] = *pair;
	}
	pairs->all.count = count;
	fprintf(out, "%zu\n", count);
	vector_each(pair, &pairs->all)
		fprintf(out, "%lx%s%lx:%lu\n", pair->from - base, sign, pair->to - base,
			pair->count);
}

static int write_llvm_profile(struct export_job *job, FILE *const *files,
			      struct ptsight_error *error)
{
	AUTO(vector) struct choice choice = { 0 };
	char names[128];
	TRY(choice_make(&choice, job, false, error));
	choice_names(&choice, names, sizeof(names));
	if (choice.modules.count > 1)
		return fail(error, EINVAL,
			    "an LLVM profile is of one binary; choose one of %s with --module",
			    names);

	const struct module *module = choice.modules.items[0];
	const struct segment *code = image_first_code(module->image);
	AUTO(vector) struct pairs ranges = { 0 };
	AUTO(vector) struct pairs branches = { 0 };
	if (!add_executed(&ranges, job->profile, module) ||
	    !add_stretches(&ranges, job->profile, module) ||
	    !add_branches(&branches, job->profile, module))
		return fail_no_memory(error);
	if (!code || !ranges.all.count)
		return fail(error, ENODATA, "the trace shows no instruction of %s; %s", names,
			    summary_is_sampled(job->summary)
				    ? "sample all kinds of branches, as perf record -b does"
				    : "choose another with --module");
	put_pairs(files[0], &ranges, "-", ALIGN_DOWN(code->vaddr, PAGE_BYTES));
	put_pairs(files[0], &branches, "->", ALIGN_DOWN(code->vaddr, PAGE_BYTES));
	snprintf(job->remark, sizeof(job->remark), "for %s", module->path);
	return 0;
}

static void ask(const struct export_job *job, struct profile_options *options)
{
	(void)job;
	options->with_instructions = options->with_branches = true;
}

const struct exporter llvm_profile_exporter = { "llvm-profile", .ask = ask,
						.write = write_llvm_profile, .takes_samples = true,
						.takes_modules = true };
