// Halting and resuming a debugged program. runtime/debug.c is the other half.
#include "record/debuggee.h"

#include "record/software/state.h"

pid_t debuggee_pid(const struct recorder *recorder)
{
	return recorder->pid;
}

struct debugging *debuggee_settings(const struct recorder *recorder)
{
	const struct software *soft = recorder->backend;
	return &soft->segment.shmem->debugging;
}

bool debuggee_wants_halt(const struct recorder *recorder)
{
	return find_request(recorder->backend, REQUEST_HALT) != NULL;
}

bool debuggee_is_stuck(const struct recorder *recorder)
{
	const struct software *soft = recorder->backend;
	vector_each(stream, &soft->streams)
		if (!(*stream)->slot->halt.has_stayed)
			return false;
	return soft->streams.count > 0;
}

static bool is_still(const struct hold *hold, uint32_t tid)
{
	vector_each(thread, &hold->threads)
		if (thread->tid == (pid_t)tid && thread->state == HELD_STILL)
			return true;
	return false;
}

static int list_halted(struct software *soft, struct halted_threads *threads,
		       struct ptsight_error *error)
{
	TRY(run_round(soft, REACH_PUBLISHED, error));
	// That round has found the newest threads, and this one reads their logs.
	TRY(run_round(soft, REACH_PUBLISHED, error));
	vector_each(each, &soft->streams) {
		struct stream *stream = *each;
		TRY(stream_flush(stream, &soft->recorder->sideband.sink, error));
		if (!is_still(&soft->halted.hold, stream->tid))
			continue;
		stream->slot->request = REQUEST_NONE;
		stream->slot->halt.action = ACTION_STAY;
		TRY_MEMORY(
			vector_push(&threads->all, (struct halted_thread){ (pid_t)stream->tid,
									   &stream->slot->halt }),
			error);
	}
	return threads->all.count > 0;
}

int debuggee_halt(struct recorder *recorder, struct halted_threads *threads,
		  struct ptsight_error *error)
{
	struct software *soft = recorder->backend;
	struct recall *recall = &soft->halted;
	threads->all.count = 0;
	if (!soft->recording || !soft->streams.count || program_is_seized(soft))
		return 0;
	struct boot boot;
	int status = recall_begin(recall, soft, recorder->pid,
				  soft->streams.items[0]->slot->runtime, error);
	if (status == 0 && recall_read_runtime(recall, &boot) &&
	    recall_threads(recall, ORDER_HALT) && recall_tell(recall, ORDER_NONE))
		status = list_halted(soft, threads, error);
	if (status <= 0)
		recall_end(recall);
	return status == -ESRCH ? 0 : status;
}

void debuggee_resume(struct recorder *recorder)
{
	struct software *soft = recorder->backend;
	recall_end(&soft->halted);
	soft->sleep_us = MIN_SLEEP_US;
}

void debuggee_restart_packets(struct recorder *recorder, uint32_t tid, uint64_t ring_bytes)
{
	struct software *soft = recorder->backend;
	struct debugging *debugging = debuggee_settings(recorder);
	if (!debugging->logs_places && encoder_needs_places(ring_bytes)) {
		debugging->logs_places = true;
		debugging->generation++;
	}
	if (tid == (uint32_t)recorder->pid)
		soft->main_ring_bytes = ring_bytes;
	if (!tid)
		soft->ring_bytes = ring_bytes;
	vector_each(stream, &soft->streams)
		if (!tid || (*stream)->tid == tid)
			encoder_restart(&(*stream)->encoder, ring_bytes);
}
