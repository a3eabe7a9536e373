// The program is where --elf says, its loader where the first instruction shows, and a library
// where the flag Vma does:
//
//   global: memstate: creating vma (/lib/libc.so.6) [0x7ffff7c00000 - 0x7ffff7de1000]
#include "input/gem5/emulation.h"

#include <gelf.h>

#define MAX_NAME_LENGTH 15

static int map_file(struct emulation *emulation, struct guest_file *file, uint64_t bias,
		    uint64_t tick, struct ptsight_error *error)
{
	vector_each(segment, &file->image->segments) {
		uint64_t before = MIN(segment->vaddr % PAGE_BYTES, segment->file_offset);
		uint64_t start = bias + segment->vaddr;
		const struct item item = { ITEM_MAP, .record.pid = SIMULATED_PID,
					   .mapping = { start - before, start + segment->size,
							segment->file_offset - before, tick,
							file } };
		int is_new = segment->executable ? guest_map(emulation->cores->guest,
							     &emulation->space, item.mapping, error)
						 : 0;
		TRY(is_new > 0 ? cores_plan(emulation->cores, item, error) : is_new);
	}
	return 0;
}

static uint64_t entry_of(const struct image *image)
{
	GElf_Ehdr header;
	return gelf_getehdr(image->elf, &header) ? header.e_entry : 0;
}

/** Returns the path of the program's loader, or NULL. */
static const char *loader_of(const struct image *image)
{
	struct cursor section = image_section_bytes(image, ".interp");
	const char *path = section.left ? cursor_string(&section) : NULL;
	return section.overrun ? NULL : path;
}

/** Maps the loader if @vaddr is its entry, and returns whether it is. */
static int try_loader(struct emulation *emulation, const char *path, uint64_t vaddr,
		      struct ptsight_error *error)
{
	struct guest_file *loader;
	TRY(guest_find_file(emulation->cores->guest, path, 0, &loader, error));
	uint64_t bias = loader->image ? vaddr - entry_of(loader->image) : 1;
	if (bias % PAGE_BYTES)
		return 0;
	TRY(map_file(emulation, loader, bias, 0, error));
	return 1;
}

static int open_program(struct emulation *emulation, struct ptsight_error *error)
{
	struct guest *guest = emulation->cores->guest;
	const struct gem5_options *options = guest->options;
	if (!options->elf_count)
		return fail(error, EINVAL, "Exec lines need their program; name it with --elf");
	TRY(guest_open_file(guest, options->elf_paths[0], &emulation->program, error));
	const struct item exec = { .record = { RECORD_EXEC, SIMULATED_PID, SIMULATED_PID,
					       .text = path_basename(emulation->program->path) } };
	TRY(cores_plan(emulation->cores, exec, error));
	return map_file(emulation, emulation->program, options->elf_bias, 0, error);
}

/** Takes the log's first instruction. */
static int start(struct emulation *emulation, const struct gem5_event *event,
		 struct ptsight_error *error)
{
	const struct guest *guest = emulation->cores->guest;
	const struct image *image = emulation->program->image;
	const char *loader = loader_of(image);
	emulation->is_dynamic = loader;
	int is_start = event->vaddr == entry_of(image) + guest->options->elf_bias;
	if (!guest_mapping_at(guest, &emulation->space, event->vaddr))
		is_start = loader ? try_loader(emulation, loader, event->vaddr, error) : true;
	TRY(is_start);
	emulation->starts_late = !is_start;
	emulation->start_tick = guest->options->start_tick ?: is_start ? 0 : event->tick;
	return 0;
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

int emulation_add_core(struct emulation *emulation, struct core *core,
		       const struct gem5_event *event, struct ptsight_error *error)
{
	if (!emulation->program)
		TRY(open_program(emulation, error));
	core->flow.space = &emulation->space;
	if (event->kind > GEM5_MICRO_OP)
		return 0;
	if (!emulation->threads)
		TRY(start(emulation, event, error));
	core->flow.start_tick = emulation->start_tick;
	core->flow.may_have_idled = emulation->threads;

	const uint32_t pid = SIMULATED_PID, tid = pid + emulation->threads++;
	TRY_MEMORY(core->thread = cores_new_thread(emulation->cores, pid, tid), error);
	const struct item fork = { .record = { RECORD_FORK, pid, tid, .parent = { pid, pid } } };
	const struct item name = { .record = { RECORD_NAME, pid, tid,
					       .text = thread_name(core->name) } };
	TRY(tid != pid ? cores_plan(emulation->cores, fork, error) : 0);
	return cores_plan(emulation->cores, name, error);
}

int emulation_take_line(struct emulation *emulation, const struct gem5_line *line,
			struct ptsight_error *error)
{
	const char *path = line->message, *at;
	uint64_t start, end;
	if (!emulation->program || !scan_word(&path, "memstate: creating vma (") ||
	    !(at = strrchr(path, ')')))
		return 0;
	path = FORMATTED("%.*s", (int)(at - path), path);
	if (!strchr(path, '/') || !scan_word(&at, ") [") || !scan_hex(&at, &start) ||
	    !scan_word(&at, " - ") || !scan_hex(&at, &end))
		return 0;
	struct guest_file *file;
	TRY(guest_find_file(emulation->cores->guest, path, 0, &file, error));
	emulation->has_libraries = true;
	// The loader maps the whole of a library, and then each later segment over that.
	if (file == emulation->last_library && start > emulation->last_library_start &&
	    start < emulation->last_library_end)
		return 0;
	emulation->last_library = file;
	emulation->last_library_start = start;
	emulation->last_library_end = end;
	if (!file->image || !file->image->segments.count)
		return guest_map(emulation->cores->guest, &emulation->space,
				 (struct guest_mapping){ start, end, .file = file }, error);
	uint64_t linked = ALIGN_DOWN(file->image->segments.items[0].vaddr, PAGE_BYTES);
	return map_file(emulation, file, start - linked, line->tick, error);
}

void emulation_fini(struct emulation *emulation)
{
	vector_fini(&emulation->space.mappings);
}
