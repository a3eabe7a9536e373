// Gathering the facts in one pass, and printing each as a line or as a key.
#include "script/info.h"

#include "base/text.h"
#include "event/catalogue.h"
#include "result/completeness_json.h"

struct info {
	char *command;
	struct map threads, processes;
	struct map files; // from a module's id to whether the trace itself holds it
	struct catalogue tracepoints;
	struct completeness completeness;
	uint64_t samples, branch_stacks, truncations, lost_records, other_losses;
	bool holds_next_file, has_end, failed;
	FILE *out;
	struct json_writer *json; // NULL for text
};

static bool note_file(struct inventory *inventory, struct info *info, const struct record *map)
{
	bool is_held = info->holds_next_file;
	info->holds_next_file = false;
	if ((map->pid == KERNEL_PID && !map->map.is_named) || is_anonymous_path(map->text))
		return true;
	const struct module *module =
		modules_get_file(&inventory->modules, map->text, &map->map.identity);
	return module && map_count(&info->files, module->id, is_held);
}

static bool note_threads(struct info *info, const struct record *events)
{
	struct event_walk walk = event_walk_of(events);
	while (event_walk_next_timed(&walk))
		if ((walk.event.tid != NO_THREAD && !map_ensure(&info->threads, walk.event.tid)) ||
		    (walk.event.pid != NO_THREAD && !map_ensure(&info->processes, walk.event.pid)))
			return false;
	return true;
}

static void note_record(struct inventory *inventory, const struct raw_record *raw,
			const struct record *record)
{
	struct info *info = inventory->context;
	if (!record)
		return;
	if (record->kind == RECORD_COMMAND && !info->command)
		info->failed |= !(info->command = strdup(record->text));
	if (record->kind == RECORD_MAP)
		info->failed |= !note_file(inventory, info, record);
	if (record->kind == RECORD_EVENTS)
		info->failed |= !catalogue_take(&info->tracepoints, raw, record) ||
				!note_threads(info, record);
	if (record->kind == RECORD_SYSCALLS)
		info->failed |= !catalogue_take(&info->tracepoints, raw, record);
	info->holds_next_file |= record->kind == RECORD_IMAGE;
	if (record->kind != RECORD_HEADER)
		completeness_take(&info->completeness, record);
	info->other_losses += record->kind == RECORD_LOST && record->loss.kind != LOSS_TRUNCATED;
	info->has_end |= record->kind == RECORD_END;
	info->samples += record->kind == RECORD_SAMPLE;
	info->branch_stacks += record->kind == RECORD_SAMPLE && record->sample.branch_count;
	info->truncations += record->kind == RECORD_LOST && record->loss.kind == LOSS_TRUNCATED;
	info->lost_records += record->kind == RECORD_LOST ? record->loss.count : 0;

	bool names_thread = record->kind == RECORD_EXEC || record->kind == RECORD_NAME ||
			    record->kind == RECORD_FORK || record->kind == RECORD_SAMPLE;
	if (names_thread && record->tid != NO_THREAD)
		info->failed |= !map_ensure(&info->threads, record->tid);
	if ((names_thread || record->kind == RECORD_SPACE) && record->pid != NO_THREAD)
		info->failed |= !map_ensure(&info->processes, record->pid);
}

/** In text, a fact's key is its heading. */
static void print_key(const struct info *info, const char *key)
{
	char heading[32];
	snprintf(heading, sizeof(heading), "%s:", key);
	for (char *at = heading; (at = strchr(at, '_'));)
		*at = ' ';
	fprintf(info->out, "%-18s ", heading);
}

static void put_text(struct info *info, const char *key, const char *text)
{
	if (info->json) {
		json_put_text(info->json, key, text);
	} else if (text && *text) {
		print_key(info, key);
		print_line(info->out, "%s", text);
	}
}

static void put_number(struct info *info, const char *key, uint64_t number)
{
	if (info->json)
		json_put_count(info->json, key, true, number);
	else if (number)
		put_text(info, key, COUNT_TEXT(number));
}

static void put_flag(struct info *info, const char *key, bool flag)
{
	if (info->json)
		json_put_flag(info->json, key, flag);
	else
		put_text(info, key, flag ? "yes" : "no");
}

static void print_origin(const struct inventory *inventory, struct info *info)
{
	static const char *const kinds[] = { "raw Intel PT", "perf.data", "simple-pt",
					     "LLDB bundle" };
	const struct source *source = &inventory->source;
	const struct perf_facts *facts = &source->reader.file.facts;
	const struct cpu_model *cpu = &source->setup.pt.cpu;
	char model[32];
	snprintf(model, sizeof(model), "%u/%u/%u", cpu->family, cpu->model, cpu->stepping);
	put_text(info, "file", source->name);
	put_text(info, "kind", kinds[source->kind]);
	put_number(info, "pack_format", source->pack ? source->pack->version : 0);
	put_text(info, "backend",
		 source->kind == FROM_PERF  ? source->reader.backend
		 : source->kind == FROM_RAW ? NULL
					    : "pt");
	put_number(info, "ptsight_format", source->reader.version);
	put_text(info, "perf_version", facts->version);
	put_text(info, "command", info->command ? info->command : facts->command);
	put_text(info, "host", facts->hostname);
	put_text(info, "kernel", facts->release);
	put_text(info, "architecture", facts->arch);
	put_text(info, "cpu_name", facts->cpu_name);
	put_text(info, "cpu", cpu->family ? model : NULL);

	char events[1024] = "";
	vector_each(event, &facts->events)
		if (event->name && (source_has_flow(source) || !source->reader.file.is_own))
			snprintf(events + strlen(events), sizeof(events) - strlen(events), "%s%s",
				 *events ? ", " : "", event->name);
	put_text(info, "events", *events ? events : NULL);
}

static uint64_t count_damage(const struct inventory *inventory, const struct info *info)
{
	return inventory->records[0] + inventory->packets[PACKET_INVALID] +
	       info->tracepoints.damaged_places;
}

static void print_content(const struct inventory *inventory, struct info *info)
{
	const struct setup *setup = &inventory->source.setup;
	uint64_t bytes = 0;
	map_each(entry, &inventory->streams)
		bytes += ((const struct packet_stream *)entry->pointer)->bytes;
	put_text(info, "trace",
		 setup->has_pt ? setup->per_cpu ? "Intel PT per CPU" : "Intel PT per thread"
		 : inventory->source.reader.other_trace ? "not Intel PT"
							: "none");
	put_number(info, "trace_bytes", bytes);
	put_number(info, "streams", inventory->streams.count);
	if (setup->has_pt || info->json) {
		put_flag(info, "has_branches", setup->has_pt && config_traces_branches(&setup->pt));
		put_flag(info, "has_time",
			 setup->clock.multiplier && inventory->packets[PACKET_TSC]);
		put_flag(info, "has_cycles", inventory->packets[PACKET_CYC]);
		put_flag(info, "snapshots", setup->is_snapshot);
	}
	put_text(info, "filter", setup->filter);
	put_number(info, "ptw_packets", inventory->packets[PACKET_PTW]);
	put_number(info, "samples", info->samples);
	put_number(info, "branch_stacks", info->branch_stacks);
	put_number(info, "tracepoints", info->tracepoints.definitions.count);
	put_number(info, "tracepoint_events", info->tracepoints.events);
	put_number(info, "syscalls", info->tracepoints.syscalls);
	put_number(info, "lost_events", info->tracepoints.lost);
	put_number(info, "processes", info->processes.count);
	put_number(info, "threads", info->threads.count);
	put_number(info, "overflows", inventory->packets[PACKET_OVF]);
	put_number(info, "truncations", info->truncations);
	put_number(info, "lost_records", info->lost_records);
	put_number(info, "damaged_places", count_damage(inventory, info));
}

static void put_partial(void *info, const char *line)
{
	put_text(info, "partial", line + strlen("partial "));
}

static void put_ending(void *info, const char *line)
{
	put_text(info, "ending", line);
}

/** Gaps that only the decoder can find, such as missing code, are not among these. */
static void print_completeness(const struct inventory *inventory, struct info *info)
{
	const struct source *source = &inventory->source;
	const struct perf_file *file = &source->reader.file;
	struct completeness *completeness = &info->completeness;
	completeness_take(completeness, &(struct record){ RECORD_HEADER, .setup = &source->setup });
	completeness_add(completeness, OMISSION_ENDED_EARLY,
			 file->is_own ? !info->has_end : file->is_cut, CUT_SHORT_TEXT);
	completeness_add(completeness, OMISSION_LOST_EVENTS, info->tracepoints.lost, NULL);
	completeness_add(completeness, OMISSION_GAPS,
			 inventory->packets[PACKET_OVF] + info->truncations + info->other_losses +
				 count_damage(inventory, info),
			 NULL);
	// Bare packets do not say whether they are all that there were.
	if (source->kind != FROM_PERF && !completeness_set(completeness))
		return;
	if (info->json) {
		completeness_put_json(info->json, completeness);
		return;
	}
	put_flag(info, "whole", !completeness_set(completeness));
	completeness_explain_omissions(completeness, ALL_OMISSIONS,
				       &(struct warning_sink){ put_partial, info });
	if (completeness->ending.is_known && !ending_is_failure(&completeness->ending))
		put_ending(info, "the program exited with status 0");
	completeness_explain_ending(completeness, true, &(struct warning_sink){ put_ending, info });
}

static void print_files(const struct inventory *inventory, struct info *info)
{
	if (info->json)
		json_begin_list(info->json, "files");
	else if (info->files.count)
		fputs("files:\n", info->out);
	vector_each(each, &inventory->modules.all) {
		const struct module *module = *each;
		const struct map_entry *is_held = map_find(&info->files, module->id);
		if (!is_held)
			continue;
		char id[2 * MAX_BUILD_ID_BYTES + 1];
		build_id_format(module->identity.build_id, module->identity.build_id_size, id);
		const char *state = is_held->number		      ? "in the trace"
				    : module->image		      ? "found"
				    : module->problem.code == -ESTALE ? "another build"
								      : "missing";
		if (info->json) {
			json_begin_object(info->json, NULL);
			json_put_text(info->json, "state", state);
			json_put_text(info->json, "build_id", *id ? id : NULL);
			json_put_text(info->json, "path", module->path);
			json_end_object(info->json);
		} else {
			print_line(info->out, "  %-13s  %-8.8s  %s", state, id, module->path);
		}
	}
	if (info->json)
		json_end_list(info->json);
}

static void auto_info(struct info *info)
{
	free(info->command);
	map_fini(&info->threads);
	map_fini(&info->processes);
	map_fini(&info->files);
	catalogue_fini(&info->tracepoints);
}

int info_print(FILE *out, struct inventory *inventory, struct ptsight_error *error)
{
	struct json_writer json = { out };
	AUTO(info) struct info info = { .out = out, .json = inventory->json ? &json : NULL };
	inventory->context = &info;
	inventory->on_record = note_record;
	int status = inventory_run(inventory, error);
	inventory->context = NULL;
	TRY(status);
	if (info.failed)
		return fail_no_memory(error);
	if (info.json)
		json_begin_object(&json, NULL);
	print_origin(inventory, &info);
	print_content(inventory, &info);
	print_completeness(inventory, &info);
	print_files(inventory, &info);
	if (info.json)
		json_end_document(&json);
	return 0;
}
