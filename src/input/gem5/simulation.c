// Sideband and time for a simulated run. The TSC counts the cores' cycles.
#include "input/gem5/simulation.h"

#include "base/io.h"
#include "record/sideband.h"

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
	struct record record = { RECORD_MAP, SIMULATED_PID, SIMULATED_PID, .text = path,
				 .map.identity = guest->identity };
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

static int send_line(struct simulation *simulation, const struct guest *guest, uint64_t vaddr,
		     struct ptsight_error *error)
{
	uint8_t line[CODE_LINE_BYTES];
	for (size_t i = 0, left; i < sizeof(line); i++) {
		const uint8_t *byte = image_bytes_at(guest->image, vaddr - guest->bias + i, &left);
		line[i] = byte ? *byte : 0;
	}
	const struct record record = { RECORD_CODE,	     SIMULATED_PID,
				       SIMULATED_PID,	     .bytes = line,
				       .size = sizeof(line), .map = { vaddr, sizeof(line) } };
	return sink_take(&simulation->sink, &record, error);
}

/** No site runs before it is patched, so the trace can have the new code from its start. */
static int send_patches(struct simulation *simulation, const struct guest *guest,
			struct ptsight_error *error)
{
	uint64_t last_line = UINT64_MAX;
	vector_each(site, &guest->sites.all) {
		uint64_t start = guest->bias + site->vaddr, size = site_bytes(site);
		const struct record record = { RECORD_CHANGING, SIMULATED_PID, SIMULATED_PID,
					       .map = { start, size } };
		TRY(sink_take(&simulation->sink, &record, error));
		for (uint64_t line = ALIGN_DOWN(start, CODE_LINE_BYTES); line < start + size;
		     line += CODE_LINE_BYTES) {
			if (line != last_line)
				TRY(send_line(simulation, guest, line, error));
			last_line = line;
		}
	}
	return 0;
}

int simulation_begin_without_flow(struct simulation *simulation, const char *backend,
				  const char *program, struct ptsight_error *error)
{
	const struct setup setup = { .is_ordered = true };
	const struct record header = { RECORD_HEADER, .text = backend, .setup = &setup };
	const struct record command = { RECORD_COMMAND, .text = program };
	TRY(sink_take(&simulation->sink, &header, error));
	return program ? sink_take(&simulation->sink, &command, error) : 0;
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
		{ RECORD_EXEC, SIMULATED_PID, SIMULATED_PID, .text = path_basename(path) },
	};
	for (size_t i = 0; i < ARRAY_SIZE(records); i++)
		TRY(sink_take(&simulation->sink, &records[i], error));
	TRY(send_maps(simulation, guest, path, error));
	return send_patches(simulation, guest, error);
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
	thread->tid = SIMULATED_PID + simulation->threads++;
	thread->packer.core_ratio = core_ratio(simulation);
	return sideband_send_thread(&simulation->sink, SIMULATED_PID, thread->tid, 0,
				    thread_name(core), error);
}

int simulation_add_steps(struct simulation *simulation, struct simulated_thread *thread,
			 const struct step *steps, size_t count, struct ptsight_error *error)
{
	struct packer *packer = &thread->packer;
	for (size_t i = 0; i < count; i++)
		TRY_MEMORY(packer_add(packer, &steps[i],
				      TSC_AT_TICK_0 + steps[i].tick / simulation->period_ticks),
			   error);
	if (!packer->packets.count)
		return 0;

	packer_pad(packer);
	struct record record = { RECORD_TRACE,
				 SIMULATED_PID,
				 thread->tid,
				 .bytes = packer->packets.items,
				 .size = packer->packets.count,
				 .trace = { thread->tid - SIMULATED_PID, thread->offset,
					    packer->tsc } };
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
	struct record record = { RECORD_EXIT, SIMULATED_PID, thread->tid, time_ns,
				 .parent = { SIMULATED_PID, SIMULATED_PID } };
	return sink_take(&simulation->sink, &record, error);
}
