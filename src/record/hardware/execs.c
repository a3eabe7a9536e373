// The order is that of begin_new_exec() in Linux 6.12. Nothing here asks /proc, where the process
// may be gone by now.
#include "record/hardware/execs.h"

void execs_fini(struct execs *execs)
{
	vector_fini(&execs->notes);
	vector_fini(&execs->unmapped);
}

bool execs_note(struct execs *execs, const struct record *record)
{
	if (record->kind != RECORD_EXEC && record->kind != RECORD_MAP &&
	    record->kind != RECORD_EXIT && record->kind != RECORD_LOST)
		return true;
	struct exec_note note = { record->time_ns, record->kind, record->tid };
	if (record->kind == RECORD_EXEC)
		snprintf(note.name, sizeof(note.name), "%s", record->text);
	return vector_push(&execs->notes, note);
}

/** Where the clock cannot tell, an exec comes before its mappings, and those before an exit. */
static int compare_notes(const void *left, const void *right)
{
	const struct exec_note *a = left, *b = right;
	int rank_a = (a->kind != RECORD_EXEC) + (a->kind == RECORD_EXIT);
	int rank_b = (b->kind != RECORD_EXEC) + (b->kind == RECORD_EXIT);
	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns) : rank_a - rank_b;
}

static int omit(const struct exec_note *exec, struct recorder *recorder,
		struct ptsight_error *error)
{
	const char *why = FORMATTED(
		"process %u (%s) and what it starts run untraced: the kernel stops tracing at a "
		"program that is set-user-ID or set-group-ID, has capabilities, or cannot be "
		"read; record as its owner, record a plain copy, or use -a",
		exec->tid, exec->name);
	return recorder_omit(recorder, OMISSION_UNTRACED, why, error);
}

static int follow(struct execs *execs, const struct exec_note *note, struct recorder *recorder,
		  struct ptsight_error *error)
{
	// The mappings may be among what was lost, and that is a gap already.
	if (note->kind == RECORD_LOST)
		execs->unmapped.count = 0;
	for (size_t i = execs->unmapped.count; i-- > 0;) {
		if (execs->unmapped.items[i].tid != note->tid)
			continue;
		if (note->kind == RECORD_EXIT)
			TRY(omit(&execs->unmapped.items[i], recorder, error));
		vector_remove(&execs->unmapped, i);
	}
	return note->kind != RECORD_EXEC || vector_push(&execs->unmapped, *note)
		       ? 0
		       : fail_no_memory(error);
}

int execs_judge(struct execs *execs, uint64_t time_ns, struct recorder *recorder,
		struct ptsight_error *error)
{
	vector_sort(&execs->notes, compare_notes);
	size_t due = vector_upper_bound(&execs->notes, time_ns, time_ns);
	for (size_t i = 0; i < due; i++)
		TRY(follow(execs, &execs->notes.items[i], recorder, error));
	vector_drop(&execs->notes, due);
	return 0;
}
