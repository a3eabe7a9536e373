// The code in each process: mapped files, files that the trace itself holds, and generated code.
#include "symbol/debug_file.h"
#include "trace/parts.h"

static bool add_name(struct trace *trace, uint32_t pid, struct jit_name name)
{
	int is_new = jit_add(&trace->modules, pid, &name);
	return !is_new || (is_new > 0 && (!trace->observer.named ||
					  trace->observer.named(trace->observer.context, &name)));
}

bool code_take_name(struct trace *trace, const struct record *record)
{
	struct jit_name name = { record->map.start, record->map.start + record->map.size,
				 record->time_ns, record->text };
	return name.end <= name.start || !*name.text || add_name(trace, record->pid, name);
}

/** A trace of another tool, or of the first release, has no names of its own. */
static bool add_perf_map(struct trace *trace, struct module *module)
{
	struct ptsight_error problem;
	AUTO(text_file) struct text_file file;
	int status =
		jit_read_map(&trace->modules, module, !trace->setup.has_jit_names, &file, &problem);
	module->has_symbols = status == 0;
	if (status == 0 && module->symbol_path && module->place == PLACE_OWN_PATH)
		error_set(
			&module->problem, -ENODATA,
			"the trace does not hold the names of its generated code, so they are what "
			"%s has now",
			module->symbol_path);
	else if (status == -EPERM)
		error_set(&module->problem, -ENODATA, "%s", problem.message);
	struct jit_name name = { 0 };
	for (const char *line; status == 0 && (line = text_file_line(&file));)
		if (jit_parse_line(line, &name) && !add_name(trace, module->jit_pid, name))
			return false;
	return status != -ENOMEM;
}

static struct module *jit_module(struct trace *trace, uint32_t pid)
{
	struct process *process = tasks_process(trace, pid);
	if (!process || process->jit)
		return process ? process->jit : NULL;
	if (!(process->jit = modules_add(&trace->modules, JIT_PATH, NULL)))
		return NULL;
	process->jit->jit_pid = pid;
	return jit_table_of(&trace->modules, pid) || add_perf_map(trace, process->jit)
		       ? process->jit
		       : NULL;
}

/** Makes the module of @record from the pieces that came before it, if those are a whole file. */
static int add_kept_file(struct trace *trace, const struct record *record,
			 struct ptsight_error *error)
{
	size_t size = trace->embedded.bytes.count;
	struct image *image;
	AUTO(image) struct image *debug = TAKE(trace->embedded.debug);
	trace->embedded.bytes.count = 0;
	if (!size || size != trace->embedded.size)
		return 0;
	TRY(image_from_bytes(trace->embedded.bytes.items, size, &image, error));
	if (!image_matches(image, &record->map.identity)) {
		image_close(image);
		return 0;
	}
	struct module *module = modules_add(&trace->modules, record->text, image);
	TRY_MEMORY(module, error);
	module->identity = record->map.identity;
	module->is_kept = true;
	module->debug = debug && debug_file_belongs(image, debug) ? TAKE(debug) : NULL;
	return 0;
}

int code_find_module(struct trace *trace, const struct record *record, struct sideband_event *event,
		     struct ptsight_error *error)
{
	if (record->pid == KERNEL_PID && !record->map.is_named)
		return kernel_find_module(trace, record, event, error);
	if (trace->setup.is_ordered ? strcmp(record->text, ANONYMOUS_PATH) == 0
				    : is_anonymous_path(record->text))
		return 1;
	TRY(add_kept_file(trace, record, error));
	size_t known = trace->modules.all.count;
	struct module *module =
		modules_get_file(&trace->modules, record->text, &record->map.identity);
	if (!module || (record->map.symbol_path && !module->symbol_path &&
			!(module->symbol_path = strdup(record->map.symbol_path))))
		return fail_no_memory(error);
	if (module->id >= known && trace->modules.is_other_host)
		module_check_layout(&trace->modules, module, record->map.file_offset,
				    record->map.size);
	event->map.module = module;
	event->map.bias = record->map.start - record->map.file_offset;
	return 1;
}

bool code_map(struct trace *trace, uint32_t pid, struct mapping mapping)
{
	struct process *process = tasks_process(trace, pid);
	return process && space_map(process->space, mapping) &&
	       (!mapping.module || trace->observer.mapped(trace->observer.context, &mapping));
}

bool code_apply(struct trace *trace, const struct sideband_event *event)
{
	struct mapping mapping = { event->map.start, event->map.end,
				   event->time_ns,   event->map.module,
				   event->map.bias,  .changing = !event->map.module };
	if (event->kind == RECORD_MAP && !mapping.module &&
	    !(mapping.module = jit_module(trace, event->pid)))
		return false;
	if (mapping.changing && mapping.module && !trace->setup.is_ordered && trace->setup.has_pt)
		error_set(&mapping.module->problem, -ENODATA,
			  "process %u ran generated code, which only the software recorder keeps; "
			  "record with --backend soft",
			  event->pid);
	return code_map(trace, event->pid, mapping);
}

bool code_take_line(struct trace *trace, const struct record *record)
{
	if (record->size != CODE_LINE_BYTES || record->map.start % CODE_LINE_BYTES) {
		trace_note_loss(trace, "a record of generated code is damaged");
		return true;
	}
	struct process *process = tasks_process(trace, record->pid);
	return process &&
	       space_add_line(process->space, record->map.start, record->time_ns, record->bytes);
}

bool code_take_piece(struct trace *trace, const struct record *record)
{
	struct embedded_file *file = &trace->embedded;
	if (!record->piece.offset && file->bytes.count && file->bytes.count == file->size &&
	    !file->debug)
		image_from_bytes(file->bytes.items, file->size, &file->debug,
				 &(struct ptsight_error){ 0 });
	if (record->piece.offset != file->bytes.count)
		file->bytes.count = 0;
	if (record->piece.offset != file->bytes.count || !record->size)
		return true; // a piece is lost, and the file will be looked for by its path
	if (!vector_reserve(&file->bytes, file->bytes.count + record->size))
		return false;
	memcpy(file->bytes.items + file->bytes.count, record->bytes, record->size);
	file->bytes.count += record->size;
	file->size = record->piece.whole_size;
	return true;
}
