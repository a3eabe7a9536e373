// A breakpoint is an event like any other: one for each thread on each CPU, and inherited.
#include "record/hardware/breakpoints.h"

#include <linux/hw_breakpoint.h>

#include "base/bytes.h"
#include "perfdata/parse.h"

#define HIT_BYTES 48ul // a header, and the five fields of a sample

int breakpoints_open(struct breakpoints *breakpoints, const struct perf_event_attr *model,
		     const struct cpu_list *cpus, const struct id_list *threads,
		     struct ptsight_error *error)
{
	const struct perf_event_attr common = {
		.size = sizeof(common),
		.sample_period = 1,
		.sample_type = model->sample_type,
		.sample_id_all = 1,
		.inherit = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.use_clockid = model->use_clockid,
		.clockid = model->clockid,
	};
	breakpoints->attr = common;
	breakpoints->attr.type = PERF_TYPE_BREAKPOINT;
	breakpoints->attr.bp_type = HW_BREAKPOINT_X;
	breakpoints->attr.bp_len = sizeof(long);
	breakpoints->attr.remove_on_exec = 1;

	// Any record in these rings wakes the recorder. Those of mappings serve for nothing else.
	struct event_plan plan = { "the breakpoints' rings", common,
				   .sizes.records = HIT_RING_BYTES };
	plan.lead.type = PERF_TYPE_SOFTWARE;
	plan.lead.config = PERF_COUNT_SW_DUMMY;
	plan.lead.mmap = plan.lead.watermark = 1;
	plan.lead.wakeup_watermark = 1;
	return events_open(&breakpoints->rings, &plan, cpus, threads, error);
}

void breakpoints_close(struct breakpoints *breakpoints)
{
	vector_each(breakpoint, &breakpoints->all)
		descriptors_close(&breakpoint->events);
	vector_fini(&breakpoints->all);
	vector_fini(&breakpoints->changes);
	events_close(&breakpoints->rings);
}

bool breakpoints_note(struct breakpoints *breakpoints, struct marks *marks,
		      const struct record *record)
{
	struct code_change change = { record->time_ns, CHANGE_EXEC, record->pid };
	if (record->kind == RECORD_EXEC)
		return vector_push(&breakpoints->changes, change);

	const struct identity *identity = &record->map.identity;
	change.type = CHANGE_MAP;
	change.start = record->map.start;
	change.size = record->map.size;
	change.mapping = hash_mix(load_u64(identity->build_id) ^ identity->code_hash,
				  record->map.start - record->map.file_offset);
	AUTO(vector) struct mark_list found = { 0 };
	if (!vector_push(&breakpoints->changes, change) || !marks_find(marks, record, &found))
		return false;
	change.type = CHANGE_MARK;
	vector_each(mark, &found.all) {
		change.start = mark->vaddr;
		change.kind = mark->kind;
		if (!vector_push(&breakpoints->changes, change))
			return false;
	}
	return true;
}

static int open_one(struct breakpoints *breakpoints, struct breakpoint *breakpoint,
		    const struct channel *channel, pid_t tid, struct ptsight_error *error)
{
	struct perf_event_attr *attr = &breakpoints->attr;
	attr->bp_addr = breakpoint->vaddr;
	int status = channel_join(channel, "a breakpoint", attr, tid, &breakpoint->events, error);
	if (status == -ENODEV && attr->remove_on_exec) {
		attr->remove_on_exec = 0; // it is new in Linux 5.13
		status = channel_join(channel, "a breakpoint", attr, tid, &breakpoint->events,
				      error);
	}
	return status == -ESRCH ? 0 : status;
}

static int set_breakpoint(struct breakpoints *breakpoints, const struct code_change *change,
			  struct ptsight_error *error)
{
	vector_each(known, &breakpoints->all) {
		if (known->pid == change->pid && known->vaddr == change->start) {
			known->kinds |= 1u << change->kind;
			return 0;
		}
	}
	AUTO(vector) struct id_list threads = { 0 };
	TRY_MEMORY(proc_list((pid_t)change->pid, &threads) &&
			   vector_push(&breakpoints->all,
				       (struct breakpoint){ change->pid, change->start,
							    change->mapping, 1u << change->kind }),
		   error);
	vector_each(tid, &threads.all)
		vector_each(channel, &breakpoints->rings.channels)
			TRY(open_one(breakpoints, vector_last(&breakpoints->all), channel, *tid,
				     error));
	return 0;
}

/** Removes the breakpoints whose code @change replaces, and at an exec, those that have ended. */
static void retire(struct breakpoints *breakpoints, const struct code_change *change)
{
	for (size_t i = breakpoints->all.count; i-- > 0;) {
		struct breakpoint *old = &breakpoints->all.items[i];
		bool is_over = old->pid == change->pid;
		if (change->type == CHANGE_MAP) {
			is_over &= old->vaddr - change->start < change->size &&
				   old->mapping != change->mapping;
		} else {
			old->pid = is_over ? 0 : old->pid;
			is_over = (is_over && !breakpoints->attr.remove_on_exec) ||
				  descriptors_have_ended(&old->events, &old->ended_events);
		}
		if (is_over) {
			descriptors_close(&old->events);
			vector_remove(&breakpoints->all, i);
		}
	}
}

static int compare_changes(const void *left, const void *right)
{
	const struct code_change *a = left, *b = right;
	return a->time_ns != b->time_ns ? COMPARE(a->time_ns, b->time_ns)
					: COMPARE(a->type, b->type);
}

int breakpoints_update(struct breakpoints *breakpoints, struct recorder *recorder,
		       struct ptsight_error *error)
{
	vector_sort(&breakpoints->changes, compare_changes);
	vector_each(change, &breakpoints->changes) {
		if (change->type != CHANGE_MARK) {
			retire(breakpoints, change);
			continue;
		}
		int status = set_breakpoint(breakpoints, change, error);
		if (status == -ENOMEM)
			return status;
		if (status < 0 && !breakpoints->has_warned) {
			breakpoints->has_warned = true;
			error_prepend(error, "calls of %s at %#lx go unnoticed",
				      recorder->options.marks[change->kind], change->start);
			const struct ptsight_error why = *error;
			TRY(recorder_omit(recorder, OMISSION_OTHER, why.message, error));
		}
	}
	breakpoints->changes.count = 0;
	return 0;
}

static void count_hit(const struct breakpoints *breakpoints, const struct record *sample,
		      struct hits *hits)
{
	unsigned kinds = 0;
	vector_each(breakpoint, &breakpoints->all)
		kinds |= breakpoint->vaddr == sample->sample.ip ? breakpoint->kinds : 0;
	for (enum mark_kind kind = 0; kind < MARK_KINDS; kind++) {
		if (kinds >> kind & 1) {
			hits->counts[kind]++;
			hits->latest_ns[kind] = MAX(hits->latest_ns[kind], sample->time_ns);
		}
	}
}

struct hits breakpoints_take_hits(struct breakpoints *breakpoints,
				  uint8_t scratch[MAX_KERNEL_RECORD_BYTES])
{
	struct hits hits = { 0 };
	vector_each(channel, &breakpoints->rings.channels) {
		uint64_t end = ring_records_end(&channel->ring);
		// The kernel tells of a loss only with the next record, which may never come.
		hits.are_incomplete |= ring_records_room(&channel->ring, end) <= HIT_BYTES;
		for (struct record record; ring_take_record(&channel->ring, end, scratch);) {
			if (parse_kernel_record(&breakpoints->attr, scratch, &record) != PARSED)
				continue;
			hits.are_incomplete |= record.kind == RECORD_LOST;
			if (record.kind == RECORD_SAMPLE)
				count_hit(breakpoints, &record, &hits);
		}
	}
	return hits;
}
