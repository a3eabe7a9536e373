// Sideband and time for a simulated run. The TSC counts the cores' cycles.
#include "import/simulation.h"

#include "base/io.h"

#define PID 100 // as gem5 numbers its first process
#define MAX_NAME_LENGTH 15
#define BUS_PERIOD_TICKS 10000 // CBR counts in units of 100 MHz

// perf takes a TSC of 0 for none. This many cycles are whole nanoseconds at any period, so the
// clock can take them off again.
#define TSC_AT_TICK_0 TICKS_PER_NS

/** perf keeps 32 bits of the multiplier, which is rounded up so that whole results stay whole. */
static struct tsc_clock clock_of(uint64_t period_ticks)
{
	struct tsc_clock clock = { .zero = -period_ticks, .shift = 32 };
	do {
		clock.shift--;
		clock.multiplier =
			((period_ticks << clock.shift) + TICKS_PER_NS - 1) / TICKS_PER_NS;
	} while (clock.multiplier > UINT32_MAX);
	return clock;
}

static uint8_t core_ratio(const struct simulation *simulation)
{
	uint64_t period = simulation->period_ticks;
	uint64_t ratio = (BUS_PERIOD_TICKS + period / 2) / period;
	return (uint8_t)MIN(MAX(ratio, 1), UINT8_MAX);
}

static int send_maps(struct simulation *simulation, const struct guest *guest, const char *path,
		     struct ptsight_error *error)
{
	struct record record = { RECORD_MAP, PID, PID, .text = path,
				 .map.identity = image_identity(guest->image) };
	vector_each(segment, &guest->image->segments) {
		if (!segment->executable)
			continue;
		uint64_t before = MIN(segment->vaddr % PAGE_BYTES, segment->file_offset);
		record.map.start = guest->bias + segment->vaddr - before;
		record.map.size = before + segment->size;
		record.map.file_offset = segment->file_offset - before;
		TRY(sink_take(&simulation->sink, &record, error));
	}
	return 0;
}

int simulation_begin(struct simulation *simulation, const char *backend, const struct guest *guest,
		     struct ptsight_error *error)
{
	AUTO(free) char *path = realpath(guest->path, NULL);
	if (!path)
		return fail_errno(error, "cannot find %s", guest->path);
	simulation->clock = clock_of(simulation->period_ticks);
	const struct setup setup = {
		.is_ordered = true,
		.has_pt = true,
		.pt = { .control = CONTROL_PT | CONTROL_CYC | CONTROL_TSC | CONTROL_NORETCOMP |
				   CONTROL_BRANCH,
			.nonturbo_ratio = core_ratio(simulation) },
		.clock = simulation->clock,
	};
	const struct record records[] = {
		{ RECORD_HEADER, .text = backend, .setup = &setup },
		{ RECORD_COMMAND, .text = guest->path },
		{ RECORD_EXEC, PID, PID, .text = path_basename(path) },
	};
	for (size_t i = 0; i < ARRAY_SIZE(records); i++)
		TRY(sink_take(&simulation->sink, &records[i], error));
	return send_maps(simulation, guest, path, error);
}

/** Cores differ at the ends of their names, such as board.processor.cores1.core. */
static const char *thread_name(const char *core)
{
	size_t length = strlen(core);
	if (length <= MAX_NAME_LENGTH)
		return core;
	const char *tail = core + length - MAX_NAME_LENGTH;
	const char *dot = strchr(tail - 1, '.');
	return dot && dot != strrchr(core, '.') ? dot + 1 : tail;
}

int simulation_start_thread(struct simulation *simulation, struct simulated_thread *thread,
			    const char *core, struct ptsight_error *error)
{
	thread->tid = PID + simulation->threads++;
	thread->packer.core_ratio = core_ratio(simulation);
	struct record fork = { RECORD_FORK, PID, thread->tid, .parent = { PID, PID } };
	if (thread->tid != PID)
		TRY(sink_take(&simulation->sink, &fork, error));
	struct record name = { RECORD_NAME, PID, thread->tid, .text = thread_name(core) };
	return sink_take(&simulation->sink, &name, error);
}

int simulation_add_steps(struct simulation *simulation, struct simulated_thread *thread,
			 const struct step *steps, size_t count, struct ptsight_error *error)
{
	struct packer *packer = &thread->packer;
	for (size_t i = 0; i < count; i++)
		if (!packer_add(packer, &steps[i],
				TSC_AT_TICK_0 + steps[i].tick / simulation->period_ticks))
			return fail_no_memory(error);
	if (!packer->packets.count)
		return 0;

	packer_pad(packer);
	struct record record = { RECORD_TRACE,
				 PID,
				 thread->tid,
				 .bytes = packer->packets.items,
				 .size = packer->packets.count,
				 .trace = { thread->tid - PID, thread->offset, packer->tsc } };
	thread->offset += record.size;
	packer->packets.count = 0;
	return sink_take(&simulation->sink, &record, error);
}

int simulation_end_thread(struct simulation *simulation, struct simulated_thread *thread,
			  struct ptsight_error *error)
{
	// The next cycle, and a nanosecond for rounding, so that perf sorts it after the packets.
	const struct tsc_clock *clock = &simulation->clock;
	unsigned __int128 tsc = MAX(thread->packer.tsc, TSC_AT_TICK_0) + 1;
	uint64_t time_ns = clock->zero + (uint64_t)(tsc * clock->multiplier >> clock->shift) + 1;
	struct record record = { RECORD_EXIT, PID, thread->tid, time_ns, .parent = { PID, PID } };
	return sink_take(&simulation->sink, &record, error);
}
