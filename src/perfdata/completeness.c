// What records tell of a run's completeness, and the words for it.
#include "perfdata/completeness.h"

#include <signal.h>
#include <sys/wait.h>

#include "base/text.h"

static const struct {
	const char *key, *words, *reason;
} kinds[OMISSIONS] = {
	[OMISSION_OTHER] = { "other", "not all recorded", "part of the run was not recorded" },
	[OMISSION_UNTRACED] = { "untraced_process", "untraced process", "a process ran untraced" },
	[OMISSION_ATTACHED] = { "attached", "attached",
				"the program was already running when the recording began" },
	[OMISSION_PAUSED] = { "paused", "paused",
			      "tracing was on only between --start and --stop" },
	[OMISSION_LOST_EVENTS] = { "lost_events", "lost events",
				   "some events of tracepoints were lost" },
	[OMISSION_ENDED_EARLY] = { "ended_early", "ended early",
				   "the recording ended while the program ran on, as after "
				   "--duration, a trigger or a detach" },
	[OMISSION_CHILDREN_LEFT] = { "children_left", "children left running",
				     "the program left children running, and they are counted only "
				     "to the end of the recording; record with a longer --linger "
				     "for more" },
	[OMISSION_SNAPSHOT] = { "snapshot", "only snapshots",
				"every figure counts only the latest trace before each snapshot" },
	[OMISSION_FILTER] = { "filter", "filtered",
			      "only the code within an address filter was traced" },
	[OMISSION_SAMPLED] = { "sampled", "sampled",
			       "every figure counts only what lies within the samples" },
	[OMISSION_GAPS] = { "gaps", "gaps", "the trace has gaps" },
	[OMISSION_SPINS] = { "uncounted_loop", "uncounted loop",
			     "the program was in a loop of direct jumps alone, whose turns PT "
			     "cannot count" },
	[OMISSION_RUNNING] = { "running", "still running",
			       "these are the figures so far, and more were to come" },
	[OMISSION_THREADS] = { "chosen_threads", "chosen threads",
			       "only the threads that --comm, --pid or --tid chose are counted" },
	[OMISSION_WINDOW] = { "chosen_time", "chosen time",
			      "only what ran within --time is counted" },
};

const char *end_loss_text(enum end_reason reason)
{
	return reason == END_SIZE_LIMIT	 ? "recording stopped at its size limit (--max-size)"
	       : reason == END_DISK_FULL ? "recording stopped because the disk was full"
	       : reason == END_STOPPED	 ? "recording stopped while the program was still running"
					 : NULL;
}

const char *omission_key(enum omission kind)
{
	return kinds[kind].key;
}

enum omission omission_of_key(const char *key)
{
	for (enum omission kind = 0; key && kind < OMISSIONS; kind++)
		if (strcmp(key, kinds[kind].key) == 0)
			return kind;
	return OMISSION_OTHER;
}

void completeness_add(struct completeness *completeness, enum omission kind, uint64_t count,
		      const char *text)
{
	char *kept = completeness->omissions[kind].text;
	completeness->omissions[kind].count += count;
	if (count && text && !*kept)
		snprintf(kept, OMISSION_TEXT_BYTES, "%s", text);
}

static void take_setup(struct completeness *completeness, const struct setup *setup)
{
	completeness_add(completeness, OMISSION_ATTACHED, setup->is_attached, NULL);
	completeness_add(completeness, OMISSION_SNAPSHOT, setup->is_snapshot, NULL);
	completeness_add(completeness, OMISSION_FILTER, setup->filter && *setup->filter, NULL);
	completeness_add(completeness, OMISSION_SAMPLED,
			 !setup->has_pt && setup->sampling.branch_sample_type, NULL);
}

static void take_crash(struct completeness *completeness, const struct record *record)
{
	struct ending crash = { true,
				record->crash.has_address,
				.signal = record->crash.signal,
				.address = record->crash.address,
				.pid = record->pid,
				.tid = record->tid };
	if (record->crash.is_of_program) {
		completeness->ending = crash;
		completeness->failed_runs = 1;
	} else if (!completeness->child_crashes++) {
		completeness->first_child_crash = crash;
	}
}

static void take_end(struct completeness *completeness, const struct record *record)
{
	enum end_reason reason = record->end.reason;
	if (reason != END_WHOLE)
		completeness_add(completeness,
				 reason == END_CHILDREN_LEFT ? OMISSION_CHILDREN_LEFT
							     : OMISSION_ENDED_EARLY,
				 1, end_loss_text(reason));

	// A crash has told more, unless something else has ended the program before it could.
	int status = record->end.wait_status, number = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	if (!record->end.has_status || (number && number == completeness->ending.signal))
		return;
	completeness->ending = (struct ending){ true, .status = number ? 0 : WEXITSTATUS(status),
						.signal = number };
	completeness->failed_runs = ending_is_failure(&completeness->ending);
}

void completeness_take(struct completeness *completeness, const struct record *record)
{
	if (record->kind == RECORD_HEADER)
		take_setup(completeness, record->setup);
	else if (record->kind == RECORD_OMISSION)
		completeness_add(completeness, record->omission, 1, record->text);
	else if (record->kind == RECORD_CRASH)
		take_crash(completeness, record);
	else if (record->kind == RECORD_END)
		take_end(completeness, record);
}

/** A clean exit ranks lowest, since a sum may claim it only if every run is known to have one. */
static int severity(const struct ending *ending)
{
	return ending->signal ? 3 : ending->status ? 2 : !ending->is_known;
}

void completeness_join(struct completeness *sum, const struct completeness *other, bool is_first)
{
	for (enum omission kind = 0; kind < OMISSIONS; kind++)
		completeness_add(sum, kind, other->omissions[kind].count,
				 other->omissions[kind].text);
	if (is_first || severity(&other->ending) > severity(&sum->ending))
		sum->ending = other->ending;
	sum->failed_runs += other->failed_runs;
	if (!sum->child_crashes)
		sum->first_child_crash = other->first_child_crash;
	sum->child_crashes += other->child_crashes;
}

void completeness_clear(struct completeness *completeness, unsigned set)
{
	for (enum omission kind = 0; kind < OMISSIONS; kind++)
		if (set & OMISSION_SET(kind))
			memset(&completeness->omissions[kind], 0,
			       sizeof(completeness->omissions[kind]));
}

unsigned completeness_set(const struct completeness *completeness)
{
	unsigned set = 0;
	for (enum omission kind = 0; kind < OMISSIONS; kind++)
		set |= completeness->omissions[kind].count ? OMISSION_SET(kind) : 0;
	return set;
}

const char *completeness_reason(const struct completeness *completeness, enum omission kind)
{
	const char *text = completeness->omissions[kind].text;
	return *text ? text : kinds[kind].reason;
}

const char *completeness_list(const struct completeness *completeness, unsigned set,
			      char text[OMISSION_LIST_BYTES])
{
	*text = '\0';
	for (set &= completeness_set(completeness); set; set &= set - 1)
		snprintf(text + strlen(text), OMISSION_LIST_BYTES - strlen(text), "%s%s",
			 *text ? ", " : "", kinds[__builtin_ctz(set)].words);
	return text;
}

void completeness_explain_omissions(const struct completeness *completeness, unsigned set,
				    const struct warning_sink *warnings)
{
	for (set &= completeness_set(completeness); set; set &= set - 1) {
		enum omission kind = (enum omission)__builtin_ctz(set);
		uint64_t count = completeness->omissions[kind].count;
		const char *reason = completeness_reason(completeness, kind);
		if (kind == OMISSION_UNTRACED && count > 1)
			send_warning(warnings, "partial (%s untraced processes), the first: %s",
				     COUNT_TEXT(count), reason);
		else
			send_warning(warnings, "partial (%s): %s", kinds[kind].words, reason);
	}
}

void completeness_explain_ending(const struct completeness *completeness, bool with_status,
				 const struct warning_sink *warnings)
{
	const struct ending *ending = &completeness->ending;
	const struct ending *child = &completeness->first_child_crash;
	bool is_told = ending->signal || (with_status && ending->status);
	if (is_told && completeness->failed_runs > 1)
		send_warning(warnings, "%s runs failed, and the worst %s",
			     COUNT_TEXT(completeness->failed_runs), ENDING_TEXT(ending));
	else if (is_told)
		send_warning(warnings, "the program %s", ENDING_TEXT(ending));
	if (completeness->child_crashes > 1)
		send_warning(warnings, "%s child processes crashed, and the first (%u) %s",
			     COUNT_TEXT(completeness->child_crashes), child->pid,
			     ENDING_TEXT(child));
	else if (completeness->child_crashes)
		send_warning(warnings, "a child process (%u) %s", child->pid, ENDING_TEXT(child));
}

void completeness_explain(const struct completeness *completeness,
			  const struct warning_sink *warnings)
{
	completeness_explain_omissions(completeness, ALL_OMISSIONS, warnings);
	completeness_explain_ending(completeness, true, warnings);
}

bool signal_is_crash(int number)
{
	return number == SIGSEGV || number == SIGBUS || number == SIGILL || number == SIGFPE ||
	       number == SIGABRT || number == SIGTRAP || number == SIGSYS;
}

const char *signal_name(int number, char text[ENDING_TEXT_BYTES])
{
	if (sigabbrev_np(number))
		snprintf(text, ENDING_TEXT_BYTES, "SIG%s", sigabbrev_np(number));
	else
		snprintf(text, ENDING_TEXT_BYTES, "signal %d", number);
	return text;
}

const char *ending_text(const struct ending *ending, char text[ENDING_TEXT_BYTES])
{
	char name[ENDING_TEXT_BYTES];
	if (!ending->is_known)
		snprintf(text, ENDING_TEXT_BYTES, "has no ending on record");
	else if (!ending->signal)
		snprintf(text, ENDING_TEXT_BYTES, "exited with status %d", ending->status);
	else
		snprintf(text, ENDING_TEXT_BYTES,
			 ending->has_address ? "was killed by %.32s, for a fault at address 0x%lx"
					     : "was killed by %.32s",
			 signal_name(ending->signal, name), ending->address);
	return text;
}
