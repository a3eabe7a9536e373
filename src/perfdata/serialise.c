// The smallest per-thread Intel PT file that perf decodes, plus our own records.
#include "perfdata/serialise.h"

#include <sys/mman.h>

#define PMU_TYPE 8
#define EVENT_ID 1
#define ATTR_BYTES 128 // perf 6.1 refuses anything longer
#define NAME_ALIGNMENT 64
#define MISC_BUILD_ID_SIZE (1 << 15)

/** Appends @size bytes, then zeros up to @padded. */
static void put_padded(struct bytes *out, const void *bytes, size_t size, size_t padded)
{
	if (!padded)
		return;
	out->failed |= !vector_reserve(&out->data, out->data.count + padded);
	if (out->failed)
		return;
	uint8_t *end = out->data.items + out->data.count;
	memset(end, 0, padded);
	if (size)
		memcpy(end, bytes, size);
	out->data.count += padded;
}

static void put(struct bytes *out, const void *bytes, size_t size)
{
	put_padded(out, bytes, size, size);
}

#define PUT(out, type, ...) put(out, &(type){ __VA_ARGS__ }, sizeof(type))

static void put_attr(struct bytes *out)
{
	struct perf_event_attr attr = {
		.type = PMU_TYPE,
		.size = ATTR_BYTES,
		.config = CONTROL_PT | CONTROL_TSC | CONTROL_BRANCH,
		.sample_period = 1,
		.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |
			       PERF_SAMPLE_IDENTIFIER,
		.sample_id_all = 1,
		.exclude_kernel = 1,
		.exclude_hv = 1,
	};
	put_padded(out, &attr, MIN(sizeof(attr), ATTR_BYTES), ATTR_BYTES);
}

void serialise_head(struct bytes *out)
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
	put_attr(out);
	PUT(out, struct file_section, ids, sizeof(uint64_t));
}

static void put_pt_info(struct bytes *out, const struct setup *setup)
{
	const struct tsc_clock *clock = &setup->clock;
	uint64_t words[PT_INFO_WORDS] = {
		[PT_INFO_PMU_TYPE] = PMU_TYPE,
		[PT_INFO_TIME_SHIFT] = clock->shift,
		[PT_INFO_TIME_MULT] = clock->multiplier,
		[PT_INFO_TIME_ZERO] = clock->zero,
		[PT_INFO_HAS_TIME_ZERO] = clock->multiplier != 0,
		[PT_INFO_TSC_BIT] = CONTROL_TSC,
		[PT_INFO_NORETCOMP_BIT] = CONTROL_NORETCOMP,
		[PT_INFO_SNAPSHOT_MODE] = setup->is_snapshot,
		[PT_INFO_MTC_BIT] = CONTROL_MTC,
		[PT_INFO_MTC_FREQ_BITS] = CONTROL_MTC_PERIOD,
		[PT_INFO_CYC_BIT] = CONTROL_CYC,
	};
	PUT(out, struct perf_event_header, PERF_RECORD_AUXTRACE_INFO, 0, 16 + sizeof(words));
	PUT(out, uint64_t, AUXTRACE_INTEL_PT);
	put(out, words, sizeof(words));
}

/** Appends a record of the kernel's: @body, the record's text if it has any, and who and when. */
static void put_sideband(struct bytes *out, const struct record *record, uint32_t type,
			 uint16_t misc, const void *body, size_t body_size)
{
	struct {
		uint32_t pid, tid;
		uint64_t time_ns, id;
	} trailer = { record->pid, record->tid, record->time_ns, EVENT_ID };
	size_t length = record->text ? strlen(record->text) : 0;
	size_t padded = record->text ? ALIGN_UP(length + 1, 8) : 0;
	PUT(out, struct perf_event_header, type, misc,
	    (uint16_t)(sizeof(struct perf_event_header) + body_size + padded + sizeof(trailer)));
	put(out, body, body_size);
	put_padded(out, record->text, length, padded);
	put(out, &trailer, sizeof(trailer));
}

static void put_map(struct bytes *out, const struct record *record)
{
	const struct identity *identity = &record->map.identity;
	struct mmap2_body body = { record->pid,
				   record->tid,
				   record->map.start,
				   record->map.size,
				   record->map.file_offset,
				   .protection = PROT_READ | PROT_EXEC,
				   .flags = MAP_PRIVATE };
	uint16_t misc = PERF_RECORD_MISC_USER;
	if (identity->build_id_size) {
		misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
		body.build_id_size = identity->build_id_size;
		memcpy(body.build_id, identity->build_id, sizeof(body.build_id));
	} else if (identity->code_hash) {
		body.major = MAJOR_OF_CODE_HASH;
		body.generation = identity->code_hash;
	}
	put_sideband(out, record, PERF_RECORD_MMAP2, misc, &body, sizeof(body));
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

static void put_task(struct bytes *out, const struct record *record, uint32_t type)
{
	struct task_body body = { record->pid, record->parent.pid, record->tid, record->parent.tid,
				  record->time_ns };
	put_sideband(out, record, type, 0, &body, sizeof(body));
}

void serialise_record(struct bytes *out, const struct record *record)
{
	switch (record->kind) {
	case RECORD_HEADER:
		put_pt_info(out, record->setup);
		put_own(out, record, OWN_HEADER, FORMAT_VERSION, 0);
		break;
	case RECORD_COMMAND:
		put_own(out, record, OWN_COMMAND, 0, 0);
		break;
	case RECORD_EXEC:
	case RECORD_NAME:
		put_sideband(out, record, PERF_RECORD_COMM,
			     record->kind == RECORD_EXEC ? PERF_RECORD_MISC_COMM_EXEC : 0,
			     (uint32_t[]){ record->pid, record->tid }, 2 * sizeof(uint32_t));
		break;
	case RECORD_FORK:
		put_task(out, record, PERF_RECORD_FORK);
		break;
	case RECORD_SHARE:
		put_own(out, record, OWN_SHARE, record->parent.pid, record->parent.tid);
		break;
	case RECORD_EXIT:
		put_task(out, record, PERF_RECORD_EXIT);
		break;
	case RECORD_MAP:
		put_map(out, record);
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
	case RECORD_TRACE:
		// perf crashes on a reference of 0.
		PUT(out, struct auxtrace_record,
		    { PERF_RECORD_AUXTRACE, 0, sizeof(struct auxtrace_record) },
		    ALIGN_UP(record->size, 8), record->trace.offset,
		    MAX(record->trace.reference, 1), record->trace.stream, record->tid, UINT32_MAX,
		    0);
		break;
	case RECORD_LOST:
		put_sideband(out,
			     &(struct record){ .pid = record->pid,
					       .tid = record->tid,
					       .time_ns = record->time_ns },
			     PERF_RECORD_AUX, 0, (uint64_t[]){ 0, 0, PERF_AUX_FLAG_TRUNCATED },
			     3 * sizeof(uint64_t));
		break;
	case RECORD_END:
		put_own(out, record, OWN_END, record->end.reason, 0);
		break;
	default:
		break;
	}
}

void serialise_build_id(struct bytes *out, const struct record *record)
{
	const struct identity *identity = &record->map.identity;
	size_t length = strlen(record->text), padded = ALIGN_UP(length + 1, NAME_ALIGNMENT);
	PUT(out, struct perf_event_header, 0, PERF_RECORD_MISC_USER | MISC_BUILD_ID_SIZE,
	    (uint16_t)(sizeof(struct perf_event_header) + 8 + MAX_BUILD_ID_BYTES + padded));
	PUT(out, int32_t, -1); // of the host, not of a guest
	put(out, identity->build_id, MAX_BUILD_ID_BYTES);
	PUT(out, uint32_t, identity->build_id_size);
	put_padded(out, record->text, length, padded);
}

uint64_t serialise_features(struct bytes *out, uint64_t offset, const struct bytes *build_ids)
{
	static const char name[] = "intel_pt//u";
	const size_t description_size = 4 * sizeof(uint32_t) + ATTR_BYTES + NAME_ALIGNMENT + 8;
	offset += 2 * sizeof(struct file_section);
	PUT(out, struct file_section, offset, build_ids->data.count);
	PUT(out, struct file_section, offset + build_ids->data.count, description_size);
	put(out, build_ids->data.items, build_ids->data.count);

	PUT(out, uint32_t, 1); // events
	PUT(out, uint32_t, ATTR_BYTES);
	put_attr(out);
	PUT(out, uint32_t, 1); // ids
	PUT(out, uint32_t, NAME_ALIGNMENT);
	put_padded(out, name, sizeof(name), NAME_ALIGNMENT);
	PUT(out, uint64_t, EVENT_ID);
	return 1 << FEATURE_BUILD_ID | 1 << FEATURE_EVENT_DESC;
}
