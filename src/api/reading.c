// From the public options to a session.
#include "api/reading.h"

#include "base/sized.h"

int reading_init(struct reading *reading, const char *path,
		 const struct ptsight_trace_options *options, struct ptsight_error *error)
{
	struct ptsight_trace_options taken;
	TRY(sized_take(&taken, sizeof(taken), options, "ptsight_trace_options", error));
	if (!path || !*path)
		return fail(error, EINVAL, "the path is empty; name a trace");
	if (taken.workers > MAX_JOBS)
		return fail(error, EINVAL, "%u workers are too many; the most is %d", taken.workers,
			    MAX_JOBS);
	if (taken.symfs && access(taken.symfs, X_OK) < 0)
		return fail_errno(error, "cannot look in %s", taken.symfs);
	TRY_MEMORY(reading->path = strdup(path), error);

	struct session *session = &reading->session;
	*session = SESSION_DEFAULTS;
	if ((taken.symfs && !(reading->symfs = strdup(taken.symfs))) ||
	    (taken.tid && !vector_push(&session->selection.tids, taken.tid)))
		return fail_no_memory(error);
	session->input = (struct input_options){ .source.path = reading->path,
						 .symfs = reading->symfs,
						 .jobs = taken.workers,
						 .force = taken.force };
	if (!input_is_stored(&session->input))
		return fail(
			error, ESPIPE,
			"%s is a pipe or a device, and the library needs a file; copy it to one",
			path);
	return 0;
}

int reading_check(struct reading *reading, struct ptsight_error *error)
{
	struct session *session = &reading->session;
	AUTO(summary) struct summary summary = { 0 };
	TRY(session_summarise(session, NULL, &summary, error));
	return session_check(session, &summary, error);
}

int reading_need_flow(const struct reading *reading, struct ptsight_error *error)
{
	if (reading->session.source.setup.has_pt)
		return 0;
	return fail(error, ENODATA,
		    "%s has sampled branch stacks, and no flow; open its profile, or record with "
		    "the back end pt or soft",
		    reading->path);
}

void reading_fini(struct reading *reading)
{
	if (reading->path)
		auto_session(&reading->session);
	free(reading->path);
	free(reading->symfs);
}
