// perf.data and raw PT as sources of records.
#include "trace/source.h"

#include "packet/packet.h"

// Raw PT has one thread, without an id.
#define RAW_PID 0

static int map_range(struct trace *trace, struct module *module, uint64_t vaddr, uint64_t offset,
		     uint64_t size, struct ptsight_error *error)
{
	if (vaddr + size < vaddr)
		return fail(error, EINVAL, "%s does not fit at 0x%lx; check the address",
			    module->path, vaddr);
	struct mapping mapping = { vaddr, vaddr + size, .module = module, .bias = vaddr - offset };
	return trace_map_module(trace, RAW_PID, mapping, error);
}

static int map_elf(struct trace *trace, struct module *module, const struct code_option *code,
		   struct ptsight_error *error)
{
	const struct image *image = module->image;
	if (!image->segments.count)
		return fail(error, ENOEXEC,
			    "%s is not a 64-bit ELF program or library; for bare code use --image",
			    code->path);
	uint64_t lowest = ALIGN_DOWN(image->segments.items[0].vaddr, PAGE_BYTES);
	uint64_t shift = code->has_address ? code->address - lowest : 0;
	vector_each(segment, &image->segments)
		if (segment->executable)
			TRY(map_range(trace, module, segment->vaddr + shift, segment->file_offset,
				      segment->size, error));
	return 0;
}

static int map_code(struct trace *trace, const struct code_option *code,
		    struct ptsight_error *error)
{
	struct module *module =
		modules_get_file(&trace->modules, code->path, &(struct identity){ 0 });
	if (!module)
		return fail_no_memory(error);
	if (!module->image) {
		*error = module->problem;
		return error_code(error);
	}
	if (code->is_elf)
		return map_elf(trace, module, code, error);
	if (code->offset >= module->image->size)
		return fail(error, EINVAL,
			    "offset 0x%lx is beyond the end of %s, which has %zu bytes",
			    code->offset, code->path, module->image->size);
	return map_range(trace, module, code->address, code->offset,
			 code->size ? code->size : module->image->size - code->offset, error);
}

static int fail_no_trace(const struct source *source, struct ptsight_error *error)
{
	return fail(error, EINVAL,
		    "%s is not a trace: neither perf.data nor Intel PT with a sync point (PSB); "
		    "make one with ptsight record",
		    source->input.name);
}

int source_open(struct source *source, const char *path, const struct code_option *code,
		size_t code_count, struct trace *trace, struct ptsight_error *error)
{
	struct input *input = &source->input;
	int status = input_open(input, path, error);
	if (status == -ENOENT)
		return add_remedy(error, "make a trace with ptsight record, or name one with -i");
	TRY(status);
	TRY(input_fill(input, INPUT_BUFFER_BYTES, error));

	if (reader_recognises(input)) {
		if (code_count)
			return fail(error, EINVAL,
				    "%s names its own code, so --elf and --image do not apply; "
				    "use --symfs to find moved files",
				    input->name);
		return reader_init(&source->reader, input, error);
	}

	// Programs that handle PT hold the pattern of a PSB too.
	source->is_raw = true;
	if (input_available(input) < SELFMAG || memcmp(input_bytes(input), ELFMAG, SELFMAG) == 0)
		return fail_no_trace(source, error);
	if (!code_count && !packet_find_psb(input_bytes(input), input_available(input)))
		return fail_no_trace(source, error);
	if (!code_count)
		return fail(error, EINVAL,
			    "%s is raw Intel PT, which does not name its code; "
			    "add --elf FILE[:BASE] or --image FILE:ADDR",
			    input->name);
	for (size_t i = 0; i < code_count; i++)
		TRY(map_code(trace, &code[i], error));
	return 0;
}

static int feed_raw(struct source *source, struct trace *trace, struct ptsight_error *error)
{
	struct input *input = &source->input;
	TRY(input_fill(input, 1, error));
	struct record record = { RECORD_TRACE, .tid = RAW_PID, .bytes = input_bytes(input),
				 .size = input_available(input), .trace.offset = input->offset };
	if (record.size) {
		input_consume(input, record.size);
		TRY(trace_take(trace, &record, error));
		return 1;
	}

	const struct decoder *decoder = trace->threads.items[0]->decoder;
	if (!decoder->saw_psb && !trace->graph->by_start.count)
		return fail_no_trace(source, error);
	if (decoder_is_midway(decoder))
		trace_note_loss(trace, "the trace ends while the program was still running");
	return trace_finish(trace, error);
}

int source_feed(struct source *source, struct trace *trace, struct ptsight_error *error)
{
	if (source->is_raw)
		return feed_raw(source, trace, error);

	struct record record;
	int status = reader_next(&source->reader, &record, error);
	TRY(status);
	if (status > 0) {
		TRY(trace_take(trace, &record, error));
		return 1;
	}
	if (!trace->ended)
		trace_note_loss(trace, "the file is cut short: the recorder was killed, or the "
				       "copy is incomplete");
	return trace_finish(trace, error);
}

void source_close(struct source *source)
{
	input_close(&source->input);
}
