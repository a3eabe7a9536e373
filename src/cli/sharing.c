// Whatever helps, the study's own decoder goes through the whole trace, and has the last word.
#include "cli/sharing.h"

#include <sched.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analysis/digest/crew.h"
#include "cli/progress.h"

#define BYTES_PER_THREAD (4ul << 20) // less would not pay for its cold start
#define RANGES_PER_THREAD 64
#define MIN_RANGE_BYTES (256ul << 10)
#define MAX_RANGE_BYTES (4ul << 20)

struct texts {
	VECTOR(const char *) all;
};

/** Only these counts add up from parts; the others follow the flow in order. */
static bool can_divide(const struct study *study)
{
	const struct profile_options *options = &study->profile_options;
	return !options->with_branches && !options->history_depth && !options->times_calls &&
	       !study->window.from_ns && !study->window.until_ns;
}

static int check_divisible(const struct study *study, struct ptsight_error *error)
{
	if (!can_divide(study))
		return fail(error, EINVAL,
			    "shards hold only functions, the tree, lines and watches; for --time, "
			    "branches and the times of calls use report on the whole trace");
	if (!input_is_stored(&study->input))
		return fail(
			error, ESPIPE,
			"shards need a trace that is in a file, and not a pipe; name one with -i");
	return 0;
}

static int describe_digests(const struct study *study, const struct watches *watches,
			    struct texts *texts, struct digest_options *options,
			    struct ptsight_error *error)
{
	vector_each(watch, &watches->all)
		if (!vector_push(&texts->all, watch->text))
			return fail_no_memory(error);
	const struct profile_options *wanted = &study->profile_options;
	*options = (struct digest_options){ study->input.source,       study->input.symfs,
					    study->input.decoder,      wanted->with_tree,
					    wanted->with_instructions, wanted->max_contexts,
					    texts->all.items,	       texts->all.count };
	return 0;
}

/** Returns about how many bytes of packets the input has, or 0. */
static uint64_t input_bytes_in_all(const struct source *source)
{
	uint64_t listed = 0;
	vector_each(record, &source->listed)
		listed += record->kind == RECORD_TRACE ? record->size : 0;
	return listed ? listed : source->input.is_seekable ? source->input.size : 0;
}

/** Returns 1 at the end, or 0 once @replayer, which may be NULL, has failed. */
static int read_to_end(struct study *study, const struct replayer *replayer,
		       struct ptsight_error *error)
{
	AUTO(progress) struct progress progress = progress_begin();
	uint64_t all_bytes = input_bytes_in_all(&study->source);
	for (int more = 1; more;) {
		more = study_read(study, error);
		if (replayer && replayer->problem.code) {
			*error = replayer->problem;
			return error_code(error);
		}
		if (replayer && replayer_has_failed(replayer, !more))
			return 0;
		TRY(more);
		progress_show(&progress, study->trace->fed_bytes, all_bytes);
	}
	return 1;
}

/** Stores how many bytes the digests have spared the decoder. */
static int read_with(struct study *study, struct digest_supply supply, const struct texts *watches,
		     uint64_t *spared_bytes, struct ptsight_error *error)
{
	struct replayer replayer;
	replayer_init(&replayer, study->profile, supply);
	int status = read_to_end(study, &replayer, error);
	*spared_bytes = status > 0 ? replayer.spared_bytes : 0;
	replayer_fini(&replayer);
	if (status)
		return status;

	study_close(study);
	vector_each(text, &watches->all)
		TRY(watches_add(&study->watches, *text, error));
	TRY(study_open(study, error));
	return read_to_end(study, NULL, error);
}

static uint64_t usable_cpus(void)
{
	cpu_set_t cpus;
	return (uint64_t)(sched_getaffinity(0, sizeof(cpus), &cpus) == 0
				  ? CPU_COUNT(&cpus)
				  : sysconf(_SC_NPROCESSORS_ONLN));
}

int study_read_shared(struct study *study, struct summary *summary, struct ptsight_error *error)
{
	const struct input_options *input = &study->input;
	uint64_t bytes = input_bytes_in_all(&study->source), spared_bytes;
	uint64_t threads =
		MIN(input->jobs ? input->jobs : usable_cpus(),
		    bytes / (input->range_bytes ? input->range_bytes : BYTES_PER_THREAD));
	if (threads < 2 || !can_divide(study) || !input_is_stored(input) ||
	    !study->source.setup.has_pt) {
		TRY(read_to_end(study, NULL, error));
		return summary_make(summary, study->profile, &study->selection, error);
	}

	AUTO(vector) struct texts watches = { 0 };
	struct digest_options options;
	TRY(describe_digests(study, &study->profile->watches, &watches, &options, error));
	uint64_t unit =
		MIN(MAX(ALIGN_UP(bytes / threads / RANGES_PER_THREAD, PAGE_BYTES), MIN_RANGE_BYTES),
		    MAX_RANGE_BYTES);
	AUTO(crew)
	struct crew *crew = crew_start(&options, input->range_bytes ? input->range_bytes : unit,
				       (unsigned)threads - 1);
	if (!crew)
		return fail_no_memory(error);
	TRY(read_with(study, crew_supply(crew), &watches, &spared_bytes, error));
	return summary_make(summary, study->profile, &study->selection, error);
}

static int check_shards(const struct shards *shards, const struct digest_options *options,
			struct ptsight_error *error)
{
	AUTO(digester) struct digester digester = DIGESTER_CLOSED;
	TRY(digester_open(&digester, options, error));
	return shards_check(shards, &digester, error);
}

int study_read_shards(struct study *study, struct shards *shards, struct summary *summary,
		      struct ptsight_error *error)
{
	AUTO(vector) struct texts watches = { 0 };
	struct digest_options options;
	uint64_t spared_bytes;
	TRY(check_divisible(study, error));
	TRY(describe_digests(study, &study->profile->watches, &watches, &options, error));
	TRY(check_shards(shards, &options, error));
	TRY(read_with(study, shards_supply(shards), &watches, &spared_bytes, error));
	uint64_t rest = study->trace->trace_bytes - MIN(spared_bytes, study->trace->trace_bytes);
	if (rest > study->trace->trace_bytes / 10)
		say("%s of the packets had to be decoded here, as the shards could not stand in "
		    "for them; the result is the same",
		    SIZE_TEXT(rest));
	return summary_make(summary, study->profile, &study->selection, error);
}

int study_write_shard(const struct study *study, struct shard_choice choice, const char *path,
		      struct ptsight_error *error)
{
	AUTO(vector) struct texts watches = { 0 };
	AUTO(digester) struct digester digester = DIGESTER_CLOSED;
	struct digest_options options;
	TRY(check_divisible(study, error));
	TRY(describe_digests(study, &study->watches, &watches, &options, error));
	TRY(digester_open(&digester, &options, error));

	struct stat status;
	// What is there may be the trace itself, after a slip of the hand.
	if (path && stat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_size &&
	    !shard_is_at(path))
		return fail(error, EEXIST,
			    "%s is there and is not a shard; remove it, or choose another name",
			    path);
	AUTO(file) FILE *file = path ? fopen(path, "wbe") : NULL;
	if (path && !file)
		return fail_errno(error, "cannot create %s", path);
	AUTO(progress) struct progress progress = progress_begin();
	TRY(shard_write(&digester, choice, (struct shard_progress){ progress_show, &progress },
			file ? file : stdout, error));
	return finish_output(file ? file : stdout, error);
}
