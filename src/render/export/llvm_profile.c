// What llvm-profgen calls an unsymbolized profile, of one binary: how often each range of addresses
// ran, and each branch was taken. Addresses count from the first page of its code.
#include "render/export/choice.h"
#include "render/export/executed.h"

#define OUTSIDE 1 // llvm-profgen's address for any source in another binary

/** A range with its last instruction, or a branch. */
struct pair {
	uint64_t from, to, count;
};

struct pairs {
	VECTOR(struct pair) all;
};

struct binary {
	const struct summary *summary;
	const struct module *module;
	struct pairs ranges, branches;
};

static void auto_binary(struct binary *binary)
{
	vector_fini(&binary->ranges.all);
	vector_fini(&binary->branches.all);
}

/** Adds @pair unless it leads out of the binary; false without memory. */
static bool add_pair(struct pairs *pairs, struct pair pair)
{
	return pair.to == OUTSIDE || !pair.count || vector_push(&pairs->all, pair);
}

static const struct function *function_of(const struct binary *binary, uint32_t id)
{
	return &binary->summary->modules->functions.items[id];
}

static uint64_t address_in(const struct binary *binary, uint32_t function, uint64_t vaddr)
{
	return function_of(binary, function)->module == binary->module ? vaddr : OUTSIDE;
}

static bool add_direct_branch(struct binary *binary, const struct executed *at,
			      const struct x86_insn *insn)
{
	uint64_t target = x86_target(insn, at->vaddr);
	uint64_t count = insn->class == X86_CALL || insn->class == X86_JUMP ? at->count : at->taken;
	return !image_segment_at_vaddr(binary->module->image, target) ||
	       add_pair(&binary->branches, (struct pair){ at->vaddr, target, count });
}

/** llvm-profgen adds ranges up by instruction, so any that give the true counts will do. */
static bool add_executed(struct binary *binary)
{
	AUTO(vector) struct executed_list executed = { 0 };
	if (!executed_in_module(&executed, binary->summary, binary->module))
		return false;
	uint64_t next = 0; // where the last range may go on
	vector_each(at, &executed.all) {
		struct x86_insn insn;
		if (!module_decode(binary->module, at->vaddr, &insn))
			continue;
		if (next && at->vaddr == next && at[-1].count == at->count &&
		    at[-1].function == at->function)
			vector_last(&binary->ranges.all)->to = at->vaddr;
		else if (!vector_push(&binary->ranges.all,
				      (struct pair){ at->vaddr, at->vaddr, at->count }))
			return false;
		if (!add_direct_branch(binary, at, &insn))
			return false;
		next = at->vaddr + insn.length;
	}
	return true;
}

static bool add_indirect_calls(struct binary *binary)
{
	vector_each(call, &binary->summary->tables->instructions.indirect_calls) {
		uint32_t caller = (uint32_t)(call->site >> 32);
		uint64_t site = instruction_vaddr(function_of(binary, caller), call->site);
		struct pair pair = { address_in(binary, caller, site),
				     address_in(binary, call->callee,
						function_of(binary, call->callee)->vaddr),
				     call->count };
		if (!add_pair(&binary->branches, pair))
			return false;
	}
	return true;
}

static struct pair between_points(const struct binary *binary, uint32_t from, uint32_t to,
				  uint64_t count)
{
	const struct code_point *points = binary->summary->tables->points.all.items;
	return (struct pair){ address_in(binary, points[from].function, points[from].module_vaddr),
			      address_in(binary, points[to].function, points[to].module_vaddr),
			      count };
}

static bool add_samples(struct binary *binary)
{
	map_each(stretch, &binary->summary->tables->stretch_runs) {
		struct pair range = between_points(binary, (uint32_t)(stretch->key >> 32),
						   (uint32_t)stretch->key, stretch->number);
		if (range.from != OUTSIDE && !add_pair(&binary->ranges, range))
			return false;
	}
	vector_each(branch, &binary->summary->branch_table->all)
		if (!add_pair(&binary->branches, between_points(binary, branch->from, branch->to,
								branch->counts.count)))
			return false;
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

static int write_llvm_profile(struct export_job *job, struct ptsight_error *error)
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
	AUTO(binary) struct binary binary = { job->summary, module };
	if (!add_executed(&binary) || !add_indirect_calls(&binary) ||
	    (summary_is_sampled(job->summary) && !add_samples(&binary)))
		return fail_no_memory(error);
	if (!code || !binary.ranges.all.count)
		return fail(error, ENODATA, "the trace shows no instruction of %s; %s", names,
			    summary_is_sampled(job->summary)
				    ? "sample all kinds of branches, as perf record -b does"
				    : "choose another with --module, or widen --tid and --time");
	put_pairs(job->out, &binary.ranges, "-", ALIGN_DOWN(code->vaddr, PAGE_BYTES));
	put_pairs(job->out, &binary.branches, "->", ALIGN_DOWN(code->vaddr, PAGE_BYTES));
	snprintf(job->remark, sizeof(job->remark), "for %s", module->path);
	return 0;
}

static bool is_llvm_profile(const char *path)
{
	int length = 0;
	AUTO(file) FILE *file = fopen(path, "re");
	return file && fscanf(file, "%*[0-9]\n%*[0-9a-f]-%*[0-9a-f]:%n", &length) == 0 && length;
}

const struct exporter llvm_profile_exporter = {
	"llvm-profile",	       .has_instructions = true, .write = write_llvm_profile,
	.takes_samples = true, .takes_modules = true,	 .is_at = is_llvm_profile
};
