// Telling the kinds of input apart, and what the options add to each.
#include <ctype.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "base/io.h"
#include "base/temp_file.h"
#include "base/text_file.h"
#include "input/source.h"
#include "perfdata/format.h"

#define SIDEBAND_SUFFIX ".sideband"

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
	if (code->is_elf && !vector_push(&source->supplied, code->path))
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
	TRY_MEMORY(vector_push(&source->supplied, NULL), error);
	source->modules->supplied = source->supplied.items;
	return 0;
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

/** An LLDB bundle is JSON too. A tool may have sorted the keys of a profile. */
static bool is_profile(const struct input *input)
{
	const char *bytes = (const char *)input_bytes(input);
	size_t size = input_available(input);
	return !memchr(bytes, 0, size) &&
	       (memmem(bytes, size, "\"totals\"", strlen("\"totals\"")) ||
		memmem(bytes, size, "\"edges\"", strlen("\"edges\"")));
}

/** Notes what lies beside a perf.data file, and how this machine differs from the one it is of. */
static int look_around(struct source *source, struct ptsight_error *error)
{
	const struct perf_facts *facts = &source->reader.file.facts;
	if (facts->has_parts && if_present(source_format(source, "%s.0", source->path)))
		return fail(error, ENOTSUP,
			    "%s is one part of a recording made with perf record --threads; join "
			    "the parts with perf inject",
			    source->name);
	const char *folder = source_format(source, "%s" KERNEL_FOLDER_SUFFIX, source->path);
	if (!source->kernel.folder && source->reader.setup.with_kernel && is_folder(folder))
		source->kernel.folder = folder;

	struct utsname system = { 0 };
	uname(&system);
	source->modules->is_other_host =
		facts->hostname && strcmp(system.nodename, facts->hostname) != 0;
	source->kernel.release = facts->release;
	source->modules->is_same_kernel =
		facts->release && strcmp(system.release, facts->release) == 0;
	return 0;
}

static int open_perf(struct source *source, struct ptsight_error *error)
{
	TRY(reader_init(&source->reader, &source->input, source->options->must_seek, error));
	source->setup = source->reader.setup;
	return source->pack ? 0 : look_around(source, error);
}

static int open_input(struct source *source, struct ptsight_error *error)
{
	struct input *input = &source->input;
	int status = source_open_file(source, source->path, input, error);
	if (status == -ENOENT)
		return add_remedy(error, "make a trace with ptsight record, or name one with -i");
	TRY(status);
	if (!source->pack && source->options->name)
		input->name = source->options->name;
	source->name = input->name;
	return input_fill(input, INPUT_BUFFER_BYTES, error);
}

/** Works out the paths of the trace and its sideband, and opens the trace, which may be a pack. */
static int find_here(struct source *source, struct ptsight_error *error)
{
	const struct source_options *options = source->options;
	const char *path = options->path ? options->path : options->sideband;
	path = is_folder(path) ? look_in_folder(source, path) : path;
	bool is_one_cpu;
	const char *sideband = find_sideband(source, path, &is_one_cpu);
	bool has_input = !sideband || (sideband != path &&
				       (is_one_cpu || if_present(path) || !strcmp(path, "-")));
	source->name = path;
	source->path = has_input ? path : NULL;
	source->sideband = sideband;
	source->modules->trace_path = path;
	source->modules->trace_folder = source_path_beside(source, path, ".");
	if (!has_input)
		return 0;
	TRY(open_input(source, error));
	return pack_recognises(&source->input) ? pack_open(&source->input, &source->pack, error)
					       : 0;
}

/** Starts anew within the pack, which alone says what the options would. */
static int find_in_pack(struct source *source, struct ptsight_error *error)
{
	const struct pack_recipe *recipe = &source->pack->recipe;
	bool has_kcore = pack_find(source->pack, (struct pack_key){ PACK_KCORE });
	input_close(&source->input);
	source->modules->pack = pack_hold(source->pack);
	source->name = source->pack->name;
	source->path = recipe->trace;
	source->sideband = recipe->sideband;
	source->kernel = (struct kernel_files){ .folder = has_kcore ? source->name : NULL };
	vector_each(map, &recipe->maps)
		TRY(source_list(source,
				(struct record){ RECORD_MAP, KERNEL_PID, .text = map->path,
						 .map = { map->start, map->size, map->file_offset,
							  .is_named = true } },
				error));
	return source->path ? open_input(source, error) : 0;
}

static int tell_kind(struct source *source, struct ptsight_error *error)
{
	const struct input *input = &source->input;
	source->kind = !source->path		     ? FROM_RAW
		       : perf_file_recognises(input) ? FROM_PERF
		       : is_profile(input)	     ? FROM_PROFILE
		       : is_json(input)		     ? FROM_BUNDLE
						     : FROM_RAW;

	// Programs that handle PT hold the pattern of a PSB too.
	if (source->kind == FROM_RAW && source->path &&
	    (input_available(input) < SELFMAG || memcmp(input_bytes(input), ELFMAG, SELFMAG) == 0))
		return source_fail_no_trace(source, error);
	if (source->sideband && source->kind == FROM_RAW)
		source->kind = FROM_SIMPLE_PT;
	else if (source->options->sideband && !source->pack)
		return fail(error, EINVAL, "%s has its own sideband, so leave out --sideband",
			    source->name);
	const char *path = source->path ? source->path : source->sideband;
	if ((source->kind == FROM_SIMPLE_PT || source->kind == FROM_BUNDLE) && !strcmp(path, "-"))
		return fail(error, EINVAL,
			    "this kind of trace is several files; name it with -i FILE");
	return 0;
}

static int open_kind(struct source *source, struct ptsight_error *error)
{
	source->pack = pack_hold(source->options->pack);
	if (!source->pack)
		TRY(find_here(source, error));
	if (source->pack)
		TRY(find_in_pack(source, error));
	TRY(tell_kind(source, error));
	if (source->kind == FROM_PROFILE)
		return source->options->takes_profile && !source->pack
			       ? input_make_seekable(&source->input, error)
			       : fail(error, ENODATA,
				      "%s is a saved profile, which only report, top, diff, merge "
				      "and some exports take; name its trace with -i",
				      source->name);
	if (!source->pack)
		TRY(list_named_code(source, error));
	source->named_maps = source->listed.count;
	source->setup = (struct setup){ .is_ordered = source->kind == FROM_RAW,
					.has_pt = true,
					.is_foreign = true };
	if (source->kind == FROM_PERF)
		return open_perf(source, error);
	if (source->kind == FROM_SIMPLE_PT)
		return simple_pt_list(source, source->sideband, source->path, error);
	return source->kind == FROM_BUNDLE ? bundle_list(source, source->path, error) : 0;
}

static void correct_setup(struct source *source, struct cpu_model cpu, const char *filter)
{
	if (cpu.family)
		source->setup.pt.cpu = cpu;
	if (filter)
		source->setup.filter = filter;
}

int source_open(struct source *source, const struct source_options *options,
		struct modules *modules, struct ptsight_error *error)
{
	source->options = options;
	source->modules = modules;
	source->kernel = options->kernel;
	modules->misfits = options->misfits.items;
	modules->misfit_count = options->misfits.count;
	TRY(open_kind(source, error));
	if (source->pack) {
		const struct pack_recipe *recipe = &source->pack->recipe;
		correct_setup(source, cpu_model_of(recipe->cpu), recipe->filter);
	}
	correct_setup(source, options->cpu, options->filter);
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
						 .trace.stored = { input->fd, NULL, input->base } },
				error));
	}
	return source_list(source, (struct record){ RECORD_ROUND, .time_ns = UINT64_MAX }, error);
}

void source_share_pack(const struct source *source, struct source_options *options)
{
	if (!options->pack)
		options->pack = pack_hold(source->pack);
}

bool trace_is_at(const char *path)
{
	struct stat status;
	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return false;
	return FILE_STARTS_WITH(path, PERF_MAGIC) || FILE_STARTS_WITH(path, SWAPPED_MAGIC) ||
	       pack_is_at(path);
}

bool source_ignores_files(const struct source *source)
{
	const struct source_options *options = source->options;
	return source->pack &&
	       (*source->modules->symfs || options->code.count || options->sideband ||
		options->kernel.vmlinux || options->kernel.folder);
}
