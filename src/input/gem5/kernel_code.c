// The kernel patches itself as it boots, so its code is a copy that ptsight.ko has made. Listing
// its symbols would take a simulator minutes, so those come from a file.
#include "input/gem5/kernel_code.h"

#include <limits.h>

#include "perfdata/kernel_folder.h"
#include <kernel/notes.h>

#define MAX_LIST_BYTES (256u << 20)
#define QUOTE(name) #name
#define NAME_OF(macro) QUOTE(macro)
#define SWITCH_FUNCTION "__switch_to"

static void forget_code(struct simulated_kernel *kernel)
{
	vector_fini(&kernel->ranges);
	symbols_fini(&kernel->of_modules);
	kernel->of_modules = (struct symbols){ 0 };
	kernel->code_bytes = kernel->vdso_bytes = 0;
	kernel->is_described = false;
}

int simulated_kernel_take(struct simulated_kernel *kernel, const struct summed_record *note,
			  struct ptsight_error *error)
{
	const uint64_t *words = note->words;
	const char *text = note->bytes + sizeof(note->words);
	if (note->id == NOTE_NEW_CODE)
		forget_code(kernel);
	if (note->id == NOTE_VDSO)
		kernel->vdso_bytes = words[0];
	kernel->is_described |= note->id == NOTE_READY;
	if (note->id == NOTE_CODE) {
		const struct guest_mapping range = { words[0], words[0] + words[1],
						     kernel->code_bytes };
		if (!is_kernel_address(range.start) || range.end <= range.start ||
		    kernel->ranges.count == PN_XNUM - 1)
			return fail(error, EBADMSG, "this is no range of the kernel's code");
		kernel->code_bytes += words[1];
		TRY_MEMORY(vector_push(&kernel->ranges, range), error);
	}
	if (note->id != NOTE_SYMBOL)
		return 0;
	const struct symbol symbol = { words[0], .name = arena_copy(&kernel->of_modules.names, text,
								    strcspn(text, " \t\n")) };
	return symbol.name && vector_push(&kernel->of_modules.all, symbol) ? 0
									   : fail_no_memory(error);
}

static int load_code(struct simulated_kernel *kernel, struct guest *guest,
		     struct ptsight_error *error)
{
	const char *path = FORMATTED("%s/" NOTE_CODE_FILE, guest->options->payload_folder);
	struct image *image;
	struct guest_file *file;
	if (image_open(path, &image, error) < 0)
		return add_remedy(error, "give gem5's output folder with --payloads");
	TRY(guest_add_image(guest, "the kernel", image, &file, error));
	if (!kernel->ranges.count || kernel->code_bytes > image->size ||
	    kernel->vdso_bytes != image->size - kernel->code_bytes)
		return fail(error, EBADMSG,
			    "%s is cut, of another run, or of a later flow=1 in this one; give "
			    "the log and the files of one run, with one description",
			    path);
	vector_each(range, &kernel->ranges) {
		range->file = file;
		TRY(guest_map(guest, &guest->kernel, *range, error));
	}
	if (!kernel->vdso_bytes)
		return 0;
	TRY(guest_find_file(guest, VDSO_PATH, 0, &file, error));
	TRY(image_from_bytes(image->bytes + kernel->code_bytes, kernel->vdso_bytes, &file->image,
			     error));
	file->identity = image_identity(file->image);
	return 0;
}

static int write_core(const struct simulated_kernel *kernel, const char *folder,
		      struct ptsight_error *error)
{
	AUTO(fd) int fd = kernel_folder_create(folder, "kcore", error);
	TRY(fd);
	const Elf64_Ehdr header = kernel_core_header((uint16_t)kernel->ranges.count);
	const uint64_t start =
		ALIGN_UP(sizeof(header) + kernel->ranges.count * sizeof(Elf64_Phdr), PAGE_BYTES);
	bool written = write_fully(fd, &header, sizeof(header));
	// perf takes the last first, and drops a module that it meets before the kernel proper.
	for (size_t i = kernel->ranges.count; i--;) {
		const struct guest_mapping *range = &kernel->ranges.items[i];
		const uint64_t size = range->end - range->start;
		const Elf64_Phdr segment = { PT_LOAD,	   PF_R | PF_X, start + range->file_offset,
					     range->start, 0,		size,
					     size,	   PAGE_BYTES };
		written = written && write_fully(fd, &segment, sizeof(segment));
	}
	written = written && lseek(fd, (off_t)start, SEEK_SET) >= 0 &&
		  write_fully(fd, kernel->ranges.items[0].file->image->bytes, kernel->code_bytes);
	return written ? 0 : fail_errno(error, "cannot write the kernel's code to %s", folder);
}

/** The user's symbols, which lie @shift away from where the kernel ran. */
struct listed {
	struct image *image;
	struct symbols symbols;
	uint64_t shift;
};

static void auto_listed(struct listed *listed)
{
	symbols_fini(&listed->symbols);
	auto_image(&listed->image);
}

static uint64_t address_of(const struct listed *listed, const char *name)
{
	vector_each(symbol, &listed->symbols.all)
		if (symbol->name && strcmp(symbol->name, name) == 0)
			return symbol->start + listed->shift;
	return 0;
}

static int read_symbols(const struct simulated_kernel *kernel, const char *path,
			struct listed *listed, struct ptsight_error *error)
{
	static const char remedy[] = "give --vmlinux one with symbols, or --kallsyms its "
				     "System.map or a copy of its /proc/kallsyms";
	if (!path)
		return fail(error, EINVAL,
			    "the flow of a full system needs the kernel's symbols; %s", remedy);
	AUTO(text_file) struct text_file list = { 0 };
	TRY(image_open(path, &listed->image, error));
	if (!listed->image->elf && text_file_read(&list, path, MAX_LIST_BYTES, error) < 0)
		return add_remedy(error, "%s", remedy); // as for a compressed vmlinuz
	TRY_MEMORY(listed->image->elf ? symbols_add_elf(&listed->symbols, listed->image, NULL)
				      : symbols_add_kallsyms(&listed->symbols, &list),
		   error);
	uint64_t anchor = address_of(listed, NAME_OF(NOTE_ANCHOR));
	if (!anchor || !address_of(listed, SWITCH_FUNCTION))
		return fail(error, EBADMSG, "%s does not have a kernel's symbols; %s", path,
			    remedy);
	listed->shift = kernel->anchors[0] - anchor;
	if (address_of(listed, NAME_OF(NOTE_SECOND_ANCHOR)) != kernel->anchors[1])
		return fail(error, EBADMSG, "%s is of another kernel than gem5 ran; %s", path,
			    remedy);
	return 0;
}

static int write_symbols(const struct simulated_kernel *kernel, const struct listed *listed,
			 const char *folder, struct ptsight_error *error)
{
	int fd = kernel_folder_create(folder, "kallsyms", error);
	TRY(fd);
	AUTO(file) FILE *out = fdopen(fd, "w");
	if (!out) {
		close(fd);
		return fail_no_memory(error);
	}
	// perf finds the kernel by this one, which an ELF file does not have as a function.
	if (!address_of(listed, "_text"))
		fprintf(out, "%016lx T _text\n", kernel->ranges.items[0].start);
	vector_each(symbol, &listed->symbols.all) {
		uint64_t vaddr = symbol->start + listed->shift;
		if (symbol->name && is_kernel_address(vaddr) && vaddr < kernel->modules_start)
			fprintf(out, "%016lx %c %s\n", vaddr,
				symbol->binding == STB_LOCAL  ? 't'
				: symbol->binding == STB_WEAK ? 'W'
							      : 'T',
				symbol->name);
	}
	vector_each(symbol, &kernel->of_modules.all)
		fprintf(out, "%016lx t %s\n", symbol->start, symbol->name);
	return fflush(out) == 0 && !ferror(out)
		       ? 0
		       : fail_errno(error, "cannot write the kernel's symbols to %s", folder);
}

int simulated_kernel_load(struct simulated_kernel *kernel, struct cores *cores,
			  struct ptsight_error *error)
{
	const struct gem5_options *options = cores->guest->options;
	AUTO(listed) struct listed listed = { 0 };
	TRY(read_symbols(kernel, options->kernel_symbols, &listed, error));
	TRY(load_code(kernel, cores->guest, error));
	kernel->switch_vaddr = address_of(&listed, SWITCH_FUNCTION);
	TRY(write_core(kernel, options->kernel_folder, error));
	TRY(write_symbols(kernel, &listed, options->kernel_folder, error));
	// perf reads no kcore without this.
	AUTO(fd) int modules = kernel_folder_create(options->kernel_folder, "modules", error);
	TRY(modules);

	const uint64_t start = kernel->ranges.items[0].start;
	const struct item map = {
		.record = { RECORD_MAP, KERNEL_PID, .text = KERNEL_PATH "_text",
			    .map = { start, vector_last(&kernel->ranges)->end - start,
				     address_of(&listed, "_text") ?: start } },
	};
	return cores_plan(cores, map, error);
}

void simulated_kernel_fini(struct simulated_kernel *kernel)
{
	forget_code(kernel);
}
