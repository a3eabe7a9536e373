// The `processor-trace` commands, from a line of text to the text of the answer.
#include "base/text.h"
#include "debug/tracer/request.h"

static uint32_t tid_of(const struct request *request)
{
	return request->is_for_all ? PTSIGHT_ALL_THREADS : request->threads->tid;
}

static int find_traced(const struct request *request, const struct ptsight_thread *thread,
		       struct lifeline **out, struct ptsight_error *error)
{
	*out = tracer_find(request->tracer, thread->tid);
	if (is_traced(*out))
		return 0;
	if (*out && (*out)->problem)
		return fail(error, ENODATA, "thread #%u is not traced: %s", thread->index,
			    (*out)->problem);
	return fail(error, ENODATA, "thread #%u is not traced", thread->index);
}

static int run_start(const struct request *request, struct ptsight_error *error)
{
	if (!request->is_for_all && is_traced(tracer_find(request->tracer, tid_of(request))))
		return fail(error, EALREADY, "thread #%u is traced already; stop it first",
			    request->threads->index);
	TRY(ptsight_tracer_start(request->tracer, tid_of(request), request->ring_bytes, error));
	uint64_t bytes = tracer_round_ring(request->ring_bytes);
	if (bytes != request->ring_bytes)
		fprintf(request->out, "note: %lu bytes are rounded up to %lu, %s\n",
			request->ring_bytes, bytes,
			2 * request->ring_bytes <= bytes ? "the least for a ring"
							 : "a power of two");
	if (request->is_for_all)
		fprintf(request->out, "Tracing all threads, each into a ring of %lu bytes.\n",
			bytes);
	else
		fprintf(request->out, "Tracing thread #%u into a ring of %lu bytes.\n",
			request->threads->index, bytes);
	return 0;
}

static int run_stop(const struct request *request, struct ptsight_error *error)
{
	struct lifeline *thread;
	TRY(request->is_for_all ? 0 : find_traced(request, request->threads, &thread, error));
	TRY(ptsight_tracer_stop(request->tracer, tid_of(request), error));
	if (request->is_for_all)
		fputs("Stopped tracing all threads.\n", request->out);
	else
		fprintf(request->out, "Stopped tracing thread #%u.\n", request->threads->index);
	return 0;
}

/**
 * With `all`, a thread that is not traced, or whose log is too short, gets a line that says so. It
 * is an error only if that goes for every thread.
 */
static int show_each(const struct request *request, show_function *show,
		     struct ptsight_error *error)
{
	TRY(request->is_for_all ? tracer_check_active(request->tracer, error) : 0);
	bool has_shown = false, is_beyond = false;
	for (size_t i = 0; i < request->thread_count; i++) {
		struct lifeline *thread;
		print_thread(request, &request->threads[i]);
		int status = find_traced(request, &request->threads[i], &thread, error);
		status = status < 0 ? status : show(request, thread, error);
		has_shown |= status == 0;
		is_beyond |= status == -ERANGE;
		if (status == 0)
			continue;
		if (!request->is_for_all || (status != -ENODATA && status != -ERANGE))
			return status;
		print_line(request->out, "  %s", error->message);
	}
	if (is_beyond && !has_shown)
		return fail(error, ERANGE, "offset %lu is beyond the log of every thread",
			    request->offset);
	return 0;
}

static int show_options(const struct request *request, struct lifeline *thread,
			struct ptsight_error *error)
{
	struct ptsight_tracer_options options = { sizeof(options) };
	TRY(ptsight_tracer_get_options(request->tracer, thread->tid, &options, error));
	fprintf(request->out, "  buffer size: %lu bytes\n  in use: %lu bytes\n", options.ring_bytes,
		options.used_bytes);
	fprintf(request->out, "  back end: %s (%s)\n", options.backend,
		request->tracer->supplier->description);
	fprintf(request->out, "  configuration: %#lx (user code, branches%s%s)\n", options.config,
		options.config & CONTROL_TSC ? ", timestamps" : "",
		options.config & CONTROL_NORETCOMP ? "" : ", compressed returns");
	return 0;
}

static int run_options(const struct request *request, struct ptsight_error *error)
{
	TRY(show_each(request, show_options, error));
	if (request->is_for_all && request->tracer->all_ring_bytes)
		fprintf(request->out, "threads yet to start\n  buffer size: %lu bytes\n",
			request->tracer->all_ring_bytes);
	return 0;
}

static int run_profile(const struct request *request, struct ptsight_error *error)
{
	if (!request->is_for_all)
		return show_each(request, show_profile, error);
	TRY(tracer_check_active(request->tracer, error));
	fputs("all threads\n", request->out);
	return show_profile(request, NULL, error);
}

static int run_save(const struct request *request, struct ptsight_error *error)
{
	TRY(ptsight_tracer_save(request->tracer, request->path, error));
	size_t count = 0;
	vector_each(thread, &request->tracer->threads)
		count += (*thread)->ring.count != 0;
	print_line(request->out, "Saved the trace of %zu thread%s to %s", count, plural(count),
		   request->path);
	return 0;
}

static const struct command commands[] = {
	{ "start", "b", 0, run_start },
	{ "stop", "", 0, run_stop },
	{ "show-trace-options", "", 0, run_options },
	{ "show-instr-log", "oc", 10, .show = show_log },
	{ "show-calls", "c", 20, .show = show_calls },
	{ "show-profile", "c", 20, run_profile },
	{ "save", "f", 0, run_save },
};

static int compare_threads(const void *one, const void *other)
{
	const struct ptsight_thread *a = one, *b = other;
	return COMPARE(a->index, b->index);
}

static int run_command(struct request *request, const struct command *command, char *arguments,
		       struct ptsight_error *error)
{
	TRY(request_parse(request, command, arguments, error));
	TRY(ptsight_tracer_update(request->tracer, error));
	AUTO(free)
	struct ptsight_thread *sorted = calloc(request->thread_count + 1, sizeof(*sorted));
	TRY_MEMORY(sorted, error);
	for (size_t i = 0; i < request->thread_count; i++) {
		sorted[i] = request->threads[i];
		tracer_find_or_trust(request->tracer, sorted[i].tid);
	}
	qsort(sorted, request->thread_count, sizeof(*sorted), compare_threads);
	struct request in_order = *request;
	in_order.threads = sorted;
	return command->run ? command->run(&in_order, error)
			    : show_each(&in_order, command->show, error);
}

static int run_line(struct request *request, const char *line, struct ptsight_error *error)
{
	line += strspn(line, " \t");
	size_t length = strcspn(line, " \t\r\n");
	AUTO(free) char *arguments = strdup(line + length);
	TRY_MEMORY(arguments, error);
	for (const struct command *command = commands; command < commands + ARRAY_SIZE(commands);
	     command++)
		if (strlen(command->name) == length && strncmp(command->name, line, length) == 0)
			return run_command(request, command, arguments, error);
	return fail(error, EINVAL,
		    "there is no command '%.*s'; there are start, stop, show-trace-options, "
		    "show-instr-log, show-calls, show-profile and save",
		    (int)length, line);
}

int ptsight_tracer_run(struct ptsight_tracer *tracer, const char *command,
		       const struct ptsight_thread *threads, size_t thread_count, char **text,
		       struct ptsight_error *error)
{
	size_t size;
	*text = NULL;
	struct request request = { tracer, open_memstream(text, &size), threads, thread_count };
	TRY_MEMORY(request.out, error);
	int status = run_line(&request, command, error);
	bool is_whole = !ferror(request.out);
	if ((fclose(request.out) != 0 || !is_whole) && status == 0)
		status = fail_no_memory(error);
	if (status == 0)
		return 0;

	// The message may quote the command, and is to stay one line.
	free(TAKE(*text));
	const struct ptsight_error raw = *error;
	text_escape(error->message, sizeof(error->message), raw.message);
	return status;
}

void ptsight_text_free(char *text)
{
	free(text);
}
