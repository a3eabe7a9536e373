// What a perf.data file holds, and how it was recorded.
#include "base/text.h"
#include "perfdata/format.h"
#include "perfdata/reader.h"

/** Returns the body of our own header if @bytes start with that record, and stores the back end. */
static bool read_own_header(struct cursor bytes, struct own_body *own, const char **backend)
{
	struct perf_event_header header;
	if (!cursor_read(&bytes, &header, sizeof(header)) ||
	    header.type != PERF_RECORD_EVENT_UPDATE || !cursor_read(&bytes, own, sizeof(*own)) ||
	    own->subtype != OWN_SUBTYPE_BASE + OWN_HEADER)
		return false;
	*backend = cursor_string(&bytes);
	return !bytes.overrun;
}

static bool is_hardware(const char *backend)
{
	return strcmp(backend, "pt") == 0 || strcmp(backend, "lbr") == 0;
}

bool reader_is_ordered(const struct input *input)
{
	struct cursor bytes = cursor_of(input_bytes(input), input_available(input)), head = bytes;
	struct file_header header;
	struct perf_event_header info;
	if (!cursor_read(&head, &header, sizeof(header)) || header.size != sizeof(header))
		return false;
	cursor_take(&bytes, header.data.offset);
	if (!cursor_read(&bytes, &info, sizeof(info)) || info.type != PERF_RECORD_AUXTRACE_INFO)
		return false;
	cursor_take(&bytes, info.size - sizeof(info));
	struct own_body own;
	const char *backend;
	return read_own_header(bytes, &own, &backend) && !is_hardware(backend);
}

static bool take_pt_info(struct reader *reader, struct cursor body, uint64_t *pmu_type)
{
	struct setup *setup = &reader->setup;
	uint64_t words[PT_INFO_WORDS];
	uint32_t kind = (uint32_t)cursor_u64(&body);
	setup->is_compressed = kind == AUXTRACE_COMPRESSED_PT;
	if (kind != AUXTRACE_INTEL_PT && !setup->is_compressed) {
		reader->other_trace = kind;
		return true;
	}
	for (size_t i = 0; i < PT_INFO_WORDS; i++) // older versions have fewer
		words[i] = cursor_u64(&body);
	*pmu_type = words[PT_INFO_PMU_TYPE];
	setup->has_pt = true;
	setup->is_snapshot = words[PT_INFO_SNAPSHOT_MODE];
	setup->per_cpu = words[PT_INFO_PER_CPU];
	setup->pt.tsc_per_crystal_numerator = (uint32_t)words[PT_INFO_TSC_CTC_N];
	setup->pt.tsc_per_crystal_denominator = (uint32_t)words[PT_INFO_TSC_CTC_D];
	setup->pt.nonturbo_ratio = (uint32_t)words[PT_INFO_MAX_NONTURBO_RATIO];
	if (words[PT_INFO_HAS_TIME_ZERO] && words[PT_INFO_TIME_SHIFT] < 64)
		setup->clock =
			(struct tsc_clock){ words[PT_INFO_TIME_ZERO], words[PT_INFO_TIME_MULT],
					    (uint32_t)words[PT_INFO_TIME_SHIFT] };
	size_t length = words[PT_INFO_FILTER_LENGTH];
	const uint8_t *filter = length ? cursor_take(&body, length) : NULL;
	return !filter || (setup->filter = arena_copy(&reader->file.facts.strings, filter, length));
}

static bool take_own_header(struct reader *reader, const struct raw_record *raw)
{
	struct own_body own;
	const char *backend;
	if (!read_own_header(cursor_of(raw->bytes, raw->header.size), &own, &backend))
		return true;
	reader->version = own.values[0];
	reader->file.is_own = true;
	reader->setup.has_jit_names = own.pid & HEADER_HAS_JIT_NAMES;
	reader->setup.names_scripts = own.pid & HEADER_NAMES_SCRIPTS;
	reader->setup.pt.cpu = cpu_model_of(own.values[1]);
	reader->backend = arena_copy(&reader->file.facts.strings, backend, strlen(backend));
	return reader->backend != NULL;
}

/** perf has written both "GenuineIntel,6,85,4" and "GenuineIntel-6-55-4", the second in hex. */
static void take_cpuid(const char *text, struct cpu_model *cpu)
{
	const char vendor[] = "GenuineIntel";
	if (!text || !starts_with(text, vendor))
		return;
	char *at = (char *)text + strlen(vendor);
	int base = *at == '-' ? 16 : 10;
	cpu->family = *at ? (uint16_t)strtoul(at + 1, &at, 10) : 0;
	cpu->model = *at ? (uint8_t)strtoul(at + 1, &at, base) : 0;
	cpu->stepping = *at ? (uint8_t)strtoul(at + 1, &at, base) : 0;
}

static void take_events(struct reader *reader, uint64_t pmu_type)
{
	struct setup *setup = &reader->setup;
	vector_each(event, &reader->file.facts.events) {
		const struct perf_event_attr *attr = &event->attr;
		bool is_pt = setup->has_pt && attr->type == pmu_type;
		bool has_stacks = attr->sample_type & PERF_SAMPLE_BRANCH_STACK;
		if (is_pt)
			setup->pt.control = attr->config;
		if (has_stacks && !setup->sampling.branch_sample_type)
			setup->sampling = (__typeof__(setup->sampling)){
				attr->type, attr->config, attr->sample_period,
				attr->branch_sample_type ? attr->branch_sample_type
							 : PERF_SAMPLE_BRANCH_ANY
			};
		// perf record waits for the exec of a command that it starts, and only then.
		setup->is_attached |= (is_pt || (has_stacks && !setup->has_pt)) &&
				      !attr->enable_on_exec && reader->file.facts.command &&
				      !reader->file.is_own;
		setup->with_kernel |= (is_pt || has_stacks) && !attr->exclude_kernel;
		setup->is_snapshot |= setup->has_pt && attr->sample_type & PERF_SAMPLE_AUX;
	}
}

/** A trace of tracepoints alone still describes an event that perf accepts. */
static bool has_only_events(const struct reader *reader)
{
	const char *backend = reader->backend;
	return reader->file.is_own &&
	       (strcmp(backend, "events") == 0 || starts_with(backend, "qemu") ||
		(!reader->setup.has_pt && !is_hardware(backend)));
}

static void complete_setup(struct reader *reader, uint64_t pmu_type)
{
	struct setup *setup = &reader->setup;
	take_events(reader, pmu_type);
	take_cpuid(reader->file.facts.cpuid, &setup->pt.cpu);
	if (has_only_events(reader))
		*setup = (struct setup){ setup->is_ordered };
	setup->is_foreign = !reader->file.is_own;
	setup->may_overlap = setup->is_snapshot && setup->is_foreign;
	if (!reader->backend)
		reader->backend = setup->has_pt			       ? "pt"
				  : setup->sampling.branch_sample_type ? "lbr"
								       : NULL;

	// The bus clock has been 100 MHz on every CPU with PT.
	const struct tsc_clock *clock = &setup->clock;
	if (!setup->pt.nonturbo_ratio && clock->multiplier && clock->shift < 56)
		setup->pt.nonturbo_ratio =
			(uint32_t)(((UINT64_C(10) << clock->shift) + clock->multiplier / 2) /
				   clock->multiplier);
}

int reader_find_setup(struct reader *reader, struct ptsight_error *error)
{
	struct perf_file *file = &reader->file;
	uint64_t pmu_type = 0;
	struct raw_record raw;
	for (int more; !file->is_own && (more = perf_file_next(file, &raw, error));) {
		TRY(more);
		if (raw.header.type < USER_RECORD_ATTR)
			continue;
		bool taken = raw.header.type == PERF_RECORD_AUXTRACE_INFO
				     ? take_pt_info(reader, raw_record_body(&raw), &pmu_type)
				     : take_own_header(reader, &raw) &&
					       facts_add_record(&file->facts, &raw);
		TRY_MEMORY(taken, error);
	}
	if (!file->is_own)
		perf_file_rewind(file);
	complete_setup(reader, pmu_type);
	return 0;
}
