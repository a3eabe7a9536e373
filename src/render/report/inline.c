// Instructions by source line, with the frames that were inlined there.
#include "render/report/print.h"

#include "base/text.h"
#include "result/instruction_times.h"
#include "symbol/demangle.h"
#include "symbol/lines.h"

/** The instructions that share one chain of frames, or in JSON one instruction. */
struct spot {
	uint32_t function;
	uint64_t vaddr; // the lowest
	uint64_t instructions;
	struct times time;
	uint64_t weight; // its time if the functions are ranked by that, or its instructions
};

struct spots {
	VECTOR(struct spot) all;
};

/** Stores the frames of @spot, innermost first. There is always one, if only for the function. */
static size_t frames_of(const struct summary *summary, const struct spot *spot,
			struct source_frame frames[MAX_INLINE_DEPTH])
{
	struct modules *modules = summary->modules;
	struct module *module = modules->functions.items[spot->function].module;
	struct lines *lines = module ? module_lines(modules, module) : NULL;
	size_t count = lines ? lines_frames(lines, spot->vaddr, frames) : 0;
	if (!count)
		frames[count++] = (struct source_frame){ 0 };
	// The outermost frame is named as everywhere else in the report.
	frames[count - 1].function = function_short_name(modules, spot->function);
	return count;
}

static uint64_t chain_key(const struct summary *summary, const struct spot *spot)
{
	struct source_frame frames[MAX_INLINE_DEPTH];
	uint64_t key = spot->function;
	for (size_t i = frames_of(summary, spot, frames); i--;) {
		key = hash_mix(key, frames[i].line);
		if (frames[i].file)
			key = hash_text(key, frames[i].file, strlen(frames[i].file));
	}
	return key;
}

static bool add_spot(struct spots *spots, struct map *places, uint64_t key, struct spot spot)
{
	struct spot *known =
		map_item(places, key, &spots->all, (struct spot){ spot.function, spot.vaddr });
	if (!known)
		return false;
	known->instructions += spot.instructions;
	known->weight += spot.weight;
	times_add(&known->time, spot.time);
	known->vaddr = MIN(known->vaddr, spot.vaddr);
	return true;
}

static int compare_spots(const void *one, const void *other, void *modules)
{
	const struct spot *a = one, *b = other;
	if (a->weight != b->weight)
		return COMPARE(b->weight, a->weight);
	return a->instructions != b->instructions ? COMPARE(b->instructions, a->instructions)
	       : a->vaddr != b->vaddr		  ? COMPARE(a->vaddr, b->vaddr)
				      : compare_functions(modules, a->function, b->function);
}

static bool collect_spots(struct spots *spots, const struct display *display,
			  const struct summary *summary)
{
	AUTO(instruction_times) struct instruction_times times = { 0 };
	if (!instruction_times_make(&times, summary, FUNCTION_NONE, NULL))
		return false;
	AUTO(map) struct map places = { 0 };
	map_each(entry, &summary->tables->instructions.executed) {
		struct spot spot = { (uint32_t)(entry->key >> 32), .instructions = entry->number };
		spot.time = instruction_times_at(&times, entry->key);
		spot.weight = weight_is_sampled(summary)
				      ? cost_weight(summary, (struct cost){ .time = spot.time })
				      : spot.instructions;
		spot.vaddr = instruction_vaddr(&summary->modules->functions.items[spot.function],
					       entry->key);
		if (display_shows(display, summary->modules, spot.function) &&
		    !add_spot(spots, &places,
			      display->json ? entry->key : chain_key(summary, &spot), spot))
			return false;
	}
	vector_sort_with(&spots->all, compare_spots, summary->modules);
	return true;
}

static void print_spot_json(struct json_writer *json, const struct summary *summary,
			    const struct spot *spot)
{
	struct source_frame frames[MAX_INLINE_DEPTH];
	size_t count = frames_of(summary, spot, frames);
	json_begin_object(json, NULL);
	json_put_text(json, "module", function_module_name(summary->modules, spot->function));
	json_put_address(json, "address", true, spot->vaddr);
	json_put_count(json, "instructions", true, spot->instructions);
	json_put_count(json, "cpu_ns", summary->has_cpu_time, spot->time.cpu_ns);
	json_put_count(json, "wait_ns", summary->has_cpu_time, spot->time.wait_ns);
	json_begin_list(json, "frames");
	for (size_t i = 0; i < count; i++) {
		AUTO(free) char *name = frames[i].function ? demangle(frames[i].function) : NULL;
		json_begin_object(json, NULL);
		json_put_text(json, "name", name);
		json_put_text(json, "file", frames[i].file);
		json_put_count(json, "line", frames[i].line, frames[i].line);
		json_end_object(json);
	}
	json_end_list(json);
	json_end_object(json);
}

static void print_spot_text(FILE *out, const struct summary *summary, const struct spot *spot,
			    int width)
{
	struct source_frame frames[MAX_INLINE_DEPTH];
	size_t count = frames_of(summary, spot, frames);
	int used = weight_is_sampled(summary)
			   ? fprintf(out, "%8s  %*s  ", SHARE_TEXT(summary, spot->weight),
				     TIME_COLUMNS, SOME_TIME_TEXT(spot->weight))
			   : fprintf(out, "%7.2f%%  ",
				     percent(spot->instructions, summary->instructions));
	used += fprintf(out, "%*s  ", width, COUNT_TEXT(spot->instructions));
	for (size_t i = 0; i < count; i++) {
		AUTO(free) char *name = frames[i].function ? demangle(frames[i].function) : NULL;
		if (i)
			fprintf(out, "%*s  inlined in ", used, "");
		text_print(out, name ? name : "?");
		if (frames[i].file) {
			putc(' ', out);
			text_print(out, frames[i].file);
			fprintf(out, frames[i].line ? ":%u" : ":?", frames[i].line);
		}
		putc('\n', out);
	}
}

int print_inline(const struct section *section, struct ptsight_error *error)
{
	FILE *out = section->out;
	const struct display *display = section->display;
	const struct summary *summary = section->summary;
	AUTO(vector) struct spots spots = { 0 };
	TRY_MEMORY(collect_spots(&spots, display, summary), error);
	warn_of_lines(summary, display->warnings);

	if (display->json) {
		struct json_writer json = json_resume(out);
		json_begin_list(&json, "instructions");
		vector_each(spot, &spots.all)
			print_spot_json(&json, summary, spot);
		json_end_list(&json);
		return 0;
	}
	int width = count_columns(summary->instructions, "Self");
	fprintf(out, "\n   Share  %s%*s  Function and source line%s\n",
		weight_is_sampled(summary) ? "   Time  " : "", width, "Self",
		weight_is_sampled(summary) || summary->weight == WEIGHT_INSTRUCTIONS
			? ""
			: " (shares of instructions)");
	for (size_t i = 0; i < spots.all.count && display_has_room(display, i); i++)
		print_spot_text(out, summary, &spots.all.items[i], width);
	print_rest(out, display, spots.all.count, "line");
	return 0;
}
