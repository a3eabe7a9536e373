// What the user must be told about the figures of a study.
#include "analysis/study.h"
#include "base/text.h"

#define MAX_NAMED_FILES 8

static void explain_files(const struct modules *modules, const struct teller *teller)
{
	size_t count = 0;
	const char *said[MAX_NAMED_FILES];
	vector_each(each, &modules->all) {
		const struct ptsight_error *problem = &(*each)->problem;
		bool is_news = (*each)->needed && problem->code;
		for (size_t i = 0; is_news && i < MIN(count, MAX_NAMED_FILES); i++)
			is_news = strcmp(said[i], problem->message) != 0;
		if (!is_news || count++ >= MAX_NAMED_FILES)
			continue;
		said[count - 1] = problem->message;
		tell(teller, "%s%s", problem->message,
		     problem->code == -ENODATA
			     ? ""
			     : "; supply the recorded file with --symfs DIR or --elf FILE");
	}
	if (count > MAX_NAMED_FILES)
		tell(teller, "%zu more files are missing; ptsight info lists them",
		     count - MAX_NAMED_FILES);
}

void study_explain(const struct study *study, const struct summary *summary,
		   const struct teller *teller)
{
	const struct trace *trace = study->trace;
	const char *const reasons[GAP_KINDS] = {
		[GAP_OVERFLOW] = "the CPU dropped packets (overflow); record less, with --filter "
				 "or --no-cycles",
		[GAP_LOST] =
			trace->loss_reason ? trace->loss_reason : "part of the trace is missing",
		[GAP_BAD_PACKET] = "packets are damaged, or start in the middle of one",
		[GAP_MISSING_CODE] = study->source.kind != FROM_PERF && study->source.name
					     ? "code is missing; supply it with --elf or --image"
					     : "code is missing",
		[GAP_MISMATCH] = "the packets do not fit the code; one of them is damaged or wrong",
		[GAP_TRUNCATED] = "the kernel's ring of packets was full (truncated); record with "
				  "a larger --buffer",
		[GAP_SIDEBAND] =
			"the kernel lost records of mappings, threads or samples (lost sideband)",
		[GAP_SNAPSHOT] = "what ran between the snapshots was not kept",
		[GAP_SKIPPED] =
			"decoding fell behind the program; record, and report afterwards, for all",
	};
	if (source_ignores_files(&study->source))
		tell(teller,
		     "%s is a pack, and uses only its own files; give --symfs, --elf and their "
		     "like to ptsight pack",
		     study->source.name);
	explain_files(&trace->modules, teller);
	if ((study->window.from_ns || study->window.until_ns) && !summary->instructions &&
	    !summary->samples && !summary->gap_count &&
	    (!trace->setup.has_pt || config_traces_branches(&trace->setup.pt)))
		tell(teller, "nothing ran within --time, which takes seconds as script --ns prints "
			     "them, or with +FROM,+TO from the start of the trace");
	if (summary->spins)
		tell(teller, "counts are lower bounds: the program was in a loop of direct jumps "
			     "alone, whose turns PT cannot count");
	if (trace->children_left && study->source.name)
		tell(teller, "the program left children running, and they are counted only to the "
			     "end of the recording; record with a longer --linger for more");
	for (size_t kind = 0; kind < GAP_KINDS; kind++)
		if (summary->gaps[kind])
			tell(teller, "%s gap%s, so counts are lower bounds: %s",
			     COUNT_TEXT(summary->gaps[kind]), plural(summary->gaps[kind]),
			     reasons[kind]);
}
