// The public API as a guest in somebody else's process, and its answers to mistakes. It writes its
// files into a temporary folder.
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <ptsight/log.h>
#include <ptsight/profile.h>
#include <ptsight/record.h>
#include <ptsight/trace.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "testing.h"

#define TRACE "trace"
#define SAMPLE "sample"

static char folder[] = "/tmp/ptsight-test-XXXXXX";
static struct ptsight_error error;
static struct ptsight_recording recording = { sizeof(recording) };

static int record_with(const char *path, struct ptsight_record_options options, const char *script)
{
	options.size = sizeof(options);
	options.backend = options.backend ? options.backend : "soft";
	return ptsight_trace_record(path, (const char *[]){ "sh", "-c", script, NULL }, &options,
				    &recording, &error);
}

static int record(const char *script)
{
	return record_with(TRACE, (struct ptsight_record_options){ 0 }, script);
}

static uint64_t count_gaps(void)
{
	struct ptsight_profile *profile;
	struct ptsight_totals totals = { sizeof(totals) };
	assert_int_equal(ptsight_profile_open(TRACE, NULL, &profile, &error), 0);
	assert_int_equal(ptsight_profile_get_totals(profile, &totals, &error), 0);
	assert_true(totals.gaps || totals.instructions > 10000);
	ptsight_profile_close(profile);
	return totals.gaps;
}

static void assert_exits(const char *script, int status)
{
	assert_int_equal(record(script), 0);
	assert_int_equal(recording.wait_status, W_EXITCODE(status, 0));
	assert_string_equal(recording.warnings, "");
	assert_int_equal(count_gaps(), 0);
}

static void assert_fails(ssize_t status, int code, const char *words)
{
	assert_int_equal(status, -code);
	assert_int_equal(error.code, -code);
	if (!strstr(error.message, words))
		fail_msg("'%s' lacks '%s'", error.message, words);
}

static int enter_folder(void **state)
{
	(void)state;
	return !mkdtemp(folder) || chdir(folder) ||
	       record_with(SAMPLE, (struct ptsight_record_options){ 0 }, ":");
}

static int remove_folder(void **state)
{
	(void)state;
	const char *const names[] = { TRACE, TRACE ".old", SAMPLE };
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		unlink(names[i]);
	return rmdir(folder);
}

static void reap_all(int number)
{
	(void)number;
	int saved = errno;
	while (waitpid(-1, NULL, WNOHANG) > 0)
		;
	errno = saved;
}

TEST(the_host_may_ignore_or_reap_its_children)
{
	signal(SIGCHLD, SIG_IGN);
	assert_exits("env true; exit 3", 3);
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = reap_all }, NULL);
	assert_exits("env true; exit 4", 4);
	assert_ptr_equal(signal(SIGCHLD, SIG_DFL), reap_all);
}

TEST(the_host_keeps_its_own_children_and_no_others)
{
	int status;
	pid_t own = fork();
	if (!own)
		_exit(7);
	assert_exits("exit 0", 0);
	assert_int_equal(waitpid(-1, &status, __WALL), own);
	assert_int_equal(status, W_EXITCODE(7, 0));
	assert_int_equal(waitpid(-1, NULL, WNOHANG | __WALL), -1);
}

static void end_at_once(int number)
{
	_exit(number);
}

/** Neither a handler of the host's nor the default action may end the recorder. */
TEST(signals_are_as_for_any_child)
{
	sigset_t blocked, after;
	sigemptyset(&blocked);
	sigaddset(&blocked, SIGUSR2);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
	signal(SIGHUP, SIG_IGN);
	signal(SIGUSR1, end_at_once);
	const char *const probe[] = { "grep", "-qPz",
				      "SigBlk:\\s0+800\\nSigIgn:\\s\\w+[13579bdf]\\n",
				      "/proc/self/status", NULL };
	assert_int_equal(ptsight_trace_record(TRACE, probe, NULL, &recording, &error), 0);
	assert_int_equal(recording.wait_status, 0);

	assert_int_equal(record("kill -USR1 $PPID; kill -TERM $PPID $$"), 0);
	assert_int_equal(recording.wait_status, SIGTERM);
	assert_int_equal(count_gaps(), 0);

	sigprocmask(SIG_UNBLOCK, &blocked, &after);
	assert_true(sigismember(&after, SIGUSR2) && !sigismember(&after, SIGINT));
	assert_ptr_equal(signal(SIGUSR1, SIG_DFL), end_at_once);
	assert_ptr_equal(signal(SIGHUP, SIG_DFL), SIG_IGN);
}

TEST(a_killed_recorder_is_an_error)
{
	assert_fails(record("kill -KILL $PPID"), EINTR, "the recorder was killed");
}

struct pipes {
	int own[2], started[2], go[2];
	pthread_barrier_t running;
	bool saw_end;
};

static void *close_meanwhile(void *context)
{
	struct pipes *pipes = context;
	char byte;
	pthread_barrier_wait(&pipes->running);
	if (read(pipes->started[0], &byte, 1) == 1 && close(pipes->own[1]) == 0)
		pipes->saw_end = poll(&(struct pollfd){ pipes->own[0], POLLIN }, 1, 20000) == 1;
	return write(pipes->go[1], "\n", 1) == 1 ? context : NULL;
}

TEST(a_pipe_that_the_host_closes_is_closed)
{
	struct pipes pipes = { 0 };
	pthread_t thread;
	char script[128];
	assert_false(pipe2(pipes.own, O_CLOEXEC) || pipe(pipes.started) || pipe(pipes.go));
	snprintf(script, sizeof(script), "echo >/dev/fd/%d; read line </dev/fd/%d",
		 pipes.started[1], pipes.go[0]);
	pthread_barrier_init(&pipes.running, NULL, 2);
	assert_false(pthread_create(&thread, NULL, close_meanwhile, &pipes));
	// A thread that is starting may hold a lock of ASan's allocator, which a fork would
	// inherit.
	pthread_barrier_wait(&pipes.running);
	assert_exits(script, 0);
	pthread_join(thread, NULL);
	assert_true(pipes.saw_end);
}

TEST(limits_end_the_trace_and_not_the_host)
{
	const char *work = "i=0; while [ $i -lt 500 ]; do i=$((i + 1)); done; exit 5";
	struct stat file;
	assert_int_equal(
		record_with(TRACE, (struct ptsight_record_options){ .max_bytes = 20000 }, work), 0);
	assert_int_equal(recording.wait_status, W_EXITCODE(5, 0));
	assert_non_null(strstr(recording.warnings, "has reached its size limit"));
	assert_true(stat(TRACE, &file) == 0 && file.st_size <= 20000);
	assert_true(count_gaps() > 0);

	struct rlimit usual;
	getrlimit(RLIMIT_FSIZE, &usual);
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 20000, usual.rlim_max });
	int status = record(work);
	setrlimit(RLIMIT_FSIZE, &usual);
	assert_int_equal(status, 0);
	assert_non_null(strstr(recording.warnings, "ulimit -f"));
}

TEST(mistakes_in_recording)
{
	typedef struct ptsight_record_options options_t;
	struct stat before, after;
	assert_exits(":", 0);
	assert_int_equal(stat(TRACE, &before), 0);
	assert_fails(ptsight_trace_record(TRACE, (const char *[]){ "./absent", NULL }, NULL,
					  &recording, &error),
		     ENOENT, "cannot run ./absent");
	assert_fails(
		ptsight_trace_record(TRACE, (const char *[]){ NULL }, NULL, &recording, &error),
		EINVAL, "a program to record");
	assert_fails(record_with(TRACE, (options_t){ .backend = "fast" }, ":"), EINVAL, "'fast'");
	assert_fails(record_with(TRACE, (options_t){ .backend = "qemu" }, ":"), ENOTSUP, "qemu");
	assert_fails(record_with(TRACE, (options_t){ .max_bytes = 1 }, ":"), EINVAL, "max_bytes");
	assert_fails(record_with(TRACE, (options_t){ .timing = 1, .backend = "events" }, ":"),
		     EINVAL, "--timing");
	assert_fails(record_with("absent/trace", (options_t){ 0 }, ":"), ENOENT, "cannot create");
	assert_true(stat(TRACE, &after) == 0 && after.st_ino == before.st_ino);
}

TEST(mistakes_in_reading)
{
	struct ptsight_profile *profile;
	struct ptsight_trace *trace;
	struct ptsight_log *log;
	struct ptsight_function function = { sizeof(function) };
	struct ptsight_event event;
	assert_fails(ptsight_profile_open("absent", NULL, &profile, &error), ENOENT, "absent");
	assert_fails(ptsight_profile_open(NULL, NULL, &profile, &error), EINVAL, "name a trace");
	assert_fails(ptsight_profile_open("-", NULL, &profile, &error), ESPIPE, "needs a file");
	assert_fails(ptsight_profile_open("/bin/sh", NULL, &profile, &error), EINVAL,
		     "not a trace");
	assert_fails(ptsight_trace_open(SAMPLE, 0, NULL, &trace, &error), EINVAL, "kinds");
	assert_fails(ptsight_trace_open(SAMPLE, 1 << 20, NULL, &trace, &error), EINVAL, "kinds");
	assert_fails(ptsight_trace_open(SAMPLE, PTSIGHT_KIND_TRACEPOINT, NULL, &trace, &error),
		     ENODATA, "no tracepoint events");
	assert_fails(ptsight_log_open_file(SAMPLE, NULL, NULL, &log, &error), EINVAL, "count");

	assert_int_equal(ptsight_profile_open(SAMPLE, NULL, &profile, &error), 0);
	assert_fails(ptsight_profile_get_function(profile, 0, &function, &error), ERANGE, "id 0");
	assert_fails(ptsight_profile_get_edges(profile, PTSIGHT_NO_ID, 1, NULL,
					       sizeof(struct ptsight_edge), 0, &error),
		     ERANGE, "no function");
	assert_fails(ptsight_profile_get_totals(profile, &(struct ptsight_totals){ 0 }, &error),
		     EINVAL, "sizeof");
	ptsight_profile_close(profile);

	assert_int_equal(ptsight_trace_open(SAMPLE, PTSIGHT_KIND_CALL, NULL, &trace, &error), 0);
	assert_fails(ptsight_trace_read(trace, &event, 8, 1, &error), EINVAL, "sizeof");
	assert_fails(ptsight_trace_read(trace, &event, sizeof(event), 0, &error), EINVAL, "room");
	assert_int_equal(ptsight_trace_read(trace, &event, sizeof(event), 1, &error), 1);
	ptsight_trace_close(trace);
}

TEST(a_caller_with_later_headers)
{
	struct {
		struct ptsight_trace_options known;
		uint64_t later;
	} options = { { sizeof(options) }, 1 };
	struct {
		struct ptsight_event known;
		uint64_t later;
	} events[2] = { { .later = 1 }, { .later = 1 } };
	struct ptsight_trace *trace;
	assert_fails(ptsight_trace_open(SAMPLE, PTSIGHT_KIND_CALL, &options.known, &trace, &error),
		     ENOTSUP, "newer library");
	options.later = 0;
	assert_int_equal(
		ptsight_trace_open(SAMPLE, PTSIGHT_KIND_CALL, &options.known, &trace, &error), 0);
	assert_int_equal(ptsight_trace_read(trace, &events->known, sizeof(*events), 2, &error), 2);
	assert_int_equal(events[1].known.kind, PTSIGHT_KIND_CALL);
	assert_int_equal(events[0].later | events[1].later, 0);
	ptsight_trace_close(trace);
}

TEST(a_caller_with_earlier_headers)
{
	struct ptsight_totals totals = { offsetof(struct ptsight_totals, cpu_ns), .cpu_ns = 7 };
	struct ptsight_function function = { offsetof(struct ptsight_function, self_cpu_ns),
					     .self_cpu_ns = 7 };
	struct ptsight_profile *profile;
	assert_int_equal(ptsight_profile_open(SAMPLE, NULL, &profile, &error), 0);
	assert_int_equal(ptsight_profile_get_totals(profile, &totals, &error), 0);
	assert_int_equal(ptsight_profile_get_function(profile, 1, &function, &error), 0);
	assert_true(totals.instructions && function.self_instructions);
	assert_true(totals.cpu_ns == 7 && function.self_cpu_ns == 7);
	ptsight_profile_close(profile);
}

/** Programs are compiled with these. A struct that may grow must still take its size here. */
TEST(the_released_sizes)
{
	assert_int_equal(sizeof(struct ptsight_error), 1024);
	assert_int_equal(sizeof(struct ptsight_place), 32);
	assert_int_equal(sizeof(struct ptsight_field), 24);
	assert_int_equal(sizeof(struct ptsight_trace_options), 24);
	assert_int_equal(sizeof(struct ptsight_record_options), 24);
	assert_int_equal(sizeof(struct ptsight_recording), 4104);
	assert_int_equal(sizeof(struct ptsight_event), 128);
	assert_int_equal(offsetof(struct ptsight_totals, cpu_ns), 104);
	assert_int_equal(offsetof(struct ptsight_function, self_cpu_ns), 96);
	assert_int_equal(sizeof(struct ptsight_edge), 32);
	assert_int_equal(sizeof(struct ptsight_log_options), 24);
	assert_int_equal(sizeof(struct ptsight_log_entry), 192);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_host_may_ignore_or_reap_its_children),
		cmocka_unit_test(the_host_keeps_its_own_children_and_no_others),
		cmocka_unit_test(signals_are_as_for_any_child),
		cmocka_unit_test(a_killed_recorder_is_an_error),
		cmocka_unit_test(a_pipe_that_the_host_closes_is_closed),
		cmocka_unit_test(limits_end_the_trace_and_not_the_host),
		cmocka_unit_test(mistakes_in_recording),
		cmocka_unit_test(mistakes_in_reading),
		cmocka_unit_test(a_caller_with_later_headers),
		cmocka_unit_test(a_caller_with_earlier_headers),
		cmocka_unit_test(the_released_sizes),
	};
	return cmocka_run_group_tests(tests, enter_folder, remove_folder);
}
