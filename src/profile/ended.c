// Folding threads into remainders.
#include "profile/ended.h"

#include "profile/profile.h"

// So many are kept whole, and after them only one with this share of all instructions so far.
#define WHOLE_THREADS 1000

bool ended_should_fold(struct ended_threads *ended, const struct thread_profile *thread)
{
	uint64_t instructions = thread->counts.stack.now;
	ended->instructions += instructions;
	bool folds = ended->whole_count >= WHOLE_THREADS &&
		     instructions < ended->instructions / WHOLE_THREADS;
	ended->whole_count += !folds;
	return folds;
}

static bool add_counts(struct map *sums, const struct map *counts)
{
	map_each(entry, counts)
		if (!map_count(sums, entry->key, entry->number))
			return false;
	return true;
}

static bool add_to_remainder(struct remainder *remainder, const struct thread_profile *thread)
{
	vector_each(own, &thread->final_tallies) {
		struct function_tally *sum =
			map_item(&remainder->tally_indexes, own->function, &remainder->tallies,
				 (struct function_tally){ own->function });
		if (!sum)
			return false;
		sum->tally.self += own->tally.self;
		sum->tally.total += own->tally.total;
		sum->tally.self_spent += own->tally.self_spent;
		sum->tally.total_spent += own->tally.total_spent;
	}
	vector_each(own, &thread->time.stack.tallies) {
		struct time_tally *sum =
			map_item(&remainder->times.tally_indexes, own->function,
				 &remainder->times.tallies, (struct time_tally){ own->function });
		if (!sum)
			return false;
		times_add(&sum->self, own->self);
		times_add(&sum->total, own->total);
	}
	for (size_t kind = 0; kind < GAP_KINDS; kind++)
		remainder->gaps[kind] += thread->gaps[kind];
	remainder->spins += thread->spins;
	return add_counts(&remainder->edges, &thread->counts.stack.edges) &&
	       add_counts(&remainder->watch_hits, &thread->counts.watch_hits);
}

bool ended_fold(struct ended_threads *ended, struct thread_profile *thread)
{
	const struct trace_thread *traced = thread->thread;
	struct remainder *remainder = map_ensure_object(
		&ended->remainders, traced->tid == traced->pid ? NO_THREAD : traced->pid,
		sizeof(*remainder));
	struct ended_thread folded = { thread_summary_of(thread) };
	map_each(edge, &thread->counts.stack.edges)
		folded.summary.calls += edge->number;
	if (!remainder || !add_to_remainder(remainder, thread) ||
	    !vector_push(&ended->folded, folded))
		return false;

	struct thread_waits *waits = &thread->time.waits;
	if (!waits->sites.count && !waits->releases.count)
		return true;
	struct thread_waits *kept = vector_last(&ended->folded)->waits = malloc(sizeof(*kept));
	if (kept) {
		*kept = *waits;
		*waits = (struct thread_waits){ 0 };
	}
	return kept != NULL;
}

void ended_clear(struct ended_threads *ended)
{
	vector_each(thread, &ended->folded) {
		if (thread->waits) {
			vector_fini(&thread->waits->sites);
			vector_fini(&thread->waits->releases);
		}
		free(thread->waits);
		*thread = (struct ended_thread){ { thread->summary.thread } };
	}
	map_each(entry, &ended->remainders) {
		struct remainder *remainder = entry->pointer;
		if (!remainder)
			continue;
		vector_fini(&remainder->tallies);
		map_fini(&remainder->tally_indexes);
		map_fini(&remainder->edges);
		map_fini(&remainder->watch_hits);
		sampled_stack_fini(&remainder->times);
	}
	map_fini_objects(&ended->remainders);
}

void ended_fini(struct ended_threads *ended)
{
	ended_clear(ended);
	vector_fini(&ended->folded);
}
