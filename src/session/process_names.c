// The names come from a trace of their own, which takes only the records of tasks.
#include "session/process_names.h"

#include "symbol/near.h"

static int fail_for_name(const char *name, struct ptsight_error *error)
{
	return fail(error, ENOENT, "no process is called '%s'; report --threads lists them", name);
}

int selection_meet_names(struct selection *selection, const struct trace *trace,
			 struct ptsight_error *error)
{
	struct near_names near = { .wanted = selection->names.items->text };
	bool has_any = false;
	vector_each(each, &trace->tasks.threads) {
		const struct trace_thread *thread = *each;
		if (thread->tid != thread->pid)
			continue;
		bool is_named = selection_has_name(selection, thread->name);
		if (is_named != map_number(&selection->named, thread->pid))
			return fail(error, ENOTUNIQ,
				    "the id %u of a process called '%s' was later another's, so "
				    "--comm cannot tell them apart; see report --tree",
				    thread->pid, thread->name);
		vector_each(chosen, &selection->names)
			chosen->was_met |= chosen_name_is(chosen, thread->name);
		has_any |= is_named;
		near_consider(&near, thread->name);
	}
	if (has_any)
		return 0;
	fail_for_name(near.wanted, error);
	near_suggest(&near, error);
	return error_code(error);
}

int selection_check_names(const struct selection *selection, struct ptsight_error *error)
{
	vector_each(chosen, &selection->names)
		if (!chosen->was_met)
			return fail_for_name(chosen->text, error);
	return 0;
}

static int read_tasks(struct source *source, struct trace *trace, struct ptsight_error *error)
{
	for (;;) {
		struct record record;
		int more = source_next(source, &record, error);
		if (more <= 0)
			return more ?: trace_finish(trace, error);
		if (record.kind == RECORD_EXEC || record.kind == RECORD_NAME ||
		    record.kind == RECORD_FORK)
			TRY(trace_take(trace, &record, error));
	}
}

int session_find_named(struct session *session, struct ptsight_error *error)
{
	struct input_options *input = &session->input;
	struct selection *selection = &session->selection;
	if (!selection->names.count)
		return 0;
	AUTO(trace) struct trace *trace = NULL;
	AUTO(source) struct source source = SOURCE_CLOSED;
	TRY(trace_new(input->symfs, input->decoder, &trace, error));
	trace->plan = (struct trace_plan){ .selection = selection, .merges = true };
	input->source.must_seek = true;
	TRY(source_open(&source, &input->source, &trace->modules, error));
	source_share_pack(&source, &input->source);
	input_keep_copy(input, &source);
	if (source.kind == FROM_PROFILE) // which is refused later
		return 0;
	map_fini(&selection->named);
	TRY(read_tasks(&source, trace, error));
	return selection_meet_names(selection, trace, error);
}
