// Without this, a flight recording would grow with every context switch.
#include "record/hardware/turns.h"

bool turns_hold(struct turns *turns, const struct record *record, size_t kept)
{
	if (turns->all.count > 2 * kept)
		vector_drop(&turns->all, turns->all.count - kept);
	return vector_push(&turns->all, (struct turn){ record->time_ns, record->pid, record->tid,
						       record->turn.other_pid,
						       record->turn.other_tid, record->turn.ends });
}

int turns_send(struct turns *turns, uint32_t cpu, uint64_t time_ns, const struct sink *sink,
	       struct ptsight_error *error)
{
	size_t count = turns->all.count,
	       earlier = vector_upper_bound(&turns->all, time_ns, time_ns);
	turns->all.count = 0;
	for (size_t i = earlier ? earlier - 1 : 0; i < count; i++) {
		const struct turn *turn = &turns->all.items[i];
		struct record record = {
			RECORD_SWITCH,
			turn->pid,
			turn->tid,
			turn->time_ns,
			.turn = { cpu, turn->ends, turn->other_pid, turn->other_tid },
		};
		TRY(sink_take(sink, &record, error));
	}
	return 0;
}
