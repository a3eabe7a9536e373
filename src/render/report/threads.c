// The table of processes and threads.
#include "render/report/print.h"

/** The lines are sorted by their processes first. */
struct ranked_line {
	struct thread_line line, process;
	size_t process_index, index; // in the order of their start
};

static int compare_by(enum sort_order order, const struct thread_line *a,
		      const struct thread_line *b)
{
	return order == SORT_NAME    ? strcmp(a->thread->name, b->thread->name)
	       : order == SORT_CALLS ? COMPARE(b->calls, a->calls)
				     : COMPARE(b->weight, a->weight);
}

static int compare_lines(const void *one, const void *other, void *context)
{
	const struct ranking *ranking = context;
	const struct ranked_line *a = one, *b = other;
	bool is_within = a->process_index == b->process_index;
	if (is_within && a->line.is_process != b->line.is_process)
		return COMPARE(b->line.is_process, a->line.is_process);
	int order = !ranking->has_order ? 0
		    : is_within		? compare_by(ranking->order, &a->line, &b->line)
					: compare_by(ranking->order, &a->process, &b->process);
	return order ?: COMPARE(a->process_index, b->process_index) ?: COMPARE(a->index, b->index);
}

struct ranked_lines {
	VECTOR(struct ranked_line) all;
};

static bool gather_lines(struct ranked_lines *lines, const struct summary *summary)
{
	AUTO(map) struct map indexes = { 0 }, weights = { 0 }; // by pid
	bool whole = true;
	vector_each(thread, &summary->threads)
		whole = whole &&
			map_count(&weights, thread->thread.pid, thread_weight(summary, thread));
	vector_each(process, &summary->processes) {
		struct thread_line line = { &process->first,
					    true,
					    process->instructions,
					    process->calls,
					    map_number(&weights, process->first.pid),
					    process->time };
		size_t index = lines->all.count;
		whole = whole && map_count(&indexes, process->first.pid, index) &&
			vector_push(&lines->all, (struct ranked_line){ line, line, index });
	}
	vector_each(thread, &summary->threads) {
		size_t process = map_number(&indexes, thread->thread.pid);
		struct thread_line line = { &thread->thread,
					    false,
					    thread->instructions,
					    thread->calls,
					    thread_weight(summary, thread),
					    thread->time.own };
		if (!whole || process >= lines->all.count)
			return false;
		struct ranked_line ranked = { line, lines->all.items[process].line, process,
					      lines->all.count };
		whole = vector_push(&lines->all, ranked);
	}
	return whole;
}

bool list_thread_lines(struct thread_lines *lines, const struct summary *summary)
{
	AUTO(vector) struct ranked_lines ranked = { 0 };
	lines->all.count = 0;
	lines->is_sampled = summary_is_sampled(summary);
	lines->knows_calls = summary_knows_calls(summary);
	lines->has_cpu_time = weight_is_sampled(summary);
	lines->has_waits = summary->has_waits && summary_has_notable_time(summary);
	lines->decimals = share_decimals(summary);
	if (!gather_lines(&ranked, summary) ||
	    !vector_push(&lines->all,
			 (struct thread_line){ NULL, false, summary->instructions, summary->calls,
					       summary_weight(summary), summary->time.own }))
		return false;
	vector_sort_with(&ranked.all, compare_lines, &summary->ranking);
	vector_each(each, &ranked.all)
		if ((!each->line.is_process ||
		     summary->processes.items[each->process_index].threads > 1) &&
		    !vector_push(&lines->all, each->line))
			return false;
	return true;
}

const char *describe_thread_line(const struct thread_lines *lines, const struct thread_line *line,
				 char *buffer, size_t size)
{
	const struct thread_line *whole = lines->all.items;
	char share[16] = "Share", pid[16] = "all", tid[16] = "all";
	char cpu[COUNT_TEXT_BYTES + 2] = "", wait[COUNT_TEXT_BYTES + 2] = "";
	if (line)
		snprintf(share, sizeof(share), "%.*f%%", lines->decimals,
			 percent(line->weight, whole->weight));
	if (lines->has_cpu_time)
		snprintf(cpu, sizeof(cpu), "%*s  ", TIME_COLUMNS,
			 line ? SOME_TIME_TEXT(line->time.cpu_ns) : "CPU");
	if (lines->has_waits)
		snprintf(wait, sizeof(wait), "%*s  ", TIME_COLUMNS,
			 line ? SOME_TIME_TEXT(line->time.wait_ns) : "Waiting");
	if (line && line->thread)
		snprintf(pid, sizeof(pid), line->thread->pid == NO_THREAD ? "?" : "%u",
			 line->thread->pid);
	if (line && line->thread && !line->is_process)
		snprintf(tid, sizeof(tid), line->thread->tid == NO_THREAD ? "?" : "%u",
			 line->thread->tid);
	snprintf(buffer, size, "%8s  %s%s%*s  %*s  %7s  %7s  ", share, cpu, wait,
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

int print_threads(const struct section *section, struct ptsight_error *error)
{
	if (section->display->json) // which always has them
		return 0;
	FILE *out = section->out;
	AUTO(vector) struct thread_lines lines = { 0 };
	char figures[256];
	TRY_MEMORY(list_thread_lines(&lines, section->summary), error);
	fprintf(out, "\n%sName\n", describe_thread_line(&lines, NULL, figures, sizeof(figures)));
	vector_each(line, &lines.all)
		print_line(out, "%s%s",
			   describe_thread_line(&lines, line, figures, sizeof(figures)),
			   line->thread ? line->thread->name : "(everything)");
	return 0;
}
