// A profile from sampled branch stacks (LBR). Each figure is exact for the stretches that the
// samples cover, and says nothing of the rest.
#include <linux/perf_event.h>

#include "profile/profile.h"

#define MAX_STRETCH_BYTES (1u << 20)

static struct branch_run read_entry(struct profile *profile, struct view *view,
				    const struct perf_branch_entry *entry)
{
	struct graph *graph = profile->trace->graph;
	return (struct branch_run){
		points_locate(&profile->tables.points, graph, view, entry->from),
		points_locate(&profile->tables.points, graph, view, entry->to),
		branch_entry_flags(entry),
		entry->cycles,
	};
}

static const struct function *function_of(const struct profile *profile, uint32_t point)
{
	return &profile->trace->modules.functions
			.items[profile->tables.points.all.items[point].function];
}

/** Returns the x86 code at @point and its mode, or NULL. */
static const uint8_t *code_at(const struct profile *profile, uint32_t point, size_t *size,
			      enum x86_mode *mode)
{
	const struct module *module = function_of(profile, point)->module;
	const struct image *image = module ? module->image : NULL;
	if (!image || (image->machine != EM_X86_64 && image->machine != EM_386))
		return NULL;
	*mode = image->machine == EM_386 ? X86_MODE_32 : X86_MODE_64;
	return image_bytes_at(image, profile->tables.points.all.items[point].module_vaddr, size);
}

/** Counts the instructions from @first to @last, inclusive; 0 if they cannot have run in a row. */
static uint64_t count_stretch(const struct profile *profile, uint32_t first, uint32_t last)
{
	const struct code_point *points = profile->tables.points.all.items;
	uint64_t distance = points[last].vaddr - points[first].vaddr, count = 1, at = 0;
	size_t size;
	enum x86_mode mode;
	const uint8_t *bytes = code_at(profile, first, &size, &mode);
	if (!bytes || distance >= MIN(size, MAX_STRETCH_BYTES))
		return 0;
	for (struct x86_insn insn; at < distance; at += insn.length, count++)
		if (x86_decode_in(mode, bytes + at, size - at, &insn) != X86_DECODED ||
		    (insn.class != X86_PLAIN && insn.class != X86_CONDITIONAL &&
		     !x86_is_call_to_next(&insn)))
			return 0;
	return at == distance ? count : 0;
}

static bool is_call(const struct profile *profile, const struct branch_run *run)
{
	const struct function *to = function_of(profile, run->to);
	if (!function_start_is_known(to) || to->is_stub ||
	    to->vaddr != profile->tables.points.all.items[run->to].module_vaddr)
		return false;
	struct x86_insn insn;
	return to != function_of(profile, run->from) ||
	       (module_decode(to->module, profile->tables.points.all.items[run->from].module_vaddr,
			      &insn) &&
		(insn.class == X86_CALL || insn.class == X86_CALL_INDIRECT));
}

/** Charges runs[@at], and the stretch that it ends, to the function that holds it. */
static bool charge(struct thread_profile *thread, const struct branch_run *runs, size_t at,
		   size_t count)
{
	struct profile *profile = thread->profile;
	struct stack *stack = &thread->counts.stack;
	const struct branch_run *run = &runs[at];
	uint32_t function = profile->tables.points.all.items[run->from].function;
	struct tally *tally = &stack->tallies[function];
	tally->self_spent[SPENT_CYCLES] += run->cycles;
	stack->spent_charged = stack->spent += (spent_t){ run->cycles };
	profile->sampling.lacks_code |= !function_of(profile, run->from)->module ||
					!function_of(profile, run->from)->module->image;

	// Only a stack of all kinds of branches has straight code between its entries.
	if (at + 1 < count &&
	    profile->trace->setup.sampling.branch_sample_type & PERF_SAMPLE_BRANCH_ANY) {
		struct map_entry *known =
			map_ensure(&profile->sampling.stretches, key_of_pair(run[1].to, run->from));
		if (!known)
			return false;
		if (!known->number)
			known->number = 1 + count_stretch(profile, run[1].to, run->from);
		if (known->number > 1 && thread_keeps_instructions(thread) &&
		    !map_count(&profile->tables.stretch_runs, known->key, 1))
			return false;
		tally->self += known->number - 1;
		stack->charged = stack->now += known->number - 1;
	}

	size_t caller = at;
	while (caller + 1 < count && function_of(profile, runs[caller].from)->is_stub)
		caller++;
	uint64_t edge = key_of_pair(profile->tables.points.all.items[runs[caller].from].function,
				    profile->tables.points.all.items[run->to].function);
	return map_count(&thread->sampled_branches, function, 1) &&
	       (!is_call(profile, run) || map_count(&stack->edges, edge, 1));
}

bool profile_add_sample(struct thread_profile *thread, struct view *view,
			const struct record *sample)
{
	struct profile *profile = thread->profile;
	__auto_type runs = &profile->sampling.runs;
	runs->count = 0;
	for (size_t i = 0; i < sample->sample.branch_count; i++) {
		struct perf_branch_entry entry;
		memcpy(&entry, sample->sample.branches + i * sizeof(entry), sizeof(entry));
		if (!entry.from && !entry.to)
			continue;
		struct branch_run run = read_entry(profile, view, &entry);
		if (run.from == NO_POINT || run.to == NO_POINT || !vector_push(runs, run))
			return false;
		profile->trace->facts.has_cycles |= run.cycles > 0;
		if (run.flags & (BRANCH_PREDICTED | BRANCH_MISPREDICTED) &&
		    thread_is_chosen(thread))
			profile->prediction_source = PREDICTION_HARDWARE;
	}

	if (!counts_fit(&thread->counts, profile->trace->graph))
		return false;
	for (size_t i = 0; i < runs->count; i++)
		if (!charge(thread, runs->items, i, runs->count))
			return false;
	return analysers_call(thread, sample,
			      &(struct branch_sample){ runs->items, runs->count, view, sample });
}
