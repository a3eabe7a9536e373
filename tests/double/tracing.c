// When a PT event runs, and when it stops: the rules of kernel/events/core.c and ring_buffer.c, and
// of arch/x86/events/intel/pt.c.
#include <stdlib.h>

#include "double.h"

struct task task_of(const struct event *event)
{
	if (is_self_test(event))
		return (struct task){ 1, 1 };
	for (int cpu = 0; cpu < MAX_CPUS; cpu++)
		if (event->cpu < 0 ? (pid_t)world.running[cpu].tid == event->tid
				   : event->cpu == cpu)
			return world.running[cpu];
	return (struct task){ 0, 0 };
}

static struct copy *copy_for(struct event *event, uint32_t tid)
{
	tid = event->attr.inherit ? tid : 0;
	for (size_t i = 0; i < event->copy_count; i++)
		if (event->copies[i].tid == tid)
			return &event->copies[i];
	if (event->copy_count == MAX_COPIES)
		abort();
	event->copies[event->copy_count] = (struct copy){ tid, !event->is_enabled };
	return &event->copies[event->copy_count++];
}

static struct copy *current_copy(struct event *event)
{
	return copy_for(event, task_of(event).tid);
}

bool is_on_now(struct event *event)
{
	return event->is_pt ? !current_copy(event)->is_off : event->is_enabled;
}

/** The kernel's mark is the number of the CPU, so on the first one there is none. */
static void mark(struct event *event)
{
	current_copy(event)->is_marked = event->cpu != 0;
}

static void publish(struct event *event, uint64_t flags)
{
	struct buffer *buffer = event->buffer;
	flags |= event->is_partial ? PERF_AUX_FLAG_PARTIAL : 0;
	event->is_partial = false;
	uint64_t body[] = { buffer->published, buffer->written - buffer->published, flags };
	if (buffer->overwrites) {
		body[0] = buffer->written % buffer->packets_size;
		body[1] = buffer->packets_size;
		body[2] |= PERF_AUX_FLAG_OVERWRITE;
	}
	if (body[1] || flags)
		write_record(event, PERF_RECORD_AUX, 0, task_of(event), body, sizeof(body));
	buffer->published = buffer->written;
	__atomic_store_n(&buffer->page->aux_head, buffer->overwrites ? body[0] : buffer->written,
			 __ATOMIC_RELEASE);
	event->is_running = false;
	if (flags & PERF_AUX_FLAG_TRUNCATED)
		mark(event);
}

/** Returns false if there is no room. */
static bool start_output(struct event *event)
{
	struct buffer *buffer = event->buffer;
	if (buffer->overwrites)
		return event->is_running = true;

	// The tail counts only now, and the CPU can be stopped only at the end of a page.
	uint64_t end = packets_tail(buffer) + buffer->packets_size;
	buffer->limit = ALIGN_DOWN(end, PAGE_BYTES);
	if (buffer->written + 1 >= end)
		mark(event); // with no record
	else if (buffer->written >= buffer->limit)
		publish(event, PERF_AUX_FLAG_TRUNCATED);
	else
		event->is_running = true;
	return event->is_running;
}

void schedule_in(struct event *event)
{
	struct task task = task_of(event);
	if (!event->is_pt || !event->buffer || !task.tid || event->is_active || !is_on_now(event))
		return;
	if (!event->has_started)
		write_record(event, PERF_RECORD_ITRACE_START, 0, task, &task, sizeof(task));
	event->has_started = true;
	event->is_active = start_output(event);
}

void schedule_out(struct event *event)
{
	if (!event->is_active)
		return;
	if (event->is_running)
		publish(event, 0);
	event->is_active = false;
	struct copy *copy = current_copy(event);
	copy->is_off = copy->is_marked;
	copy->is_marked = false;
}

void swap_copies(struct event *event, uint32_t tid)
{
	struct copy *leaving = current_copy(event), *entering = copy_for(event, tid);
	tid = entering->tid;
	entering->tid = leaving->tid;
	leaving->tid = tid;
}

void switch_copies(struct event *event, bool on)
{
	bool was_on = is_on_now(event);
	if (!on)
		schedule_out(event);
	event->is_enabled = on;
	for (size_t i = 0; i < event->copy_count; i++)
		event->copies[i].is_off = !on;
	if (on && !was_on)
		schedule_in(event);
}

void restart_output(struct event *event)
{
	if (event->is_running)
		publish(event, 0);
	if (event->is_active)
		start_output(event);
}

void write_packets(struct event *event, const uint8_t *bytes, size_t size)
{
	struct buffer *buffer = event->buffer;
	for (size_t i = 0; i < size && event->is_running; i++) {
		buffer->packets[buffer->written++ % buffer->packets_size] = bytes[i];
		bool is_full = buffer->written == buffer->limit;
		if (buffer->overwrites || (!is_full && buffer->written % buffer->watermark))
			continue;
		// The interrupt goes on even after a truncation, if room has been made meanwhile.
		publish(event, is_full ? PERF_AUX_FLAG_TRUNCATED : 0);
		start_output(event);
	}
}
