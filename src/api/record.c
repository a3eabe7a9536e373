// Recording in a child process of the caller's.
//
// The recorder waits for children, takes SIGCHLD, replaces its thread's list of robust futexes and
// may raise the limit on descriptors; and whoever else waits for any child would take the news of
// its tracees. None of that is fit for somebody else's process.
#include <ptsight/record.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "api/warnings.h"
#include "base/sized.h"
#include "record/run.h"
#include "trace/taken.h"

#define IDLE_MS 10

_Static_assert(sizeof(((struct ptsight_recording *)0)->warnings) == WARNINGS_BYTES,
	       "keep_warning() fills it");

/** In shared memory, so that it does not matter who reaps the child. */
struct errand {
	sigset_t mask; // the caller's
	bool ignores_children;

	bool is_done;
	int status;
	struct ptsight_error error;
	struct ptsight_recording recording;
};

struct descriptor_list {
	VECTOR(int) all;
};

static void on_warning(void *context, const char *message)
{
	struct errand *errand = context;
	keep_warning(errand->recording.warnings, message);
}

static void prepare_program(void *context)
{
	const struct errand *errand = context;
	if (errand->ignores_children)
		signal(SIGCHLD, SIG_IGN);
	sigprocmask(SIG_SETMASK, &errand->mask, NULL);
}

/** None of the caller's handlers may run in the program before its exec. */
static void drop_handlers(struct errand *errand)
{
	for (int number = 1; number < NSIG; number++) {
		struct sigaction action;
		bool is_ignored =
			sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
		errand->ignores_children |= is_ignored && number == SIGCHLD;
		if (!is_ignored || number == SIGCHLD)
			signal(number, SIG_DFL);
	}
}

static int list_descriptors(struct descriptor_list *list, struct ptsight_error *error)
{
	AUTO(dir) DIR *folder = opendir("/proc/self/fd");
	if (!folder) {
		error_set_errno(error, "cannot read /proc/self/fd");
		return add_remedy(error, "recording needs /proc, and a few free descriptors");
	}
	for (const struct dirent *entry; (entry = readdir(folder));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		if (fd > STDERR_FILENO && fd != dirfd(folder) && !vector_push(&list->all, fd))
			return fail_no_memory(error);
	}
	return 0;
}

/** Every signal stays blocked, so one to the whole group ends the program and not its trace. */
static int record(struct run *run, struct errand *errand, struct ptsight_error *error)
{
	AUTO(vector) struct descriptor_list inherited = { 0 };
	bool cannot_run;
	drop_handlers(errand);
	TRY(list_descriptors(&inherited, error));
	TRY(run_launch(run, &cannot_run, error));
	// A pipe or a socket that the caller closes must not stay open here.
	vector_each(fd, &inherited.all)
		close(*fd);
	while (run_poll(run, IDLE_MS))
		;
	errand->recording.wait_status = recorder_wait_status(run->recorder);
	TRY(run_complete(run, error));
	*error = run->failure;
	return run->failure.code;
}

static int record_in_child(struct run *run, struct errand *errand, struct ptsight_error *error)
{
	sigset_t all;
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &errand->mask);
	pid_t child = fork();
	if (child == 0) {
		errand->status = record(run, errand, &errand->error);
		errand->is_done = true;
		_exit(0);
	}
	int status = child < 0 ? fail_errno(error, "cannot start the recorder") : 0;
	pthread_sigmask(SIG_SETMASK, &errand->mask, NULL);
	TRY(status);

	// If the caller ignores SIGCHLD or reaps the child, this fails, but only at its end.
	TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
	if (!errand->is_done)
		return fail(error, EINTR,
			    "the recorder was killed, and the program may still run; what it wrote "
			    "to %s is readable",
			    run->path);
	if (errand->status < 0)
		*error = errand->error;
	return errand->status;
}

static int take_options(struct run *run, const struct ptsight_record_options *options,
			struct ptsight_error *error)
{
	struct ptsight_record_options taken;
	TRY(sized_take(&taken, sizeof(taken), options, "ptsight_record_options", error));
	if (taken.backend)
		TRY(backend_parse(taken.backend, &run->options.backend, error));
	if (run->options.backend == BACKEND_QEMU)
		return fail(error, ENOTSUP,
			    "the library has no back end qemu; run ptsight record --backend qemu");
	run->options.with_timing = taken.timing;
	run->max_bytes = taken.max_bytes ? taken.max_bytes : run->max_bytes;
	if (run->max_bytes < MIN_TRACE_BYTES || run->max_bytes > MAX_TRACE_BYTES)
		return fail(error, EINVAL, "max_bytes is %lu; give from %lu to %lu, or 0",
			    run->max_bytes, MIN_TRACE_BYTES, MAX_TRACE_BYTES);
	return 0;
}

int ptsight_trace_record(const char *path, const char *const *argv,
			 const struct ptsight_record_options *options,
			 struct ptsight_recording *recording, struct ptsight_error *error)
{
	struct run run = RUN_DEFAULTS;
	TRY(sized_check(recording->size, sizeof(*recording), "ptsight_recording", error));
	TRY(take_options(&run, options, error));
	if (!path || !*path || !argv || !*argv)
		return fail(error, EINVAL,
			    "name both a file for the trace and a program to record");

	struct errand *errand = mmap(NULL, sizeof(*errand), PROT_READ | PROT_WRITE,
				     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (errand == MAP_FAILED)
		return fail_no_memory(error);
	errand->recording.size = recording->size;
	run.path = path;
	run.options.argv = (char *const *)argv;
	run.options.prepare = prepare_program;
	run.options.warn = on_warning;
	run.options.count_taken = count_taken_branches;
	run.options.context = errand;
	int status = record_in_child(&run, errand, error);
	if (status == 0)
		sized_put(recording, recording->size, 0, &errand->recording, sizeof(*recording));
	munmap(errand, sizeof(*errand));
	return status;
}
