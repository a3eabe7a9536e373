// The smallest files that perf decodes, each with a single event, plus our own records.
#include "perfdata/serialise.h"

#include <sys/mman.h>

#define PMU_TYPE 8
#define EVENT_ID 1
#define ATTR_BYTES 128 // perf 6.1 refuses anything longer
#define NAME_ALIGNMENT 64

/** What PT_INFO_HAS_SCHED_SWITCH says that the switches are. */
enum {
	SWITCHES_OF_THREADS = 2,
	SWITCHES_OF_CPUS = 3,
};

/** Appends @size bytes, then zeros up to @padded. */
static void put_padded(struct bytes *out, const void *bytes, size_t size, size_t padded)
{
	size_t end = out->data.count + padded;
	out->failed = out->failed || !vector_append(&out->data, bytes, size) ||
		      !vector_extend(&out->data, end);
}

static void put(struct bytes *out, const void *bytes, size_t size)
{
	put_padded(out, bytes, size, size);
}

#define PUT(out, type, ...) put(out, &(type){ __VA_ARGS__ }, sizeof(type))

static void put_attr(struct bytes *out, const struct setup *setup)
{
	struct perf_event_attr attr = {
		.type = PMU_TYPE,
		.size = ATTR_BYTES,
		.config = setup->pt.control,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
			       PERF_SAMPLE_IDENTIFIER | (setup->per_cpu ? PERF_SAMPLE_CPU : 0),
		.sample_id_all = 1,
		.exclude_kernel = !setup->with_kernel,
		.exclude_hv = 1,
		.context_switch = setup->per_cpu && setup->has_pt,
	};
	if (!setup->has_pt) {
		attr.type = setup->sampling.type;
		attr.config = setup->sampling.config;
		attr.sample_period = setup->sampling.period;
		attr.sample_type |= PERF_SAMPLE_PERIOD | PERF_SAMPLE_BRANCH_STACK;
		attr.branch_sample_type = setup->sampling.branch_sample_type;
	}
	put_padded(out, &attr, MIN(sizeof(attr), ATTR_BYTES), ATTR_BYTES);
}

void serialise_head(struct bytes *out, const struct setup *setup)
{
	const uint64_t ids = sizeof(struct file_header), attrs = ids + sizeof(uint64_t);
	const uint64_t attr_size = ATTR_BYTES + sizeof(struct file_section);
	struct file_header header = { .size = sizeof(header),
				      .attr_size = attr_size,
				      .attrs = { attrs, attr_size },
				      .data = { attrs + attr_size, 0 } };
	memcpy(header.magic, PERF_MAGIC, sizeof(header.magic));
	put(out, &header, sizeof(header));
	PUT(out, uint64_t, EVENT_ID);
	put_attr(out, setup);
	PUT(out, struct file_section, ids, sizeof(uint64_t));
}

static void put_pt_info(struct bytes *out, const struct setup *setup)
{
	const struct tsc_clock *clock = &setup->clock;
	size_t length = setup->filter ? strlen(setup->filter) : 0;
	size_t padded = length ? ALIGN_UP(length + 1, 8) : 0;
	uint64_t switches = setup->system_wide ? SWITCHES_OF_CPUS : SWITCHES_OF_THREADS;
	uint64_t words[PT_INFO_WORDS] = {
		[PT_INFO_PMU_TYPE] = PMU_TYPE,
		[PT_INFO_TIME_SHIFT] = clock->shift,
		[PT_INFO_TIME_MULT] = clock->multiplier,
		[PT_INFO_TIME_ZERO] = clock->zero,
		[PT_INFO_HAS_TIME_ZERO] = clock->multiplier != 0,
		[PT_INFO_TSC_BIT] = CONTROL_TSC,
		[PT_INFO_NORETCOMP_BIT] = CONTROL_NORETCOMP,
		[PT_INFO_HAS_SCHED_SWITCH] = setup->per_cpu ? switches : 0,
		[PT_INFO_SNAPSHOT_MODE] = setup->is_snapshot,
		[PT_INFO_PER_CPU] = setup->per_cpu,
		[PT_INFO_MTC_BIT] = CONTROL_MTC,
		[PT_INFO_MTC_FREQ_BITS] = CONTROL_MTC_PERIOD,
		[PT_INFO_TSC_CTC_N] = setup->pt.tsc_per_crystal_numerator,
		[PT_INFO_TSC_CTC_D] = setup->pt.tsc_per_crystal_denominator,
		[PT_INFO_CYC_BIT] = CONTROL_CYC,
		[PT_INFO_MAX_NONTURBO_RATIO] = setup->pt.nonturbo_ratio,
		[PT_INFO_FILTER_LENGTH] = length,
	};
	PUT(out, struct perf_event_header, PERF_RECORD_AUXTRACE_INFO, 0,
	    (uint16_t)(16 + sizeof(words) + padded));
	PUT(out, uint64_t, setup->is_compressed ? AUXTRACE_COMPRESSED_PT : AUXTRACE_INTEL_PT);
	put(out, words, sizeof(words));
	put_padded(out, setup->filter, length, padded);
}

static uint32_t cpu_of(const struct record *record)
{
	return record->kind == RECORD_SWITCH ? record->turn.cpu
	       : record->kind == RECORD_LOST ? record->loss.cpu
					     : NO_CPU;
}

/** Appends a record of the kernel's: @body, a name or path if it has one, and who and when. */
static void put_sideband(struct bytes *out, const struct setup *setup, const struct record *record,
			 uint32_t type, uint16_t misc, const void *body, size_t body_size)
{
	bool has_text = type == PERF_RECORD_COMM || type == PERF_RECORD_MMAP2;
	size_t length = has_text ? strlen(record->text) : 0;
	size_t padded = has_text ? ALIGN_UP(length + 1, 8) : 0;
	size_t trailer_size = (3 + setup->per_cpu) * sizeof(uint64_t);
	PUT(out, struct perf_event_header, type, misc,
	    (uint16_t)(sizeof(struct perf_event_header) + body_size + padded + trailer_size));
	put(out, body, body_size);
	put_padded(out, record->text, length, padded);
	PUT(out, uint32_t[2], record->pid, record->tid);
	PUT(out, uint64_t, record->time_ns);
	if (setup->per_cpu)
		PUT(out, uint64_t, cpu_of(record));
	PUT(out, uint64_t, EVENT_ID);
}

static uint16_t mode_of_map(const struct record *record)
{
	return record->pid == KERNEL_PID ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
}

static void put_map(struct bytes *out, const struct setup *setup, const struct record *record)
{
	const struct identity *identity = &record->map.identity;
	struct mmap2_body body = { record->pid,
				   record->tid,
				   record->map.start,
				   record->map.size,
				   record->map.file_offset,
				   .protection = PROT_READ | PROT_EXEC,
				   .flags = MAP_PRIVATE };
	uint16_t misc = mode_of_map(record);
	if (identity->build_id_size) {
		misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
		body.build_id_size = identity->build_id_size;
		memcpy(body.build_id, identity->build_id, sizeof(body.build_id));
	} else if (identity->code_hash) {
		body.major = MAJOR_OF_CODE_HASH;
		body.generation = identity->code_hash;
	}
	put_sideband(out, setup, record, PERF_RECORD_MMAP2, misc, &body, sizeof(body));
}

static void put_own(struct bytes *out, const struct record *record, enum own_subtype subtype,
		    uint64_t first, uint64_t second)
{
	const void *bytes = record->text ? (const void *)record->text : record->bytes;
	size_t size = MIN(record->text ? strlen(record->text) : record->size, MAX_RECORD_BYTES);
	size_t padded = ALIGN_UP(size + 1, 8);
	PUT(out, struct perf_event_header, PERF_RECORD_EVENT_UPDATE, 0,
	    (uint16_t)(sizeof(struct perf_event_header) + sizeof(struct own_body) + padded));
	PUT(out, struct own_body, OWN_SUBTYPE_BASE + subtype, EVENT_ID, record->pid, record->tid,
	    record->time_ns, { first, second }, size);
	put_padded(out, bytes, size, padded);
}

static void put_task(struct bytes *out, const struct setup *setup, const struct record *record,
		     uint32_t type)
{
	struct task_body body = { record->pid, record->parent.pid, record->tid, record->parent.tid,
				  record->time_ns };
	put_sideband(out, setup, record, type, 0, &body, sizeof(body));
}

static void put_header(struct bytes *out, const struct record *record)
{
	const struct cpu_model *cpu = &record->setup->pt.cpu;
	if (record->setup->has_pt)
		put_pt_info(out, record->setup);
	struct record header = *record;
	header.pid = (record->setup->has_jit_names ? HEADER_HAS_JIT_NAMES : 0) |
		     (record->setup->names_scripts ? HEADER_NAMES_SCRIPTS : 0);
	put_own(out, &header, OWN_HEADER,
		record->setup->is_compressed ? FORMAT_VERSION : PLAIN_FORMAT_VERSION,
		cpu_model_number(*cpu));
}

static void put_trace(struct bytes *out, const struct setup *setup, const struct record *record)
{
	// perf crashes on a reference of 0.
	PUT(out, struct auxtrace_record,
	    { PERF_RECORD_AUXTRACE, 0, sizeof(struct auxtrace_record) },
	    ALIGN_UP(setup->is_compressed ? record->trace.frame_size : record->size, 8),
	    record->trace.offset, MAX(record->trace.reference, 1), record->trace.stream,
	    record->tid, setup->per_cpu ? record->trace.cpu : NO_CPU,
	    setup->is_compressed ? (uint32_t)record->size : 0);
}

static void put_loss(struct bytes *out, const struct setup *setup, const struct record *record)
{
	const uint64_t lost[] = { EVENT_ID, record->loss.count };
	const uint64_t cut[] = { record->loss.offset, 0, PERF_AUX_FLAG_TRUNCATED };
	if (record->loss.kind == LOSS_SIDEBAND)
		put_sideband(out, setup, record, PERF_RECORD_LOST, 0, lost, sizeof(lost));
	else
		put_sideband(out, setup, record, PERF_RECORD_AUX, 0, cut, sizeof(cut));
}

static void put_switch(struct bytes *out, const struct setup *setup, const struct record *record)
{
	const uint32_t other[] = { record->turn.other_pid, record->turn.other_tid };
	put_sideband(out, setup, record,
		     setup->system_wide ? PERF_RECORD_SWITCH_CPU_WIDE : PERF_RECORD_SWITCH,
		     (record->turn.ends ? PERF_RECORD_MISC_SWITCH_OUT : 0) |
			     (record->turn.is_preempted ? PERF_RECORD_MISC_SWITCH_OUT_PREEMPT : 0),
		     other, setup->system_wide ? sizeof(other) : 0);
}

static void put_sample(struct bytes *out, const struct record *record)
{
	const uint64_t fields[] = { EVENT_ID,
				    record->sample.ip,
				    (uint64_t)record->tid << 32 | record->pid,
				    record->time_ns,
				    record->sample.cpu,
				    record->sample.period,
				    record->sample.branch_count };
	size_t size = record->sample.branch_count * sizeof(struct perf_branch_entry);
	PUT(out, struct perf_event_header, PERF_RECORD_SAMPLE,
	    (int64_t)record->sample.ip < 0 ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER,
	    (uint16_t)(sizeof(struct perf_event_header) + sizeof(fields) + size));
	put(out, fields, sizeof(fields));
	put(out, record->sample.branches, size);
}

/** Appends one of the records that perf has no place for. */
static void put_ours(struct bytes *out, const struct record *record)
{
	switch (record->kind) {
	case RECORD_COMMAND:
		put_own(out, record, OWN_COMMAND, 0, 0);
		break;
	case RECORD_SHARE:
		put_own(out, record, OWN_SHARE, record->parent.pid, record->parent.tid);
		break;
	case RECORD_CHANGING:
		put_own(out, record, OWN_CHANGING, record->map.start, record->map.size);
		break;
	case RECORD_CODE:
		put_own(out, record, OWN_CODE, record->map.start, 0);
		break;
	case RECORD_IMAGE:
		put_own(out, record, OWN_IMAGE, record->piece.offset, record->piece.whole_size);
		break;
	case RECORD_EVENTS:
		put_own(out, record, OWN_EVENTS, record->events.stream,
			record->events.ticks_per_ns);
		break;
	case RECORD_CONDITIONS:
		put_own(out, record, OWN_CONDITIONS,
			(uint64_t)record->conditions.cpu << 32 |
				(record->conditions.is_repeatable ? CONDITION_REPEATABLE : 0) |
				(record->conditions.has_random_addresses
					 ? CONDITION_RANDOM_ADDRESSES
					 : 0),
			(uint64_t)record->conditions.environment << 32 | record->conditions.folder);
		break;
	case RECORD_SYSCALLS:
		put_own(out, record, OWN_SYSCALLS, record->events.stream, 0);
		break;
	case RECORD_JIT_NAME:
		put_own(out, record, OWN_JIT_NAME, record->map.start, record->map.size);
		break;
	case RECORD_OMISSION:
		put_own(out, record, OWN_OMISSION, record->omission, 0);
		break;
	case RECORD_CRASH:
		put_own(out, record, OWN_CRASH,
			(uint32_t)record->crash.signal |
				(record->crash.is_of_program ? CRASH_OF_PROGRAM : 0) |
				(record->crash.has_address ? CRASH_HAS_ADDRESS : 0),
			record->crash.address);
		break;
	case RECORD_END:
		put_own(out, record, OWN_END, record->end.reason,
			record->end.has_status ? END_HAS_STATUS | (uint32_t)record->end.wait_status
					       : 0);
		break;
	default:
		break;
	}
}

void serialise_record(struct bytes *out, const struct setup *setup, const struct record *record)
{
	switch (record->kind) {
	case RECORD_HEADER:
		put_header(out, record);
		break;
	case RECORD_EXEC:
	case RECORD_NAME:
		put_sideband(out, setup, record, PERF_RECORD_COMM,
			     record->kind == RECORD_EXEC ? PERF_RECORD_MISC_COMM_EXEC : 0,
			     (uint32_t[]){ record->pid, record->tid }, 2 * sizeof(uint32_t));
		break;
	case RECORD_FORK:
		put_task(out, setup, record, PERF_RECORD_FORK);
		break;
	case RECORD_EXIT:
		put_task(out, setup, record, PERF_RECORD_EXIT);
		break;
	case RECORD_MAP:
		put_map(out, setup, record);
		break;
	case RECORD_TRACE:
		put_trace(out, setup, record);
		break;
	case RECORD_LOST:
		put_loss(out, setup, record);
		break;
	case RECORD_SWITCH:
		put_switch(out, setup, record);
		break;
	case RECORD_SAMPLE:
		put_sample(out, record);
		break;
	case RECORD_ROUND:
		PUT(out, struct perf_event_header, PERF_RECORD_FINISHED_ROUND, 0,
		    sizeof(struct perf_event_header));
		break;
	default:
		put_ours(out, record);
	}
}

void serialise_build_id(struct features *features, const struct record *record)
{
	struct bytes *out = &features->build_ids;
	const struct identity *identity = &record->map.identity;
	size_t length = strlen(record->text), padded = ALIGN_UP(length + 1, NAME_ALIGNMENT);
	PUT(out, struct perf_event_header, 0, PERF_RECORD_MISC_USER | MISC_HAS_BUILD_ID_SIZE,
	    (uint16_t)(sizeof(struct perf_event_header) + 8 + MAX_BUILD_ID_BYTES + padded));
	PUT(out, int32_t, -1); // of the host, not of a guest
	put(out, identity->build_id, MAX_BUILD_ID_BYTES);
	PUT(out, uint32_t, identity->build_id_size);
	put_padded(out, record->text, length, padded);
}

void serialise_index(struct features *features, const struct record *record, uint64_t offset)
{
	PUT(&features->index, struct file_section, offset, sizeof(struct auxtrace_record));
	features->cpu_count = MAX(features->cpu_count, record->trace.cpu + 1);
}

static void put_string(struct bytes *out, const char *text)
{
	PUT(out, uint32_t, NAME_ALIGNMENT);
	put_padded(out, text, strlen(text), NAME_ALIGNMENT);
}

static void put_description(struct bytes *out, const struct setup *setup)
{
	char name[NAME_ALIGNMENT];
	snprintf(name, sizeof(name), "%s%s",
		 setup->has_pt				      ? "intel_pt//"
		 : setup->sampling.type == PERF_TYPE_HARDWARE ? "cycles:"
							      : "branch-brs:",
		 setup->with_kernel ? "uk" : "u");
	PUT(out, uint32_t, 1); // events
	PUT(out, uint32_t, ATTR_BYTES);
	put_attr(out, setup);
	PUT(out, uint32_t, 1); // ids
	put_string(out, name);
	PUT(out, uint64_t, EVENT_ID);
}

static void put_feature(struct bytes *out, enum feature feature, const struct setup *setup,
			const struct features *features)
{
	const struct cpu_model *cpu = &setup->pt.cpu;
	char cpuid[NAME_ALIGNMENT];
	switch (feature) {
	case FEATURE_BUILD_ID:
		put(out, features->build_ids.data.items, features->build_ids.data.count);
		break;
	case FEATURE_NRCPUS:
		PUT(out, uint32_t[2], features->cpu_count, features->cpu_count);
		break;
	case FEATURE_CPUID:
		snprintf(cpuid, sizeof(cpuid), "GenuineIntel,%u,%u,%u", cpu->family, cpu->model,
			 cpu->stepping);
		put_string(out, cpuid);
		break;
	case FEATURE_EVENT_DESC:
		put_description(out, setup);
		break;
	case FEATURE_AUXTRACE:
		PUT(out, uint64_t, features->index.data.count / sizeof(struct file_section));
		put(out, features->index.data.items, features->index.data.count);
		break;
	default:
		break;
	}
}

uint64_t serialise_features(struct bytes *out, uint64_t offset, const struct setup *setup,
			    const struct features *features)
{
	uint64_t bits = 1 << FEATURE_BUILD_ID | 1 << FEATURE_EVENT_DESC;
	bits |= setup->pt.cpu.family ? 1 << FEATURE_CPUID : 0;
	bits |= setup->has_pt ? 0 : 1 << FEATURE_BRANCH_STACK;
	// Without an index, be it empty, perf script refuses addr in a list of fields.
	bits |= setup->has_pt && !features->index.failed ? 1 << FEATURE_AUXTRACE : 0;
	bits |= features->index.data.count && !features->index.failed ? 1 << FEATURE_NRCPUS : 0;

	struct bytes bodies = { 0 };
	offset += (size_t)__builtin_popcountll(bits) * sizeof(struct file_section);
	for (uint64_t left = bits; left; left &= left - 1) {
		size_t start = bodies.data.count;
		put_feature(&bodies, (enum feature)__builtin_ctzll(left), setup, features);
		PUT(out, struct file_section, offset + start, bodies.data.count - start);
	}
	put(out, bodies.data.items, bodies.data.count);
	out->failed |= bodies.failed;
	vector_fini(&bodies.data);
	return bits;
}
