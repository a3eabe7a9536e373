// The kernel patches itself as it boots, so only /proc/kcore has the code that really runs.
#include "record/hardware/kernel_code.h"

#include "base/io.h"
#include "perfdata/kernel_folder.h"
#include "record/hardware/kernel.h"
#include "record/hardware/machine.h"

#define KALLSYMS "/proc/kallsyms"
#define MODULES "/proc/modules"
#define KCORE "/proc/kcore"
#define COPY_BYTES (64ul << 10)

struct part {
	uint64_t start, size;
	char name[64];
};

struct parts {
	VECTOR(struct part) all;
};

/** Steps through /proc/kallsyms. */
struct kallsyms {
	FILE *file;
	char *line;
	size_t capacity;
	uint64_t address;
	const char *name;
};

static void auto_kallsyms(struct kallsyms *symbols)
{
	auto_file(&symbols->file);
	free(symbols->line);
}

static bool next_symbol(struct kallsyms *symbols)
{
	if (!symbols->file || getline(&symbols->line, &symbols->capacity, symbols->file) <= 0)
		return false;
	char *at;
	symbols->address = strtoull(symbols->line, &at, 16);
	at += MIN(strlen(at), strlen(" T "));
	at[strcspn(at, "\t\n")] = '\0';
	symbols->name = at;
	return true;
}

static uint64_t address_of(const char *name)
{
	AUTO(kallsyms) struct kallsyms symbols = { kernel_open_file(KALLSYMS) };
	while (next_symbol(&symbols))
		if (strcmp(symbols.name, name) == 0)
			return symbols.address;
	return 0;
}

bool kernel_code_find(const char *name, uint64_t *start, uint64_t *size)
{
	*start = address_of(name);
	uint64_t end = UINT64_MAX;
	AUTO(kallsyms) struct kallsyms symbols = { *start ? kernel_open_file(KALLSYMS) : NULL };
	while (next_symbol(&symbols))
		end = symbols.address > *start ? MIN(end, symbols.address) : end;
	*size = end == UINT64_MAX ? PAGE_BYTES - *start % PAGE_BYTES : end - *start;
	return *start != 0;
}

/** The lines are "NAME SIZE USES USERS STATE 0xADDRESS". */
static bool add_modules(struct parts *parts)
{
	AUTO(file) FILE *file = kernel_open_file(MODULES);
	AUTO(free) char *line = NULL;
	for (size_t capacity = 0; file && getline(&line, &capacity, file) > 0;) {
		int length = (int)strcspn(line, " ");
		const char *address = strstr(line, " 0x");
		struct part part = { address ? strtoull(address, NULL, 16) : 0,
				     strtoull(line + length, NULL, 10) };
		snprintf(part.name, sizeof(part.name), "[%.*s]", MIN(length, 60), line);
		if (part.start && part.size && !vector_push(&parts->all, part))
			return false;
	}
	// A module's size includes its data, which newer kernels keep elsewhere.
	vector_sort_by(&parts->all, start);
	for (size_t i = 0; i + 1 < parts->all.count; i++) {
		struct part *part = &parts->all.items[i];
		part->size = MIN(part->size, part[1].start - part->start);
	}
	return true;
}

static int copy_text(const char *source, const char *folder, struct ptsight_error *error)
{
	AUTO(file) FILE *in = kernel_open_file(source);
	if (!in)
		return 0; // a kernel may have no modules
	AUTO(fd) int out = kernel_folder_create(folder, path_basename(source), error);
	TRY(out);
	char bytes[COPY_BYTES];
	for (size_t size; (size = fread(bytes, 1, sizeof(bytes), in));)
		if (!write_fully(out, bytes, size))
			return fail_errno(error, "cannot copy %s to %s", source, folder);
	return 0;
}

/** Returns where @part lies in the core file @in, whose header is @header; 0 if it does not. */
static uint64_t offset_in_core(int in, const Elf64_Ehdr *header, const struct part *part)
{
	Elf64_Phdr segment;
	for (size_t i = 0; i < header->e_phnum; i++) {
		off_t at = (off_t)(header->e_phoff + i * sizeof(segment));
		if (pread(in, &segment, sizeof(segment), at) == sizeof(segment) &&
		    segment.p_type == PT_LOAD && part->start - segment.p_vaddr < segment.p_filesz)
			return segment.p_offset + (part->start - segment.p_vaddr);
	}
	return 0;
}

/** Copies as much of a part as can be read, and stores that in the size of @segment. */
static bool copy_part(int in, uint64_t offset, uint64_t size, int out, Elf64_Phdr *segment)
{
	uint8_t bytes[COPY_BYTES];
	for (uint64_t done = 0; offset && done < size;) {
		ssize_t got =
			pread(in, bytes, MIN(size - done, COPY_BYTES), (off_t)(offset + done));
		if (got <= 0)
			break;
		if (pwrite(out, bytes, (size_t)got, (off_t)(segment->p_offset + done)) != got)
			return false;
		done += (uint64_t)got;
		segment->p_filesz = segment->p_memsz = done;
	}
	return true;
}

static int copy_code(int in, const struct parts *parts, const char *folder,
		     struct ptsight_error *error)
{
	Elf64_Ehdr source;
	if (pread(in, &source, sizeof(source), 0) != sizeof(source) ||
	    memcmp(source.e_ident, ELFMAG, SELFMAG) != 0)
		return fail(error, EINVAL,
			    KCORE " is no core file, as in a container that masks it");
	AUTO(fd) int out = kernel_folder_create(folder, "kcore", error);
	TRY(out);
	const Elf64_Ehdr header = kernel_core_header((uint16_t)parts->all.count);
	bool written = write_fully(out, &header, sizeof(header));

	uint64_t end = sizeof(header) + parts->all.count * sizeof(Elf64_Phdr);
	vector_each(part, &parts->all) {
		Elf64_Phdr segment = { PT_LOAD, PF_R | PF_X, ALIGN_UP(end, PAGE_BYTES), part->start,
				       .p_align = PAGE_BYTES };
		written = written &&
			  copy_part(in, offset_in_core(in, &source, part), part->size, out,
				    &segment) &&
			  write_fully(out, &segment, sizeof(segment));
		end = segment.p_offset + segment.p_filesz;
	}
	return written ? 0 : fail_errno(error, "cannot copy " KCORE " to %s", folder);
}

static int keep_code(const struct parts *parts, const char *folder, struct ptsight_error *error)
{
	AUTO(file) FILE *core = kernel_open_file(KCORE);
	if (!core) {
		error_set_errno(error, "cannot read " KCORE);
		return add_remedy(error, "record as root, on a kernel with CONFIG_PROC_KCORE and "
					 "without lockdown, or decode with --vmlinux FILE");
	}
	TRY(copy_text(KALLSYMS, folder, error));
	TRY(copy_text(MODULES, folder, error));
	return copy_code(fileno(core), parts, folder, error);
}

static void warn_of_hidden_addresses(const struct recorder *recorder)
{
	recorder_warn(recorder, FORMATTED("the kernel's code cannot be decoded, since " KALLSYMS
					  " hides its addresses: "
					  "kernel.kptr_restrict is %ld; allow it with: sudo sysctl "
					  "kernel.kptr_restrict=0",
					  machine_number(10, 0, "/proc/sys/kernel/kptr_restrict")));
}

int kernel_code_send(struct recorder *recorder, uint64_t time_ns, struct ptsight_error *error)
{
	const char *folder = recorder->options.kernel_folder;
	if (folder) // a copy that has outlasted its trace would be taken for this one's
		kernel_folder_remove(folder);
	uint64_t text = address_of("_text"), end = address_of("_etext");
	if (!text || end <= text) {
		warn_of_hidden_addresses(recorder);
		return 0;
	}
	AUTO(vector) struct parts parts = { 0 };
	TRY_MEMORY(
		vector_push(&parts.all, (struct part){ text, end - text, KERNEL_PATH "_text" }) &&
			add_modules(&parts),
		error);
	// A live view looks for the copy at the first mapping.
	struct ptsight_error problem;
	if (folder && keep_code(&parts, folder, &problem) < 0) {
		kernel_folder_remove(folder);
		error_prepend(&problem, "the kernel's code is not kept");
		recorder_warn(recorder, problem.message);
	}
	vector_each(part, &parts.all) {
		struct record map = { RECORD_MAP, KERNEL_PID, 0, time_ns,
				      .map = { part->start, part->size,
					       part->start == text ? text : 0 } };
		TRY(sideband_send_map(&recorder->sideband, &map, part->name, error));
	}
	return 0;
}
