// An open input as records, and feeding them to a trace.
#include "input/source.h"

#include "trace/parts.h"

int source_fail_no_trace(const struct source *source, struct ptsight_error *error)
{
	return fail(error, EINVAL,
		    "%s is not a trace: neither perf.data, an LLDB bundle nor Intel PT with a sync "
		    "point (PSB); make one with ptsight record",
		    source->name);
}

/** Every program that is not position-independent has about the same addresses. */
static bool may_be_another_program(struct source *source, const struct record *named,
				   const struct record *map)
{
	const struct module *own =
		modules_get_file(source->modules, named->text, &named->map.identity);
	if (!own || !own->image ||
	    image_vaddr(own->image, named->map.file_offset) != named->map.start)
		return false;
	const struct module *other =
		modules_get_file(source->modules, map->text, &map->map.identity);
	return other && other->image;
}

/** Where the user has placed code, it takes the place of what the sideband has there. */
static void prefer_named_code(struct source *source, struct record *record)
{
	if (record->kind != RECORD_MAP || record->pid == KERNEL_PID || !source->setup.is_foreign)
		return;
	for (size_t i = 0; i < source->named_maps; i++) {
		const struct record *named = &source->listed.items[i];
		if ((named->map.start - record->map.start < record->map.size ||
		     record->map.start - named->map.start < named->map.size) &&
		    !may_be_another_program(source, named, record)) {
			record->text = named->text;
			record->map = named->map;
			return;
		}
	}
}

static int next_record(struct source *source, struct record *record, struct ptsight_error *error)
{
	if (!source->header_sent) {
		source->header_sent = true;
		*record = (struct record){ RECORD_HEADER,
					   .text = source->kind == FROM_RAW ? NULL : "pt" };
		if (source->kind == FROM_PERF)
			TRY(reader_next(&source->reader, record, error));
		record->setup = &source->setup;
		return 1;
	}
	if (source->next_listed < source->listed.count) {
		*record = source->listed.items[source->next_listed++];
		return 1;
	}
	if (source->kind != FROM_RAW || source->options->must_seek)
		return source->kind == FROM_PERF ? reader_next(&source->reader, record, error) : 0;

	struct input *input = &source->input;
	TRY(input_fill(input, 1, error));
	*record = (struct record){ RECORD_TRACE,
				   RAW_TID,
				   RAW_TID,
				   .bytes = input_bytes(input),
				   .size = input_available(input),
				   .trace.offset = input->offset };
	input_consume(input, record->size);
	return record->size > 0;
}

int source_next(struct source *source, struct record *record, struct ptsight_error *error)
{
	int status = next_record(source, record, error);
	if (status > 0)
		prefer_named_code(source, record);
	return status;
}

static int fail_only_events(const struct source *source, struct ptsight_error *error)
{
	return fail(error, ENODATA,
		    "%s has no flow, only tracepoints, which ptsight events shows; to have both, "
		    "record with --backend soft",
		    source->name);
}

int source_check_flow(const struct source *source, struct ptsight_error *error)
{
	const struct setup *setup = &source->setup;
	const struct input *input = &source->input;
	const char *arch = source->reader.file.facts.arch;
	if (source->kind == FROM_RAW && !source->has_named_code && !source->kernel.folder)
		return packet_find_psb(input_bytes(input), input_available(input))
			       ? fail(error, EINVAL,
				      "%s is raw Intel PT, which does not name its code; add --elf "
				      "FILE[:BASE], --image FILE:ADDR or --sideband FILE",
				      source->name)
			       : source_fail_no_trace(source, error);
	if (setup->has_pt && !config_traces_branches(&setup->pt) && !source->options->notes_will_do)
		return fail(
			error, ENODATA,
			"%s has Intel PT that was recorded without branches, so it holds no "
			"flow; ptsight script --itrace=w shows its PTWRITEs, and dump its packets",
			source->name);
	if (source_has_flow(source))
		return 0;
	if (source->reader.file.is_own)
		return fail_only_events(source, error);
	if (source->reader.other_trace)
		return fail(error, ENOTSUP,
			    "%s has a hardware trace that is not Intel PT (%s), and only x86 flow "
			    "can be decoded; ptsight info and dump show the rest",
			    source->name, arch ? arch : "its machine is not named");
	return fail(
		error, ENODATA,
		"%s has no trace and no branch stacks%s; record with ptsight record, perf record "
		"-e intel_pt//u or perf record -b",
		source->name, source->reader.file.is_cut ? ", or is cut before them" : "");
}

static int finish(struct source *source, struct trace *trace, struct ptsight_error *error)
{
	const struct stream *raw =
		source->kind == FROM_RAW ? map_get(&trace->streams.by_number, 0) : NULL;
	if (raw && !raw->decoder.tokeniser.saw_psb)
		return source_fail_no_trace(source, error);
	if (raw && decoder_is_midway(&raw->decoder))
		trace_note_loss(trace, "the trace ends while the program was still running");
	const struct perf_file *file = &source->reader.file;
	if (trace->facts.has_events && trace->ended && !trace->facts.trace_bytes &&
	    !trace->facts.samples)
		return fail_only_events(source, error);
	if (source->kind == FROM_PERF && file->is_cut && !trace->facts.trace_bytes &&
	    !trace->facts.samples)
		return fail(error, EINVAL, "%s is cut before its first packets; record again",
			    source->name);
	if (source->kind == FROM_PERF && (file->is_own ? !trace->ended : file->is_cut))
		trace_note_loss(trace, CUT_SHORT_TEXT);
	return trace_finish(trace, error);
}

int source_feed(struct source *source, struct trace *trace, struct ptsight_error *error)
{
	int status = trace_work(trace, error);
	if (status)
		return status;
	if (trace->sideband.round_ns && trace->plan.until_ns && trace_next_ns(trace) != UINT64_MAX)
		return 1;
	struct record record;
	status = source_next(source, &record, error);
	if (status <= 0)
		return status < 0 ? status : finish(source, trace, error);
	trace->plan.kernel_files = source->kernel;
	TRY(trace_take(trace, &record, error));
	return 1;
}

int source_feed_sideband(struct source *source, struct trace *trace, struct ptsight_error *error)
{
	trace->plan.kernel_files = source->kernel;
	for (;;) {
		struct record record;
		int more = source_next(source, &record, error);
		if (more <= 0)
			return more;
		TRY(trace_take(trace, &record, error));
	}
}

void source_close(struct source *source)
{
	reader_fini(&source->reader);
	input_close(&source->input);
	if (source->pack)
		pack_release(TAKE(source->pack));
	vector_fini(&source->files);
	vector_fini(&source->listed);
	vector_fini(&source->supplied);
	arena_fini(&source->strings);
}
