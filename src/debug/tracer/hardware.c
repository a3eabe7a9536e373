// A tracer with Intel PT. Each traced thread has events of its own, which nothing inherits: the
// kernel allows a thread only one PT event, and an inherited one needs a ring for each CPU, in
// which a busy thread would overwrite the past of one that has stopped.
#include "debug/tracer/state.h"
#include "packet/packet.h"
#include "record/hardware/follower.h"

#define DELETED_SUFFIX " (deleted)"

struct hardware_tracer {
	struct plan plan;
	struct sideband sideband;
	// The latest time that is known to have passed. What only /proc tells of dates from then.
	uint64_t known_ns;
	struct lifeline *draining; // whose sideband is being read, or NULL
};

static int take_sideband(void *context, const struct record *record, struct ptsight_error *error)
{
	struct ptsight_tracer *tracer = context;
	struct hardware_tracer *hard = tracer->context;
	TRY_MEMORY(journal_collect_file(&tracer->journal, record), error);
	hard->known_ns = MAX(hard->known_ns, record->time_ns);
	if (record->kind == RECORD_COMMAND && !(tracer->command = strdup(record->text)))
		return fail_no_memory(error);
	if (record->kind == RECORD_EXEC && hard->draining)
		hard->draining->tid = record->tid; // any thread's exec makes it the first one
	struct lifeline *named =
		record->kind == RECORD_NAME ? tracer_find(tracer, record->tid) : NULL;
	if (named)
		snprintf(named->name, sizeof(named->name), "%s", record->text);
	return record->kind == RECORD_EXEC || record->kind == RECORD_MAP
		       ? tracer_note(tracer, record, error)
		       : 0;
}

static int start_following(struct ptsight_tracer *tracer, struct lifeline *thread,
			   struct ptsight_error *error)
{
	struct hardware_tracer *hard = tracer->context;
	AUTO(free) struct follower *follower = calloc(1, sizeof(*follower));
	TRY_MEMORY(follower, error);
	TRY(follower_open(follower, &hard->plan, (pid_t)thread->tid, thread->ring.limit, error));
	if (!tracer->setup.clock.multiplier)
		tracer->setup.clock = ring_clock(follower_ring(follower));
	thread->follower = TAKE(follower);
	return 0;
}

static void stop_following(struct lifeline *thread)
{
	if (thread->follower)
		follower_close(thread->follower);
	free(TAKE(thread->follower));
}

/** The CPU's PSBs may be anywhere, so the ring is filled anew, from the first of them. */
static bool fetch_packets(struct lifeline *thread)
{
	if (!thread->follower)
		return true;
	size_t size = thread->ring.limit;
	free(thread->ring.words);
	thread->ring = (struct packet_ring){ size };
	AUTO(free) uint8_t *bytes = calloc(1, size + PADDING_BYTES);
	if (!bytes)
		return false;
	follower_copy(thread->follower, bytes);
	thread->reference_tsc = kernel_tsc();
	const uint8_t *psb = packet_find_psb(bytes, size);
	return !psb ||
	       ring_add(&thread->ring, psb, ALIGN_UP((size_t)(bytes + size - psb), PADDING_BYTES));
}

static bool is_listed(const struct id_list *list, uint32_t tid)
{
	vector_each(each, &list->all)
		if ((uint32_t)*each == tid)
			return true;
	return false;
}

/** Reads the sideband of a living thread, and retires that if it has ended. */
static int visit_thread(struct ptsight_tracer *tracer, struct lifeline *thread,
			const struct id_list *listed, uint64_t now_ns, struct ptsight_error *error)
{
	struct hardware_tracer *hard = tracer->context;
	struct follower *follower = thread->follower;
	bool has_ended =
		follower ? events_have_ended(&follower->sideband) : !is_listed(listed, thread->tid);
	hard->draining = thread;
	int status = follower ? follower_drain(follower, &hard->plan, &hard->sideband, error) : 0;
	hard->draining = NULL;
	if (status < 0 || !has_ended)
		return status;
	TRY_MEMORY(fetch_packets(thread), error);
	stop_following(thread);
	tracer_retire(tracer, thread, MAX(now_ns, hard->known_ns));
	return 0;
}

/** After another thread's exec, the old first thread is gone although its id is not. */
static void forget_old_first_thread(struct ptsight_tracer *tracer)
{
	size_t namesakes = 0;
	for (size_t i = tracer->threads.count; i--;) {
		const struct lifeline *thread = tracer->threads.items[i];
		if (thread->tid == tracer->pid && namesakes++)
			tracer_forget(tracer, i);
	}
}

static bool is_known(const struct record *map, const struct proc_maps *maps)
{
	if (!map || map->map.start + map->map.size < maps->end)
		return false;
	if (is_anonymous_path(maps->path))
		return is_anonymous_path(map->text);
	size_t length = strlen(map->text);
	return map->map.start - map->map.file_offset == maps->start - maps->file_offset &&
	       strncmp(maps->path, map->text, length) == 0 &&
	       (!maps->path[length] || strcmp(maps->path + length, DELETED_SUFFIX) == 0);
}

/** Adds the code that is older than the events, or that threads without any have mapped. */
static int find_code(struct ptsight_tracer *tracer, const struct id_list *threads,
		     struct ptsight_error *error)
{
	struct hardware_tracer *hard = tracer->context;
	bool has_maps = false; // the first thread has none once it has ended
	for (size_t i = 0; !has_maps && i < threads->all.count; i++) {
		AUTO(proc_maps) struct proc_maps maps = proc_maps_open(threads->all.items[i]);
		for (; proc_maps_next(&maps); has_maps = true) {
			struct record record = {
				RECORD_MAP, tracer->pid, tracer->pid, hard->known_ns,
				.map = { maps.start, maps.end - maps.start, maps.file_offset }
			};
			if (!is_known(journal_find_map(&tracer->journal, maps.start), &maps))
				TRY(sideband_send_map(&hard->sideband, &record, maps.path, error));
		}
	}
	return 0;
}

static int update(struct ptsight_tracer *tracer, struct ptsight_error *error)
{
	struct hardware_tracer *hard = tracer->context;
	AUTO(vector) struct id_list listed = { 0 };
	TRY_MEMORY(proc_list((pid_t)tracer->pid, &listed), error);
	uint64_t now_ns = time_of_tsc(&tracer->setup.clock, kernel_tsc()); // 0 without a clock
	for (size_t i = tracer->threads.count; i--;)
		if (!tracer->threads.items[i]->exit_ns)
			TRY(visit_thread(tracer, tracer->threads.items[i], &listed, now_ns, error));
	forget_old_first_thread(tracer);

	vector_each(tid, &listed.all) {
		if (!tracer_find(tracer, (uint32_t)*tid) && proc_is_dead(*tid))
			continue;
		struct lifeline *thread = tracer_meet(tracer, (uint32_t)*tid, hard->known_ns);
		char name[PROC_NAME_BYTES];
		TRY_MEMORY(thread, error);
		snprintf(thread->name, sizeof(thread->name), "%.*s", THREAD_NAME_BYTES,
			 proc_name(*tid, name));
	}
	TRY(find_code(tracer, &listed, error));
	hard->known_ns = MAX(hard->known_ns, now_ns);
	return 0;
}

static void close_hardware(void *context)
{
	struct hardware_tracer *hard = context;
	auto_plan(&hard->plan);
	sideband_fini(&hard->sideband);
	free(hard);
}

static const struct supplier intel_pt = { "pt",
					  "Intel PT",
					  .update = update,
					  .start = start_following,
					  .stop = stop_following,
					  .fetch = fetch_packets,
					  .close = close_hardware };

int ptsight_tracer_open(uint32_t pid, struct ptsight_tracer **out, struct ptsight_error *error)
{
	AUTO(ptsight_tracer) struct ptsight_tracer *tracer = calloc(1, sizeof(*tracer));
	struct hardware_tracer *hard = tracer ? calloc(1, sizeof(*hard)) : NULL;
	TRY_MEMORY(hard, error);
	*tracer = (struct ptsight_tracer){ &intel_pt, hard, pid };
	*hard = (struct hardware_tracer){ .sideband.sink = { take_sideband, tracer },
					  .known_ns = 1 };
	if (plan_make_for_thread(&hard->plan, error) < 0)
		return add_remedy(error, "run the program under `ptsight debug`, which needs none");
	tracer->setup = hard->plan.setup;

	char name[PROC_NAME_BYTES];
	struct record exec = { RECORD_EXEC, pid, pid, hard->known_ns, proc_name((pid_t)pid, name) };
	TRY(sideband_begin(&hard->sideband, intel_pt.backend, &tracer->setup, NULL, (pid_t)pid,
			   error));
	TRY(tracer_note(tracer, &exec, error));
	TRY(pid ? update(tracer, error) : 0);
	if (!tracer->threads.count)
		return fail(error, ESRCH, "there is no process %u", pid);
	*out = TAKE(tracer);
	return 0;
}
