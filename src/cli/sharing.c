// Shards as files, and the progress bar.
#include "cli/sharing.h"

#include "cli/output.h"
#include "cli/progress.h"
#include "session/parallel/division.h"

int session_read_shared(struct session *session, struct summary *summary,
			struct ptsight_error *error)
{
	AUTO(progress) struct progress progress = progress_begin();
	return session_read_with_pool(session, (struct shard_progress){ progress_show, &progress },
				      summary, error);
}

static int check_divisible(const struct session *session, struct ptsight_error *error)
{
	if (!session_can_divide(session))
		return fail(error, EINVAL,
			    "shards hold only functions, the tree, lines and watches; for --time, "
			    "branches and the times of calls use report on the whole trace");
	if (!input_is_stored(&session->input))
		return fail(
			error, ESPIPE,
			"shards need a trace that is in a file, and not a pipe; name one with -i");
	return 0;
}

static int check_shards(const struct shards *shards, const struct range_profile_options *options,
			struct ptsight_error *error)
{
	AUTO(range_worker) struct range_worker worker = RANGE_WORKER_CLOSED;
	TRY(range_worker_open(&worker, options, error));
	return shards_check(shards, &worker, error);
}

int session_read_shards(struct session *session, struct shards *shards, struct summary *summary,
			struct ptsight_error *error)
{
	AUTO(vector) struct names watches = { 0 };
	struct range_profile_options options;
	uint64_t spared_bytes;
	TRY(check_divisible(session, error));
	TRY(session_describe_range_profiles(session, &session->profile->watches, &watches, &options,
					    error));
	TRY(check_shards(shards, &options, error));
	struct progress progress = progress_begin();
	int status = session_read_range_profiles(
		session, shards_supply(shards), (struct shard_progress){ progress_show, &progress },
		&spared_bytes, error);
	auto_progress(&progress);
	TRY(status);
	uint64_t rest =
		session->trace->trace_bytes - MIN(spared_bytes, session->trace->trace_bytes);
	if (rest > session->trace->trace_bytes / 10)
		say("%s of the packets had to be decoded here, as the shards could not stand in "
		    "for them; the result is the same",
		    SIZE_TEXT(rest));
	return session_summarise_vetted(session, (struct shard_progress){ 0 }, summary, error);
}

int session_write_shard(const struct session *session, struct shard_choice choice, const char *path,
			struct ptsight_error *error)
{
	AUTO(vector) struct names watches = { 0 };
	AUTO(range_worker) struct range_worker worker = RANGE_WORKER_CLOSED;
	struct range_profile_options options;
	TRY(check_divisible(session, error));
	TRY(session_describe_range_profiles(session, &session->watches, &watches, &options, error));
	TRY(range_worker_open(&worker, &options, error));

	AUTO(temp_file) struct temp_file temp = { 0 };
	static const struct output_kind shards = { "shard", shard_is_at };
	if (path)
		TRY(output_open(&temp, path, &shards, &session->input, error));
	AUTO(progress) struct progress progress = progress_begin();
	TRY(shard_write(&worker, choice, (struct shard_progress){ progress_show, &progress },
			path ? temp.file : stdout, error));
	return path ? temp_file_publish(&temp, error) : finish_output(stdout, error);
}
