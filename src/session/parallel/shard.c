// Writing shards, and checking and reading them.
#include "session/parallel/shard.h"

#include <sys/stat.h>
#include <zlib.h>
#include <zstd.h>

#include "base/cleanup.h"

#define RANGES_PER_SHARD 8
#define MIN_UNIT (256ul << 10)
#define MAX_UNIT (64ul << 20)
#define FINGERPRINT_UNIT (1ul << 20)
#define FINGERPRINT_PLACES 64
#define MAX_RANGE_PROFILE_BYTES (1ul << 31)

static uint64_t version(void)
{
	return hash_text(RANGE_PROFILE_VERSION, ptsight_version(), strlen(ptsight_version()));
}

static uint32_t check_of(const struct range_profile_head *head, const void *bytes, size_t size)
{
	return (uint32_t)crc32_z(
		crc32_z(0, (const uint8_t *)head, offsetof(struct range_profile_head, check)),
		bytes, size);
}

/** Reads a little at many places, as all of a long trace would take too long. */
static int fingerprint(struct trace *trace, uint64_t *hash, struct ptsight_error *error)
{
	AUTO(vector) struct ranges ranges = { 0 };
	TRY_MEMORY(trace_list_ranges(trace, FINGERPRINT_UNIT, &ranges), error);
	*hash = hash_mix(trace->facts.trace_bytes, trace->tasks.threads.count);
	for (size_t i = 0; i < ranges.all.count; i += 1 + ranges.all.count / FINGERPRINT_PLACES) {
		const struct range_of_stream *range = &ranges.all.items[i];
		uint8_t bytes[READ_BYTES];
		trace_rewind(trace, range);
		size_t size = trace_step_end(trace, range->start, range->end) - range->start;
		TRY(trace_read_at(trace, range->start, bytes, size, error));
		*hash = hash_text(*hash, (const char *)bytes, size);
	}
	return 0;
}

/** Fills in what does not depend on the share. */
static int describe(const struct range_worker *worker, struct shard_header *header,
		    struct ptsight_error *error)
{
	const struct range_profile_options *options = &worker->options;
	*header = (struct shard_header){ .version = version(), .needs = options->profile.needs };
	for (size_t i = 0; i < options->profile.analyses.count; i++)
		header->analyses[i] = analysis_key(options->profile.analyses.all[i].analysis);
	memcpy(header->magic, SHARD_MAGIC, sizeof(header->magic));
	vector_each(module, &worker->trace->modules.all)
		header->code =
			hash_mix(header->code, (*module)->image ? (*module)->image->size : 0);
	for (size_t i = 0; i < options->watch_count; i++)
		header->watches = hash_text(header->watches + 1, options->watches[i],
					    strlen(options->watches[i]));
	if (!options->source.path || !realpath(options->source.path, header->path))
		*header->path = '\0';
	else
		snprintf(header->typed_path, sizeof(header->typed_path), "%s",
			 options->source.path);
	return fingerprint(worker->trace, &header->trace, error);
}

static int write_range_profile(const struct range_of_stream *range,
			       const struct words *range_profile, FILE *out,
			       struct ptsight_error *error)
{
	size_t room = ZSTD_compressBound(words_bytes(range_profile));
	AUTO(free) void *packed = malloc(room);
	size_t size = packed ? ZSTD_compress(packed, room, range_profile->all.items,
					     words_bytes(range_profile), 1)
			     : 0;
	if (!packed || ZSTD_isError(size))
		return fail_no_memory(error);
	struct range_profile_head head = { range->start, words_bytes(range_profile), size,
					   range->stream };
	head.check = check_of(&head, packed, size);
	fwrite(&head, sizeof(head), 1, out);
	fwrite(packed, 1, size, out);
	return 0;
}

int shard_write(struct range_worker *worker, struct shard_choice choice,
		const struct progress_sink *progress, FILE *out, struct ptsight_error *error)
{
	struct shard_header header;
	TRY(describe(worker, &header, error));
	uint64_t all_bytes = worker->trace->facts.trace_bytes, share = all_bytes / choice.count + 1,
		 passed = 0;
	header.number = choice.number;
	header.count = choice.count;
	header.unit = choice.unit
			      ? choice.unit
			      : MIN(MAX(ALIGN_UP(share / RANGES_PER_SHARD, PAGE_BYTES), MIN_UNIT),
				    MAX_UNIT);
	AUTO(vector) struct ranges ranges = { 0 };
	TRY_MEMORY(trace_list_ranges(worker->trace, header.unit, &ranges), error);

	fwrite(&header, sizeof(header), 1, out);
	vector_each(range, &ranges.all) {
		AUTO(vector) struct words range_profile = { 0 };
		if (passed / share + 1 == choice.number && !ferror(out)) {
			progress_show(progress, passed % share, share);
			TRY(range_worker_make(worker, range, &range_profile, error));
		}
		if (range_profile.all.count &&
		    words_bytes(&range_profile) <= MAX_RANGE_PROFILE_BYTES)
			TRY(write_range_profile(range, &range_profile, out, error));
		passed += range->end - range->start;
	}
	struct range_profile_head last = { 0 };
	last.check = check_of(&last, &header, sizeof(header));
	fwrite(&last, sizeof(last), 1, out);
	return 0;
}

bool shard_is_at(const char *path)
{
	char magic[sizeof(SHARD_MAGIC)] = "";
	struct stat status;
	AUTO(file)
	FILE *in = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "rbe") : NULL;
	return in && fread(magic, sizeof(magic) - 1, 1, in) == 1 && strcmp(magic, SHARD_MAGIC) == 0;
}

static int fail_damaged(const char *path, struct ptsight_error *error)
{
	return fail(error, EINVAL, "the shard %s is damaged or cut short; make it again", path);
}

static int check_company(const struct shards *shards, const struct shard_file *file,
			 struct ptsight_error *error)
{
	const struct shard_header *header = &file->header;
	vector_each(other, &shards->files) {
		const struct shard_header *known = &other->header;
		if (known->trace != header->trace)
			return fail(error, EINVAL,
				    "%s is a shard of another trace than %s is; merge the shards "
				    "of each trace with --json first",
				    file->path, other->path);
		if (known->count != header->count || known->unit != header->unit)
			return fail(error, EINVAL,
				    "%s (shard %u/%u) and %s (%u/%u) divide the trace differently; "
				    "make all with the same options",
				    file->path, header->number, header->count, other->path,
				    known->number, known->count);
		if (known->number == header->number)
			return fail(error, EINVAL, "%s and %s are both shard %u/%u; leave one out",
				    other->path, file->path, header->number, header->count);
	}
	return 0;
}

/**
 * Returns false if the file is damaged; the range profiles themselves are checked as they are used.
 */
static bool list_range_profiles(struct shards *shards, FILE *in, const struct shard_file *file)
{
	for (struct range_profile_head head; fread(&head, sizeof(head), 1, in) == 1;) {
		if (!head.size)
			return head.check == check_of(&head, &file->header, sizeof(file->header)) &&
			       getc(in) == EOF;
		struct stored_range_profile range_profile = { file->path,
							      (uint64_t)ftell(in) - sizeof(head),
							      head };
		if (head.size > MAX_RANGE_PROFILE_BYTES ||
		    head.packed_size > MAX_RANGE_PROFILE_BYTES || head.size % sizeof(uint64_t) ||
		    !vector_push(&shards->range_profiles, range_profile) ||
		    !map_count(&shards->indexes,
			       key_of_pair(head.stream, (uint32_t)(head.start / file->header.unit)),
			       shards->range_profiles.count) ||
		    fseek(in, (long)head.packed_size, SEEK_CUR) < 0)
			break;
	}
	return false;
}

int shards_add(struct shards *shards, const char *path, struct ptsight_error *error)
{
	struct shard_file file = { path };
	struct shard_header *header = &file.header;
	AUTO(file) FILE *in = fopen(path, "rbe");
	if (!in)
		return fail_errno(error, "cannot open %s", path);
	size_t size = fread(header, 1, sizeof(*header), in);
	if (memcmp(header->magic, SHARD_MAGIC, sizeof(header->magic)) != 0)
		return fail(error, EINVAL,
			    "%s is not a shard; make one with report --shard K/N, and merge shards "
			    "and whole profiles apart",
			    path);
	if (size == sizeof(*header) && header->version != version())
		return fail(error, ENOTSUP,
			    "the shard %s is from another version of ptsight; make it again with "
			    "this one",
			    path);
	if (size < sizeof(*header) || !header->unit || !header->number ||
	    header->number > header->count || header->count > MAX_SHARDS ||
	    header->path[PATH_MAX - 1] || header->typed_path[PATH_MAX - 1] ||
	    !list_range_profiles(shards, in, &file))
		return fail_damaged(path, error);
	TRY(check_company(shards, &file, error));
	return vector_push(&shards->files, file) ? 0 : fail_no_memory(error);
}

static int check_whole(const struct shards *shards, struct ptsight_error *error)
{
	uint32_t count = shards->files.items->header.count, missing = 1;
	AUTO(map) struct map present = { 0 };
	vector_each(file, &shards->files)
		TRY_MEMORY(map_ensure(&present, file->header.number), error);
	while (map_find(&present, missing))
		missing++;
	if (missing > count)
		return 0;
	return fail(error, ENOENT,
		    "shard %u/%u is missing (%zu of the %u are here); make it with report --shard "
		    "%u/%u",
		    missing, count, shards->files.count, count, missing, count);
}

static const char *lacked_option(const struct shard_header *header,
				 const struct shard_header *wanted,
				 const struct analysis_choices *choices)
{
	choices_each(choice, choices) {
		bool is_there = false;
		for (size_t i = 0; i < MAX_ANALYSES; i++)
			is_there |= header->analyses[i] == analysis_key(choice->analysis);
		if (!is_there)
			return choice->analysis->option;
	}
	unsigned lacked = wanted->needs & ~header->needs;
	return lacked & NEEDS_TREE				       ? "--tree"
	       : lacked & NEEDS_INSTRUCTIONS			       ? "--inline"
	       : wanted->watches && wanted->watches != header->watches ? "the same --watch options"
								       : NULL;
}

int shards_check(const struct shards *shards, const struct range_worker *worker,
		 struct ptsight_error *error)
{
	struct shard_header wanted;
	TRY(describe(worker, &wanted, error));
	vector_each(file, &shards->files) {
		const struct shard_header *header = &file->header;
		const char *lacked =
			lacked_option(header, &wanted, &worker->options.profile.analyses);
		if (header->trace != wanted.trace)
			return fail(error, EINVAL,
				    "%s is a shard of another trace than %s; name its own with -i",
				    file->path, worker->source.name);
		if (header->code != wanted.code)
			return fail(error, EINVAL,
				    "%s was made with other files of code than are found here; "
				    "give every machine the same, with --symfs DIR",
				    file->path);
		if (lacked)
			return fail(error, EINVAL,
				    "%s was not made with %s; make the shards again with that",
				    file->path, lacked);
	}
	return check_whole(shards, error);
}

static int read_range_profile(const struct stored_range_profile *waiting,
			      struct words *range_profile, struct ptsight_error *error)
{
	const struct range_profile_head *head = &waiting->head;
	AUTO(free) void *packed = malloc(head->packed_size + 1);
	TRY_MEMORY(packed, error);
	TRY(stored_read(&(struct stored){ .path = waiting->path, .offset = waiting->offset },
			sizeof(*head), packed, head->packed_size, error));
	if (head->check != check_of(head, packed, head->packed_size))
		return fail_damaged(waiting->path, error);
	TRY_MEMORY(vector_reserve(&range_profile->all, head->size / sizeof(uint64_t)), error);
	if (ZSTD_decompress(range_profile->all.items, head->size, packed, head->packed_size) !=
	    head->size)
		return fail_damaged(waiting->path, error);
	range_profile->all.count = head->size / sizeof(uint64_t);
	return 0;
}

static int take(void *context, uint32_t stream, uint64_t offset, struct words *range_profile,
		struct ptsight_error *error)
{
	const struct shards *shards = context;
	const struct map_entry *entry = map_find(
		&shards->indexes,
		key_of_pair(stream, (uint32_t)(offset / shards->files.items->header.unit)));
	const struct stored_range_profile *waiting =
		entry && entry->number <= shards->range_profiles.count
			? &shards->range_profiles.items[entry->number - 1]
			: NULL;
	return waiting && waiting->head.start == offset
		       ? read_range_profile(waiting, range_profile, error)
		       : 0;
}

const char *shards_trace_path(const struct shards *shards)
{
	const struct shard_header *header = &shards->files.items->header;
	char path[PATH_MAX];
	return realpath(header->typed_path, path) && strcmp(path, header->path) == 0
		       ? header->typed_path
		       : header->path;
}

struct range_profile_supply shards_supply(struct shards *shards)
{
	return (struct range_profile_supply){ shards, shards->files.items->header.unit, take };
}

void shards_fini(struct shards *shards)
{
	vector_fini(&shards->files);
	vector_fini(&shards->range_profiles);
	map_fini(&shards->indexes);
}
