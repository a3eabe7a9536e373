// Between the recorder and the writer. A failure of either leaves the program running.
#include "record/run.h"

#include "base/clock.h"
#include "base/io.h"
#include "perfdata/kernel_folder.h"
#include "record/launch.h"

#define WORTH_COMPRESSING_BYTES (1ul << 20)
#define LIVE_PIECE_BYTES 16000 // just under four of the decoder's windows

static void warn(void *context, const char *message)
{
	const struct run *run = context;
	run->options.warn(run->options.context, message);
}

/** The packets of a software recording are decoded at once, which takes longer than a sample. */
static int take_live(struct run *run, const struct record *record, struct ptsight_error *error)
{
	if (record->kind == RECORD_HEADER)
		run->is_ordered = record->setup->is_ordered;
	if (record->kind != RECORD_TRACE || !run->is_ordered)
		return sink_take(&run->live, record, error);
	struct record piece = *record;
	for (size_t done = 0; done < record->size; done += piece.size) {
		piece.bytes = record->bytes + done;
		piece.size = MIN(record->size - done, LIVE_PIECE_BYTES);
		piece.trace.offset = record->trace.offset + done;
		TRY(sink_take(&run->live, &piece, error));
		recorder_keep_time(run->recorder);
	}
	return 0;
}

static int write_record(struct run *run, const struct record *record, struct ptsight_error *error)
{
	if (record->kind == RECORD_HEADER && run->options.compresses && record->setup->has_pt) {
		struct setup setup = *record->setup;
		struct record header = *record;
		setup.is_compressed = true;
		header.setup = &setup;
		return writer_add(run->writer, &header, error);
	}
	TRY(writer_add(run->writer, record, error));
	if (record->kind == RECORD_TRACE && !run->options.compresses && !run->is_near_limit &&
	    run->max_bytes >= WORTH_COMPRESSING_BYTES &&
	    writer_size(run->writer) > run->max_bytes / 4 * 3) {
		run->is_near_limit = true;
		warn(run, FORMATTED("%s is nearing --max-size; with -z, most traces are many times "
				    "smaller",
				    run->path));
	}
	return 0;
}

static int take_record(void *context, const struct record *record, struct ptsight_error *error)
{
	struct run *run = context;
	struct record end;
	if (record->kind == RECORD_END && run->amend_end) {
		end = *record;
		run->amend_end(run->options.context, &end);
		record = &end;
	}
	int status = run->writer ? write_record(run, record, error) : 0;
	if (status < 0 && record->kind == RECORD_HEADER)
		return add_remedy(error, "free some space, or choose another file");
	if (status < 0) {
		run->writing_stopped = true;
		error_append(
			error,
			"%s stopped, and the program runs on; the trace so far is readable; %s",
			run->live.take ? "saving" : "recording",
			status == -EFBIG ? run->options.compresses
						   ? "for more, raise --max-size (or ulimit -f)"
						   : "for more, raise --max-size (or ulimit -f), "
						     "or compress with -z"
					 : "for more, free some space or write to another disk");
		warn(run, error->message);
	}
	return run->live.take ? take_live(run, record, error) : 0;
}

/** Wraps the owner's hooks. */
static void prepare_program(void *context)
{
	const struct run *run = context;
	if (run->prepare_first)
		run->prepare_first();
	if (run->options.prepare)
		run->options.prepare(run->options.context);
}

int run_spare_inputs(const struct run *run, const char *name, struct ptsight_error *error)
{
	char *const *argv = run->options.guest_argv ?: run->options.argv;
	char program[PATH_MAX];
	struct ptsight_error ignored;
	if (!argv)
		return 0;
	if (child_search_path(*argv, program, &ignored) == 0)
		TRY(output_spare(name, program, error));
	while (*++argv) {
		const char *value = strchr(*argv, '=');
		TRY(output_spare(name, *argv, error));
		TRY(output_spare(name, value ? value + 1 : NULL, error));
	}
	return output_spare(name, "/dev/stdin", error);
}

static int open_trace(struct run *run, struct ptsight_error *error)
{
	TRY(run_spare_inputs(run, run->path, error));
	int status = writer_open_temp_file(&run->temp, run->path, error);
	if (status < 0 && status != -EEXIST)
		return add_remedy(error, "%s",
				  status == -ENOSPC ? "free some space, or choose another file"
						    : "choose another file");
	TRY(status);
	return writer_open(&run->temp, run->max_bytes, &run->writer, error);
}

static int start_recording(struct run *run, struct ptsight_error *error)
{
	const char *kept = run->temp.kept;
	if (run->path)
		TRY(open_trace(run, error));
	// An older trace takes its kernel along, before the recorder puts the new one there.
	bool has_moved = run->path && *kept && kernel_folder_move(run->path, kept);
	int status = recorder_start(run->recorder, (struct sink){ take_record, run }, error);
	if (status < 0 && has_moved)
		kernel_folder_move(kept, run->path);
	TRY(status);
	// Only now, so that a program that cannot be traced costs nobody an older trace.
	if (run->path && !run->keeps_temp_file)
		run_publish(run);
	return 0;
}

void run_publish(struct run *run)
{
	if (temp_file_show(&run->temp, &run->failure) < 0) {
		error_append(&run->failure, "the trace is in %s", run->temp.path);
		*run->temp.path = '\0';
		warn(run, run->failure.message);
	}
	temp_file_warn_kept(&run->temp, &(struct warning_sink){ warn, run });
}

/** Without a trace file to lie beside, the copy of the kernel lasts only for the run. */
static const char *choose_kernel_folder(struct run *run)
{
	char *folder = run->kernel_folder;
	snprintf(folder, PATH_MAX, "%s" KERNEL_FOLDER_SUFFIX, run->path ? run->path : "");
	if (!run->path)
		snprintf(folder, PATH_MAX, "%s/ptsight-XXXXXX", temporary_folder());
	if (!run->path && !mkdtemp(folder))
		*folder = '\0';
	return *folder ? folder : NULL;
}

int run_launch(struct run *run, bool *cannot_run, struct ptsight_error *error)
{
	struct recorder_options options = run->options;
	options.prepare = prepare_program;
	options.warn = warn;
	options.context = run;
	options.flow_sink = run->path ? (struct flow_sink){ 0 } : options.flow_sink;
	options.without_syscalls |= !run->path;
	options.compresses &= run->path != NULL;
	options.is_live = run->live.take != NULL;
	options.kernel_folder = options.with_kernel ? choose_kernel_folder(run) : NULL;

	int status = recorder_open(&options, &run->recorder, error);
	*cannot_run = status < 0;
	if (status == 0 && start_recording(run, error) == 0) {
		run->deadline_ns =
			run->duration_ns ? monotonic_ns() + run->duration_ns : UINT64_MAX;
		return 0;
	}

	struct ptsight_error ignored;
	run_complete(run, &ignored);
	return error_code(error);
}

static void note_failure(struct run *run, struct ptsight_error *error)
{
	run->failure = *error;
	error_append(error, "recording stopped, and the program runs on");
	warn(run, error->message);
}

void run_stop_for(struct run *run, enum end_reason reason)
{
	struct ptsight_error error;
	run->deadline_ns = UINT64_MAX;
	if (recorder_stop(run->recorder, reason, &error) < 0)
		note_failure(run, &error);
}

void run_stop(struct run *run)
{
	run_stop_for(run, run->options.argv ? END_STOPPED : END_AS_ASKED);
}

void run_snapshot(struct run *run)
{
	struct ptsight_error error;
	if (recorder_snapshot(run->recorder, &error) < 0)
		note_failure(run, &error);
}

bool run_poll(struct run *run, unsigned timeout_ms)
{
	struct ptsight_error error;
	int status = recorder_poll(run->recorder, timeout_ms, &error);
	if (status < 0)
		note_failure(run, &error);
	if (status == 0)
		return false;
	if (run->writing_stopped && !run->live.take)
		run_stop(run);
	if (monotonic_ns() >= run->deadline_ns)
		run_stop_for(run, END_AS_ASKED);
	return true;
}

int run_complete(struct run *run, struct ptsight_error *error)
{
	if (run->recorder)
		recorder_close(TAKE(run->recorder));
	if (!run->path && *run->kernel_folder)
		kernel_folder_remove(run->kernel_folder);
	run->written_bytes = run->writer ? writer_size(run->writer) : 0;
	int status = run->writer ? writer_close(TAKE(run->writer), error) : 0;
	// One that has not been published by now is withdrawn.
	if (status == 0 && run->temp.file && !*run->temp.path) {
		status = temp_file_restore(&run->temp, error);
		if (status > 0) {
			warn(run,
			     "the trace was removed or replaced during the run, and is put back");
			temp_file_warn_kept(&run->temp, &(struct warning_sink){ warn, run });
		}
		status = status < 0 ? status : temp_file_publish(&run->temp, error);
	}
	auto_temp_file(&run->temp);
	return status;
}
