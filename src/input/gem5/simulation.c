// Sideband and time for a simulated run. The TSC counts the cores' cycles.
#include "input/gem5/simulation.h"

#include "base/io.h"
#include "record/sideband.h"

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

static int send_line(struct simulation *simulation, struct record record,
		     const struct guest_mapping *mapping, uint64_t vaddr,
		     struct ptsight_error *error)
{
	const struct image *image = mapping->file->image;
	uint8_t line[CODE_LINE_BYTES];
	for (size_t i = 0; i < sizeof(line); i++) {
		uint64_t offset = vaddr + i - mapping->start + mapping->file_offset;
		line[i] = offset < image->size ? image->bytes[offset] : 0;
	}
	record.kind = RECORD_CODE;
	record.bytes = line;
	record.map.start = vaddr;
	record.size = record.map.size = sizeof(line);
	return sink_take(&simulation->sink, &record, error);
}

/** No site runs before it is patched, so the trace can have the new code from its start. */
static int send_patches(struct simulation *simulation, uint32_t pid,
			const struct guest_mapping *mapping, struct ptsight_error *error)
{
	uint64_t last_line = UINT64_MAX;
	vector_each(site, &mapping->file->sites.all) {
		uint64_t start = mapping->start + site->file_offset - mapping->file_offset;
		const struct record record = { RECORD_CHANGING, pid, pid,
					       mapping->tick / TICKS_PER_NS,
					       .map = { start, site_bytes(site) } };
		if (start < mapping->start || start >= mapping->end)
			continue;
		TRY(sink_take(&simulation->sink, &record, error));
		for (uint64_t line = ALIGN_DOWN(start, CODE_LINE_BYTES);
		     line < start + record.map.size; line += CODE_LINE_BYTES) {
			if (line != last_line)
				TRY(send_line(simulation, record, mapping, line, error));
			last_line = line;
		}
	}
	return 0;
}

int simulation_map(struct simulation *simulation, uint32_t pid, const struct guest_mapping *mapping,
		   struct ptsight_error *error)
{
	const struct guest_file *file = mapping->file;
	if (!file || !file->image)
		return 0;
	const struct record record = {
		RECORD_MAP,
		pid,
		pid,
		mapping->tick / TICKS_PER_NS,
		file->path ?: file->name,
		.map = { mapping->start, mapping->end - mapping->start, mapping->file_offset,
			 file->identity },
	};
	if (!file->path && !simulation->has_sent_vdso)
		TRY(sideband_send_image(&simulation->sink, file->image->bytes, file->image->size,
					error));
	simulation->has_sent_vdso |= !file->path;
	TRY(sink_take(&simulation->sink, &record, error));
	return send_patches(simulation, pid, mapping, error);
}

static int send_head(struct simulation *simulation, const struct setup *setup, const char *command,
		     struct ptsight_error *error)
{
	const struct record header = { RECORD_HEADER, .text = "gem5", .setup = setup };
	const struct record line = { RECORD_COMMAND, .text = command };
	TRY(sink_take(&simulation->sink, &header, error));
	return command ? sink_take(&simulation->sink, &line, error) : 0;
}

int simulation_begin_without_flow(struct simulation *simulation, const char *command,
				  struct ptsight_error *error)
{
	return send_head(simulation, &(struct setup){ .is_ordered = true }, command, error);
}

int simulation_begin(struct simulation *simulation, uint64_t period_ticks, const char *command,
		     bool has_kernel, struct ptsight_error *error)
{
	simulation->period_ticks = period_ticks;
	simulation->clock = clock_of(period_ticks);
	const struct setup setup = {
		.is_ordered = true,
		.with_kernel = has_kernel,
		.has_pt = true,
		.pt = { .control = CONTROL_PT | CONTROL_CYC | CONTROL_TSC | CONTROL_NORETCOMP |
				   CONTROL_BRANCH,
			.nonturbo_ratio = core_ratio(simulation) },
		.clock = simulation->clock,
	};
	return send_head(simulation, &setup, command, error);
}

int simulation_add_steps(struct simulation *simulation, struct simulated_thread *thread,
			 const struct step *steps, size_t count, struct ptsight_error *error)
{
	struct packer *packer = &thread->packer;
	packer->core_ratio = core_ratio(simulation);
	for (size_t i = 0; i < count; i++)
		TRY_MEMORY(packer_add(packer, &steps[i],
				      TSC_AT_TICK_0 + steps[i].tick / simulation->period_ticks),
			   error);
	if (!packer->packets.count)
		return 0;

	packer_pad(packer);
	thread->stream = thread->offset ? thread->stream : simulation->streams++;
	struct record record = { RECORD_TRACE,
				 thread->pid,
				 thread->tid,
				 .bytes = packer->packets.items,
				 .size = packer->packets.count,
				 .trace = { thread->stream, thread->offset, packer->tsc } };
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
	struct record record = { RECORD_EXIT, thread->pid, thread->tid, time_ns,
				 .parent = { thread->pid, thread->pid } };
	vector_fini(&thread->packer.packets);
	return sink_take(&simulation->sink, &record, error);
}
