// The lines above a table: the totals, and what the shares are shares of.
#include "render/report/print.h"

#include <ctype.h>

#include "base/saturate.h"

/** Returns the 95% margin of the least certain share, one half, in points: 98 / sqrt(samples). */
static unsigned sampling_margin(uint64_t samples)
{
	unsigned points = 1;
	while (points < 100 && samples < 98 * 98 && (uint64_t)points * points * samples < 98 * 98)
		points++;
	return points;
}

const char *describe_weight(const struct summary *summary, char *buffer, size_t size)
{
	uint64_t samples = summary_time_samples(summary);
	unsigned margin = sampling_margin(samples);
	bool wants_time = summary->weight == WEIGHT_INSTRUCTIONS && !summary->ranking.measure;
	if (summary->weight == WEIGHT_CPU_TIME)
		snprintf(buffer, size, "CPU time, sampled (%s sample%s: give or take %u point%s)",
			 COUNT_TEXT(samples), plural(samples), margin, plural(margin));
	else if (weight_is_sampled(summary))
		snprintf(buffer, size, "waiting and sampled CPU time (%s sample%s)",
			 COUNT_TEXT(samples), plural(samples));
	else if (wants_time && summary->has_cpu_time)
		snprintf(buffer, size, "instructions, as CPU time has too few samples (%s of %d)",
			 COUNT_TEXT(samples), MIN_TIME_SAMPLES);
	else if (wants_time && facts_are_of_software(&summary->facts))
		snprintf(buffer, size, "instructions, as there are no samples of CPU time");
	else if (weight_is_time(summary))
		snprintf(buffer, size, "%s (%s)", weight_words(summary->weight),
			 time_source(summary));
	else
		snprintf(buffer, size, "%s", weight_words(summary->weight));
	return buffer;
}

const char *describe_time(const struct summary *summary, char *buffer, size_t size)
{
	const struct time_totals *time = &summary->time;
	char cpu[96] = "", recorder[96] = "";
	bool is_starved = time->unsampled_ns > time->own.cpu_ns / 4;
	if (summary->has_cpu_time &&
	    (weight_is_sampled(summary) || summary_time_samples(summary) >= MIN_TIME_SAMPLES))
		snprintf(cpu, sizeof(cpu), "CPU time %s%s (kernel %s), ",
			 is_starved ? "at least " : "", TIME_TEXT(time->own.cpu_ns),
			 TIME_TEXT(time->own.kernel_ns));
	if (summary->has_cpu_time)
		snprintf(recorder, sizeof(recorder),
			 is_starved ? "recorder %s (it had no CPU to sample %s of the run), "
				    : "recorder %s, ",
			 TIME_TEXT(time->recorder_ns), TIME_TEXT(time->unsampled_ns));
	snprintf(buffer, size, "%s%saiting %s; left out: %sdescheduled %s", cpu, *cpu ? "w" : "W",
		 TIME_TEXT(time->own.wait_ns), recorder, TIME_TEXT(time->preempted_ns));
	return summary->has_waits ? buffer : "";
}

void print_sentence(void *out, const char *line)
{
	print_line(out, "%c%s.", toupper((unsigned char)*line), line + 1);
}

static void print_crash_stack(FILE *out, const struct summary *summary)
{
	const struct crash_stack *stack = &summary->crash_stack;
	for (size_t i = 0; i < MIN(stack->depth, CRASH_STACK_FRAMES); i++) {
		fputs(i ? " <- " : "It crashed in ", out);
		text_print(out, function_short_name(summary->modules, stack->functions[i]));
	}
	if (stack->depth)
		fputs(stack->depth > CRASH_STACK_FRAMES ? " <- ...\n" : "\n", out);
}

void print_heading(FILE *out, const struct summary *summary)
{
	char text[TOTALS_BYTES];
	text_print(out, summary_title(summary));
	fprintf(out, "\n%s\n", describe_totals(summary, text, sizeof(text)));
	fprintf(out, "Overhead is the share of %s.", describe_weight(summary, text, sizeof(text)));
	if (summary->seconds >= 0)
		fprintf(out, "%sTime: %s, %s.", summary_has_notable_time(summary) ? "\n" : " ",
			TIME_TEXT(saturate_u64(summary->seconds * NS_PER_SECOND)),
			time_source(summary));
	if (summary_has_notable_time(summary))
		fprintf(out, "%s%s.", summary->seconds >= 0 ? " " : "\n",
			describe_time(summary, text, sizeof(text)));
	if (summary_is_sampled(summary))
		fputs("\nSampled: every figure counts only what lies within the samples.", out);
	if (summary->shows_scripts)
		fputs("\nScripts: native code counts for the function that it ran for; --native "
		      "shows it apart.",
		      out);
	const struct completeness *completeness = &summary->completeness;
	if (completeness->omissions[OMISSION_SNAPSHOT].count)
		fputs("\nSnapshots: every figure counts only the latest trace before each.", out);
	fputs("\n", out);
	const struct warning_sink warnings = { print_sentence, out };
	completeness_explain_omissions(completeness, CHOSEN_OMISSIONS, &warnings);
	completeness_explain_ending(completeness, true, &warnings);
	print_crash_stack(out, summary);
}
