// Whatever helps, the session's own decoder goes through the whole trace, and has the last word.
#include "session/parallel/division.h"

#include "base/text.h"
#include "base/thread.h"
#include "session/parallel/pool.h"
#include "session/vetting.h"

#define BYTES_PER_THREAD (4ul << 20) // less would not pay for its cold start
#define RANGES_PER_THREAD 64
#define MIN_DEFAULT_RANGE_BYTES (256ul << 10)
#define MAX_DEFAULT_RANGE_BYTES (4ul << 20)

/** Returns the option for whose sake one thread must follow all of the flow, or NULL. */
static const char *serial_option(const struct session *session)
{
	choices_each(choice, &session->profile_options.analyses)
		if (analysis_follows_flow(choice->analysis) && !choice->analysis->spill)
			return choice->analysis->option;
	// A predictor's state comes from every branch before.
	return session->profile_options.predicts ? "--predict"
	       : window_is_set(&session->window) ? "--time"
						 : NULL;
}

/** Fills in @options, which point into @texts for the @watches. */
static int describe_work(const struct session *session, const struct watches *watches,
			 struct names *texts, struct range_profile_options *options,
			 struct ptsight_error *error)
{
	vector_each(watch, &watches->all)
		TRY_MEMORY(vector_push(&texts->all, watch->text), error);
	*options = (struct range_profile_options){ session->input.source,  session->input.symfs,
						   session->input.decoder, session->profile_options,
						   texts->all.items,	   texts->all.count };
	// The others have their figures from what the walk keeps.
	struct analysis_choices *spilling = &options->profile.analyses;
	spilling->count = 0;
	choices_each(choice, &session->profile_options.analyses)
		if (choice->analysis->spill)
			spilling->all[spilling->count++] = *choice;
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
static int read_to_end(struct session *session, const struct replayer *replayer,
		       struct ptsight_error *error)
{
	uint64_t all_bytes = input_bytes_in_all(&session->source);
	for (int more = 1; more;) {
		more = session_read(session, error);
		if (replayer && replayer->problem.code) {
			*error = replayer->problem;
			return error_code(error);
		}
		if (replayer && replayer_has_failed(replayer, !more))
			return 0;
		TRY(more);
		progress_show(session->progress, session->trace->streams.fed_bytes, all_bytes);
	}
	return 1;
}

static int read_anew(struct session *session, struct ptsight_error *error)
{
	vector_each(watch, &session->profile->watches.all)
		TRY(watches_add(&session->watches, watch->text, error));
	session_close(session);
	TRY(session_open(session, error));
	return read_to_end(session, NULL, error);
}

/** Decodes all of the input, and stores how many bytes @supply has spared the decoder. */
static int read_with_supply(struct session *session, struct range_profile_supply supply,
			    uint64_t *spared_bytes, struct ptsight_error *error)
{
	struct replayer replayer;
	replayer_init(&replayer, session->profile, supply);
	int status = read_to_end(session, &replayer, error);
	*spared_bytes = status > 0 ? replayer.spared_bytes : 0;
	replayer_fini(&replayer);
	return status ? status : read_anew(session, error);
}

/** Summarises what has been decoded, after decoding it anew if the packets refute a file. */
static int summarise_vetted(struct session *session, struct summary *summary,
			    struct ptsight_error *error)
{
	TRY(session_summarise(session, NULL, summary, error));
	int is_stale = summary_doubts_code(summary) ? vet_files(session, error) : 0;
	if (is_stale <= 0)
		return is_stale;
	summary_fini(summary);
	TRY(read_anew(session, error));
	return session_summarise(session, NULL, summary, error);
}

static int read_with_pool(struct session *session, struct ptsight_error *error)
{
	const struct input_options *input = &session->input;
	uint64_t bytes = input_bytes_in_all(&session->source), spared_bytes;
	uint64_t threads =
		MIN(input->jobs ? input->jobs : usable_cpus(),
		    bytes / (input->range_bytes ? input->range_bytes : BYTES_PER_THREAD));
	if (threads < 2 || serial_option(session) || !input_is_stored(input) ||
	    !session->source.setup.has_pt)
		return read_to_end(session, NULL, error);

	AUTO(vector) struct names watches = { 0 };
	struct range_profile_options options;
	TRY(describe_work(session, &session->profile->watches, &watches, &options, error));
	uint64_t unit = MIN(MAX(ALIGN_UP(bytes / threads / RANGES_PER_THREAD, PAGE_BYTES),
				MIN_DEFAULT_RANGE_BYTES),
			    MAX_DEFAULT_RANGE_BYTES);
	AUTO(pool)
	struct pool *pool = pool_start(&options, input->range_bytes ? input->range_bytes : unit,
				       (unsigned)threads - 1);
	TRY_MEMORY(pool, error);
	return read_with_supply(session, pool_supply(pool), &spared_bytes, error);
}

int session_read_with_pool(struct session *session, struct summary *summary,
			   struct ptsight_error *error)
{
	int status = read_with_pool(session, error);
	status = status < 0 ? status : summarise_vetted(session, summary, error);
	progress_end(session->progress);
	return status;
}

static int check_divisible(const struct session *session, struct ptsight_error *error)
{
	const char *option = serial_option(session);
	if (option)
		return fail(error, EINVAL,
			    "%.*s follows the flow in order, so shards cannot hold it; use report "
			    "on the whole trace",
			    (int)strcspn(option, " "), option);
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
	TRY(describe_work(session, &session->profile->watches, &watches, &options, error));
	TRY(check_shards(shards, &options, error));
	int status = read_with_supply(session, shards_supply(shards), &spared_bytes, error);
	progress_end(session->progress);
	TRY(status);
	uint64_t rest = session->trace->facts.trace_bytes -
			MIN(spared_bytes, session->trace->facts.trace_bytes);
	if (rest > session->trace->facts.trace_bytes / 10)
		send_warning(session->display.warnings,
			     "%s of the packets had to be decoded here, as the shards could not "
			     "stand in "
			     "for them; the result is the same",
			     SIZE_TEXT(rest));
	status = summarise_vetted(session, summary, error);
	progress_end(session->progress);
	return status;
}

int session_open_worker(const struct session *session, struct names *watches,
			struct range_worker *worker, struct ptsight_error *error)
{
	struct range_profile_options options;
	TRY(check_divisible(session, error));
	TRY(describe_work(session, &session->watches, watches, &options, error));
	return range_worker_open(worker, &options, error);
}
