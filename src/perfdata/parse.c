// The layouts are those of perf_event_open(2).
#include "perfdata/parse.h"

#include <sys/mman.h>

#include "base/cursor.h"
#include "perfdata/format.h"

#define TRAILER_FIELDS                                                                 \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | \
	 PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

// Newer than some kernel headers.
#define FORMAT_LOST (1u << 4)
#define BRANCH_COUNTERS (1u << 19)

static size_t count_bits(uint64_t bits)
{
	return (size_t)__builtin_popcountll(bits);
}

/** Skips @count items of @size bytes, and returns them. */
static const uint8_t *take_items(struct cursor *body, uint64_t count, size_t size)
{
	return cursor_take(body, count > body->left ? SIZE_MAX : count * size);
}

/** Reads a field of one word, if the event has it. */
static uint64_t take_if(struct cursor *body, bool present, uint64_t otherwise)
{
	return present ? cursor_u64(body) : otherwise;
}

static void take_ids(struct cursor *body, struct record *record)
{
	record->pid = cursor_u32(body);
	record->tid = cursor_u32(body);
}

static void skip_counter_values(struct cursor *body, uint64_t format)
{
	uint64_t count = take_if(body, format & PERF_FORMAT_GROUP, 1);
	take_items(body,
		   count_bits(format &
			      (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING)),
		   8);
	take_items(body, count, 8 * (1 + count_bits(format & (PERF_FORMAT_ID | FORMAT_LOST))));
}

static void take_branches(struct cursor *body, uint64_t kinds, struct record *record)
{
	uint64_t count = cursor_u64(body);
	take_if(body, kinds & PERF_SAMPLE_BRANCH_HW_INDEX, 0);
	record->sample.branches = take_items(body, count, sizeof(struct perf_branch_entry));
	record->sample.branch_count = count;
	take_items(body, kinds & BRANCH_COUNTERS ? count : 0, 8);
}

static void skip_registers(struct cursor *body, uint64_t mask)
{
	if (cursor_u64(body) != PERF_SAMPLE_REGS_ABI_NONE)
		take_items(body, count_bits(mask), 8);
}

/** Takes the packets that end a sample, after the fields that lie before them. */
static void take_sampled_packets(const struct perf_event_attr *attr, struct cursor *body,
				 struct record *record)
{
	uint64_t type = attr->sample_type;
	if (type & PERF_SAMPLE_REGS_USER)
		skip_registers(body, attr->sample_regs_user);
	uint64_t stack_bytes = take_if(body, type & PERF_SAMPLE_STACK_USER, 0);
	cursor_take(body, stack_bytes);
	take_if(body, stack_bytes, 0);
	take_if(body, type & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT), 0);
	take_items(body, count_bits(type & (PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_TRANSACTION)), 8);
	if (type & PERF_SAMPLE_REGS_INTR)
		skip_registers(body, attr->sample_regs_intr);
	take_items(body,
		   count_bits(type & (PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_CGROUP |
				      PERF_SAMPLE_DATA_PAGE_SIZE | PERF_SAMPLE_CODE_PAGE_SIZE)),
		   8);
	record->size = cursor_u64(body);
	record->bytes = cursor_take(body, record->size);
}

static void parse_sample(const struct perf_event_attr *attr, struct cursor *body,
			 struct record *record)
{
	uint64_t type = attr->sample_type;
	record->kind = RECORD_SAMPLE;
	take_if(body, type & PERF_SAMPLE_IDENTIFIER, 0);
	record->sample.ip = take_if(body, type & PERF_SAMPLE_IP, 0);
	if (type & PERF_SAMPLE_TID)
		take_ids(body, record);
	record->time_ns = take_if(body, type & PERF_SAMPLE_TIME, 0);
	take_items(body,
		   count_bits(type & (PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID)),
		   8);
	record->sample.cpu = (uint32_t)take_if(body, type & PERF_SAMPLE_CPU, NO_CPU);
	record->sample.period = take_if(body, type & PERF_SAMPLE_PERIOD, attr->sample_period);
	if (type & PERF_SAMPLE_READ)
		skip_counter_values(body, attr->read_format);
	record->sample.caller_count = take_if(body, type & PERF_SAMPLE_CALLCHAIN, 0);
	record->sample.callers = take_items(body, record->sample.caller_count, 8);
	if (type & PERF_SAMPLE_RAW)
		cursor_take(body, cursor_u32(body));
	if (type & PERF_SAMPLE_BRANCH_STACK)
		take_branches(body, attr->branch_sample_type, record);
	if (type & PERF_SAMPLE_AUX)
		take_sampled_packets(attr, body, record);
}

/** Cuts who and when off the end of @body, and returns the CPU. */
static uint32_t take_trailer(const struct perf_event_attr *attr, struct cursor *body,
			     struct record *record)
{
	uint64_t type = attr->sample_id_all ? attr->sample_type : 0;
	size_t size = 8 * count_bits(type & TRAILER_FIELDS);
	if (size > body->left) {
		body->overrun = true;
		return NO_CPU;
	}
	body->left -= size;
	struct cursor trailer = cursor_of(body->at + body->left, size);
	if (type & PERF_SAMPLE_TID)
		take_ids(&trailer, record);
	record->time_ns = take_if(&trailer, type & PERF_SAMPLE_TIME, 0);
	take_items(&trailer, count_bits(type & (PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID)), 8);
	return (uint32_t)take_if(&trailer, type & PERF_SAMPLE_CPU, NO_CPU);
}

static enum parsed parse_map(const struct perf_event_header *header, struct cursor *body,
			     struct record *record)
{
	struct mmap2_body map = { .protection = PROT_EXEC };
	bool is_short = header->type == PERF_RECORD_MMAP;
	cursor_read(body, &map, is_short ? offsetof(struct mmap2_body, major) : sizeof(map));
	unsigned mode = header->misc & PERF_RECORD_MISC_CPUMODE_MASK;
	record->kind = RECORD_MAP;
	record->pid = mode == PERF_RECORD_MISC_KERNEL ? KERNEL_PID : map.pid;
	record->tid = map.tid;
	record->text = cursor_string(body);
	record->map.start = map.start;
	// Old versions of perf let the kernel reach the end of the address space.
	record->map.size = MIN(map.size, UINT64_MAX - map.start);
	record->map.file_offset = map.file_offset;

	struct identity *identity = &record->map.identity;
	if (header->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		identity->build_id_size = MIN(map.build_id_size, MAX_BUILD_ID_BYTES);
		memcpy(identity->build_id, map.build_id, identity->build_id_size);
	} else if (map.major == MAJOR_OF_CODE_HASH) {
		identity->code_hash = map.generation;
	}
	bool is_guest =
		mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER;
	return is_guest || header->misc & PERF_RECORD_MISC_MMAP_DATA || !record->map.size ? SKIPPED
											  : PARSED;
}

static enum parsed parse_aux(struct cursor *body, uint32_t cpu, struct record *record)
{
	uint64_t offset = cursor_u64(body), size = cursor_u64(body), flags = cursor_u64(body);
	record->kind = RECORD_LOST;
	record->loss.kind = LOSS_TRUNCATED;
	record->loss.cpu = cpu;
	record->loss.offset = offset + size;
	return flags & (PERF_AUX_FLAG_TRUNCATED | PERF_AUX_FLAG_PARTIAL) ? PARSED : SKIPPED;
}

static void parse_switch(const struct perf_event_header *header, struct cursor *body, uint32_t cpu,
			 struct record *record)
{
	bool names_other = header->type == PERF_RECORD_SWITCH_CPU_WIDE;
	record->kind = RECORD_SWITCH;
	if (header->type == PERF_RECORD_ITRACE_START)
		take_ids(body, record);
	record->turn.cpu = cpu;
	record->turn.ends = header->misc & PERF_RECORD_MISC_SWITCH_OUT;
	record->turn.is_preempted = header->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
	record->turn.other_pid = names_other ? cursor_u32(body) : NO_THREAD;
	record->turn.other_tid = names_other ? cursor_u32(body) : NO_THREAD;
}

static void parse_task(const struct perf_event_header *header, struct cursor *body,
		       struct record *record)
{
	struct task_body task = { 0 };
	cursor_read(body, &task, sizeof(task));
	record->kind = header->type == PERF_RECORD_FORK ? RECORD_FORK : RECORD_EXIT;
	record->pid = task.pid;
	record->tid = task.tid;
	// perf describes a process that was there before it by a fork, which copied nothing.
	bool is_made_up = header->misc & PERF_RECORD_MISC_FORK_EXEC && task.pid != task.parent_pid;
	record->parent.pid = is_made_up ? NO_THREAD : task.parent_pid;
	record->parent.tid = is_made_up ? NO_THREAD : task.parent_tid;
}

static enum parsed parse_sideband(const struct perf_event_attr *attr,
				  const struct perf_event_header *header, struct cursor *body,
				  struct record *record)
{
	uint32_t cpu = take_trailer(attr, body, record);
	switch (header->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		return parse_map(header, body, record);
	case PERF_RECORD_COMM:
		record->kind =
			header->misc & PERF_RECORD_MISC_COMM_EXEC ? RECORD_EXEC : RECORD_NAME;
		take_ids(body, record);
		record->text = cursor_string(body);
		return PARSED;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		parse_task(header, body, record);
		return PARSED;
	case PERF_RECORD_AUX:
		return parse_aux(body, cpu, record);
	case PERF_RECORD_LOST:
		record->kind = RECORD_LOST;
		record->loss.kind = LOSS_SIDEBAND;
		record->loss.cpu = cpu;
		cursor_u64(body);
		record->loss.count = cursor_u64(body);
		return PARSED;
	case PERF_RECORD_ITRACE_START:
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		parse_switch(header, body, cpu, record);
		return PARSED;
	default:
		body->overrun = false;
		return SKIPPED;
	}
}

static struct cursor body_of(const uint8_t *bytes, struct perf_event_header *header)
{
	memcpy(header, bytes, sizeof(*header));
	struct cursor body = cursor_of(bytes, header->size);
	cursor_take(&body, sizeof(*header));
	return body;
}

enum parsed parse_kernel_record(const struct perf_event_attr *attr, const uint8_t *bytes,
				struct record *record)
{
	struct perf_event_header header;
	struct cursor body = body_of(bytes, &header);
	memset(record, 0, sizeof(*record));
	record->pid = record->tid = NO_THREAD;
	enum parsed parsed = PARSED;
	if (header.type == PERF_RECORD_SAMPLE)
		parse_sample(attr, &body, record);
	else
		parsed = parse_sideband(attr, &header, &body, record);
	return body.overrun ? DAMAGED : parsed;
}

bool parse_event_id(const struct perf_event_attr *attr, const uint8_t *bytes, uint64_t *id)
{
	struct perf_event_header header;
	struct cursor body = body_of(bytes, &header);
	uint64_t type = attr->sample_type;
	bool is_sample = header.type == PERF_RECORD_SAMPLE;
	if (!(type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)) ||
	    (!is_sample && !attr->sample_id_all))
		return false;

	// The identifier is a sample's first field and a trailer's last; the plain id lies further
	// in.
	uint64_t outside =
		is_sample ? PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR
			  : PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
	size_t depth = type & PERF_SAMPLE_IDENTIFIER ? 0 : 8 * count_bits(type & outside);
	cursor_take(&body, is_sample ? depth : body.left - depth - 8);
	*id = cursor_u64(&body);
	return !body.overrun;
}
