// ptsight top without its view: a snapshot of the figures at every interval.
#include "base/clock.h"
#include "cli/output.h"
#include "cli/spool.h"
#include "cli/top.h"

#define IDLE_MS 10

/** While the spool is busy, all of it is the spool's. */
struct snapshot_stream {
	FILE *out;
	struct temp_file temp; // of `out`, unless that is stdout
	char *text;	       // of the snapshot that is being written
	size_t size;
	struct ptsight_error failure; // if its code is not 0
};

static void auto_snapshot_stream(struct snapshot_stream *stream)
{
	auto_temp_file(&stream->temp);
	free(stream->text);
}

/** A profile from report --json starts as a snapshot does, but does not say whether it is final. */
static bool has_snapshots(const char *path)
{
	if (!FILE_STARTS_WITH(path, "{\"format\""))
		return FILE_STARTS_WITH(path, "So far: ") || FILE_STARTS_WITH(path, "Final: ");
	AUTO(file) FILE *file = fopen(path, "re");
	AUTO(free) char *line = NULL;
	size_t capacity = 0;
	return file && getline(&line, &capacity, file) > 0 && strstr(line, ", \"final\": ");
}

/** A whole snapshot goes out at once, so that the program's output cannot land inside it. */
static void write_snapshot(void *context)
{
	struct snapshot_stream *stream = context;
	fwrite(stream->text, 1, stream->size, stream->out);
	// The first one replaces an older file.
	if (finish_output(stream->out, &stream->failure) == 0 && stream->temp.file)
		temp_file_show(&stream->temp, &stream->failure);
}

static int send_snapshot(struct top *top, struct snapshot_stream *stream,
			 const struct summary *summary)
{
	free(TAKE(stream->text));
	FILE *text = open_memstream(&stream->text, &stream->size);
	if (text)
		top_print(text, top, summary);
	if (!text || fclose(text) != 0)
		return fail_no_memory(&top->error);
	spool_add(write_snapshot, stream);
	return 0;
}

/** Takes the outcome of the last write. Returns whether the next snapshot can be sent. */
static bool is_ready(struct top *top, const struct snapshot_stream *stream)
{
	if (top->failed || spool_is_busy())
		return false;
	if (stream->failure.code) {
		top->error = stream->failure;
		top->failed = true;
	}
	return !top->failed;
}

static int run_stream(struct top *top, struct snapshot_stream *stream)
{
	setvbuf(stream->out, NULL, _IONBF, 0);
	int status = top_start(top);
	if (status)
		return status;
	if (top->is_live)
		say("%s", recorder_choice(top->run.recorder));

	// Each snapshot has all that the last one had, so a slow reader just gets fewer.
	AUTO(summary) struct summary summary = { 0 };
	bool has_stopped = !top->is_live;
	for (uint64_t due_ns = monotonic_ns() + top->interval_ns; !top->finished;) {
		top_step(top, IDLE_MS);
		if (top->finished)
			run_await_output(&top->run);
		if (is_ready(top, stream) && (top->finished || monotonic_ns() >= due_ns)) {
			if (top_summarise(top, NULL, &summary) &&
			    send_snapshot(top, stream, &summary) < 0)
				top->failed = true;
			due_ns = monotonic_ns() + top->interval_ns;
		}
		if (top->failed && !has_stopped) {
			run_stop(&top->run);
			has_stopped = true;
		}
	}
	run_await_output(&top->run);
	is_ready(top, stream);
	return top_finish(top, &summary);
}

static int open_file(struct top *top, struct temp_file *temp, const char *name)
{
	static const struct output_kind snapshots = { "file of snapshots", has_snapshots,
						      .is_read_early = true };
	if (!top->is_live)
		return output_open(temp, name, &snapshots, &top->session.input, &top->error);
	// A program must not inherit what output_open() does to signals, and gets them in our
	// stead.
	TRY(run_spare_inputs(&top->run, name, &top->error));
	return temp_file_open(temp, name, &snapshots, &top->error);
}

int top_as_stream(struct top *top, const char *name)
{
	AUTO(snapshot_stream) struct snapshot_stream stream = { stdout };
	if (name && open_file(top, &stream.temp, name) < 0)
		return say_failure(&top->error);
	if (name)
		stream.out = stream.temp.file;
	return run_stream(top, &stream);
}
