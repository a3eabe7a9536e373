// Shards as files, and the progress bar.
#include "cli/sharing.h"

#include "session/parallel/division.h"
#include "cli/output.h"
#include "cli/progress.h"

int study_read_shared(struct study *study, struct summary *summary, struct ptsight_error *error)
{
	AUTO(progress) struct progress progress = progress_begin();
	return study_read_with_crew(study, (struct shard_progress){ progress_show, &progress },
				    summary, error);
}

static int check_divisible(const struct study *study, struct ptsight_error *error)
{
	if (!study_can_divide(study))
		return fail(error, EINVAL,
			    "shards hold only functions, the tree, lines and watches; for --time, "
			    "branches and the times of calls use report on the whole trace");
	if (!input_is_stored(&study->input))
		return fail(
			error, ESPIPE,
			"shards need a trace that is in a file, and not a pipe; name one with -i");
	return 0;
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
	AUTO(vector) struct names watches = { 0 };
	struct digest_options options;
	uint64_t spared_bytes;
	TRY(check_divisible(study, error));
	TRY(study_describe_digests(study, &study->profile->watches, &watches, &options, error));
	TRY(check_shards(shards, &options, error));
	struct progress progress = progress_begin();
	int status = study_read_digests(study, shards_supply(shards),
					(struct shard_progress){ progress_show, &progress },
					&spared_bytes, error);
	auto_progress(&progress);
	TRY(status);
	uint64_t rest = study->trace->trace_bytes - MIN(spared_bytes, study->trace->trace_bytes);
	if (rest > study->trace->trace_bytes / 10)
		say("%s of the packets had to be decoded here, as the shards could not stand in "
		    "for them; the result is the same",
		    SIZE_TEXT(rest));
	return study_summarise_vetted(study, (struct shard_progress){ 0 }, summary, error);
}

int study_write_shard(const struct study *study, struct shard_choice choice, const char *path,
		      struct ptsight_error *error)
{
	AUTO(vector) struct names watches = { 0 };
	AUTO(digester) struct digester digester = DIGESTER_CLOSED;
	struct digest_options options;
	TRY(check_divisible(study, error));
	TRY(study_describe_digests(study, &study->watches, &watches, &options, error));
	TRY(digester_open(&digester, &options, error));

	AUTO(draft) struct draft draft = { 0 };
	static const struct output_kind shards = { "shard", shard_is_at };
	if (path)
		TRY(output_open(&draft, path, &shards, &study->input, error));
	AUTO(progress) struct progress progress = progress_begin();
	TRY(shard_write(&digester, choice, (struct shard_progress){ progress_show, &progress },
			path ? draft.file : stdout, error));
	return path ? draft_publish(&draft, error) : finish_output(stdout, error);
}
