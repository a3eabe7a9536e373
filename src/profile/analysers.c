// The choice of analyses, and the memory that each has in a profile and in a thread.
#include <assert.h>

#include "profile/profile.h"

struct analysis_choice *choices_find(const struct analysis_choices *choices,
				     const struct analysis *analysis)
{
	choices_each(choice, choices)
		if (choice->analysis == analysis)
			return (struct analysis_choice *)choice;
	return NULL;
}

struct analysis_choice *profile_options_choose(struct profile_options *options,
					       const struct analysis *analysis)
{
	struct analysis_choices *choices = &options->analyses;
	for (const struct analysis *each = analysis; each; each = each->builds_on) {
		options->needs |= each->needs;
		if (choices_find(choices, each))
			continue;
		assert(choices->count < MAX_ANALYSES);
		choices->all[choices->count++] = (struct analysis_choice){ each };
	}
	return choices_find(choices, analysis);
}

static bool add_analyser(struct analysers *analysers, struct analyser analyser)
{
	const struct analysis *analysis = analyser.analysis;
	void **memory = analyser.thread ? &analyser.own : &analyser.figures;
	if (!(*memory = calloc(1, 1 + (analyser.thread ? analysis->thread_size : analysis->size))))
		return false;
	analysers->items[analysers->count++] = analyser;
	return true;
}

bool analysers_init(struct profile *profile)
{
	const struct analysis_choices *choices = &profile->options.analyses;
	profile->analysers =
		(struct analysers){ .items = calloc(choices->count + 1, sizeof(struct analyser)) };
	bool whole = profile->analysers.items;
	choices_each(choice, choices)
		whole = whole &&
			add_analyser(&profile->analysers,
				     (struct analyser){ choice->analysis, choice, profile });
	if (whole)
		analysers_restart(&profile->analysers);
	return whole;
}

bool analysers_start(struct thread_profile *thread)
{
	const struct analysers *shared = &thread->profile->analysers;
	if (!shared->count)
		return true;
	thread->analysers =
		(struct analysers){ .items = calloc(shared->count, sizeof(struct analyser)) };
	bool whole = thread->analysers.items;
	vector_each(each, shared) {
		struct analyser analyser = *each;
		analyser.thread = thread;
		whole = whole && add_analyser(&thread->analysers, analyser);
	}
	return whole && analysers_call(thread, start);
}

void analysers_restart(const struct analysers *analysers)
{
	vector_each(analyser, analysers) {
		const struct analysis *analysis = analyser->analysis;
		if (analysis->restart) {
			analysis->restart(analyser);
			continue;
		}
		if (analysis->fini)
			analysis->fini(analyser->figures);
		memset(analyser->figures, 0, analysis->size);
	}
}

void analysers_fini(struct analysers *analysers)
{
	vector_each(analyser, analysers) {
		if (!analyser->thread && analyser->analysis->fini)
			analyser->analysis->fini(analyser->figures);
		free(analyser->thread ? analyser->own : analyser->figures);
	}
	free(analysers->items);
	*analysers = (struct analysers){ 0 };
}
