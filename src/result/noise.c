// Growth in a file that has been rebuilt is never taken for noise.
#include "result/noise.h"

#include "base/text.h"

#define SEED_PERCENT 3	 // of a run, that seeds and addresses may add to unchanged code
#define LIBRARY_FACTOR 3 // by which a string function may be slower near the end of a page

#define RECORD_REPEATABLY "record both with --repeatable"

static bool is_unchanged(const struct compared_module *module)
{
	return module->builds[BEFORE].build_id_size && !module->has_many_builds &&
	       identities_equal(&module->builds[BEFORE], &module->builds[AFTER]);
}

static bool are_all_unchanged(const struct comparison *comparison)
{
	vector_each(module, &comparison->modules)
		if (module->builds[BEFORE].build_id_size && module->names[AFTER] &&
		    !is_unchanged(module))
			return false;
	return true;
}

static const char *find_difference(const struct conditions *a, const struct conditions *b)
{
	if (a->is_repeatable != b->is_repeatable)
		return "only one run was repeatable";
	if (a->cpu != b->cpu)
		return "the runs had different CPUs";
	if (!a->is_repeatable)
		return a->has_random_addresses || b->has_random_addresses
			       ? "the runs had random addresses and seeds"
		       : a->environment != b->environment ? "the runs had different environments"
							  : "the runs had random seeds";
	return a->environment != b->environment ? "the runs had different search paths"
	       : a->folder != b->folder		? "the runs were in different folders"
						: NULL;
}

struct noise noise_find(const struct diff *diff)
{
	const struct run_facts *runs = diff->runs;
	const struct conditions *a = &runs[BEFORE].conditions, *b = &runs[AFTER].conditions;
	if (!a->is_known || !b->is_known)
		return (struct noise){ 0 };
	bool are_repeatable = a->is_repeatable && b->is_repeatable;
	struct noise noise = {
		find_difference(a, b),
		are_repeatable ? "record both in one job and folder" : RECORD_REPEATABLY,
		!are_repeatable && (a->cpu != b->cpu || a->environment != b->environment ||
				    a->has_random_addresses || b->has_random_addresses),
		a->cpu != b->cpu,
		a->cpu != b->cpu || a->environment != b->environment,
		.allowance = diff->comparison.instructions.of[BEFORE] / 100 * SEED_PERCENT,
	};
	if (!runs[BEFORE].has_races || !runs[AFTER].has_races)
		return noise.cause ? noise : (struct noise){ 0 };
	noise.is_unbounded = runs[BEFORE].command_hash == runs[AFTER].command_hash &&
			     are_all_unchanged(&diff->comparison);
	noise.cause = "threads raced";
	noise.remedy =
		are_repeatable ? "judge with --symbol a function that waits for no other thread"
			       : RECORD_REPEATABLY
			", and judge with --symbol a function that waits for no other thread";
	return noise;
}

static bool is_loader(const char *name)
{
	return starts_with(name, "ld-");
}

static bool is_c_library(const char *name)
{
	return starts_with(name, "libc.so") || starts_with(name, "libm.so") || is_loader(name);
}

void noise_add(struct noise_sum *sum, const struct noise *noise,
	       const struct comparison *comparison, const struct compared *function)
{
	const struct compared_module *module = &comparison->modules.items[function->module];
	if (!change_is_growth(function->self) || !is_unchanged(module))
		return;
	bool is_called_alike =
		!change_size(function->calls) &&
		function->self.of[AFTER] / LIBRARY_FACTOR <= function->self.of[BEFORE];
	bool is_other_variant = noise->has_other_cpu && !function->as[BEFORE].name;
	const char *name = module->names[AFTER];
	bool is_swayed = name && ((noise->sways_loader && is_loader(name)) ||
				  (noise->sways_library && is_c_library(name) &&
				   (is_called_alike || is_other_variant)));
	*(is_swayed ? &sum->in_library : &sum->elsewhere) += change_size(function->self);
}
