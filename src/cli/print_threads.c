// The table of processes and threads.
#include "cli/print.h"

/** Adds the lines of @process, whose first thread is at @thread. */
static bool add_process(struct thread_lines *lines, const struct summary *summary,
			const struct process_summary *process, const struct thread_summary *thread)
{
	if (process->threads > 1 &&
	    !vector_push(&lines->all,
			 (struct thread_line){ process->first, true, process->instructions,
					       process->calls, process->weight }))
		return false;
	for (uint64_t left = process->threads; left; thread++) {
		if (thread->thread->pid != process->first->pid)
			continue;
		left--;
		if (!vector_push(&lines->all,
				 (struct thread_line){ thread->thread, false, thread->instructions,
						       thread->calls,
						       thread_weight(summary, thread) }))
			return false;
	}
	return true;
}

bool list_thread_lines(struct thread_lines *lines, const struct summary *summary)
{
	lines->all.count = 0;
	lines->is_sampled = summary_is_sampled(summary);
	lines->knows_calls = summary_knows_calls(summary);
	if (!vector_push(&lines->all,
			 (struct thread_line){ NULL, false, summary->instructions, summary->calls,
					       summary_weight(summary) }))
		return false;
	const struct thread_summary *thread = summary->threads.items;
	vector_each(process, &summary->processes) {
		while (thread->thread != process->first)
			thread++;
		if (!add_process(lines, summary, process, thread))
			return false;
	}
	return true;
}

const char *describe_thread_line(const struct thread_lines *lines, const struct thread_line *line,
				 char *buffer, size_t size)
{
	const struct thread_line *whole = lines->all.items;
	char share[16] = "Share", pid[16] = "all", tid[16] = "all";
	if (line)
		snprintf(share, sizeof(share), "%.2f%%", percent(line->weight, whole->weight));
	if (line && line->thread)
		snprintf(pid, sizeof(pid), line->thread->pid == NO_THREAD ? "?" : "%u",
			 line->thread->pid);
	if (line && line->thread && !line->is_process)
		snprintf(tid, sizeof(tid), line->thread->tid == NO_THREAD ? "?" : "%u",
			 line->thread->tid);
	snprintf(buffer, size, "%8s  %*s  %*s  %7s  %7s  ", share,
		 count_columns(whole->instructions, "Instructions"),
		 !line					    ? "Instructions"
		 : lines->is_sampled && !line->instructions ? "-"
							    : COUNT_TEXT(line->instructions),
		 count_columns(whole->calls, "Calls"),
		 !line		      ? "Calls"
		 : lines->knows_calls ? COUNT_TEXT(line->calls)
				      : "-",
		 line ? pid : "PID", line ? tid : "TID");
	return buffer;
}

int print_threads(FILE *out, const struct summary *summary, struct ptsight_error *error)
{
	AUTO(vector) struct thread_lines lines = { 0 };
	char figures[256];
	if (!list_thread_lines(&lines, summary))
		return fail_no_memory(error);
	fprintf(out, "\n%sName\n", describe_thread_line(&lines, NULL, figures, sizeof(figures)));
	vector_each(line, &lines.all) {
		fputs(describe_thread_line(&lines, line, figures, sizeof(figures)), out);
		text_print(out, line->thread ? line->thread->name : "(everything)");
		putc('\n', out);
	}
	return 0;
}
