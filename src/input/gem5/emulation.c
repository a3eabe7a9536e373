// A program is where --elf says, its loader where the first instruction shows, and a library
// where the flag Vma does:
//
//   global: memstate: creating vma (/lib/libc.so.6) [0x7ffff7c00000 - 0x7ffff7de1000]
#include "input/gem5/emulation.h"

#include <gelf.h>

#define MAX_NAME_LENGTH 15

static int map_file(struct emulation *emulation, struct emulated_process *process,
		    struct guest_file *file, uint64_t bias, uint64_t tick,
		    struct ptsight_error *error)
{
	vector_each(segment, &file->image->segments) {
		if (!segment->executable)
			continue;
		uint64_t before = MIN(segment->vaddr % PAGE_BYTES, segment->file_offset);
		uint64_t start = bias + segment->vaddr;
		struct item item = { ITEM_MAP, .record.pid = process->pid,
				     .mapping = { start - before, start + segment->size,
						  segment->file_offset - before, 0, file } };
		// A thread's trace starts while its core is idle, and needs its code even then.
		vector_each(known, &process->space.mappings)
			if (known->file->image && known->start < item.mapping.end &&
			    item.mapping.start < known->end)
				process->remapped_tick = item.mapping.tick = tick;
		int is_new =
			guest_map(emulation->cores->guest, &process->space, item.mapping, error);
		TRY(is_new > 0 ? cores_plan(emulation->cores, item, error) : is_new);
	}
	return 0;
}

static GElf_Ehdr header_of(const struct image *image)
{
	GElf_Ehdr header;
	return gelf_getehdr(image->elf, &header) ? header : (GElf_Ehdr){ 0 };
}

/** Returns the path of the program's loader, or NULL. */
static const char *loader_of(const struct image *image)
{
	struct cursor section = image_section_bytes(image, ".interp");
	const char *path = section.left ? cursor_string(&section) : NULL;
	return section.overrun ? NULL : path;
}

static int open_programs(struct emulation *emulation, struct ptsight_error *error)
{
	struct guest *guest = emulation->cores->guest;
	const struct gem5_options *options = guest->options;
	if (!options->elf_count)
		return fail(error, EINVAL, "Exec lines need their program; name it with --elf");
	for (size_t i = 0; i < options->elf_count; i++) {
		struct guest_file *file;
		TRY(guest_open_file(guest, options->elf_paths[i], &file, error));
		if (!i || header_of(file->image).e_type == ET_EXEC ||
		    (loader_of(file->image) && !strstr(path_basename(file->name), ".so")))
			TRY_MEMORY(vector_push(&emulation->programs, file), error);
	}
	emulation->program = emulation->programs.items[0];
	return 0;
}

static uint64_t bias_of(const struct emulation *emulation, const struct guest_file *program)
{
	return program == emulation->program ? emulation->cores->guest->options->elf_bias : 0;
}

/** Stores the file that has its entry at @vaddr, if @program may start there; or NULL. */
static int find_start(struct emulation *emulation, struct guest_file *program, uint64_t vaddr,
		      struct guest_file **start, struct ptsight_error *error)
{
	const uint64_t linked = vaddr - bias_of(emulation, program);
	const char *path = loader_of(program->image);
	*start = linked == header_of(program->image).e_entry ? program : NULL;
	vector_each(segment, &program->image->segments)
		path = linked - segment->vaddr < segment->size ? NULL : path;
	if (!path)
		return 0;
	struct guest_file *loader;
	TRY(guest_find_file(emulation->cores->guest, path, 0, &loader, error));
	if (loader->image && (vaddr - header_of(loader->image).e_entry) % PAGE_BYTES == 0)
		*start = loader;
	return 0;
}

static int add_process(struct emulation *emulation, struct core *core, struct guest_file *program,
		       struct ptsight_error *error)
{
	const uint32_t pid = SIMULATED_PID + emulation->threads;
	const struct emulated_process fresh = { program, pid };
	core->process = arena_copy(&emulation->cores->names, &fresh, sizeof(fresh));
	TRY_MEMORY(core->process && vector_push(&emulation->processes, core->process), error);
	emulation->is_dynamic |= loader_of(program->image) != NULL;
	const struct item exec = { .record = { RECORD_EXEC, pid, pid,
					       .text = path_basename(program->path) } };
	TRY(cores_plan(emulation->cores, exec, error));
	return map_file(emulation, core->process, program, bias_of(emulation, program), 0, error);
}

/** Returns the process whose system call has started a thread at @vaddr, or NULL. */
static struct emulated_process *claim_call(struct emulation *emulation, uint64_t vaddr)
{
	vector_each(process, &emulation->processes) {
		struct map_entry *calls = map_find(&(*process)->calls, vaddr);
		if (calls && calls->number) {
			calls->number--;
			return *process;
		}
	}
	return NULL;
}

/** Gives @core the process that its first instruction is of, and returns whether that starts it. */
static int place_core(struct emulation *emulation, struct core *core, uint64_t vaddr,
		      struct ptsight_error *error)
{
	if ((core->process = claim_call(emulation, vaddr)))
		return 0;
	struct guest_file *start,
		*program = emulation->programs
				   .items[MIN(core_id(core), emulation->programs.count - 1)];
	TRY(find_start(emulation, program, vaddr, &start, error));
	vector_each(process, &emulation->processes)
		if (!start && (*process)->program == program) {
			core->process = *process;
			return 0;
		}
	TRY(add_process(emulation, core, program, error));
	if (start && start != program)
		TRY(map_file(emulation, core->process, start,
			     vaddr - header_of(start->image).e_entry, 0, error));
	// A static program that is not at this address is the wrong one, and has its own message.
	return start || (!loader_of(program->image) &&
			 !guest_mapping_at(emulation->cores->guest, &core->process->space, vaddr));
}

/** Cores differ at the ends of their names, such as board.processor.cores1.core. */
static const char *thread_name(const char *core)
{
	size_t length = strlen(core);
	if (length <= MAX_NAME_LENGTH)
		return core;
	const char *tail = core + length - MAX_NAME_LENGTH;
	const char *dot = strchr(tail - 1, '.');
	return dot && dot != strrchr(core, '.') ? dot + 1 : tail;
}

static int start_thread(struct emulation *emulation, struct core *core, uint64_t tick,
			struct ptsight_error *error)
{
	struct cores *cores = emulation->cores;
	const uint32_t pid = core->process->pid, tid = SIMULATED_PID + emulation->threads++;
	core->flow.space = &core->process->space;
	core->flow.start_tick = MAX(tick, core->process->remapped_tick);
	core->flow.has_new_thread = true;
	TRY_MEMORY(core->occupant = cores_new_thread(cores, pid, tid), error);
	const struct item fork = { .record = { RECORD_FORK, pid, tid, .parent = { pid, pid } } };
	const struct item name = { .record = { RECORD_NAME, pid, tid,
					       .text = thread_name(core->name) } };
	TRY(tid != pid ? cores_plan(cores, fork, error) : 0);
	TRY(cores_plan(cores, name, error));
	return cores_plan(cores, (struct item){ ITEM_TURN, core, core->occupant }, error);
}

/** Returns the trace's time at the last system call. O3 does not log when that commits. */
static uint64_t tick_of_call(const struct gem5_flow *flow)
{
	return flow->commit_tick ?: flow->last_tick;
}

/** gem5 gives the core of a thread that has exited to the next new one, of any process. */
static int try_new_thread(struct emulation *emulation, struct core *core, uint64_t vaddr,
			  struct ptsight_error *error)
{
	struct gem5_flow *flow = &core->flow;
	struct emulated_process *process =
		vaddr != guest_next(flow->last) && vaddr != flow->last.vaddr
			? claim_call(emulation, vaddr)
			: NULL;
	if (!process)
		return 0;
	TRY(gem5_flow_stop(flow, vaddr, 0, error));
	TRY(cores_plan(emulation->cores, (struct item){ ITEM_EXIT, core, core->occupant }, error));
	core->process = process;
	flow->may_have_idled = true;
	return start_thread(emulation, core, tick_of_call(flow), error);
}

int emulation_prepare(struct emulation *emulation, struct core *core,
		      const struct gem5_event *event, struct ptsight_error *error)
{
	if (!emulation->program)
		TRY(open_programs(emulation, error));
	if (event->kind > GEM5_MICRO_OP)
		return 0;
	if (core->process)
		return try_new_thread(emulation, core, event->vaddr, error);
	const int is_start = place_core(emulation, core, event->vaddr, error);
	TRY(is_start);
	if (!emulation->threads) {
		emulation->starts_late = !is_start;
		emulation->start_tick = emulation->cores->guest->options->start_tick
						?: is_start ? 0
							    : event->tick;
	}
	core->flow.may_have_idled = emulation->threads && !is_start;
	return start_thread(emulation, core, emulation->start_tick, error);
}

static int map_library(struct emulation *emulation, struct emulated_process *process,
		       struct guest_mapping library, struct ptsight_error *error)
{
	// The loader maps the whole of a library, and then each later segment over that.
	const struct guest_mapping *last = &process->last_library;
	if (library.file == last->file && library.start > last->start && library.start < last->end)
		return 0;
	process->last_library = library;
	const struct image *image = library.file->image;
	if (!image || !image->segments.count)
		return guest_map(emulation->cores->guest, &process->space, library, error);
	uint64_t linked = ALIGN_DOWN(image->segments.items[0].vaddr, PAGE_BYTES);
	return map_file(emulation, process, library.file, library.start - linked, library.tick,
			error);
}

int emulation_take_call(struct emulation *emulation, const struct core *core,
			struct ptsight_error *error)
{
	emulation->last_caller = core;
	struct map_entry *calls = map_ensure(&core->process->calls, guest_next(core->flow.last));
	TRY_MEMORY(calls, error);
	calls->number++;
	struct guest_mapping library = emulation->unclaimed;
	library.tick = tick_of_call(&core->flow);
	emulation->unclaimed.file = NULL;
	return library.file ? map_library(emulation, core->process, library, error) : 0;
}

int emulation_take_line(struct emulation *emulation, const struct gem5_line *line,
			struct ptsight_error *error)
{
	const char *path = line->message, *at;
	struct guest_mapping library = { .tick = line->tick };
	if (!emulation->threads || !scan_word(&path, "memstate: creating vma (") ||
	    !(at = strrchr(path, ')')))
		return 0;
	path = FORMATTED("%.*s", (int)(at - path), path);
	if (!strchr(path, '/') || !scan_word(&at, ") [") || !scan_hex(&at, &library.start) ||
	    !scan_word(&at, " - ") || !scan_hex(&at, &library.end))
		return 0;
	TRY(guest_find_file(emulation->cores->guest, path, 0, &library.file, error));
	emulation->has_libraries = true;

	// A simple CPU has just logged the call. O3 does so next, with the tick of its fetch.
	const struct core *caller = emulation->last_caller;
	if (caller && caller->flow.last.class == X86_FAR && caller->flow.last_tick == line->tick)
		return map_library(emulation, caller->process, library, error);
	emulation->unclaimed = library;
	return 0;
}

void emulation_fini(struct emulation *emulation)
{
	vector_each(process, &emulation->processes) {
		vector_fini(&(*process)->space.mappings);
		map_fini(&(*process)->calls);
	}
	vector_fini(&emulation->processes);
	vector_fini(&emulation->programs);
}
