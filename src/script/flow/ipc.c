// Where an IPC figure is given, by perf's rules: only at the event that a CYC packet belongs to. A
// trace without those gets an estimate whenever an MTC has moved the time on.
#include "base/saturate.h"
#include "script/flow/script.h"

static void estimate(struct cycle_count *count, uint64_t tsc, bool begins_trace)
{
	if (!begins_trace && tsc != count->tsc && count->base_tsc && tsc > count->base_tsc) {
		double cycles = (double)(tsc - count->base_tsc) * count->cycles_per_tick +
				(double)count->base_estimate;
		count->estimate = MAX(count->estimate, saturate_u64(cycles));
	}
	count->tsc = tsc;
	if (begins_trace || !count->base_tsc) {
		count->base_tsc = tsc;
		count->base_estimate = count->estimate;
	}
}

void cycles_update(struct script *script, struct script_thread *thread,
		   const struct stepper *stepper, enum cycles_place place)
{
	const struct decoder *decoder = trace_decoder(script->session->trace);
	const struct timing *timing = &decoder->tokeniser.timing;
	struct cycle_count *count = &thread->count;
	if (!timing->has_cycles) {
		bool has_ticked = decoder->stamp->tsc != count->tsc;
		if (timing->has_fine_time)
			estimate(count, decoder->stamp->tsc,
				 place == CYCLES_AT_START || decoder->state == DECODER_SEEKING);
		if (has_ticked && place != CYCLES_UNSEEN)
			count->cycles = count->estimate;
		count->is_exact = true;
		script->has_estimated |= count->estimate > 0;
		return;
	}

	// With a threshold, a CYC is that of the very next packet only.
	uint32_t marks = decoder->stamp->cyc_marks;
	count->is_exact = marks >> 1 != count->cyc_marks >> 1 &&
			  (marks & 1 || !(timing->config.control & CONTROL_CYC_THRESHOLD));
	count->cyc_marks = marks;
	count->cycles = stepper->spent[SPENT_CYCLES];
}

void cycles_pass(const struct script *script, struct script_thread *thread)
{
	if (thread->count.is_exact)
		thread->count.is_exact =
			!trace_decoder(script->session->trace)->tokeniser.timing.has_cycles;
}

void cycles_take_ratio(struct script *script, struct script_thread *thread, unsigned ratio)
{
	const struct decoder *decoder = trace_decoder(script->session->trace);
	uint32_t nonturbo = decoder->tokeniser.timing.config.nonturbo_ratio;
	struct cycle_count *count = &thread->count;
	count->cycles_per_tick = nonturbo ? ratio / (double)nonturbo : 0;
	count->base_tsc = decoder->stamp->tsc;
	count->base_estimate = count->estimate;
}

struct ipc_mark cycles_since(const struct cycle_count *count, uint64_t instructions,
			     struct ipc_mark *mark)
{
	struct ipc_mark passed = { instructions - mark->instructions,
				   count->cycles - mark->cycles };
	if (!count->is_exact || !passed.cycles)
		return (struct ipc_mark){ 0 };
	*mark = (struct ipc_mark){ instructions, count->cycles };
	return passed;
}
