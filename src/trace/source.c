// Telling the kinds of input apart, and what the options add to each.
#include "trace/source.h"

#include <ctype.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/io.h"
#include "base/text_file.h"
#include "trace/parts.h"

#define SIDEBAND_SUFFIX ".sideband"
#define RAW_TID 0 // raw PT has one thread, without an id

static bool is_folder(const char *path)
{
	struct stat status;
	return path && stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}

/** Returns @path if something is there, and otherwise NULL. */
static const char *if_present(const char *path)
{
	return path && access(path, F_OK) == 0 ? path : NULL;
}

static int list_code(struct source *source, const struct code_option *code,
		     struct ptsight_error *error)
{
	AUTO(image) struct image *image = NULL;
	TRY(image_open(code->path, &image, error));
	struct record map = { RECORD_MAP, KERNEL_PID, .text = code->path,
			      .map = { code->address, code->size, code->offset,
				       .is_named = true } };
	if (code->is_elf && !image->segments.count)
		return fail(error, ENOEXEC,
			    "%s is not an ELF program or library; for bare code use --image",
			    code->path);
	if (code->is_elf && !code->has_address && source->kind != FROM_RAW &&
	    !vector_push(&source->supplied, code->path))
		return fail_no_memory(error);
	if (code->is_elf && !code->has_address)
		map.map.start = linked_base(image);
	if (code->is_elf)
		return code->has_address || source->kind == FROM_RAW ||
				       (source->kind != FROM_PERF && map.map.start)
			       ? source_list_segments(source, map, image, error)
			       : 0;

	if (code->offset >= image->size)
		return fail(error, EINVAL,
			    "offset 0x%lx is beyond the end of %s, which has %zu bytes",
			    code->offset, code->path, image->size);
	map.map.size = code->size ? code->size : image->size - code->offset;
	if (map.map.start + map.map.size < map.map.start)
		return fail(error, EINVAL, "%s does not fit at 0x%lx; check the address",
			    code->path, code->address);
	return source_list(source, map, error);
}

static int list_named_code(struct source *source, struct ptsight_error *error)
{
	vector_each(code, &source->options->code)
		TRY(list_code(source, code, error));
	if (source->kernel.vmlinux && source->kind != FROM_PERF)
		TRY(list_code(source,
			      &(struct code_option){ source->kernel.vmlinux, .is_elf = true },
			      error));
	if (!vector_push(&source->supplied, NULL))
		return fail_no_memory(error);
	source->modules->supplied = source->supplied.items;
	return 0;
}

int source_fail_no_trace(const struct source *source, struct ptsight_error *error)
{
	return fail(error, EINVAL,
		    "%s is not a trace: neither perf.data, an LLDB bundle nor Intel PT with a sync "
		    "point (PSB); make one with ptsight record",
		    source->name);
}

/** Returns the sideband that simple-pt would have written for @path: PREFIX, PREFIX.N or itself. */
static const char *find_sideband(struct source *source, const char *path, bool *is_one_cpu)
{
	const char *dot = strrchr(path_basename(path), '.');
	*is_one_cpu = dot && dot[1] && !dot[1 + strspn(dot + 1, "0123456789")];
	if (source->options->sideband)
		return source->options->sideband;
	if (dot && strcmp(dot, SIDEBAND_SUFFIX) == 0)
		return path;
	if (!*is_one_cpu && if_present(path))
		return NULL;
	int length = (int)(*is_one_cpu ? (size_t)(dot - path) : strlen(path));
	return if_present(source_format(source, "%.*s" SIDEBAND_SUFFIX, length, path));
}

/** perf record --kcore and LLDB's trace save each make a folder. */
static const char *look_in_folder(struct source *source, const char *path)
{
	const char *inner = if_present(source_format(source, "%s/data", path));
	const char *kcore = source_format(source, "%s/kcore_dir", path);
	if (!source->kernel.folder && is_folder(kcore))
		source->kernel.folder = kcore;
	inner = inner ? inner : if_present(source_format(source, "%s/trace.json", path));
	return inner ? inner : path;
}

static bool is_json(const struct input *input)
{
	const char *bytes = (const char *)input_bytes(input), *end = bytes + input_available(input);
	const char *at = text_start(bytes, input_available(input));
	while (at < end && isspace((unsigned char)*at))
		at++;
	return at < end && *at == '{' &&
	       !packet_find_psb(input_bytes(input), input_available(input));
}

static int open_perf(struct source *source, const char *path, struct ptsight_error *error)
{
	TRY(reader_init(&source->reader, &source->input, source->options->must_seek, error));
	const struct perf_facts *facts = &source->reader.file.facts;
	if (facts->has_parts && if_present(source_format(source, "%s.0", path)))
		return fail(error, ENOTSUP,
			    "%s is one part of a recording made with perf record --threads; join "
			    "the parts with perf inject",
			    source->name);
	const char *folder = source_format(source, "%s" KERNEL_FOLDER_SUFFIX, path);
	if (!source->kernel.folder && source->reader.setup.with_kernel && is_folder(folder))
		source->kernel.folder = folder;

	struct utsname system = { 0 };
	uname(&system);
	source->modules->is_other_host =
		facts->hostname && strcmp(system.nodename, facts->hostname) != 0;
	source->setup = source->reader.setup;
	source->kernel.release = facts->release;
	source->modules->is_same_kernel =
		facts->release && strcmp(system.release, facts->release) == 0;
	return 0;
}

static int open_input(struct source *source, const char *path, struct ptsight_error *error)
{
	struct input *input = &source->input;
	int status = input_open(input, path, error);
	if (status == -ENOENT)
		return add_remedy(error, "make a trace with ptsight record, or name one with -i");
	TRY(status);
	TRY(input_fill(input, INPUT_BUFFER_BYTES, error));
	source->name = input->name;
	source->kind = perf_file_recognises(input) ? FROM_PERF
		       : is_json(input)		   ? FROM_BUNDLE
						   : FROM_RAW;

	// Programs that handle PT hold the pattern of a PSB too.
	if (source->kind == FROM_RAW &&
	    (input_available(input) < SELFMAG || memcmp(input_bytes(input), ELFMAG, SELFMAG) == 0))
		return source_fail_no_trace(source, error);
	return 0;
}

static int open_kind(struct source *source, struct ptsight_error *error)
{
	const struct source_options *options = source->options;
	const char *path = options->path ? options->path : options->sideband;
	path = is_folder(path) ? look_in_folder(source, path) : path;
	bool is_one_cpu;
	const char *sideband = find_sideband(source, path, &is_one_cpu);
	bool has_input = !sideband || (sideband != path &&
				       (is_one_cpu || if_present(path) || !strcmp(path, "-")));
	source->name = path;
	source->modules->trace_folder = source_path_beside(source, path, ".");
	if (has_input)
		TRY(open_input(source, path, error));
	if (sideband && source->kind == FROM_RAW)
		source->kind = FROM_SIMPLE_PT;
	else if (options->sideband)
		return fail(error, EINVAL, "%s has its own sideband, so leave out --sideband",
			    source->name);
	if ((source->kind == FROM_SIMPLE_PT || source->kind == FROM_BUNDLE) && !strcmp(path, "-"))
		return fail(error, EINVAL,
			    "this kind of trace is several files; name it with -i FILE");

	TRY(list_named_code(source, error));
	source->setup = (struct setup){ .is_ordered = source->kind == FROM_RAW,
					.has_pt = true,
					.is_foreign = true };
	if (source->kind == FROM_PERF)
		return open_perf(source, path, error);
	if (source->kind == FROM_SIMPLE_PT)
		return simple_pt_list(source, sideband, has_input ? path : NULL, error);
	return source->kind == FROM_BUNDLE ? bundle_list(source, path, error) : 0;
}

int source_open(struct source *source, const struct source_options *options,
		struct modules *modules, struct ptsight_error *error)
{
	source->options = options;
	source->modules = modules;
	source->kernel = options->kernel;
	TRY(open_kind(source, error));
	if (options->cpu.family)
		source->setup.pt.cpu = options->cpu;
	if (options->filter)
		source->setup.filter = options->filter;
	source->has_named_code = source->listed.count > 0;
	if (source->kind == FROM_PERF || (source->kind == FROM_RAW && !options->must_seek))
		return 0;
	if (source->kind == FROM_RAW) {
		struct input *input = &source->input;
		TRY(input_make_seekable(input, error));
		TRY(input_fill(input, INPUT_BUFFER_BYTES, error));
		TRY(source_list(source,
				(struct record){ RECORD_TRACE, RAW_TID, RAW_TID,
						 .size = input->size,
						 .trace.stored.fd = input->fd },
				error));
	}
	return source_list(source, (struct record){ RECORD_ROUND, .time_ns = UINT64_MAX }, error);
}

int source_next(struct source *source, struct record *record, struct ptsight_error *error)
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
	const struct stream *raw = source->kind == FROM_RAW ? map_get(&trace->streams, 0) : NULL;
	if (raw && !raw->decoder.tokeniser.saw_psb)
		return source_fail_no_trace(source, error);
	if (raw && decoder_is_midway(&raw->decoder))
		trace_note_loss(trace, "the trace ends while the program was still running");
	const struct perf_file *file = &source->reader.file;
	if (trace->has_events && trace->ended && !trace->trace_bytes && !trace->samples)
		return fail_only_events(source, error);
	if (source->kind == FROM_PERF && file->is_cut && !trace->trace_bytes && !trace->samples)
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
	if (trace->round_ns && trace->until_ns && trace_next_ns(trace) != UINT64_MAX)
		return 1;
	struct record record;
	status = source_next(source, &record, error);
	if (status <= 0)
		return status < 0 ? status : finish(source, trace, error);
	trace->kernel_files = source->kernel;
	TRY(trace_take(trace, &record, error));
	return 1;
}

int source_feed_sideband(struct source *source, struct trace *trace, struct ptsight_error *error)
{
	trace->kernel_files = source->kernel;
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
	vector_fini(&source->listed);
	vector_fini(&source->supplied);
	arena_fini(&source->strings);
}
