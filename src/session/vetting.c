// Trials, and what they refute.
#include "session/vetting.h"

#include "flow/fit.h"

#define MAX_TRIALS 16 // each takes the worst files, and then their next candidates

/** A wrong file also leads the flow astray in others, so only the worst are refuted at once. */
static int refute_worst(const struct trace *trace, struct source_options *options,
			struct ptsight_error *error)
{
	AUTO(vector) struct fits fits = { 0 };
	TRY_MEMORY(fits_measure(&fits, trace->graph), error);
	uint64_t worst = UINT32_MAX;
	vector_each(fit, &fits.by_module)
		worst = MIN(worst, fit_refutes(*fit) ?: worst);
	vector_each(module, &trace->modules.all) {
		uint64_t grade = fit_refutes(fits.by_module.items[(*module)->id]);
		if (!grade || grade > 2 * worst)
			continue;
		AUTO(free) char *path = strdup(module_file_path(*module));
		TRY_MEMORY(path && vector_push(&options->misfits, TAKE(path)), error);
	}
	return worst < UINT32_MAX;
}

/** The trial borrows what the options point to. */
static void auto_trial(struct session *trial)
{
	session_close(trial);
}

static struct session make_trial(const struct session *session)
{
	struct session trial = SESSION_DEFAULTS;
	trial.input = session->input;
	trial.input.is_vetted = trial.shares_work = true;
	return trial;
}

static int has_unverified_files(const struct session *session, struct ptsight_error *error)
{
	AUTO(trial) struct session trial = make_trial(session);
	trial.merges = true;
	TRY(session_open(&trial, error));
	TRY(source_feed_sideband(&trial.source, trial.trace, error));
	vector_each(module, &trial.trace->modules.all)
		if (module_is_unverified(*module))
			return 1;
	return 0;
}

static int run_trial(struct session *session, struct ptsight_error *error)
{
	AUTO(trial) struct session trial = make_trial(session);
	AUTO(summary) struct summary summary = { 0 };
	TRY(session_open(&trial, error));
	TRY(session_read_all(&trial, &summary, error));
	return refute_worst(trial.trace, &session->input.source, error);
}

int vet_files(struct session *session, struct ptsight_error *error)
{
	const struct source *source = &session->source;
	if (session->input.is_vetted || !source->setup.is_foreign || !source->setup.has_pt)
		return 0;
	input_keep_copy(&session->input, source);
	if (!input_is_stored(&session->input) && !source->pack)
		return 0;
	session->input.is_vetted = true;
	int status = has_unverified_files(session, error);
	for (int trials = 0; status > 0 && trials < MAX_TRIALS; trials++)
		status = run_trial(session, error);
	TRY(status);
	return session->input.source.misfits.count > 0;
}

int vet_afterwards(const struct session *session, const struct summary *summary,
		   struct ptsight_error *error)
{
	const struct trace *trace = session->trace;
	AUTO(vector) struct fits fits = { 0 };
	if (session->input.is_vetted || !trace->setup.is_foreign || !summary_doubts_code(summary))
		return 0;
	TRY_MEMORY(fits_measure(&fits, trace->graph), error);
	vector_each(module, &trace->modules.all)
		if (fit_refutes(fits.by_module.items[(*module)->id]))
			return fail(
				error, ESTALE,
				"%s is not the file that was recorded, as the packets do not fit "
				"its "
				"code; name the right one, or save the trace and give it with -i "
				"to decode the rest",
				module_file_path(*module));
	return 0;
}
