// Whom to trace: opening the events for them, and telling what they were before that.
#include <limits.h>
#include <sys/stat.h>

#include "base/text.h"
#include "record/hardware/state.h"
#include "record/software/status.h"

#define MAX_JOIN_ATTEMPTS 5

/** The kernel takes its events away from a program that gains privileges. */
static int check_program(const char *path, struct ptsight_error *error)
{
	struct stat status;
	if (stat(path, &status) == 0 && ((status.st_mode & S_ISUID && status.st_uid != geteuid()) ||
					 (status.st_mode & S_ISGID && status.st_gid != getegid())))
		return fail(error, EPERM,
			    "cannot trace %s: it is set-user-ID or set-group-ID; record as its "
			    "owner, or record a plain copy",
			    path);
	return 0;
}

/** -p may name any thread. */
static int find_process(pid_t tid, pid_t *pid, char program[PATH_MAX], struct ptsight_error *error)
{
	int64_t process = status_number(tid, "Tgid");
	if (process <= 0)
		return fail(error, ESRCH, "there is no process %d; find its id with pgrep", tid);
	*pid = (pid_t)process;
	if (!realpath(FORMATTED("/proc/%d/exe", tid), program))
		*program = '\0';
	return 0;
}

static void close_events(struct hardware *hard)
{
	breakpoints_close(&hard->breakpoints);
	events_close(&hard->events);
}

static int open_once(struct hardware *hard, const struct id_list *threads,
		     struct ptsight_error *error)
{
	const struct plan *plan = &hard->plan;
	const struct id_list everyone = { { &(pid_t){ EVERY_PROCESS }, 1, 1 } };
	TRY(events_open(&hard->events, &plan->events, &plan->cpus,
			plan->setup.system_wide ? &everyone : threads, error));
	if (!marks_any(&hard->recorder->marks))
		return 0;
	return breakpoints_open(&hard->breakpoints, &plan->events.sideband, &plan->cpus, threads,
				error);
}

/** The user's other recordings may hold any part of the lock limit, so only trying tells. */
static int open_what_fits(struct hardware *hard, const struct id_list *threads,
			  struct ptsight_error *error)
{
	int status;
	do {
		close_events(hard);
		status = open_once(hard, threads, error);
	} while (status == -ENOBUFS && plan_shrink(&hard->plan));
	return status;
}

static bool has_newcomer(const struct id_list *now, const struct id_list *before)
{
	// Both are in the order of their creation.
	size_t at = 0;
	vector_each(tid, &now->all) {
		while (at < before->all.count && before->all.items[at] != *tid)
			at++;
		if (at == before->all.count)
			return true;
	}
	return false;
}

/** A thread that starts meanwhile inherits some events or none, and nothing tells which. */
static int join_threads(struct hardware *hard, struct ptsight_error *error)
{
	pid_t pid = hard->recorder->pid;
	AUTO(vector) struct id_list threads = { 0 };
	AUTO(vector) struct id_list later = { 0 };
	for (unsigned attempt = 0; attempt < MAX_JOIN_ATTEMPTS; attempt++) {
		if (pid && !proc_list(pid, &threads))
			return fail_no_memory(error);
		TRY(open_what_fits(hard, &threads, error));
		if (pid && !proc_list(pid, &later))
			return fail_no_memory(error);
		if (!has_newcomer(&later, &threads))
			return 0;
	}
	hard->may_lack_threads = true;
	return 0;
}

/** A live view shows no events, and a snapshot would have to keep them all. */
static bool takes_events(const struct hardware *hard)
{
	return !hard->recorder->options.is_live && !hard->plan.setup.is_snapshot;
}

int target_open(struct hardware *hard, struct ptsight_error *error)
{
	struct recorder *recorder = hard->recorder;
	const struct recorder_options *options = &recorder->options;
	char program[PATH_MAX] = "";
	if (options->argv)
		TRY(child_find_program(options->argv[0], program, error));
	else if (options->pid)
		TRY(find_process(options->pid, &recorder->pid, program, error));
	TRY(plan_make(&hard->plan, hard->backend, options, program, error));
	if (options->argv) {
		TRY(options->system_wide ? 0 : check_program(program, error));
		TRY(takes_events(hard) ? event_rings_open(&recorder->rings, error) : 0);
		TRY(takes_events(hard)
			    ? recorder_fork_for_events(recorder, options->argv, &hard->child, error)
			    : child_fork(options, &hard->child, error));
		recorder->pid = hard->child.pid;
	}
	TRY(join_threads(hard, error));
	TRY(plan_read_clock(&hard->plan, &hard->events, error));
	return map_add(&hard->family, (uint64_t)recorder->pid) ? 0 : fail_no_memory(error);
}

static int describe_thread(struct hardware *hard, pid_t pid, pid_t tid, uint64_t time_ns,
			   struct ptsight_error *error)
{
	char name[PROC_NAME_BYTES];
	struct record record = { RECORD_FORK, (uint32_t)pid, (uint32_t)tid, time_ns,
				 .parent = { (uint32_t)pid, (uint32_t)pid } };
	if (tid != pid)
		TRY(drain_pass(hard, &record, error));
	record.kind = tid == pid ? RECORD_EXEC : RECORD_NAME;
	record.text = proc_name(tid, name);
	return drain_pass(hard, &record, error);
}

/** Returns 1 if the thread @tid has any mappings. The first thread has none once it has ended. */
static int describe_maps(struct hardware *hard, pid_t pid, pid_t tid, uint64_t time_ns,
			 struct ptsight_error *error)
{
	int found = 0;
	AUTO(proc_maps) struct proc_maps maps = proc_maps_open(tid);
	for (; proc_maps_next(&maps); found = 1) {
		struct record record = {
			RECORD_MAP,
			(uint32_t)pid,
			(uint32_t)pid,
			time_ns,
			maps.path,
			.map = { maps.start, maps.end - maps.start, maps.file_offset },
		};
		TRY(drain_pass(hard, &record, error));
	}
	return found;
}

static int describe_process(struct hardware *hard, pid_t pid, uint64_t time_ns,
			    struct ptsight_error *error)
{
	AUTO(vector) struct id_list threads = { 0 };
	TRY_MEMORY(proc_list(pid, &threads), error);
	vector_each(tid, &threads.all)
		TRY(describe_thread(hard, pid, *tid, time_ns, error));
	int found = 0;
	for (size_t i = 0; !found && i < threads.all.count; i++)
		found = describe_maps(hard, pid, threads.all.items[i], time_ns, error);
	return MIN(found, 0);
}

int target_describe(struct hardware *hard, uint64_t time_ns, struct ptsight_error *error)
{
	const struct recorder *recorder = hard->recorder;
	if (!recorder->options.system_wide)
		return recorder->options.argv
			       ? 0
			       : describe_process(hard, recorder->pid, time_ns, error);
	AUTO(vector) struct id_list processes = { 0 };
	TRY_MEMORY(proc_list(0, &processes), error);
	vector_each(pid, &processes.all)
		TRY(describe_process(hard, *pid, time_ns, error));
	return 0;
}
