// What annotate prints: the instructions of each chosen function, as text or JSON.
#include "render/listing.h"
#include "render/report/print.h"

#define TEXT_BYTES 4096

static void put_instruction(struct json_writer *json, const struct summary *summary,
			    uint32_t function, const struct annotated *annotated)
{
	struct modules *modules = summary->modules;
	char text[TEXT_BYTES];
	bool is_branch = annotated->insn.class != X86_PLAIN;
	json_begin_object(json, NULL);
	json_put_address(json, "address", true, annotated->vaddr);
	json_put_text(json, "text",
		      describe_instruction(modules, function, annotated, text, sizeof(text)));
	struct code_point point = { .module_vaddr = annotated->vaddr, .function = function };
	bool has_line = describe_source_line(modules, &point, text, sizeof(text));
	json_put_text(json, "srcline", has_line ? text : NULL);
	json_put_count(json, "count", true, annotated->count);
	json_put_count(json, "taken", annotated->insn.class == X86_CONDITIONAL, annotated->taken);
	json_put_count(json, "mispredicted_count", is_branch && summary->prediction_source,
		       annotated->branch.mispredicted);
	json_put_count(json, "cycles_count", is_branch && summary->facts.has_cycles,
		       annotated->branch.cycles);
	json_put_count(json, "cpu_ns", summary->has_cpu_time, annotated->time.cpu_ns);
	json_put_count(json, "wait_ns", summary->has_cpu_time, annotated->time.wait_ns);
	json_put_count(json, "line_cpu_ns", summary->has_cpu_time && has_line,
		       annotated->line_time.cpu_ns);
	json_put_count(json, "line_wait_ns", summary->has_cpu_time && has_line,
		       annotated->line_time.wait_ns);
	json_end_object(json);
}

static bool put_function(struct json_writer *json, const struct summary *summary, uint32_t function)
{
	AUTO(vector) struct annotation annotation = { 0 };
	if (!annotation_make(&annotation, summary, function) ||
	    !annotation_add_up_lines(&annotation, summary->modules, function))
		return false;
	json_begin_object(json, NULL);
	json_put_text(json, "name", function_name(summary->modules, function));
	json_put_text(json, "module", function_module_name(summary->modules, function));
	json_begin_list(json, "instructions");
	vector_each(annotated, &annotation.all)
		put_instruction(json, summary, function, annotated);
	json_end_list(json);
	json_end_object(json);
	return true;
}

static bool print_function(FILE *out, const struct summary *summary, const struct row *row)
{
	AUTO(listing) struct listing listing = { 0 };
	if (!listing_make(&listing, summary, row->function))
		return false;
	putc('\n', out);
	text_print(out, function_name(summary->modules, row->function));
	fputs(" in ", out);
	text_print(out, function_module_name(summary->modules, row->function));
	fprintf(out, ": %s", SHARE_TEXT(summary, row_weight(summary, row)));
	if (row_knows_calls(summary, row))
		fprintf(out, ", %s call%s", COUNT_TEXT(row->calls), plural(row->calls));
	if (knows_instructions(summary, row->self))
		fprintf(out, ", %s instructions", COUNT_TEXT(row->self));
	fprintf(out, "\n\n%s\n",
		listing.lines.count ? listing.heading : "Its code is not at hand.");
	vector_each(line, &listing.lines)
		print_line(out, "%s", line->text);
	return true;
}

static bool put_all(struct json_writer *json, const struct display *display,
		    const struct summary *summary)
{
	json_begin_object(json, NULL);
	json_put_count(json, "format", true, JSON_FORMAT);
	print_prediction_source(json->out, display, summary);
	json_put_text(json, "time_source", time_source(summary));
	completeness_put_json(json, &summary->completeness);
	json_begin_list(json, "functions");
	vector_each(row, &summary->rows)
		if (display_shows(display, summary->modules, row->function) &&
		    !put_function(json, summary, row->function))
			return false;
	json_end_list(json);
	json_end_document(json);
	return true;
}

bool print_annotations(FILE *out, const struct display *display, const struct summary *summary)
{
	if (display->json)
		return put_all(&(struct json_writer){ out }, display, summary);
	print_heading(out, summary);
	print_prediction_source(out, display, summary);
	if (weight_is_sampled(summary))
		fputs("A source line's time is that of all its instructions in the function.\n",
		      out);
	if (summary->facts.has_cycles)
		fputs("A branch's cycles are those since the last branch that was timed.\n", out);
	vector_each(row, &summary->rows)
		if (display_shows(display, summary->modules, row->function) &&
		    !print_function(out, summary, row))
			return false;
	return true;
}
