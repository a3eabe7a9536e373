// The log of a thread in a stored trace. The profile, which is the fastest way through the packets,
// does the counting, and the second time also passes over all that comes before the wanted part.
#include "api/reading.h"
#include "debug/tracer/log.h"

#define NO_INDEX SIZE_MAX

struct file_log {
	struct reading reading;
	size_t index;	       // of the thread, among the profile's
	uint64_t leap;	       // the most instructions that it ran in one step
	struct listener plain; // the profile's own, once the log listens too
	char *last_gap;
	bool has_ended;
};

static struct ptsight_log *log_of(const struct thread_profile *thread)
{
	return thread->profile->options.context;
}

/** Returns the thread of the log, or NULL if it has not started yet. */
static const struct thread_profile *own_thread(const struct file_log *file)
{
	const struct profile *profile = file->reading.session.profile;
	return file->index < profile->threads.count ? profile->threads.items[file->index] : NULL;
}

static uint64_t instructions_so_far(const struct file_log *file)
{
	const struct thread_profile *thread = own_thread(file);
	return thread ? thread->counts.stack.now : 0;
}

static void on_ran(void *thread, struct place place, unsigned count, enum way way)
{
	const struct file_log *file = log_of(thread)->context;
	file->plain.ran(thread, place, count, way);
	if (thread == own_thread(file))
		log_ran(log_of(thread), place, count, way);
}

static void on_lost(void *thread, enum gap_kind kind)
{
	const struct file_log *file = log_of(thread)->context;
	file->plain.lost(thread, kind);
	if (thread == own_thread(file))
		log_lost(log_of(thread), kind);
}

static void on_walk_fast(void *thread, struct decoder *decoder)
{
	const struct file_log *file = log_of(thread)->context;
	if (thread != own_thread(file))
		file->plain.walk_fast(thread, decoder);
}

static void start_listening(struct ptsight_log *log)
{
	struct file_log *file = log->context;
	struct listener *listener = &file->reading.session.trace->observer.listener;
	file->plain = *listener;
	listener->ran = on_ran;
	listener->lost = on_lost;
	listener->walk_fast = on_walk_fast;
	log->decoded = instructions_so_far(file);
}

static int step(struct ptsight_log *log, struct ptsight_error *error)
{
	struct file_log *file = log->context;
	if (!file->plain.ran && instructions_so_far(file) + file->leap >= log->first)
		start_listening(log);
	if (!file->has_ended) {
		int more = session_read(&file->reading.session, error);
		TRY(more);
		file->has_ended = !more;
		return 1;
	}
	if (log->delivered == log->end)
		return 0;
	return fail(error, ESTALE,
		    "%s or its code has changed while it was being read; open it again",
		    file->reading.path);
}

static void close_file(void *context)
{
	struct file_log *file = context;
	reading_fini(&file->reading);
	free(file->last_gap);
}

static int rewind_file(struct ptsight_log *log, struct ptsight_error *error)
{
	struct file_log *file = log->context;
	struct session *session = &file->reading.session;
	session_close(session);
	session->shares_work = true; // so that packets stay in the file until they are wanted
	session->profile_options.context = log;
	TRY(session_open(session, error));
	session->trace->plan.step_bytes = WINDOW_BYTES;
	log->trace = session->trace;
	return reading_need_flow(&file->reading, error);
}

/** Finds the thread, which is the first that has its id, and the length of its log. */
static int count_all(struct file_log *file, struct ptsight_error *error)
{
	struct session *session = &file->reading.session;
	const struct profile *profile = session->profile;
	size_t next = 0;
	file->index = NO_INDEX;
	for (int more = 1; more;) {
		uint64_t before = instructions_so_far(file);
		more = session_read(session, error);
		TRY(more);
		for (; file->index == NO_INDEX && next < profile->threads.count; next++)
			if (selection_has(&session->selection,
					  profile->threads.items[next]->thread))
				file->index = next;
		file->leap = MAX(file->leap, instructions_so_far(file) - before);
	}
	return reading_check(&file->reading, error);
}

/** Where the recording stopped early, a thread that had not ended by then ran on. */
static const char *explain_end(const struct file_log *file)
{
	const struct thread_profile *thread = own_thread(file);
	const struct trace *trace = file->reading.session.trace;
	if (thread && thread->thread->end_ns != UINT64_MAX)
		return NULL;
	unsigned early =
		completeness_set(&trace->completeness) &
		(OMISSION_SET(OMISSION_ENDED_EARLY) | OMISSION_SET(OMISSION_CHILDREN_LEFT));
	return trace->facts.loss_reason || !early
		       ? trace->facts.loss_reason
		       : completeness_reason(&trace->completeness,
					     (enum omission)__builtin_ctz(early));
}

int ptsight_log_open_file(const char *path, const struct ptsight_trace_options *trace_options,
			  const struct ptsight_log_options *options, struct ptsight_log **out,
			  struct ptsight_error *error)
{
	static const struct log_supplier supplier = { sizeof(struct file_log), step, close_file };
	AUTO(ptsight_log) struct ptsight_log *log = NULL;
	TRY(log_new(options, &supplier, &log, error));
	struct file_log *file = log->context;
	TRY(reading_init(&file->reading, path, trace_options, error));
	TRY(rewind_file(log, error));
	TRY(count_all(file, error));
	const char *last_gap = explain_end(file);
	if (last_gap && !(file->last_gap = strdup(last_gap)))
		return fail_no_memory(error);
	TRY(log_choose(log, instructions_so_far(file), file->last_gap, error));
	TRY(rewind_file(log, error));
	*out = TAKE(log);
	return 0;
}
